"""What the learners of a softmax policy have in common. Each keeps a critic of state values."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark.arrays import Floats, unsigned
from bellmark.jit import inlined
from bellmark.learning.approximators import Approximator, Network
from bellmark.learning.episodes import STEPS, Counts, Trial
from bellmark.learning.functions.function import Function, look_at
from bellmark.learning.lanes import Lanes
from bellmark.learning.learner import AUTO, Learner, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import Rate, Schedule, rate_at, rate_of

# The running size of the errors is a mean over about this many.
ERROR_WINDOW = 10_000


@dataclass(frozen=True, kw_only=True)
class PolicyGradient(Learner):
    """The actor's preferences are "values" in the memory, and the critic is "critic".

    `entropy` weighs a bonus for keeping the policy wide. Settings that are left out depend on the
    approximator.
    """

    approximator: Approximator = AUTO
    step_size: Schedule = AUTO
    critic_step_size: Schedule = AUTO
    entropy: Schedule = AUTO

    is_stochastic: ClassVar[bool] = True
    continuous_default: ClassVar[Approximator | None] = Network()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "critic_step_size", "entropy":
            if getattr(self, name) is not AUTO:
                rate_of(name, getattr(self, name))

    def team(self, memory: Memory, setting: Setting, batch: int) -> Team:
        lanes = Lanes.of(memory)
        batch, initial = max(batch, len(lanes.states)), setting.sign * self.initial
        return Team(
            memory.function("values", self.approximator, batch, spread=0.01),
            memory.function("critic", self.approximator, batch, initial, of_states=True),
            lanes,
            rate_of("step_size", self.step_size),
            rate_of("critic_step_size", self.critic_step_size),
            rate_of("entropy", self.entropy),
            visits=memory.array(
                "values_visits", 0 if memory.stage.ring else memory.state_room, np.int64
            ),
            errors=memory.array("error_sizes", 2),
            discount=setting.discount,
        )


class Team(NamedTuple):
    actor: Function
    critic: Function
    lanes: Lanes
    step_size: Rate
    critic_step_size: Rate
    entropy: Rate
    # For each state, where states are listed.
    visits: Counts
    # What sets the scale of the steps: a count and a running square, of errors or of PPO's sums.
    errors: Floats
    discount: float


@inlined
def value_of(critic: Function, state: int) -> float:
    look_at(critic, state)
    return float(critic.batch.outputs[0, 0])


@inlined
def rate_in(team: Team, rate: Rate, trial: Trial, state: int) -> float:
    visits = team.visits[unsigned(state)] if len(team.visits) else 0
    return rate_at(rate, trial.counts[STEPS], visits)


@inlined
def visit(team: Team, state: int) -> None:
    if len(team.visits):
        team.visits[unsigned(state)] += 1


@inlined
def running_size(errors: Any, error: float) -> float:
    """The root mean square of the recent errors, this one included; 1 while all are 0."""
    errors[0] += 1
    errors[1] += (error * error - errors[1]) / min(errors[0], ERROR_WINDOW)
    return math.sqrt(errors[1]) if errors[1] > 0 else 1.0
