"""Find a log's columns under the user's own titles, and keep the rest for targets and contexts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import polars as pl

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.formats.frames import frame_table
from bellmark.formats.header import Columns
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_text
from bellmark.formats.tables import read_table

LABELS = ("action", "state", "next_state", "episode", "decision", "terminated", "truncated")
NUMBERS = ("propensity", "reward", "cost", "step")
ROLES = (*NUMBERS, *LABELS, "offered")

# To pass over one of these would change the answer without a word.
_GUARDED = {"episode", "step", "state", "next_state", "terminated", "truncated"}
_CONTEXT = re.compile("^context[_ ]", re.IGNORECASE)
_FLAGS = {"true": "1", "false": "0"}


class _LogColumns(Columns):
    """`locate` gives each role's column under the role's name, and every other under its title."""

    given: Mapping[str, str]
    needed: Columns
    # For each title in the header, what the table calls that column.
    keys: dict[str, str]

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        needed = [role for role in ROLES if given.get(role, role == "action")]
        columns = cls(LABELS, NUMBERS)
        columns.given, columns.keys = given, {}
        columns.needed = Columns(tuple(given.get(role, role) for role in needed), ())
        return columns

    @property
    def required(self) -> list[str]:
        return [role for role in ROLES if self.given.get(role, role == "action")]

    def count_in(self, row: Iterable[str]) -> int:
        # A title row may hold the word "action", but not beside "reward".
        cells = list(row)
        paid = self.given.get("reward") or self.given.get("cost")
        words = Columns((paid,) if paid else ("reward", "cost"), ())
        return self.needed.count_in(cells) + (words.count_in(cells) > 0)

    def all_in(self, row: Iterable[str]) -> bool:
        return self.count_in(row) > len(self.required)

    def locate(self, header: Sequence[str], place: str) -> dict[str, int]:
        found: dict[str, int] = {}
        free = list(header)
        roles = sorted(ROLES, key=lambda role: role not in self.given)
        # A near miss is looked for only among the titles that no role has taken.
        for is_strict in False, True:
            for role in roles:
                title = self.given.get(role, role)
                if not title or role in found:
                    continue
                wanted = Columns((title,), (), () if role in self.required else (title,))
                if wanted._replace(optional=()).count_in(free):
                    found[role] = at = wanted.locate(free, place)[title]
                    free[at] = ""
                elif is_strict and (role in _GUARDED or role in self.required):
                    _refuse_missing(wanted, role, free, header, place)
        self.keys = {header[at].strip(): role for role, at in found.items()}
        for at, title in enumerate(cell.strip() for cell in free):
            if title and header.count(header[at]) == 1:
                self.keys[title] = key = f"column {title!r}"
                found[key] = at
        return found


def _refuse_missing(
    wanted: Columns, role: str, free: Sequence[str], header: Sequence[str], place: str
) -> None:
    if wanted.required:
        titles = ", ".join(repr(cell[:40]) for cell in header[:12] if cell)
        raise ModelError(
            f"{place}: there is no column {wanted.titles[0]!r}. The titles are {titles}"
            f"{', ...' * (len(header) > 12)}. Name the {role}'s with {option(role)}."
        )
    try:
        wanted.locate(free, place)
    except ModelError as error:
        raise ModelError(
            f"{str(error).partition(' Rename it')[0]} If that is the {role}, name it with "
            f"{option(role)}. If the log has none, give an empty name there."
        ) from None


def option(role: str) -> str:
    return f"--{role.replace('_', '-')} ({role}=)"


def context_features(titles: Iterable[str]) -> dict[str, str]:
    """The name of the feature for each title such as context_age or Context Age."""
    return {title: feature_name(title) for title in titles if _CONTEXT.match(title)}


def feature_name(title: str) -> str:
    return _CONTEXT.sub("", title)


def alike_titles(title: str, titles: Sequence[str]) -> list[int]:
    """Where a title stands as it is spelt, or else in another case or spacing."""
    if title in titles:
        return [at for at, other in enumerate(titles) if other == title]
    return [at for at, other in enumerate(titles) if Columns((title,), ()).all_in([other])]


def open_log(
    source: Any, given: Mapping[str, str], sheet: str | None
) -> tuple[Table, dict[str, str]]:
    """The table, and what it calls each of the user's columns."""
    columns = _LogColumns.of(given)
    if hasattr(source, "collect") or hasattr(source, "columns"):
        table = frame_table(source, columns).without_empty_rows()
        if not len(table):
            raise ModelError("The frame has no rows.")
        return table, columns.keys
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise ModelError(f"A log is a file's path or a frame, not a {type(source).__name__}.")
    return read_table(source, columns, sheet), columns.keys


def read_numbers_or_flags(table: Table, *titles: str) -> list[Floats]:
    """In a column of true and false, they count as 1 and 0."""
    for title in titles:
        column = table.numeric(title)
        if column.dtype == pl.Boolean:
            table.cells = table.cells.with_columns(column.cast(pl.Float64))
        elif is_text(column) and len(column) and str(column[0]).strip().lower() in _FLAGS:
            words = column.cast(pl.String).str.strip_chars().str.to_lowercase()
            table.cells = table.cells.with_columns(words.replace(_FLAGS))
    return read_numbers(table, *titles)
