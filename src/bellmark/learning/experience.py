"""A model built from experience: how often each pair has led to each state, and for what reward."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats
from bellmark.jit import inlined
from bellmark.learning.episodes import Counts, Step
from bellmark.learning.memory import Memory
from bellmark.learning.table import Table
from bellmark.model.chance import Stream, below

# The columns of an edge: a pair, a state that it has led to (-1 for the end), how often, and the
# next edge from the same pair and into the same state. Edge 0 stands for none.
STATE, ACTION, ARRIVAL, TIMES, NEXT_OUT, NEXT_IN = range(6)


class Experience(NamedTuple):
    # The number of edges, counting edge 0.
    used: Counts
    edges: Counts
    first_in: Counts
    # For each pair.
    first_out: Counts
    times: Counts
    reward: Floats
    # Whether only the latest outcome of each pair is kept, as suits a world that changes.
    forgets: bool

    @classmethod
    def of(cls, memory: Memory, forgets: bool) -> Experience:
        used, pairs = memory.array("edges_used", 1, np.int64, 1), memory.stage.pair_room
        room = max(len(memory.array("edges", 6 * 1024, np.int64)) // 6, 1024)
        edges = memory.array("edges", 6 * room * (2 if used[0] == room else 1), np.int64)
        return cls(
            used,
            edges.reshape(-1, 6),
            memory.array("first_in", memory.state_room, np.int64),
            memory.array("first_out", pairs, np.int64),
            memory.array("times", pairs, np.int64),
            memory.array("mean_reward", pairs),
            bool(forgets),
        )


@inlined
def has_room(model: Experience) -> bool:
    return bool(model.used[0] < len(model.edges))


@inlined
def remember(model: Experience, q: Table, state: int, action: int, step: Step) -> None:
    pair, edges, arrival = (
        q.pair_of(state, action),
        model.edges,
        -1 if step.terminated else step.state,
    )
    edge, found = model.first_out[pair], 0
    while edge:
        edges[edge, TIMES] *= not model.forgets
        found, edge = edge if edges[edge, ARRIVAL] == arrival else found, edges[edge, NEXT_OUT]
    if not found:
        found, model.used[0] = model.used[0], model.used[0] + 1
        edges[found, STATE], edges[found, ACTION], edges[found, ARRIVAL] = state, action, arrival
        edges[found, NEXT_OUT], model.first_out[pair] = model.first_out[pair], found
        if arrival >= 0:
            edges[found, NEXT_IN], model.first_in[arrival] = model.first_in[arrival], found
    edges[found, TIMES] += 1
    model.times[pair] = 1 if model.forgets else model.times[pair] + 1
    model.reward[pair] += (step.reward - model.reward[pair]) / model.times[pair]


@inlined
def _worth(q: Table, arrival: int) -> float:
    return 0.0 if arrival < 0 else q.best_value(arrival)


@inlined
def sampled_future(model: Experience, q: Table, pair: int, stream: Stream) -> float:
    edge, left = model.first_out[pair], below(stream, model.times[pair])
    while left >= model.edges[edge, TIMES]:
        left, edge = left - model.edges[edge, TIMES], model.edges[edge, NEXT_OUT]
    return _worth(q, model.edges[edge, ARRIVAL])


@inlined
def mean_future(model: Experience, q: Table, pair: int) -> float:
    edge, total = model.first_out[pair], 0.0
    while edge:
        total += model.edges[edge, TIMES] * _worth(q, model.edges[edge, ARRIVAL])
        edge = model.edges[edge, NEXT_OUT]
    return float(total / model.times[pair])
