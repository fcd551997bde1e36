"""Planning backwards from where values changed most (Sutton and Barto, section 8.4)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats, signed
from bellmark.jit import inlined, kernel
from bellmark.learning.discounting import Discount
from bellmark.learning.episodes import Counts, Trial, act, current_state, running
from bellmark.learning.experience import (
    ACTION,
    NEXT_IN,
    STATE,
    Experience,
    has_room,
    mean_future,
    remember,
)
from bellmark.learning.exploration import EpsilonGreedy, Exploration, Rule, choose, rule_of
from bellmark.learning.learner import Learner, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import Schedule, require_count, require_number
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Table


@dataclass(frozen=True, kw_only=True)
class PrioritizedSweeping(Learner):
    """After each real step, updates the `planning_steps` pairs furthest from their targets.

    A target is the mean over all the outcomes seen. A pair within `threshold` of it is left.
    """

    step_size: Schedule = 1.0
    explore: Exploration = EpsilonGreedy(0.1)
    planning_steps: int = 10
    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("planning_steps", self.planning_steps, 1)
        require_number("threshold", self.threshold, 0)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        pairs = memory.stage.pair_room
        queue = Queue(
            memory.array("queue_size", 1, np.int64),
            memory.array("queue_edges", pairs + 1, np.int64),
            memory.array("queue_errors", pairs + 1),
            memory.array("queue_places", pairs, np.int64),
            float(self.threshold),
        )
        q, explore = self.table(memory, setting), rule_of(self.explore, memory.stage)
        rest = Experience.of(memory, forgets=False), queue, int(self.planning_steps)
        return Plan(prioritized_sweeping, (q, explore, *rest, setting.discounts))


class Queue(NamedTuple):
    """A heap, counted from 1, of an edge from each waiting pair. The largest error is first."""

    filled: Counts
    edges: Counts
    errors: Floats
    # For each pair; 0 if it is not waiting.
    places: Counts
    threshold: float


@kernel
def prioritized_sweeping(
    world: World,
    trial: Trial,
    q: Table,
    explore: Rule,
    model: Experience,
    queue: Queue,
    planning_steps: int,
    discount: Discount,
) -> None:
    while running(world, trial) and has_room(model):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial)
        remember(model, q, state, action, act(world, trial, state, action))
        q.visit(state, action)
        _offer(queue, model, q, signed(model.first_out[q.pair_of(state, action)]), discount)
        for _ in range(planning_steps):
            if not queue.filled[0]:
                break
            edge = _take(queue, model, q)
            state, action = model.edges[edge, STATE], model.edges[edge, ACTION]
            before = q.best_value(state)
            q.shift(state, action, q.step_size_at(state, action) * _error(model, q, edge, discount))
            edge = model.first_in[state] if q.best_value(state) != before else 0
            while edge:
                _offer(queue, model, q, edge, discount)
                edge = model.edges[edge, NEXT_IN]


@inlined
def _pair(model: Experience, q: Table, edge: int) -> int:
    return q.pair_of(model.edges[edge, STATE], model.edges[edge, ACTION])


@inlined
def _error(model: Experience, q: Table, edge: int, discount: Discount) -> float:
    pair = _pair(model, q, edge)
    future = discount.after(model.reward[pair]) * mean_future(model, q, pair)
    return float(model.reward[pair] + future - q.values[pair])


@inlined
def _put(queue: Queue, model: Experience, q: Table, place: int, edge: int, error: float) -> None:
    queue.edges[place], queue.errors[place], queue.places[_pair(model, q, edge)] = (
        edge,
        error,
        place,
    )


@inlined
def _offer(queue: Queue, model: Experience, q: Table, edge: int, discount: Discount) -> None:
    error, place = abs(_error(model, q, edge, discount)), queue.places[_pair(model, q, edge)]
    if not error > (queue.errors[place] if place else queue.threshold):
        return
    if not place:
        place = queue.filled[0] = queue.filled[0] + 1
    while place > 1 and queue.errors[place // 2] < error:
        _put(queue, model, q, place, queue.edges[place // 2], queue.errors[place // 2])
        place //= 2
    _put(queue, model, q, place, edge, error)


@inlined
def _take(queue: Queue, model: Experience, q: Table) -> int:
    first, last, place = queue.edges[1], queue.filled[0], 1
    edge, error, queue.filled[0] = queue.edges[last], queue.errors[last], last - 1
    while 2 * place < last:
        child = 2 * place
        child += child + 1 < last and queue.errors[child + 1] > queue.errors[child]
        if queue.errors[child] <= error:
            break
        _put(queue, model, q, place, queue.edges[child], queue.errors[child])
        place = child
    _put(queue, model, q, place, edge, error)
    queue.places[_pair(model, q, first)] = 0
    return signed(first)
