"""What learners ask of an approximator: outputs for a batch of states, and their gradient."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bellmark.jit import inlined, with_methods
from bellmark.learning.stages.view import Inputs

FIRST_DECAY, SECOND_DECAY = 0.9, 0.999
TINY = 1e-8


class Batch(NamedTuple):
    states: NDArray[np.int64]
    # A row for each state, and a column for each of its actions.
    outputs: NDArray[np.float64]
    signals: NDArray[np.float64]

    @classmethod
    def blank(cls, size: int, most_offered: int) -> Batch:
        return cls(np.zeros(size, np.int64), *np.zeros((2, size, most_offered)))


@with_methods
class Layout(NamedTuple):
    """Which row of features, and which of the function's units, give each output."""

    inputs: Inputs
    # Whether each state has just the one output.
    of_states: bool
    by_action: bool

    def action_count(self, state: int) -> int:
        return 1 if self.of_states else self.inputs.action_count(state)

    def row_of(self, state: int, action: int) -> int:
        if not self.by_action:
            return state
        return len(self.inputs.offered) + self.inputs.first_of(state) + action

    def unit_of(self, state: int, action: int) -> int:
        if self.of_states or self.by_action:
            return 0
        return int(self.inputs.codes[self.inputs.first_of(state) + action])


class Adam(NamedTuple):
    """Kingma and Ba's method. The arrays are shaped like the parameters."""

    steps: NDArray[np.int64]
    first: NDArray[Any]
    second: NDArray[Any]
    # All 0 between steps.
    total: NDArray[Any]
    most_norm: float


@inlined
def adam_factors(adam: Adam, square: float, rate: float) -> tuple[float, float]:
    """What clips a gradient of this squared length, and the rate with its bias corrected."""
    steps = adam.steps[0] = adam.steps[0] + 1
    rate *= math.sqrt(1 - SECOND_DECAY ** float(steps)) / (1 - FIRST_DECAY ** float(steps))
    return min(1.0, adam.most_norm / (math.sqrt(square) + TINY)), rate


@inlined
def adam_step(adam: Adam, at: int, slope: Any) -> Any:
    """The constants are float32, so that a network's arithmetic stays in it."""
    first = adam.first[at] + np.float32(1 - FIRST_DECAY) * (slope - adam.first[at])
    second = adam.second[at] + np.float32(1 - SECOND_DECAY) * (slope * slope - adam.second[at])
    # A moment that fades for ever would reach the subnormal numbers, which are very slow.
    first = first if abs(first) > np.float32(1e-20) else np.float32(0)
    adam.first[at], adam.second[at] = first, max(second, np.float32(1e-30))
    return first / (np.sqrt(second) + np.float32(TINY))


class Function(Protocol):
    """A named tuple under `with_methods`."""

    @property
    def layout(self) -> Layout: ...

    @property
    def batch(self) -> Batch: ...

    @property
    def parameters(self) -> NDArray[Any]: ...

    def forward(self, count: int) -> None:
        """Fill the outputs of the batch's first states."""

    def backward(self, count: int) -> None:
        """After `forward`, find the gradient of the sum of the outputs times their signals."""

    def ascend(self, rate: float) -> None:
        """Move along that gradient."""

    def climb(self, adam: Adam, rate: float) -> None:
        """Clip that gradient, and move by Adam."""


@inlined
def look_at(function: Function, state: int) -> None:
    function.batch.states[0] = state
    function.forward(1)
