"""Tables that say something of each state of a model: a policy, a start, final values."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from bellmark.arrays import Floats, Integers, owners
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.formats.frames import frame_table
from bellmark.formats.header import Columns
from bellmark.formats.naming import BLANK, match_names
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_blank
from bellmark.formats.tables import read_table
from bellmark.model.mdp import MDP, start_distribution
from bellmark.model.names import Names, listing
from bellmark.model.policy import Policy

POLICY = Columns(("state", "action"), ("probability", "step"), optional=("probability", "step"))


def read_policy(path: Any, mdp: MDP, *, normalize: bool = False) -> Policy:
    """A policy from the columns `state` and `action`, of a file or a frame.

    A `probability` column makes it stochastic, and a `step` column, from 0, makes it depend on
    the step. A state that has ended is left out or has a blank action.
    """
    is_frame = hasattr(path, "columns")
    table = frame_table(path, POLICY) if is_frame else read_table(path, POLICY)
    table.refuse_problems()
    state = _states(table, mdp.states)
    acts = (state < 0) | ~mdp.ended[state] | ~is_blank(table.cells["action"])
    table, state = table.only(acts), state[acts]
    pairs = _pairs(table, mdp, state)
    chances = read_probabilities(table) if "probability" in table else np.ones(len(table))
    step = read_steps(table) if "step" in table else np.zeros(len(table), np.int64)
    table.refuse_problems()
    if "probability" not in table:
        fix = "It has a row already. Keep one, or add a 'probability' or a 'step' column."
        _refuse_repeats(table, step * len(mdp.states) + state, fix)

    policies = []
    order = np.argsort(step, kind="stable")
    for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(step))[:-1])):
        with _blaming(f"{table.source}, step {number}" if "step" in table else table.source):
            policies.append(Policy.from_weights(mdp, pairs[rows], chances[rows], normalize))
    return Policy.by_step(policies)


def read_start(path: PathLike, mdp: MDP, *, normalize: bool = False) -> Floats:
    """The probability of starting in each state, from the columns `state` and `probability`."""
    return read_distribution(path, mdp.states, normalize)


def read_distribution(path: PathLike, states: Names, normalize: bool) -> Floats:
    table = read_table(path, Columns(("state",), ("probability",)))
    chances = _by_state(table, states, read_probabilities(table))
    with _blaming(str(path)):
        return start_distribution(states, chances, normalize)


def read_values(path: PathLike, mdp: MDP) -> Floats:
    """A value for each state, from the columns `state` and `value`; 0 for a state left out."""
    table = read_table(path, Columns(("state",), ("value",)))
    (values,) = read_numbers(table, "value")
    table.complain(np.isinf(values), "value", "Give a finite number.")
    return _by_state(table, mdp.states, values)


def _by_state(table: Table, states: Names, numbers: Floats) -> Floats:
    state = _states(table, states)
    table.refuse_problems()
    _refuse_repeats(table, state, "It has a row already. Keep one.")
    return np.bincount(state, numbers, len(states)).astype(np.float64)


def _states(table: Table, states: Names) -> Integers:
    state = match_names(table, "state", states)
    table.complain(state == BLANK, "state", "Give one on every row.")
    return state


def _pairs(table: Table, mdp: MDP, state: Integers) -> Integers:
    """The model's row for each of the table's."""
    action = match_names(table, "action", mdp.action_names)
    width = len(mdp.action_names)
    keys = owners(mdp.rows.first_pair).astype(np.int64) * width + mdp.pair_action
    wanted = state.astype(np.int64) * width + action
    order = np.argsort(keys, kind="stable")
    pairs = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]

    def fix(row: int) -> str:
        actions = mdp.actions(mdp.states[state[row]])
        return (
            f"Give one of {listing(actions)}." if actions else "Leave it blank: the state has none."
        )

    lacking = (action == BLANK) | ((action >= 0) & (keys[pairs] != wanted))
    table.complain((state >= 0) & lacking, "action", fix)
    return pairs


def read_probabilities(table: Table) -> Floats:
    (chances,) = read_numbers(table, "probability")
    table.complain((chances < 0) | np.isinf(chances), "probability", "Give a number from 0 to 1.")
    return chances


def read_steps(table: Table) -> Integers:
    (step,) = read_numbers(table, "step")
    distinct = np.unique(step)
    gapless = np.count_nonzero(np.cumprod(distinct == np.arange(len(distinct))))
    stray = ~np.isin(step, distinct[:gapless])
    table.complain(stray & ~np.isnan(step), "step", "Number the steps 0, 1, 2, ... with no gap.")
    return np.where(stray, 0, step).astype(np.int64)


def _refuse_repeats(table: Table, keys: Integers, fix: str) -> None:
    repeated = np.ones(len(keys), np.bool_)
    repeated[np.unique(keys, return_index=True)[1]] = False
    table.complain(repeated, "state", fix)
    table.refuse_problems()


@contextlib.contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        problems = (f"{place}: {text[0].lower()}{text[1:]}" for text in error.problems)
        raise ModelError(*problems) from None
