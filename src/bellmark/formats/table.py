"""The cells of a table from any source, with their places and what is wrong with them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from bellmark.arrays import Flags, Integers
from bellmark.errors import ModelError
from bellmark.formats.source import line_ranges
from bellmark.model.problems import describe_each

# A message names its row by these columns.
_KEYS = ("state", "action")
# A workbook's column that may hold names or numbers is there twice, since they are spelt apart.
NUMBERS_IN = "numbers in "


@dataclass
class Table:
    """The wanted columns under their standard titles. Problems collect until `refuse_problems`."""

    cells: pl.DataFrame
    source: str
    # The line or row that the user sees each row on. Only an error needs to work that out.
    find_lines: Callable[[], Integers]
    unit: str = "row"
    # Whether cells have types of their own, so that the text "1" is not the number 1.
    typed: bool = False
    # What stood between the cells, where they come from text.
    separator: str | None = None
    problems: list[str] = field(default_factory=list)
    # Lines that are reported as a whole, so that their cells need no messages of their own.
    broken_lines: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return self.cells.height

    def __contains__(self, title: str) -> bool:
        return title in self.cells.columns

    def numeric(self, title: str) -> pl.Series:
        """The cells to read as this column's numbers."""
        return self.cells[NUMBERS_IN + title if NUMBERS_IN + title in self else title]

    @cached_property
    def lines(self) -> Integers:
        return self.find_lines()

    @property
    def broken(self) -> Flags:
        if not self.broken_lines:
            return np.zeros(len(self), np.bool_)
        return np.isin(self.lines, self.broken_lines)

    def only(self, rows: Flags) -> Table:
        """Some of the rows. Their problems join this table's."""
        if rows.all():
            return self
        return replace(self, cells=self.cells.filter(rows), find_lines=lambda: self.lines[rows])

    def without_empty_rows(self) -> Table:
        columns = self.cells.get_columns()
        if any(column.dtype.is_float() and not column.has_nulls() for column in columns):
            return self
        return self.only(~np.logical_and.reduce([is_blank(column) for column in columns]))

    def place(self, rows: Integers) -> str:
        """As in "machine.csv, lines 4-6, 9"."""
        return f"{self.source}, {line_ranges(self.lines[rows], self.unit)}"

    def complain(self, faulty: Flags, title: str, fix: str | Callable[[int], str]) -> None:
        """Note a problem with each of these cells: its place, its value and the fix."""
        if not faulty.any():
            return

        def describe(row: int) -> str:
            keys = [key for key in _KEYS if key != title and key in self]
            owner = ", ".join(
                f"{key} {self.quote(key, row)}" for key in keys if self.quote(key, row) != "blank"
            )
            link = " beside " if title == "state" else " of "
            return (
                f"{self.place(np.array([row]))}: the {title}{owner and link + owner} is "
                f"{self.quote(title, row)}. {fix if isinstance(fix, str) else fix(row)}"
            )

        self.problems.extend(describe_each(faulty & ~self.broken, describe))

    def quote(self, title: str, row: int) -> str:
        cell = self.cells[title][row]
        if isinstance(cell, str) or (self.separator is not None and isinstance(cell, int)):
            cell = str(cell).strip()[:80] or None
        return "blank" if cell is None else repr(cell)

    def refuse_problems(self) -> None:
        if self.problems:
            raise ModelError(*self.problems)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def is_blank(column: pl.Series) -> Flags:
    if is_text(column):
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True).to_numpy()
    return column.is_null().to_numpy()
