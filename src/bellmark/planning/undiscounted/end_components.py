"""Where a policy can stay for ever, and where it must.

An end component is a set of states, with some of their pairs, that those pairs never leave and
within which they lead everywhere (de Alfaro). Every endless run ends up in one.
"""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Indices, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.problem import Problem, outcome_span, pairs
from bellmark.planning.undiscounted.graph import (
    CLOSED,
    Arrivals,
    Blocks,
    arrival_span,
    arrivals,
    first_pairs,
    search_from,
)

# After this many rounds, the model is likely a chain that sheds one small component a round.
PLAIN_ROUNDS = 4


class Components(NamedTuple):
    """The maximal end components."""

    # For each pair, whether it belongs to one.
    inside: Flags
    # For each state, one state that stands for its component; itself if it is in none.
    leader: Indices

    @classmethod
    def none(cls, problem: Problem) -> Components:
        count = problem.state_count
        return cls(np.zeros(len(problem.reward), np.bool_), np.arange(count, dtype=np.uint32))

    def members(self, problem: Problem) -> Flags:
        """For each state, whether it is in a component."""
        return first_pairs(problem, self.inside) >= 0

    def is_everything(self) -> bool:
        """Whether one component holds all states and pairs."""
        return bool(self.inside.all() and (self.leader == self.leader[0]).all())

    def spread(self, states: Flags) -> Flags:
        """These states, with all that share a component with one."""
        leaders = np.zeros(len(states), np.bool_)
        leaders[self.leader[states]] = True
        return leaders[self.leader]


class _Pruning(NamedTuple):
    inside: Flags
    mark: Indices
    # For each state, the number of its inside pairs that can lead elsewhere.
    moving: Indices
    # By leader: whether a block has lost a pair, and so may have come apart.
    changed: Flags
    # A stack of the states whose loss is yet to be followed up, and whether each is on it.
    losers: Indices
    listed: Flags


def end_components(problem: Problem, usable: Flags, blocks: Blocks) -> Components:
    """Drop the pairs that leave their block, and split the blocks, until none is dropped.

    `blocks` may be those of more pairs than the usable ones.
    """
    count = problem.state_count
    if not usable.any():
        return Components.none(problem)
    if len(blocks.starts) == 2 and not problem.can_end and usable.all():
        return Components(usable, np.zeros(count, np.uint32))
    moving, losers = np.zeros((2, count), np.uint32)
    changed, listed = np.ones(count, np.bool_), np.zeros(count, np.bool_)
    work = _Pruning(usable.copy(), blocks.mark.copy(), moving, changed, losers, listed)
    states, index, rounds = np.arange(count, dtype=np.uint32), None, 0
    while len(states):
        reach = max(0, rounds - PLAIN_ROUNDS) ** 2
        if lost := _drop_leaving(problem, work, states, reach > 0):
            index = index or arrivals(problem, work.inside)
            seen, near = np.zeros(count, np.bool_), np.empty(reach + 1, np.uint32)
            _follow_losses(problem, work, index, lost, seen, near)
        states = states[: _reopen(work, states)]
        search_from(problem, work.inside, states, work.mark)
        changed[:], rounds = False, rounds + 1
    return Components(work.inside, work.mark[:-1] - np.uint32(CLOSED))


@kernel
def _drop_leaving(problem: Problem, work: _Pruning, states: Indices, list_all: bool) -> int:
    """Lists the states that are stuck as a result, or all that lose a pair."""
    lost, inside, mark = 0, work.inside, work.mark
    for state in states:
        own, moving, loses = mark[state], 0, False
        for pair in pairs(problem, state):
            if inside[pair]:
                moves = False
                first, last = outcome_span(problem, pair)
                for outcome in range(first, last):
                    successor = problem.successor[outcome]
                    moves |= successor != state
                    if mark[successor] != own:
                        inside[pair], loses = False, True
                        break
                moving += moves and inside[pair]
        work.moving[state] = moving
        if loses:
            work.changed[own - CLOSED] = True
        if (moving == 0 or (loses and list_all)) and _has_company(problem, mark, state):
            work.losers[lost], work.listed[state], lost = state, True, lost + 1
    return lost


@inlined
def _has_company(problem: Problem, mark: Indices, state: int) -> bool:
    """Whether a state shares its block."""
    first = unsigned(problem.first_outcome[problem.first_pair[state]])
    for outcome in range(first, unsigned(problem.first_outcome[problem.first_pair[state + 1]])):
        successor = problem.successor[outcome]
        if mark[successor] == mark[state] and successor != state:
            return True
    return False


@kernel
def _follow_losses(
    problem: Problem, work: _Pruning, index: Arrivals, lost: int, seen: Flags, near: Indices
) -> None:
    """A pair that leads into a closed set from outside it lies on no cycle."""
    while lost:
        lost -= 1
        loser = work.losers[lost]
        work.listed[loser] = False
        size, closed = _explore(problem, work, loser, seen, near)
        for member in near[: size * closed]:
            begin, end = arrival_span(index, signed(member))
            for pair in index.pair[begin:end]:
                state = index.owner[pair]
                if work.inside[pair] and not seen[state]:
                    work.inside[pair], work.changed[work.mark[state] - CLOSED] = False, True
                    work.moving[state] -= 1
                    if not work.listed[state] and (len(near) > 1 or not work.moving[state]):
                        work.losers[lost], work.listed[state], lost = state, True, lost + 1
        for member in near[:size]:
            seen[member] = False


@inlined
def _explore(
    problem: Problem, work: _Pruning, origin: int, seen: Flags, near: Indices
) -> tuple[int, bool]:
    """List what a state leads to, as far as `near` has room. Says whether that is all."""
    near[0], seen[origin], size, done = origin, True, 1, 0
    while done < size and work.moving[origin]:
        for pair in pairs(problem, near[done]):
            if work.inside[pair]:
                first, last = outcome_span(problem, pair)
                for successor in problem.successor[first:last]:
                    if not seen[successor]:
                        if size == len(near):
                            return size, False
                        near[size], seen[successor], size = successor, True, size + 1
        done += 1
    return size, True


@kernel
def _reopen(work: _Pruning, states: Indices) -> int:
    """Keep, and unmark, the states whose block must be searched again."""
    kept = 0
    for state in states:
        if work.moving[state] == 0:
            work.mark[state] = CLOSED + state
        elif work.changed[work.mark[state] - CLOSED]:
            states[kept], work.mark[state], kept = state, 0, kept + 1
    return kept


def doomed_states(
    problem: Problem, usable: Flags, blocks: Blocks, havens: Flags, cycles: Components | None = None
) -> tuple[Flags, Flags]:
    """The states that cannot surely reach a haven or the end, and the pairs that avoid them.

    Either `blocks` are those of just the usable pairs, or `cycles` are their end components.
    """
    doomed = np.zeros(problem.state_count, np.bool_)
    if cycles is None and not _has_trap(problem, usable, blocks, havens):
        return doomed, usable
    cycles, index = cycles or end_components(problem, usable, blocks), arrivals(problem, usable)
    exits = np.bincount(cycles.leader[index.owner[usable & ~cycles.inside]], minlength=len(doomed))
    exits[cycles.leader[havens]] += 1
    safe, queue = usable.copy(), np.empty(len(doomed), np.uint32)
    _spread_doom(cycles, index, exits, queue, doomed, safe)
    return doomed, safe


@kernel
def _has_trap(problem: Problem, usable: Flags, blocks: Blocks, havens: Flags) -> bool:
    for block in range(len(blocks.starts) - 1):
        way_out = False
        for state in blocks.order[blocks.starts[block] : blocks.starts[block + 1]]:
            way_out = havens[state] or _leaves_block(problem, usable, blocks.mark, state)
            if way_out:
                break
        if not way_out:
            return True
    return False


@inlined
def _leaves_block(problem: Problem, usable: Flags, mark: Indices, state: int) -> bool:
    for pair in pairs(problem, state):
        if usable[pair]:
            first, last = outcome_span(problem, pair)
            for outcome in range(first, last):
                if mark[problem.successor[outcome]] != mark[state]:
                    return True
    return False


@kernel
def _spread_doom(
    cycles: Components,
    index: Arrivals,
    exits: np.ndarray[tuple[int], np.dtype[np.intp]],
    queue: Indices,
    doomed: Flags,
    safe: Flags,
) -> None:
    """A component, or a state in none, is doomed once it has no safe exit."""
    done = found = 0
    for state in range(len(doomed)):
        if exits[cycles.leader[state]] == 0:
            doomed[state], queue[found], found = True, state, found + 1
    while done < found:
        begin, end = arrival_span(index, signed(queue[done]))
        for pair in index.pair[begin:end]:
            if safe[pair]:
                state, safe[pair] = index.owner[pair], False
                exits[cycles.leader[state]] -= not cycles.inside[pair]
                if exits[cycles.leader[state]] == 0 and not doomed[state]:
                    doomed[state], queue[found], found = True, state, found + 1
        done += 1
