"""The states that one rank's rows lead to in other ranks, and the trade in their values."""

import math

import numpy as np

from bellmark.arrays import Flags, Floats, Indices, Integers
from bellmark.mpi.ranks import Ranks
from bellmark.planning.team import Team

# Renumbering goes this many outcomes at a time, to need little memory.
CHUNK = 2**20


def renumber(next_state: Integers, owned: range, state_count: int) -> tuple[Indices, Integers]:
    """Next states as a `Team` numbers them, and the numbers in the whole model of the borrowed.

    An array of the result's type is overwritten.
    """
    chunks = [slice(start, start + CHUNK) for start in range(0, len(next_state), CHUNK)]
    local = next_state if next_state.dtype == np.uint32 else np.empty(len(next_state), np.uint32)
    if state_count <= len(next_state):
        # A table of all states is no larger than the rows here, and much quicker than searching.
        table = np.zeros(state_count, np.uint32)
        for chunk in chunks:
            table[next_state[chunk]] = 1
        table[owned.start : owned.stop] = 0
        borrowed = np.flatnonzero(table)
        table[borrowed] = len(owned) + 1 + np.arange(len(borrowed))
        table[owned.start : owned.stop] = np.arange(len(owned))
        for chunk in chunks:
            local[chunk] = table[next_state[chunk]]
        return np.asarray(local, np.uint32), borrowed

    def is_outside(states: Integers) -> Flags:
        return (states < owned.start) | (states >= owned.stop)

    found = [np.unique(next_state[chunk][is_outside(next_state[chunk])]) for chunk in chunks]
    borrowed = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
    for chunk in chunks:
        states = next_state[chunk].astype(np.int64)
        outside = is_outside(states)
        places = len(owned) + 1 + np.searchsorted(borrowed, states[outside])
        states -= owned.start
        states[outside] = places
        local[chunk] = states
    return np.asarray(local, np.uint32), borrowed


class RankTeam(Team):
    """Ranks that own consecutive states, in their order."""

    is_split = True

    def __init__(self, ranks: Ranks, owned: range, borrowed: Integers) -> None:
        self.ranks, self.borrowed, self._own = ranks, len(borrowed), len(owned)
        wanted = np.split(borrowed, np.searchsorted(borrowed, ranks.everyones(owned.start)[1:]))
        asked = ranks.trade(wanted)
        self.lent = (np.concatenate(asked) - owned.start).astype(np.uint32)
        self._sizes, self._expected = list(map(len, asked)), list(map(len, wanted))
        # What this rank has done so far.
        self.swaps = self.bytes_sent = 0

    def around(self, values: Floats) -> Floats:
        if len(values) < (size := self._own + 1 + self.borrowed):
            values = np.append(values, np.zeros(size - len(values)))
        self.swap(values[self.lent], values[self._own + 1 :])
        return values

    def swap(self, lent: Floats, borrowed: Floats) -> None:
        self.ranks.swap(lent, self._sizes, borrowed, self._expected)
        self.swaps, self.bytes_sent = self.swaps + 1, self.bytes_sent + lent.nbytes

    def least(self, number: float) -> float:
        return -self.most(-number)

    def most(self, number: float) -> float:
        numbers = self.ranks.numbers(number)
        return math.nan if any(map(math.isnan, numbers)) else max(numbers)

    def total(self, number: float) -> float:
        return sum(self.ranks.numbers(number))

    def count(self, number: int) -> int:
        return int(self.total(number))

    def all(self, holds: bool) -> bool:
        return all(self.ranks.numbers(holds))

    def any(self, holds: bool) -> bool:
        return any(self.ranks.numbers(holds))
