"""Bounds on the optimal values, and on those of the policy that comes with them."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel
from bellmark.planning.backup import Change
from bellmark.planning.problem import UNDERFLOW, Problem, outcome_span, pairs
from bellmark.planning.team import ALONE, Team
from bellmark.threads import spread


class Certificate(NamedTuple):
    """lower <= the value of `choices` <= the optimal value <= upper, for the maximised problem."""

    values: Floats
    lower: Floats
    upper: Floats
    choices: Choices


def require_finite(size: float) -> None:
    """Refuse values so large that the bounds around them could overflow."""
    if not size < 1e307:
        raise ModelError("The values are too large for a float64. Scale the rewards down.")


def span_bounds(change: Change, discount: float) -> tuple[float, float]:
    """MacQueen's bounds: the optimum lies within `half_width` of Tv + `shift`. Gives both.

    With d = Tv - v and c = discount / (1 - discount), it lies between Tv + c min d and
    Tv + c max d, and the greedy policy's value is no less than the first.
    """
    reach = discount / (1 - discount)
    half_width = reach * ((change.high - change.low) / 2 + change.error) + change.error
    # The last term covers this arithmetic, and adding the shift.
    return (
        reach * (change.high + change.low) / 2,
        half_width + 16 * ROUNDING * reach * max(change.high, -change.low),
    )


def uniform_certificate(
    backed_up: Floats, choices: Choices, shift: float, half_width: float
) -> Certificate:
    """The same width for every state that is not terminal."""
    count = len(choices)
    certificate = Certificate(np.empty(count), np.empty(count), np.empty(count), choices)
    _fill(backed_up, shift, half_width, *certificate)
    return certificate


@kernel
def _fill(
    backed_up: Floats,
    shift: float,
    half_width: float,
    values: Floats,
    lower: Floats,
    upper: Floats,
    choices: Choices,
) -> None:
    for state in range(len(choices)):
        value, radius = (
            (backed_up[state] + shift, half_width) if choices[state] >= 0 else (0.0, 0.0)
        )
        values[state], lower[state], upper[state] = value, value - radius, value + radius


@kernel
def smallest_value(
    backed_up: Floats, choices: Choices, shift: float, half_width: float
) -> tuple[float, int]:
    """The least size that a value proven to be nonzero can have, and how many may be zero."""
    smallest, maybe_zero = np.inf, 0
    for state in range(len(choices)):
        size = abs(backed_up[state] + shift) - half_width
        if choices[state] >= 0:
            smallest = min(smallest, size if size > 0 else np.inf)
            maybe_zero += not size > 0
    return smallest, maybe_zero


def pin_zeros(problem: Problem, certificate: Certificate, team: Team = ALONE) -> bool:
    """Prove which states are worth exactly 0, as a goal or a pit is; no relative bound can.

    Says whether that holds for every state whose bounds hold 0.
    """
    _, _, upper, choices = certificate
    count = len(choices)
    guess, upheld = np.empty(count + 1, np.bool_), np.empty(count + 1, np.bool_)
    work = problem.work * _guess_zeros(certificate, guess, upheld) // count
    upper = team.around(upper)
    for attempt in range(8):
        zero = team.around(guess.astype(float)) != 0 if team.is_split else guess
        if not team.any(any(spread(_refute, count, work, problem, upper, choices, zero, upheld))):
            _set_zeros(certificate, guess)
            return attempt == 0
        guess[:] = upheld
    return False


@kernel
def _guess_zeros(certificate: Certificate, guess: Flags, upheld: Flags) -> int:
    guessed, guess[-1], upheld[-1] = 0, True, True
    for state in range(len(guess) - 1):
        guess[state] = upheld[state] = certificate.lower[state] <= 0 <= certificate.upper[state]
        guessed += guess[state]
    return guessed


@kernel
def _set_zeros(certificate: Certificate, zero: Flags) -> None:
    for state in range(len(zero) - 1):
        if zero[state]:
            certificate.values[state] = certificate.lower[state] = certificate.upper[state] = 0.0


@kernel
def _refute(
    start: int,
    stop: int,
    problem: Problem,
    upper: Floats,
    choices: Choices,
    zero: Flags,
    upheld: Flags,
) -> bool:
    """The guess holds if the policy stays in its states for nothing, and nothing does better."""
    found = False
    for state in range(start, stop):
        if zero[state]:
            for pair in pairs(problem, state):
                if not _keeps_zero(problem, pair, pair == choices[state], upper, zero):
                    upheld[state], found = False, True
                    break
    return found


@inlined
def _keeps_zero(problem: Problem, pair: int, is_chosen: bool, upper: Floats, zero: Flags) -> bool:
    reward = problem.sign * problem.reward[pair]
    error = problem.reward_error[pair] if len(problem.reward_error) else 0.0
    future, size, leaves, may_gain = 0.0, 0.0, False, False
    first, last = outcome_span(problem, pair)
    for outcome in range(first, last):
        successor = problem.successor[outcome]
        if problem.discount > 0 and not zero[successor]:
            term = problem.discount * problem.probability[outcome] * upper[successor]
            future, size = future + term, size + abs(term)
            leaves, may_gain = True, may_gain or upper[successor] > 0
    if is_chosen:
        return bool(reward == 0 and error == 0 and not leaves)
    if reward <= -error and not may_gain:
        return True
    return bool(reward + future + error + problem.rounding * (size + abs(reward)) + UNDERFLOW <= 0)
