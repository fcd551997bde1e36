"""Plain text for a terminal. Nothing in a user's names is ever markup or a control code."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from rich.cells import cell_len

# A longer table is cut to its two ends.
MOST_ROWS = 40
END_ROWS = 10
# Control codes, the marks that reorder a line or break it, and what is no character.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Summary:
    """An answer, and the facts behind it. To iterate gives its lines."""

    answer: str
    facts: dict[str, str]

    def __iter__(self) -> Iterator[str]:
        yield self.answer
        yield from aligned([(f"  {title}", fact) for title, fact in self.facts.items()], left=2)


@dataclass(frozen=True)
class Table:
    """Cells under their titles, of which the first `left` are names. To iterate gives its lines."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int
    # Where `rows` are those of `shown_rows`, the number of all.
    total: int = 0

    @property
    def hidden(self) -> int:
        return max(self.total - len(self.rows), 0)

    def __iter__(self) -> Iterator[str]:
        lines = list(aligned([self.titles, *self.rows], self.left))
        if self.hidden:
            lines.insert(1 + END_ROWS, f"... {self.hidden:,} more rows; --all shows them")
        return iter(lines)


def shown_rows(rows: int, every_row: bool) -> Sequence[int]:
    if every_row or rows <= MOST_ROWS:
        return range(rows)
    return [*range(END_ROWS), *range(rows - END_ROWS, rows)]


def printable(text: str) -> str:
    """Text with its control codes spelt out, but for tabs and line ends."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def label(name: object) -> str:
    """A name on one line."""
    return printable(str(name)).replace("\n", r"\n").replace("\t", r"\t")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate(value: float, lower: float, upper: float, digits: int) -> str:
    """A value without the digits that its bounds leave wide open."""
    if 0 < (upper - lower) < abs(value) < math.inf:
        digits = min(digits, 1 + int(math.log10(abs(value)) - math.log10(upper - lower)))
    return f"{float(f'{value:.{max(digits, 3)}g}'):.15g}"


def bounds(lower: float, upper: float, digits: int) -> tuple[str, str]:
    """Bounds rounded outwards, so that they are still true as printed."""
    return _rounded(lower, digits, ROUND_FLOOR), _rounded(upper, digits, ROUND_CEILING)


def _rounded(number: float, digits: int, direction: str) -> str:
    if not math.isfinite(number):
        return str(number)
    rounded = Context(digits, direction).create_decimal_from_float(number + 0.0).normalize()
    return f"{rounded:f}" if -5 < rounded.adjusted() < digits else f"{rounded:e}"


def aligned(rows: Sequence[Sequence[str]], left: int) -> Iterator[str]:
    """Rows as lines, with the first `left` columns flush left and the rest flush right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [row[at] + gap if at < left else gap + row[at] for at, gap in enumerate(gaps)]
        yield "  ".join(cells).rstrip()
