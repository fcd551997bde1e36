"""Reward models. In episodes they predict the target's whole return: fitted Q evaluation."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bellmark.arrays import Flags, Floats, Integers, frozen
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log, spelling
from bellmark.jit import kernel
from bellmark.model.names import spelt
from bellmark.offline.regression import fitter_of
from bellmark.offline.scope import Scope
from bellmark.offline.support import CERTAIN
from bellmark.offline.targets import Target

FOLDS = 4
# A pair's mean is drawn towards its state's, as if by this many visits, when it is cross-fitted.
SHRINKAGE = 4.0
MOST_SWEEPS, MOST_REGRESSIONS = 5_000, 100


class Predictions(NamedTuple):
    """For each row: what its action is worth, what the target is, and that after the step."""

    taken: Floats
    value: Floats
    following: Floats | None


class _Problem(NamedTuple):
    scope: Scope
    situation: Integers
    chances: Floats
    by_step: bool


def predict(scope: Scope, target: Target, model: Any, seed: int | None) -> Predictions:
    """With a seed, each episode's predictions come from a fit to other episodes."""
    log = scope.log
    if log.find(model) and model not in ("table", "linear") and "{action}" not in model:
        value = log.numbers(model)
        _require_independent(model, value, target.logged / log.propensity)
        return _chained(scope, value, value)
    if target.chances is None or target.situation is None:
        raise ModelError(
            f"A reward model needs the whole policy, but {target.name!r} gives only its "
            "probability of each logged action. Give a policy or a column of actions, or a column "
            "of predictions as the reward model, or use the method 'weighted'."
        )
    problem = _Problem(scope, target.situation, target.chances, target.by_step or scope.is_timed)
    if isinstance(model, Mapping) or (isinstance(model, str) and "{action}" in model):
        return _chained(scope, *_expected(problem, _columns(log, model), slice(None)))
    folds = None
    if seed is not None:
        folds = np.random.default_rng(seed).integers(FOLDS, size=log.episodes, dtype=np.int8)
        folds = folds[log.episode] if log.is_sequential else folds
    if model == "table" or (model is None and not log.context):
        return _tabular(problem, folds)
    return _regressed(problem, model, folds)


def _require_independent(title: str, value: Floats, ratio: Floats) -> None:
    """Whatever was known before a decision is uncorrelated with its weight."""
    drift = (np.minimum(ratio, 1e6) - 1) * (value - value.mean())
    if abs(drift.mean()) > CERTAIN * drift.std() / math.sqrt(len(drift)) + 1e-12:
        raise ModelError(
            f"The predictions in {title!r} depend on the logged action, which would bias the "
            "estimate. Predict the target's own reward, or give a column for each action."
        )


def _columns(log: Log, model: Mapping[Any, str] | str) -> Floats:
    if isinstance(model, str):
        model = {action: model.replace("{action}", spelt(action)) for action in log.actions}
    titles = {spelling(action): title for action, title in model.items()}
    if missing := [action for action in log.actions if spelling(action) not in titles]:
        raise ModelError(f"The reward model has no column for the action {missing[0]!r}. Add one.")
    return np.column_stack([log.numbers(titles[spelling(action)]) for action in log.actions])


def _expected(problem: _Problem, q: Floats, rows: Any) -> tuple[Floats, Floats]:
    """From these rows' prediction for every action, that of the action taken and of the target."""
    chances = problem.chances[problem.situation[rows]]
    taken = q[np.arange(len(q)), problem.scope.log.action[rows]]
    return taken, np.einsum("ij,ij->i", q, chances)


def _chained(scope: Scope, taken: Floats, value: Floats) -> Predictions:
    if not scope.log.is_sequential:
        return Predictions(taken, value, None)
    following = np.roll(value, -1)
    # Where an episode was cut, the last state seen stands for the next.
    following[scope.log.last_row] = value[scope.log.last_row] * scope.cut
    return Predictions(taken, value, following)


def _sweeps(scope: Scope, most: int) -> int:
    """Enough for the rewards that count. A fitted model may hold a cycle that never ends."""
    if scope.is_timed and not scope.cut.any():
        return min(scope.log.longest, most)
    if scope.discount < 1:
        lasting = 1 + math.ceil(math.log(1e-9) / math.log(scope.discount or 1e-9))
        return min(lasting, most)
    return min(10 * scope.log.longest, most)


def _tabular(problem: _Problem, folds: Integers | None) -> Predictions:
    """The mean for each state and action, backed up through the transitions that were counted."""
    scope, log, width = problem.scope, problem.scope.log, len(problem.scope.log.actions)
    state = log.state
    if problem.by_step:
        state = np.unique(log.step * len(log.states) + state, return_inverse=True)[1]
    size = int(state.max()) + 1
    # A place is a state together with what the target does there.
    place, place_state, chances = state, np.arange(size), problem.chances[:size]
    if problem.situation is not log.state or problem.by_step:
        key = problem.situation.astype(np.int64) * size + state
        keys, place = np.unique(key, return_inverse=True)
        place_state, chances = keys % size, problem.chances[keys // size]
    parts = 1 if folds is None else FOLDS
    folds = np.zeros(len(log), np.int8) if folds is None else folds
    cell = state * width
    cell += log.action
    cell *= parts
    cell += folds
    tallies = np.zeros((size * width * parts, 2))
    _tally(cell, frozen(np.ascontiguousarray(scope.reward).view()), tallies)
    visits, rewards = tallies.T.copy().reshape(2, size, width, parts)
    successor = _successors(problem, place, plain=place is state and not problem.by_step)
    if successor is not None:
        moves = successor >= 0
        entries = np.ones(np.count_nonzero(moves)), (cell[moves], successor[moves])
        counted = sp.csr_array(entries, (size * width * parts, len(chances)))
    qs, values = np.empty((size * width, parts)), np.empty((len(chances), parts))
    for part in range(parts):
        others = 1 - np.eye(parts)[part] if parts > 1 else np.ones(1)
        fit = _TableFit(visits @ others, place_state, chances, SHRINKAGE if parts > 1 else 1e-12)
        earned = rewards @ others
        typical = earned.sum() / max(fit.visits.sum(), 1)
        if successor is None:
            q, value = fit.backup(earned, typical)
        else:
            merge = sp.kron(sp.eye_array(size * width), others[None], "csr")
            q, value = fit.iterate(scope, earned, merge @ counted)
        qs[:, part], values[:, part] = q.ravel(), value

    following = None
    if successor is not None:
        following = np.where(successor >= 0, values.take(successor * parts + folds), 0.0)
    return Predictions(qs.take(cell), values.take(place * parts + folds), following)


@kernel
def _tally(cell: Integers, reward: Floats, tallies: Floats) -> None:
    for row in range(len(cell)):
        tallies[cell[row], 0] += 1
        tallies[cell[row], 1] += reward[row]


def _successors(problem: _Problem, place: Integers, plain: bool) -> Integers | None:
    """Each row's next place, or -1 at an end. Where it is unknown, the row's own stands in."""
    log, cut = problem.scope.log, problem.scope.cut
    if not log.is_sequential:
        return None
    last = log.last_row
    after = place[last]
    if plain and log.next_state is not None:
        after = np.where(np.isin(log.next_state[last], log.state), log.next_state[last], after)
    successor = np.roll(place, -1)
    successor[last] = np.where(cut, after, -1)
    return successor


class _TableFit(NamedTuple):
    visits: Floats
    place_state: Integers
    chances: Floats
    shrinkage: float

    def backup(self, totals: Floats, typical: float) -> tuple[Floats, Floats]:
        """A pair that was never seen is worth its state's mean, and such a state `typical`."""
        by_state = (totals.sum(axis=1) + self.shrinkage * typical) / (
            self.visits.sum(axis=1) + self.shrinkage
        )
        gains = (totals - self.visits * by_state[:, None]) / (self.visits + self.shrinkage)
        value = np.einsum("ij,ij->i", gains[self.place_state], self.chances)
        return by_state[:, None] + gains, by_state[self.place_state] + value

    def iterate(self, scope: Scope, earned: Floats, counted: Any) -> tuple[Floats, Floats]:
        value = np.zeros(len(self.chances))
        for _ in range(_sweeps(scope, MOST_SWEEPS)):
            totals = earned + scope.discount * (counted @ value).reshape(earned.shape)
            before = value
            q, value = self.backup(totals, totals.sum() / max(self.visits.sum(), 1))
            if np.abs(value - before).max() <= 1e-10 * np.abs(value).max():
                break
        return q, value


def _regressed(problem: _Problem, model: Any, folds: Integers | None) -> Predictions:
    scope, log = problem.scope, problem.scope.log
    fitter = fitter_of(log, model, problem.by_step)
    taken, value, following = np.zeros((3, len(log)))
    everything: Flags = np.ones(len(log), np.bool_)
    for fold in [None] if folds is None else range(FOLDS):
        held = everything if folds is None else folds == fold
        fitted = everything if folds is None else ~held
        if not fitted.any() or not held.any():
            continue
        fit = fitter(fitted)
        if not log.is_sequential:
            taken[held], value[held] = _expected(problem, fit(scope.reward, held), held)
            continue
        ahead = np.zeros(len(log))
        for _ in range(_sweeps(scope, MOST_REGRESSIONS)):
            # A regression on its own predictions can diverge.
            q = fit(scope.reward + scope.discount * ahead, everything)
            q = np.clip(q, *_reach(scope))
            latest, before = _chained(scope, *_expected(problem, q, everything)), ahead
            ahead = np.asarray(latest.following)
            if np.abs(ahead - before).max() <= 1e-4 * np.abs(ahead).max():
                break
        taken[held], value[held], following[held] = (part[held] for part in (*latest[:2], ahead))
    return Predictions(taken, value, following if log.is_sequential else None)


def _reach(scope: Scope) -> tuple[float, float]:
    """What remains of an episode can be worth no more than the whole range, either way."""
    least, most = scope.return_range
    return min(least, least - most), max(most, most - least)
