"""How far a learner is from the exact answer."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, Indices, Integers, frozen, owners
from bellmark.errors import BellmarkError, ModelError, NotConverged
from bellmark.jit import inlined, kernel
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.model.criteria import Average, Criterion
from bellmark.model.mdp import Rows
from bellmark.model.policy import Policy
from bellmark.planning.occupancy import occupancy
from bellmark.planning.solution import Evaluation, Solution
from bellmark.planning.solve import evaluate, solve

# From maximised estimates and gains, with a row and an entry for each checkpoint: their figures.
Grade = Callable[[Floats, Floats], dict[str, Floats]]

REMEMBERED_CHOICES = 2**22


def greedy_choices(first_pair: Indices, values: Floats) -> Choices:
    """Ties go to the first action."""
    choices = np.empty(len(first_pair) - 1, np.int32)
    _choose(frozen(first_pair[:]), values, choices)
    return choices


def softmax(first_pair: Indices, preferences: Floats) -> Floats:
    """Each pair's probability in its state."""
    owner = owners(first_pair)
    weights = np.exp(preferences - preferences[greedy_choices(first_pair, preferences)[owner]])
    return weights / np.bincount(owner, weights)[owner]


@inlined
def _first_best(first_pair: Indices, values: Floats, state: int) -> int:
    best = -1
    for pair in range(np.int64(first_pair[state]), np.int64(first_pair[state + 1])):
        best = pair if best < 0 or values[pair] > values[best] else best
    return best


@kernel
def _choose(first_pair: Indices, values: Floats, choices: Choices) -> None:
    for state in range(len(choices)):
        choices[state] = _first_best(first_pair, values, state)


@kernel
def _choose_where_led(
    rows: Rows, origins: Integers, values: Floats, choices: Choices, waiting: Integers, seen: Flags
) -> None:
    """Overwrite `choices` with the greedy ones, but only in the states that those lead to."""
    seen[:], seen[len(choices)], count = False, True, len(origins)
    for at in range(count):
        waiting[at], seen[origins[at]] = origins[at], True
    while count:
        count -= 1
        pair = choices[waiting[count]] = _first_best(rows.first_pair, values, waiting[count])
        if pair >= 0:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                successor = rows.successor[outcome]
                if not seen[successor]:
                    waiting[count], seen[successor] = successor, True
                    count += 1


def exact_answer(
    stage: ModelStage, criterion: Criterion, policy: object, minimize: bool
) -> Evaluation:
    try:
        if policy is None:
            return solve(stage.mdp, criterion, minimize=minimize)
        return evaluate(stage.mdp, stage.policy(policy), criterion, minimize=minimize)
    except BellmarkError as error:
        raise ModelError(f"{error} To learn without grading, pass checkpoints=0.") from error


def gap_to(best: Evaluation, is_stochastic: bool) -> Grade:
    """What the greedy policy loses from the start; 0 unless it is proven to be worse."""
    mdp, sign, (lowest, highest) = best.mdp, -1.0 if best.minimize else 1.0, best.start_bounds
    origins = np.flatnonzero(mdp.start)

    def loss(table: Choices | Floats) -> float:
        try:
            policy = Policy.from_table(mdp, table)
            own = evaluate(mdp, policy, best.criterion, minimize=best.minimize)
            (lower, upper), value = own.start_bounds, own.start_value
        except ModelError:
            # A policy that circles for ever may have no total at all.
            return math.inf
        except NotConverged:
            return math.nan
        found = 0.0 if lower <= highest and upper >= lowest else sign * (best.start_value - value)
        return math.inf if math.isnan(found) else found

    @lru_cache(maxsize=min(max(4, REMEMBERED_CHOICES // len(mdp.states)), 2**16))
    def greedy_loss(choices: bytes) -> float:
        return loss(np.frombuffer(choices, np.int32))

    def gaps(values: Floats, _: Floats) -> dict[str, Floats]:
        scratch = np.empty(len(mdp.states), np.int64), np.empty(len(mdp.states) + 1, bool)
        found = {"gap": np.empty(len(values))}
        for at, row in enumerate(values):
            # What a policy does where it never goes changes nothing, so many policies are one.
            choices = best.policy.choices.copy()
            _choose_where_led(mdp.rows, origins, row, choices, *scratch)
            found["gap"][at] = greedy_loss(choices.tobytes())
        if is_stochastic:
            chances = (softmax(mdp.rows.first_pair, row) for row in values)
            found["stochastic_gap"] = np.array([*map(loss, chances)])
        return found

    return gaps


def error_from(truth: Evaluation, ended: Flags) -> Grade:
    """The root mean square error over the states that the policy visits; or that of the gain."""
    sign = -1.0 if truth.minimize else 1.0
    if isinstance(truth.criterion, Average):
        return lambda _, gains: {"error": np.abs(sign * gains - truth.start_value)}
    visited = np.flatnonzero((occupancy(truth).visits > 0) & ~ended)
    wanted = sign * truth.values[visited]
    return lambda values, _: {
        "error": np.sqrt(np.mean((values.take(visited, axis=1) - wanted) ** 2, axis=1))
    }


def grade_by(exact: Evaluation, stage: ModelStage, is_stochastic: bool) -> Grade:
    if isinstance(exact, Solution):
        return gap_to(exact, is_stochastic)
    return error_from(exact, stage.ended)
