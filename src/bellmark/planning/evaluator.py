"""Evaluate one policy after another, each by the cheapest means that has worked so far."""

import math
import os

from bellmark.arrays import Choices, Floats
from bellmark.planning.chain import Chain, Sweeps, chain_of
from bellmark.planning.elimination import Band, solve_sparse
from bellmark.planning.krylov import Krylov
from bellmark.planning.ordering import Ordering, backward_order, natural_order
from bellmark.planning.problem import Problem

# Sweeps that each leave more than this share of the error give way to a better method.
SLOWEST_RATE = 0.75
# A call from Python costs about as much as reading this many entries.
CALL_WORK = 4_000
# Elimination is one call, so it must be short enough for Ctrl-C.
MOST_BAND_WORK = 300_000_000
# Iterations of BiCGStab before the states are reordered, and before it is given up.
UNORDERED_ITERATIONS, MOST_ITERATIONS = 12, 1000


class Evaluator:
    """Sweeps while they converge quickly; then elimination in a narrow band, or BiCGStab."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # The entries read so far, by which `Auto` judges what else is worth trying.
        self.spent = 0
        self.means = ""
        self._ordering: Ordering | None = None
        self._krylov: Krylov | None = None
        self._sweeps_suffice = True
        self._krylov_suffices = True
        # What an iterative evaluation is expected to cost, in sweeps.
        self._sweeps_expected = 20

    def ordering(self) -> Ordering:
        """The backward order of the states, which BiCGStab uses from now on too."""
        if self._ordering is None:
            self._krylov = None
            self._ordering = backward_order(self.problem)
        return self._ordering

    def __call__(self, choices: Choices, rewards: Floats, goal: float) -> Floats:
        """The values x = rewards + discount * P x, to a residual whose span is about `goal`.

        Where no episode ends, they may be off by a constant, which no policy or bound depends on.
        """
        chain = chain_of(self.problem, choices)
        if self._sweeps_suffice:
            if (
                chain.work < 5 * CALL_WORK
                and (values := self._eliminate(chain, rewards)) is not None
            ):
                return values
            if (values := self._sweep(chain, rewards, goal)) is not None:
                return values
            self._sweeps_suffice, self._sweeps_expected = False, 30
        if (values := self._eliminate(chain, rewards)) is not None:
            return values
        if self._krylov_suffices and (values := self._iterate(chain, rewards, goal)) is not None:
            return values
        self._krylov_suffices, self._sweeps_expected = False, MOST_ITERATIONS
        self.means = "sparse elimination"
        return solve_sparse(chain, rewards)

    def _sweep(self, chain: Chain, rewards: Floats, goal: float) -> Floats | None:
        sweeps = Sweeps(chain, rewards)
        batch = 4 + min(12, 10 * CALL_WORK // chain.work)
        sweeps.run(batch, goal)
        while sweeps.span > goal and (
            sweeps.rate < SLOWEST_RATE
            or (sweeps.rate < 1 and math.log(goal / sweeps.span, sweeps.rate) < 16 > sweeps.count)
        ):
            sweeps.run(batch, goal)
        self.spent += sweeps.count * chain.work
        self.means = f"{sweeps.count} sweeps"
        return sweeps.values if sweeps.span <= goal else None

    def _eliminate(self, chain: Chain, rewards: Floats) -> Floats | None:
        band = Band(chain)
        affordable = min(self._sweeps_expected * chain.work + 10 * CALL_WORK, MOST_BAND_WORK)
        if band.work > affordable or band.entries > max(self.problem.work // 2, 1_000_000):
            return None
        self.spent += band.work
        self.means = "elimination"
        return band.solve(rewards)

    def _iterate(self, chain: Chain, rewards: Floats, goal: float) -> Floats | None:
        if not chain.can_end:
            rewards = rewards - rewards[:-1].min()
        while True:
            ordered = self._ordering is not None
            if self._krylov is None:
                self._krylov = Krylov(self._ordering or natural_order(len(chain.first)))
            most = MOST_ITERATIONS if ordered else UNORDERED_ITERATIONS
            values, converged = self._krylov.solve(chain, rewards, goal, most)
            self._sweeps_expected = 6 + 4 * self._krylov.iterations
            self.spent += self._sweeps_expected * chain.work
            self.means = f"{self._krylov.iterations} iterations of BiCGStab"
            if converged:
                return values
            if ordered:
                return None
            self.ordering()
