"""Solve a discounted problem, and prove the answer.

The guarantee: the optimal value of every state, and the value of the returned policy, lie between
the returned bounds, rounding included.

A method proposes values; one synchronous backup bounds the optimum to the same width in every
state (`span_bounds`). The loop stops when that width meets the tolerance. Where rounding stops it
first, or values differ too much in size for one width to serve, `refine` bounds each state apart.
"""

import math

import numpy as np

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.planning.backup import Backup, Change
from bellmark.planning.certificate import (
    Certificate,
    pin_zeros,
    smallest_value,
    span_bounds,
    uniform_certificate,
)
from bellmark.planning.methods import Greedy, Method, MethodFailed
from bellmark.planning.refinement import refine
from bellmark.planning.tolerance import Tolerance

# Up to this size, a solve goes on past the tolerance to tell a tie from a close call.
MOST_WORK_FOR_TIES = 1_000_000
ROUNDING_LIMIT = "That is the limit of float64 here. Allow more, in atol where a value is near 0."


def solve_discounted(
    method: Method, backup: Backup, tolerance: Tolerance, initial: Floats | None
) -> tuple[Certificate, str | None]:
    """The certificate and, if it misses the tolerance, why."""
    problem, monitor = method.problem, method.monitor
    discount = problem.discount
    values = np.zeros(problem.state_count + 1) if initial is None else initial
    step = method.begin(values) if initial is None else "warm start"
    stall = _Stall(discount, problem.state_count)
    wanted, narrowing, gain, failure = tolerance.atol, 1.0, 0.0, None
    if tolerance.is_default:
        # Values grow with the horizon, but the differences between actions do not.
        narrowing = min(1.0, 1000 * (1 - discount))

    while True:
        change = backup(values, watch=2 * wanted)
        shift, half_width = span_bounds(change, discount)
        if not math.isfinite(4 * (change.error / problem.rounding + abs(shift) + half_width)):
            raise ModelError("The values are too large for a float64. Scale the rewards down.")
        monitor.record(half_width, change.switched, step)
        smallest, maybe_zero = smallest_value(backup.values, backup.choices, shift, half_width)
        required = tolerance.atol + tolerance.rtol * (smallest if smallest < np.inf else 0)
        wanted = required * narrowing

        close_call = change.closest < 2 * half_width
        if (
            half_width <= wanted
            and close_call
            and narrowing >= 1
            and problem.work <= MOST_WORK_FOR_TIES
        ):
            narrowing = (1 - discount) / 100
            wanted = required * narrowing
        if monitor.iterations >= monitor.most:
            failure = f"It stopped at max_iterations={monitor.most}."
        finished = failure is not None or stall.detected(change)

        if half_width <= wanted or finished:
            if close_call and half_width < required:
                # Ties go to the model's order, at a loss that the tolerance has room for.
                slack = min(2 * half_width, (required - half_width) * (1 - discount))
                shift, half_width = _settle_ties(backup, values, slack)
            certificate = uniform_certificate(backup.values, backup.choices, shift, half_width)
            all_zero = not maybe_zero or pin_zeros(problem, certificate)
            if half_width <= (required if all_zero else tolerance.atol) or (
                finished and tolerance.admits(certificate.lower, certificate.upper)
            ):
                return certificate, None
            if failure is not None:
                return certificate, failure
            if finished:
                break
            # Some values are too small to tell from 0 as yet.
            wanted = half_width / 1000

        goal = max((wanted * (1 - discount) - change.error) * 1.8, change.error / 4)
        residual = np.subtract(backup.values, values, out=backup.values)
        if gain:
            residual[:-1] -= gain
        greedy = Greedy(backup.choices, residual, change.high - change.low, change.switched, gain)
        try:
            step = method.advance(values, greedy, goal)
        except MethodFailed as reason:
            step, failure = "failed", str(reason)
        if not problem.can_end and problem.rounding * abs(values[0]) > goal / 8:
            gain += (1 - discount) * _recentre(values[:-1])

    certificate = refine(problem, certificate, tolerance, monitor)
    if tolerance.is_default or tolerance.admits(certificate.lower, certificate.upper):
        return certificate, None
    return certificate, ROUNDING_LIMIT


def _settle_ties(backup: Backup, values: Floats, slack: float) -> tuple[float, float]:
    change = backup(values, slack)
    shift, half_width = span_bounds(change, backup.problem.discount)
    # With slack, the chosen action's value may lie that far under the backed-up one.
    return shift, half_width + slack


def _recentre(values: Floats) -> float:
    """Take out a large part that all values share: it moves no bound, but it adds rounding."""
    lowest, highest = float(values.min()), float(values.max())
    if abs(highest + lowest) <= 2 * (highest - lowest):
        return 0.0
    values -= (highest + lowest) / 2
    return (highest + lowest) / 2


class _Stall:
    """Tells when the residual has stopped shrinking."""

    def __init__(self, discount: float, state_count: int) -> None:
        self.discount, self.state_count = discount, state_count
        self.best, self.waited = np.inf, 0

    def detected(self, change: Change) -> bool:
        span = change.high - change.low
        self.best, self.waited = min(self.best, span), 0 if span < self.best else self.waited + 1
        may_be_rounding = span * (1 - self.discount) <= change.error
        patience = 20 if may_be_rounding else 1000 + self.state_count
        return span <= change.error or self.waited > patience
