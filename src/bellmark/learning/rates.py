"""Step sizes, epsilons and temperatures that change with time or with experience."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from bellmark.errors import ModelError
from bellmark.jit import inlined

CONSTANT, LINEAR, EXPONENTIAL, BY_VISITS = range(4)


def require_number(name: str, value: Any, least: float, most: float = math.inf) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and math.isfinite(value)):
        limits = f" from {least:g} to {most:g}" if most < math.inf else f", {least:g} or more"
        raise ModelError(
            f"{name} is {value!r}, but must be a finite number{limits * (least > -math.inf)}."
        )


def require_count(name: str, value: Any, least: int, most: int | None = None) -> int:
    """Takes 1e6 for a million."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or not least <= value < 2**62:
        raise ModelError(f"{name} is {value!r}, but must be a whole number, {least} or more.")
    if most is not None and value > most:
        raise ModelError(f"{name} is {int(value):,}, and the most is {most:,}.")
    return int(value)


@dataclass(frozen=True)
class Linear:
    """Moves evenly from `start` to `end` over this many steps, and stays there."""

    start: float
    end: float
    steps: int


@dataclass(frozen=True)
class Exponential:
    """Halves its distance from `start` to `end` in every `half_life` steps."""

    start: float
    end: float
    half_life: float


@dataclass(frozen=True)
class ByVisits:
    """start * (scale / (scale + earlier visits)) ** power. `ByVisits(1)` gives sample averages.

    A step size counts the visits to its pair, and an exploration rule those to its state.
    """

    scale: float = 100.0
    power: float = 1.0
    start: float = 1.0


Schedule = float | Linear | Exponential | ByVisits


def refuse_visit_counts(settings: object, reason: str) -> None:
    for name, schedule in vars(settings).items():
        if isinstance(schedule, ByVisits):
            raise ModelError(
                f"{name} is {schedule}, but {reason}. Give a number, Linear or Exponential."
            )


class Rate(NamedTuple):
    kind: int
    start: float
    # The end, or the power.
    second: float
    span: float


def rate_of(name: str, schedule: Schedule, most: float = math.inf) -> Rate:
    """Checks a schedule, whose values must lie from 0 to `most`."""
    if isinstance(schedule, ByVisits):
        kind, start, second, span = BY_VISITS, schedule.start, schedule.power, schedule.scale
    elif isinstance(schedule, Linear):
        kind, start, second, span = LINEAR, schedule.start, schedule.end, schedule.steps
    elif isinstance(schedule, Exponential):
        kind, start, second, span = EXPONENTIAL, schedule.start, schedule.end, schedule.half_life
    elif callable(schedule):
        raise ModelError(f"{name} must be a number, or Linear, Exponential or ByVisits(...).")
    else:
        kind, start, second, span = CONSTANT, schedule, 0.0, 1.0
    require_number(name, start, 0, most)
    require_number(
        f"The second figure of {name}", second, 0, math.inf if kind == BY_VISITS else most
    )
    require_number(f"The length of {name}'s schedule", span, 1e-9)
    return Rate(kind, float(start), float(second), float(span))


@inlined
def rate_at(rate: Rate, step: int, visits: int) -> float:
    if rate.kind == CONSTANT:
        return rate.start
    if rate.kind == BY_VISITS:
        share = rate.span / (rate.span + visits)
        return float(rate.start * (share if rate.second == 1 else share**rate.second))
    left = max(0.0, 1 - step / rate.span) if rate.kind == LINEAR else 0.5 ** (step / rate.span)
    return float(rate.second + (rate.start - rate.second) * left)
