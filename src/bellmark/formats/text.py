"""Delimited text, in and out.

Polars parses a regular table directly. It takes no ragged lines or lone carriage returns, so those
files go through the `csv` module, which knows its lines.
"""

import contextlib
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
from bellmark.formats.files import GZIP_MARK, PathLike, decode, reading, unpacked
from bellmark.formats.header import MOST_TITLE_ROWS, Columns
from bellmark.formats.naming import guard_formulas
from bellmark.formats.table import Table
from bellmark.model.problems import describe_each

SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**16
_BATCH_ROWS = 2**14

# A record's first line, and its cells.
Record = tuple[int, list[str]]


def read_text(path: PathLike, columns: Columns) -> Table:
    content, head = _content(path)
    table = _read_regular(content, head, str(path), columns)
    if table is not None:
        return table
    data = content.read_bytes() if isinstance(content, Path) else content
    fix = "Save it as CSV in UTF-8, or give it the extension of its format (.xlsx, .parquet, .npz)"
    text = decode(data, path, fix)
    content = text.encode()
    table = _read_regular(content, content[:_HEAD_BYTES], str(path), columns)
    return _read_irregular(text, str(path), columns) if table is None else table


def write_text(frame: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    guard_formulas(frame).write_csv(file, separator=separator)


def _content(path: PathLike) -> tuple[Path | bytes, bytes]:
    """What Polars should read, and its first bytes. A file on disk is left for Polars to map."""
    with reading(path) as file:
        head = file.read(_HEAD_BYTES)
        if Path(path).is_file() and not head.startswith(GZIP_MARK):
            return Path(path).absolute(), head
        data = unpacked(head + file.read(), path)
    return data, data[:_HEAD_BYTES]


def _read_regular(
    content: Path | bytes, head: bytes, source: str, columns: Columns
) -> Table | None:
    """None unless the header is near the top and Polars can parse all that follows."""
    top = head.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    separator, (header_line, header) = _find_header(top, columns)
    # Polars would keep the quotes of a cell that begins with a space.
    unsuited = f'{separator} "' in top or "\r" in top[:-1] or "\0" in top
    if unsuited or not columns.all_in(header) or top.count("\n") < header_line:
        return None
    positions = columns.locate(header, f"{source}, line {header_line}")
    titles = {at: title for title, at in positions.items()}
    schema: dict[str, pl.DataType] = {
        titles.get(at, str(at)): pl.String() for at in range(len(header))
    }
    parsed = schema | {title: pl.Float64() for title in positions if title in columns.numbers}
    # Only between commas is 1.000 sure to be 1; elsewhere its spelling has to be seen.
    for attempt in [parsed, schema] if separator == "," else [schema]:
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                content,
                has_header=False,
                skip_lines=header_line,
                separator=separator,
                schema=attempt,
                glob=False,
            )
            break
    else:
        return None
    frame = _compact(frame, [title for title in positions if title in columns.labels])
    cells = frame.select(list(positions))
    return Table(cells, source, lambda: _lines_of(frame) + header_line, "line", separator=separator)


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
    records = _records(text, separator, header_line, source)
    _, header = next(records)
    positions = columns.locate(header, f"{source}, line {header_line}")
    width = len(header)
    needed = max(positions[title] for title in columns.required) + 1
    # A decimal comma pushes digits into an unused last column, and that column's blank beyond.
    can_shift = separator == "," and width - 1 not in positions.values()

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
