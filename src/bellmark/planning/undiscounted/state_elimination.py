"""Evaluate a policy on one block exactly, eliminating each state as a depth-first search leaves it.

A state is then written in terms of the states that it loops back to, which are few in protocols,
games and chains. As in `Band`, nothing is subtracted, so a very long walk loses no digits.
"""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, Indices, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.elimination import LEAK
from bellmark.planning.problem import Problem, outcome_span

_UNSEEN, _OPEN, _KNOWN = 2**32 - 1, 2**32 - 2, 2**32 - 3


class Workspace(NamedTuple):
    # By state, counted from the block's first.
    rank: Indices
    weight: Floats
    listed: Flags
    # The search's stack, and the states in the row at hand: a heap of ranks, and the open ones.
    path: Indices
    cursor: Indices
    heap: Indices
    ahead: Indices
    # By rank: the state is worth `constant` plus its row's chances times the values of later ones.
    state: Indices
    constant: Floats
    ending: Floats
    first: Indices
    column: Indices
    chance: Floats

    @classmethod
    def of(cls, states: int, room: int) -> Workspace:
        rank, path, cursor, heap, ahead, state, first = np.empty((7, states + 1), np.uint32)
        constant, ending = np.empty((2, states))
        weight, listed = np.zeros(states), np.zeros(states, np.bool_)
        by_rank = state, constant, ending, first, np.empty(room, np.uint32), np.empty(room)
        return cls(rank, weight, listed, path, cursor, heap, ahead, *by_rank)


@kernel
def eliminate_block(
    start: int,
    stop: int,
    problem: Problem,
    choices: Choices,
    values: Floats,
    space: Workspace,
    budget: int,
) -> bool:
    """Fill in the block's values from those before it, unless that takes more than `budget`."""
    size, placed = stop - start, 0
    space.rank[:size] = _UNSEEN
    space.first[0] = 0
    for origin in range(size):
        if space.rank[origin] != _UNSEEN:
            continue
        if _from_known(start, size, origin, problem, choices[start + origin], values, space.rank):
            continue
        depth, here = 0, origin
        space.rank[here] = _OPEN
        outcome, last = outcome_span(problem, choices[start + here])
        while True:
            if outcome < last:
                there = signed(problem.successor[outcome]) - start
                outcome += unsigned(1)
                if 0 <= there < size and space.rank[unsigned(there)] == _UNSEEN:
                    space.path[depth], space.cursor[depth] = here, outcome
                    depth, here, space.rank[unsigned(there)] = depth + 1, there, _OPEN
                    outcome, last = outcome_span(problem, choices[start + here])
                continue
            pair = choices[start + here]
            if not _from_known(start, size, here, problem, pair, values, space.rank):
                budget -= _eliminate(start, size, here, placed, problem, pair, values, space)
                placed += 1
                if budget < 0 or space.first[placed] + size > len(space.column):
                    return False
            if depth == 0:
                _substitute_back(start, placed, values, space)
                placed = 0
                break
            depth -= 1
            here, outcome = signed(space.path[depth]), unsigned(space.cursor[depth])
            last = outcome_span(problem, choices[start + here])[1]
    return True


@inlined
def _from_known(
    start: int, size: int, here: int, problem: Problem, pair: int, values: Floats, rank: Indices
) -> bool:
    """Value a state outright, if all that follow it have been. Most lie on no cycle of a policy."""
    total, mass = problem.reward[pair], LEAK
    outcome, last = outcome_span(problem, pair)
    while outcome < last:
        successor, chance = problem.successor[outcome], problem.probability[outcome]
        there = unsigned(signed(successor) - start)
        if there < unsigned(size) and rank[there] != _KNOWN:
            return False
        total, mass, outcome = (
            total + chance * values[successor],
            mass + chance,
            outcome + unsigned(1),
        )
    values[unsigned(start + here)], rank[unsigned(here)] = total / mass, _KNOWN
    return True


@inlined
def _substitute_back(start: int, placed: int, values: Floats, space: Workspace) -> None:
    for rank in range(placed - 1, -1, -1):
        total, mass = space.constant[rank], space.ending[rank]
        for entry in range(unsigned(space.first[rank]), unsigned(space.first[rank + 1])):
            total += space.chance[entry] * values[unsigned(start) + space.column[entry]]
            mass += space.chance[entry]
        # The mass is 1 but for rounding. Dividing by it keeps a certainty at exactly 1.
        values[unsigned(start) + space.state[rank]] = total / mass
        space.rank[space.state[rank]] = _KNOWN


@inlined
def _eliminate(
    start: int,
    size: int,
    here: int,
    rank: int,
    problem: Problem,
    pair: int,
    values: Floats,
    space: Workspace,
) -> int:
    """Write one state's row, putting in the rows of earlier ones in turn. Gives the work done."""
    constant, ending, heaped, open_count, work = problem.reward[pair], LEAK, 0, 0, 0
    first, last = outcome_span(problem, pair)
    for outcome in range(first, last):
        successor, chance = problem.successor[outcome], problem.probability[outcome]
        there = signed(successor) - start
        if not 0 <= there < size or space.rank[unsigned(there)] == _KNOWN:
            constant, ending = constant + chance * values[successor], ending + chance
        elif there != here:
            heaped, open_count = _add(space, unsigned(there), chance, heaped, open_count)
    while heaped:
        earlier, heaped = _pop(space.heap, heaped), heaped - 1
        state = space.state[earlier]
        weight, space.weight[state], space.listed[state] = space.weight[state], 0.0, False
        constant += weight * space.constant[earlier]
        ending += weight * space.ending[earlier]
        first, last = unsigned(space.first[earlier]), unsigned(space.first[earlier + unsigned(1)])
        for entry in range(first, last):
            if space.column[entry] != here:
                column, chance = unsigned(space.column[entry]), weight * space.chance[entry]
                heaped, open_count = _add(space, column, chance, heaped, open_count)
        work += 4 + signed(last - first)
    leaving, entry = ending, unsigned(space.first[rank])
    for place in range(open_count):
        leaving += space.weight[space.ahead[place]]
    scale = 1 / leaving
    for place in range(open_count):
        state = space.ahead[place]
        space.column[entry], space.chance[entry] = state, space.weight[state] * scale
        space.weight[state], space.listed[state], entry = 0.0, False, entry + unsigned(1)
    space.rank[here], space.state[rank], space.first[rank + 1] = rank, here, entry
    space.constant[rank], space.ending[rank] = constant * scale, ending * scale
    return work


@inlined
def _add(space: Workspace, state: int, chance: float, heaped: int, opened: int) -> tuple[int, int]:
    space.weight[state] += chance
    if space.listed[state]:
        return heaped, opened
    space.listed[state], rank = True, space.rank[state]
    if rank == _OPEN:
        space.ahead[unsigned(opened)] = state
        return heaped, opened + 1
    heap, place, one = space.heap, unsigned(heaped), unsigned(1)
    while place and heap[(place - one) >> one] > rank:
        heap[place], place = heap[(place - one) >> one], (place - one) >> one
    heap[place] = rank
    return heaped + 1, opened


@inlined
def _pop(heap: Indices, size: int) -> int:
    one = unsigned(1)
    last, place, child = unsigned(size) - one, unsigned(0), one
    lowest, moved = heap[0], heap[last]
    while child < last:
        if child + one < last and heap[child + one] < heap[child]:
            child += one
        if heap[child] >= moved:
            break
        heap[place], place, child = heap[child], child, child + child + one
    heap[place] = moved
    return unsigned(lowest)
