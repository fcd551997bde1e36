"""Actor-critic, one-step and with eligibility traces (Sutton and Barto, section 13.5)."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bellmark.jit import inlined, kernel
from bellmark.learning.approximators import Features, Network, Tabular, Tiles
from bellmark.learning.credit import FAINTEST_TRACE, MOST_TRACES
from bellmark.learning.episodes import Trial, running
from bellmark.learning.lanes import Move, next_move, signal, soften
from bellmark.learning.learner import AUTO, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.policy_gradient import (
    PolicyGradient,
    Team,
    rate_in,
    running_size,
    value_of,
    visit,
)
from bellmark.learning.rates import ByVisits, Exponential, require_number
from bellmark.learning.stages.stage import World


@dataclass(frozen=True, kw_only=True)
class ActorCritic(PolicyGradient):
    """After each step, makes its action likelier by the critic's temporal difference.

    `trace_decay` credits earlier steps too. `scale_errors` and `discount_steps` are as for
    `Reinforce`.
    """

    trace_decay: float = 0.0
    scale_errors: bool = True
    discount_steps: bool = False

    defaults: ClassVar[dict[type, dict[str, Any]]] = {
        Tabular: {
            "step_size": 0.02,
            "critic_step_size": ByVisits(1000, start=0.1),
            "entropy": Exponential(0.07, 0, 1e6),
        },
        Tiles: {"step_size": 0.1, "critic_step_size": 0.1, "entropy": 0.0},
        Features: {"step_size": 0.001, "critic_step_size": 0.001, "entropy": 0.0},
        Network: {"step_size": 0.001, "critic_step_size": 0.001, "entropy": 0.01},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("trace_decay", self.trace_decay, 0, 1)

    def suited_to(self, world: Any) -> Self:
        """Traces add up, so the default step sizes shrink as they lengthen."""
        suited, share, shrunk = super().suited_to(world), max(1 - self.trace_decay, 0.01), {}
        for name in "step_size", "critic_step_size":
            if getattr(self, name) is AUTO:
                rate = getattr(suited, name)
                is_plain = isinstance(rate, float)
                shrunk[name] = share * rate if is_plain else replace(rate, start=share * rate.start)
        return replace(suited, **shrunk)

    def reach(self, lanes: int) -> int:
        return lanes * (MOST_TRACES if self.trace_decay else 1)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        fading, room = setting.discount * self.trace_decay, MOST_TRACES
        if fading < 1:
            room = min(room, math.ceil(math.log(FAINTEST_TRACE, fading))) if fading else 1
        team = self.team(memory, setting, room)
        count, most = len(team.lanes.states), memory.stage.most_offered
        traces = Scores(
            memory.array("held_states", count * room, np.int64).reshape(count, room),
            memory.array("held_scores", count * room * most).reshape(count, room, most),
            float(fading),
            bool(self.scale_errors),
            setting.discount if self.discount_steps else 1.0,
        )
        return Plan(actor_critic, (team, traces))


class Scores(NamedTuple):
    """For each lane's latest steps, in a ring: the state, and the slope of its log probability."""

    states: NDArray[np.int64]
    slopes: NDArray[np.float64]
    fading: float
    scale_errors: bool
    step_fading: float


@kernel
def actor_critic(world: World, trial: Trial, team: Team, traces: Scores) -> None:
    actor, critic, room = team.actor, team.critic, traces.states.shape[1]
    while running(world, trial):
        move = next_move(world, trial, team.lanes, actor)
        future = 0.0 if move.step.terminated else value_of(critic, move.step.state)
        count, newest = min(move.age + 1, room), move.age % room if room > 1 else 0
        traces.states[move.lane, newest] = move.state
        for age in range(count):
            actor.batch.states[age] = traces.states[move.lane, newest - age]
            critic.batch.states[age] = actor.batch.states[age]
        critic.forward(count)
        error = trace = move.step.reward + team.discount * future - critic.batch.outputs[0, 0]
        for age in range(count):
            critic.batch.signals[age, 0], trace = trace, trace * traces.fading
        critic.backward(count)
        critic.ascend(rate_in(team, team.critic_step_size, trial, move.state))
        if traces.scale_errors:
            error /= running_size(team.errors, error)
        _signal(trial, team, traces, move, count, newest, error)
        actor.backward(count)
        actor.ascend(rate_in(team, team.step_size, trial, move.state))
        visit(team, move.state)


@inlined
def _signal(
    trial: Trial, team: Team, traces: Scores, move: Move, count: int, newest: int, error: float
) -> None:
    actor, signals, slopes = team.actor, team.actor.batch.signals, traces.slopes[move.lane]
    actor.forward(count)
    entropy = soften(actor, 0)
    weight = traces.step_fading ** float(move.age) if traces.step_fading < 1 else 1.0
    for action in range(actor.layout.action_count(move.state)):
        slopes[newest, action] = weight * ((action == move.action) - signals[0, action])
    bonus = rate_in(team, team.entropy, trial, move.state)
    signal(actor, 0, move.action, weight * error, weight * bonus, entropy)
    for age in range(1, count):
        error *= traces.fading
        for action in range(actor.layout.action_count(actor.batch.states[age])):
            signals[age, action] = error * slopes[newest - age, action]
