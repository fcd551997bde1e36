"""Importance weights: how much likelier the target was than the logging policy to get this far."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices
from bellmark.formats.logs.log import Log
from bellmark.jit import kernel

# Larger weights count as this one, whose square is finite. That can only widen an interval.
LARGEST = 1e100


class Weights(NamedTuple):
    # For each row: its own ratio, and the product of its episode's ratios up to it.
    ratio: Floats
    step: Floats
    # For each episode: the product of all its ratios, and that over exp(log_scale), uncapped.
    episode: Floats
    relative: Floats
    log_scale: float

    @property
    def effective_samples(self) -> float:
        """How many unweighted episodes would be as informative (Kish)."""
        total = self.relative.sum()
        return float(total**2 / (self.relative @ self.relative)) if total else 0.0

    def rescaled(self, number: float) -> float:
        """A number that was found from `relative`, in true units but never infinite."""
        if not number or not self.log_scale:
            return number
        return math.copysign(math.exp(min(math.log(abs(number)) + self.log_scale, 709.0)), number)


def weights_of(log: Log, logged: Floats) -> Weights:
    with np.errstate(over="ignore"):
        ratio = logged / log.propensity
    np.minimum(ratio, LARGEST, out=ratio)
    if log.first_row is None:
        return Weights(ratio, ratio, ratio, ratio, 0.0)
    with np.errstate(divide="ignore"):
        logs = np.log(ratio)
    accumulate(log.first_row.astype(np.uint32), logs)
    final = logs[log.last_row]
    step = np.exp(np.minimum(logs, math.log(LARGEST), out=logs), out=logs)
    episode, largest = step[log.last_row], float(final.max())
    if abs(largest) < math.log(LARGEST) or largest == -math.inf:
        return Weights(ratio, step, episode, episode, 0.0)
    return Weights(ratio, step, episode, np.exp(final - largest), largest)


@kernel
def accumulate(first_row: Indices, numbers: Floats) -> None:
    """Replace each row's number with the sum over its episode so far."""
    for episode in range(len(first_row) - 1):
        for row in range(first_row[episode] + 1, first_row[episode + 1]):
            numbers[row] += numbers[row - 1]
