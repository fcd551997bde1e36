"""Find a table's header, and the wanted columns in it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bellmark.errors import ModelError
from bellmark.model.names import listing

# A header is looked for among this many rows, not counting empty ones.
MOST_TITLE_ROWS = 200

_OTHER_WORDS = {"terminated": ["done", "isdone", "ended", "isterminal", "terminalstate"]}
_UNIT = re.compile(r"[(\[].*")


class Columns(NamedTuple):
    """What a kind of table holds. Columns that are not listed are ignored."""

    labels: tuple[str, ...]
    numbers: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def titles(self) -> tuple[str, ...]:
        return self.labels + self.numbers

    @property
    def required(self) -> list[str]:
        return [title for title in self.titles if title not in self.optional]

    def count_in(self, row: Iterable[str]) -> int:
        """How many of the required titles stand in a row."""
        keys = {_key(_without_unit(cell)) for cell in row}
        return sum(_key(title) in keys for title in self.required)

    def all_in(self, row: Iterable[str]) -> bool:
        return self.count_in(row) == len(self.required)

    def locate(self, header: Sequence[str], place: str) -> dict[str, int]:
        """The position of each wanted column, whatever its case, spacing or bracketed unit."""
        found = {}
        for title in self.titles:
            matches = _matches(title, header) or _matches(title, [*map(_without_unit, header)])
            if len(matches) > 1:
                raise ModelError(
                    f"{place}: columns {matches[0] + 1} and {matches[1] + 1} are both called "
                    f"{title!r}. Rename or remove one."
                )
            if matches:
                found[title] = matches[0]
        others = {_key(cell): cell for at, cell in enumerate(header) if at not in found.values()}
        missing = [title for title in self.titles if title not in found]
        for title in sorted(missing, key=self.optional.__contains__):
            self._refuse_missing(title, others, header, place)
        return found

    def _refuse_missing(
        self, title: str, others: dict[str, str], header: Sequence[str], place: str
    ) -> None:
        # To pass over a misspelt optional column would change the answer without a word.
        cutoff = 0.77 if title in self.optional else 0.5
        close = [word for word in _OTHER_WORDS.get(title, []) if word in others]
        if close := close or difflib.get_close_matches(_key(title), others, n=1, cutoff=cutoff):
            raise ModelError(
                f"{place}: there is no column {title!r}, but there is {others[close[0]]!r}. "
                f"Rename it, to {title!r} if that is what it holds."
            )
        if title not in self.optional:
            titles = listing([cell[:40] for cell in header if cell]) or "none"
            raise ModelError(
                f"{place}: there is no column {title!r}. The header must name "
                f"{', '.join(self.required)}; its titles are {titles}."
            )


def _without_unit(title: str) -> str:
    return _UNIT.sub("", title) if title.rstrip().endswith((")", "]")) else title


def _key(title: str) -> str:
    return "".join(filter(str.isalnum, title.casefold()))


def _matches(title: str, header: Sequence[str]) -> list[int]:
    return [at for at, cell in enumerate(header) if _key(cell) == _key(title)]
