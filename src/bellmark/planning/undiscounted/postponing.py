"""Tell an action that ties with the best from one that only puts its value off for ever.

Waiting ties with leaving if it is done once, but a policy does it every time. An action is of that
kind if every way on from it comes back through its own state: the state dominates its successors.
"""

import numpy as np

from bellmark.arrays import Flags, Indices, signed
from bellmark.jit import inlined, kernel
from bellmark.planning.problem import Problem, outcome_span, pairs
from bellmark.planning.undiscounted.graph import Arrivals, arrivals, first_pairs

_UNSEEN = 2**32 - 1


def without_postponing(problem: Problem, best: Flags, final: Flags) -> Flags:
    """The best pairs that some policy of best pairs can take, and still end or take a final one."""
    count = problem.state_count
    acting = first_pairs(problem, best) >= 0
    if np.count_nonzero(best) == np.count_nonzero(acting):
        return best
    roots = np.append(~acting | (first_pairs(problem, final) >= 0), True)
    number = np.full(count + 1, _UNSEEN, np.uint32)
    state, parent, cursor, semi, least, ancestor = np.zeros((6, count + 2), np.uint32)
    size = _number(arrivals(problem, best), roots, number, state, parent, cursor)
    _dominate(problem, best, roots, number, state[:size], parent, semi, least, ancestor, cursor)
    kept = final.copy()
    _keep(problem, best, number, parent[:size], semi, least, kept)
    return kept


@kernel
def _number(
    index: Arrivals, roots: Flags, number: Indices, state: Indices, parent: Indices, cursor: Indices
) -> int:
    """Search backwards, depth first, from a node 0 after all roots. Gives the nodes found."""
    size = 1
    for root in range(len(roots)):
        if not roots[root] or number[root] != _UNSEEN:
            continue
        here, there = 0, root
        while here or there >= 0:
            if there >= 0:
                number[there], state[size], parent[size] = size, there, here
                cursor[size], here, size, there = index.starts[there], size, size + 1, -1
            elif cursor[here] < index.starts[state[here] + 1]:
                there = signed(index.owner[index.pair[cursor[here]]])
                there = there if number[there] == _UNSEEN else -1
                cursor[here] += 1
            else:
                here = signed(parent[here])
    return size


@kernel
def _dominate(
    problem: Problem,
    best: Flags,
    roots: Flags,
    number: Indices,
    state: Indices,
    parent: Indices,
    semi: Indices,
    least: Indices,
    ancestor: Indices,
    path: Indices,
) -> None:
    """Turn `parent` into each node's nearest dominator, by Georgiadis and Tarjan's semi-NCA."""
    for node in range(len(state) - 1, 0, -1):
        lowest = 0 if roots[state[node]] else node
        if lowest:
            for pair in pairs(problem, state[node]):
                if best[pair]:
                    first, last = outcome_span(problem, pair)
                    for successor in problem.successor[first:last]:
                        other = signed(number[successor])
                        if node < other < _UNSEEN:
                            other = _least_above(other, node, least, ancestor, path)
                        lowest = min(lowest, other)
        semi[node], least[node], ancestor[node] = lowest, lowest, parent[node]
    for node in range(1, len(state)):
        while parent[node] > semi[node]:
            parent[node] = parent[parent[node]]


@inlined
def _least_above(node: int, limit: int, least: Indices, ancestor: Indices, path: Indices) -> int:
    """The least semidominator from a node up to the limit, shortening the path for next time."""
    depth, here = 0, node
    while ancestor[here] > limit:
        path[depth], depth, here = here, depth + 1, signed(ancestor[here])
    for place in range(depth - 1, -1, -1):
        here, above = signed(path[place]), ancestor[path[place]]
        least[here], ancestor[here] = min(least[here], least[above]), ancestor[above]
    return signed(least[node])


@kernel
def _keep(
    problem: Problem,
    best: Flags,
    number: Indices,
    dominator: Indices,
    begin: Indices,
    end: Indices,
    kept: Flags,
) -> None:
    """Lay out the tree so that a node's descendants begin within its own span, then test pairs."""
    end[: len(dominator)] = 1
    for node in range(len(dominator) - 1, 0, -1):
        end[dominator[node]] += end[node]
    for node in range(1, len(dominator)):
        above = dominator[node]
        if node == 1:
            end[0] = 1
        begin[node], end[above] = end[above], end[above] + end[node]
        end[node] = begin[node] + 1
    for state in range(len(number) - 1):
        node = number[state]
        for pair in pairs(problem, state):
            if best[pair] and node != _UNSEEN:
                first, last = outcome_span(problem, pair)
                for successor in problem.successor[first:last]:
                    other = number[successor]
                    kept[pair] |= other != _UNSEEN and not begin[node] <= begin[other] < end[node]
