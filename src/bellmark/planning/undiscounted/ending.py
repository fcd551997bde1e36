"""Solve a problem in which every endless run loses without bound, and prove the answer.

Values are proposed, and a radius e around them is verified as in refinement.py, with a discount
of 1. The inequalities are strict, so they also prove that the policy ends. The least radius is
itself the value of such a problem, whose rewards are the errors; it is found by the same means.
"""

from collections.abc import Iterator

import numpy as np

from bellmark.arrays import ROUNDING, Floats
from bellmark.planning.auto import Auto
from bellmark.planning.certificate import Certificate, require_finite
from bellmark.planning.methods import MethodFailed
from bellmark.planning.problem import Problem
from bellmark.planning.refinement import NEGLIGIBLE, Advantages, advantages, certify, error_problem
from bellmark.planning.tolerance import DEFAULT_RTOL, ROUNDING_LIMIT
from bellmark.planning.undiscounted.answer import may_attain
from bellmark.planning.undiscounted.blockwise import Blockwise
from bellmark.planning.undiscounted.end_components import end_components
from bellmark.planning.undiscounted.graph import pair_flags, strong_components
from bellmark.planning.undiscounted.iteration import Search, Target, iterate
from bellmark.planning.undiscounted.quotient import Quotient

# Each stage after the first solves for the error of those before.
STAGES = 3


def solve_ending(
    reduced: Quotient, search: Search, values: Floats
) -> tuple[Certificate, str | None]:
    """The certificate, working from `values`, and why it misses the tolerance if it does."""
    problem, tolerance = reduced.problem, search.tolerance
    unknown, first = np.full(len(values) - 1, np.inf), problem.first_pair[:-1].astype(np.int32)
    best = Certificate(values[:-1], -unknown, unknown, first)
    if not len(unknown):
        return best, None
    solver = Blockwise(reduced, search)
    try:
        for certificate in _certificates(solver, search, values):
            if tolerance.admits(certificate.lower, certificate.upper):
                return certificate, None
            if _blur(certificate) <= _blur(best):
                best = certificate
        if tolerance.is_default and _only_cancels(solver, best):
            return best, None
    except MethodFailed as reason:
        return best, str(reason)
    return best, ROUNDING_LIMIT


def _blur(certificate: Certificate) -> float:
    return float(np.sum(np.log(certificate.upper - certificate.lower + NEGLIGIBLE)))


def _certificates(solver: Blockwise, search: Search, values: Floats) -> Iterator[Certificate]:
    whole = problem = solver.reduced.problem
    monitor, count = search.monitor, problem.state_count
    target = Target(np.full(count, 1e-4 * search.tolerance.atol + NEGLIGIBLE), search.closeness)
    total, drift = values, np.zeros(count + 1)
    for stage in range(STAGES):
        if monitor.iterations >= monitor.most:
            raise MethodFailed(monitor.exhausted)
        if stage or search.method is Auto:
            solver.settle(problem, values, target)
        else:
            iterate(problem, search, values, target)
        size = np.abs(values)
        require_finite(size.max())
        if stage:
            total, drift = total + values, drift + ROUNDING * np.abs(total)
        # A tie may hide a cycle that costs next to nothing, so the last stage allows for none.
        slack = (stage < STAGES - 1) * 16 * problem.rounding * size
        if stage == 1:
            slack[:-1] += target.atol
        found = advantages(problem, values, slack)
        if stage == 0 and (guess := _guess_radius(problem, size, found)) is not None:
            certificate = certify(whole, total, guess, found)
            yield from _recorded(certificate, search, "bounds in proportion to the values")
        for radius in _radii(solver, problem, found, target, stage):
            if stage < STAGES - 1 and not radius.max() < 0.01 * np.abs(total).max():
                break
            if certificate := certify(whole, total, radius, found, drift if stage else None):
                yield from _recorded(certificate, search, "bounds solved for, block by block")
                break
        problem, values = whole.with_rewards(found.amount, found.error), np.zeros(count + 1)
        floor = found.error[found.choices] * (stage == 0)
        target = Target(floor + NEGLIGIBLE, search.closeness)


def _recorded(certificate: Certificate | None, search: Search, how: str) -> Iterator[Certificate]:
    if certificate:
        search.monitor.record(float((certificate.upper - certificate.lower).max()) / 2, 0, how)
        yield certificate


def _guess_radius(problem: Problem, size: Floats, found: Advantages) -> Floats | None:
    """Where every step costs something, or pays something, errors add up as the values do."""
    paid = problem.reward[found.choices]
    if not (paid.min() > 0 or paid.max() < 0):
        return None
    errors = np.abs(found.amount[found.choices]) + found.error[found.choices]
    return 2 * min(1.0, float((errors / np.abs(paid)).max())) * size


def _radii(
    solver: Blockwise, problem: Problem, found: Advantages, target: Target, stage: int
) -> Iterator[Floats]:
    """Each is solved for with a margin on the errors, which leaves room for its own error."""
    radius, margin = np.zeros(len(found.noise)), found.noise[:-1] + target.atol
    margin *= 2 + 2 * (np.abs(found.best[:-1]) / margin).max()
    if stage == STAGES - 1:
        margin[:] = NEGLIGIBLE
    for share in 4, 32, 256:
        aim = Target(margin / share, problem.rounding)
        solver.settle(error_problem(problem, found, margin), radius, aim)
        if not np.isfinite(radius.sum()):
            return
        yield radius
        margin += 16 * problem.rounding * np.abs(radius[:-1])


def _only_cancels(solver: Blockwise, certificate: Certificate) -> bool:
    """Whether the bounds are narrow beside the sizes of the rewards on optimal paths."""
    problem, radius = solver.reduced.problem, (certificate.upper - certificate.lower) / 2
    if not np.isfinite(radius).all():
        return False
    sizes = DEFAULT_RTOL * np.abs(problem.reward) + 1e10 * NEGLIGIBLE
    if len(problem.reward_error):
        sizes += 64 * problem.reward_error
    chosen = pair_flags(problem, certificate.choices)
    tied = chosen | may_attain(problem, certificate)
    # Round a cycle that seems optimal, the sizes would add up without limit.
    tied &= chosen | ~end_components(problem, tied, strong_components(problem, tied)).inside
    floor, target = np.zeros(len(radius) + 1), Target(np.zeros(len(radius)), 1e-6)
    solver.settle(problem.with_rewards(np.where(tied, sizes, -np.inf)), floor, target)
    return bool(np.all(radius <= floor[:-1]))
