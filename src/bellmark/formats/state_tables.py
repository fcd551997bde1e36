"""Tables that say something of each state of a model: a policy, a start, final values."""

import ast
import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, overload

import numpy as np

from bellmark.arrays import Floats, Integers
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.formats.frames import frame_table
from bellmark.formats.header import Columns
from bellmark.formats.naming import BLANK, match_names, read_names
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_blank
from bellmark.formats.tables import read_table
from bellmark.model.mdp import MDP, SUM_TOLERANCE, start_distribution
from bellmark.model.names import Names, listing
from bellmark.model.policy import Policy

POLICY = Columns(("state", "action"), ("probability", "step"), optional=("probability", "step"))
_LITERAL = re.compile(r"\(|-?[0-9][-+.e0-9]*$|True$|False$")


@overload
def read_policy(path: Any, mdp: MDP, *, normalize: bool = False) -> Policy: ...
@overload
def read_policy(path: Any, mdp: None = None, *, normalize: bool = False) -> dict[Any, Any]: ...
def read_policy(
    path: Any, mdp: MDP | None = None, *, normalize: bool = False
) -> Policy | dict[Any, Any]:
    """A policy from the columns `state` and `action`, of a file or a frame.

    A `probability` column makes it stochastic, and a `step` column, from 0, makes it depend on
    the step. A state that has ended is left out or has a blank action.

    Without a model it is a dictionary, {state: action} or {state: {action: probability}}, in which
    the text of a tuple, a number or a truth value, such as `(12, 1, True)`, is that value.
    """
    table = _open(path, POLICY)
    if mdp is None:
        return _as_dictionary(table, normalize)
    state = _states(table, mdp.states)
    acts = (state < 0) | ~mdp.ended[state] | ~is_blank(table.cells["action"])
    table, state = table.only(acts), state[acts]
    pairs = _pairs(table, mdp, state)
    chances, step = _chances_and_steps(table, state, len(mdp.states))
    policies = []
    order = np.argsort(step, kind="stable")
    for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(step))[:-1])):
        with _blaming(f"{table.source}, step {number}" if "step" in table else table.source):
            policies.append(Policy.from_weights(mdp, pairs[rows], chances[rows], normalize))
    return Policy.by_step(policies)


def read_rules(source: Any) -> list[dict[Any, dict[Any, float]]]:
    """For each step, {state: {action: probability}}. Without a `state` column the state is None."""
    return _rules(_open(source, POLICY._replace(optional=(*POLICY.optional, "state"))))


def _open(source: Any, columns: Columns) -> Table:
    is_frame = hasattr(source, "columns")
    table = frame_table(source, columns) if is_frame else read_table(source, columns)
    table.refuse_problems()
    return table


def _rules(
    table: Table, rename: Callable[[Any], Any] = lambda name: name
) -> list[dict[Any, dict[Any, float]]]:
    names, (action,) = read_names(table, "action")
    actions = list(map(rename, names))
    # A state that has ended has a blank action.
    table, action = table.only(action != BLANK), action[action != BLANK]
    if not len(table):
        raise ModelError(f"{table.source} names no action.")
    states: list[Any] = [None]
    state: Integers = np.zeros(len(table), np.int64)
    if "state" in table:
        names, (state,) = read_names(table, "state")
        table.complain(state == BLANK, "state", "Give one on every row.")
        states = list(map(rename, names))
    chances, steps = _chances_and_steps(table, state, len(states))
    rules: list[dict[Any, dict[Any, float]]] = [{} for _ in range(steps.max() + 1)]
    for step, at, code, chance in zip(steps, state, action, chances.tolist(), strict=True):
        options = rules[step].setdefault(states[at], {})
        options[actions[code]] = options.get(actions[code], 0.0) + chance
    return rules


def _chances_and_steps(table: Table, state: Integers, state_count: int) -> tuple[Floats, Integers]:
    chances = _probabilities(table) if "probability" in table else np.ones(len(table))
    step = _steps(table) if "step" in table else np.zeros(len(table), np.int64)
    table.refuse_problems()
    if "probability" not in table:
        keys = step * state_count + state
        if "state" in table:
            fix = "It has a row already. Keep one, or add a 'probability' or a 'step' column."
            _refuse_repeats(table, keys, fix)
        elif len(np.unique(keys)) < len(keys):
            raise ModelError(
                f"{table.source} has several actions, but neither a 'state' nor a 'probability' "
                "column. Add one."
            )
    return chances, step


def _as_dictionary(table: Table, normalize: bool) -> dict[Any, Any]:
    rule, *later = _rules(table, _as_written)
    if later:
        raise ModelError(f"{table.source} has a policy for each step, which needs a model.")
    totals = {state: sum(options.values()) for state, options in rule.items()}
    for state, total in totals.items():
        if not 0 < total < np.inf or not (normalize or abs(total - 1) <= SUM_TOLERANCE):
            raise ModelError(
                f"{table.source}: the policy's probabilities in state {state!r} sum to "
                f"{total:.10g}, not 1. Correct them."
            )
    if all(len(options) == 1 for options in rule.values()):
        return {state: next(iter(options)) for state, options in rule.items()}
    return {
        state: {action: chance / totals[state] for action, chance in options.items()}
        for state, options in rule.items()
    }


def _as_written(name: Any) -> Any:
    """The tuple, number or truth value that a table holds as this text, or else the name."""
    if not isinstance(name, str) or not _LITERAL.match(name):
        return name
    # Python warns of a backslash that it does not know.
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError),
    ):
        value = ast.literal_eval(name)
        hash(value)
        return value if isinstance(value, tuple) or str(value) == name else name
    return name


def read_start(path: PathLike, mdp: MDP, *, normalize: bool = False) -> Floats:
    """The probability of starting in each state, from the columns `state` and `probability`."""
    return read_distribution(path, mdp.states, normalize)


def read_distribution(path: PathLike, states: Names, normalize: bool) -> Floats:
    table = read_table(path, Columns(("state",), ("probability",)))
    chances = _by_state(table, states, _probabilities(table))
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
    pairs = mdp.find_pairs(state, action)

    def fix(row: int) -> str:
        actions = mdp.actions(mdp.states[state[row]])
        return (
            f"Give one of {listing(actions)}." if actions else "Leave it blank: the state has none."
        )

    lacking = (action == BLANK) | ((action >= 0) & (pairs < 0))
    table.complain((state >= 0) & lacking, "action", fix)
    return pairs


def _probabilities(table: Table) -> Floats:
    (chances,) = read_numbers(table, "probability")
    table.complain((chances < 0) | np.isinf(chances), "probability", "Give a number from 0 to 1.")
    return chances


def _steps(table: Table) -> Integers:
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
