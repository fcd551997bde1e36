"""Tables whose cells have types: Polars and pandas frames, Parquet and JSON."""

import json
from typing import Any

import numpy as np
import polars as pl

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, reading
from bellmark.formats.header import Columns
from bellmark.formats.table import Table


def frame_table(
    frame: Any, columns: Columns, source: str = "The frame", first_row: int = 0
) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        positions = columns.locate(frame.columns, source)
        cells = {title: frame.to_series(at) for title, at in positions.items()}
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        positions = columns.locate(list(map(str, frame.columns)), source)
        cells = {title: _from_pandas(frame.iloc[:, at]) for title, at in positions.items()}
    else:
        raise ModelError(
            f"Give a Polars or pandas frame, not a {type(frame).__name__}. For a file, use `read`."
        )
    return _typed_table(cells, source, first_row)


def read_parquet(path: PathLike, columns: Columns) -> Table:
    with reading(path) as file:
        try:
            frame = pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ModelError(f"{path} is not a whole Parquet file: {error}.") from None
    return frame_table(frame, columns, str(path), first_row=1)


def read_json(path: PathLike, columns: Columns) -> Table:
    with reading(path) as file:
        try:
            records = json.load(file)
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ModelError(
            f"{path} must hold a list of objects with the keys {', '.join(columns.required)}."
        )
    keys = list({key: None for record in records for key in record})
    cells = {
        title: _from_objects([record.get(keys[at]) for record in records])
        for title, at in columns.locate(keys, str(path)).items()
    }
    return _typed_table(cells, str(path), first_row=1)


def _typed_table(cells: dict[str, pl.Series], source: str, first_row: int) -> Table:
    frame = pl.DataFrame(cells)
    return Table(frame, source, lambda: np.arange(frame.height) + first_row, typed=True)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow, which a pandas user may not have."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return _from_objects(column.astype(object).where(column.notna(), None).tolist())


def _from_objects(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({str}, {float}, {int}, {bool}):
        try:
            return pl.Series(cells)
        except OverflowError, TypeError, UnicodeError:
            pass  # Only Python can hold these.
    return pl.Series(cells, dtype=pl.Object)
