"""Q-learning that also replays a learned model (Sutton and Barto, sections 8.2 and 8.3)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags
from bellmark.jit import inlined, kernel
from bellmark.learning.discounting import Discount
from bellmark.learning.episodes import STEPS, Counts, Trial, act, current_state, running
from bellmark.learning.experience import Experience, has_room, remember, sampled_future
from bellmark.learning.exploration import EpsilonGreedy, Exploration, Rule, choose, rule_of
from bellmark.learning.learner import Learner, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import require_count, require_number
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Table, move
from bellmark.model.chance import below


@dataclass(frozen=True, kw_only=True)
class DynaQ(Learner):
    """After each real step come `planning_steps` drawn from all the outcomes seen so far.

    With `latest_only` they are drawn from each pair's latest outcome, as in the book. A `bonus`
    makes it Dyna-Q+, for a world that changes: that is then so too, and a pair that has not been
    tried for t steps earns bonus * sqrt(t) more in planning.
    """

    explore: Exploration = EpsilonGreedy(0.1)
    planning_steps: int = 10
    bonus: float = 0.0
    latest_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("planning_steps", self.planning_steps, 0)
        require_number("bonus", self.bonus, 0)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        replay = Replay(
            memory.array("visited_count", 1, np.int64),
            memory.array("visited", memory.state_room, np.int64),
            memory.array("is_visited", memory.state_room, np.bool_),
            memory.array("last_tried", memory.stage.pair_room, np.int64),
            int(self.planning_steps),
            float(self.bonus),
        )
        q, explore = self.table(memory, setting), rule_of(self.explore, memory.stage)
        model = Experience.of(memory, forgets=self.latest_only or self.bonus > 0)
        return Plan(dyna_q, (q, explore, model, replay, setting.discounts))


class Replay(NamedTuple):
    visited_count: Counts
    visited: Counts
    is_visited: Flags
    last_tried: Counts
    planning_steps: int
    bonus: float


@kernel
def dyna_q(
    world: World,
    trial: Trial,
    q: Table,
    explore: Rule,
    model: Experience,
    replay: Replay,
    discount: Discount,
) -> None:
    while running(world, trial) and has_room(model):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial)
        step = act(world, trial, state, action)
        future = 0.0 if step.terminated else q.best_value(step.state)
        move(q, state, action, step.reward + discount.after(step.reward) * future)
        remember(model, q, state, action, step)
        replay.last_tried[q.pair_of(state, action)] = trial.counts[STEPS]
        if not replay.is_visited[state]:
            replay.visited[replay.visited_count[0]], replay.is_visited[state] = state, True
            replay.visited_count[0] += 1
        for _ in range(replay.planning_steps):
            _plan(trial, q, model, replay, discount)


@inlined
def _plan(trial: Trial, q: Table, model: Experience, replay: Replay, discount: Discount) -> None:
    stream = trial.stream
    state = replay.visited[below(stream, replay.visited_count[0])]
    action = below(stream, q.action_count(state))
    while not (replay.bonus or model.times[q.pair_of(state, action)]):
        action = below(stream, q.action_count(state))
    pair = q.pair_of(state, action)
    # Dyna-Q+ takes an action that was never tried to stay put, for nothing.
    future = sampled_future(model, q, pair, stream) if model.times[pair] else q.best_value(state)
    bonus = replay.bonus * math.sqrt(trial.counts[STEPS] - replay.last_tried[pair])
    target = model.reward[pair] + bonus + discount.after(model.reward[pair]) * future
    error = target - q.value_of(state, action)
    q.shift(state, action, q.step_size_at(state, action) * error)
