"""Solve a model, evaluate a policy, or improve one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.model.criteria import Average, Criterion, Discounted, Horizon, Reach, Total
from bellmark.model.mdp import MDP, per_state
from bellmark.model.names import did_you_mean
from bellmark.model.policy import Policy
from bellmark.planning.auto import Auto
from bellmark.planning.backup import Backup
from bellmark.planning.certificate import Certificate
from bellmark.planning.discounted import solve_discounted
from bellmark.planning.horizon import Induction, solve_horizon
from bellmark.planning.methods import (
    LinearProgramming,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from bellmark.planning.monitor import Monitor, Progress
from bellmark.planning.problem import Problem, control_problem, policy_problem
from bellmark.planning.solution import Evaluation, Solution
from bellmark.planning.tolerance import ROUNDING_LIMIT, Tolerance, tolerance_from
from bellmark.planning.undiscounted import entry
from bellmark.planning.undiscounted.answer import Answer
from bellmark.planning.undiscounted.iteration import Search

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "value_iteration": ValueIteration,
    "policy_iteration": PolicyIteration,
    "modified_policy_iteration": ModifiedPolicyIteration,
    "linear_programming": LinearProgramming,
}


def solve(
    mdp: MDP,
    criterion: Criterion,
    method: str = "auto",
    *,
    atol: float | None = None,
    rtol: float | None = None,
    minimize: bool | None = None,
    initial: Any = None,
    trace: bool = False,
    max_iterations: int | None = None,
    progress: Progress | None = None,
) -> Solution:
    """The optimal policy, with bounds that hold both the optimal values and its own.

    Half their width is at most `atol + rtol * |value|` in each state, or `NotConverged` is raised.
    Passing one tolerance zeroes the other; the default is `rtol=1e-6`, down to rounding.

    `minimize` overrides the model's direction. `initial` is a warm start: an earlier result, a
    `Policy`, or values. `trace` keeps a record of each iteration, and `progress` is called with it.
    Under a `Horizon`, every method comes to backward induction.
    """
    _require_problem(mdp, criterion)
    require_method(method)
    require_iterations(max_iterations)
    tolerance, monitor = tolerance_from(atol, rtol), Monitor(trace, progress, max_iterations)
    minimize = _direction(mdp, criterion, None, minimize)
    problem = control_problem(mdp, criterion.discount, minimize)
    proof: Certificate | Induction | Answer
    if isinstance(criterion, Horizon):
        if initial is not None:
            raise ModelError(
                "A Horizon needs no warm start. For values at its end, use its final=."
            )
        if max_iterations is not None and max_iterations < criterion.steps:
            raise ModelError(
                f"A horizon of {criterion.steps} steps takes that many iterations, but "
                f"max_iterations is {max_iterations}."
            )
        method = "backward_induction"
        proof, failure = _induce(
            mdp, lambda _: problem, criterion, problem.sign, tolerance, monitor
        )
    elif isinstance(criterion, Discounted):
        backup = Backup(problem)
        values = None if initial is None else _warm_start(mdp, criterion, initial, backup)
        proof, failure = solve_discounted(backup, METHODS[method], tolerance, monitor, values)
    else:
        values = None if initial is None else problem.sign * _rough_values(mdp, criterion, initial)
        search = Search(METHODS[method], tolerance, monitor)
        proof = entry.solve(mdp, criterion, minimize, search, values)
        failure = proof.failure
    policy = Policy.from_table(mdp, proof.choices)
    facts = minimize, method, monitor.iterations, monitor.seconds, monitor.trace
    return _proven(
        Solution(mdp, criterion, policy, *facts, proof, problem.sign), tolerance, failure
    )


def evaluate(
    mdp: MDP,
    policy: Any,
    criterion: Criterion,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    minimize: bool | None = None,
    trace: bool = False,
    progress: Progress | None = None,
) -> Evaluation:
    """The values of a policy, with bounds that hold the true ones. Tolerances are as in `solve`.

    `policy` is a `Policy`, or anything that makes one: {state: action},
    {state: {action: probability}}, a function of the state, or a sequence. `minimize` says how
    `greedy` improves on the result, and which infinity is the worst under `Total(until=...)`.
    """
    _require_problem(mdp, criterion)
    tolerance, monitor = tolerance_from(atol, rtol), Monitor(trace, progress)
    minimize = _direction(mdp, criterion, policy, minimize)
    policy = policy.policy if isinstance(policy, Evaluation) else policy
    rule: Policy = policy.on(mdp) if isinstance(policy, Policy) else Policy(mdp, policy)
    if rule.steps not in (1, getattr(criterion, "steps", 1)):
        raise ModelError(
            f"The policy is for a horizon of {rule.steps} steps. Evaluate it under that horizon."
        )

    @lru_cache(maxsize=1)
    def problem_for(step: int) -> Problem:
        return policy_problem(rule.at(step), criterion.discount)

    proof: Certificate | Induction | Answer
    method, sign = "auto", 1.0
    if isinstance(criterion, Horizon):
        method = "backward_induction"
        proof, failure = _induce(
            mdp, lambda step: problem_for(step % rule.steps), criterion, 1.0, tolerance, monitor
        )
    elif isinstance(criterion, Discounted):
        proof, failure = solve_discounted(Backup(problem_for(0)), Auto, tolerance, monitor)
    else:
        proof = entry.evaluate(rule, criterion, minimize, Search(Auto, tolerance, monitor))
        failure, sign = proof.failure, -1.0 if minimize else 1.0
    facts = minimize, method, monitor.iterations, monitor.seconds, monitor.trace
    return _proven(Evaluation(mdp, criterion, rule, *facts, proof, sign), tolerance, failure)


def greedy(mdp: MDP, values: Any, criterion: Criterion, *, minimize: bool | None = None) -> Policy:
    """Policy improvement: the best action for one step, if `values` are what follows.

    `values` is a result, {state: value}, or a sequence. Ties go to the model's order.
    """
    _require_problem(mdp, criterion)
    minimize = _direction(mdp, criterion, values, minimize)
    if not isinstance(criterion, Discounted | Horizon):
        return _greedy_undiscounted(mdp, values, criterion, minimize)
    backup = Backup(control_problem(mdp, criterion.discount, minimize))
    backup(_signed_values(mdp, values, "values", backup.problem))
    return Policy.from_table(mdp, backup.choices)


def _greedy_undiscounted(
    mdp: MDP, given: Any, criterion: Total | Reach | Average, minimize: bool
) -> Policy:
    sign, held = -1.0 if minimize else 1.0, None
    if not (isinstance(given, Evaluation) and given.mdp.states == mdp.states):
        values, gain = _maybe_infinite(mdp, given), np.zeros(len(mdp.states))
    else:
        is_average = isinstance(criterion, Average) and isinstance(given.criterion, Average)
        values, gain = (given.bias, given.gain) if is_average else (given.values, 0 * mdp.start)
        held = given.policy.on(mdp).choices if given.policy.is_deterministic else None
    choices = entry.improve(mdp, criterion, minimize, sign * values, sign * gain, held)
    return Policy.from_table(mdp, choices)


def _maybe_infinite(mdp: MDP, given: Any) -> Floats:
    if not isinstance(given, np.ndarray) or given.dtype != float:
        return _values_of(mdp, given, "values")
    finite = _values_of(mdp, np.where(np.isinf(given), 0, given), "values")
    return np.where(np.isinf(given), given, finite)


def _rough_values(mdp: MDP, criterion: Criterion, initial: Any) -> Floats:
    """Where to start from: under `Average` a bias, and 0 in place of what is infinite."""
    if isinstance(initial, Policy):
        initial = evaluate(mdp, initial, criterion)
    if not isinstance(initial, Evaluation):
        return per_state(mdp.states, initial, "initial")
    numbers = initial.bias if isinstance(initial.criterion, Average) else initial.values
    return _by_name(mdp, initial.mdp, np.where(np.isfinite(numbers), numbers, 0), "initial")


def _direction(mdp: MDP, criterion: Criterion, given: Any, minimize: bool | None) -> bool:
    """Whether to minimise: as told, or as an earlier result did, or as the model says."""
    if minimize is not None:
        return bool(minimize)
    is_chance = isinstance(criterion, Reach)
    if isinstance(given, Evaluation) and isinstance(given.criterion, Reach) == is_chance:
        return given.minimize
    return mdp.minimize and not is_chance


def require_method(method: str) -> None:
    if method not in METHODS:
        raise ModelError(
            f"There is no method {method!r}.{did_you_mean(method, list(METHODS))} "
            f"The methods are {', '.join(METHODS)}."
        )


def require_iterations(most: int | None) -> None:
    if most is not None and not most >= 1:
        raise ModelError(f"max_iterations is {most!r}, but must be at least 1.")


def _require_problem(mdp: MDP, criterion: Criterion) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(
            f"The model is a {type(mdp).__name__}, not an MDP. Make one with read, from_frame, "
            "from_pairs, from_arrays or from_gymnasium."
        )
    if not isinstance(criterion, Criterion):
        raise ModelError(
            f"The criterion is {criterion!r}. Give one such as Discounted(0.95), Horizon(12), "
            "Total() or Average()."
        )
    if not isinstance(criterion, Reach):
        mdp.require_reward()


def _values_of(mdp: MDP, given: Any, what: str) -> Floats:
    if isinstance(given, Evaluation):
        return _by_name(mdp, given.mdp, given.values, what)
    return per_state(mdp.states, given, what)


def _by_name(mdp: MDP, source: MDP, numbers: Floats, what: str) -> Floats:
    """Numbers for the states of one model, in the order of another."""
    if source.states == mdp.states:
        return per_state(mdp.states, numbers, what)
    named = zip(source.states, numbers, strict=True)
    return per_state(mdp.states, {state: at for state, at in named if state in mdp.states}, what)


def _warm_start(mdp: MDP, criterion: Discounted, initial: Any, backup: Backup) -> Floats:
    if isinstance(initial, Policy):
        initial = evaluate(mdp, initial, criterion)
        if initial.policy.is_deterministic:
            backup.hold(initial.policy.choices)
    return _signed_values(mdp, initial, "initial", backup.problem)


def _signed_values(mdp: MDP, given: Any, what: str, problem: Problem) -> Floats:
    """Values as kernels take them: maximised, and 0 in terminal states and at the end."""
    return np.append(np.where(mdp.terminal, 0, problem.sign * _values_of(mdp, given, what)), 0)


def _induce(
    mdp: MDP,
    problem_at: Callable[[int], Problem],
    horizon: Horizon,
    sign: float,
    tolerance: Tolerance,
    monitor: Monitor,
) -> tuple[Induction, str | None]:
    final = np.zeros(len(mdp.states))
    if horizon.final is not None:
        final = sign * _values_of(mdp, horizon.final, "final")
        if len(paid := np.flatnonzero(mdp.terminal & (final != 0))):
            raise ModelError(
                f"final gives a value to state {mdp.states[paid[0]]!r}, which is terminal and so "
                "worth 0. Put that value in the reward for reaching it, or give it an action."
            )
    induction, admitted = solve_horizon(problem_at, horizon.steps, final, tolerance, monitor)
    return induction, None if admitted else ROUNDING_LIMIT


def _proven[Result: Evaluation](
    result: Result, tolerance: Tolerance, failure: str | None
) -> Result:
    if failure is not None:
        raise tolerance.failure(failure, result.mdp.states, result.lower, result.upper)
    return result
