"""An approximator in the place of a table of values, which makes a learner semi-gradient."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.jit import inlined, kernel, outlined, with_methods
from bellmark.learning.episodes import STEPS, Counts
from bellmark.learning.functions.function import Function, look_at
from bellmark.learning.rates import Rate, rate_at

# The entries of `Fitted.known`: the state whose outputs the batch holds, or -1; its number of
# actions; the first of its best; and whether another is as good.
STATE, COUNT, BEST, IS_TIED = range(4)


@with_methods
class Fitted(NamedTuple):
    function: Function
    known: NDArray[np.int64]
    step_size: Rate
    clock: Counts

    @classmethod
    def of(cls, function: Function, step_size: Rate, clock: Counts) -> Fitted:
        return cls(function, np.full(4, -1), step_size, clock)

    def action_count(self, state: int) -> int:
        return self.function.layout.action_count(state)

    def value_of(self, state: int, action: int) -> float:
        _know(self, state)
        return float(self.function.batch.outputs[0, action])

    def best_value(self, state: int) -> float:
        _know(self, state)
        return float(self.function.batch.outputs[0, self.known[BEST]])

    def sole_best(self, state: int) -> int:
        _know(self, state)
        return -1 if self.known[IS_TIED] else int(self.known[BEST])

    def visit_count(self, state: int, action: int) -> int:
        return 0

    def visit(self, state: int, action: int) -> None:
        pass

    def step_size_at(self, state: int, action: int) -> float:
        return rate_at(self.step_size, self.clock[STEPS], 0)

    def shift(self, state: int, action: int, amount: float) -> None:
        _know(self, state)
        _follow_gradient(self, action, amount)


@inlined
def _know(q: Fitted, state: int) -> None:
    if q.known[STATE] != state:
        _rank(q, np.int64(state))


@outlined
def _rank(q: Fitted, state: np.int64) -> None:
    look_at(q.function, int(state))
    outputs, count, best, is_tied = q.function.batch.outputs, q.action_count(int(state)), 0, False
    for action in range(1, count):
        if outputs[0, action] >= outputs[0, best]:
            is_tied = outputs[0, action] == outputs[0, best]
            best = best if is_tied else action
    q.known[STATE], q.known[COUNT], q.known[BEST], q.known[IS_TIED] = state, count, best, is_tied


@outlined
def _follow_gradient(q: Fitted, action: int, amount: float) -> None:
    for other in range(q.known[COUNT]):
        q.function.batch.signals[0, other] = other == action
    q.function.backward(1)
    q.function.ascend(amount)
    q.known[STATE] = -1


@kernel
def tabulate(start: int, stop: int, function: Function, outputs: Floats) -> None:
    """The outputs of these states, by pair or by state."""
    layout, batch = function.layout, function.batch
    for first in range(start, stop, len(batch.states)):
        count = min(len(batch.states), stop - first)
        for at in range(count):
            batch.states[at] = first + at
        function.forward(count)
        for at in range(count):
            entry = first + at if layout.of_states else layout.inputs.first_of(first + at)
            for action in range(layout.action_count(first + at)):
                outputs[entry + action] = batch.outputs[at, action]
