"""How learners reach their values, and the table that holds one for each pair."""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark.arrays import Choices, Floats, Indices, signed, unsigned
from bellmark.jit import inlined, with_methods
from bellmark.learning.episodes import STEPS, Counts
from bellmark.learning.rates import Rate, rate_at

# Early on the leader keeps changing, and to scan a few actions costs less than to guess which way.
EARLY_VISITS, FEW_ACTIONS = 200, 8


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


@with_methods
class Table(NamedTuple):
    """Each state's best action is kept up to date, so choosing one does not wait for a scan."""

    first_pair: Indices
    values: Floats
    visits: Counts
    highest: Floats
    # No action but the leader is worth more than this, so a leader above it needs no scan.
    runner_up: Floats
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
        pair, at = self.pair_of(state, action), unsigned(state)
        before, highest, leader = self.values[pair], self.highest[at], self.leader[at]
        value = self.values[pair] = before + amount
        if self.visits[pair] < EARLY_VISITS and self.action_count(state) <= FEW_ACTIONS:
            self.rank(state)
        elif leader == action and value > self.runner_up[at]:
            self.highest[at] = value
        elif value < highest and before < highest:
            self.runner_up[at] = max(self.runner_up[at], value)
        elif value > highest:
            self.highest[at], self.runner_up[at], self.leader[at] = value, highest, action
        elif value != before:
            self.rank(state)

    def rank(self, state: int) -> None:
        highest, runner_up, leader = -np.inf, -np.inf, 0
        for action in range(self.action_count(state)):
            value = self.value_of(state, action)
            leader = action if value > highest else leader
            highest, runner_up = max(highest, value), max(runner_up, min(highest, value))
        at = unsigned(state)
        self.highest[at], self.runner_up[at] = highest, runner_up
        self.leader[at] = leader if highest > runner_up else -1
