"""`fit_model`: the model that a log's transitions make, by counting."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.arrays import Floats, Integers, owners
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log
from bellmark.model.build import build
from bellmark.model.draft import group_outcomes
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.offline.reading import as_log


class Fitted(NamedTuple):
    mdp: MDP
    # For each of the model's pairs: how often it was logged, and its state and action in the log.
    visits: Floats
    state: Integers
    action: Integers


def fit_model(log: Any) -> MDP:
    """A model of the states and actions logged, with their frequencies and mean rewards.

    It starts where the episodes did. Solving it trusts an action that was tried once as much as
    any other; `improve` does not.
    """
    return fitted_to(as_log(log)).mdp


def fitted_to(log: Log) -> Fitted:
    if log.is_sequential and not log.has_states:
        raise ModelError(
            f"{log.table.source} has episodes but no 'state' column, which a model needs. "
            "Name it with --state (state=)."
        )
    following, ends = _transitions(log)
    usable = (following >= 0) & ~np.isnan(log.reward)
    # A state in which nothing was logged would pass for an end that is worth 0.
    while True:
        acts = np.bincount(log.state[usable], minlength=len(log.states)) > 0
        if not (stranded := usable & ~ends & ~acts[following]).any():
            break
        usable &= ~stranded
    starts = np.bincount(log.state[log.step == 0], minlength=len(acts))[acts].astype(np.float64)
    if not starts.any():
        raise ModelError(
            f"{log.table.source} has too few transitions for a model: every episode was cut short "
            "without returning to a state that it had seen."
        )
    position = np.cumsum(acts) - 1
    columns = {"state": log.state, "action": log.action, "next": following, "ends": ends}
    outcomes = (
        pl.DataFrame(columns | {"reward": log.reward})
        .filter(usable)
        .group_by(*columns)
        .agg(pl.col("reward").mean(), visits=pl.len())
        .sort(*columns)
    )
    state, action, following, ends, reward, visits = (column.to_numpy() for column in outcomes)
    kept = np.flatnonzero(acts)
    integers = log.states.integers
    states = Names([log.states[at] for at in kept] if integers is None else integers[kept])
    draft = group_outcomes(
        states,
        log.actions,
        state=position[state],
        action=action,
        next_state=position[following],
        probability=visits.astype(np.float64),
        reward=reward,
        terminated=ends,
    )
    pair_visits = np.add.reduceat(draft.probability, draft.first_outcome[:-1].astype(np.intp))
    mdp = build(draft, minimize=log.minimize, start=starts, normalize=True)
    return Fitted(mdp, pair_visits, kept[owners(mdp.rows.first_pair)], mdp.pair_action)


def _transitions(log: Log) -> tuple[Integers, Any]:
    """Each row's next state, or -1 if it is unknown, and whether the episode ends there."""
    if log.cut is None:
        return log.state, np.ones(len(log), np.bool_)
    following, last = np.roll(log.state, -1), log.last_row
    after_cut = -1 if log.next_state is None else log.next_state[last]
    following[last] = np.where(log.cut, after_cut, log.state[last])
    ends = np.zeros(len(log), np.bool_)
    ends[last] = ~log.cut
    return following, ends
