"""Orders of the states in which each mostly depends on those before it."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats, Indices, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.chain import Chain
from bellmark.planning.problem import Problem, pairs
from bellmark.threads import LARGEST_SHARE, spread


class Ordering(NamedTuple):
    order: Indices
    # The place of each state in the order, and of the end after them all.
    rank: Indices
    # Where each layer of the search starts in the order, and where the last one ends.
    layers: Indices


def natural_order(chain: Chain) -> Ordering:
    """The model's own order, as a single layer."""
    state_count = len(chain.first)
    rank = np.arange(state_count + 1, dtype=np.uint32)
    return Ordering(rank[:-1], rank, np.array([0, state_count], np.uint32))


def flow_order(chain: Chain, likeliest_only: bool) -> Ordering | None:
    """Each state after its successors, or after its likeliest one, as far as cycles allow.

    None unless most of the chain's moves then lead to earlier states.
    """
    count = len(chain.first)
    order, stack, cursor = np.empty((3, count), np.uint32)
    rank = np.full(count + 1, count + 1, np.uint32)
    rank[count] = count
    _search_depth_first(chain, likeliest_only, stack, cursor, order, rank)
    against = sum(spread(_share_against, count, chain.work, chain, rank)) / count
    if against > (0.3 if likeliest_only else 0.05):
        return None
    return Ordering(order.copy(), rank, np.array([0, count], np.uint32))


@kernel
def _search_depth_first(
    chain: Chain,
    likeliest_only: bool,
    stack: Indices,
    cursor: Indices,
    order: Indices,
    rank: Indices,
) -> None:
    """A rank beyond the end's marks a state not yet seen."""
    count, placed = len(order), 0
    for origin in range(count):
        depth, coming = 0, origin
        while depth or rank[coming] > count:
            if rank[coming] > count:
                rank[coming], stack[depth] = 0, coming
                cursor[depth] = _likeliest(chain, coming) if likeliest_only else chain.first[coming]
                depth += 1
            state, outcome = stack[depth - 1], cursor[depth - 1]
            if outcome < chain.last[state]:
                coming = signed(chain.successor[outcome])
                cursor[depth - 1] = chain.last[state] if likeliest_only else outcome + 1
            else:
                order[placed], rank[state] = state, placed
                placed, depth = placed + 1, depth - 1


@inlined
def _likeliest(chain: Chain, state: int) -> int:
    """The likeliest outcome that leaves a state."""
    likeliest, highest = signed(chain.last[state]), 0.0
    for outcome in range(chain.first[state], chain.last[state]):
        if chain.probability[outcome] > highest and chain.successor[outcome] != state:
            likeliest, highest = signed(outcome), chain.probability[outcome]
    return likeliest


@kernel
def _share_against(start: int, stop: int, chain: Chain, rank: Indices) -> float:
    """The sum, over states, of the share of their moves elsewhere that lead to later states."""
    total, end = 0.0, len(rank) - 1
    for state in range(start, stop):
        later = leaving = 0.0
        for outcome in range(chain.first[state], chain.last[state]):
            place = rank[chain.successor[outcome]]
            later += chain.probability[outcome] * (rank[state] < place < end)
            leaving += chain.probability[outcome] * (place != rank[state])
        total += later / leaving if leaving else 0.0
    return total


def backward_order(problem: Problem) -> Ordering:
    """States by their distance to the most rewarding ones."""
    count = problem.state_count
    promise = np.empty(count)
    spread(_appraise, count, problem.work, problem, promise)

    # Each state's predecessors. Two spare places let the counts turn into offsets where they are.
    starts = np.zeros(count + 3, np.uint32)
    predecessors = np.empty(0, np.uint32)
    batch = max(1, count * LARGEST_SHARE // (4 * problem.work))
    for counting in True, False:
        latest = np.full(count + 1, count, np.uint32)
        for start in range(0, count, batch):
            _link(start, min(start + batch, count), problem, latest, starts, predecessors)
        if counting:
            predecessors = np.empty(np.cumsum(starts, out=starts)[-1], np.uint32)

    order, layers = np.empty(count + 1, np.uint32), np.zeros(count + 1, np.uint32)
    seen = np.zeros(count, np.bool_)
    # Where several states are about as good as the best, the search starts from them all.
    top, bottom = promise.max(), promise.min()
    seeds = np.flatnonzero(promise >= top - 1e-3 * (top - bottom))
    seeds = seeds[:1] if top == bottom else seeds
    layer_count = _search(starts, predecessors, seeds, True, seen, order, layers, 0)
    if layers[layer_count] < count:
        rest = np.flatnonzero(~seen)
        seeds = rest[np.argsort(-promise[rest], kind="stable")]
        layer_count = _search(starts, predecessors, seeds, False, seen, order, layers, layer_count)
    rank = latest
    rank[order[:count]], rank[count] = np.arange(count, dtype=np.uint32), count
    return Ordering(order[:count], rank, layers[: layer_count + 1].copy())


@kernel
def _appraise(start: int, stop: int, problem: Problem, promise: Floats) -> None:
    """A state's promise is its best reward per step; an end pays its reward once, then nothing."""
    end = len(promise)
    for state in range(start, stop):
        highest = -np.inf
        for pair in pairs(problem, state):
            reward = problem.sign * problem.reward[pair]
            going_on = 1.0
            if problem.can_end:
                for outcome in range(problem.first_outcome[pair], problem.first_outcome[pair + 1]):
                    if problem.successor[outcome] == end:
                        going_on -= problem.probability[outcome]
            if reward < 0:
                reward *= (1 - problem.discount) / (1 - problem.discount * going_on)
            highest = max(highest, reward)
        terminal = problem.first_pair[state] == problem.first_pair[state + 1]
        promise[state] = 0.0 if terminal else highest


@kernel
def _link(
    start: int, stop: int, problem: Problem, latest: Indices, starts: Indices, predecessors: Indices
) -> None:
    """Count each state's distinct predecessors or, given the room, list them."""
    for state in range(start, stop):
        first = problem.first_outcome[problem.first_pair[state]]
        last = problem.first_outcome[problem.first_pair[state + 1]]
        for outcome in range(unsigned(first), unsigned(last)):
            successor = unsigned(problem.successor[outcome])
            if latest[successor] != state:
                latest[successor] = state
                if len(predecessors):
                    predecessors[starts[successor + unsigned(1)]] = state
                    starts[successor + unsigned(1)] += 1
                else:
                    starts[successor + unsigned(2)] += 1


@kernel
def _search(
    starts: Indices,
    predecessors: Indices,
    seeds: np.ndarray[tuple[int], np.dtype[np.intp]],
    together: bool,
    seen: Flags,
    order: Indices,
    layers: Indices,
    layer_count: int,
) -> int:
    """Extend the order breadth first, from all seeds together or from each in turn."""
    done = found = signed(layers[layer_count])
    for place in range(len(seeds)):
        if not seen[seeds[place]]:
            seen[seeds[place]], order[found] = True, seeds[place]
            found += 1
        if together and place < len(seeds) - 1:
            continue
        while done < found:
            layer_count += 1
            layers[layer_count] = found
            for state in order[done:found]:
                for link in range(unsigned(starts[state]), unsigned(starts[state + 1])):
                    order[unsigned(found)] = predecessor = predecessors[link]
                    found += not seen[predecessor]
                    seen[predecessor] = True
            done = signed(layers[layer_count])
    return layer_count
