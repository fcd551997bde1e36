"""How far a learner is from the exact answer."""

import math
from collections.abc import Callable

import numpy as np

from bellmark.arrays import Choices, Flags, Floats, Indices, frozen
from bellmark.errors import BellmarkError, ModelError
from bellmark.jit import kernel
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.model.criteria import Average, Criterion
from bellmark.model.policy import Policy
from bellmark.planning.occupancy import occupancy
from bellmark.planning.solution import Evaluation
from bellmark.planning.solve import evaluate, solve

# From a run's maximised estimates, and its gain.
Grade = Callable[[Floats, float], float]


def greedy_choices(first_pair: Indices, values: Floats) -> Choices:
    """Ties go to the first action."""
    choices = np.empty(len(first_pair) - 1, np.int32)
    _choose(frozen(first_pair[:]), values, choices)
    return choices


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


def gap_to(best: Evaluation) -> Grade:
    """What the greedy policy loses from the start; 0 unless it is proven to be worse."""
    mdp, sign, (lowest, highest) = best.mdp, -1.0 if best.minimize else 1.0, best.start_bounds
    known: dict[bytes, float] = {}

    def gap(values: Floats, _: float) -> float:
        choices = greedy_choices(mdp.rows.first_pair, values)
        if (found := known.get(key := choices.tobytes())) is None:
            try:
                policy = Policy.from_table(mdp, choices)
                own = evaluate(mdp, policy, best.criterion, minimize=best.minimize)
            except ModelError:
                # A policy that circles for ever may have no total at all.
                return math.inf
            lower, upper = own.start_bounds
            is_level = lower <= highest and upper >= lowest
            found = 0.0 if is_level else sign * (best.start_value - own.start_value)
            known.clear()
            known[key] = found = math.inf if math.isnan(found) else found
        return found

    return gap


def error_from(truth: Evaluation, ended: Flags) -> Grade:
    """The root mean square error over the states that the policy visits; or that of the gain."""
    sign = -1.0 if truth.minimize else 1.0
    if isinstance(truth.criterion, Average):
        return lambda _, gain: abs(sign * gain - truth.start_value)
    visited = (occupancy(truth).visits > 0) & ~ended
    return lambda values, _: float(np.sqrt(np.mean((sign * values - truth.values)[visited] ** 2)))
