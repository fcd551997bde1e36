"""From a model and a criterion without a discount to the problem that is solved."""

from dataclasses import replace

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, frozen
from bellmark.model.criteria import Average, Reach, Total
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.planning.backup import action_values
from bellmark.planning.problem import Problem, control_problem, policy_problem
from bellmark.planning.undiscounted.answer import Answer, expected
from bellmark.planning.undiscounted.average import BIAS_ACCURACY, solve_average
from bellmark.planning.undiscounted.end_components import end_components
from bellmark.planning.undiscounted.graph import (
    attract,
    first_pairs,
    of_pairs,
    pair_flags,
    strong_components,
)
from bellmark.planning.undiscounted.iteration import Search
from bellmark.planning.undiscounted.total import Task, TotalAnswer, signs_of, solve_total

Undiscounted = Total | Reach | Average


def solve(
    mdp: MDP, criterion: Undiscounted, minimize: bool, search: Search, initial: Floats | None
) -> Answer:
    if isinstance(criterion, Average):
        return solve_average(control_problem(mdp, 1.0, minimize), search, initial)
    return _solve_task(task_of(mdp, criterion, minimize), mdp, search, initial)


def evaluate(policy: Policy, criterion: Undiscounted, minimize: bool, search: Search) -> Answer:
    """The answer is found on the policy's own rows, and gives action values for all the model's."""
    mdp = policy.mdp
    if isinstance(criterion, Average):
        problem = control_problem(mdp, 1.0, minimize)
        own = policy_problem(policy, 1.0)._replace(sign=problem.sign)
        return replace(solve_average(own, search), problem=problem)
    task = task_of(mdp, criterion, minimize)
    own = policy_problem(policy.on(_arriving(mdp, task.goals)), 1.0)
    own = _paid(own._replace(sign=task.problem.sign), criterion)
    return replace(_solve_task(task._replace(problem=own), mdp, search, None), task=task)


def task_of(mdp: MDP, criterion: Total | Reach, minimize: bool) -> Task:
    goals = criterion.goals(mdp)
    problem = control_problem(_arriving(mdp, goals), 1.0, minimize)
    if isinstance(criterion, Reach):
        return Task(_paid(problem, criterion), goals, prize=problem.sign)
    return Task(problem, goals, must_arrive=criterion.until is not None)


def _paid(problem: Problem, criterion: Total | Reach) -> Problem:
    if isinstance(criterion, Total):
        return problem
    return problem.with_rewards(np.zeros(len(problem.reward)))


def _arriving(mdp: MDP, goals: Flags) -> MDP:
    """An outcome that ends the episode in a goal has reached it."""
    if mdp.next_state is mdp.rows.successor or not goals.any():
        return mdp
    successor = frozen(np.where(goals[mdp.next_state], mdp.next_state, mdp.rows.successor))
    return replace(mdp, rows=mdp.rows._replace(successor=successor), equal_rows=None)


def _solve_task(task: Task, mdp: MDP, search: Search, initial: Floats | None) -> TotalAnswer:
    answer = solve_total(task, mdp.states, search, initial)
    if task.prize:
        for numbers in answer.certificate[:3]:
            np.clip(numbers, min(task.prize, 0), max(task.prize, 0), out=numbers)
    return answer


def improve(
    mdp: MDP,
    criterion: Undiscounted,
    minimize: bool,
    values: Floats,
    gain: Floats,
    held: Choices | None,
) -> Choices:
    """The greedy choices. A tie goes to the choice `held`, or else to one that leads to an end."""
    if isinstance(criterion, Average):
        task = Task(control_problem(mdp, 1.0, minimize), mdp.flags([]))
    else:
        task = task_of(mdp, criterion, minimize)
    problem = task.problem
    values = np.where(task.goals, task.prize, np.where(mdp.terminal, task.end, values))
    worth = np.nan_to_num(task.action_values(values), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    worth[~_ties(problem, expected(problem, gain), expected(problem, np.abs(gain)))] = -np.inf
    sizes = np.abs(np.append(np.where(np.isfinite(values), values, 0), 0))
    ties = _ties(problem, worth, action_values(problem.with_rewards(np.abs(problem.reward)), sizes))
    best = ties.copy()
    if held is not None:
        best_held = best[held] & (values > -np.inf)
        best &= pair_flags(problem, held) | of_pairs(problem, ~best_held)
    choices, idle = first_pairs(problem, best), ties & (signs_of(problem) == 0)
    placed = np.append(task.stopped, not task.must_arrive)
    # To rest for 0 beats a value under 0. It only ties with one of 0, so a way to the end is first.
    for may_rest in (values < -BIAS_ACCURACY * sizes.max()) & (not task.must_arrive), values <= 0:
        resting = idle & of_pairs(problem, may_rest & ~placed[:-1])
        cycles = end_components(problem, resting, strong_components(problem, resting))
        rests = first_pairs(problem, cycles.inside)
        choices, placed[:-1] = np.where(rests >= 0, rests, choices), placed[:-1] | (rests >= 0)
        placed[:-1] = attract(problem, best, placed, choices)
    return choices


def _ties(problem: Problem, scores: Floats, sizes: Floats) -> Flags:
    """For each pair, whether its score is its state's best, but for the error in such values."""
    acting = np.diff(problem.first_pair) > 0
    best = np.zeros(len(acting))
    best[acting] = np.maximum.reduceat(scores, problem.first_pair[:-1][acting])
    ties: Flags = scores + BIAS_ACCURACY * sizes >= of_pairs(problem, best)
    return ties
