"""Put a log's rows in order: one for each decision, episode by episode."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Integers, offsets
from bellmark.errors import ModelError
from bellmark.formats.logs.columns import option
from bellmark.formats.naming import BLANK, read_names
from bellmark.formats.numbers import read_flags, read_numbers
from bellmark.formats.table import Table


class Order(NamedTuple):
    """As in `Log`."""

    rows: Integers | None = None
    first_row: Integers | None = None
    cut: Flags | None = None


def superseded(table: Table, blank: Flags) -> Flags:
    """The rows without a reward whose decision has a complete row, or an earlier one."""
    _, (decision,) = read_names(table, "decision")
    table.complain(decision == BLANK, "decision", "Give one on every row.")
    order = np.argsort(2 * decision.astype(np.int64) + blank, kind="stable")
    repeats = np.zeros(len(table), np.bool_)
    repeats[order[1:]] = np.diff(decision[order]) == 0
    fix = "It has a row with a reward already. Keep one, or give each decision its own id."
    table.complain(repeats & ~blank & (decision != BLANK), "decision", fix)
    return repeats & blank


def order_of(table: Table, state: Integers, next_state: Integers | None) -> Order:
    ends = {
        title: read_flags(table, title) for title in ("terminated", "truncated") if title in table
    }
    if "episode" not in table and not ends:
        _require_no_episodes(table)
        return Order()
    stops = np.logical_or.reduce([np.zeros(len(table), np.bool_), *ends.values()])
    episode = _episodes(table) if "episode" in table else np.cumsum(stops) - stops
    step = _steps(table) if "step" in table else np.zeros(len(table), np.int64)
    if table.problems:
        return Order()
    later = np.diff(episode)
    in_order = bool(np.all((later > 0) | ((later == 0) & (np.diff(step) >= 0))))
    rows = np.arange(len(table)) if in_order else np.lexsort((step, episode))
    first_row = offsets(np.bincount(episode))
    last = rows[first_row[1:] - 1]
    goes_on = np.ones(len(table), np.bool_)
    goes_on[last] = False
    following = np.empty_like(rows)
    following[rows] = np.roll(rows, -1)

    if "step" in table:
        _check_steps(table, step, rows[first_row[:-1]], following, goes_on)
    for title, flags in ends.items():
        fix = "Its episode has later rows. Give each episode its own name, or add a 'step' column."
        table.complain(flags & goes_on, title, fix)
    if next_state is not None:
        table.complain(
            goes_on & (next_state != BLANK) & (next_state != state[following]),
            "next_state",
            lambda row: (
                f"The episode's next row has {table.quote('state', int(following[row]))}. "
                "Restore any missing rows, or order them with a 'step' column."
            ),
        )
    cut = ~ends["terminated"][last] if "terminated" in ends else stops[last]
    if len(last) == len(table) and not cut.any():
        return Order()
    return Order(None if in_order else rows, first_row, cut)


def _episodes(table: Table) -> Integers:
    """Episodes are numbered by name, so that the order of the rows changes nothing."""
    names, (episode,) = read_names(table, "episode")
    table.complain(episode == BLANK, "episode", "Give one on every row, even where it repeats.")
    if names.are_integers or table.problems:
        return episode
    return np.argsort(np.argsort(list(map(str, names))))[episode]


def _steps(table: Table) -> Integers:
    (step,) = read_numbers(table, "step")
    whole = (step == np.floor(step)) & (np.abs(step) < 2**53)
    table.complain(~whole & ~np.isnan(step), "step", "Give a whole number.")
    return np.where(whole, step, 0).astype(np.int64)


def _check_steps(
    table: Table, step: Integers, first: Integers, following: Integers, goes_on: Flags
) -> None:
    stray = np.zeros(len(table), np.bool_)
    stray[following[goes_on & (step[following] != step + 1)]] = True
    # Steps that are counted through the whole log start anywhere.
    if np.count_nonzero(step == (start := step.min())) > 1:
        stray[first[step[first] != start]] = True
    fix = f"Number each episode's steps {start}, {start + 1}, ... with no gap and no repeat."
    table.complain(stray, "step", fix)


def _require_no_episodes(table: Table) -> None:
    if "step" in table and 1 < table.cells["step"].n_unique() < len(table):
        raise ModelError(
            f"{table.source} has steps that repeat, but no 'episode' column. Name it with "
            f"{option('episode')} or, if rows stand alone, give {option('step')} an empty name."
        )
