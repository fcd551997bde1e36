"""Read or write a table of any kind, in the format that its file's name gives."""

import re
import sys

import polars as pl

from bellmark.errors import ModelError
from bellmark.formats.files import (
    SEPARATOR_OF,
    TABLE_FORMATS,
    PathLike,
    format_of,
    packing,
    replacing,
    require_writable,
)
from bellmark.formats.frames import read_json, read_parquet
from bellmark.formats.header import Columns
from bellmark.formats.table import Table
from bellmark.formats.text import read_text, write_text
lazy from bellmark.formats.workbook import read_workbook, write_workbook

WORKBOOK_FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(path: PathLike, columns: Columns, sheet: str | None = None) -> Table:
    """The wanted columns of a file, less its empty rows. An unknown extension is taken for text."""
    kind = format_of(path)
    if kind in WORKBOOK_FORMATS:
        table = read_workbook(path, columns, sheet)
    else:
        table = {".parquet": read_parquet, ".json": read_json}.get(kind, read_text)(path, columns)
    table = table.without_empty_rows()
    if not len(table):
        raise ModelError(*table.problems, f"{table.source} has no rows below its header.")
    return table


def json_text(frame: pl.DataFrame) -> bytes:
    """JSON has no infinity, and Polars would write null. 1e999 is valid, and is read as one."""
    most = sys.float_info.max
    text = frame.with_columns(pl.col(pl.Float64).clip(-most, most)).write_json().encode()
    return re.sub(rb'(?<!\\)":(-?)1\.7976931348623157e\+?308', rb'":\g<1>1e999', text)


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Replace a file with a table, whole or not at all."""
    require_writable(path, TABLE_FORMATS)
    kind = format_of(path)
    with replacing(path) as file:
        if kind == ".xlsx":
            write_workbook(frame, file)
        elif kind == ".parquet":
            frame.write_parquet(file)
        elif kind == ".json":
            file.write(json_text(frame))
        else:
            with packing(file, path) as text:
                write_text(frame, text, SEPARATOR_OF[kind.removesuffix(".gz")])
