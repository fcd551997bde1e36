"""Spreadsheets, in and out."""

import io
import math
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import fastexcel
import numpy as np
import polars as pl
lazy import xlsxwriter

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.formats.header import MOST_TITLE_ROWS, Columns
from bellmark.formats.numbers import AMBIGUOUS
from bellmark.formats.table import NUMBERS_IN, Table
from bellmark.formats.unpacking import read_whole
from bellmark.formats.workbook_safety import require_safe, unreadable
from bellmark.model.names import listing

# Excel's limits.
MOST_ROWS = 2**20 - 1
MOST_CHARACTERS = 2**15 - 1
MOST_DIGITS = 15


class _Sheet(NamedTuple):
    name: str
    visible: bool
    text: pl.DataFrame
    header_row: int
    header: list[str]


def read_workbook(path: PathLike, columns: Columns, sheet_name: str | None) -> Table:
    if not (content := read_whole(path)):
        raise ModelError(f"{path} is empty.")
    require_safe(content, path, sheet_name)
    try:
        book = fastexcel.read_excel(content)
        sheet = _choose_sheet(book, path, columns, sheet_name)
        source = f"{path}, sheet {sheet.name!r}" if len(book.sheet_names) > 1 else str(path)
        positions = columns.locate(sheet.header, f"{source}, row {sheet.header_row + 1}")
        loaded = cache(lambda dtype: _load(book, sheet.name, dtype).to_polars())
        cells = {}
        for title, at in positions.items():
            text = sheet.text.to_series(at)
            if title in columns.numbers:
                cells[title] = _as_numbers(text, at, loaded)
                continue
            cells[title] = _as_names(text, loaded("float").to_series(at))
            if title not in columns.labels:
                cells[NUMBERS_IN + title] = _as_numbers(text, at, loaded)
    except BaseException as error:
        # Each Rust library has its own class for a panic, and fastexcel does not export it.
        is_panic = type(error).__name__ == "PanicException"
        if not (
            is_panic or isinstance(error, fastexcel.FastExcelError | pl.exceptions.PolarsError)
        ):
            raise
        raise unreadable(path, error) from None
    body = pl.DataFrame(cells).slice(sheet.header_row + 1)
    return Table(body, source, lambda: np.arange(body.height) + sheet.header_row + 2)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    # Told to skip none, fastexcel keeps the empty rows on top, and so the rows' numbers.
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(
    book: fastexcel.ExcelReader, path: PathLike, columns: Columns, wanted: str | None
) -> _Sheet:
    if wanted is not None and wanted not in book.sheet_names:
        raise ModelError(f"{path} has no sheet {wanted!r}, only {listing(book.sheet_names)}.")
    sheets = [_survey(book, name, columns) for name in book.sheet_names if wanted in (None, name)]
    fitting = [sheet for sheet in sheets if columns.all_in(sheet.header)]
    fitting = [sheet for sheet in fitting if sheet.visible] or fitting
    if "next_state" not in columns.labels:
        # A model has all of a policy's columns too, and may lie on the sheet beside it.
        moves = Columns(("next_state",), ())
        fitting = [sheet for sheet in fitting if not moves.all_in(sheet.header)] or fitting
    if len(fitting) > 1:
        raise ModelError(
            f"{path} has such a table on each of the sheets {listing([s.name for s in fitting])}. "
            "Keep one, or choose a model's with --sheet (sheet=)."
        )
    if not any(sheet.header for sheet in sheets):
        raise ModelError(f"{path} is empty.")
    return max(fitting or sheets, key=lambda s: (columns.count_in(s.header), len(s.header)))


def _survey(book: fastexcel.ExcelReader, name: str, columns: Columns) -> _Sheet:
    sheet = _load(book, name, "string")
    text = sheet.to_polars()
    rows = (
        (at, [cell or "" for cell in row]) for at, row in enumerate(text.iter_rows()) if any(row)
    )
    header_row, header = max(
        islice(rows, MOST_TITLE_ROWS), key=lambda row: columns.count_in(row[1]), default=(0, [])
    )
    return _Sheet(name, sheet.visible == "visible", text, header_row, header)


def _as_numbers(text: pl.Series, at: int, loaded: Callable[[str], pl.DataFrame]) -> pl.Series:
    """A column as text, with every digit of its numeric cells: fastexcel's text keeps nine."""
    number = loaded("float").to_series(at)
    numeric = number.is_finite() & ~text.is_in(["true", "false"])
    if (doubtful := text.str.contains(AMBIGUOUS) & numeric).any():
        # The text 1.250 also loads as a float, but only a true number loads as a flag.
        numeric &= ~doubtful | loaded("boolean").to_series(at).is_not_null()
    # With an exponent, the point can be neither a thousands mark nor evidence about others.
    exact = number.cast(pl.String).str.replace(r"^([^e]*)$", "${1}e0")
    return exact.zip_with(numeric.fill_null(False), text)


def _as_names(text: pl.Series, number: pl.Series) -> pl.Series:
    """A number that lost digits gets those that Excel shows, so that =0.1+0.2 still names 0.3."""
    cut = (number.is_finite() & (text.cast(pl.Float64, strict=False) != number)).fill_null(False)
    shown = [f"{each:.{MOST_DIGITS}g}" for each in number.filter(cut)]
    return text.clone().scatter(cut.arg_true(), shown) if shown else text


class _Exact(float):
    """XlsxWriter formats 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


def write_workbook(frame: pl.DataFrame, file: BinaryIO) -> None:
    if frame.height > MOST_ROWS:
        raise ModelError(
            f"A sheet holds {MOST_ROWS:,} rows, and this table has {frame.height:,}. "
            "Write .csv or .parquet instead."
        )
    # XlsxWriter would hide a full disk behind an error of its own, and leave its zip open.
    book = xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True})
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    for row, cells in enumerate(frame.iter_rows(), 1):
        for column, cell in enumerate(cells):
            if cell is not None:
                _write_cell(sheet, row, column, cell)
    book.close()
    file.write(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: str | float) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, float) and math.isfinite(cell):
        sheet.write_number(row, column, _Exact(cell))
    elif isinstance(cell, int) and abs(cell) < 10**MOST_DIGITS:
        sheet.write_number(row, column, cell)
    elif len(text := str(cell)) > MOST_CHARACTERS:
        raise ModelError(f"The name {text[:40]!r}... is too long for a cell. Write .csv instead.")
    elif text.startswith("<r>"):
        # XlsxWriter would take this for its own markup, and leave it unescaped.
        sheet.write_rich_string(row, column, *text[:2], text[2:])
    else:
        sheet.write_string(row, column, text)
