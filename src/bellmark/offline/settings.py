"""How to estimate, as the caller asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bellmark.errors import ModelError
from bellmark.model.function_errors import brief
from bellmark.model.names import did_you_mean, listing

MODELLED = ("direct", "doubly_robust", "weighted_doubly_robust")
METHODS = ("auto", "ordinary", "weighted", "per_decision", *MODELLED)
INTERVALS = ("likelihood", "guaranteed", "normal")
REWARD_MODELS = (
    "Give 'table', 'linear', the title of a column of predictions, or a regressor with `fit` and "
    "`predict`, such as Ridge()."
)


@dataclass(frozen=True)
class Settings:
    """The arguments of `estimate` that can be checked without a log."""

    method: str
    reward_model: Any
    interval: str
    confidence: float
    max_weight: float | None
    seed: int

    def __post_init__(self) -> None:
        _require_one_of("method", self.method, METHODS)
        _require_one_of("interval", self.interval, INTERVALS)
        if self.reward_model is not None and self.method not in ("auto", *MODELLED):
            raise ModelError(f"The method {self.method!r} has no reward model. Leave one out.")
        model = self.reward_model
        if not isinstance(model, str | Mapping | None) and not is_fitter(model, "predict"):
            raise ModelError(f"The reward model is {brief(model)}. {REWARD_MODELS}")
        if not isinstance(self.confidence, Real) or not 0.5 <= self.confidence < 1:
            raise ModelError(
                f"The confidence is {self.confidence!r}. Give at least 0.5 and less than 1."
            )
        most = self.max_weight
        if most is not None and not (isinstance(most, Real) and most >= 1):
            raise ModelError(f"max_weight is {most!r}. Weights average 1, so give at least that.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ModelError(f"The seed is {self.seed!r}. Give a whole number, 0 or more.")

    @property
    def risk(self) -> float:
        """Of each end of the interval."""
        return (1 - self.confidence) / 2


def is_fitter(model: Any, method: str) -> bool:
    return hasattr(model, "fit") and hasattr(model, method) and not isinstance(model, type)


def _require_one_of(name: str, given: Any, choices: Sequence[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise ModelError(
            f"The {name} is {given!r}.{did_you_mean(given, choices)} "
            f"Give one of {listing(choices)}."
        )
