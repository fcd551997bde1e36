"""The default method: inexact policy iteration that watches its progress and changes its means."""

import os
import numpy as np

from bellmark.arrays import Floats
from bellmark.planning.evaluator import CALL_WORK
from bellmark.planning.gauss_seidel import sweep, sweep_in_windows
from bellmark.planning.methods import Greedy, PolicyIteration
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem

# Ordering the states and sweeping them once costs about this many passes over the model.
ORDERING_PASSES = 10
LOOSEST = float(os.environ.get("LO", 0.1))
FACTOR = float(os.environ.get("FA", 1))


class Auto(PolicyIteration):
    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        super().__init__(problem, monitor)
        self._best_span = np.inf
        self._setbacks = 0
        self._swept_from: float | None = None
        self._windows_help = True
        self._steps = 0

    def begin(self, values: Floats) -> str:
        problem = self.problem
        if problem.work > 5 * CALL_WORK or len(problem.successor) > 3 * len(problem.reward):
            return "start"
        worst = problem.reward.min() if problem.sign > 0 else -problem.reward.max()
        if worst < 0:
            values[:-1] = max(float(worst) / (1 - problem.discount), -1e300)
        sweep(problem, values, 12, 0.0, True)
        return "sweeps in place"

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        problem = self.problem
        self._steps += 1
        if greedy.span < self._best_span:
            self._best_span, self._setbacks = greedy.span, 0
        else:
            self._setbacks += 1
        if self._windows_help and self._try_windows(values, greedy, goal):
            return "sweeps in place, outwards from the best rewards"
        share = greedy.switched / problem.state_count
        cut = min(LOOSEST, FACTOR * share) * 0.5 ** max(0, self._setbacks - 4)
        if len(problem.reward) <= problem.state_count:
            cut = 0
        return self.evaluate(values, greedy, max(goal / 2, cut * greedy.span))

    def _try_windows(self, values, greedy, goal):
        problem = self.problem
        fresh = self._swept_from is None
        if fresh:
            if self.evaluator._ordering is None and (
                self._steps < 8
                or self.evaluator.spent + self._steps * (problem.state_count + 4 * CALL_WORK)
                < ORDERING_PASSES * problem.work
            ):
                return False
        elif greedy.span > self._swept_from / 10:
            self._windows_help = False
            return False
        ordering = self.evaluator.ordering()
        swept = values.copy()
        if len(ordering.layers) < 24 or not sweep_in_windows(
            problem, ordering, swept, goal / 4, fresh
        ):
            self._windows_help = False
            return False
        values[:] = swept
        self._swept_from = np.inf if fresh else greedy.span
        return True
