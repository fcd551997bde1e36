"""The rewards that each arm has paid, less those that are forgotten."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, unsigned
from bellmark.bandits.strategy import Estimates, Knowledge, Strategy
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel, outlined
from bellmark.learning.exploration import doubt
from bellmark.learning.intervals import student_radius
from bellmark.learning.rates import require_count, require_number

# An arm's cells. SCATTER is the sum of squared deviations from the mean.
MEAN, DOUBT, COUNT, SCATTER = "mean", "doubt", "count", "scatter"
CELL = np.dtype([(name, np.float64) for name in (MEAN, DOUBT, COUNT, SCATTER)])
# A row's totals: the sum of its counts, and its rewards with none forgotten.
HELD, SEEN = "held", "seen"
TOTAL = np.dtype([(name, np.float64) for name in (HELD, SEEN)])
# A window's entries. The arm is -1 where there is none.
ARM, REWARD = range(2)

MOST_WINDOW = 10_000_000
# A discounted count below this is 0, so that it never becomes a slow subnormal number.
LEAST_COUNT = 1e-100


class Tally(NamedTuple):
    cells: NDArray[np.void]
    totals: NDArray[np.void]
    window: Floats
    discount: float
    # The mean of an arm with no rewards, and what is added to a count to find its doubt.
    initial: float
    prior_weight: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Forgetting(Strategy):
    """With each reward, `discount` scales the weight of all earlier ones, whatever their arm.

    `window` keeps only so many of the latest rewards.
    """

    discount: float = 1.0
    window: int | None = None

    def __post_init__(self) -> None:
        require_number("discount", self.discount, 0.01, 1)
        if self.window is not None:
            require_count("window", self.window, 1)
            require_number("window", self.window, 1, MOST_WINDOW)
            if self.discount < 1:
                raise ModelError("discount and window are different ways to forget. Give one.")


def blank_tally(
    rows: int, arms: int, window: int | None = None, initial: float = 0, prior_weight: float = 0
) -> Knowledge:
    cells = np.full((rows, arms), np.array((initial, doubt(prior_weight), 0, 0), CELL))
    entries = np.full((rows, int(window or 0), 2), -1.0)
    return {"cells": cells, "totals": np.zeros(rows, TOTAL), "window": entries}


def tally_of(
    knowledge: Knowledge, discount: float = 1, initial: float = 0, prior_weight: float = 0
) -> Tally:
    arrays = knowledge["cells"], knowledge["totals"], knowledge["window"]
    return Tally(*arrays, float(discount), float(initial), float(prior_weight))


@inlined
def count_reward(tally: Tally, row: int, arm: int, reward: float, step_size: float) -> None:
    """A negative step size gives the average. Those who need the doubt then call `renew_doubt`."""
    if tally.discount < 1:
        _fade(tally, row)
    elif tally.window.shape[1]:
        _slide(tally, row, arm, reward)
    _include(tally, row, arm, reward, 1.0, step_size)
    tally.totals[row][SEEN] += 1


@inlined
def renew_doubt(tally: Tally, row: int, arm: int) -> None:
    cell = tally.cells[row, arm]
    cell[DOUBT] = doubt(cell[COUNT] + tally.prior_weight)


@inlined
def _include(
    tally: Tally, row: int, arm: int, reward: float, weight: float, step_size: float
) -> None:
    """Welford's update. A weight of -1 takes a reward back."""
    cell = tally.cells[row, arm]
    count, surprise = cell[COUNT] + weight, reward - cell[MEAN]
    mean = cell[MEAN] + surprise * (weight / count if step_size < 0 else step_size)
    cell[SCATTER] += weight * surprise * (reward - mean)
    cell[MEAN], cell[COUNT] = mean, count
    tally.totals[row][HELD] += weight


@outlined
def _fade(tally: Tally, row: int) -> None:
    tally.totals[row][HELD] *= tally.discount
    for arm in range(tally.cells.shape[1]):
        cell = tally.cells[row, arm]
        kept = tally.discount if cell[COUNT] > LEAST_COUNT else 0.0
        cell[COUNT] *= kept
        cell[SCATTER] *= kept
        renew_doubt(tally, row, arm)


@outlined
def _slide(tally: Tally, row: int, arm: int, reward: float) -> None:
    """Put a reward in the window, in place of the oldest."""
    entries = tally.window[row]
    at = int(tally.totals[row][SEEN]) % len(entries)
    old_arm, old_reward = int(entries[at, ARM]), entries[at, REWARD]
    if old_arm >= 0:
        scatter = tally.cells[row, old_arm][SCATTER]
        _include(tally, row, old_arm, old_reward, -1.0, -1.0)
        if tally.cells[row, old_arm][COUNT] == 0:
            _clear(tally, row, old_arm)
        # Taking back an outlier leaves its rounding error behind, so the rest are counted anew.
        elif tally.cells[row, old_arm][SCATTER] < 1e-6 * scatter:
            tally.totals[row][HELD] -= tally.cells[row, old_arm][COUNT]
            _clear(tally, row, old_arm)
            for other in range(len(entries)):
                if other != at and entries[other, ARM] == old_arm:
                    _include(tally, row, old_arm, entries[other, REWARD], 1.0, -1.0)
        renew_doubt(tally, row, old_arm)
    entries[at, ARM], entries[at, REWARD] = arm, reward


@inlined
def _clear(tally: Tally, row: int, arm: int) -> None:
    cell = tally.cells[row, arm]
    cell[MEAN], cell[COUNT], cell[SCATTER] = tally.initial, 0.0, 0.0


@kernel
def pooled_variance(tally: Tally, row: int) -> float:
    """Of a reward about its arm's mean. At first it is that of all rewards, which errs high."""
    cells = tally.cells[row]
    weight = prior = tally.prior_weight * len(cells)
    total, within, freedom = prior * tally.initial, 0.0, 0.0
    for arm in range(len(cells)):
        cell = cells[unsigned(arm)]
        weight, total = weight + cell[COUNT], total + cell[COUNT] * cell[MEAN]
        within += cell[SCATTER]
        freedom += cell[COUNT] - 1 if cell[COUNT] > 1 else 0.0
    if weight == 0:
        return 0.0
    centre = total / weight
    between = prior * (tally.initial - centre) ** 2
    for arm in range(len(cells)):
        cell = cells[unsigned(arm)]
        between += cell[COUNT] * (cell[MEAN] - centre) ** 2
    return max(float((within + (within + between) / weight) / (freedom + 1)), 0.0)


def drop_arm(knowledge: Knowledge, arm: int) -> None:
    """Set the totals and the window right, before an arm's cells are removed."""
    knowledge["totals"][HELD] -= knowledge["cells"][COUNT][:, arm]
    arms = knowledge["window"][:, :, ARM]
    arms[arms == arm] = -1
    arms[arms > arm] -= 1


def averages(tally: Tally, row: int, most_effective: Floats | float = np.inf) -> Estimates:
    """Student's intervals. An arm whose few rewards happen to agree borrows the others' spread."""
    mean, count, scatter = (tally.cells[row][name] for name in (MEAN, COUNT, SCATTER))
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = np.maximum(scatter / (count - 1), pooled_variance(tally, row))
        radius = student_radius(variance / np.minimum(count, most_effective), count)
    radius = np.where((count > 1) & (variance > 0), radius, np.inf)
    return Estimates(count.copy(), mean.copy(), mean - radius, mean + radius)
