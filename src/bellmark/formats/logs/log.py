"""A log of decisions, as arrays in which each episode's rows follow one another."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Flags, Floats, Integers, offsets, owners
from bellmark.errors import ModelError
from bellmark.formats.logs.columns import alike_titles
from bellmark.formats.naming import BLANK, read_names
from bellmark.formats.numbers import read_numbers
from bellmark.formats.table import Table, is_blank, is_text
from bellmark.model.names import Names, did_you_mean, listing, plain_name, spelt

_CODE = r"^\s*0[0-9]+\s*$"
_POINT_ZERO = re.compile(r"(?<=\d)[.,]00?$")


def spelling(name: Any) -> str:
    """What a name is matched by. A file holds a tuple as its text, and 1, 1.0 and "1" alike."""
    if type(name) is int:
        return str(name)
    text = unicodedata.normalize("NFC", spelt(plain_name(name)).strip())
    return whole if (whole := _POINT_ZERO.sub("", text)).removeprefix("-").isdigit() else text


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Decisions, their propensities and their rewards. Make one with `read_log`.

    States and actions are positions in `states` and `actions`. Where `minimize` is true, every
    "reward" here is a cost.
    """

    table: Table
    # For each of the user's titles, what `table` calls that column.
    keys: dict[str, str]
    # The table's row for each of the log's; None where they are the same.
    rows: Integers | None
    # Those taken, and those only offered.
    actions: Names
    action: Integers
    # NaN where a decision never got one.
    reward: Floats
    propensity: Floats
    minimize: bool
    # A log without states has the one state None.
    states: Names
    state: Integers
    # Where each episode starts, and whether it was cut short. None if each is one whole step.
    first_row: Integers | None = None
    cut: Flags | None = None
    # `BLANK` where the log does not say.
    next_state: Integers | None = None
    # Each row's set of actions on offer, and for each set whether it holds each action.
    offer: Integers | None = None
    offers: Flags | None = None
    context: tuple[str, ...] = ()
    propensities_estimated: bool = False
    # What was done in reading that a result must mention.
    notes: tuple[str, ...] = ()
    _parsed: dict[str, Floats] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.action)

    @property
    def episodes(self) -> int:
        """How many there are. In a one-step log, each row is one."""
        return len(self) if self.first_row is None else len(self.first_row) - 1

    @property
    def is_sequential(self) -> bool:
        return self.first_row is not None

    @property
    def has_states(self) -> bool:
        return "state" in self.table

    @cached_property
    def episode(self) -> Integers:
        """For each row, the position of its episode."""
        return np.arange(len(self)) if self.first_row is None else owners(self.first_row)

    @cached_property
    def step(self) -> Integers:
        """For each row, its step, from 0."""
        if self.first_row is None:
            return np.zeros(len(self), np.int64)
        return np.arange(len(self)) - self.first_row[self.episode]

    @cached_property
    def last_row(self) -> Integers:
        return self.episode if self.first_row is None else self.first_row[1:] - 1

    @cached_property
    def longest(self) -> int:
        return 1 if self.first_row is None else int(np.diff(self.first_row).max())

    @cached_property
    def unrewarded(self) -> Integers:
        """The rows whose reward is unknown."""
        return np.flatnonzero(np.isnan(self.reward))

    def by_episode(self, numbers: Floats) -> Floats:
        """The sum over each episode's rows."""
        if self.first_row is None:
            return numbers
        return np.add.reduceat(numbers, self.first_row[:-1].astype(np.intp))

    def only(self, kept: Flags) -> Log:
        """Some of the rows. An episode may lose its end, which cuts it short, or all of them."""

        def some(column: Any) -> Any:
            return None if column is None else column[kept]

        first_row = cut = None
        if self.cut is not None:
            lengths = np.bincount(self.episode[kept], minlength=self.episodes)
            first_row = offsets(lengths[lengths > 0])
            cut = (self.cut | ~kept[self.last_row])[lengths > 0]
        names = "action", "reward", "propensity", "state", "next_state", "offer"
        rows = np.flatnonzero(kept) if self.rows is None else self.rows[kept]
        columns = {name: some(getattr(self, name)) for name in names}
        return replace(self, rows=rows, first_row=first_row, cut=cut, **columns)

    def place(self, row: int) -> str:
        """As in "log.csv, line 4"."""
        return self.table.place(np.array([row if self.rows is None else self.rows[row]]))

    def arranged[Array: NDArray[Any]](self, column: Array) -> Array:
        """From an entry for each row of the table, one for each row of the log."""
        return column if self.rows is None else column[self.rows]  # type: ignore[return-value]

    def find(self, title: object) -> str | None:
        """What `table` calls a column, whatever the case and spacing of its title."""
        if not isinstance(title, str):
            return None
        alike = alike_titles(title, titles := list(self.keys))
        return self.keys[titles[alike[0]]] if len(alike) == 1 else None

    def key(self, title: str) -> str:
        if (key := self.find(title)) is None:
            titles = list(self.keys)
            raise ModelError(
                f"{self.table.source} has no column {title!r}, or has two."
                + (did_you_mean(title, titles) or f" Its columns are {listing(titles)}.")
            )
        return key

    def numbers(self, title: str) -> Floats:
        """Any column, as finite numbers."""
        if title not in self._parsed:
            numbers, table = self._try_numbers(title)
            table.complain(np.isinf(numbers), self.key(title), "Give a finite number.")
            table.refuse_problems()
            self._parsed[title] = self._spread(numbers)
        return self._parsed[title]

    def names(self, title: str) -> tuple[Names, Integers]:
        """Any column, as names and each row's position among them."""
        table = self._own_rows()
        names, (positions,) = read_names(table, self.key(title))
        table.complain(positions == BLANK, self.key(title), "Give one on every row.")
        table.refuse_problems()
        return names, self._spread(positions)

    def feature(self, title: str) -> tuple[Names | None, NDArray[Any]]:
        """Numbers with NaN for blanks if the column holds nothing else, and otherwise names.

        True and false are 1 and 0. A code such as 01234 is a name.
        """
        numbers, table = self._try_numbers(title)
        unread, cells = ~np.isfinite(numbers), table.cells[self.key(title)]
        has_codes = is_text(cells) and cells.cast(str).str.contains(_CODE).any()
        if not has_codes and not (unread.any() and (unread & ~is_blank(cells)).any()):
            return None, self._spread(numbers)
        names, (positions,) = read_names(table, self.key(title))
        if all(str(name).casefold() in ("true", "false") for name in names):
            flags = [str(name).casefold() == "true" for name in names]
            return None, self._spread(np.array([*flags, np.nan])[positions])
        return names, self._spread(positions)

    def _try_numbers(self, title: str) -> tuple[Floats, Table]:
        table, key = self._own_rows(), self.key(title)
        (numbers,) = read_numbers(table, key)
        return numbers, table

    @cached_property
    def _used(self) -> Flags:
        used = np.zeros(len(self.table), np.bool_)
        used[slice(None) if self.rows is None else self.rows] = True
        return used

    def _own_rows(self) -> Table:
        return replace(self.table, problems=[]).only(self._used)

    def _spread(self, column: NDArray[Any]) -> NDArray[Any]:
        return column if self.rows is None else column[np.cumsum(self._used)[self.rows] - 1]

    def __repr__(self) -> str:
        episodes = f" in {self.episodes:,} episodes" * self.is_sequential
        states = f", {len(self.states):,} states" * self.has_states
        return f"<Log: {len(self):,} decisions{episodes}{states}, actions {self.actions}>"
