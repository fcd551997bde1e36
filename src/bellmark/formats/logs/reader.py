"""From a table to a log."""

import json
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from bellmark.arrays import Flags, Floats, Integers
from bellmark.errors import ModelError
from bellmark.formats.logs.columns import context_features, open_log, option, read_numbers_or_flags
from bellmark.formats.logs.episodes import order_of, superseded
from bellmark.formats.logs.log import Log, spelling
from bellmark.formats.naming import BLANK, look_alikes, read_names
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_blank, is_text
from bellmark.model.mdp import SUM_TOLERANCE
from bellmark.model.names import Names, plain_name

# Its square, times that of the largest weight, is still finite.
LARGEST_REWARD = 1e30


def parse_log(
    source: Any,
    given: Mapping[str, str],
    *,
    context: Sequence[str] | None,
    unrewarded: float | str | None,
    with_propensities: bool,
    minimize: bool | None,
    sheet: str | None,
) -> Log:
    """`given` holds the user's titles. Without propensities, the log holds 1 for each."""
    if unrewarded not in (None, "unknown", "drop") and not (
        isinstance(unrewarded, Real) and abs(float(unrewarded)) <= LARGEST_REWARD
    ):
        raise ModelError(f"unrewarded is {unrewarded!r}. Give a number, 'unknown' or 'drop'.")
    table, keys = open_log(source, given, sheet)
    paid = _paid_column(table, given)
    column, notes = table.cells[paid], []
    blank = np.isnan(column.to_numpy()) if column.dtype.is_float() else is_blank(column)
    if "decision" in table:
        kept = ~superseded(table, blank)
        table, blank = table.only(kept), blank[kept]
        unrewarded = "unknown" if unrewarded is None else unrewarded
    reward = _rewards(table, paid, blank, unrewarded)
    propensity = _propensities(table) if with_propensities else np.ones(len(table))
    actions, (action,) = read_names(table, "action")
    table.complain(action == BLANK, "action", "Give one on every row.")
    states, state, next_state = _states(table)
    order = order_of(table, state, next_state)
    table.refuse_problems()
    offer = offers = None
    if "offered" in table:
        actions, offer, offers = _offers(table, actions, action)
    if isinstance(unrewarded, str) and order.first_row is not None:
        table.complain(blank, paid, f"In an episode it needs a number: see {option('unrewarded')}.")
    table.refuse_problems()
    if blank.any() and unrewarded != "unknown":
        done = f"Each counts as {unrewarded}."
        if unrewarded == "drop":
            done = "They are left out, which biases the result unless they are like the others."
        notes.append(f"{blank.sum():,} of {len(table):,} decisions have no {paid}. {done}")

    def arranged(column: Any) -> Any:
        return column if column is None or order.rows is None else column[order.rows]

    if context is None:
        context = list(context_features(keys))
    log = Log(
        table,
        keys,
        order.rows,
        actions=actions,
        action=arranged(action).astype(np.intp),
        reward=arranged(reward),
        propensity=arranged(propensity),
        minimize=paid == "cost" if minimize is None else minimize,
        states=states,
        state=arranged(state).astype(np.intp, copy=False),
        first_row=order.first_row,
        cut=order.cut,
        next_state=arranged(next_state),
        offer=arranged(offer),
        offers=offers,
        context=tuple(context),
        notes=(*notes, *look_alikes("action", actions), *look_alikes("state", states)),
    )
    for title in context:
        if log.key(title) in ("action", paid, "propensity", "next_state"):
            raise ModelError(f"The column {title!r} is not known before the decision: no context.")
    return log.only(~blank) if unrewarded == "drop" and blank.any() else log


def _paid_column(table: Table, given: Mapping[str, str]) -> str:
    held = [title for title in ("reward", "cost") if title in table]
    held = [title for title in held if title in given] or held
    if len(held) != 1:
        raise ModelError(
            f"{table.source} has {'both a' if held else 'neither a'} 'reward' "
            f"{'and' if held else 'nor'} a 'cost' column. Name the one to judge by, with "
            f"{option('reward')} or {option('cost')}."
        )
    return held[0]


def _rewards(table: Table, paid: str, blank: Flags, unrewarded: float | str | None) -> Floats:
    if unrewarded is None:
        fix = f"Give a number, or say what a blank means with {option('unrewarded')}."
        table.complain(blank, paid, fix)
    elif isinstance(unrewarded, str) and blank.all():
        raise ModelError(f"{table.source}: no decision has a {paid} yet.")
    filled = table.only(~blank)
    (numbers,) = read_numbers_or_flags(filled, paid)
    filled.complain(np.abs(numbers) > LARGEST_REWARD, paid, "Give a number from -1e30 to 1e30.")
    if not blank.any():
        return numbers
    reward = np.full(len(table), unrewarded if isinstance(unrewarded, Real) else np.nan, float)
    reward[~blank] = numbers
    return reward


def _propensities(table: Table) -> Floats:
    if "propensity" not in table:
        raise ModelError(
            f"{table.source} has no column 'propensity': the probability that the logging policy "
            f"gave to the action it took. Name it with {option('propensity')} or, if it was not "
            f"recorded, use {option('estimate_propensities')}."
        )
    (propensity,) = read_numbers(table, "propensity")
    table.complain(
        (propensity <= 0) | (propensity > 1 + SUM_TOLERANCE),
        "propensity",
        "Give the probability that the action had of being taken: above 0, and at most 1.",
    )
    return propensity


def _states(table: Table) -> tuple[Names, Integers, Integers | None]:
    if "state" not in table:
        return Names([None]), np.zeros(len(table), np.intp), None
    titles = [title for title in ("state", "next_state") if title in table]
    states, (state, *following) = read_names(table, *titles)
    table.complain(state == BLANK, "state", "Give one on every row, even where it repeats.")
    return states, state, following[0] if following else None


def _offers(table: Table, actions: Names, action: Integers) -> tuple[Names, Integers, Flags]:
    """The actions with those added that were never taken, each row's set, and the sets."""
    lists, (offer,) = read_names(table, "offered")
    is_json = is_text(table.cells["offered"])
    known = {spelling(name): at for at, name in enumerate(actions)}
    added: list[Any] = []
    members: list[list[int]] = []
    for cell in lists:
        names = _json_list(cell) if is_json else cell
        members.append([])
        for name in map(plain_name, names if isinstance(names, list | tuple) else ()):
            if (text := spelling(name)) not in known:
                known[text] = len(actions) + len(added)
                added.append(name)
            members[-1].append(known[text])
    # The last set is empty, and serves for a blank.
    offers = np.zeros((len(lists) + 1, len(actions) + len(added)), np.bool_)
    for at, positions in enumerate(members):
        offers[at, positions] = True
    fix = 'Give a JSON list, such as ["a", "b"], that holds the action taken.'
    table.complain(~offers[offer, action], "offered", fix)
    return Names([*actions, *added]) if added else actions, offer, offers[:-1]


def _json_list(cell: Any) -> Any:
    try:
        return json.loads(str(cell))
    except ValueError, RecursionError:
        return None
