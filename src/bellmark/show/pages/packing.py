"""A sheet's columns, compressed for `templates/table.js`, which undoes each step here."""

import base64
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from bellmark.jit import thread_count
from bellmark.show.pages.sheets import Sheet
from bellmark.show.text import printable

DIGITS = 5
# A browser's numbers hold every whole number below this.
MOST_WHOLE = 2**53
# In a longer sheet, a column that shows at most 4 digits keeps only 6.
MOST_EXACT_ROWS = 100_000


def pack(sheet: Sheet) -> dict[str, Any]:
    with ThreadPoolExecutor(thread_count()) as pool:
        columns = pool.map(lambda at: _column(sheet, at), range(sheet.frame.width))
        return {"rows": sheet.frame.height, "columns": list(columns)}


def _column(sheet: Sheet, at: int) -> dict[str, Any]:
    series = sheet.frame.to_series(at)
    entry: dict[str, Any] = {"title": printable(series.name).replace("_", " ")}
    if series.dtype.is_float():
        return entry | _figures(sheet, at)
    if series.dtype.is_integer() and (series.cast(float).abs() < MOST_WHOLE).all():
        return entry | {"kind": "whole", "data": _planes(_floats(series))}
    names = series.cast(str).fill_null("")
    distinct = names.unique(maintain_order=True)
    codes = (
        np.arange(len(names))
        if len(distinct) == len(names)
        else names.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
    )
    lines = distinct.str.replace_many(["\n", "\t"], [r"\n", r"\t"]).str.join("\n").item()
    text = _compressed(printable(lines).encode())
    return entry | {"kind": "name", "names": text, "data": _planes(codes.astype("<u4"))}


def _figures(sheet: Sheet, at: int) -> dict[str, Any]:
    series = sheet.frame.to_series(at)
    digits, numbers = sheet.digits.get(series.name, DIGITS), _floats(series)
    rounding = {"lower": -1, "upper": 1}.get(series.name.rpartition("_")[2], 0)
    halves, base = numbers.view("<u4"), None
    if rounding and at and (before := sheet.frame.to_series(at - 1)).dtype.is_float():
        # A bound is close to the column before, so their difference takes little room.
        halves -= _floats(before).view("<u4")
        base = at - 1
    elif digits <= 4 and len(series) > MOST_EXACT_ROWS:
        halves[::2] = 0
    shown = {"kind": "figure", "digits": digits, "rounding": rounding}
    return shown | {"base": base, "data": _planes(numbers)}


def _floats(series: pl.Series) -> np.ndarray[Any, Any]:
    """A fresh array, with NaN for what is missing."""
    return np.array(series.cast(float).to_numpy(), "<f8")


def _planes(numbers: np.ndarray[Any, Any]) -> str:
    """All first bytes, then all second bytes and so on: those are alike, and compress well."""
    return _compressed(numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes())


def _compressed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, level=3)).decode()
