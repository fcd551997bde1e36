"""The kinds of value that worlds take. A parameter's annotation says which, and checks it."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple

import numpy as np

from bellmark.model.names import plain_name

# Sums and products of amounts up to this stay finite.
LARGEST = 1e100


class Kind(NamedTuple):
    """`expected` completes "must be ...". `convert` gives a value that fits its plain form."""

    expected: str
    fits: Callable[[Any], bool]
    convert: Callable[[Any], Any] = plain_name


def _is_whole(value: Any) -> bool:
    """Takes 1e6 for a million."""
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= 2**53
    return isinstance(value, Integral) and not isinstance(value, bool)


def _wholes(value: Any) -> tuple[int, ...]:
    return tuple(map(int, _items(value)))


def _is_between(value: Any, least: float = -LARGEST, most: float = LARGEST) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and bool(least <= plain_name(value) <= most)


def _items(value: Any) -> tuple[Any, ...]:
    is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return tuple(map(plain_name, value if is_list else [value]))


def whole(least: int, most: int | None = None) -> Kind:
    span = f", at least {least:,}" if most is None else f" from {least:,} to {most:,}"
    return Kind(
        f"a whole number{span}",
        lambda value: _is_whole(value) and least <= value and (most is None or value <= most),
        int,
    )


def one_of(*choices: int) -> Kind:
    return Kind(
        " or ".join(map(str, choices)), lambda value: _is_whole(value) and value in choices, int
    )


def several(expected: str, each: Callable[[Any], bool], distinct: bool = False) -> Kind:
    def fits(value: Any) -> bool:
        items = _items(value)
        return (
            bool(items) and all(map(each, items)) and not (distinct and len({*items}) < len(items))
        )

    return Kind(expected, fits, _items)


def _is_chance(value: Any) -> bool:
    return _is_between(value, 0, 1)


def _is_payoffs(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(symbol, str) and len(symbol) == 1 and _is_between(reward)
        for symbol, reward in value.items()
    )


CHANCE = Kind("a probability, from 0 to 1", _is_chance, float)
MAP = Kind(
    "the text of a map, or a file's path",
    lambda value: isinstance(value, str | os.PathLike),
    lambda value: value,
)

Chance = Annotated[float, CHANCE]
Amount = Annotated[float, Kind("a finite number", _is_between, float)]
Size = Annotated[
    float, Kind("a finite number, at least 0", lambda size: _is_between(size, 0), float)
]
Count = Annotated[int, whole(1)]
Flag = Annotated[bool, Kind("True or False", lambda value: isinstance(value, bool | np.bool_))]
Moves = Annotated[int, one_of(4, 8)]
Map = Annotated[str | os.PathLike[str], MAP]
Cell = Annotated[
    tuple[int, int],
    Kind(
        "a cell, as (row, column)",
        lambda value: len(_items(value)) == 2 and all(map(_is_whole, _items(value))),
        _wholes,
    ),
]
Means = Annotated[
    tuple[float, float],
    Kind(
        "two numbers, each at least 0",
        lambda value: len(_items(value)) == 2 and all(_is_between(x, 0) for x in _items(value)),
        _items,
    ),
]
Wind = Annotated[
    Sequence[int],
    several("whole numbers, one for each column", _is_whole)._replace(convert=_wholes),
]
Amounts = Annotated[Sequence[float], several("numbers that differ", _is_between, distinct=True)]
Chances = Annotated[
    Sequence[float], several("probabilities that differ, from 0 to 1", _is_chance, distinct=True)
]
Payoffs = Annotated[
    Mapping[str, float],
    Kind(
        "a reward for each symbol, as in {'X': -1} or on the command line X:-1", _is_payoffs, dict
    ),
]
