"""A copy of part of a problem, renumbered, in which sets of states may be merged into one."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, Indices, frozen, signed, unsigned
from bellmark.jit import kernel, prefetch
from bellmark.planning.problem import Problem, outcome_span, pairs, prefetch_pair


class Stops(NamedTuple):
    """For each state, what stopping there for good pays; -inf where that is no option."""

    reward: Floats
    error: Floats

    @classmethod
    def none(cls, problem: Problem) -> Stops:
        return cls(np.full(problem.state_count, -np.inf), np.zeros(problem.state_count))


class Quotient(NamedTuple):
    """Its states are called nodes. Rewards have their sign applied."""

    problem: Problem
    # For each state and for the end. A state with nothing left to do but stop for 0 is the end.
    node: Indices
    # For each node, the state that leads it; for each block, its first node.
    leader: Indices
    starts: Indices
    # For each pair, the pair that it copies; for a stop in state s, -1 - s.
    source: Choices


class _Copy(NamedTuple):
    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats
    reward_error: Floats
    source: Choices


def quotient(
    problem: Problem,
    usable: Flags,
    order: Indices,
    starts: Indices,
    leader: Indices,
    stops: Stops,
    keep_loops: bool = False,
) -> Quotient:
    """The usable pairs and the stops of the states in `order`, whose blocks begin at `starts`.

    States with one leader become one node. A pair that never leaves its node is left out, unless
    `keep_loops`. A node's stops come after its pairs, so that a tie goes to moving on.
    """
    count = problem.state_count
    node, leaders = np.empty(count + 1, np.uint32), np.empty(count, np.uint32)
    following, new_starts = np.empty(count, np.uint32), np.empty(len(starts), np.uint32)
    nodes, blocks, pair_room, room = _number(
        problem, usable, order, starts, leader, stops, node, leaders, following, new_starts
    )
    has_errors = len(problem.reward_error) or stops.error.any()
    copy = _Copy(
        np.empty(nodes + 1, np.uint32),
        np.empty(pair_room + 1, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room),
        np.empty(pair_room),
        np.zeros(pair_room if has_errors else 0),
        np.empty(pair_room, np.int32),
    )
    kept, entries = _fill(problem, usable, stops, node, leaders, following, keep_loops, copy)
    unshared = frozen(np.empty(0, np.uint32))
    copied = Problem(
        frozen(copy.first_pair),
        frozen(copy.first_outcome[: kept + 1]),
        frozen(copy.successor[:entries]),
        frozen(copy.probability[:entries]),
        frozen(copy.reward[:kept]),
        frozen(copy.reward_error[:kept]),
        unshared,
        unshared,
        1.0,
        1.0,
        problem.rounding,
        True,
    )
    return Quotient(copied, node, leaders[:nodes], new_starts[: blocks + 1], copy.source[:kept])


@kernel
def _number(
    problem: Problem,
    usable: Flags,
    order: Indices,
    starts: Indices,
    leader: Indices,
    stops: Stops,
    node: Indices,
    leaders: Indices,
    following: Indices,
    new_starts: Indices,
) -> tuple[int, int, int, int]:
    """Gives the nodes, the blocks, and room enough for the pairs and outcomes.

    A node's states that have something to do are chained from `node[leader]` through `following`.
    """
    count, pair_room, room = len(leader), 0, 0
    node[:] = count
    for state in range(count - 1, -1, -1):
        active = stops.reward[state] > -np.inf and bool(stops.reward[state] or stops.error[state])
        for pair in pairs(problem, state):
            if usable[pair]:
                first, last = outcome_span(problem, pair)
                active, pair_room, room = True, pair_room + 1, room + signed(last - first)
        if active or stops.reward[state] == 0:
            following[state], node[leader[state]] = node[leader[state]], state
            # A negative stop must still be compared with a stop for 0.
            leaders[leader[state]] = active or (following[state] < count and leaders[leader[state]])
    for state in range(count):
        if node[state] < count and not leaders[state]:
            node[state] = count
    nodes = blocks = 0
    new_starts[0] = 0
    for block in range(len(starts) - 1):
        for state in order[starts[block] : starts[block + 1]]:
            if node[state] < count:
                leaders[nodes], nodes = node[state], nodes + 1
        if nodes > new_starts[blocks]:
            blocks += 1
            new_starts[blocks] = nodes
    node[:] = nodes
    for place in range(nodes):
        node[leader[leaders[place]]] = place
    for state in range(count):
        node[state] = node[leader[state]]
    return nodes, blocks, pair_room + nodes, room + nodes


@kernel
def _fill(
    problem: Problem,
    usable: Flags,
    stops: Stops,
    node: Indices,
    leaders: Indices,
    following: Indices,
    keep_loops: bool,
    copy: _Copy,
) -> tuple[int, int]:
    count, nodes, one = len(following), len(copy.first_pair) - 1, unsigned(1)
    kept = entry = unsigned(0)
    copy.first_pair[0] = copy.first_outcome[0] = 0
    for place in range(nodes):
        prefetch(problem.first_pair, leaders[min(place + 24, nodes - 1)])
        ahead = problem.first_pair[leaders[min(place + 16, nodes - 1)]]
        prefetch(problem.first_outcome, ahead)
        prefetch(problem.reward, ahead)
        prefetch_pair(problem, signed(problem.first_pair[leaders[min(place + 8, nodes - 1)]]))
        state, best_stop, stopper = signed(leaders[place]), -np.inf, 0
        while state < count:
            for pair in pairs(problem, state):
                if usable[pair]:
                    first, last = outcome_span(problem, pair)
                    leaves = keep_loops
                    for step in range(last - first):
                        copy.successor[entry + step] = to = node[problem.successor[first + step]]
                        copy.probability[entry + step] = problem.probability[first + step]
                        leaves |= to != place
                    if leaves:
                        copy.reward[kept] = problem.sign * problem.reward[pair]
                        if len(problem.reward_error):
                            copy.reward_error[kept] = problem.reward_error[pair]
                        copy.source[kept], kept, entry = pair, kept + one, entry + last - first
                        copy.first_outcome[kept] = entry
            if stops.reward[state] > best_stop:
                best_stop, stopper = stops.reward[state], state
            state = signed(following[state])
        if best_stop > -np.inf:
            copy.reward[kept], copy.source[kept] = best_stop, -1 - stopper
            if len(copy.reward_error):
                copy.reward_error[kept] = stops.error[stopper]
            copy.successor[entry], copy.probability[entry] = nodes, 1.0
            kept, entry = kept + one, entry + one
            copy.first_outcome[kept] = entry
        copy.first_pair[place + 1] = kept
    return signed(kept), signed(entry)
