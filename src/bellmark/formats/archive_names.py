"""Names as JSON. A tuple is a list, and any other compound name is {kind: its parts}.

A file holds no code, so a named tuple or a dataclass comes back as a stand-in: a class of the same
name and fields, without the methods, whose instances equal the original's and hash alike.
"""

from collections import namedtuple
from dataclasses import fields, is_dataclass, make_dataclass
from functools import cache
from typing import Any, cast

import numpy as np

from bellmark.errors import ModelError

NAMED_TUPLE, DATACLASS, FROZENSET = "namedtuple", "dataclass", "frozenset"
_PLAIN = {str, int, float, bool, type(None)}

# The kind, the class's name, and its fields.
type Shape = tuple[str, str, tuple[str, ...]]


class NameWriter:
    """`kinds` gathers what the keys of compound names stand for."""

    def __init__(self) -> None:
        self.kinds: list[Shape] = []
        self._keys: dict[type, str] = {}

    def encode(self, name: Any) -> Any:
        if (kind := type(name)) in _PLAIN:
            return name
        if kind is tuple:
            return name if _PLAIN.issuperset(map(type, name)) else list(map(self.encode, name))
        if kind not in self._keys:
            if isinstance(name, np.integer | np.floating | np.bool_):
                return name.item()
            if (shape := _shape_of(name)) is None:
                return self._as_base(name)
            self._admit(name, shape)
        parts = list(map(self.encode, _parts(name)))
        # A set's own order differs between processes.
        return {self._keys[kind]: sorted(parts, key=repr) if isinstance(name, frozenset) else parts}

    def _as_base(self, name: Any) -> Any:
        """An IntEnum or a StrEnum, for one, equals its plain value."""
        if isinstance(name, tuple):
            return self.encode(tuple(name))
        if isinstance(name, str | int | float):
            return name
        raise _unsavable(name)

    def _admit(self, name: Any, shape: Shape) -> None:
        try:
            copy = rebuilt(shape, _parts(name))
        except TypeError, ValueError:
            raise _unsavable(name) from None
        # A class may have its own idea of equality.
        if copy != name or hash(copy) != hash(name):
            raise _unsavable(name)
        self._keys[type(name)] = str(len(self.kinds))
        self.kinds.append(shape)


class NameReader:
    def __init__(self, kinds: list[Any]) -> None:
        self._shapes = {
            str(key): (kind, name, tuple(titles)) for key, (kind, name, titles) in enumerate(kinds)
        }

    def decode(self, encoded: Any) -> Any:
        if type(encoded) is list:
            is_flat = _PLAIN.issuperset(map(type, encoded))
            return tuple(encoded if is_flat else map(self.decode, encoded))
        if type(encoded) is dict:
            ((key, parts),) = encoded.items()
            return rebuilt(self._shapes[key], self.decode(parts))
        return encoded


def _shape_of(name: Any) -> Shape | None:
    if isinstance(name, frozenset):
        return FROZENSET, "", ()
    if isinstance(name, tuple) and hasattr(name, "_fields"):
        return NAMED_TUPLE, type(name).__name__, tuple(name._fields)
    if is_dataclass(name) and not isinstance(name, type):
        kind: Any = type(name)
        return DATACLASS, kind.__qualname__, _compared(kind)
    return None


@cache
def _compared(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if each.compare)


def _parts(name: Any) -> Any:
    if isinstance(name, tuple | frozenset):
        return name
    return tuple(getattr(name, title) for title in _compared(name.__class__))


def rebuilt(shape: Shape, parts: Any) -> Any:
    return frozenset(parts) if shape[0] == FROZENSET else _stand_in(shape)(*parts)


@cache
def _stand_in(shape: Shape) -> Any:
    kind, name, titles = shape
    made: Any
    if kind == NAMED_TUPLE:
        made = cast(Any, namedtuple)(name, titles, rename=True)
    elif kind == DATACLASS and not any(str(title).startswith("__") for title in titles):
        made = make_dataclass(name.rpartition(".")[2], list(map(str, titles)), frozen=True)
        made.__qualname__ = name
        made.__eq__ = lambda own, other: (
            _parts(own) == _parts(other) if _shape_of(other) == shape else NotImplemented
        )
    else:
        raise ValueError(f"a name is a {kind!r} with the fields {titles}")
    # No module holds the class, so another process is told how to make it.
    made.__reduce__ = lambda own: (rebuilt, (shape, tuple(_parts(own))))
    return made


def _unsavable(name: Any) -> ModelError:
    return ModelError(
        f"The name {name!r} cannot be saved: a file holds no code. Use strings, numbers and None, "
        "or tuples, named tuples, frozensets and plain frozen dataclasses of them."
    )
