"""Numbers and flags as people type them: 0.25, 0,25, 25%, 1/4, 1 234,5, yes."""

import re

import numpy as np
import polars as pl

from bellmark.arrays import Flags, Floats
from bellmark.formats.table import Table, is_blank, is_text

# The one mark in 1,250 or 1.250 may set off decimals or thousands.
AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ .,'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?", re.ASCII)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.ASCII | re.I)
_FRACTION = re.compile(r"([-+]?)(?:(\d{1,17}) )?(\d{1,17}) ?/ ?(\d{1,17})", re.ASCII)
_CURRENCY = re.compile(r"^([-+]?)[$€£¥] ?| ?[$€£¥]$")
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|\d\d?[-. ]+[^\W\d_]{3,4}\.?|[^\W\d_]{3,4}[-. ]+\d\d?")
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u221e": "inf"}
    | dict.fromkeys("\u00a0\u2009\u202f", " ")
    # Digits and signs as East Asian keyboards type them.
    | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%/"}
)
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", ""], False)


def read_numbers(table: Table, *titles: str) -> list[Floats]:
    """Each column's numbers. A cell that holds none gives NaN, and a problem in the table."""
    cells = {title: table.numeric(title) for title in titles}
    texts = {title: _as_text(each) for title, each in cells.items() if not each.dtype.is_numeric()}
    columns = []
    for title in titles:
        if title in texts:
            numbers = _parse_column(texts[title], list(texts.values()), table.separator)
        else:
            numbers = cells[title].cast(pl.Float64).to_numpy()
        if table.broken_lines:
            numbers = np.where(table.broken, np.nan, numbers)
        _report(table, title, np.isnan(numbers))
        columns.append(numbers)
    return columns


def read_flags(table: Table, title: str) -> Flags:
    """A column of true and false, where a blank is false."""
    column = table.cells[title]
    if column.dtype != pl.Boolean:
        words = _as_text(column).fill_null("").str.to_lowercase()
        column = words.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        table.complain(column.is_null().to_numpy(), title, "Write true or false, or 1 or 0.")
    return column.fill_null(False).to_numpy()


def _as_text(column: pl.Series) -> pl.Series:
    if not (is_text(column) or column.dtype.is_integer()):
        column = pl.Series(
            [None if cell is None else _spell(cell) for cell in column], dtype=pl.String
        )
    return column.cast(pl.String).str.strip_chars()


def _spell(cell: object) -> str:
    # An exponent shows that the point of a real float among text is not a thousands mark.
    return f"{cell}e0" if isinstance(cell, float) and re.match(AMBIGUOUS, str(cell)) else str(cell)


def _parse_column(text: pl.Series, all_text: list[pl.Series], separator: str | None) -> Floats:
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    hard = text.is_not_null() & (numbers.is_null() | text.str.contains(AMBIGUOUS))
    if hard.any():
        marks = _decimal_marks(pl.concat(all_text))
        spellings = text.filter(hard).unique()
        parsed = pl.Series([_parse(cell, marks, separator) for cell in spellings], dtype=pl.Float64)
        numbers = text.replace_strict(spellings, parsed, default=numbers, return_dtype=pl.Float64)
    return numbers.to_numpy()


def _decimal_marks(text: pl.Series) -> set[str]:
    """The marks that some cell can only be using for decimals."""
    marks = set()
    for mark, other in (".", ","), (",", "."):
        # Either what stands before the mark is no group of thousands, or what follows is none.
        before = rf"(0?|[0-9]{{4,}}|[0-9]+[{other}][0-9{other}]+)[{mark}][0-9]+"
        after = rf"[0-9 ']+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}})"
        if text.str.contains(rf"^[^0-9]*({before}|{after})[^0-9]*$").any():
            marks.add(mark)
    return marks


def _parse(cell: str, marks: set[str], separator: str | None) -> float | None:
    cell = cell.translate(_TYPOGRAPHY).removeprefix("'")
    # Accounting formats put the currency before the brackets, and a dash for 0.
    cell = re.sub(r"^[$€£¥] *(?=\()", "", re.sub(r"^[$€£¥] *-$", "0", cell))
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    if fraction := _FRACTION.fullmatch(cell):
        sign, whole, above, below = fraction.groups("0")
        size = int(whole) + int(above) / int(below) if int(below) else None
        return -size if size and sign == "-" else size
    digits = _CURRENCY.sub(r"\1", cell.removesuffix("%").strip())
    if re.match(AMBIGUOUS, digits):
        mark = digits[-4]
        if not marks and mark == "." and separator == ",":
            marks = {"."}
        if len(marks) != 1:
            return None
        digits = digits if mark in marks else digits.replace(mark, "")
    elif grouped := _GROUPED.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    # Moving the point rounds once, so that 12.3% is exactly 0.123.
    digits = digits.replace(",", ".") + "e-2" * cell.endswith("%")
    return float(digits) if _PLAIN.fullmatch(digits) else None


def _report(table: Table, title: str, faulty: Flags) -> None:
    def fix(row: int) -> str:
        cell = str(table.cells[title][row]).strip()
        if is_blank(table.cells[title].slice(row, 1))[0]:
            if table.separator is None and not table.typed:
                return "Give a number; a formula that shows an error such as #DIV/0! has none."
            last = table.separator is not None and row == len(table) - 1
            return "Give a number." + " Was the file cut short?" * last
        if re.match(AMBIGUOUS, digits := cell.strip("$€£¥%() ")):
            whole, rest = digits[:-4], digits[-3:]
            return (
                f"The file does not settle whether {digits[-4]!r} marks decimals or thousands. "
                f"Write {whole}{rest} or {whole}{digits[-4]}{rest}0."
            )
        if _DATE.fullmatch(cell):
            return "A spreadsheet may have made this date of a fraction: type =1/3 there, not 1/3."
        return "Give a number, such as 0.25, 25% or 1/4."

    table.complain(faulty, title, fix)
