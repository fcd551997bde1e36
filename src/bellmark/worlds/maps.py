"""Text maps, from a string or a file, with each row's line kept for messages."""

import inspect
import io
import os
import textwrap
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Flags
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, decode, is_on_disk
from bellmark.formats.unpacking import read_whole
from bellmark.model.names import did_you_mean, listing

MOST_BYTES, MOST_LINES = 2**25, 2**18

# Symbols that mean the same, and what they mean.
Legend = Mapping[str, str]


class Line(NamedTuple):
    number: int
    text: str


class Page(NamedTuple):
    """Lines with no margin or trailing blanks, from the first filled one to the last."""

    name: str
    lines: list[Line]

    def at(self, line: Line) -> str:
        return f"{self.name}, line {line.number}"

    def split(
        self, is_divider: Callable[[str], bool], keys: Collection[str]
    ) -> tuple[dict[str, Line], Page]:
        """The values in a header of "key value" lines, and the rest. Without a divider, none."""
        end = next((at for at, line in enumerate(self.lines) if is_divider(line.text.strip())), -1)
        header: dict[str, Line] = {}
        known = {key.lower(): key for key in keys}
        for line in self.lines[: max(end, 0)]:
            if not line.text or line.text.lstrip().startswith("#"):
                continue
            key, *values = line.text.split()
            if key.lower() not in known:
                raise ModelError(
                    f"{self.at(line)}: {key[:40]!r} is not a setting.{did_you_mean(key, [*keys])} "
                    f"The settings are {listing([*keys])}."
                )
            if known[key.lower()] in header:
                raise ModelError(f"{self.at(line)}: {key} is given twice. Keep one.")
            header[known[key.lower()]] = Line(line.number, " ".join(values))
        return header, _page(self.name, self.lines[end + 1 :])

    def as_map(self, legend: Legend, fix: str = "") -> TextMap:
        rows = [line.text for line in self.lines]
        # Where cells and blanks take turns throughout, the blanks only set the cells apart.
        if not any(row[1::2].strip() or " " in row[::2] for row in rows):
            rows = [row[::2] for row in rows]
        width = len(rows[0])
        for line, row in zip(self.lines, rows, strict=True):
            if not row:
                raise ModelError(f"{self.at(line)} is blank, inside the map. Remove it.")
            if len(row) != width:
                raise ModelError(
                    f"{self.at(line)}: the row has a width of {len(row)}, but line "
                    f"{self.lines[0].number} has {width}. Make them equal, and write a free cell "
                    "at the edge as '.'."
                )
        drawn = TextMap(self, np.array(rows).view(np.uint32).reshape(len(rows), width))
        if (unknown := ~drawn.where("".join(legend))).any():
            meanings = (f"{' or '.join(map(repr, key))} {name}" for key, name in legend.items())
            raise drawn.error(
                unknown,
                f"{chr(drawn.symbols[unknown][0])!r} has no meaning. "
                f"Use {', '.join(meanings)}. {fix}".rstrip(),
            )
        return drawn


class TextMap(NamedTuple):
    page: Page
    # Each cell's code point.
    symbols: NDArray[np.uint32]

    @property
    def name(self) -> str:
        return self.page.name

    @property
    def height(self) -> int:
        return len(self.symbols)

    @property
    def width(self) -> int:
        return len(self.symbols[0])

    def where(self, symbols: str) -> Flags:
        return np.isin(self.symbols, list(map(ord, symbols)))

    def require(self, symbols: str, meaning: str) -> Flags:
        if not (cells := self.where(symbols)).any():
            raise ModelError(f"{self.name} has no {meaning} {symbols[0]!r}. Mark a cell with it.")
        return cells

    def error(self, cells: Flags, sentence: str) -> ModelError:
        """An error at the first of these cells."""
        row, column = divmod(int(np.argmax(cells)), self.width)
        return ModelError(f"{self.page.at(self.page.lines[row])}, cell {row, column}: {sentence}")


def read_page(source: PathLike, legend: Legend | None = None) -> Page:
    """A string of several lines is a map. So is one of the legend's symbols that names no file."""
    if isinstance(source, str) and _is_drawn(source, legend or {}):
        name, rows = "The map", _rows(source.removeprefix("\ufeff"))
        # A first row that follows the opening quotes lacks the margin of the rest.
        if rows[0] and all(row.startswith(("  ", "\t")) for row in rows[1:] if row):
            rows = inspect.cleandoc("\n".join(rows)).split("\n")
    else:
        name, rows = os.fspath(source), _rows(_read_file(source))
    return _page(name, [Line(*numbered) for numbered in enumerate(rows, 1)])


def _is_drawn(text: str, legend: Legend) -> bool:
    if "\n" in text or "\r" in text:
        return True
    return set(text) <= set("".join(legend)) and not is_on_disk(text)


def _rows(text: str) -> list[str]:
    return [row.rstrip() for row in io.StringIO(text, newline=None)] or [""]


def _page(name: str, lines: list[Line]) -> Page:
    filled = [at for at, line in enumerate(lines) if line.text]
    if not filled:
        raise ModelError(f"{name} has no rows of cells.")
    numbers, rows = zip(*lines[filled[0] : filled[-1] + 1], strict=True)
    return Page(
        name, list(map(Line, numbers, textwrap.dedent("\n".join(rows)).split("\n"), strict=False))
    )


def _read_file(path: PathLike) -> str:
    data = read_whole(path, MOST_BYTES, "a map")
    text = decode(data, path, "Save the map as plain text in UTF-8")
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise ModelError(f"{path} has over {MOST_LINES:,} lines, the most for a map.")
    return text
