"""Lower confidence bounds on the mean of numbers that have a floor, and may have no ceiling.

The default is empirical likelihood with one more observation, at the floor, and with its signed
root corrected for skew (Barndorff-Nielsen's r*). That is the saddlepoint form of Gaffke's bound:
the quantile of a mean with Dirichlet weights. It is Clopper and Pearson's bound on numbers with two
values, and the normal one on many light-tailed ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtri

from bellmark.arrays import Floats, Integers, unsigned
from bellmark.jit import kernel

# A bin holds the floats that share their exponent and four more bits: a sixteenth of an octave.
_SHIFT = 48
_BINS = 2 ** (63 - _SHIFT)
# Most heights may be equal. Adding them to several sums in turn keeps each from waiting.
_LANES = 4


class Sample(NamedTuple):
    """Heights above a floor, and how many times each occurs."""

    heights: Floats
    counts: Floats

    @property
    def mean(self) -> float:
        return float(self.heights @ self.counts / self.counts.sum())


def summarised(heights: Floats) -> Sample:
    """Few points for very many: two for each narrow bin, with its mean and its variance."""
    if len(heights) <= 2**10:
        return Sample(np.maximum(heights, 0), np.ones(len(heights)))
    slots, bins = np.zeros(_BINS, np.uint16), np.zeros((_BINS + 1, _LANES, 4))
    used = _bin(heights, heights.view(np.int64), slots, bins)
    first, (count, total, squares) = bins[1:used, 0, 0], bins[1:used, :, 1:].sum(axis=1).T
    mean = total / count
    spread = np.sqrt(np.maximum(squares / count - mean**2, 0))
    points = np.concatenate([first + mean - spread, first + mean + spread])
    return Sample(points, np.tile(count / 2, 2))


@kernel
def _bin(heights: Floats, bits: Integers, slots: Integers, bins: Floats) -> int:
    """Each bin met gets a slot, from 1, with its first height and sums of offsets from that."""
    used = 1
    for at in range(len(heights)):
        # Rounding may leave a height just below 0.
        key, height = unsigned(max(bits[at], 0) >> _SHIFT), max(heights[at], 0.0)
        if not slots[key]:
            slots[key], bins[used, 0, 0] = used, height
            used += 1
        slot, lane = slots[key], unsigned(at & (_LANES - 1))
        offset = height - bins[slot, 0, 0]
        bins[slot, lane, 1] += 1
        bins[slot, lane, 2] += offset
        bins[slot, lane, 3] += offset * offset
    return used


def cap_for_mean(heights: Floats, most: float) -> float:
    """About the cap that would bring the mean down to `most`; infinity if it is no more already."""
    if heights.mean() <= most * (1 + 1e-12):
        return math.inf
    sample = summarised(heights)
    order = np.argsort(sample.heights)
    points, counts = sample.heights[order], sample.counts[order]
    # For each point: the cap, were it and all the larger ones to be capped.
    below = np.concatenate([[0], np.cumsum(points * counts)[:-1]])
    caps = (most * len(heights) - below) / np.cumsum(counts[::-1])[::-1]
    return float(caps.max())


def likelihood_bound(sample: Sample, risk: float) -> float:
    """The mean lies below this with about the probability `risk`, or less."""
    scale, wanted = float(sample.heights.max()), -float(ndtri(risk))
    if scale <= 0:
        return 0.0
    heights, counts = np.append(sample.heights / scale, 0.0), np.append(sample.counts, 1.0)
    shares = counts / (size := counts.sum())

    def signed_root(log_tilt: float) -> float:
        """Of the likeliest distribution whose probabilities fall as 1 / (1 + tilt * height)."""
        tilted = math.exp(log_tilt) * heights
        odds = 1 / (1 + tilted)
        ratios = odds / (shares @ odds) - 1
        with np.errstate(divide="ignore"):
            logs = np.where(ratios > -0.5, np.log1p(ratios), np.log(odds / (shares @ odds)))
        root = math.sqrt(max(2 * float(counts @ (ratios - logs)), 0.0))
        if root < 1e-4:
            return -wanted
        return root + math.log(math.sqrt(counts @ ratios**2) / root) / root - wanted

    high = -math.log(size) / 2
    while signed_root(high) < 0:
        if (high := high + 3) > 600:
            return 0.0
    low = high - 3
    while signed_root(low) >= 0:
        low -= 3
    chances = shares / (1 + math.exp(brentq(signed_root, low, high, xtol=1e-9)) * heights)
    return scale * float(chances @ heights / chances.sum())


def betting_bound(heights: Floats, risk: float) -> float:
    """The mean lies below this with at most the probability `risk`, whatever the distribution.

    Gamblers bet fixed shares of their wealth that the next height beats a candidate mean. Were it
    the true one, their average wealth would reach 1 / risk no more often than that (Ville).
    """
    points, counts = np.unique(np.maximum(heights, 0), return_counts=True)
    if not (mean := float(points @ counts) / len(heights)):
        return 0.0
    stakes = 0.99 * 0.5 ** np.arange(math.ceil(math.log2(len(heights)) / 2) + 2)
    points, weights = points / mean, counts.astype(np.float64)

    def surplus(log_share: float) -> float:
        gains = points * math.exp(-log_share) - 1
        wealth = [np.log1p(stake * gains) @ weights for stake in stakes]
        return float(logsumexp(wealth)) + math.log(risk / len(stakes))

    low = -1 / 16
    while surplus(low) < 0:
        if (low := 4 * low) < -600:
            return 0.0
    return mean * math.exp(brentq(surplus, low, 0, xtol=1e-9) - 1e-9)


def normal_bound(numbers: Floats, risk: float) -> float:
    """The textbook's bound, which heavy weights and rare rewards defeat."""
    if len(numbers) < 2:
        return -math.inf
    return float(numbers.mean() + ndtri(risk) * numbers.std(ddof=1) / math.sqrt(len(numbers)))
