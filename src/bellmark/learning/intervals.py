"""The mean over independent runs, and how sure it is."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from bellmark.arrays import Floats, Integers

CONFIDENCE = 0.95
TAILS = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2


def student_radius(variance: Any, count: Any) -> Any:
    """Half the width of Student's interval, given the variance of a mean of so many numbers."""
    return stdtrit(count - 1, TAILS[1]) * np.sqrt(variance)


class Band(NamedTuple):
    """For each checkpoint: the mean of the finite runs with Student's interval, NaN if too few."""

    mean: Floats
    lower: Floats
    upper: Floats
    # How many runs are of each kind. One that has no figure there is of neither.
    finite: Integers
    infinite: Integers


def band(figures: Floats, least: float = -np.inf) -> Band:
    """`figures` has a row for each run. No true mean is below `least`."""
    is_finite = np.isfinite(figures)
    count = is_finite.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        mean = figures.sum(axis=0, where=is_finite) / count
        variance = ((figures - mean) ** 2).sum(axis=0, where=is_finite) / (count - 1)
        radius = student_radius(variance / count, count)
    lower = np.maximum(mean - radius, least)
    return Band(mean, lower, mean + radius, count, np.isinf(figures).sum(axis=0))
