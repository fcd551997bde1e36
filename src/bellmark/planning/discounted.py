"""Solve a discounted problem, and prove the answer.

The guarantee: the optimal value of every state, and the value of the returned policy, lie between
the returned bounds, rounding included.

A method proposes values; one synchronous backup bounds the optimum to the same width in every
state (`span_bounds`). The loop stops when that width meets the tolerance. Where rounding stops it
first, or values differ too much in size for one width to serve, `refine` bounds each state apart.
"""

import numpy as np

from bellmark.arrays import Floats
from bellmark.planning.backup import Backup, Change
from bellmark.planning.certificate import (
    Certificate,
    pin_zeros,
    require_finite,
    smallest_value,
    span_bounds,
    uniform_certificate,
)
from bellmark.planning.methods import AIM, Greedy, Method, MethodFailed
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem
from bellmark.planning.refinement import refine
from bellmark.planning.team import Team
from bellmark.planning.tolerance import Tolerance

# Up to this size, a solve goes on past the tolerance to tell a tie from a close call.
MOST_WORK_FOR_TIES = 1_000_000


def solve_discounted(
    backup: Backup,
    method_type: type[Method],
    tolerance: Tolerance,
    monitor: Monitor,
    initial: Floats | None = None,
) -> tuple[Certificate, str | None]:
    """The certificate and, if it misses the tolerance, why."""
    problem, team, discount = backup.problem, backup.team, backup.problem.discount
    method = method_type(problem, monitor, not tolerance.atol, team)
    values = np.zeros(problem.state_count + 1) if initial is None else initial
    step = method.begin(values) if initial is None else "warm start"
    aim, stall, gain, failure = _Aim(tolerance, backup), _Stall(problem, team), 0.0, None

    while True:
        change = backup(values, watch=2 * aim.wanted)
        shift, half_width = span_bounds(change, discount)
        require_finite(change.error / problem.rounding + abs(shift) + half_width)
        monitor.record(half_width, change.switched, step)
        aim.update(change, shift, half_width)
        if monitor.iterations >= monitor.most:
            failure = monitor.exhausted
        stopped = failure is not None or stall.detected(change)

        if half_width <= aim.wanted or stopped:
            method.release()
            certificate, met = aim.certify(values, change, shift, half_width)
            if met or failure is not None:
                return certificate, None if met else failure
            if stopped:
                start = backup.values[:-1] + gain / (1 - discount)
                return refine(problem, certificate, start, tolerance, monitor, team)
            # Some values are too small to tell from 0 as yet.
            aim.wanted = half_width / 1000

        goal = max(2 * AIM * (aim.wanted * (1 - discount) - change.error), change.error / 4)
        residual = np.subtract(backup.values, values, out=backup.values)
        if gain:
            residual[:-1] -= gain
        greedy = Greedy(backup.choices, residual, change.high - change.low, change.switched, gain)
        try:
            step = method.advance(values, greedy, goal)
        except MethodFailed as reason:
            step, failure = "failed", str(reason)
        if not problem.can_end and team.any(problem.rounding * abs(values[0]) > goal / 8):
            gain += (1 - discount) * _recentre(values[:-1], team)


class _Aim:
    """The half width that the tolerance requires, and the narrower one wanted to rank actions."""

    def __init__(self, tolerance: Tolerance, backup: Backup) -> None:
        self.tolerance, self.backup = tolerance, backup
        self.required = self.wanted = tolerance.atol
        self._maybe_zero = 0
        self._is_small = backup.team.count(backup.problem.work) <= MOST_WORK_FOR_TIES
        self._one_step = 1 - backup.problem.discount
        # Values grow with the horizon, but the differences between actions do not.
        self._narrowing = min(1.0, 1000 * self._one_step) if tolerance.is_default else 1.0

    def update(self, change: Change, shift: float, half_width: float) -> None:
        backup, (atol, rtol, _) = self.backup, self.tolerance
        smallest, maybe_zero = smallest_value(backup.values, backup.choices, shift, half_width)
        smallest, self._maybe_zero = backup.team.least(smallest), backup.team.count(maybe_zero)
        self.required = atol + rtol * (smallest if smallest < np.inf else 0)
        close_call = change.closest / 2 < half_width <= self.required * self._narrowing
        if close_call and self._is_small:
            self._narrowing = self._one_step / 100
        self.wanted = self.required * self._narrowing

    def certify(
        self, values: Floats, change: Change, shift: float, half_width: float
    ) -> tuple[Certificate, bool]:
        """The bounds from the last backup, and whether they meet the tolerance."""
        backup, problem = self.backup, self.backup.problem
        if change.closest / 2 < half_width < self.required:
            # Ties go to the model's order, at a loss that the tolerance has room for.
            slack = min(2 * half_width, (self.required - half_width) * self._one_step)
            shift, half_width = span_bounds(backup(values, slack), problem.discount)
            half_width += slack
        certificate = uniform_certificate(backup.values, backup.choices, shift, half_width)
        zeros_proven = not self._maybe_zero or pin_zeros(problem, certificate, backup.team)
        return certificate, half_width <= (self.required if zeros_proven else self.tolerance.atol)


def _recentre(values: Floats, team: Team) -> float:
    """Take out a large part that all values share: it moves no bound, but it adds rounding."""
    lowest, highest = team.least(float(values.min())), team.most(float(values.max()))
    if abs(highest + lowest) <= 2 * (highest - lowest):
        return 0.0
    values -= (highest + lowest) / 2
    return (highest + lowest) / 2


class _Stall:
    """Tells when the residual has stopped shrinking."""

    def __init__(self, problem: Problem, team: Team) -> None:
        self.discount, self.state_count = problem.discount, team.count(problem.state_count)
        self.best, self.waited = np.inf, 0

    def detected(self, change: Change) -> bool:
        span = change.high - change.low
        self.best, self.waited = min(self.best, span), 0 if span < self.best else self.waited + 1
        may_be_rounding = span * (1 - self.discount) <= change.error
        patience = 20 if may_be_rounding else 1000 + self.state_count
        return span <= change.error or self.waited > patience
