"""Names in a table's cells: read as a model's names, matched to them, and guarded on writing."""

import unicodedata
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.arrays import Integers
from bellmark.errors import ModelError
from bellmark.formats.table import Table, is_text
from bellmark.model.frames import name_column
from bellmark.model.names import (
    MOST_SPELLINGS,
    Names,
    collect_names,
    did_you_mean,
    plain_name,
    spelt,
)

# Text that a spreadsheet would run, or that begins with what reading strips. It is written after
# an apostrophe, and so is such text that has apostrophes in front already.
_FORMULA = r"'*[-=+@\s]"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
# 3.0 is how a column of floats spells 3. 007 and 3.000 are not whole numbers here.
_WHOLE = r"^(0|-?[1-9][0-9]*)(?:[.,]00?)?$"

BLANK = -1
UNKNOWN = -2


class _Labels(NamedTuple):
    """A column as its distinct cells, so that each is looked at once."""

    # In order of first appearance, and without blanks.
    distinct: pl.Series
    # Each row has a key, a small number. These are the keys of `distinct`; any other is a blank.
    keys: Integers
    row_keys: Integers

    def spread(self, positions: Integers) -> Integers:
        """From a position for each distinct cell, one for each row."""
        lookup = np.full(int(self.row_keys.max(initial=0)) + 1, BLANK, np.int32)
        lookup[self.keys] = positions
        return lookup.take(self.row_keys)


def guard_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String)
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NEGATIVE_NUMBER)
    return frame.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())


def read_names(table: Table, *titles: str) -> tuple[Names, list[Integers]]:
    """The names that some columns share, and each cell's position among them, or `BLANK`."""
    columns = [_labels(table, title) for title in titles]
    wholes = [_whole_numbers(column.distinct, table.typed) for column in columns]
    positions: Integers
    if not any(whole.has_nulls() for whole in wholes):
        distinct, positions = np.unique(pl.concat(wholes).to_numpy(), return_inverse=True)
        names = Names(distinct)
    else:
        # A typed column of integers beside one of text would otherwise never meet it.
        spell = any(column.distinct.dtype == pl.String for column in columns)
        mentions = [name for column in columns for name in _objects(column.distinct, spell)]
        if table.typed and any(_has_split_accents(column.distinct) for column in columns):
            mentions = _spelt_as_first(mentions)
        names, positions = collect_names(mentions)
    parts = np.split(positions, np.cumsum([len(whole) for whole in wholes])[:-1])
    return names, [column.spread(part) for column, part in zip(columns, parts, strict=True)]


def _has_split_accents(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and (_composed(cells) != cells).any()


def _composed(text: pl.Series) -> pl.Series:
    """With each accent as part of its letter. That is slow, and changes nothing in ASCII."""
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize("NFC")


def _spelt_as_first(names: list[Any]) -> list[Any]:
    """Names that differ only in how an accent is saved are one, though typed cells keep theirs."""
    first: dict[str, str] = {}
    return [
        first.setdefault(unicodedata.normalize("NFC", name), name) if type(name) is str else name
        for name in names
    ]


def match_names(table: Table, title: str, names: Names) -> Integers:
    """Each cell's position among a model's names, or `BLANK`, or `UNKNOWN` and a problem."""
    column = _labels(table, title)
    wholes = _whole_numbers(column.distinct, typed=False)
    if (integers := names.integers) is not None:
        found = wholes.replace_strict(integers, np.arange(len(names)), default=UNKNOWN).to_numpy()
    else:
        require_distinct_spellings(names, title)
        known = _by_spelling(names)
        cells = zip(_objects(column.distinct, False), wholes.cast(pl.String).to_list(), strict=True)
        found = np.array([known.get(spelt(x), known.get(whole, UNKNOWN)) for x, whole in cells])
    positions = column.spread(found)
    table.complain(
        positions == UNKNOWN,
        title,
        lambda row: f"The model has no such {title}.{did_you_mean(table.cells[title][row], names)}",
    )
    return positions


def require_distinct_spellings(names: Names, kind: str) -> None:
    """Refuse names, such as 1 and '1', that a table could not tell apart."""
    if names.are_integers:
        return
    spellings, seen = _as_read(name_column(kind, names)), dict[str, Any]()
    if spellings.n_unique() == len(names) and "" not in spellings:
        return
    for name, spelling in zip(names, spellings, strict=True):
        if not spelling or seen.setdefault(spelling, name) is not name:
            other = repr(seen[spelling]) if spelling else "a blank"
            raise ModelError(
                f"In a table the {kind} {name!r} cannot be told from {other}. "
                "Rename it, or keep the model as .npz and use it from Python."
            )


def look_alikes(kind: str, names: Names) -> Iterator[str]:
    """A remark on the first two names that differ only in case, width or a last full stop."""
    seen: dict[str, str] = {}
    for name in () if names.are_integers else names[:MOST_SPELLINGS]:
        plain = unicodedata.normalize("NFKC", str(name)).casefold().rstrip(".")
        if (other := seen.setdefault(plain, name)) != name:
            yield f"{other!r} and {name!r} count as two {kind}s. If they are one, spell them alike."
            return


def _as_read(names: pl.Series) -> pl.Series:
    return _composed(names.cast(pl.String).str.strip_chars())


def _by_spelling(names: Names) -> dict[str, int]:
    exact = name_column("", names).cast(pl.String)
    read = _as_read(exact)
    forms = [exact] if read.equals(exact) else [read, exact]
    return {spelling: at for form in forms for at, spelling in enumerate(form.to_list())}


def _labels(table: Table, title: str) -> _Labels:
    column = table.cells[title]
    if column.dtype in (pl.Object, pl.Int128, pl.UInt128) or column.dtype.is_nested():
        return _object_labels(table, title)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif is_text(column) and (table.typed or column.dtype == pl.String):
        # Categories of its own keep the keys small.
        column = column.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    distinct = column.unique(maintain_order=True).drop_nulls()
    if column.dtype.is_integer() and not column.has_nulls():
        keys = distinct.to_numpy()
        # Small integers serve as their own keys.
        if keys.min(initial=0) >= 0 and keys.max(initial=0) <= 4 * len(column):
            return _Labels(distinct, keys, column.to_numpy())
    if not is_text(column):
        keys = np.arange(len(distinct), dtype=np.int32)
        row_keys = column.replace_strict(distinct, keys, default=len(keys), return_dtype=pl.Int32)
        return _Labels(distinct, keys, row_keys.to_numpy())
    keys = distinct.to_physical().to_numpy()
    row_keys = column.to_physical().fill_null(int(keys.max(initial=0)) + 1)
    text = distinct.cast(pl.String)
    filled = text.str.strip_chars() != ""
    if not table.typed:
        # An accent may be saved as part of its letter or after it.
        text = _as_read(text)
    if table.separator is not None:
        text = text.str.replace(f"^'({_FORMULA})", "${1}")
    return _Labels(text.filter(filled), keys[filled.to_numpy()], row_keys.to_numpy())


def _object_labels(table: Table, title: str) -> _Labels:
    cells = [_as_name(cell) for cell in table.cells[title].to_list()]
    seen: dict[Hashable, int] = {None: 0}
    try:
        row_keys = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int32)
    except TypeError as error:
        raise ModelError(
            f"{table.source}: a {title} must be a string, a number or a tuple ({error})."
        ) from None
    return _Labels(pl.Series(list(seen)[1:], dtype=pl.Object), np.arange(1, len(seen)), row_keys)


def _whole_numbers(distinct: pl.Series, typed: bool) -> pl.Series:
    """Each cell as an integer, or null where it is not one."""
    if distinct.dtype.is_numeric():
        whole = distinct.cast(pl.Int64, strict=False)
        return whole.set((whole != distinct).fill_null(False), None)
    if typed:
        return pl.Series([None] * len(distinct), dtype=pl.Int64)
    if distinct.dtype != pl.String:
        distinct = pl.Series(list(map(str, distinct)), dtype=pl.String)
    return distinct.str.extract(_WHOLE).cast(pl.Int64, strict=False)


def _objects(distinct: pl.Series, spell: bool) -> list[Any]:
    if distinct.dtype == pl.String:
        return distinct.to_list()
    names = [_as_name(cell) for cell in distinct.to_list()]
    return list(map(str, names)) if spell and distinct.dtype.is_numeric() else names


def _as_name(cell: Any) -> Any:
    """A cell's content as a name: 3.0 is 3, NaN is None, and a struct is a tuple."""
    name = plain_name(list(cell.values()) if isinstance(cell, dict) else cell)
    if isinstance(name, float):
        return int(name) if name.is_integer() else None if np.isnan(name) else name
    return name
