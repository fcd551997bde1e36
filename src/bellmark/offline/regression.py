"""Regression of a number on a row's features and its action."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bellmark.arrays import Flags, Floats, Integers
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log
from bellmark.model.function_errors import brief, raised
from bellmark.model.names import did_you_mean
from bellmark.offline.features import features_of
from bellmark.offline.settings import REWARD_MODELS

# Given a number for each row of the log and some rows to predict, a prediction for each action.
Fit = Callable[[Floats, Flags], Floats]

RIDGE = 1.0


def fitter_of(log: Log, model: Any, by_step: bool) -> Callable[[Flags], Fit]:
    """A function from the rows to learn from to a fit."""
    is_linear = model is None or model == "linear"
    if not is_linear and isinstance(model, str):
        raise ModelError(
            f"The reward model is {model!r}.{did_you_mean(model, list(log.keys))} {REWARD_MODELS}"
        )
    steps = [log.step / log.longest] * by_step
    features = np.column_stack([np.ones(len(log)), features_of(log), *steps])
    if is_linear:
        return partial(_linear, features, log.action, len(log.actions))
    return partial(_foreign, model, features, log.action, len(log.actions))


def _linear(features: Floats, action: Integers, width: int, fitted: Flags) -> Fit:
    """Ridge regression for each action, drawn towards the fit to all of them."""
    rows = np.flatnonzero(fitted)
    rows = rows[np.argsort(action[rows], kind="stable")]
    starts = np.cumsum(np.bincount(action[rows], minlength=width))[:-1]
    blocks = np.split(features[rows], starts)
    grams = np.stack([block.T @ block for block in blocks])
    ridge = RIDGE * np.eye(features.shape[1])

    def fit(numbers: Floats, asked: Flags) -> Floats:
        mean = numbers[rows].mean()
        parts = np.split(numbers[rows] - mean, starts)
        moments = np.stack([part @ block for part, block in zip(parts, blocks, strict=True)])
        pooled = np.linalg.solve(grams.sum(axis=0) + ridge, moments.sum(axis=0))
        slopes = np.linalg.solve(grams + ridge, (moments + RIDGE * pooled)[..., None])[..., 0]
        return np.asarray(mean + features[asked] @ slopes.T)

    return fit


def _foreign(model: Any, features: Floats, action: Integers, width: int, fitted: Flags) -> Fit:
    """A copy of the user's regressor for each action. The mean serves one with too few rows."""
    fewest = 10

    def fit(numbers: Floats, asked: Flags) -> Floats:
        wanted = features[asked]
        q = np.full((len(wanted), width), numbers[fitted].mean())
        for code in range(width):
            if np.count_nonzero(rows := fitted & (action == code)) >= fewest:
                regressor = copy.deepcopy(model)
                try:
                    regressor.fit(features[rows], numbers[rows])
                    q[:, code] = np.ravel(regressor.predict(wanted))
                except Exception as error:
                    raise ModelError(f"The reward model {brief(model)} {raised(error)}") from error
        if not np.isfinite(q).all():
            raise ModelError(f"The reward model {model!r} predicted {q[~np.isfinite(q)][0]}.")
        return q

    return fit
