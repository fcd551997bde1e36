"""What a policy is judged by."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bellmark.errors import ModelError


def checked_discount(discount: Any) -> float:
    """The discount as a float, if it lies in [0, 1]."""
    if (
        isinstance(discount, bool)
        or not isinstance(discount, Real)
        or not 0 <= float(discount) <= 1
    ):
        raise ModelError(
            f"The discount is {discount!r}, but must be a number from 0 to 1. "
            "For an interest rate of 5% a step, it is 1/1.05 = 0.952."
        )
    return float(discount)


@dataclass(frozen=True)
class Discounted:
    """The expected sum of rewards for ever, each step counting `discount` times the one before."""

    discount: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", checked_discount(self.discount))
        if self.discount == 1:
            raise ModelError(
                "With a discount of 1 the sum for ever may not exist. Give a discount below 1, "
                "or a number of steps with --horizon (Horizon)."
            )


@dataclass(frozen=True)
class Horizon:
    """The expected sum of rewards over a number of steps.

    `final` is what each state is worth after the last step: {state: value}, or a sequence in the
    order of the states. An episode that has ended before then gets nothing more.
    """

    steps: int
    discount: float = 1.0
    final: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.steps, bool) or not isinstance(self.steps, Integral) or self.steps < 1:
            raise ModelError(
                f"The horizon is {self.steps!r}, but must be a whole number of steps, at least 1."
            )
        object.__setattr__(self, "steps", int(self.steps))
        object.__setattr__(self, "discount", checked_discount(self.discount))


Criterion = Discounted | Horizon
