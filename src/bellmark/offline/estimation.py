"""`estimate`: one policy's value from a log, with an interval and the means to doubt it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from bellmark.arrays import Floats
from bellmark.model.criteria import Total
from bellmark.model.names import listing
from bellmark.offline.evidence import LOWER, UPPER, Evidence, bound_from
from bellmark.offline.reading import as_log
from bellmark.offline.scope import scope_of
from bellmark.offline.settings import Settings
from bellmark.offline.support import CERTAIN
from bellmark.offline.weights import LARGEST
lazy from bellmark.show.pages.notebook import notebook_html

SHOWN_WEIGHTS = 5
FEW_SAMPLES = 30


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A policy's expected return, or cost, in each episode or decision."""

    name: str
    # None where the log does not cover the target.
    value: float | None
    lower: float
    upper: float
    confidence: float
    method: str
    interval: str
    minimize: bool
    # In a one-step log, each decision is an episode.
    is_sequential: bool
    episodes: int
    effective_samples: float
    # For each episode, in the log's order.
    weights: Floats = field(repr=False)
    largest_weights: tuple[float, ...]
    mean_weight: float
    # The chance that the target does something that the log cannot show, and the values that
    # would then remain possible with unlimited data.
    uncovered: float
    possible: tuple[float, float] | None
    # Whether the interval rests on ranges or propensities that came from the data, or is normal.
    approximate: bool
    propensities_estimated: bool
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the weights themselves, ready for JSON."""
        return {name: entry for name, entry in vars(self).items() if name != "weights"}

    def to_frame(self) -> pl.DataFrame:
        """One row, of the fields that hold a single number or word."""
        row = {name: x for name, x in self.to_dict().items() if isinstance(x, Real | str)}
        return pl.DataFrame([{"name": self.name, "value": self.value} | row]).cast({"value": float})

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        value = "no point" if self.value is None else f"{self.value:.4g}"
        return (
            f"<Estimate: {value}, {'approximate ' * self.approximate}{100 * self.confidence:g}% "
            f"interval {self.lower:.4g} to {self.upper:.4g}, {self.method}, "
            f"{self.effective_samples:,.0f} effective of {self.episodes:,}>"
        )


def estimate(
    log: Any,
    target: Any,
    method: str = "auto",
    *,
    criterion: Any = Total(),
    reward_range: tuple[float, float] | None = None,
    return_range: tuple[float, float] | None = None,
    reward_model: Any = None,
    confidence: float = 0.95,
    interval: str = "likelihood",
    max_weight: float | None = None,
    seed: int = 0,
) -> Estimate:
    """What a policy would have earned, had it made the log's decisions.

    `target` is a policy, or the name of a column that holds its probability of each logged action.
    `method` is "ordinary", "weighted", "per_decision", "direct", "doubly_robust" or
    "weighted_doubly_robust"; "auto" is the last where a reward model can be used, or else
    "weighted". `reward_model` is "table", "linear", a regressor, or columns of predictions.

    `reward_range` bounds each reward, and `return_range` each episode's sum. Without either, the
    interval is approximate. `interval` is "likelihood", "guaranteed" or "normal". `max_weight` is
    the most that the target's probability can be over the propensity; by default it is judged from
    the log. `seed` draws the folds for cross-fitting.
    """
    settings = Settings(method, reward_model, interval, confidence, max_weight, seed)
    scope = scope_of(as_log(log), criterion, reward_range, return_range)
    return summarise(Evidence.of(scope, target, settings))


def summarise(evidence: Evidence) -> Estimate:
    scope, log, weights = evidence.scope, evidence.scope.log, evidence.weights
    settings, interval = evidence.settings, evidence.settings.interval
    low, high = (bound_from(evidence.terms(side), settings) for side in (LOWER, UPPER))
    ends = [low.value, -high.value, *(evidence.possible or ())]
    lower, upper = hull(ends, evidence.value, scope.return_range)
    return Estimate(
        name=evidence.target.name,
        value=evidence.value,
        lower=lower,
        upper=upper,
        confidence=settings.confidence,
        method=evidence.method,
        interval=interval,
        minimize=log.minimize,
        is_sequential=log.is_sequential,
        episodes=log.episodes,
        effective_samples=weights.effective_samples,
        weights=weights.episode,
        largest_weights=_largest(weights.episode),
        mean_weight=float(weights.episode.mean()),
        uncovered=evidence.support.uncovered,
        possible=evidence.possible,
        approximate=scope.approximate or log.propensities_estimated or interval == "normal",
        propensities_estimated=log.propensities_estimated,
        assumptions=tuple(assumptions(evidence, low.is_centred or high.is_centred)),
        notes=(*log.notes, *_notes(evidence)),
    )


def _largest(weights: Floats) -> tuple[float, ...]:
    """Few can beat the best of the first ones, which is quicker to use than a partition of all."""
    first, rest = np.sort(weights[:4096])[-SHOWN_WEIGHTS:], weights[4096:]
    rivals = np.sort(np.concatenate([first, rest[rest > first[0]]]))
    return tuple(rivals[::-1][:SHOWN_WEIGHTS].tolist())


def hull(
    ends: list[float], value: float | None, limits: tuple[float, float]
) -> tuple[float, float]:
    """An interval widened to hold its estimate, but no wider than is possible."""
    points = np.clip(ends if value is None else [*ends, value], *limits) + 0.0
    return float(points.min()), float(points.max())


def assumptions(evidence: Evidence, is_centred: bool) -> Iterator[str]:
    yield from evidence.scope.assumptions
    if evidence.scope.log.propensities_estimated:
        yield (
            "The propensities are estimated. That is sound only if the log holds everything that "
            "the decisions were based on."
        )
    if evidence.settings.interval == "normal":
        yield "The estimate is normally distributed, which heavy weights and rare rewards defeat."
    if is_centred and evidence.support.reach > 1:
        yield f"No weight of {evidence.target.name} exceeds {evidence.support.reach:,.4g}."


def _notes(evidence: Evidence) -> Iterator[str]:
    scope, log, name = evidence.scope, evidence.scope.log, evidence.target.name
    if unknown := len(log.unrewarded):
        yield (
            f"{unknown:,} of {len(log):,} decisions have no reward. The estimate takes them to be "
            "like the others, and the interval allows them any. If none means 0, say so with "
            "--unrewarded (unrewarded=)."
        )
    if cut := int(scope.cut.sum()):
        counted = "predicts their rest" if evidence.model else "counts only what was logged"
        yield (
            f"{cut:,} of {log.episodes:,} episodes were cut short. The estimate {counted}, and the "
            "interval allows them any ending."
        )
    if evidence.target.logged is log.propensity:
        return
    if evidence.target.may_be_actions:
        yield (
            f"The 0s and 1s of {name} are read as its probability of each logged action. If they "
            "are the actions that it would take, this result is wrong: use --target-actions "
            "(ActionColumn)."
        )
    if log.offers is not None and not log.offers.all() and evidence.target.chances is not None:
        yield "On each row, a policy's probabilities are rescaled to the actions that were offered."
    if uncovered := evidence.support.uncovered:
        strangers = evidence.target.strangers
        yield (
            f"With probability {uncovered:.3g}, {name} takes an action that the log does not "
            "cover. So there is no estimate, only a range."
            + f" No row holds {listing(strangers, most=4)}."
            * bool(strangers)
        )
    elif (samples := evidence.weights.effective_samples) < min(FEW_SAMPLES, log.episodes / 2):
        yield f"For {name} there are just {samples:.3g} effective samples. Go by its interval."
    if evidence.support.excess > CERTAIN:
        yield (
            f"The weights of {name} average {evidence.weights.episode.mean():.3g}, but should "
            "average 1. Check the propensities and the target: the result may be wrong."
        )
    if evidence.weights.step.max() >= 0.999 * LARGEST:
        yield f"Weights above {LARGEST:g} count as that, except in 'ordinary' and 'weighted'."
    if evidence.method == "direct":
        yield "The direct estimate is only as good as its model. The interval does not rely on it."
