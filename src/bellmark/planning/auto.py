"""The default method: inexact policy iteration that watches its progress and changes its means.

Each policy is evaluated more tightly as fewer states change their action. Policy iteration is weak
where good news must travel far, one state an iteration, as in a maze. Backups in place carry it
the whole way, so they are tried when the residual stops falling or the chain does not mix.
"""

import numpy as np

from bellmark.arrays import Floats
from bellmark.planning.evaluator import CALL_WORK
from bellmark.planning.gauss_seidel import sweep_both_ways, sweep_in_windows
from bellmark.planning.methods import Greedy, PolicyIteration
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem
from bellmark.planning.small import head_start
from bellmark.planning.team import ALONE, Team

# Ordering the states and sweeping them costs about this many passes over the model.
ORDERING_PASSES = 12
# With fewer layers than this in the backward search, nothing has far to travel.
FEWEST_LAYERS = 24

IN_PLACE = "backups in place"
OUTWARDS = "backups in place, outwards from the best rewards"


class Auto(PolicyIteration):
    # Whether to sweep outwards at once, rather than when other means prove slow.
    eager = False
    _best_span = _last_span = np.inf
    # Iterations in all, those since the best span, and the entries read.
    _steps = _setbacks = _spent = 0
    _last_step = ""
    _outwards_untried, _in_place_harms = True, False

    def __init__(
        self, problem: Problem, monitor: Monitor, relative: bool, team: Team = ALONE
    ) -> None:
        super().__init__(problem, monitor, relative, team)
        # Of the whole model, so that all members of a team decide alike.
        self._states, self._work = team.count(problem.state_count), team.count(problem.work)

    def begin(self, values: Floats) -> str:
        return head_start(self.problem, values) or super().begin(values)

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        progress = greedy.span / self._last_span
        self._steps += 1
        self._setbacks = 0 if greedy.span < self._best_span else self._setbacks + 1
        self._best_span, self._last_span = min(self._best_span, greedy.span), greedy.span
        self._spent += self.evaluator.work + 2 * self._states + 10 * CALL_WORK
        self._last_step = self._in_place(values, greedy, goal, progress) or self._evaluate(
            values, greedy, goal
        )
        return self._last_step

    def _in_place(self, values: Floats, greedy: Greedy, goal: float, progress: float) -> str | None:
        """Back up in place, if the last step's `progress` calls for that."""
        problem = self.problem
        if self._last_step == OUTWARDS:
            return self._outwards(values, greedy, goal) if progress < 0.01 else None
        overdue = self.eager or (self._steps > 10 and self._spent > ORDERING_PASSES * self._work)
        if overdue and (step := self._try_outwards(values, greedy, goal)):
            return step
        # Near a discount of 1, backups in place can undo each evaluation's work for ever.
        self._in_place_harms |= self._setbacks > 16 or (
            self._last_step == IN_PLACE and progress > 10
        )
        if self._in_place_harms or self._last_step == IN_PLACE:
            return None
        if progress < 0.5 or 2 * self._work > self.evaluator.work:
            return None
        level = greedy.gain / (1 - problem.discount)
        values[:-1] += level
        self._sweep_both_ways(values)
        values[:-1] -= level
        return IN_PLACE

    def _sweep_both_ways(self, values: Floats) -> None:
        sweep_both_ways(self.problem, values)

    def _evaluate(self, values: Floats, greedy: Greedy, goal: float) -> str:
        """Evaluate the greedy policy, unless the attempt shows the model to be like a maze."""
        problem, evaluator = self.problem, self.evaluator
        cut = 0.0
        if self.team.count(len(problem.reward)) > self._states:
            cut = min(0.1, 4 * greedy.switched / self._states)
        # Inexact policy iteration can cycle, so setbacks push it towards the exact kind.
        allowed = cut * self._best_span * 0.5 ** max(0, self._setbacks - 4)
        evaluator.pose(greedy.choices, greedy.residual, greedy.reachable(max(goal / 2, allowed)))

        correction = evaluator.by_sweeps()
        if correction is None:
            unmixed = evaluator.slow_rate > 0.99 * problem.discount
            affordable = ORDERING_PASSES * self._work < 100 * self.team.count(evaluator.chain.work)
            if unmixed and affordable and (step := self._try_outwards(values, greedy, goal)):
                return step
            correction = evaluator.cheaply()
        if correction is None and (step := self._try_outwards(values, greedy, goal)):
            return step
        values += evaluator.solve() if correction is None else correction
        return evaluator.description

    def _try_outwards(self, values: Floats, greedy: Greedy, goal: float) -> str | None:
        if self._outwards_untried and len(self.evaluator.ordering.layers) > FEWEST_LAYERS:
            return self._outwards(values, greedy, goal)
        return None

    def _outwards(self, values: Floats, greedy: Greedy, goal: float) -> str | None:
        afresh, self._outwards_untried = self._outwards_untried, False
        level = greedy.gain / (1 - self.problem.discount)
        swept = np.append(values[:-1] + level, 0)
        goal = 0.0 if self.relative else goal / 4
        if not sweep_in_windows(self.problem, self.evaluator.ordering, swept, goal, afresh):
            return None
        values[:-1] = swept[:-1] - level
        return OUTWARDS
