"""What a policy is judged by."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

from bellmark.arrays import Flags
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP
from bellmark.model.names import did_you_mean, listing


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
                "or use Total(), which says where it does not, Average() or a Horizon."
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


@dataclass(frozen=True)
class Total:
    """The expected sum of rewards, with no discount. It may be infinite.

    `until` is a label, a state or a list of states, where the sum stops. A policy that may never
    get there has the worst value.
    """

    until: Any = None
    discount: ClassVar[float] = 1.0

    def goals(self, mdp: MDP) -> Flags:
        if self.until is None:
            return mdp.flags([])
        if isinstance(self.until, Iterable) and not isinstance(self.until, Hashable):
            return _listed(mdp, self.until)
        if isinstance(self.until, range | frozenset) and self.until not in mdp.states:
            return _listed(mdp, self.until)
        return _labelled(mdp, self.until)


@dataclass(frozen=True)
class Reach:
    """The probability of ever reaching a label, or one of some states. Rewards play no part."""

    label: Any = None
    states: Any = None
    discount: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        if (self.label is None) == (self.states is None):
            raise ModelError('Give Reach one goal: label="goal", or states=[...].')
        if self.states is not None:
            if isinstance(self.states, str) or not isinstance(self.states, Iterable):
                raise ModelError(f"Reach takes a list of states, as in states=[{self.states!r}].")
            object.__setattr__(self, "states", tuple(self.states))

    def goals(self, mdp: MDP) -> Flags:
        return _labelled(mdp, self.label) if self.states is None else _listed(mdp, self.states)


@dataclass(frozen=True)
class Average:
    """The long-run reward per step: the gain. An episode that has ended earns 0 a step."""

    discount: ClassVar[float] = 1.0


def _listed(mdp: MDP, states: Iterable[Any]) -> Flags:
    goals = mdp.flags(states)
    if not goals.any():
        raise ModelError("The list of goal states is empty. Name at least one.")
    return goals


def _labelled(mdp: MDP, name: Any) -> Flags:
    """The states with a label or, where there is no such label, the state of that name."""
    if isinstance(name, str) and name in mdp.labels:
        return mdp.labels[name]
    if name in mdp.states:
        return mdp.flags([name])
    labels = list(mdp.labels)
    raise ModelError(
        f"The model has no label or state {name!r}."
        + (did_you_mean(name, labels) or did_you_mean(name, mdp.states))
        + f" Its labels: {listing(labels)}." * bool(labels)
    )


Criterion = Discounted | Horizon | Total | Reach | Average
