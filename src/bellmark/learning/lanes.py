"""A softmax policy at play in one environment, or in several that move together."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats
from bellmark.jit import inlined
from bellmark.learning.episodes import LENGTH, Counts, Step, Trial, act
from bellmark.learning.functions.function import Function
from bellmark.learning.memory import Memory
from bellmark.learning.stages.engine import LANE
from bellmark.learning.stages.open_stage import OpenStage
from bellmark.learning.stages.stage import World
from bellmark.model.chance import by_weight


class Lanes(NamedTuple):
    # One number: the lane that moves next. At 0, all choose their actions.
    turn: Counts
    states: Counts
    lengths: Counts
    earned: Floats
    log_chances: Floats
    # Shared with the engine. An action of -1 sits the turn out.
    head: Counts
    actions: Counts
    idle: Counts

    @classmethod
    def of(cls, memory: Memory) -> Lanes:
        stage, shared = memory.stage, (np.zeros(LANE + 1, np.int64), *np.zeros((2, 1), np.int64))
        if isinstance(stage, OpenStage):
            shared = stage.engine.mail.head, stage.engine.announced, stage.engine.idle
        count = len(shared[1])
        return cls(
            memory.array("held_turn", 1, np.int64),
            memory.array("held_lane_states", count, np.int64),
            memory.array("held_lane_lengths", count, np.int64),
            memory.array("held_lane_earned", count),
            memory.array("held_lane_chances", count),
            *shared,
        )


class Move(NamedTuple):
    lane: int
    # The steps of its episode before this one.
    age: int
    state: int
    action: int
    log_chance: float
    step: Step


@inlined
def soften(actor: Function, at: int) -> float:
    """Make a row's outputs log probabilities and its signals probabilities. Gives the entropy."""
    outputs, chances = actor.batch.outputs, actor.batch.signals
    count, highest, total = actor.layout.action_count(actor.batch.states[at]), -np.inf, 0.0
    for action in range(count):
        highest = max(highest, outputs[at, action])
    for action in range(count):
        outputs[at, action] -= highest
        chances[at, action] = math.exp(outputs[at, action]) if outputs[at, action] else 1.0
        total += chances[at, action]
    shift, share, entropy = math.log(total), 1 / total, 0.0
    for action in range(count):
        outputs[at, action] -= shift
        chances[at, action] *= share
        entropy -= chances[at, action] * outputs[at, action]
    return entropy


@inlined
def signal(
    actor: Function, at: int, taken: int, weight: float, bonus: float, entropy: float
) -> None:
    """After `soften`: the slope of weight * log(chance of `taken`) + bonus * entropy."""
    logs, signals = actor.batch.outputs, actor.batch.signals
    for action in range(actor.layout.action_count(actor.batch.states[at])):
        signals[at, action] *= -weight - bonus * (logs[at, action] + entropy)
    signals[at, taken] += weight


@inlined
def next_move(world: World, trial: Trial, lanes: Lanes, actor: Function) -> Move:
    """One step in the next lane that has one to take."""
    while True:
        lane = lanes.turn[0]
        if lane == 0:
            _choose_for_all(world, trial, lanes, actor)
        lanes.turn[0] = 0 if lane + 1 == len(lanes.states) else lane + 1
        if lanes.actions[lane] >= 0:
            break
    age, state, action = lanes.lengths[lane], lanes.states[lane], lanes.actions[lane]
    lanes.head[LANE], trial.counts[LENGTH], trial.earned[0] = lane, age, lanes.earned[lane]
    step = act(world, trial, state, action)
    lanes.lengths[lane], lanes.earned[lane] = trial.counts[LENGTH], trial.earned[0]
    lanes.states[lane] = step.state
    return Move(lane, age, state, action, lanes.log_chances[lane], step)


@inlined
def _choose_for_all(world: World, trial: Trial, lanes: Lanes, actor: Function) -> None:
    count = 0
    for lane in range(len(lanes.states)):
        if not lanes.idle[lane]:
            if lanes.lengths[lane] == 0:
                lanes.head[LANE] = lane
                lanes.states[lane] = world.reset(trial.stream)
            actor.batch.states[count], count = lanes.states[lane], count + 1
    actor.forward(count)
    at = 0
    for lane in range(len(lanes.states)):
        lanes.actions[lane] = -1
        if not lanes.idle[lane]:
            soften(actor, at)
            offered = actor.layout.action_count(lanes.states[lane])
            lanes.actions[lane] = by_weight(trial.stream, actor.batch.signals[at], 0, offered)
            lanes.log_chances[lane], at = actor.batch.outputs[at, lanes.actions[lane]], at + 1
