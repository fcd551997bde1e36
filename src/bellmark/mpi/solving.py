"""The single process's loop and proof, run by all ranks at once."""

from typing import Any

import numpy as np

from bellmark.errors import ModelError, NotConverged
from bellmark.model.criteria import Discounted
from bellmark.model.policy import Policy
from bellmark.mpi.ranks import together
from bellmark.mpi.solution import SplitSolution
from bellmark.mpi.split_mdp import SplitMDP
from bellmark.planning.backup import Backup
from bellmark.planning.certificate import Certificate
from bellmark.planning.discounted import solve_discounted
from bellmark.planning.methods import Method, ModifiedPolicyIteration, ValueIteration
from bellmark.planning.monitor import Monitor, Progress
from bellmark.planning.solution import Solution
from bellmark.planning.solve import require_iterations, require_method
from bellmark.planning.split import SplitAuto, SplitPolicyIteration
from bellmark.planning.tolerance import Tolerance, tolerance_from

METHODS: dict[str, type[Method]] = {
    "auto": SplitAuto,
    "value_iteration": ValueIteration,
    "policy_iteration": SplitPolicyIteration,
    "modified_policy_iteration": ModifiedPolicyIteration,
}


def solve(
    model: SplitMDP,
    criterion: Discounted,
    method: str = "auto",
    *,
    atol: float | None = None,
    rtol: float | None = None,
    minimize: bool | None = None,
    trace: bool = False,
    max_iterations: int | None = None,
    progress: Progress | None = None,
) -> SplitSolution:
    """As `bellmark.solve`, with the same guarantee. Each rank gets the results of its own states.

    Every rank must call this with the same arguments, but for `trace` and `progress`.
    """
    if not isinstance(model, SplitMDP):
        with together():
            raise ModelError(
                f"The model is a {type(model).__name__}, not a SplitMDP. Make one with read, "
                "build or split from bellmark.mpi."
            )
    team = model.team
    with team.ranks.together():
        require_splittable(criterion, method)
        require_iterations(max_iterations)
        model.local.require_reward()
        tolerance, monitor = tolerance_from(atol, rtol), Monitor(trace, progress, max_iterations)
        minimize = model.minimize if minimize is None else bool(minimize)
        settings = criterion.discount, method, tolerance, minimize, max_iterations
        if len(set(team.ranks.everyones((*settings, model.local.reward_name)))) > 1:
            raise ModelError("The ranks passed different arguments to solve. Give all the same.")

        problem, before = model.problem(criterion.discount, minimize), (team.swaps, team.bytes_sent)
        proof, failure = solve_discounted(
            Backup(problem, team), METHODS[method], tolerance, monitor
        )
        traffic = team.swaps - before[0], team.count(team.bytes_sent - before[1])

        # Ties and gaps are found from the bounds of the states that the own rows lead to.
        choices = np.pad(proof.choices, (0, 1 + team.borrowed), constant_values=-1)
        values, lower, upper = map(team.around, proof[:3])
        facts = minimize, method, monitor.iterations, monitor.seconds, monitor.trace
        local = Solution(
            model.local,
            criterion,
            Policy.from_table(model.local, choices),
            *facts,
            Certificate(values, lower, upper, choices),
            problem.sign,
        )
        solution = SplitSolution.of(model, local, *traffic)
        if failure is not None:
            raise _not_converged(solution, tolerance, failure)
        return solution


def require_splittable(criterion: Any, method: str) -> Discounted:
    if not isinstance(criterion, Discounted):
        raise ModelError(
            "Several ranks can solve only a discounted model. Give a discount under 1, and no "
            "other criterion; or solve in one process."
        )
    require_method(method)
    if method not in METHODS:
        raise ModelError(f"Several ranks cannot use {method}. Use one of {', '.join(METHODS)}.")
    return criterion


def _not_converged(solution: SplitSolution, tolerance: Tolerance, reason: str) -> NotConverged:
    """It names the worst state of all, and holds the bounds of the own ones."""
    model, bounds = solution.model, (solution.lower, solution.upper)
    own = (
        float(tolerance.excess(*bounds).max()),
        str(tolerance.failure(reason, model.states, *bounds)),
    )
    _, message = max(model.team.ranks.everyones(own), key=lambda worst: worst[0])
    return NotConverged(message, *bounds)
