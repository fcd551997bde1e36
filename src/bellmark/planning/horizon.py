"""Backward induction over a finite horizon. Only rounding parts its values from the true ones.

Where all rewards have one sign nothing cancels, and the error is relative to each value. Otherwise
it is relative to the largest. If that is too wide, each state's error is carried along with it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Floats, signed
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel
from bellmark.planning.backup import Backup
from bellmark.planning.certificate import Certificate, require_finite
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import UNDERFLOW, Problem, outcome_span, pairs
from bellmark.planning.tolerance import Tolerance
from bellmark.threads import spread

# Every step's values are kept, at 12 to 20 bytes for each state.
MOST_STATE_STEPS = 500_000_000


class Induction(NamedTuple):
    """Row t is for step t. The values also have the final row, and a column for the end."""

    values: Floats
    choices: Choices
    # The radius of step t is `radius[t] + relative[t] * |value|`; `radius` may have one column.
    radius: Floats
    relative: Floats

    def at(self, step: int) -> Certificate:
        values = self.values[step, :-1]
        radius = self.radius[step, : len(values)] + self.relative[step] * np.abs(values)
        choices = self.choices[min(step, len(self.choices) - 1)]
        if step < len(self.choices):
            radius[choices < 0] = 0
        return Certificate(values, values - radius, values + radius, choices)


def solve_horizon(
    problem_at: Callable[[int], Problem],
    steps: int,
    final: Floats,
    tolerance: Tolerance,
    monitor: Monitor,
) -> tuple[Induction, bool]:
    """The values of every step, and whether the tolerance admits them all."""
    count = len(final)
    if steps * count > MOST_STATE_STEPS:
        raise ModelError(
            f"{steps:,} steps of {count:,} states are more than the {MOST_STATE_STEPS:,} values "
            "that can be kept. Shorten the horizon, or use a discount without one."
        )
    values, choices = np.zeros((steps + 1, count + 1)), np.empty((steps, count), np.int32)
    values[-1, :-1] = final
    induction = Induction(values, choices, np.zeros((steps + 1, 1)), np.zeros(steps + 1))
    if _induce(problem_at, induction, tolerance, monitor):
        return induction, True

    induction = Induction(values, choices, np.zeros(values.shape), np.zeros(steps + 1))
    admitted = True
    for step in reversed(range(steps)):
        problem = problem_at(step)
        spread(_back_up_with_errors, count, 2 * problem.work, problem, induction, step)
        require_finite(float(induction.radius[step].max()))
        admitted = admitted and (tolerance.is_default or tolerance.admits(*induction.at(step)[1:3]))
        monitor.record(float(induction.radius[step].max()), 0, "backup, bounding each state")
    return induction, admitted


def _induce(
    problem_at: Callable[[int], Problem],
    induction: Induction,
    tolerance: Tolerance,
    monitor: Monitor,
) -> bool:
    """The quick pass. It stops, and says no, when its bounds become too wide."""
    values, choices = induction.values, induction.choices
    signs = {np.sign(values[-1].min()), np.sign(values[-1].max())}
    backup, radius, relative, least_weight = None, 0.0, 0.0, 1.0
    smallest, _ = _smallest(values[-1], choices[-1, :0])
    for step in reversed(range(len(choices))):
        problem = problem_at(step)
        if backup is None or backup.problem is not problem:
            backup = Backup(problem)
            signs |= {
                problem.sign * np.sign(x) for x in (problem.reward.min(), problem.reward.max())
            }
            least_weight = problem.discount * float(problem.probability.min())
            reward_error = _relative_reward_error(problem)
        cancels = signs >= {-1, 1}
        # Differences that rounding could explain are ties, which go to the model's order.
        slack = radius / len(choices) if cancels else 0.0
        change = backup(values[step + 1], slack)
        require_finite(change.error / problem.rounding)
        values[step], choices[step] = backup.values, backup.choices
        radius = problem.discount * radius + 2 * change.error + slack
        relative += 2 * (problem.rounding + reward_error)
        may_underflow = problem.discount > 0 and least_weight * smallest < 1e-290
        smallest, zeros = _smallest(values[step], choices[step])
        if not (cancels or may_underflow) and relative <= max(
            tolerance.rtol, tolerance.atol * relative / radius
        ):
            induction.relative[step] = relative
        elif radius <= tolerance.atol + tolerance.rtol * (
            0 if zeros else max(smallest - radius, 0)
        ):
            induction.radius[step], relative = radius, np.inf
        else:
            monitor.iterations = 0
            return False
        monitor.record(radius, change.switched, "backup")
    return True


def _relative_reward_error(problem: Problem) -> float:
    uncertain = np.flatnonzero(problem.reward_error)
    sizes = np.maximum(np.abs(problem.reward[uncertain]), problem.reward_error[uncertain])
    return float(np.max(problem.reward_error[uncertain] / sizes, initial=0))


@kernel
def _smallest(values: Floats, choices: Choices) -> tuple[float, int]:
    """The least size of a nonzero value, and the number of zeros among states with a choice."""
    smallest, zeros = np.inf, 0
    for state in range(len(values) - 1):
        smallest = min(smallest, abs(values[state]) if values[state] != 0 else np.inf)
    for state in range(len(choices)):
        zeros += (values[state] == 0) & (choices[state] >= 0)
    return smallest, zeros


@kernel
def _back_up_with_errors(
    start: int, stop: int, problem: Problem, induction: Induction, step: int
) -> None:
    later, later_radius = induction.values[step + 1], induction.radius[step + 1]
    for state in range(start, stop):
        chosen, chosen_value, chosen_error, highest = -1, 0.0, 0.0, -np.inf
        for pair in pairs(problem, state):
            value, error = _bounded_action_value(problem, pair, later, later_radius)
            highest = max(highest, value + error)
            if chosen < 0 or value > chosen_value + min(error, chosen_error):
                chosen, chosen_value, chosen_error = signed(pair), value, error
        induction.values[step, state], induction.choices[step, state] = chosen_value, chosen
        induction.radius[step, state] = max(chosen_error, highest - chosen_value)


@inlined
def _bounded_action_value(
    problem: Problem, pair: int, values: Floats, radius: Floats
) -> tuple[float, float]:
    future = size = inherited = 0.0
    inexact = False
    first, last = outcome_span(problem, pair)
    for outcome in range(first, last):
        successor, chance = problem.successor[outcome], problem.probability[outcome]
        future += chance * values[successor]
        size += chance * (abs(values[successor]) + radius[successor])
        inherited += chance * radius[successor]
        inexact |= (values[successor] != 0) | (radius[successor] != 0)
    reward = problem.sign * problem.reward[pair]
    error = problem.reward_error[pair] if len(problem.reward_error) else 0.0
    if inexact and problem.discount > 0:
        error += problem.discount * (inherited + problem.rounding * size) + UNDERFLOW
    return reward + problem.discount * future, error + (
        8 * ROUNDING * abs(reward) if error else 0.0
    )
