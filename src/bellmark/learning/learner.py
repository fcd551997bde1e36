"""What all learners have in common, and what the temporal-difference ones have."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark.errors import ModelError
from bellmark.learning.credit import MOST_TRACES, Objective, OneStep, Steps, Traces
from bellmark.learning.exploration import EpsilonGreedy, Exploration, require_exploration, rule_of
from bellmark.learning.memory import Memory
from bellmark.learning.rates import ByVisits, Schedule, rate_of, require_count, require_number
from bellmark.learning.table import Table


class Setting(NamedTuple):
    """What a learner is asked to learn."""

    discount: float
    is_average: bool
    sign: float
    # The policy to predict, or None for control.
    policy: Any


class Plan(NamedTuple):
    """A compiled loop, which takes the world, the trial and then these arguments."""

    loop: Callable[..., None]
    arguments: tuple[Any, ...]


@dataclass(frozen=True, kw_only=True)
class Learner:
    """Its estimates are the table called "values" in the memory. All start at `initial`."""

    step_size: Schedule = ByVisits(100)
    initial: float = 0.0

    predicts: ClassVar[bool] = False
    controls: ClassVar[bool] = True
    is_differential: ClassVar[bool] = False

    def __post_init__(self) -> None:
        rate_of("step_size", self.step_size, most=1)
        require_number("initial", self.initial, -math.inf)
        if hasattr(self, "explore"):
            require_exploration(self.explore)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        """It is asked for anew before each call of the loop, since the memory may have grown."""
        raise NotImplementedError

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
        return Objective(setting.discount, memory.array("gain", 1), gain_step)


@dataclass(frozen=True, kw_only=True)
class Bootstrapping(Differential):
    """`n` gives n-step returns, and `trace_decay` eligibility traces: replacing or accumulating."""

    n: int = 1
    trace_decay: float = 0.0
    traces: str = "replacing"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n", self.n, 1)
        require_number("n", self.n, 1, 100_000)
        require_number("trace_decay", self.trace_decay, 0, 1)
        if self.n > 1 and self.trace_decay:
            raise ModelError("Give n or trace_decay, not both.")
        if self.traces not in ("replacing", "accumulating"):
            raise ModelError(f"traces is {self.traces!r}. Give 'replacing' or 'accumulating'.")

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
            return Traces(objective, *recent, float(self.trace_decay), self.traces != "replacing")
        return Steps(objective, *recent)


@dataclass(frozen=True, kw_only=True)
class Control(Bootstrapping):
    explore: Exploration = EpsilonGreedy(0.1)

    def plan_of(self, loop: Callable[..., None], memory: Memory, setting: Setting) -> Plan:
        explore = rule_of(self.explore, memory.stage)
        return Plan(loop, (self.table(memory, setting), explore, self.credit(memory, setting)))
