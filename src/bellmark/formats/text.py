"""Delimited text, in and out.

Polars parses nearly every file. It is strict about quotes, and does not count a line's cells, so a
file with stray quotes or broken lines goes through the `csv` module, which is far slower.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from bellmark.arrays import Integers
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, decode, is_on_disk, reading
from bellmark.formats.header import MOST_TITLE_ROWS, Columns
from bellmark.formats.naming import guard_formulas
from bellmark.formats.table import Table
from bellmark.formats.unpacking import is_packed, read_whole
from bellmark.model.problems import describe_each

SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**16
_BATCH_ROWS = 2**14
# Polars reads lines that have up to this many blank cells beyond the header's.
_SPARE_CELLS = 4
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip file. Unpack it, or give it the extension of its format (.xlsx, .npz)",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Give it the extension .xls",
    b"PAR1\x15": "a Parquet file. Give it the extension .parquet",
    b"\x93NUMPY": "a NumPy array. Load it with numpy.load, and pass it to from_arrays",
}

# A record's first line, and its cells.
Record = tuple[int, list[str]]


def read_text(path: PathLike, columns: Columns) -> Table:
    content, head = _content(path)
    for mark, what in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise ModelError(f"{path} is not text, but {what}.")
    if (table := _read_regular(content, head, str(path), columns)) is not None:
        return table
    data = read_whole(path) if isinstance(content, Path) else content
    fix = "Save it as CSV in UTF-8, or give it the extension of its format (.xlsx, .parquet, .npz)"
    content = data if data.isascii() and b"\0" not in head else decode(data, path, fix).encode()
    mended = _with_newlines(content)
    table = _read_regular(mended, mended[:_HEAD_BYTES], str(path), columns, _SPARE_CELLS)
    return _read_irregular(content.decode(), str(path), columns) if table is None else table


def write_text(frame: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    guard_formulas(frame).write_csv(file, separator=separator)


def _content(path: PathLike) -> tuple[Path | bytes, bytes]:
    """What Polars should read, and its first bytes. A file on disk is left for Polars to map."""
    if is_on_disk(path):
        with reading(path) as file:
            if not is_packed(head := file.read(_HEAD_BYTES)):
                return Path(path).absolute(), head
    data = read_whole(path)
    return data, data[:_HEAD_BYTES]


def _with_newlines(text: bytes) -> bytes:
    """With a newline for each carriage return that ends a line by itself, outside quotes."""
    if b"\r" not in text:
        return text
    if b"\n" not in text and b'"' not in text:
        return text.replace(b"\r", b"\n")
    letters = np.frombuffer(text, np.uint8).copy()
    returns = np.flatnonzero(letters == ord("\r"))
    lone = returns[letters.take(returns + 1, mode="clip") != ord("\n")]
    quotes_before = np.searchsorted(np.flatnonzero(letters == ord('"')), lone)
    letters[lone[quotes_before % 2 == 0]] = ord("\n")
    return letters.tobytes()


def _read_regular(
    content: Path | bytes, head: bytes, source: str, columns: Columns, spare: int = 0
) -> Table | None:
    """None unless the header is near the top and Polars reads the rest as `csv` would."""
    top = head.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    separator, (header_line, header) = _find_header(top, columns)
    above = top.split("\n", header_line)[:-1]
    if len(above) < header_line or not columns.all_in(header) or "\0" in top:
        return None
    # A line end may hide in what Polars is to skip.
    if any("\r" in line for line in above) or above[-1].count('"') % 2:
        return None
    positions = columns.locate(header, f"{source}, line {header_line}")
    titles, width = {at: title for title, at in positions.items()}, len(header)
    # Only between commas is 1.000 sure to be 1; elsewhere its spelling has to be seen.
    numbers = [title for title in positions if title in columns.numbers and separator == ","]
    schema = [titles.get(at, str(at)) for at in range(width + spare)]
    frame = _parse(content, header_line, separator, schema, numbers, is_ragged=spare > 0)
    can_shift = _can_shift(separator, header, positions)
    if frame is None or (spare and _may_overflow(frame, width, can_shift)):
        return None
    frame = _compact(frame[:, :width], [title for title in positions if title in columns.labels])
    if any(map(_is_misquoted, frame)):
        return None
    cells = frame.select(list(positions))
    return Table(cells, source, lambda: _lines_of(frame) + header_line, "line", separator=separator)


def _parse(
    content: Path | bytes,
    skipped: int,
    separator: str,
    titles: list[str],
    numbers: list[str],
    is_ragged: bool,
) -> pl.DataFrame | None:
    """The `numbers` are floats if all of their cells allow that, and all else is text."""
    try:
        return pl.read_csv(
            content,
            has_header=False,
            skip_lines=skipped,
            separator=separator,
            schema={title: pl.Float64 if title in numbers else pl.String for title in titles},
            missing_columns="insert" if is_ragged else "raise",
            glob=False,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if numbers and "as dtype `f64`" in str(error):
            return _parse(content, skipped, separator, titles, [], is_ragged)
        return None


def _can_shift(separator: str, header: list[str], positions: dict[str, int]) -> bool:
    """A decimal comma pushes digits into an unused last column, and that column's blank beyond."""
    return separator == "," and len(header) - 1 not in positions.values()


def _may_overflow(frame: pl.DataFrame, width: int, can_shift: bool) -> bool:
    """Whether some line may hold more than the header has room for."""
    beyond = (column.drop_nulls().str.contains(r"\S") for column in frame[:, width:])
    last = frame.to_series(width - 1)
    return any(each.any() for each in beyond) or (can_shift and last.str.contains(r"^ *\d+$").any())


def _is_misquoted(column: pl.Series) -> bool:
    """Polars keeps the quotes of a cell that begins with a space, and some line ends."""
    if column.dtype.is_numeric():
        return False
    cells = column if column.dtype == pl.String else column.unique().cast(pl.String)
    suspects = cells.filter(cells.str.starts_with(" ") | cells.str.contains("\r", literal=True))
    return suspects.str.contains(r'^ +"|\r([^\n]|$)').any()


def _compact(frame: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    """Columns of text as integers where that loses no spelling, and otherwise as categories."""
    likely = [title for title in labels if frame[title].head(100).str.contains("^[0-9]+$").all()]
    numbers = frame.select(pl.col(likely).cast(pl.UInt32, strict=False))
    plain = [column for column in numbers if _spells(frame[column.name], column)]
    return frame.with_columns(plain).with_columns(
        pl.col(title).cast(pl.Categorical(pl.Categories.random()))
        for title in set(labels) - {column.name for column in plain}
    )


def _spells(text: pl.Series, numbers: pl.Series) -> bool:
    """Any other spelling of a number, such as 007 or +7, is longer than the plain one."""
    if numbers.has_nulls():
        return False
    digits = len(numbers) + sum(int((numbers >= 10**power).sum()) for power in range(1, 10))
    return bool(text.str.len_bytes().cast(pl.Int64).sum() == digits)


def _lines_of(frame: pl.DataFrame) -> Integers:
    text = pl.exclude(pl.Float64).cast(pl.String)
    breaks = frame.select(pl.sum_horizontal(text.str.count_matches("\n", literal=True)))
    heights: Integers = breaks.to_series().to_numpy().astype(np.int64) + 1
    return np.cumsum(heights) - heights + 1


def _find_header(text: str, columns: Columns) -> tuple[str, Record]:
    """The first of the lines that name the most required columns, and its separator."""
    lines = enumerate(io.StringIO(text[: 16 * _HEAD_BYTES], newline=""), 1)
    filled = ((number, line) for number, line in lines if line.strip(SEPARATORS + " \r\n"))
    best: tuple[str, Record] = (",", (1, []))
    for number, line in islice(filled, MOST_TITLE_ROWS):
        for separator in SEPARATORS:
            cells = next(
                csv.reader([line[:_HEAD_BYTES]], delimiter=separator, skipinitialspace=True)
            )
            if not best[1][1] or columns.count_in(cells) > columns.count_in(best[1][1]):
                best = separator, (number, cells)
        if columns.all_in(best[1][1]):
            break
    return best


def _records(text: str, separator: str, first_line: int, source: str) -> Iterator[Record]:
    lines = islice(io.StringIO(text, newline=""), first_line - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ModelError(
            f"{source}, line {line}: a quote is left open or out of place ({error}). Put quotes "
            'around a whole cell, and write a quote inside one as "".'
        ) from None


def _read_irregular(text: str, source: str, columns: Columns) -> Table:
    separator, (header_line, header) = _find_header(text, columns)
    if not header:
        raise ModelError(f"{source} is empty.")
    if not columns.all_in(header) and "\0" in text[:_HEAD_BYTES]:
        raise ModelError(f"{source} is not text: it holds zero bytes. Save it as CSV in UTF-8.")
    records = _records(text, separator, header_line, source)
    _, header = next(records)
    positions = columns.locate(header, f"{source}, line {header_line}")
    width = len(header)
    needed = max(positions[title] for title in columns.required) + 1
    can_shift = _can_shift(separator, header, positions)

    def is_broken(cells: list[str]) -> bool:
        if len(cells) > width:
            return bool("".join(cells[width:]).strip()) or (
                can_shift and cells[width - 1].isdigit()
            )
        return len(cells) < needed and bool("".join(cells).strip())

    broken: list[Record] = []
    schema = {"line": pl.Int64} | dict.fromkeys(positions, pl.String)
    parts = [pl.DataFrame(schema=schema)]
    while batch := list(islice(records, _BATCH_ROWS)):
        broken += [(line, cells) for line, cells in batch if is_broken(cells)]
        part = [
            [row[at] if at < len(row) else None for _, row in batch] for at in positions.values()
        ]
        parts.append(pl.DataFrame([[line for line, _ in batch], *part], schema, orient="col"))
    frame = pl.concat(parts)
    table = Table(frame.drop("line"), source, frame["line"].to_numpy, "line", separator=separator)
    table.broken_lines = [line for line, _ in broken]
    table.problems += describe_each(
        np.ones(len(broken), np.bool_), lambda at: _misfit(broken[at], width, separator, source)
    )
    return table


def _misfit(record: Record, width: int, separator: str, source: str) -> str:
    line, cells = record
    if len(cells) < width:
        fix = "Complete the line, or remove it."
    elif separator == ",":
        fix = "Write a decimal comma as a point (0.7), and put quotes around a name with a comma."
    else:
        fix = f"Put quotes around a name that holds {separator!r}."
    return (
        f"{source}, line {line}: {separator.join(cells)[:100]!r} has {len(cells)} "
        f"cell{'s' * (len(cells) > 1)}, but the header has {width}. {fix}"
    )
