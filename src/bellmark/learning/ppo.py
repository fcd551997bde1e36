"""Proximal policy optimisation (Schulman and others, 2017)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats
from bellmark.jit import inlined, kernel, outlined
from bellmark.learning.approximators import Features, Network, Tabular, Tiles
from bellmark.learning.episodes import STEPS, Counts, Trial, running
from bellmark.learning.functions.function import Adam
from bellmark.learning.lanes import next_move, signal, soften
from bellmark.learning.learner import AUTO, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.policy_gradient import PolicyGradient, Team, value_of, visit
from bellmark.learning.rates import (
    Exponential,
    rate_at,
    refuse_visit_counts,
    require_count,
    require_number,
)
from bellmark.learning.stages.stage import World
from bellmark.model.chance import below

MOST_ROLLOUT = 2**20
DIAGNOSTICS = "kl", "clip_fraction", "entropy", "explained_variance"
KL, CLIPPED, ENTROPY, EXPLAINED = range(4)
_USUAL = {"rollout": 512, "minibatch": 128, "epochs": 4, "trace_decay": 0.95, "entropy": 0.0}


@dataclass(frozen=True, kw_only=True)
class PPO(PolicyGradient):
    """Gathers a `rollout` of steps, and learns from it for some `epochs` in minibatches, by Adam.

    An action's importance ratio gains nothing beyond 1 ± `clip`. `trace_decay` is the lambda of
    generalised advantage estimation. A gradient is cut to the length `most_norm`, and the epochs
    stop once a minibatch's KL divergence passes `most_kl`.
    """

    rollout: int = AUTO
    minibatch: int = AUTO
    epochs: int = AUTO
    clip: float = 0.2
    trace_decay: float = AUTO
    most_norm: float = 0.5
    most_kl: float | None = None

    defaults: ClassVar[dict[type, dict[str, Any]]] = {
        Tabular: _USUAL
        | {
            "step_size": 0.004,
            "critic_step_size": Exponential(0.02, 0.001, 1e6),
            "trace_decay": 0.3,
            "entropy": Exponential(0.15, 0, 2e6),
        },
        Tiles: _USUAL | {"step_size": 0.03, "critic_step_size": 0.03},
        Features: _USUAL | {"step_size": 0.01, "critic_step_size": 0.01},
        Network: _USUAL | {"step_size": Exponential(1e-3, 1e-4, 2e5), "critic_step_size": 1e-3},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "rollout", "minibatch", "epochs":
            if getattr(self, name) is not AUTO:
                require_count(name, getattr(self, name), 1, MOST_ROLLOUT)
        if self.trace_decay is not AUTO:
            require_number("trace_decay", self.trace_decay, 0, 1)
        for name in ("clip", "most_norm", *["most_kl"] * (self.most_kl is not None)):
            require_number(name, getattr(self, name), 1e-12)
        refuse_visit_counts(self, "PPO learns from many states at once")

    def reach(self, lanes: int) -> int:
        return int(self.rollout)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        size = int(self.rollout)
        team = self.team(memory, setting, min(int(self.minibatch), size))
        rollout = Rollout(
            memory.array("rollout_filled", 1, np.int64),
            states=memory.array("rollout_states", size, np.int64),
            actions=memory.array("rollout_actions", size, np.int64),
            lanes=memory.array("rollout_lanes", size, np.int64),
            next_states=memory.array("rollout_next_states", size, np.int64),
            is_first=memory.array("rollout_is_first", size, np.bool_),
            rewards=memory.array("rollout_rewards", size),
            log_chances=memory.array("rollout_chances", size),
            advantages=np.empty(size),
            targets=np.empty(size),
            order=np.empty(size, np.int64),
        )
        lanes = len(team.lanes.states)
        method = Method(
            self._adam(memory, "values"),
            self._adam(memory, "critic"),
            epochs=int(self.epochs),
            parts=math.ceil(size / self.minibatch),
            clip=float(self.clip),
            trace_decay=float(self.trace_decay),
            most_kl=math.inf if self.most_kl is None else float(self.most_kl),
            unit=memory.array("critic_unit", 1, fill=1),
            sum_discount=0.0 if isinstance(self.holder, Tabular) else setting.discount,
            sums=memory.array("held_sums", lanes),
            later=np.empty((lanes, 2)),
            diagnostics=memory.array("diagnostics", 8).reshape(4, 2),
        )
        return Plan(ppo, (team, rollout, method))

    def _adam(self, memory: Memory, name: str) -> Adam:
        size, kind = len(memory.arrays[name]), memory.arrays[name].dtype
        first, second, total = (memory.array(f"{name}_adam_{at}", size, kind) for at in range(3))
        steps = memory.array(f"{name}_adam_steps", 1, np.int64)
        return Adam(steps, first, second, total, float(self.most_norm))

    def value_unit(self, memory: Memory) -> float:
        return float(memory.arrays["critic_unit"][0])

    def figures(self, memory: Memory) -> dict[str, float]:
        sums = memory.arrays["diagnostics"].reshape(4, 2)
        means = [total / count if count else math.nan for total, count in sums.tolist()]
        sums[:] = 0
        return dict(zip(DIAGNOSTICS, means, strict=True))


class Rollout(NamedTuple):
    filled: Counts
    states: Counts
    actions: Counts
    lanes: Counts
    # -1 where the episode terminated.
    next_states: Counts
    # Whether the step began its episode.
    is_first: Flags
    rewards: Floats
    log_chances: Floats
    advantages: Floats
    targets: Floats
    order: Counts


class Method(NamedTuple):
    actor_adam: Adam
    critic_adam: Adam
    epochs: int
    parts: int
    clip: float
    trace_decay: float
    most_kl: float
    # One number. The critic counts in the usual size of a discounted sum, whatever rewards' units.
    unit: Floats
    # 0 for a table, whose small steps must tell single rewards apart.
    sum_discount: float
    # For each lane: that sum so far, and the value and advantage of its following step.
    sums: Floats
    later: Floats
    # A sum and a count for each of DIAGNOSTICS.
    diagnostics: Floats


@kernel
def ppo(world: World, trial: Trial, team: Team, rollout: Rollout, method: Method) -> None:
    while running(world, trial):
        move, at = next_move(world, trial, team.lanes, team.actor), rollout.filled[0]
        rollout.states[at], rollout.actions[at] = move.state, move.action
        rollout.lanes[at], rollout.is_first[at] = move.lane, move.age == 0
        rollout.next_states[at] = -1 if move.step.terminated else move.step.state
        rollout.rewards[at], rollout.log_chances[at] = move.step.reward, move.log_chance
        visit(team, move.state)
        rollout.filled[0] = at + 1
        if at + 1 == len(rollout.states):
            rollout.filled[0] = 0
            _update_unit(team, rollout, method)
            estimate_advantages(team, rollout, method)
            _improve(trial, team, rollout, method)


@inlined
def _update_unit(team: Team, rollout: Rollout, method: Method) -> None:
    for at in range(len(rollout.states)):
        lane = rollout.lanes[at]
        before = 0.0 if rollout.is_first[at] else method.sum_discount * method.sums[lane]
        method.sums[lane] = before + rollout.rewards[at]
        team.errors[0] += 1
        team.errors[1] += method.sums[lane] ** 2
    method.unit[0] = math.sqrt(team.errors[1] / team.errors[0])


@outlined
def estimate_advantages(team: Team, rollout: Rollout, method: Method) -> None:
    """An episode that was cut, by a limit or by the rollout's end, is closed by the critic."""
    critic, size, unit, later = team.critic, len(rollout.states), method.unit[0], method.later
    for first in range(0, size, len(critic.batch.states)):
        count = min(len(critic.batch.states), size - first)
        for at in range(count):
            critic.batch.states[at] = rollout.states[first + at]
        critic.forward(count)
        for at in range(count):
            rollout.targets[first + at] = unit * critic.batch.outputs[at, 0]
    later[:] = np.nan
    for at in range(size - 1, -1, -1):
        lane, value, arrival = rollout.lanes[at], rollout.targets[at], rollout.next_states[at]
        future, ahead = later[lane, 0], later[lane, 1]
        if math.isnan(future):
            future, ahead = 0.0 if arrival < 0 else unit * value_of(critic, arrival), 0.0
        error = rollout.rewards[at] + team.discount * future - value
        advantage = rollout.advantages[at] = error + team.discount * method.trace_decay * ahead
        rollout.targets[at] = value + advantage
        later[lane, 0], later[lane, 1] = np.nan if rollout.is_first[at] else value, advantage


@outlined
def _improve(trial: Trial, team: Team, rollout: Rollout, method: Method) -> None:
    advantages, order, size = rollout.advantages, rollout.order, len(rollout.states)
    mean, variance, spread = advantages.mean(), advantages.var(), rollout.targets.var()
    if spread > 0:
        _count(method, EXPLAINED, 1 - variance / spread, 1)
    # Where all did the same, up to rounding, none was better.
    scale = 1 / math.sqrt(variance) if variance > 1e-20 * mean**2 else 0.0
    for at in range(size):
        advantages[at], order[at] = (advantages[at] - mean) * scale, at
    for _ in range(method.epochs):
        for at in range(1, size):
            other = below(trial.stream, at + 1)
            order[at], order[other] = order[other], order[at]
        for part in range(method.parts):
            chosen = order[size * part // method.parts : size * (part + 1) // method.parts]
            bonus = rate_at(team.entropy, trial.counts[STEPS], 0)
            if find_gradients(team, rollout, method, chosen, bonus) > method.most_kl:
                return
            team.actor.climb(method.actor_adam, rate_at(team.step_size, trial.counts[STEPS], 0))
            rate = rate_at(team.critic_step_size, trial.counts[STEPS], 0)
            team.critic.climb(method.critic_adam, rate)


@outlined
def find_gradients(
    team: Team, rollout: Rollout, method: Method, chosen: Counts, bonus: float
) -> float:
    """Of the clipped objective, and of minus half the critic's squared error. Gives the KL."""
    actor, critic, count = team.actor, team.critic, len(chosen)
    for at in range(count):
        actor.batch.states[at] = critic.batch.states[at] = rollout.states[chosen[at]]
    actor.forward(count)
    kl = clipped = entropies = 0.0
    for at in range(count):
        step, entropy = chosen[at], soften(actor, at)
        change = actor.batch.outputs[at, rollout.actions[step]] - rollout.log_chances[step]
        ratio, advantage = math.exp(change), rollout.advantages[step]
        is_clipped = abs(ratio - 1) > method.clip
        weight = 0.0 if is_clipped and change * advantage > 0 else ratio * advantage
        signal(actor, at, rollout.actions[step], weight / count, bonus / count, entropy)
        kl, clipped, entropies = kl + ratio - 1 - change, clipped + is_clipped, entropies + entropy
    actor.backward(count)
    critic.forward(count)
    per_unit = 1 / method.unit[0] if method.unit[0] else 0.0
    for at in range(count):
        error = rollout.targets[chosen[at]] * per_unit - critic.batch.outputs[at, 0]
        critic.batch.signals[at, 0] = error / count
    critic.backward(count)
    _count(method, KL, kl, count)
    _count(method, CLIPPED, clipped, count)
    _count(method, ENTROPY, entropies, count)
    return kl / count


@inlined
def _count(method: Method, figure: int, total: float, count: int) -> None:
    method.diagnostics[figure, 0] += total
    method.diagnostics[figure, 1] += count
