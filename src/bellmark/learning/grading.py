"""How far a learner is from the exact answer."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, Indices, frozen, owners
from bellmark.errors import BellmarkError, ModelError, NotConverged
from bellmark.jit import kernel
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.model.criteria import Average, Criterion
from bellmark.model.policy import Policy
from bellmark.planning.occupancy import occupancy
from bellmark.planning.solution import Evaluation
from bellmark.planning.solve import evaluate, solve

# From a run's maximised estimates, and its gain: a checkpoint's figures.
Grade = Callable[[Floats, float], dict[str, float]]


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


@kernel
def _choose(first_pair: Indices, values: Floats, choices: Choices) -> None:
    for state in range(len(choices)):
        best = -1
        for pair in range(np.int64(first_pair[state]), np.int64(first_pair[state + 1])):
            best = pair if best < 0 or values[pair] > values[best] else best
        choices[state] = best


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

    @lru_cache(maxsize=4)
    def greedy_loss(choices: bytes) -> float:
        return loss(np.frombuffer(choices, np.int32))

    def gaps(values: Floats, _: float) -> dict[str, float]:
        found = {"gap": greedy_loss(greedy_choices(mdp.rows.first_pair, values).tobytes())}
        if is_stochastic:
            found["stochastic_gap"] = loss(softmax(mdp.rows.first_pair, values))
        return found

    return gaps


def error_from(truth: Evaluation, ended: Flags) -> Grade:
    """The root mean square error over the states that the policy visits; or that of the gain."""
    sign = -1.0 if truth.minimize else 1.0
    if isinstance(truth.criterion, Average):
        return lambda _, gain: {"error": abs(sign * gain - truth.start_value)}
    visited = (occupancy(truth).visits > 0) & ~ended
    return lambda values, _: {
        "error": float(np.sqrt(np.mean((sign * values - truth.values)[visited] ** 2)))
    }
