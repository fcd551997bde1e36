"""What all strategies have in common, and one bandit for each context."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.bandits.mind import Mind
from bellmark.errors import ModelError

# Products of a few numbers up to this stay finite, and a float32 can be compared with it.
LARGEST = 1e30

# Each array has a row first. In those that `BY_ARM` names, the arm comes second.
Knowledge = dict[str, NDArray[Any]]
BY_ARM = {"cells", "preferences", "factors", "targets", "fits"}


class Estimates(NamedTuple):
    """For each arm: its rewards so far, its mean reward, and an interval for that."""

    rewards: Floats
    estimate: Floats
    lower: Floats
    upper: Floats


class Described:
    """A dataclass that prints only what differs from its defaults."""

    def __repr__(self) -> str:
        own: Any = self
        given = [each.name for each in fields(own) if getattr(own, each.name) != each.default]
        return f"{type(own).__name__}({', '.join(f'{n}={getattr(own, n)!r}' for n in given)})"


@dataclass(frozen=True, repr=False)
class Strategy(Described):
    """Settings only. What has been learned is in the arrays of a `Knowledge`."""

    reads_features: ClassVar[bool] = False
    # Whether its mind learns from what a choice has left on the desk.
    keeps_desk: ClassVar[bool] = False

    @property
    def reward_limits(self) -> tuple[float, float]:
        return -LARGEST, LARGEST

    def blank(self, rows: int, arms: int, features: int) -> Knowledge:
        raise NotImplementedError

    def mind(self, knowledge: Knowledge) -> Mind:
        raise NotImplementedError

    def estimates(self, knowledge: Knowledge, row: int, features: Floats) -> Estimates:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class PerContext(Strategy):
    """A bandit of its own for each context, which is a name such as an hour or a country."""

    strategy: Strategy

    def __post_init__(self) -> None:
        require_strategy(self.strategy)
        if isinstance(self.strategy, PerContext) or self.strategy.reads_features:
            raise ModelError(
                f"{type(self.strategy).__name__} reads the context itself. Leave out PerContext, "
                "or give it ActionValues, Gradient or Thompson."
            )

    def __repr__(self) -> str:
        return f"PerContext({self.strategy!r})"


def core_of(strategy: Strategy) -> Strategy:
    """The strategy that each row follows."""
    return strategy.strategy if isinstance(strategy, PerContext) else strategy


def require_strategy(strategy: Any) -> None:
    if not isinstance(strategy, Strategy) or type(strategy) is Strategy:
        raise ModelError(
            f"The strategy is {strategy!r}. Give one from bm.bandits, such as Thompson() or "
            "ActionValues(explore=bm.UCB(2))."
        )


def require_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ModelError(f"{name} is {value!r}, but must be True or False.")
