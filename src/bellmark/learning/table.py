"""How learners reach their values, and the table that holds one for each pair."""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark.arrays import Choices, Floats, Indices, signed, unsigned
from bellmark.jit import inlined, with_methods
from bellmark.learning.episodes import STEPS, Counts
from bellmark.learning.rates import Rate, rate_at


class Values(Protocol):
    """A named tuple under `with_methods`. Actions are numbered from 0 within their state."""

    def action_count(self, state: int) -> int: ...

    def value_of(self, state: int, action: int) -> float: ...

    def best_value(self, state: int) -> float: ...

    def sole_best(self, state: int) -> int:
        """The greedy action, or -1 where several may tie."""

    def visit_count(self, state: int, action: int) -> int: ...

    def visit(self, state: int, action: int) -> None: ...

    def step_size_at(self, state: int, action: int) -> float: ...

    def shift(self, state: int, action: int, amount: float) -> None: ...


@inlined
def move(q: Values, state: int, action: int, target: float) -> float:
    """Step towards a target, and count a visit. Gives the change."""
    change = q.step_size_at(state, action) * (target - q.value_of(state, action))
    q.visit(state, action)
    q.shift(state, action, change)
    return change


@inlined
def first_best(q: Values, state: int) -> int:
    for action in range(q.action_count(state)):
        if q.value_of(state, action) == q.best_value(state):
            return action
    return 0


@with_methods
class Table(NamedTuple):
    """Each state's best action is kept up to date, so choosing one does not wait for a scan."""

    first_pair: Indices
    values: Floats
    visits: Counts
    highest: Floats
    leader: Choices
    step_size: Rate
    clock: Counts

    def pair_of(self, state: int, action: int) -> int:
        return unsigned(self.first_pair[unsigned(state)]) + unsigned(action)

    def action_count(self, state: int) -> int:
        return signed(self.pair_of(state + 1, 0)) - signed(self.pair_of(state, 0))

    def value_of(self, state: int, action: int) -> float:
        return float(self.values[self.pair_of(state, action)])

    def best_value(self, state: int) -> float:
        return float(self.highest[unsigned(state)])

    def sole_best(self, state: int) -> int:
        return signed(self.leader[unsigned(state)])

    def visit_count(self, state: int, action: int) -> int:
        return signed(self.visits[self.pair_of(state, action)])

    def visit(self, state: int, action: int) -> None:
        self.visits[self.pair_of(state, action)] += 1

    def step_size_at(self, state: int, action: int) -> float:
        return rate_at(self.step_size, self.clock[STEPS], self.visit_count(state, action))

    def shift(self, state: int, action: int, amount: float) -> None:
        first, last = self.pair_of(state, 0), self.pair_of(state + 1, 0)
        pair, state = first + unsigned(action), unsigned(state)
        value = self.values[pair] + amount
        self.values[pair] = value
        # A pair that is not the leader, and stays under it, changes nothing else.
        if value < self.highest[state] and 0 <= self.leader[state] != action:
            return
        highest, leader, ties, entry = -np.inf, first, 0, first
        while entry < last:
            leader = entry if self.values[entry] > highest else leader
            ties = 0 if self.values[entry] > highest else ties + (self.values[entry] == highest)
            highest, entry = max(highest, self.values[entry]), entry + unsigned(1)
        self.highest[state], self.leader[state] = highest, -1 if ties else signed(leader - first)
