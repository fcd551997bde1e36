"""A model as a table with one row for each outcome."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from bellmark.arrays import Floats, Integers, owners
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, format_of, warn_of_losses
from bellmark.formats.frames import frame_table
from bellmark.formats.header import Columns
from bellmark.formats.naming import BLANK, guard_formulas, read_names, require_distinct_spellings
from bellmark.formats.numbers import read_flags, read_numbers
from bellmark.formats.source import Source
from bellmark.formats.table import Table
from bellmark.formats.tables import read_table, write_table
from bellmark.model.draft import group_outcomes
from bellmark.model.frames import name_column
from bellmark.model.mdp import MDP, Start
from bellmark.model.names import Names, listing

COLUMNS = Columns(
    labels=("state", "action", "next_state", "terminated"),
    numbers=("probability", "reward", "cost"),
    optional=("terminated", "reward", "cost"),
)


def from_frame(
    frame: Any, *, minimize: bool | None = None, start: Start | None = None, normalize: bool = False
) -> MDP:
    """A model from a Polars or pandas frame with the columns that `read` describes."""
    source = _source(frame_table(frame, COLUMNS).without_empty_rows())
    return source.build(minimize=minimize, start=start, normalize=normalize)


def read_model_table(path: PathLike, sheet: str | None) -> Source:
    return _source(read_table(path, COLUMNS, sheet))


def _source(table: Table) -> Source:
    if ("cost" in table) == ("reward" in table):
        held = "both a 'reward' and" if "cost" in table else "neither a 'reward' nor"
        raise ModelError(
            f"{table.source} has {held} a 'cost' column. It needs just one: "
            "rewards to maximise, or costs to minimise."
        )
    states, (state, next_state) = read_names(table, "state", "next_state")
    actions, (action,) = read_names(table, "action")
    for title, positions in ("state", state), ("action", action), ("next_state", next_state):
        table.complain(positions == BLANK, title, "Give one on every row, even where it repeats.")
    probability, reward = read_numbers(
        table, "probability", "cost" if "cost" in table else "reward"
    )
    terminated = read_flags(table, "terminated") if "terminated" in table else None

    if table.problems:
        placed = (state != BLANK) & (action != BLANK)
        table, state, action = table.only(placed), state[placed], action[placed]
        next_state = np.where(next_state[placed] == BLANK, state, next_state[placed])
        probability = _fill_gaps(
            probability[placed], state.astype(np.int64) * len(actions) + action
        )
        reward = np.where(np.isnan(reward), 0.0, reward)[placed]
        terminated = None if terminated is None else terminated[placed]
    draft = group_outcomes(
        states,
        actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=terminated,
        place=table.place,
    )
    return Source(draft, "cost" in table, problems=table.problems)


def _fill_gaps(probability: Floats, pair_key: Integers) -> Floats:
    """Let unreadable cells make up their row's sum, so that it is not reported as well."""
    _, pair = np.unique(pair_key, return_inverse=True)
    unread = np.isnan(probability)
    rest = np.maximum(1 - np.bincount(pair, np.where(unread, 0, probability)), 0)
    return np.where(unread, (rest / np.maximum(np.bincount(pair, unread), 1))[pair], probability)


def write_model_table(mdp: MDP, path: PathLike) -> None:
    mdp.require_reward()
    require_distinct_spellings(mdp.states, "state")
    require_distinct_spellings(mdp.action_names, "action")
    pair = owners(mdp.rows.first_outcome)
    reward = mdp.pair_reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward
    columns = [
        name_column("state", mdp.states, owners(mdp.rows.first_pair)[pair]),
        name_column("action", mdp.action_names, mdp.pair_action[pair]),
        name_column("next_state", mdp.states, mdp.next_state),
        pl.Series("probability", mdp.rows.probability),
        pl.Series("cost" if mdp.minimize else "reward", reward),
    ]
    if (terminated := mdp.terminated) is not None:
        columns.append(pl.Series("terminated", terminated))
    losses = list(_losses(mdp, format_of(path)))
    write_table(pl.DataFrame(columns), path)
    warn_of_losses(path, losses)


def _losses(mdp: MDP, kind: str) -> Iterator[str]:
    if mdp.given_start is not None:
        yield "the start is left out"
    if mdp.labels:
        yield f"the labels are left out ({listing(list(mdp.labels))})"
    if others := [name for name in mdp.reward_names if name != mdp.reward_name]:
        yield f"rewards other than {mdp.reward_name!r} are left out ({listing(others)})"
    mentioned = ~mdp.terminal
    mentioned[mdp.next_state] = True
    if not mentioned.all():
        isolated = [mdp.states[position] for position in np.flatnonzero(~mentioned)]
        yield f"states with no transition in or out are left out ({listing(isolated)})"
    for noun, names in ("state", mdp.states), ("action", mdp.action_names):
        if not names.are_integers:
            yield from _renaming(noun, names, kind)


def _renaming(noun: str, names: Names, kind: str) -> Iterator[str]:
    """Read the names as a file of this kind would give them, and describe the first to change."""
    cells = name_column(noun, names).to_frame()
    typed, text = kind in (".parquet", ".json"), kind not in (".parquet", ".json", ".xlsx")
    cells = guard_formulas(cells) if text else cells
    table = Table(
        cells, "", lambda: np.arange(len(names)), typed=typed, separator="," if text else None
    )
    read_back, (positions,) = read_names(table, noun)
    if len(read_back) < len(names):
        raise ModelError(
            f"Some of the {noun}s {listing(names)} would be read back as the same number. "
            "Rename them, or write .parquet or .npz."
        )
    for name, position in zip(names, positions, strict=True):
        if read_back[position] != name:
            yield f"the {noun} {name!r} will be read back as {read_back[position]!r}"
            return
