"""A dictionary from names to numbers for compiled code, which keeps each name as a row of words.

Numba's own dictionary takes seconds to compile for each type of key, and cannot hand its keys to
NumPy. Here only the step between a name and its words is compiled anew.
"""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import typed, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from bellmark.arrays import Indices, Integers, signed, unsigned
from bellmark.jit import add_method, allocating_kernel, inlined, kernel
from bellmark.model.packed import Packed, Words, leaves


class WordTable(NamedTuple):
    """In compiled code, both a dictionary of names' numbers and the list of those names.

    `setdefault(name, count)` takes the number of names held. It keeps a new name for `[number]`,
    which leaves `append` nothing to do. `get(name, -1)` keeps nothing. Nothing grows there, so
    `with_room` comes first.
    """

    # A name that gives the others their type.
    example: Any
    words: Words
    # Open addressing: a name's number plus 1, or 0 where the slot is free.
    slots: Indices
    # From `new_texts`, if any name holds a string.
    texts: Any

    @classmethod
    def empty(cls, example: Any, texts: Any) -> WordTable:
        words = np.empty((0, len(leaves(example))), np.int64)
        return cls(example, words, np.empty(0, np.uint32), texts)

    def with_room(self, count: int, more: int) -> WordTable:
        """This table of `count` names, or a copy that has room for `more`."""
        if count + more <= len(self.words):
            return self
        size = 1 << (count + more).bit_length()
        words = np.empty((size, self.words.shape[1]), np.int64)
        grown = self._replace(words=words, slots=np.zeros(2 * size, np.uint32))
        grown.add(self.words[:count], 0)
        return grown

    def add(self, rows: Words, count: int) -> Integers:
        """Add rows to this table of `count` names, and give their numbers."""
        numbers = np.empty(len(rows), np.int64)
        _add_rows(self.words, self.slots, count, rows, numbers)
        return numbers

    def pack(self, names: Any) -> Words:
        rows = [[self._word(*pair) for pair in self._leaves(name)] for name in names]
        return np.array(rows, np.int64)

    def _leaves(self, name: Any) -> Iterator[tuple[Any, Any]]:
        return zip(leaves(name), leaves(self.example), strict=True)

    def _word(self, leaf: Any, example: Any) -> int:
        if isinstance(example, str):
            return _number_text(self.texts, leaf)
        return int(np.float64(leaf + 0.0).view(np.int64) if isinstance(example, float) else leaf)

    def names(self, count: int) -> Packed:
        texts = [] if self.texts is None else _list_texts(self.texts)
        return Packed(self.example, self.words[:count], texts)


@inlined
def number_of(words: Words, slots: Indices, key: Any, count: int) -> int:
    """The number of a row of words. A new one is kept as `count`, unless that is negative."""
    mixed = unsigned(0)
    for word in key:
        mixed = (mixed ^ unsigned(word)) * unsigned(0x9E3779B97F4A7C15)
        mixed ^= mixed >> unsigned(32)
    mixed = mixed * unsigned(0x9E3779B97F4A7C15) >> unsigned(32)
    while True:
        slot = mixed & unsigned(len(slots) - 1)
        if slots[slot] == 0:
            if count >= 0:
                slots[slot] = count + 1
                for column in range(len(key)):
                    words[unsigned(count), column] = key[column]
            return count
        number, same = unsigned(slots[slot] - 1), True
        for column in range(len(key)):
            same &= words[number, column] == key[column]
        if same:
            return signed(number)
        mixed += unsigned(1)


@kernel
def _number_key(words: Words, slots: Indices, key: tuple[int, ...], count: int) -> int:
    return number_of(words, slots, key, count)


@kernel
def _add_rows(words: Words, slots: Indices, count: int, rows: Words, numbers: Integers) -> None:
    for row in range(len(rows)):
        numbers[row] = number = number_of(words, slots, rows[row], count)
        count += number == count


@allocating_kernel
def new_texts() -> Any:
    """The strings met so far: by spelling, and by number."""
    text = types.unicode_type
    return typed.Dict.empty(text, types.int64), typed.List.empty_list(text)


@allocating_kernel
def _number_text(texts: Any, text: str) -> int:
    numbers, spellings = texts
    # Adding 0 tells Numba that the result is not None.
    number: int = numbers.get(text, -1) + 0
    if number < 0:
        numbers[text] = number = len(spellings)
        spellings.append(text)
    return number


@allocating_kernel
def _text_at(texts: Any, number: int) -> Any:
    return texts[1][number]


@allocating_kernel
def _list_texts(texts: Any) -> list[str]:
    return list(texts[1])


def example_of(kind: Any) -> Any:
    """A name of this Numba type. Raises `TypeError` if words cannot hold one."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.BaseTuple) and len(kind):
        parts = map(example_of, kind)
        return kind.instance_class(*parts) if hasattr(kind, "instance_class") else tuple(parts)
    for family, example in _EXAMPLES:
        if isinstance(kind, family) and kind != types.uint64:
            return example
    raise TypeError(kind)


_EXAMPLES = (types.Integer, 0), (types.Float, 0.0), (types.Boolean, False), (types.UnicodeType, "")


def _leaf_types(kind: Any) -> list[Any]:
    return [numba.typeof(leaf) for leaf in leaves(example_of(kind))]


def _call(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> Any:
    callee = numba.typeof(function)
    signature = callee.get_call_type(context.typing_context, tuple(kinds), {})
    return context.get_function(callee, signature)(builder, values)


def _members(context: Any, builder: Any, kind: Any, value: Any) -> list[tuple[Any, Any]]:
    """The type and value of each leaf."""
    if not isinstance(kind, types.BaseTuple):
        return [(kind, value)]
    parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
    return [leaf for part in parts for leaf in _members(context, builder, *part)]


def _table_key(_: Any, table: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        texts = cgutils.unpack_tuple(builder, arguments[0])[3]
        key, given = [], _members(context, builder, name, arguments[1])
        for kind, (given_kind, leaf) in zip(_leaf_types(table[0]), given, strict=True):
            leaf = context.cast(builder, leaf, given_kind, kind)
            if kind == types.unicode_type:
                key.append(_call(context, builder, _number_text, (table[3], kind), (texts, leaf)))
            elif kind == types.float64:
                # Adding 0 makes -0.0 the same name as 0.0, as it is in a dictionary.
                key.append(builder.bitcast(builder.fadd(leaf, leaf.type(0)), cgutils.intp_t))
            else:
                key.append(context.cast(builder, leaf, kind, types.int64))
        return cgutils.pack_array(builder, key)

    return types.UniTuple(types.int64, len(_leaf_types(table[0])))(table, name), generate


def _table_name(_: Any, table: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, words, _, texts = cgutils.unpack_tuple(builder, arguments[0])
        data, width = (
            context.make_array(table[1])(context, builder, words).data,
            _leaf_types(table[0]),
        )
        row = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(len(width)))])
        key = (builder.load(cgutils.gep(builder, row, at)) for at in range(len(width)))

        def unpack(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [unpack(part) for part in kind])
            word = next(key)
            if kind == types.unicode_type:
                return _call(context, builder, _text_at, (table[3], types.int64), (texts, word))
            if kind == types.float64:
                return builder.bitcast(word, context.get_value_type(kind))
            return context.cast(builder, word, types.int64, kind)

        return unpack(table[0])

    return table[0](table, types.int64), generate


# In compiled code, `key_of(table, name)` is the name's words; `name_at(table, number)` undoes it.
key_of, name_at = intrinsic(_table_key), intrinsic(_table_name)


def _is(kind: Any, cls: type) -> bool:
    return getattr(kind, "instance_class", None) is cls


def _overload_setdefault(table: Any, name: Any, count: Any) -> Any:
    def setdefault(table: Any, name: Any, count: Any) -> Any:
        return _number_key(table.words, table.slots, key_of(table, name), signed(count))

    return setdefault if _is(table, WordTable) else None


def _overload_append(names: Any, name: Any) -> Any:
    def append(names: Any, name: Any) -> Any:
        pass

    return append if _is(names, WordTable) else None


def _overload_getitem(names: Any, number: Any) -> Any:
    def getitem(names: Any, number: Any) -> Any:
        return name_at(names, number)

    return getitem if _is(names, WordTable) else None


add_method("setdefault", _overload_setdefault, [WordTable])
add_method("get", _overload_setdefault, [WordTable])
add_method("append", _overload_append, [WordTable])
overload(operator.getitem)(_overload_getitem)
