"""Tables whose cells have types: Polars and pandas frames, and what is read into one."""

from typing import Any

import numpy as np
import polars as pl

from bellmark.errors import ModelError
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
    return typed_table(cells, source, first_row)


def typed_table(cells: dict[str, pl.Series], source: str, first_row: int) -> Table:
    frame = pl.DataFrame(cells)
    return Table(frame, source, lambda: np.arange(frame.height) + first_row, typed=True)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow, which a pandas user may not have."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return from_objects(column.astype(object).where(column.notna(), None).tolist())


def from_objects(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({str}, {float}, {int}, {bool}):
        try:
            return pl.Series(cells)
        except OverflowError, TypeError, UnicodeError:
            pass  # Only Python can hold these.
    if str in kinds:
        cells = [_encodable(cell) if type(cell) is str else cell for cell in cells]
    return pl.Series(cells, dtype=pl.String if kinds == {str} else pl.Object)


def _encodable(text: str) -> str:
    """JSON may hold half of an emoji, which no table or terminal can."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
