"""Monte Carlo policy gradient (Sutton and Barto, sections 13.3 and 13.4)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import signed
from bellmark.jit import inlined, kernel
from bellmark.learning.approximators import Features, Network, Tabular, Tiles
from bellmark.learning.episodes import Counts, Trial, running
from bellmark.learning.functions.function import look_at
from bellmark.learning.lanes import Move, next_move, signal, soften
from bellmark.learning.learner import Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.policy_gradient import (
    PolicyGradient,
    Team,
    rate_in,
    running_size,
    value_of,
    visit,
)
from bellmark.learning.rates import Exponential
from bellmark.learning.stages.stage import World

# A longer episode is learned from in parts, each closed by the critic's estimate of what follows.
MOST_STEPS = 2**13


@dataclass(frozen=True, kw_only=True)
class Reinforce(PolicyGradient):
    """After each episode, makes each action likelier by how far its return beat the `baseline`.

    With no baseline the critic only closes episodes that were cut short. `scale_errors` divides by
    the errors' running size, so that rewards' units do not matter. `discount_steps` weighs step t
    by discount ** t, as the true gradient of the start's value does.
    """

    baseline: bool = True
    scale_errors: bool = True
    discount_steps: bool = False

    defaults: ClassVar[dict[type, dict[str, Any]]] = {
        Tabular: {
            "step_size": 0.03,
            "critic_step_size": 0.03,
            "entropy": Exponential(0.03, 0, 1e6),
        },
        Tiles: {"step_size": 0.01, "critic_step_size": 0.01, "entropy": 0.0},
        Features: {"step_size": 0.001, "critic_step_size": 0.001, "entropy": 0.0},
        Network: {"step_size": 0.0003, "critic_step_size": 0.0001, "entropy": 0.0},
    }

    def reach(self, lanes: int) -> int:
        return MOST_STEPS * lanes

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        team = self.team(memory, setting, 1)
        count = len(team.lanes.states)
        paths = Paths(
            memory.array("held", count, np.int64),
            memory.array("held_moves", 2 * count * MOST_STEPS, np.int32).reshape(count, -1, 2),
            memory.array("held_rewards", count * MOST_STEPS).reshape(count, -1),
            bool(self.baseline),
            bool(self.scale_errors),
            setting.discount if self.discount_steps else 1.0,
        )
        return Plan(reinforce, (team, paths))


class Paths(NamedTuple):
    """Each lane's episode so far."""

    held: Counts
    # The state and the action.
    moves: NDArray[np.int32]
    rewards: NDArray[np.float64]
    baseline: bool
    scale_errors: bool
    fading: float


@kernel
def reinforce(world: World, trial: Trial, team: Team, paths: Paths) -> None:
    while running(world, trial):
        move = next_move(world, trial, team.lanes, team.actor)
        lane, at = move.lane, paths.held[move.lane]
        paths.moves[lane, at, 0], paths.moves[lane, at, 1] = move.state, move.action
        paths.rewards[lane, at], paths.held[lane] = move.step.reward, at + 1
        if move.step.ended or at + 1 == MOST_STEPS:
            _learn(trial, team, paths, move)


@inlined
def _learn(trial: Trial, team: Team, paths: Paths, last: Move) -> None:
    actor, critic, lane = team.actor, team.critic, last.lane
    length, returns, paths.held[lane] = paths.held[lane], paths.rewards[lane], 0
    total = 0.0 if last.step.terminated else value_of(critic, last.step.state)
    for at in range(length - 1, -1, -1):
        total = returns[at] = returns[at] + team.discount * total
    weight = paths.fading ** float(last.age + 1 - length)
    for at in range(length):
        state, action = signed(paths.moves[lane, at, 0]), paths.moves[lane, at, 1]
        error = critic.batch.signals[0, 0] = returns[at] - value_of(critic, state)
        critic.backward(1)
        critic.ascend(rate_in(team, team.critic_step_size, trial, state))
        advantage = error if paths.baseline else returns[at]
        if paths.scale_errors:
            advantage /= running_size(team.errors, advantage)
        look_at(actor, state)
        bonus = rate_in(team, team.entropy, trial, state)
        signal(actor, 0, action, advantage, bonus, soften(actor, 0))
        actor.backward(1)
        actor.ascend(weight * rate_in(team, team.step_size, trial, state))
        visit(team, state)
        weight *= paths.fading
