"""Searches of the graph that some of a model's pairs span. None of them recurses."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Choices, Flags, Indices, frozen, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.problem import Problem, outcome_span, pairs

# A state's mark is 0 until it is seen, then a small number, then this plus its block's leader.
CLOSED = 2**31
END_MARK = 2**32 - 1


class Blocks(NamedTuple):
    """Strongly connected components, each after all those that it leads to."""

    # Within a block, states mostly come after their successors too.
    order: Indices
    starts: Indices
    # Equal for the states of one block. The end has a mark of its own.
    mark: Indices


def strong_components(problem: Problem, usable: Flags) -> Blocks:
    count = problem.state_count
    mark = np.zeros(count + 1, np.uint32)
    mark[count] = END_MARK
    return search_from(problem, usable, np.arange(count, dtype=np.uint32), mark)


def search_from(problem: Problem, usable: Flags, states: Indices, mark: Indices) -> Blocks:
    """The blocks among these states, which must be just those with a mark of 0."""
    order, starts = np.empty(len(states), np.uint32), np.empty(len(states) + 1, np.uint32)
    frames, waiting = np.empty((len(states), 4), np.uint32), np.empty(len(states), np.uint32)
    found = _tarjan(problem, usable, states, mark, frames, waiting, order, starts)
    return Blocks(order, starts[: found + 1], mark)


@kernel
def _tarjan(
    problem: Problem,
    usable: Flags,
    origins: Indices,
    mark: Indices,
    frames: Indices,
    waiting: Indices,
    order: Indices,
    starts: Indices,
) -> int:
    """Tarjan's search as Pearce arranges it: an open state's mark is the lowest that it reaches."""
    one = unsigned(1)
    depth = opened = held = placed = found = unsigned(0)
    starts[0] = 0
    for origin in origins:
        if mark[origin]:
            continue
        state, number = unsigned(origin), one
        pair = unsigned(problem.first_pair[state])
        outcome = unsigned(problem.first_outcome[pair])
        opened = low = mark[state] = number
        while True:
            fresh, last_pair = False, unsigned(problem.first_pair[state + one])
            while pair < last_pair:
                last = unsigned(problem.first_outcome[pair + one])
                if usable[pair]:
                    while outcome < last:
                        seen = unsigned(mark[problem.successor[outcome]])
                        if seen == 0:
                            fresh = True
                            break
                        low, outcome = min(low, seen), outcome + one
                    if fresh:
                        break
                pair, outcome = pair + one, last
            mark[state] = low
            if fresh:
                frames[depth, 0], frames[depth, 1] = state, number
                frames[depth, 2], frames[depth, 3] = pair, outcome
                depth, state = depth + one, unsigned(problem.successor[outcome])
                pair = unsigned(problem.first_pair[state])
                outcome = unsigned(problem.first_outcome[pair])
                opened = number = low = mark[state] = opened + one
                continue
            waiting[held], held = state, held + one
            if low == number:
                size, opened = opened + one - number, number - one
                for place in range(held - size, held):
                    order[placed], placed = waiting[place], placed + one
                    mark[waiting[place]] = unsigned(CLOSED) + state
                held, found = held - size, found + one
                starts[found] = placed
            if depth == 0:
                break
            depth -= one
            state, number = unsigned(frames[depth, 0]), unsigned(frames[depth, 1])
            pair, outcome = unsigned(frames[depth, 2]), unsigned(frames[depth, 3])
            low = unsigned(mark[state])
    return signed(found)


class Arrivals(NamedTuple):
    """The pairs `pair[starts[s]:starts[s + 1]]` can lead to state s, or to the end."""

    starts: Indices
    pair: Indices
    # The state that each pair of the model belongs to.
    owner: Indices


def arrivals(problem: Problem, usable: Flags) -> Arrivals:
    # A spare place lets the counts turn into offsets where they are.
    starts = np.zeros(problem.state_count + 3, np.uint32)
    _list_arrivals(problem, usable, starts, np.empty(0, np.uint32))
    listed = np.empty(np.cumsum(starts, out=starts)[-1], np.uint32)
    _list_arrivals(problem, usable, starts, listed)
    return Arrivals(starts, listed, of_pairs(problem, np.arange(len(starts) - 3, dtype=np.uint32)))


@kernel
def _list_arrivals(problem: Problem, usable: Flags, starts: Indices, listed: Indices) -> None:
    """Count each state's arrivals or, given the room, list them."""
    for pair in range(len(usable)):
        if usable[pair]:
            first, last = outcome_span(problem, pair)
            for outcome in range(first, last):
                place = unsigned(problem.successor[outcome]) + unsigned(1)
                if len(listed):
                    listed[starts[place]] = pair
                    starts[place] += 1
                else:
                    starts[place + unsigned(1)] += 1


@inlined
def arrival_span(index: Arrivals, state: int) -> tuple[int, int]:
    return signed(index.starts[state]), signed(index.starts[state + 1])


def attract(problem: Problem, usable: Flags, seeds: Flags, choices: Choices) -> Flags:
    """The states that can reach a seed. Each that is no seed is given a choice that may.

    `seeds` may hold one more flag, for the end.
    """
    reached = np.zeros(problem.state_count + 1, np.bool_)
    reached[: len(seeds)] = seeds
    if usable.any():
        queue = np.empty(len(reached), np.uint32)
        _attract(problem, usable, arrivals(problem, usable), reached, queue, choices)
    return reached[:-1]


@kernel
def _attract(
    problem: Problem,
    usable: Flags,
    index: Arrivals,
    reached: Flags,
    queue: Indices,
    choices: Choices,
) -> None:
    done = found = 0
    for state in range(len(reached)):
        if reached[state]:
            queue[found], found = state, found + 1
    while done < found:
        begin, end = arrival_span(index, signed(queue[done]))
        for arrival in index.pair[begin:end]:
            state = signed(index.owner[arrival])
            if reached[state]:
                continue
            # Any way in would do in the end, but one that only slips in could take for ever.
            likeliest = 0.0
            for pair in pairs(problem, state):
                if usable[pair]:
                    chance = 0.0
                    first, last = outcome_span(problem, pair)
                    for outcome in range(first, last):
                        chance += problem.probability[outcome] * reached[problem.successor[outcome]]
                    if chance > likeliest:
                        likeliest, choices[state] = chance, pair
            reached[state], queue[found], found = True, state, found + 1
        done += 1


def of_pairs[Array: NDArray[Any]](problem: Problem, by_state: Array) -> Array:
    """Each state's entry, repeated for its pairs."""
    by_pair: Array = np.empty_like(by_state, shape=len(problem.reward))
    _repeat(problem.first_pair, frozen(np.ascontiguousarray(by_state)[:]), by_pair)
    return by_pair


@kernel
def _repeat(first_pair: Indices, by_state: NDArray[Any], by_pair: NDArray[Any]) -> None:
    pair = unsigned(0)
    for state in range(len(first_pair) - 1):
        while pair < first_pair[state + 1]:
            by_pair[pair], pair = by_state[state], pair + unsigned(1)


def first_pairs(problem: Problem, among: Flags) -> Choices:
    """Each state's first pair among these, or -1."""
    choices = np.empty(problem.state_count, np.int32)
    _find_first(problem, among, choices)
    return choices


@kernel
def _find_first(problem: Problem, among: Flags, choices: Choices) -> None:
    for state in range(len(choices)):
        choices[state] = -1
        for pair in pairs(problem, state):
            if among[pair]:
                choices[state] = pair
                break


def pair_flags(problem: Problem, choices: Choices) -> Flags:
    """For each pair, whether it is chosen."""
    chosen = np.zeros(len(problem.reward), np.bool_)
    chosen[choices[choices >= 0]] = True
    return chosen
