"""Read or write a table of any kind, in the format that its file's name gives."""

import io
import re
import sys

import polars as pl

from bellmark.errors import ModelError
from bellmark.formats.files import (
    JSON_FORMATS,
    SEPARATOR_OF,
    TABLE_FORMATS,
    WORKBOOK_FORMATS,
    PathLike,
    content_format,
    format_of,
    packing,
    replacing,
    require_writable,
)
from bellmark.formats.header import Columns
from bellmark.formats.table import Table
from bellmark.formats.text import read_text, write_text
lazy from bellmark.formats.json_table import read_json
lazy from bellmark.formats.parquet import read_parquet
lazy from bellmark.formats.workbook import read_workbook, write_workbook


def read_table(path: PathLike, columns: Columns, sheet: str | None = None) -> Table:
    """The wanted columns of a file, less its empty rows. An unknown extension is taken for text."""
    kind = content_format(path)
    if kind == ".npz":
        raise ModelError(
            f"{path} is no table. Give a .csv, .xlsx or the like. If it holds a saved policy, "
            "`load` opens that, and `write` makes a table of it."
        )
    if kind in WORKBOOK_FORMATS:
        table = read_workbook(path, columns, sheet)
    elif kind == ".parquet":
        table = read_parquet(path, columns)
    else:
        table = (read_json if kind in JSON_FORMATS else read_text)(path, columns)
    table = table.without_empty_rows()
    if not len(table):
        raise ModelError(*table.problems, f"{table.source} has no rows below its header.")
    return table


def json_text(frame: pl.DataFrame) -> bytes:
    """JSON has no infinity, and Polars would write null. 1e999 is valid, and is read as one."""
    most = sys.float_info.max
    text = frame.with_columns(pl.col(pl.Float64).clip(-most, most)).write_json().encode()
    if b"1.7976931348623157e" not in text:
        return text
    return re.sub(rb'(?<!\\)":(-?)1\.7976931348623157e\+?308', rb'":\g<1>1e999', text)


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Replace a file with a table, whole or not at all."""
    require_writable(path, TABLE_FORMATS)
    kind = format_of(path)
    with replacing(path) as file:
        if kind == ".xlsx":
            write_workbook(frame, file)
        elif kind == ".parquet":
            # Polars would hide a full disk behind an error of its own.
            frame.write_parquet(packed := io.BytesIO())
            file.write(packed.getbuffer())
        elif kind == ".json":
            file.write(json_text(frame))
        else:
            with packing(file, path) as text:
                write_text(frame, text, SEPARATOR_OF[kind.removesuffix(".gz")])
