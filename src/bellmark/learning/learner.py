"""What all learners have in common, and what the temporal-difference ones have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bellmark.errors import ModelError
from bellmark.learning.approximators import Approximator, Features, Network, Tabular, Tiles
from bellmark.learning.credit import MOST_TRACES, Objective, OneStep, Steps, Traces
from bellmark.learning.discounting import IDLE_DISCOUNT, Discount
from bellmark.learning.exploration import (
    UCB,
    EpsilonGreedy,
    Exploration,
    require_exploration,
    rule_of,
)
from bellmark.learning.functions.fitted import Fitted
from bellmark.learning.memory import Memory
from bellmark.learning.rates import (
    ByVisits,
    Schedule,
    rate_of,
    refuse_visit_counts,
    require_count,
    require_number,
)
from bellmark.learning.stages.spaces import is_environment
from bellmark.learning.stages.staging import Needs, suits_a_table
from bellmark.learning.stages.view import view_of
from bellmark.learning.table import Table
from bellmark.learning.table_policy import heeds_masks


class Setting(NamedTuple):
    """What a learner is asked to learn."""

    discount: float
    is_average: bool
    sign: float
    # The policy to predict, or None for control.
    policy: Any
    # Whether a greedy policy might wait for ever, for nothing, with no discount to hurry it.
    may_idle: bool

    @property
    def discounts(self) -> Discount:
        return Discount(self.discount, IDLE_DISCOUNT if self.may_idle else self.discount)


class Plan(NamedTuple):
    """A compiled loop, which takes the world, the trial and then these arguments."""

    loop: Callable[..., None]
    arguments: tuple[Any, ...]


# The default of a setting that is chosen to suit the world and the approximator.
AUTO: Any = None


@dataclass(frozen=True, kw_only=True)
class Learner:
    """Its estimates are called "values" in the memory. All start at `initial`."""

    step_size: Schedule = ByVisits(100)
    initial: float = 0.0

    predicts: ClassVar[bool] = False
    controls: ClassVar[bool] = True
    is_differential: ClassVar[bool] = False
    # Whether its "values" are the preferences of a softmax policy.
    is_stochastic: ClassVar[bool] = False
    # For each kind of approximator, what the settings left at AUTO become.
    defaults: ClassVar[dict[type, dict[str, Any]]] = {}
    continuous_default: ClassVar[Approximator | None] = None

    def __post_init__(self) -> None:
        if not (self.defaults and self.step_size is AUTO):
            rate_of("step_size", self.step_size, most=math.inf if self.is_stochastic else 1)
        require_number("initial", self.initial, -math.inf)
        if hasattr(self, "explore"):
            require_exploration(self.explore)
        if not isinstance(self.holder, Approximator):
            raise ModelError(
                f"approximator is {self.holder!r}. Give Tabular(), Features(...), Tiles(...) or "
                "Network(...)."
            )
        if not isinstance(self.holder, Tabular):
            reason, explore = "an approximator counts no visits", getattr(self, "explore", None)
            if isinstance(explore, UCB):
                raise ModelError(f"UCB needs a table: {reason}. Give EpsilonGreedy or Softmax.")
            for settings in filter(None, (self, explore)):
                refuse_visit_counts(settings, reason)

    @property
    def holder(self) -> Approximator:
        """What holds the estimates."""
        given = getattr(self, "approximator", None)
        return Tabular() if given is None else given

    def suited_to(self, world: Any) -> Self:
        """With nothing left at AUTO."""
        chosen = getattr(self, "approximator", None)
        if chosen is None:
            chosen = Tabular() if suits_a_table(world) else self._for_features(world)
        if not self.defaults:
            return self
        defaults: dict[str, Any] = self.defaults[type(chosen)] | {"approximator": chosen}
        return replace(
            self, **{key: x for key, x in defaults.items() if getattr(self, key) is AUTO}
        )

    def _for_features(self, world: Any) -> Approximator:
        if self.defaults and getattr(world, "by_action", False):
            return Features()
        if self.continuous_default is not None:
            return self.continuous_default
        if not self.defaults and not is_environment(world):
            return Tabular()
        # Images and continuous actions have messages of their own.
        if is_environment(world):
            view_of(world, None, False)
        cure = (
            "Give approximator=Tiles() or Network(), or Tabular() if they recur"
            if self.defaults
            else "Use QLearning or Sarsa"
        )
        raise ModelError(
            f"{type(self).__name__} keeps a table, but these states are continuous. {cure}, or "
            "use PPO()."
        )

    def reach(self, lanes: int) -> int:
        """The most steps after which an approximator is still asked about a state."""
        return 1

    def needs(self, world: Any, policy: Any) -> Needs:
        behaviour, holder = getattr(self, "behaviour", None), self.holder
        needs = Needs(
            masks=heeds_masks(policy)
            and (isinstance(behaviour, Exploration) or heeds_masks(behaviour)),
            exploring_starts=getattr(self, "exploring_starts", False),
            takes_vectors=self.is_stochastic,
        )
        if isinstance(holder, Tabular):
            return needs
        reach = self.reach(getattr(world, "num_envs", 1))
        return needs._replace(
            reach=reach, sees=True, features=holder.features, by_action=holder.by_action
        )

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        """It is asked for anew before each call of the loop, since the memory may have grown."""
        raise NotImplementedError

    def value_unit(self, memory: Memory) -> float:
        """What one unit of its critic is worth."""
        return 1.0

    def figures(self, memory: Memory) -> dict[str, float]:
        """Its own figures for a checkpoint."""
        return {}

    def table(self, memory: Memory, setting: Setting, name: str = "values") -> Table:
        step_size, initial = rate_of("step_size", self.step_size), setting.sign * self.initial
        return memory.table(name, step_size, initial, of_states=setting.policy is not None)


@dataclass(frozen=True, kw_only=True)
class Differential(Learner):
    """Under `Average` the gain is learned too, at `gain_step` times the step size."""

    gain_step: float = 0.1

    is_differential: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("gain_step", self.gain_step, 1e-12)

    def objective(self, memory: Memory, setting: Setting) -> Objective:
        gain_step = float(self.gain_step) if setting.is_average else 0.0
        return Objective(setting.discounts, memory.array("gain", 1), gain_step)


@dataclass(frozen=True, kw_only=True)
class Bootstrapping(Differential):
    """`n` gives n-step returns, and `trace_decay` eligibility traces: replacing or accumulating."""

    approximator: Approximator = AUTO
    step_size: Schedule = AUTO
    n: int = 1
    trace_decay: float = 0.0
    traces: str = "replacing"

    defaults: ClassVar[dict[type, dict[str, Any]]] = {
        Tabular: {"step_size": ByVisits(100)},
        Tiles: {"step_size": 0.1},
        Features: {"step_size": 0.01},
        Network: {"step_size": 0.001},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n", self.n, 1, 100_000)
        require_number("trace_decay", self.trace_decay, 0, 1)
        if self.n > 1 and self.trace_decay:
            raise ModelError("Give n or trace_decay, not both.")
        if self.traces not in ("replacing", "accumulating"):
            raise ModelError(f"traces is {self.traces!r}. Give 'replacing' or 'accumulating'.")

    def reach(self, lanes: int) -> int:
        return MOST_TRACES if self.trace_decay else int(self.n)

    def estimates(self, memory: Memory, setting: Setting) -> Table | Fitted:
        if isinstance(self.holder, Tabular):
            return self.table(memory, setting)
        initial, of_states = setting.sign * self.initial, setting.policy is not None
        function = memory.function(
            "values", self.holder, 1, initial, of_states=of_states, sign=setting.sign
        )
        return Fitted.of(function, rate_of("step_size", self.step_size), memory.counts)

    def credit(self, memory: Memory, setting: Setting) -> OneStep | Steps | Traces:
        objective = self.objective(memory, setting)
        if self.n == 1 and not self.trace_decay:
            return OneStep(objective)
        size, held = (
            MOST_TRACES if self.trace_decay else int(self.n),
            memory.array("held", 1, np.int64),
        )
        states, actions = (
            memory.array(f"held_{name}", size, np.int64) for name in ("states", "actions")
        )
        recent = held, states, actions, memory.array("held_numbers", size)
        if self.trace_decay:
            # Features have no pair whose trace could be replaced.
            accumulate = self.traces != "replacing" or not isinstance(self.holder, Tabular)
            return Traces(objective, *recent, float(self.trace_decay), accumulate)
        return Steps(objective, *recent)


@dataclass(frozen=True, kw_only=True)
class Control(Bootstrapping):
    explore: Exploration = EpsilonGreedy(0.1)

    def plan_of(self, loop: Callable[..., None], memory: Memory, setting: Setting) -> Plan:
        explore = rule_of(self.explore, memory.stage)
        return Plan(loop, (self.estimates(memory, setting), explore, self.credit(memory, setting)))
