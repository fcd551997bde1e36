"""Parquet. Polars believes the sizes in a file, and ends the process when it cannot have that much
memory. It has no call that gives them, so they are read here first.
"""

import io
import os
from collections.abc import Container, Iterator
from typing import Any, BinaryIO

import polars as pl

from bellmark.errors import ModelError
from bellmark.formats.archive import require
from bellmark.formats.files import PathLike, reading
from bellmark.formats.frames import typed_table
from bellmark.formats.header import Columns
from bellmark.formats.table import Table
from bellmark.formats.unpacking import GIB, require_plausible

# The types of Thrift's compact protocol, in which the footer and the pages' headers are written.
_STOP, _TRUE, _FALSE, _BYTE, _SHORT, _INT, _LONG, _DOUBLE, _BINARY, _LIST = range(10)
_STRUCT = 12
# Fields of parquet.thrift: of FileMetaData, RowGroup, ColumnChunk, ColumnMetaData and PageHeader.
_ROWS, _GROUPS = 3, 4
_CHUNKS, _GROUP_ROWS = 1, 3
_METADATA = 3
_PATH, _CHUNK_BYTES, _FIRST_PAGE, _DICTIONARY = 3, 7, 9, 11
_UNPACKED, _PACKED, _PAGE_KINDS, _VALUES = 2, 3, (5, 7, 8), 1

_DAMAGE = OSError, AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError


def read_parquet(path: PathLike, columns: Columns) -> Table:
    with reading(path) as file:
        try:
            size, footer = file.seek(0, os.SEEK_END), _footer(file)
            file.seek(0)
            titles = (scan := pl.scan_parquet(file)).collect_schema().names()
            positions = columns.locate(titles, str(path))
            wanted = {titles[at].encode() for at in positions.values()}
            claimed = max(8 * footer[_ROWS], sum(_page_bytes(file, footer, wanted, size)))
            # Columns of few values pack far more tightly here than any text does.
            require_plausible(claimed, size, path, "If that is right, save it as CSV", GIB)
            frame = scan.select(pl.nth(at).alias(key) for key, at in positions.items()).collect()
        except ModelError:
            raise
        except (*_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(
                f"{path} is damaged, or is not a Parquet file: {cause}. Write it again."
            ) from None
    return typed_table(frame.to_dict(), str(path), first_row=1)


def _footer(file: BinaryIO) -> Any:
    end = file.seek(max(file.tell() - 8, 0))
    length, mark = int.from_bytes(file.read(4), "little"), file.read(4)
    require(mark == b"PAR1" and length < end, "it has no footer")
    file.seek(end - length)
    footer = _value(io.BytesIO(file.read(length)), _STRUCT)
    rows = [group[_GROUP_ROWS] for group in footer[_GROUPS]]
    require(min([0, *rows]) == 0 and footer[_ROWS] == sum(rows), "its rows are miscounted")
    return footer


def _page_bytes(file: BinaryIO, footer: Any, wanted: Container[bytes], size: int) -> Iterator[int]:
    """The memory that each page of the wanted columns takes."""
    for chunk in (chunk[_METADATA] for group in footer[_GROUPS] for chunk in group[_CHUNKS]):
        if chunk[_PATH][0] not in wanted:
            continue
        start = chunk.get(_DICTIONARY) or chunk[_FIRST_PAGE]
        require(0 <= start <= (end := start + chunk[_CHUNK_BYTES]) <= size, "a column is misplaced")
        file.seek(start)
        while file.tell() < end:
            page = _value(file, _STRUCT)
            values = [page[kind][_VALUES] for kind in _PAGE_KINDS if kind in page]
            require(min(page[_UNPACKED], page[_PACKED], *values) >= 0, "a size is negative")
            require(file.seek(page[_PACKED], os.SEEK_CUR) <= end, "a page leaves its column")
            yield max(page[_UNPACKED], 8 * sum(values))


def _value(data: BinaryIO, kind: int) -> Any:
    """A struct is {field's number: value}. A flag is None, and a byte or a double is its bytes."""
    if kind in (_SHORT, _INT, _LONG):
        zigzag = _unsigned(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        fields, number = {}, 0
        while (head := _bytes(data, 1)[0]) != _STOP:
            number = number + (head >> 4) if head >> 4 else _value(data, _SHORT)
            fields[number] = None if head & 15 in (_TRUE, _FALSE) else _value(data, head & 15)
        return fields
    if kind == _LIST:
        head = _bytes(data, 1)[0]
        count = _unsigned(data) if head >> 4 == 15 else head >> 4
        return [_value(data, head & 15) for _ in range(count)]
    require(_TRUE <= kind <= _BINARY, "a field is of no known type")
    return _bytes(data, _unsigned(data) if kind == _BINARY else 8 if kind == _DOUBLE else 1)


def _unsigned(data: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := _bytes(data, 1)[0]) & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number has no end")


def _bytes(data: BinaryIO, size: int) -> bytes:
    require(size < GIB and len(found := data.read(size)) == size, "a field breaks off")
    return found
