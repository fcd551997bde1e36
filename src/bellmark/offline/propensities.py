"""Estimate the logging policy, where its propensities were not recorded."""

import copy
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from bellmark.arrays import Flags, Floats
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log
from bellmark.model.function_errors import brief, raised
from bellmark.offline.features import features_of
from bellmark.offline.settings import is_fitter


def estimated_propensities(log: Log, classifier: Any) -> Floats:
    """Frequencies within each state or, given a context, a multinomial logistic regression."""
    if classifier is True and not log.context:
        return _frequencies(log)
    offered = np.bincount(log.action, minlength=len(log.actions))[None] > 0
    if log.offers is not None:
        offered = offered & log.offers[log.offer]
    features = np.column_stack([np.ones(len(log)), features_of(log)])
    if classifier is True:
        chances = _logistic(features, log, offered)
    elif is_fitter(classifier, "predict_proba"):
        chances = np.zeros((len(log), len(log.actions)))
        try:
            fitted = copy.deepcopy(classifier).fit(features, log.action)
            chances[:, fitted.classes_] = fitted.predict_proba(features)
        except Exception as error:
            raise ModelError(f"The classifier {brief(classifier)} {raised(error)}") from error
    else:
        raise ModelError(
            f"estimate_propensities is {classifier!r}. Give True, or a classifier with `fit` and "
            "`predict_proba`, such as LogisticRegression()."
        )
    # No log can show that an action it holds was less likely than this.
    chances = np.maximum(chances, 1 / len(log)) * offered
    return np.asarray(chances[np.arange(len(log)), log.action] / chances.sum(axis=1))


def _frequencies(log: Log) -> Floats:
    group = log.state.astype(np.int64)
    if log.offer is not None:
        group = np.unique(group * (log.offer.max() + 1) + log.offer, return_inverse=True)[1]
    _, pair = np.unique(group * len(log.actions) + log.action, return_inverse=True)
    return np.asarray(np.bincount(pair)[pair] / np.bincount(group)[group])


def _logistic(features: Floats, log: Log, offered: Flags) -> Floats:
    rows = np.arange(len(log))
    shape = features.shape[1], len(log.actions)

    def log_chances(flat: Floats) -> Floats:
        return np.asarray(
            log_softmax(np.where(offered, features @ flat.reshape(shape), -np.inf), 1)
        )

    def loss(flat: Floats) -> tuple[float, Floats]:
        # A weak ridge keeps the fit finite where a feature separates the actions.
        logs, ridge = log_chances(flat), 0.1 * flat
        errors = np.exp(logs)
        errors[rows, log.action] -= 1
        gradient = (features.T @ errors).ravel() + ridge
        return float(ridge @ flat / 2 - logs[rows, log.action].sum()) / len(log), gradient / len(
            log
        )

    best = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B").x
    return np.exp(log_chances(best))
