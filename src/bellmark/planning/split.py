"""Policy iteration and `auto` for a team, with the means that need no sight of the whole model.

Sweeps and BiCGStab run over all members at once. Orders of the states, BiCGStab's preconditioner
and backups in place are each member's own.
"""

from functools import cached_property

import numpy as np

from bellmark.arrays import Floats, Indices, frozen
from bellmark.planning.auto import Auto
from bellmark.planning.chain import Chain, Sweeps
from bellmark.planning.evaluator import LONG_TRY, Evaluator
from bellmark.planning.krylov import Effort
from bellmark.planning.methods import Greedy, PolicyIteration
from bellmark.planning.ordering import Ordering, backward_order, flow_order, natural_order
from bellmark.planning.problem import Problem

SHORT_TRY = Effort(16, 0.0)
# The last resort makes this many before the next backup.
MOST_SWEEPS = 2000


class SplitEvaluator(Evaluator):
    _natural_serves = True

    @cached_property
    def inner(self) -> Problem:
        """The member's own problem, in which a move to another's state ends."""
        return self.problem._replace(successor=_own(self.problem, self.problem.state_count))

    @cached_property
    def ordering(self) -> Ordering:
        return backward_order(self.inner)

    def cheaply(self) -> Floats | None:
        if not self._natural_serves:
            return None
        values = self._by_krylov(natural_order(self.chain), SHORT_TRY)
        self._natural_serves = values is not None
        return values

    def _by_long_try(self) -> Floats | None:
        chain, flow = self.chain, None
        if self._flows:
            inner = chain._replace(successor=_own(chain, len(chain.first)))
            flow = flow_order(inner, likeliest_only=True)
        self._flows = flow is not None
        return self._by_krylov(flow or self.ordering, LONG_TRY)

    def _by_elimination(self) -> None:
        return None

    def _as_last_resort(self) -> Floats:
        sweeps = Sweeps(self.chain, self._rewards, self.team)
        sweeps.run(MOST_SWEEPS, self._goal)
        self._did(f"{sweeps.count} sweeps", sweeps.count * self.chain.work)
        return sweeps.extrapolated()


def _own(rows: Problem | Chain, count: int) -> Indices:
    return frozen(np.minimum(rows.successor, np.uint32(count)))


class SplitPolicyIteration(PolicyIteration):
    @cached_property
    def evaluator(self) -> SplitEvaluator:
        return SplitEvaluator(self.problem, self.team)


class SplitAuto(SplitPolicyIteration, Auto):
    def begin(self, values: Floats) -> str:
        return "start"

    def _sweep_both_ways(self, values: Floats) -> None:
        read = self.team.around(values)
        super()._sweep_both_ways(read)
        values[:] = read[: len(values)]

    def _try_outwards(self, values: Floats, greedy: Greedy, goal: float) -> str | None:
        return None
