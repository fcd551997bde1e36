"""A round's first state. Compiled code must know a tuple's length, so each shape has a function."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from bellmark.jit import inlined
from bellmark.worlds.pac_man.layout import STAY
from bellmark.worlds.pac_man.rules import State, replaced
from bellmark.worlds.pac_man.table import GHOSTS, PELLETS, STARTS, Table, entry


@cache
def reset_for(ghost_count: int, word_count: int) -> Callable[[Any, Table], State]:
    # A tuple cannot be empty there, so a layout with no ghost has one that the rules pass over.
    no_ghosts, no_pellets = ((0, STAY, 0),) * max(ghost_count, 1), (0,) * word_count

    def reset(rng: Any, table: Table) -> State:
        ghosts, pellets = no_ghosts, no_pellets
        for ghost in range(table[GHOSTS]):
            ghosts = replaced(ghosts, ghost, (entry(table, STARTS, 1 + ghost), STAY, 0))
        for word in range(word_count):
            pellets = replaced(pellets, word, entry(table, PELLETS, word))
        return entry(table, STARTS, 0), ghosts, pellets

    reset.__qualname__ = f"reset_{ghost_count}_{word_count}"
    return inlined(reset)


def __getattr__(name: str) -> Any:
    """Lets pickle find each function by name: for other processes, and for Numba's disk cache."""
    if shape := re.fullmatch(r"reset_(\d+)_(\d+)", name):
        return reset_for(*map(int, shape.groups()))
    raise AttributeError(name)
