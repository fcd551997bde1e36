"""`compare`: is one policy better than another? Both are judged on the same episodes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
from scipy.special import ndtri

from bellmark.model.criteria import Total
from bellmark.offline.estimation import Estimate, assumptions, hull, summarise
from bellmark.offline.evidence import LOWER, UPPER, Evidence, Terms, bound_from
from bellmark.offline.reading import as_log
from bellmark.offline.scope import scope_of
from bellmark.offline.settings import Settings
from bellmark.offline.targets import LOGGING
lazy from bellmark.show.pages.notebook import notebook_html

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"
POWER = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The target's value less the baseline's. Where the log holds costs, less is better."""

    verdict: str
    difference: float | None
    lower: float
    upper: float
    # Where the log cannot tell: about how many episodes in all would, four times out of five, if
    # the difference is as estimated. None if no number of them would, or there is no telling.
    episodes_needed: int | None
    target: Estimate
    baseline: Estimate
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return vars(self) | {"target": self.target.to_dict(), "baseline": self.baseline.to_dict()}

    def to_frame(self) -> pl.DataFrame:
        """A row for each policy, and one for their difference."""
        row = {"name": "difference", "value": self.difference}
        row |= {key: vars(self)[key] for key in ("lower", "upper", "verdict", "episodes_needed")}
        frames = self.target.to_frame(), self.baseline.to_frame(), pl.DataFrame([row])
        return pl.concat(frames, how="diagonal_relaxed").cast({"episodes_needed": float})

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        difference = "no point" if self.difference is None else f"{self.difference:+.4g}"
        return (
            f"<Comparison: {self.verdict}; {difference}, {'approximate ' * self.target.approximate}"
            f"{100 * self.target.confidence:g}% interval {self.lower:+.4g} to {self.upper:+.4g}>"
        )


def compare(
    log: Any,
    target: Any,
    baseline: Any = LOGGING,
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
) -> Comparison:
    """Whether `target` is "better" or "worse" than `baseline`, or the log "cannot tell".

    The baseline is the logging policy unless given. The other arguments are those of `estimate`.
    """
    settings = Settings(method, reward_model, interval, confidence, max_weight, seed)
    scope = scope_of(as_log(log), criterion, reward_range, return_range)
    new, old = (Evidence.of(scope, policy, settings) for policy in (target, baseline))
    low, high = (bound_from(_paired(new, old, side), settings) for side in (LOWER, UPPER))
    difference = None if new.value is None or old.value is None else new.value - old.value
    span = scope.return_range[1] - scope.return_range[0]
    lower, upper = hull([low.value, -high.value], difference, (-span, span))
    verdict, needed = CANNOT_TELL, None
    if lower > 0 or upper < 0:
        verdict = BETTER if (lower > 0) != scope.log.minimize else WORSE
    else:
        needed = _episodes_needed(new, old, (lower, upper), confidence)
    first, second = summarise(new), summarise(old)
    is_centred = low.is_centred or high.is_centred
    assumed = [text for x in (new, old) for text in assumptions(x, is_centred)]
    return Comparison(
        verdict,
        difference,
        lower,
        upper,
        needed,
        first,
        second,
        assumptions=tuple(dict.fromkeys([*assumed, *first.assumptions, *second.assumptions])),
        notes=tuple(dict.fromkeys([*first.notes, *second.notes])),
    )


def _paired(new: Evidence, old: Evidence, side: int) -> Iterator[Terms]:
    """The terms are added episode by episode, so the luck that both policies share cancels."""
    pairs = zip(new.terms(side), old.terms(-side), strict=False)
    return (first + second for first, second in pairs)


def _episodes_needed(
    new: Evidence,
    old: Evidence,
    interval: tuple[float, float],
    confidence: float,
) -> int | None:
    """Margins shrink as the root of the data, but what the log cannot show stays unknown."""
    first, second = new.limits, old.limits
    if first is None or second is None:
        return None
    least, most = first[0] - second[1], first[1] - second[0]
    nearest, end = (least, interval[0]) if least > 0 else (most, interval[1])
    if least <= 0 <= most or abs(nearest) < 1e-9 * (interval[1] - interval[0]):
        return None
    power = 1 + ndtri(POWER) / ndtri((1 + confidence) / 2)
    needed = new.scope.log.episodes * (power * max((nearest - end) / nearest, 1)) ** 2
    digits = 10 ** max(int(math.log10(needed)) - 1, 0)
    return int(math.ceil(needed / digits) * digits)
