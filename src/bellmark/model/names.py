"""The user's names for states and actions, and their positions in a model's arrays."""

import contextlib
import difflib
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import chain, count, repeat
from numbers import Real
from typing import Any, overload

import numpy as np

from bellmark.arrays import Integers, frozen
from bellmark.errors import ModelError
from bellmark.model.packed import Packed

# Comparing a misspelling with more names than this would keep the user waiting.
MOST_SPELLINGS = 20_000

_PLAIN = {str, int, float, bool, type(None)}


class Names(Sequence[Any]):
    """An immutable sequence of distinct names that finds a name's position quickly.

    A `range`, an ascending integer array or `Packed` stays as it is, with no object per name.
    """

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._names: range | Integers | Packed | tuple[Any, ...]
        if isinstance(names, Names):
            self._names = names._names
        elif isinstance(names, Packed) or (isinstance(names, range) and names.step > 0):
            self._names = names
        elif isinstance(names, np.ndarray) and _ascending_integers(names):
            gapless = len(names) > 0 and int(names[-1]) - int(names[0]) == len(names) - 1
            self._names = (
                range(names[0], int(names[-1]) + 1) if gapless else frozen(names.astype(np.int64))
            )
        else:
            self._names = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
            if not _are_plain(self._names):
                self._names = tuple(map(plain_name, self._names))

    @classmethod
    def numbered(cls, positions: dict[Any, int]) -> Names:
        """The keys of a dictionary that counts them from 0. It is kept, to look them up."""
        names = cls(positions)
        names._positions = positions
        return names

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self._names, range(len(self)), strict=True))

    @cached_property
    def are_integers(self) -> bool:
        return isinstance(self._names, range | np.ndarray)

    @cached_property
    def types(self) -> set[type]:
        """The types that the names have."""
        return set(map(type, self._names if isinstance(self._names, tuple) else self[:1]))

    @property
    def integers(self) -> Integers | None:
        """The names as an array, where they are kept as ascending integers."""
        if isinstance(self._names, range):
            return np.arange(self._names.start, self._names.stop, self._names.step)
        return self._names if isinstance(self._names, np.ndarray) else None

    @property
    def packed(self) -> Packed | None:
        """The names as words, where they are kept so."""
        return self._names if isinstance(self._names, Packed) else None

    def in_order(self) -> tuple[Names, Integers | None]:
        """These names, ascending if all are integers, and where each one went if any moved."""
        if self.types != {int}:
            return self, None
        kept = self._names.words[:, 0] if isinstance(self._names, Packed) else self._names
        try:
            integers = np.array(kept, np.int64)
        except OverflowError:
            return self, None
        if _ascending_integers(integers):
            return Names(integers), None
        distinct, positions = np.unique(integers, return_inverse=True)
        return Names(distinct), positions.astype(np.int32)

    def find(self, name: Any) -> int | None:
        """The position of a name, or None."""
        if not self.are_integers:
            try:
                return self._positions.get(name)
            except TypeError:
                return None
        if type(name) is not int and not (isinstance(name, Real) and float(name).is_integer()):
            return None
        whole = int(name)  # type: ignore[arg-type]
        if isinstance(self._names, range):
            return self._names.index(whole) if whole in self._names else None
        position = bisect_left(self._names, whole)
        return position if position < len(self) and self[position] == whole else None

    def find_all(self, names: Sequence[Any]) -> Integers:
        """The position of each name, or -1."""
        if (own := self.integers) is None:
            with contextlib.suppress(TypeError):
                found = map(self._positions.get, names, repeat(-1))
                return np.fromiter(found, np.int64, len(names))
        elif len(own) and (wanted := as_integers(names)) is not None:
            nearest = np.minimum(np.searchsorted(own, wanted), len(own) - 1)
            return np.where(own[nearest] == wanted, nearest, -1)
        return np.array([-1 if at is None else at for at in map(self.find, names)], np.int64)

    def positions(self, names: Sequence[Any], kind: str) -> Integers:
        """As `position`, for many names."""
        found = self.find_all(names)
        for unknown in np.flatnonzero(found < 0)[:1].tolist():
            self.position(names[unknown], kind)
        return found

    def position(self, name: Any, kind: str) -> int:
        """The position of a name, or an error that calls it a `kind` and suggests a spelling."""
        position = self.find(name)
        if position is None:
            raise ModelError(f"The model has no {kind} {name!r}.{did_you_mean(name, self)}")
        return position

    def require_distinct(self, kind: str) -> None:
        """Refuse a name that stands twice."""
        if isinstance(self._names, tuple) and len(self._positions) < len(self):
            twice = next(name for at, name in enumerate(self) if self._positions[name] != at)
            raise ModelError(f"The {kind} name {twice!r} is given twice. Names must differ.")

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        position = self.position(value, "name")
        if position not in range(len(self))[start:stop]:
            raise ValueError(f"{value!r} lies outside the given range")
        return position

    def __len__(self) -> int:
        return len(self._names)

    @overload
    def __getitem__(self, position: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> Names: ...
    def __getitem__(self, position: int | np.integer[Any] | slice) -> Any:
        if isinstance(position, slice):
            return Names(self._names[position])
        name = self._names[position]
        return int(name) if isinstance(self._names, np.ndarray) else name

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names.tolist() if isinstance(self._names, np.ndarray) else self._names)

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Names | list | tuple | range):
            return NotImplemented
        if isinstance(other, Names) and self._names is other._names:
            return True
        return len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"[{listing(self, most=12)}]"


def _are_plain(names: Sequence[Any]) -> bool:
    """Whether `plain_name` would change nothing, found without a call for each name."""
    while others := (kinds := set(map(type, names))) - _PLAIN:
        if any(kind is list or issubclass(kind, np.generic | np.ndarray) for kind in others):
            return False
        if kinds != {tuple}:
            names = [name for name in names if isinstance(name, tuple)]
        names = list(chain.from_iterable(names))
    return True


def _ascending_integers(array: np.ndarray[Any, Any]) -> bool:
    fits = array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64)
    return fits and array.ndim == 1 and bool(np.all(array[1:] > array[:-1]))


def is_integer(name: object) -> bool:
    """Whether a name can be kept in an int64 array."""
    return as_integers([name]) is not None


def as_integers(names: Sequence[Any]) -> Integers | None:
    """The names as an int64 array, if that can keep them all."""
    if len(names) and not isinstance(names[0], int | np.integer):
        return None
    kinds = set(map(type, names)) - {int}
    if all(issubclass(kind, np.integer) for kind in kinds):
        with contextlib.suppress(OverflowError):
            return np.fromiter(map(int, names) if kinds else names, np.int64, len(names))
    return None


def plain_name(name: Any) -> Any:
    """A name with Python's numbers for NumPy's, and tuples for lists."""
    if type(name) in _PLAIN:
        return name
    if isinstance(name, np.generic | np.ndarray):
        name = name.tolist()
    if isinstance(name, tuple) and hasattr(name, "_make"):
        return name._make(map(plain_name, name))
    return tuple(map(plain_name, name)) if type(name) in (list, tuple) else name


def spelt(name: Any, write: Callable[[Any], str] = str) -> str:
    """A name as a table has it. Sets are sorted: their own order differs between processes."""
    text = write(name)
    if "frozenset({" not in text:
        return text
    if isinstance(name, frozenset):
        return "frozenset({" + ", ".join(sorted(spelt(member, repr) for member in name)) + "})"
    parts = [getattr(name, each.name) for each in fields(name)] if is_dataclass(name) else []
    for part in name if isinstance(name, tuple) else parts:
        text = text.replace(repr(part), spelt(part, repr))
    return text


def collect_names(mentions: Sequence[Hashable]) -> tuple[Names, Integers]:
    """The distinct names in a list, and the position among them of each entry.

    Integers ascend; any other names keep the order in which they first appear.
    """
    if (integers := as_integers(mentions)) is not None:
        distinct, positions = np.unique(integers, return_inverse=True)
        return Names(distinct), positions
    seen = dict(zip(dict.fromkeys(mentions), count(), strict=False))
    return Names(seen), np.fromiter(map(seen.__getitem__, mentions), np.int64, len(mentions))


def listing(names: Sequence[Any], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def closest_name(name: Any, among: Sequence[Any]) -> Any | None:
    """The name that `name` is most likely a misspelling of, if any is close."""
    spellings = {str(other).casefold(): other for other in among[:MOST_SPELLINGS]}
    typed = str(name).strip().casefold()
    if typed in spellings:
        return spellings[typed]
    if not isinstance(name, str):
        return None
    close = difflib.get_close_matches(typed, spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None


def did_you_mean(name: Any, among: Sequence[Any]) -> str:
    """A sentence to append to an error, with its leading space; empty when nothing is close."""
    closest = closest_name(name, among)
    return "" if closest is None else f" Did you mean {closest!r}?"
