"""Evaluate one policy after another, each by the cheapest means that has worked so far."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bellmark.arrays import Choices, Floats
from bellmark.planning.anderson import solve_in_place
from bellmark.planning.blocks import solve_by_blocks
from bellmark.planning.chain import Chain, Chains, Sweeps
from bellmark.planning.elimination import Band, solve_sparse
from bellmark.planning.krylov import Effort, Krylov
from bellmark.planning.ordering import Ordering, backward_order, flow_order, natural_order
from bellmark.planning.paths import solve_paths
from bellmark.planning.problem import Problem, is_deterministic
from bellmark.planning.sparse_elimination import SparseElimination
from bellmark.planning.team import ALONE, Team
from bellmark.planning.undiscounted.graph import Blocks, strong_components

# Sweeps that each leave more than this share of the error give way to a better method.
SLOWEST_RATE = 0.75
# A call from Python costs about as much as reading this many entries.
CALL_WORK = 4_000
# Elimination is one call, so it must be short enough for Ctrl-C.
MOST_BAND_WORK = 300_000_000
# With fewer entries a state than this, BiCGStab takes more memory than the model does, so a few
# rounds of a leaner method come first.
LEAN_ENTRIES, LEAN_ROUNDS = 12, 8
# BiCGStab gets short tries in the model's order and in the chain's own, then a long one.
SHORT_TRIES: tuple[tuple[Callable[[Chain], Ordering | None], Effort], ...] = (
    (natural_order, Effort(7, 0.0)),
    (partial(flow_order, likeliest_only=False), Effort(16, 0.0)),
    (natural_order, Effort(16, 0.0)),
)
LONG_TRY = Effort(1000, 0.6)
# Eliminating a map's states costs about this many iterations of BiCGStab.
ELIMINATION_ITERATIONS = 40


class Evaluator:
    """Solves x = rewards + discount * P x for the policy last posed.

    It tries sweeps while they converge quickly, then an exact method for single paths or a narrow
    band, sweeps by blocks and in place, and BiCGStab in ever better orders of the states. Sparse
    elimination takes over where BiCGStab fails, or has wasted as much as it costs to prepare.
    A means that has failed is not tried again.
    """

    def __init__(self, problem: Problem, team: Team = ALONE) -> None:
        self.problem, self.team, self._chains = problem, team, Chains(problem)
        # The cost of the last evaluation in entries read, and how it was done.
        self.work, self.description = 0, ""
        # The share of the error that a sweep left, once that proved too slow.
        self.slow_rate = 0.0
        self._short_tries = list(SHORT_TRIES)
        self._lean = problem.work < LEAN_ENTRIES * problem.state_count
        self._kept_order: Ordering | None = None
        self._flows, self._krylov_failed = True, False
        # What iterating is expected to cost, in sweeps.
        self._sweeps_expected = 20
        # What BiCGStab has cost beyond that many iterations a policy.
        self._regret = 0
        self.elimination = SparseElimination(problem)

    @cached_property
    def ordering(self) -> Ordering:
        return backward_order(self.problem)

    @cached_property
    def _blocks(self) -> Blocks | None:
        """Only where there is nothing to choose, so that they serve every chain."""
        pair_count = len(self.problem.reward)
        if pair_count > self.problem.state_count:
            return None
        return strong_components(self.problem, np.ones(pair_count, np.bool_))

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self.problem.state_count, self.team)

    def release(self) -> None:
        """Free BiCGStab's memory until it is next needed."""
        vars(self).pop("_krylov", None)

    def pose(
        self, choices: Choices, rewards: Floats, goal: float, discount: float | None = None
    ) -> None:
        """`goal` is the span wanted of the residual. `discount` replaces the problem's."""
        if discount is not None:
            self.problem = self._chains.problem = self.problem._replace(discount=discount)
        self._choices, self._rewards, self._goal = choices, rewards, goal
        self.chain = self._chains.of(choices)

    def solve(self) -> Floats:
        for means in self.by_sweeps, self.cheaply, self._by_long_try:
            if (values := means()) is not None:
                return values
        return self._as_last_resort()

    def _as_last_resort(self) -> Floats:
        self._did("sparse elimination", self._sweeps_expected * self.chain.work)
        return solve_sparse(self.chain, self._rewards)

    def by_sweeps(self) -> Floats | None:
        """None if they are too slow. A tiny chain is eliminated instead."""
        chain, goal = self.chain, self._goal
        if self.slow_rate:
            return None
        if chain.work < 2 * CALL_WORK and (values := self._by_elimination()) is not None:
            return values
        sweeps = Sweeps(chain, self._rewards, self.team)
        batch = 4 + min(12, 10 * CALL_WORK // self.team.count(chain.work))
        sweeps.run(batch, goal)
        while sweeps.span > goal:
            nearly_there = sweeps.span * sweeps.rate ** max(0, 12 - sweeps.count) <= goal
            if not (sweeps.rate < SLOWEST_RATE or nearly_there):
                # The other means make a copy of their own.
                self.slow_rate, self._chains = sweeps.rate, Chains(self.problem, for_sweeps=False)
                self.chain = self._chains.of(self._choices)
                return None
            sweeps.run(batch, goal)
        self._did(f"{sweeps.count} sweeps", sweeps.count * chain.work)
        return sweeps.extrapolated()

    def cheaply(self) -> Floats | None:
        """None unless the chain's own shape, or an order that it suggests, serves."""
        if is_deterministic(self.problem):
            self._did("following its paths", 10 * self.chain.work)
            return solve_paths(self.chain, self._rewards)
        values = self._by_elimination()
        each = self._sweeps_expected * self.chain.work
        # One slow evaluation is no sign that more will follow.
        if values is None and self.elimination.is_cheaper(each, self._regret - each, self.release):
            values = self.elimination.solve(self.chain, self._rewards)
            self._did("sparse elimination", self.elimination.work)
        if values is None and self._blocks:
            values = solve_by_blocks(self.chain, self._blocks, self._rewards, self._goal)
            self._did("sweeps of one block after another", 20 * self.chain.work)
            self._blocks = None if values is None else self._blocks
        if values is None and self._lean:
            values, rounds = solve_in_place(self.chain, self._rewards, self._goal, LEAN_ROUNDS)
            self._did(f"{2 * rounds} sweeps in place", 4 * rounds * self.chain.work)
            self._lean = values is not None
        while values is None and self._short_tries:
            kept, (order, effort) = self._kept_order, self._short_tries[0]
            ordering = kept or order(self.chain)
            values = None if ordering is None else self._by_krylov(ordering, effort)
            # An order that made short work of one policy is likely to suit the next.
            suited = values is not None and self._krylov.iterations <= 2
            self._kept_order = ordering if suited else None
            if values is None and kept is None:
                del self._short_tries[0]
        return values

    def _by_long_try(self) -> Floats | None:
        if self._krylov_failed:
            return None
        flow = flow_order(self.chain, likeliest_only=True) if self._flows else None
        self._flows = flow is not None
        values = self._by_krylov(flow or self.ordering, LONG_TRY)
        self._krylov_failed = values is None
        return values

    def _by_elimination(self) -> Floats | None:
        band = Band(self.chain)
        affordable = min(self._sweeps_expected * self.chain.work + 10 * CALL_WORK, MOST_BAND_WORK)
        if band.work > affordable or band.entries > max(self.problem.work // 2, 1_000_000):
            return None
        self._did("elimination", band.work)
        return band.solve(self._rewards)

    def _by_krylov(self, ordering: Ordering, effort: Effort) -> Floats | None:
        chain, rewards, krylov = self.chain, self._rewards, self._krylov
        values, converged = krylov.solve(chain, ordering, rewards, self._goal, effort)
        self._sweeps_expected = (5 + 3 * krylov.iterations) * (1 if converged else 3)
        self._regret += 3 * max(0, krylov.iterations - ELIMINATION_ITERATIONS) * chain.work
        self._did(f"{krylov.iterations} iterations of BiCGStab", self._sweeps_expected * chain.work)
        return values if converged else None

    def _did(self, means: str, work: int) -> None:
        self.description, self.work = f"policy evaluated by {means}", self.team.count(work)
