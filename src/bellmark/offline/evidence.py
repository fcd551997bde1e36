"""What a log says of one policy, as numbers for each episode whose mean bounds its value.

With rewards from `least` to `most`, `least + weight * (reward - least)` has a mean no greater than
the value and never falls below `least`, however large a weight is and whatever the log misses. So
it gives a lower bound with no assumption, and its mirror image an upper one. These are the *safe*
terms. The *centred* terms subtract a baseline or a reward model, and vary less, but have a floor
only if the weights have a ceiling.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats
from bellmark.offline import estimators
from bellmark.offline.bounds import (
    betting_bound,
    cap_for_mean,
    likelihood_bound,
    normal_bound,
    summarised,
)
from bellmark.offline.predictions import Predictions, predict
from bellmark.offline.scope import Scope
from bellmark.offline.settings import MODELLED, Settings
from bellmark.offline.support import Support, support_of
from bellmark.offline.targets import Target, resolve
from bellmark.offline.weights import LARGEST, Weights, accumulate, weights_of

LOWER, UPPER = 1, -1
# The safe terms are kept unless the centred ones beat their margin by this factor.
WORTH_ASSUMING = 1.1


class Terms(NamedTuple):
    """For one side. `side * value` is at least `floor` plus the true mean of the heights."""

    heights: Floats
    floor: float

    def __add__(self, other: Any) -> Terms:
        return Terms(self.heights + other.heights, self.floor + other.floor)


class Bound(NamedTuple):
    value: float
    # Whether it rests on the ceiling of the weights.
    is_centred: bool


@dataclass(frozen=True)
class Evidence:
    scope: Scope
    settings: Settings
    target: Target
    weights: Weights
    support: Support
    method: str
    model: Predictions | None

    @classmethod
    def of(cls, scope: Scope, policy: Any, settings: Settings) -> Evidence:
        log, method, model = scope.log, settings.method, None
        target = resolve(log, policy)
        weights = weights_of(log, target.logged)
        if target.logged is log.propensity:
            method = "weighted"
        elif method == "auto":
            can_model = target.chances is not None or settings.reward_model is not None
            method = "weighted_doubly_robust" if can_model else "weighted"
        support = support_of(log, target, weights, settings.max_weight)
        if method in MODELLED and not support.uncovered:
            seed = None if method == "direct" else settings.seed
            model = predict(scope, target, settings.reward_model, seed)
        return cls(scope, settings, target, weights, support, method, model)

    @cached_property
    def value(self) -> float | None:
        """None where the log does not cover the target, or holds nothing that it would do."""
        scope, weights, model = self.scope, self.weights, self.model
        if self.support.uncovered:
            return None
        if model is None:
            if self.method == "per_decision":
                return float(estimators.per_decision_terms(scope, weights).mean())
            is_ordinary = self.method == "ordinary"
            return (estimators.ordinary if is_ordinary else estimators.weighted)(scope, weights)
        if self.method == "doubly_robust":
            return float(estimators.doubly_robust_terms(scope, weights, model).mean())
        if self.method == "direct":
            return estimators.direct(scope, model)
        if not weights.step.any():
            return None
        value = estimators.weighted_doubly_robust(scope, weights, model)
        return float(np.clip(value, *scope.return_range))

    @property
    def possible(self) -> tuple[float, float] | None:
        """Without coverage, the values that would remain possible with unlimited data."""
        if not (uncovered := self.support.uncovered):
            return None
        covered = (1 - uncovered) * (estimators.weighted(self.scope, self.weights) or 0.0)
        least, most = self.scope.return_range
        return covered + uncovered * least, covered + uncovered * most

    @property
    def limits(self) -> tuple[float, float] | None:
        """Where the interval's ends would settle with unlimited data of this kind."""
        if self.value is None:
            return self.possible
        # What was never seen is measured from the rewards logged, not from a model's guess at it.
        value = (
            estimators.weighted(self.scope, self.weights) if self.scope.cut.any() else self.value
        )
        if value is None:
            return None
        below, above = (float(np.mean(self._unknown(side))) for side in (LOWER, UPPER))
        return value - below, value + above

    def terms(self, side: int) -> Iterator[Terms]:
        """The safe terms, and then any centred ones."""
        interval = self.settings.interval
        if interval == "normal":
            yield self._own_terms(side)
            return
        yield self._safe(side)
        if self.support.reach < LARGEST and interval == "likelihood":
            yield self._centred(side, *self._centre)
        elif self.support.reach < LARGEST and self.settings.max_weight is not None:
            # A guarantee allows neither a ceiling nor a baseline that the data have chosen.
            for baseline in np.linspace(*self.scope.return_range, 3).tolist():
                terms = baseline + self.weights.episode * (self.scope.returns - baseline)
                yield self._centred(side, terms, baseline, baseline)

    def _worst(self, side: int) -> float:
        return side * self.scope.return_range[side == UPPER]

    def _safe(self, side: int) -> Terms:
        return Terms(self._safe_heights[side == UPPER], self._worst(side))

    @cached_property
    def _safe_heights(self) -> tuple[Floats, Floats]:
        """Both sides', with the largest weights trimmed until the weights average at most 1.

        They truly do, so any excess is luck, which would make both bounds too bold. To lower
        a height can only widen the interval.
        """
        lower, upper = self._gains(LOWER), self._gains(UPPER)
        both = lower + upper
        cap = cap_for_mean(both, self.scope.return_range[1] - self.scope.return_range[0])
        if cap < math.inf:
            shares = np.divide(cap, np.maximum(both, cap, out=both), out=both)
            lower *= shares
            upper *= shares
        return lower, upper

    def _gains(self, side: int) -> Floats:
        """Each step raises the least that its episode can still sum to, and has its own weight."""
        scope, log, floor = self.scope, self.scope.log, self._worst(side)
        if log.first_row is None:
            heights = side * scope.reward - floor
            heights[log.unrewarded] = 0
            heights *= self.weights.step
            return heights
        rises = np.diff(assured := self._assured(side), prepend=floor)
        rises[log.first_row[:-1]] = assured[log.first_row[:-1]] - floor
        return log.by_episode(self.weights.step * np.maximum(rises, 0))

    def _assured(self, side: int) -> Floats:
        scope, log = self.scope, self.scope.log
        assured = side * scope.discounts * scope.reward
        accumulate(np.asarray(log.first_row, np.uint32), assured)
        ended = log.last_row[~scope.cut]
        returns = assured[ended]
        if worst := side * scope.reward_range[side == UPPER]:
            left = scope.steps_left(np.arange(1.0, log.longest + 1))
            assured += np.multiply(worst, left, out=np.zeros(len(left)), where=left > 0)[log.step]
        assured[ended] = returns
        return np.maximum(assured, self._worst(side))

    @cached_property
    def _centre(self) -> tuple[Floats, float, float]:
        """The unbiased terms that vary least, and the range of what they subtract."""
        scope, weights = self.scope, self.weights.episode
        weighted = weights * scope.returns
        count, mean = len(weights), weights.mean()
        # The baseline that makes the variance least.
        variance = _variance(weights)
        covariance = weighted @ weights / count - mean * weighted.mean()
        best = covariance / variance if variance > 1e-9 else scope.returns.mean()
        baseline = float(np.clip(best, *scope.return_range))
        np.subtract(scope.returns, baseline, out=weighted)
        weighted *= weights
        weighted += baseline
        if self.model is not None and self.method != "direct" and not scope.cut.any():
            modelled = estimators.doubly_robust_terms(scope, self.weights, self.model)
            if _variance(modelled) < 0.95 * _variance(weighted):
                return modelled, float(self.model.taken.min()), float(self.model.taken.max())
        return weighted, baseline, baseline

    def _centred(self, side: int, terms: Floats, *subtracted: float) -> Terms:
        heights = side * terms
        heights -= self._unknown(side)
        worst, most = self._worst(side), max(side * end for end in subtracted)
        floor = min(worst - (self.support.reach - 1) * max(most - worst, 0), float(heights.min()))
        heights -= floor
        return Terms(heights, floor)

    def _unknown(self, side: int) -> Floats | float:
        """What each episode's term would lose if the rewards never seen were at their worst."""
        scope, log = self.scope, self.scope.log
        if len(log.unrewarded):
            gaps = np.isnan(log.reward) * (side * scope.reward - self._worst(side))
        elif scope.cut.any():
            gaps = side * scope.returns - self._assured(side)[log.last_row]
        else:
            return 0.0
        return np.asarray(self.weights.episode * gaps)

    def _own_terms(self, side: int) -> Terms:
        """Terms with the method's own mean and variance."""
        scope, weights = self.scope, self.weights
        if self.value is None or self.method == "direct" or scope.cut.any():
            return self._safe(side)
        if self.model is not None:
            terms = estimators.doubly_robust_terms(scope, weights, self.model)
        elif self.method == "per_decision":
            terms = estimators.per_decision_terms(scope, weights)
        elif self.method == "ordinary":
            terms = weights.episode * scope.returns
        else:
            terms = weights.relative / weights.relative.mean() * (scope.returns - self.value)
        return Terms(side * (terms - terms.mean() + self.value) - self._unknown(side), 0.0)


def _variance(numbers: Floats) -> float:
    """With no array of deviations. Its rounding can only spoil a choice between valid terms."""
    return float(numbers @ numbers / len(numbers) - numbers.mean() ** 2)


def bound_from(candidates: Iterator[Terms], settings: Settings) -> Bound:
    """A lower bound, from the candidate with the least margin: not from the one that looks best."""
    risk = settings.risk
    if settings.interval == "guaranteed":
        every = list(candidates)
        bounds = [floor + betting_bound(heights, risk / len(every)) for heights, floor in every]
        return Bound(max(bounds), len(every) > 1)
    heights, floor = next(candidates)
    if settings.interval == "normal":
        return Bound(floor + normal_bound(heights, risk), False)
    sample = summarised(heights)
    height = likelihood_bound(sample, risk)
    best, margin = Bound(floor + height, False), sample.mean - height
    for heights, floor in candidates:
        sample = summarised(heights)
        height = likelihood_bound(sample, risk)
        # Far above its floor, a height has lost the digits that matter.
        if WORTH_ASSUMING * (sample.mean - height + 1e-12 * sample.mean) < margin:
            best = Bound(floor + height, True)
    return best
