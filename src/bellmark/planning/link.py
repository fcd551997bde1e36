"""Lets a kernel reach the rest of its team, by calling back into Python."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices
from bellmark.jit import call_back, inlined
from bellmark.planning.team import Team


class Link(NamedTuple):
    # Addresses to call; 0 for a process alone.
    add_up: int
    swap: int
    number: Floats
    # Where the lent states' numbers lie in a vector, and room to send them from.
    places: Indices
    lent: Floats


NO_LINK = Link(0, 0, np.empty(0), np.empty(0, np.uint32), np.empty(0))


@contextlib.contextmanager
def linked(team: Team, places: Indices, borrowed: Floats) -> Iterator[Link]:
    """For one call of a kernel. `lend` fills `borrowed`."""
    number, lent = np.zeros(1), np.empty(len(places))
    errors: list[BaseException] = []

    def add_up() -> None:
        number[0] = team.total(number[0])

    def callback(action: Callable[[], None]) -> Any:
        # An exception cannot pass through a kernel. It waits, and sums of 0 let the kernel end.
        def call() -> None:
            try:
                if not errors:
                    action()
            except BaseException as error:
                errors.append(error)
            if errors:
                number[0] = 0

        return ctypes.CFUNCTYPE(None)(call)

    callbacks = callback(add_up), callback(lambda: team.swap(lent, borrowed))
    first, second = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in callbacks)
    yield Link(first, second, number, places, lent)
    if errors:
        raise errors[0]


@inlined
def over_team(link: Link, number: float) -> float:
    """The sum of every member's number."""
    if not link.add_up:
        return number
    link.number[0] = number
    call_back(link.add_up)
    return float(link.number[0])


@inlined
def lend(link: Link, vector: Floats, factor: float) -> None:
    if link.swap:
        for place in range(len(link.places)):
            link.lent[place] = factor * vector[link.places[place]]
        call_back(link.swap)
