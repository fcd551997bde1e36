"""Propose the values of a problem in which it pays to end, one block after another.

A state on no cycle takes one backup. A small block gets policy iteration without leaving compiled
code. Any other is copied out for the methods that suit large models.
"""

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Floats, Indices, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.evaluator import SLOWEST_RATE
from bellmark.planning.gauss_seidel import window
from bellmark.planning.problem import Problem, outcome_span, pairs
from bellmark.planning.undiscounted.iteration import Exact, Search, Target, iterate
from bellmark.planning.undiscounted.quotient import Quotient
from bellmark.planning.undiscounted.state_elimination import Workspace, eliminate_block
from bellmark.threads import LARGEST_SHARE

# A block with more entries than this is large; with few states, it may have ten times as many.
MOST_ENTRIES, FEW_STATES = 400_000, 4_000
MOST_ROUNDS = 60
# Sweeps that leave less than this share of the change beat elimination, except on a tiny block.
QUICK_RATE, TINY_ENTRIES = 0.15, 2_000


class Blockwise:
    def __init__(self, reduced: Quotient, search: Search) -> None:
        self.reduced, self._search = reduced, search.automatic
        largest = min(int(np.diff(reduced.starts).max()), MOST_ENTRIES)
        self._space = Workspace.of(largest, 8 * largest + 60_000)
        self._hard: dict[int, Exact] = {}
        self._choices = reduced.problem.first_pair[:-1].astype(np.int32)

    def settle(self, problem: Problem, values: Floats, target: Target) -> None:
        """Move the values to the target. `problem` is the quotient's, with any rewards."""
        starts, block, rank = self.reduced.starts, 0, None
        while block < len(starts) - 1:
            block, is_hard = _settle_blocks(
                block, starts, problem, target, values, self._choices, self._space
            )
            if is_hard:
                start, stop = int(starts[block]), int(starts[block + 1])
                # The model's own order tends to keep neighbours together.
                nodes = (start + np.argsort(self.reduced.leader[start:stop])).astype(np.uint32)
                rank = np.arange(len(values), dtype=np.uint32) if rank is None else rank
                rank[nodes] = np.arange(start, stop)
                part, local = window(problem, nodes, rank, len(nodes), values)
                aim = target._replace(atol=target.atol[nodes])
                self._hard[block] = exact = self._hard.get(block) or Exact(part)
                iterate(part, self._search, local, aim, exact)
                values[nodes], block = local[:-1], block + 1


@kernel
def _settle_blocks(
    first_block: int,
    starts: Indices,
    problem: Problem,
    target: Target,
    values: Floats,
    choices: Choices,
    space: Workspace,
) -> tuple[int, bool]:
    """Gives the block to go on from, and whether it stopped because that one is hard."""
    work = 0
    for block in range(first_block, len(starts) - 1):
        start, stop = signed(starts[block]), signed(starts[block + 1])
        if stop == start + 1:
            best = -np.inf
            for pair in pairs(problem, start):
                best = max(best, _value_on_leaving(problem, unsigned(start), pair, values))
            values[start] = best
            continue
        entries = signed(problem.first_outcome[problem.first_pair[stop]])
        entries -= problem.first_outcome[problem.first_pair[start]]
        is_large = entries > MOST_ENTRIES * (10 if stop - start <= FEW_STATES else 1)
        if work > LARGEST_SHARE or is_large:
            return block, is_large
        if not _iterate(start, stop, problem, target, values, choices, space, entries):
            values[start:stop] = 0.0
            return block, True
        work += 20 * entries
    return len(starts) - 1, False


@kernel
def _iterate(
    start: int,
    stop: int,
    problem: Problem,
    target: Target,
    values: Floats,
    choices: Choices,
    space: Workspace,
    entries: int,
) -> bool:
    """Sweep while that is quick, and otherwise eliminate between sweeps. Says if it settled."""
    exact, affordable, slow, before = False, True, entries < TINY_ENTRIES, np.inf
    for done in range(MOST_ROUNDS):
        moved, switched, change = _improve(start, stop, problem, target, values, choices)
        if not moved or (exact and not switched):
            return True
        exact, rate, before = False, change / before, change
        if not affordable and rate > SLOWEST_RATE:
            return False
        slow |= rate > QUICK_RATE
        if affordable and slow and done % 2:
            budget = 20 * entries + 2_000_000
            exact = affordable = eliminate_block(
                start, stop, problem, choices, values, space, budget
            )
    return False


@kernel
def _improve(
    start: int, stop: int, problem: Problem, target: Target, values: Floats, choices: Choices
) -> tuple[bool, bool, float]:
    """A sweep in place: whether a value moved too far, whether a choice changed, and all change."""
    moved, switched, change = False, False, 0.0
    for state in range(unsigned(start), unsigned(stop)):
        best = held = -np.inf
        chosen = incumbent = unsigned(choices[state])
        for pair in pairs(problem, state):
            value = _value_on_leaving(problem, state, pair, values)
            if pair == incumbent:
                held = value
            if value > best:
                best, chosen = value, pair
        size, step = abs(best) + abs(problem.reward[chosen]), abs(best - values[state])
        if best - held > target.atol[state] + 16 * ROUNDING * size:
            choices[state], switched = chosen, True
        moved |= not step <= target.atol[state] + target.rtol * size
        values[state], change = best, change + step
    return moved, switched, change


@inlined
def _value_on_leaving(problem: Problem, state: int, pair: int, values: Floats) -> float:
    """The value of repeating an action until it leaves the state, as each in a quotient does."""
    total, leaving = problem.reward[pair], 0.0
    outcome, last = outcome_span(problem, pair)
    while outcome < last:
        successor, chance = problem.successor[outcome], problem.probability[outcome]
        if successor != state:
            total, leaving = total + chance * values[successor], leaving + chance
        outcome += unsigned(1)
    return float(total / leaving)
