"""The named methods. Each says how to move the values on after a backup.

They solve for a correction to the values, whose rewards are the backup's residual Tv - v. That
starts each evaluation where the last one ended, and keeps rounding relative to the correction.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import scipy.optimize
lazy import scipy.sparse

from bellmark.arrays import Choices, Floats, Integers, owners
from bellmark.planning.backup import back_up_repeatedly
from bellmark.planning.chain import Chains, Sweeps
from bellmark.planning.evaluator import Evaluator
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem
from bellmark.planning.team import ALONE, Team
from bellmark.threads import LARGEST_SHARE, SHARED_WORK

# The goal that a method is given is this share of the span that would do.
AIM = 0.9


class Greedy(NamedTuple):
    """What the last backup found."""

    choices: Choices
    residual: Floats
    # Of the residual.
    span: float
    switched: int
    # A reward per step that has been taken out of the values and the residual.
    gain: float = 0.0

    def reachable(self, goal: float) -> float:
        """The goal, or as near as rounding lets one evaluation come."""
        return max(goal, 1e-11 * self.span, 5e-324)


class Method:
    def __init__(
        self, problem: Problem, monitor: Monitor, relative: bool, team: Team = ALONE
    ) -> None:
        """`relative` says that small values need as many digits as large ones."""
        self.problem, self.monitor, self.relative = problem, monitor, relative
        self.team = team

    def begin(self, values: Floats) -> str:
        """Replace the first values, all 0, if better ones come cheaply. Says what was done."""
        return "start"

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        """Move `values` towards a residual whose span is `goal`. Says what was done."""
        raise NotImplementedError

    def release(self) -> None:
        """Free what memory can be had again."""


class ValueIteration(Method):
    """v <- Tv (Sutton and Barto, section 4.4)."""

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        values += greedy.residual
        problem, monitor = self.problem, self.monitor
        is_small = problem.work < SHARED_WORK and not self.team.is_split
        if monitor.trace is None and monitor.iterations >= 100 and is_small:
            most = min(
                monitor.iterations,
                monitor.most - monitor.iterations - 1,
                LARGEST_SHARE // problem.work,
            )
            scratch = np.zeros(len(values)), greedy.choices.copy()
            monitor.iterations += back_up_repeatedly(problem, values, *scratch, most, goal / AIM)
        return "backup"


class PolicyIteration(Method):
    """Evaluate the greedy policy in full (Sutton and Barto, section 4.3)."""

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.problem)

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        evaluator = self.evaluator
        evaluator.pose(greedy.choices, greedy.residual, greedy.reachable(0.0))
        values += evaluator.solve()
        return evaluator.description

    def release(self) -> None:
        if evaluator := vars(self).get("evaluator"):
            evaluator.release()


class ModifiedPolicyIteration(Method):
    """Evaluate the greedy policy by 20 sweeps, and twice as many each time that it stays."""

    FEWEST_SWEEPS = sweeps = 20

    @cached_property
    def chains(self) -> Chains:
        return Chains(self.problem)

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        self.sweeps = self.FEWEST_SWEEPS if greedy.switched else 2 * self.sweeps
        sweeps = Sweeps(self.chains.of(greedy.choices), greedy.residual, self.team)
        sweeps.run(self.sweeps, greedy.reachable(goal / 2))
        values += sweeps.values[: len(values)]
        return f"policy evaluated by {sweeps.count} sweeps"


class MethodFailed(Exception):
    """A method cannot go on. The message says why."""


class LinearProgramming(PolicyIteration):
    """The least values with v >= Tv, by HiGHS.

    It works to about seven digits, so any that the tolerance still needs come from evaluating the
    program's policy.
    """

    solved = False

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        if self.solved:
            return super().advance(values, greedy, goal)
        values[:-1], self.solved = solve_program(self.problem), True
        return "linear program"


def solve_program(problem: Problem, component: Integers | None = None) -> Floats:
    """The least v with v >= Tv. Given each state's end component, a v for their least gains."""

    count, rewards = problem.state_count, problem.sign * problem.reward
    shape = len(rewards), count + 1
    moves = scipy.sparse.csr_array(
        (problem.probability, problem.successor, problem.first_outcome), shape
    )
    own = scipy.sparse.csr_array(
        (np.ones(shape[0]), owners(problem.first_pair), np.arange(shape[0] + 1)), shape
    )
    acting = np.diff(problem.first_pair) > 0
    scale = np.abs(np.maximum.reduceat(rewards, problem.first_pair[:-1][acting])).max() or 1.0
    matrix, cost, bounds = (problem.discount * moves - own)[:, :count], np.ones(count), None
    if problem.discount < 1:
        # In units of the largest best reward, no value exceeds 1 / (1 - discount).
        reach = 2 / (1 - problem.discount)
        rewards, bounds = np.maximum(rewards, -4 * reach * scale), np.outer(acting, [-reach, reach])
    if component is not None:
        gains = scipy.sparse.eye_array(component[-1] + 1, format="csr")[component]
        matrix = scipy.sparse.hstack([matrix, -own[:, :count] @ gains])
        cost = np.append(0 * cost, np.ones(gains.shape[1]))
    result = scipy.optimize.linprog(
        cost,
        A_ub=matrix,
        b_ub=-rewards / scale,
        bounds=(None, None) if bounds is None else bounds,
        method="highs",
        # Where rounding makes it cycle, HiGHS would never return.
        options={"maxiter": 1000 + 4 * sum(shape)},
    )
    if not result.success:
        raise MethodFailed(f"HiGHS stopped: {result.message} Use another method.")
    return np.asarray(scale * result.x[:count])
