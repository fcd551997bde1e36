"""Names as a column of a Polars frame."""

import polars as pl

from bellmark.arrays import Integers
from bellmark.model.names import Names, is_integer, spelt


def name_column(title: str, names: Names, positions: Integers | None = None) -> pl.Series:
    """The names at these positions, or all of them. A negative position gives a null.

    Integers stay integers. Any other name, such as a tuple, becomes its text.
    """
    if (integers := names.integers) is not None:
        column = pl.Series(title, integers, pl.Int64)
    elif all(map(is_integer, names)):
        column = pl.Series(title, list(map(int, names)), pl.Int64)
    else:
        column = pl.Series(title, list(map(spelt, names)), pl.String)
    if positions is None:
        return column
    index = pl.Series(positions)
    return column.gather(index.set(index < 0, None))
