"""The point estimates: importance sampling (Sutton and Barto, 5.5 and 5.9), and reward models."""

import numpy as np

from bellmark.arrays import Floats
from bellmark.offline.predictions import Predictions
from bellmark.offline.scope import Scope
from bellmark.offline.weights import Weights


def ordinary(scope: Scope, weights: Weights) -> float:
    return weights.rescaled(float(weights.relative @ scope.returns) / scope.log.episodes)


def weighted(scope: Scope, weights: Weights) -> float | None:
    total = weights.relative.sum()
    return float(weights.relative @ scope.returns / total) if total else None


def per_decision_terms(scope: Scope, weights: Weights) -> Floats:
    """For each episode. A reward is weighted only by the decisions that came before it."""
    return scope.log.by_episode(weights.step * scope.discounts * scope.reward)


def direct(scope: Scope, model: Predictions) -> float:
    return float(_start_values(scope, model).mean())


def doubly_robust_terms(scope: Scope, weights: Weights, model: Predictions) -> Floats:
    """For each episode: the model's value, corrected by its weighted errors."""
    terms = scope.log.by_episode(_errors(scope, weights, model))
    terms += _start_values(scope, model)
    return terms


def weighted_doubly_robust(scope: Scope, weights: Weights, model: Predictions) -> float:
    """Each step's errors are divided by the sum of its weights. An ended episode keeps its last."""
    log, errors = scope.log, _errors(scope, weights, model)
    if log.is_sequential:
        ended = np.bincount(log.step[log.last_row] + 1, weights.episode)[:-1]
        totals = np.bincount(log.step, weights.step) + np.cumsum(ended)
        errors = np.asarray(np.bincount(log.step, errors), np.float64)
    else:
        totals, errors = weights.step.sum(keepdims=True), errors.sum(keepdims=True)
    return direct(scope, model) + float((errors[totals > 0] / totals[totals > 0]).sum())


def _start_values(scope: Scope, model: Predictions) -> Floats:
    first_row = scope.log.first_row
    return model.value if first_row is None else model.value[first_row[:-1]]


def _errors(scope: Scope, weights: Weights, model: Predictions) -> Floats:
    errors = scope.reward - model.taken
    if model.following is not None:
        errors += scope.discount * model.following
        errors *= scope.discounts
    errors *= weights.step
    return errors
