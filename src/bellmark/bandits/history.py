"""Past pulls from a file, a frame or arrays, checked and in an agent's own numbering."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.arrays import Floats, Integers
from bellmark.bandits.contexts import (
    PREFIX,
    STATE,
    Contexts,
    Discrete,
    Features,
    identity,
    spelling,
)
from bellmark.bandits.strategy import LARGEST
from bellmark.errors import ModelError
from bellmark.formats.frames import frame_table, from_objects
from bellmark.formats.header import Columns
from bellmark.formats.logs.columns import alike_titles, context_features, read_numbers_or_flags
from bellmark.formats.naming import look_alikes, read_names
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_blank, is_text
from bellmark.formats.tables import read_table
from bellmark.model.names import did_you_mean, listing


class History(NamedTuple):
    arms: Integers
    rewards: Floats
    rows: Integers
    # Under its column, each numeric feature; and for each category, the column of each value.
    numbers: dict[int, Floats]
    indicators: list[Integers]
    # All features in one piece, where they were given so. Their values are yet to be checked.
    matrix: Floats | None = None


def read_history(
    history: Any,
    arrays: tuple[Any, Any, Any],
    arms: Sequence[Any],
    contexts: Contexts,
    limits: tuple[float, float],
) -> History:
    """`contexts` grows by what is new in the history."""
    matrix = None
    if history is None:
        table, matrix = _from_arrays(*arrays, contexts)
    elif any(array is not None for array in arrays):
        raise ModelError("Give fit a table, or actions= and rewards=, not both.")
    elif isinstance(history, str | os.PathLike):
        table = read_table(history, _columns(contexts))
    else:
        table = frame_table(history, _columns(contexts))
    if "decision" in table:
        table = _rewarded(table)
    (rewards,) = read_numbers_or_flags(table, "reward")
    fix = f"Give a number from {limits[0]:g} to {limits[1]:g}."
    table.complain((rewards < limits[0]) | (rewards > limits[1]), "reward", fix)
    positions = {identity(spelling(arm, "An arm")): at for at, arm in enumerate(arms)}

    def position(name: Any) -> int:
        if (text := identity(spelling(name, "It"))) not in positions:
            raise ModelError(
                f"There is no such arm.{did_you_mean(name, arms)} The arms are {listing(arms)}; "
                "add_arm adds one."
            )
        return positions[text]

    pulled = _numbered(table, "action", position)
    past = History(pulled, rewards, np.zeros(len(table), np.int64), {}, [], matrix)
    if isinstance(contexts, Discrete):
        past = past._replace(
            rows=_numbered(table, STATE, lambda name: contexts.place(contexts.checked(name))[0])
        )
    elif isinstance(contexts, Features) and matrix is None:
        _read_features(table, contexts, past)
    table.refuse_problems()
    return past


def _columns(contexts: Contexts) -> Columns:
    class WithFeatures(Columns):
        def locate(self, header: Sequence[str], place: str) -> dict[str, int]:
            # No other title is taken for a misspelling of one that is seldom there.
            found = Columns(self.labels[1:], self.numbers).locate(header, place)
            if (ids := Columns(self.labels[:1], ())).all_in(header):
                found |= ids.locate(header, place)
            if isinstance(contexts, Features):
                found |= _feature_columns(contexts.names, header, place)
            return found

    labels = ("decision", "action", *[STATE] * isinstance(contexts, Discrete))
    return WithFeatures(labels, ("reward",), ("decision",))


def _feature_columns(names: list[str], header: Sequence[str], place: str) -> dict[str, int]:
    """A feature that the agent knows may stand under its bare name."""
    titles = [title.strip() for title in header]
    marked = list(context_features(titles).values())
    if not (names or marked):
        raise ModelError(
            f"{place}: no column's title begins with {PREFIX!r}. Rename those that hold features, "
            "or name them in the agent's features=."
        )
    found = {}
    for name in names or marked:
        title = PREFIX + name
        alike = alike_titles(title, titles) or alike_titles(name, titles)
        if len(alike) != 1:
            # This says which title is missing or stands twice.
            wanted = Columns((titles[alike[0]] if alike else title,), ())
            alike = [*wanted.locate(header, place).values()]
        found[title] = alike[0]
    return found


def _from_arrays(
    actions: Any, rewards: Any, given: Any, contexts: Contexts
) -> tuple[Table, Floats | None]:
    if actions is None or rewards is None:
        raise ModelError("Give fit a table or a file, or else actions= and rewards=.")
    cells, matrix = (
        {"action": _series(actions, "actions"), "reward": _series(rewards, "rewards")},
        None,
    )
    if given is None or not isinstance(contexts, Discrete | Features):
        contexts.checked(given)
    elif isinstance(contexts, Discrete):
        cells[STATE] = _series(given, "contexts")
    else:
        matrix = _matrix(given, contexts)
    lengths = [*map(len, cells.values()), *([] if matrix is None else [len(matrix)])]
    if len(set(lengths)) > 1:
        raise ModelError(f"The arrays have the lengths {lengths}. Give each one entry for a pull.")
    return Table(
        pl.DataFrame(cells), "The arrays", lambda: np.arange(lengths[0]), typed=True
    ), matrix


def _series(values: Any, name: str) -> pl.Series:
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise ModelError(f"{name} must be a flat list or array, with an entry for each pull.")
    if hasattr(values, "dtype") and (array := np.asarray(values)).dtype.kind in "biufU":
        return pl.Series(array)
    return from_objects(list(values))


def _matrix(given: Any, features: Features) -> Floats:
    try:
        matrix = np.asarray(given, np.float64)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.ndim != 2 or features.categories or hasattr(given, "columns"):
        raise ModelError(
            "contexts must be a matrix of numbers, with a row for each pull. Where features have "
            "names or categories, give fit one table with the actions and rewards."
        )
    features.place(features.checked(np.zeros(matrix.shape[1])))
    return matrix


def _rewarded(table: Table) -> Table:
    """In a log, a row without a reward only notes that a decision was made."""
    table = table.only(~is_blank(table.cells["reward"]))
    ids = table.cells["decision"]
    if ids.dtype != pl.Object:
        again = ~ids.is_first_distinct().to_numpy() & ~is_blank(ids)
        table.complain(again, "decision", "An earlier row has its reward already. Remove one.")
    return table


def _numbered(table: Table, title: str, number: Callable[[Any], int]) -> Integers:
    """The number of each cell's name. A name that `number` refuses is a problem in the table."""
    names, (positions,) = read_names(table, title)
    # A blank has the position -1.
    numbers, fixes = np.full(len(names) + 1, -1), {-1: "Give a name."}
    for at, name in enumerate(names):
        try:
            numbers[at] = number(name)
        except ModelError as error:
            fixes[at] = str(error)
    if title != "action" and not fixes.keys() - {-1}:
        for remark in look_alikes(f"{title} value", names):
            warnings.warn(f"{table.source}: {remark}", stacklevel=2)
    found = numbers.take(positions)
    table.complain(found < 0, title, lambda row: fixes[positions[row]])
    return found


def _read_features(table: Table, features: Features, past: History) -> None:
    if not features.names:
        titles = [title for title in table.cells.columns if title.startswith(PREFIX)]
        kinds = {t.removeprefix(PREFIX): float if _is_numeric(table, t) else str for t in titles}
        vars(features).update(vars(Features.declared(kinds)))
    titles = [PREFIX + name for name in features.numbers]
    found = read_numbers_or_flags(table, *titles)
    for column, title, numbers in zip(features.numbers.values(), titles, found, strict=True):
        if len(numbers) and not -LARGEST <= numbers.min() <= numbers.max() <= LARGEST:
            table.complain(abs(numbers) > LARGEST, title, f"Give a number of at most {LARGEST:g}.")
        past.numbers[column] = numbers
    for name in features.categories:

        def column_of(value: Any, name: str = name) -> int:
            if fix := features.refusal(name, text := spelling(value, "It")):
                raise ModelError(fix)
            return features.column_of(name, text)

        past.indicators.append(_numbered(table, PREFIX + name, column_of))
    features.require_room(0)


def _is_numeric(table: Table, title: str) -> bool:
    """Mostly numbers means numbers, so that a slip among them is reported and is no category."""
    column = table.cells[title]
    if table.typed and column.dtype != pl.Object:
        return not is_text(column)
    sample = replace(table, problems=[]).only(np.arange(len(table)) < 1000)
    (numbers,) = read_numbers(sample, title)
    spelt = sample.cells[title].to_list()
    seems = [isinstance(cell, str) and cell.strip(" +-.,0123456789") == "" for cell in spelt]
    return bool(2 * np.count_nonzero(~np.isnan(numbers) | seems) >= len(sample))
