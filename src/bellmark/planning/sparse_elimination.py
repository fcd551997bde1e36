"""Exact evaluation of one policy after another, in an order of the states that fills in little.

On a map of n cells that takes about n^1.5 steps, where elimination in the band takes n^2. As there,
nothing is subtracted, so a policy that takes very long loses no digits.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import scipy.sparse
lazy import scipy.sparse.csgraph
lazy import scipy.sparse.linalg

from bellmark.arrays import Floats, Indices, signed, unsigned
from bellmark.jit import kernel
from bellmark.planning.chain import Chain
from bellmark.planning.elimination import LEAK
from bellmark.planning.problem import Problem

# Ctrl-C waits for one call, which eliminates this many states.
BATCH = 20_000
# A model whose price is higher would take gigabytes.
HIGHEST_PRICE = 5_000_000_000


class _Pattern(NamedTuple):
    """Where any policy's chain can have entries, fill included. Rows and columns are ranks."""

    order: Indices
    rank: Indices
    first_earlier: Indices
    earlier: Indices
    first_later: Indices
    later: Indices


class _Rows(NamedTuple):
    """Row k is worth `constant[k]`, plus its chances times the values of later rows."""

    first: Indices
    column: Indices
    chance: Floats
    constant: Floats
    ending: Floats


class SparseElimination:
    """For the chains of one problem, with any rewards and discount. Costs are in entries read."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        # Of the last evaluation; 0 before the first.
        self.work = 0

    def is_cheaper(
        self, each: float, in_all: float, make_room: Callable[[], None] = lambda: None
    ) -> bool:
        """Than a means that costs `each` for a policy, and `in_all` for as many as are likely."""
        if self.work:
            return self.work < each
        # Even the prices take some finding.
        if in_all < 200 * self._problem.work:
            return False
        if "_prices" not in vars(self):
            make_room()
        pattern, evaluation = self._prices
        return pattern < min(in_all, HIGHEST_PRICE) and evaluation < each

    @cached_property
    def _prices(self) -> tuple[float, float]:
        """Of the pattern and of a policy. Both grow as the cube of the widest front of a search."""
        graph = _graph_of(self._problem)
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
        rank = np.argsort(order)
        joins = np.minimum.reduceat(rank[graph.indices], graph.indptr[:-1])
        front = float(np.cumsum(np.bincount(joins, minlength=len(rank)) - 1).max())
        return 500 * graph.nnz + 6 * front**3, 60 * graph.nnz + 12 * front**3

    @cached_property
    def _room(self) -> tuple[_Pattern, _Rows]:
        pattern = _pattern_of(_graph_of(self._problem))
        count, room = self._problem.state_count, len(pattern.later)
        first, column = np.zeros(count + 1, np.uint32), np.empty(room, np.uint32)
        return pattern, _Rows(first, column, np.empty(room), np.empty(count), np.empty(count))

    def solve(self, chain: Chain, rewards: Floats) -> Floats:
        """The values x = rewards + discount * P x."""
        (pattern, rows), count, row = self._room, len(chain.first), np.zeros(len(rewards))
        self.work = 5 * len(pattern.later) + chain.work
        for start in range(0, count, BATCH):
            stop = min(start + BATCH, count)
            self.work += _eliminate(start, stop, chain, rewards, pattern, rows, row) // 2
        _substitute_back(rows, row)
        return row[pattern.rank]


def _graph_of(problem: Problem) -> scipy.sparse.csr_array:
    """Links each state with itself, and with all that it may follow or precede."""
    count, starts = problem.state_count, problem.first_outcome[problem.first_pair]
    index = scipy.sparse.get_index_dtype(maxval=max(len(problem.successor), count + 1))
    columns, starts = problem.successor.astype(index), starts.astype(index)
    moves = np.ones(len(columns), np.bool_), columns, starts
    graph = scipy.sparse.csr_array(moves, (count, count + 1))
    # Actions mostly lead to the same states, and each step from here on makes a copy.
    graph.sum_duplicates()
    graph = graph[:, :count]
    return graph + graph.T + scipy.sparse.eye_array(count, dtype=np.bool_)


def _pattern_of(graph: scipy.sparse.csr_array) -> _Pattern:
    """SuperLU finds the order and the fill. In a Laplacian, no entry cancels."""
    laplacian = scipy.sparse.diags_array(graph.sum(1) + 1e-9) - graph
    factors = scipy.sparse.linalg.splu(
        laplacian.tocsc(), "MMD_AT_PLUS_A", 0, relax=1, options={"SymmetricMode": True}
    )
    later = scipy.sparse.triu(factors.U, 1, "csr")
    earlier = later.T.tocsr()
    rank = np.append(factors.perm_c, graph.shape[0])
    arrays = np.argsort(rank), rank, earlier.indptr, earlier.indices, later.indptr, later.indices
    return _Pattern(*(array.astype(np.uint32) for array in arrays))


@kernel
def _eliminate(
    start: int,
    stop: int,
    chain: Chain,
    rewards: Floats,
    pattern: _Pattern,
    rows: _Rows,
    row: Floats,
) -> int:
    """Gives the multiplications done. `row` is all zeros, before and after."""
    end, one, done = len(chain.first), unsigned(1), 0
    for here in range(unsigned(start), unsigned(stop)):
        state = pattern.order[here]
        for outcome in range(chain.first[state], chain.last[state]):
            chance = chain.discount * chain.probability[outcome]
            row[pattern.rank[chain.successor[outcome]]] += chance
        leak = 1 - chain.discount + LEAK if chain.last[state] > chain.first[state] else 1.0
        constant, ending = rewards[state], row[end] + leak
        for place in range(pattern.first_earlier[here], pattern.first_earlier[here + one]):
            other = unsigned(pattern.earlier[place])
            weight = row[other]
            if weight != 0:
                row[other] = 0.0
                constant += weight * rows.constant[other]
                ending += weight * rows.ending[other]
                first, last = unsigned(rows.first[other]), unsigned(rows.first[other + one])
                for entry in range(first, last):
                    row[rows.column[entry]] += weight * rows.chance[entry]
                done += signed(last - first)
        row[here] = row[end] = 0.0
        leaving, last = ending, unsigned(rows.first[here])
        for place in range(pattern.first_later[here], pattern.first_later[here + one]):
            later = pattern.later[place]
            chance, row[later] = row[later], 0.0
            if chance != 0:
                rows.column[last], rows.chance[last] = later, chance
                leaving, last = leaving + chance, last + one
        scale, rows.first[here + one] = 1 / leaving, last
        rows.constant[here], rows.ending[here] = constant * scale, ending * scale
        for entry in range(unsigned(rows.first[here]), last):
            rows.chance[entry] *= scale
    return done


@kernel
def _substitute_back(rows: _Rows, values: Floats) -> None:
    for here in range(len(rows.constant) - 1, -1, -1):
        total = rows.constant[here]
        for entry in range(unsigned(rows.first[here]), unsigned(rows.first[here + 1])):
            total += rows.chance[entry] * values[rows.column[entry]]
        values[here] = total
