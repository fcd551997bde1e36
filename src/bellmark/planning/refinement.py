"""Bounds for each state apart, where one width for all is not narrow enough.

Let A be the advantages r + discount * P v - v. The optimum less v is the optimal value of the same
model with the rewards A. So v is within a radius e of the optimum, and of the policy's value, if

    A + discount * P e <= e  for every action, and  |A| + discount * P e <= e  for the policy's.

Such an e is guessed or solved for, then verified with rounding included.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Floats, signed
from bellmark.jit import inlined, kernel
from bellmark.planning.auto import Auto
from bellmark.planning.certificate import Certificate, pin_zeros
from bellmark.planning.methods import Greedy, MethodFailed
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import UNDERFLOW, Problem, outcome_span, pairs
from bellmark.planning.split import SplitAuto
from bellmark.planning.team import ALONE, Team
from bellmark.planning.tolerance import ROUNDING_LIMIT, Tolerance
from bellmark.threads import spread

# A residual this small counts as none.
NEGLIGIBLE = 1e-300
MOST_ITERATIONS = 5000


class Advantages(NamedTuple):
    # For each pair, with a bound on the rounding.
    amount: Floats
    error: Floats
    # For each state: the first action within the slack of the best, the best amount, and what
    # rounding alone may leave of it.
    choices: Choices
    best: Floats
    noise: Floats


def refine(
    problem: Problem,
    coarse: Certificate,
    start: Floats,
    tolerance: Tolerance,
    monitor: Monitor,
    team: Team,
) -> tuple[Certificate, str | None]:
    """Narrow a certificate, working from the values `start`. Says why, if it is still too wide."""
    best = coarse
    try:
        # Values now matter in themselves, not just up to a constant.
        for best in _ever_narrower(problem._replace(can_end=True), coarse, start, monitor, team):
            if team.all(tolerance.admits(best.lower, best.upper)):
                return best, None
    except MethodFailed as reason:
        return best, str(reason)
    return best, None if tolerance.is_default else ROUNDING_LIMIT


def _ever_narrower(
    problem: Problem, coarse: Certificate, start: Floats, monitor: Monitor, team: Team
) -> Iterator[Certificate]:
    """The last certificate is as narrow as rounding allows."""
    yield coarse
    values = np.append(np.clip(start, coarse.lower, coarse.upper), 0)
    found = _settle(problem, values, np.zeros(len(values)), monitor, team, eager=True)
    if guessed := certify(
        problem, values, _guess_radius(problem, values, found, team), found, team=team
    ):
        yield guessed

    # The values cannot hold more digits, so the rest of them is solved for as a correction.
    margin = ROUNDING * (1 - problem.discount) * np.abs(values) + NEGLIGIBLE
    margin[:-1] += np.where(found.choices < 0, 0, found.error[found.choices])
    remainder, correction = problem.with_rewards(found.amount, found.error), np.zeros(len(values))
    found = _settle(remainder, correction, margin, monitor, team)

    # The margin, and a slightly larger discount, leave room for the error in solving for a radius.
    margin += found.noise
    radius, discount = np.zeros(len(values)), problem.discount * (1 + 16 * problem.rounding)
    if discount < 1:
        _settle(
            error_problem(problem, found, margin)._replace(discount=discount),
            radius,
            margin / 4,
            monitor,
            team,
        )
    if not (solved := certify(problem, values + correction, radius, found, team=team)):
        raise MethodFailed(ROUNDING_LIMIT)
    yield solved


def _settle(
    problem: Problem,
    values: Floats,
    allowed: Floats,
    monitor: Monitor,
    team: Team,
    eager: bool = False,
) -> Advantages:
    """Solve in place, until each state's own residual is allowed or is rounding."""
    method = (SplitAuto if team.is_split else Auto)(problem, monitor, relative=True, team=team)
    method.eager = eager and team.count(problem.state_count) > 100
    choices = np.zeros(problem.state_count, np.int32)
    for _ in range(MOST_ITERATIONS):
        read = team.around(values)
        found = advantages(problem, read, np.zeros(len(values)))
        limit = np.maximum(allowed, found.noise)
        size = np.abs(found.best)
        if team.all(bool(np.all(size <= limit))):
            return advantages(problem, read, 4 * limit)
        if monitor.iterations >= monitor.most:
            raise MethodFailed(monitor.exhausted)
        # Leaving out what is settled lets an evaluation work at the scale of what is not.
        residual = np.where(size > limit / 2, found.best, 0)
        switched, choices = (
            team.count(int(np.count_nonzero(found.choices != choices))),
            found.choices,
        )
        greedy = Greedy(choices, residual, team.most(float(np.abs(residual).max())), switched)
        before = values.copy()
        goal = team.least(float(limit[size > limit].min(initial=np.inf))) / 4
        step = method.advance(values, greedy, goal)
        if step == method.evaluator.description:
            # What a correction leaves of a value that it cancels is noise; a true 0 must be 0.
            values[np.abs(values) < 1e-6 * np.abs(before)] = 0
        monitor.record(greedy.span / (1 - problem.discount), switched, f"refinement: {step}")
    raise MethodFailed(ROUNDING_LIMIT)


def advantages(problem: Problem, values: Floats, slack: Floats) -> Advantages:
    """An action must lead an earlier one by more than its state's `slack` to be chosen."""
    count, pair_count = problem.state_count, len(problem.reward)
    found = Advantages(
        np.empty(pair_count),
        np.empty(pair_count),
        np.empty(count, np.int32),
        np.zeros(count + 1),
        np.zeros(count + 1),
    )
    spread(_compute_advantages, count, 2 * problem.work, problem, values, slack, found)
    return found


@kernel
def _compute_advantages(
    start: int, stop: int, problem: Problem, values: Floats, slack: Floats, found: Advantages
) -> None:
    for state in range(start, stop):
        own, best, bar, chosen = values[state], -np.inf, -np.inf, -1
        for pair in pairs(problem, state):
            amount, error = _advantage(problem, pair, own, values)
            found.amount[pair] = amount
            found.error[pair] = error + (
                problem.reward_error[pair] if len(problem.reward_error) else 0.0
            )
            if amount > bar:
                bar, chosen = amount + slack[state], signed(pair)
                found.noise[state] = error + problem.rounding * abs(own) + NEGLIGIBLE
            best = max(best, amount)
        found.choices[state], found.best[state] = chosen, best if chosen >= 0 else -own


@inlined
def _advantage(problem: Problem, pair: int, own: float, values: Floats) -> tuple[float, float]:
    """Rows sum to 1, so only differences of values enter, and rounding is relative to those."""
    rise = size = 0.0
    first, last = outcome_span(problem, pair)
    for outcome in range(first, last):
        term = problem.probability[outcome] * (values[problem.successor[outcome]] - own)
        rise, size = rise + term, size + abs(term)
    reward, decay = problem.sign * problem.reward[pair], (1 - problem.discount) * own
    error = problem.rounding * problem.discount * size + UNDERFLOW
    error += 8 * ROUNDING * abs(reward) + 8 * ROUNDING * abs(decay)
    return reward - decay + problem.discount * rise, error


def error_problem(problem: Problem, found: Advantages, margin: Floats) -> Problem:
    """The problem that a radius solves, with each state's margin added to its rewards.

    Those are the most that each advantage can be; for the policy's own, the most that its size can.
    """
    excess = np.empty(len(found.amount))
    spread(_fill_excess, problem.state_count, len(excess), problem, found, margin, excess)
    return problem.with_rewards(excess)


@kernel
def _fill_excess(
    start: int, stop: int, problem: Problem, found: Advantages, margin: Floats, excess: Floats
) -> None:
    for state in range(start, stop):
        for pair in pairs(problem, state):
            amount = found.amount[pair]
            most = (abs(amount) if signed(pair) == found.choices[state] else amount) + found.error[
                pair
            ]
            if len(margin):
                most += margin[state] + problem.rounding * abs(most)
            excess[pair] = most


@kernel
def _holds(start: int, stop: int, errors: Problem, radius: Floats) -> bool:
    for state in range(start, stop):
        for pair in pairs(errors, state):
            amount, error = _advantage(errors, pair, radius[state], radius)
            if not amount + error <= 0:
                return False
    return True


def _guess_radius(problem: Problem, values: Floats, found: Advantages, team: Team) -> Floats:
    """A radius that holds where no rewards cancel, by Jensen's inequality."""
    size = np.abs(values) + NEGLIGIBLE
    residual = 8 * found.noise - 8 * NEGLIGIBLE
    relative = min(1.0, team.most((residual / size).max()) / (1 - problem.discount))
    radius: Floats = relative * size * (1 + np.log(team.most(size.max())) - np.log(size))
    radius += 16 * NEGLIGIBLE / (1 - problem.discount)
    radius[np.append(found.choices < 0, True)] = 0
    return radius


def certify(
    problem: Problem,
    values: Floats,
    radius: Floats,
    found: Advantages,
    drift: Floats | None = None,
    team: Team = ALONE,
) -> Certificate | None:
    """The certificate, if the radius can be verified. The values may be off by `drift` more."""
    errors = error_problem(problem, found, radius[:0])
    holds = spread(_holds, problem.state_count, 2 * problem.work, errors, team.around(radius))
    if not team.all(all(holds)):
        return None
    count = problem.state_count
    certificate = Certificate(np.empty(count), np.empty(count), np.empty(count), found.choices)
    if team.any(_surround(values, radius if drift is None else radius + drift, certificate)):
        pin_zeros(problem, certificate, team)
    return certificate


@kernel
def _surround(values: Floats, radius: Floats, certificate: Certificate) -> bool:
    """Says whether any value may be 0."""
    maybe_zero = False
    for state in range(len(certificate.values)):
        value = certificate.values[state] = values[state]
        reach = radius[state] * (1 + 8 * ROUNDING) + 4 * ROUNDING * abs(value)
        certificate.lower[state], certificate.upper[state] = value - reach, value + reach
        maybe_zero |= abs(value) <= reach
    return maybe_zero
