"""Names as a column of a Polars frame."""

import polars as pl

from bellmark.arrays import Integers
from bellmark.model.names import Names, as_integers, spelt


def name_column(title: str, names: Names, positions: Integers | None = None) -> pl.Series:
    """The names at these positions, or all of them. A negative position gives a null.

    Integers stay integers. Any other name, such as a tuple, becomes its text.
    """
    column = _column(names).alias(title)
    if positions is None:
        return column
    index = pl.Series(positions)
    return column.gather(index.set(index < 0, None))


def _column(names: Names) -> pl.Series:
    if (integers := names.integers) is not None or (integers := as_integers(names)) is not None:
        return pl.Series(integers, dtype=pl.Int64)
    packed = names.packed
    if packed and type(packed.example) is tuple and set(map(type, packed.example)) == {int}:
        # Python's own text for a tuple of integers, such as a cell, with no object for each.
        template = str(("{}",) * len(packed.example)).replace("'", "")
        return pl.select(pl.format(template, *map(pl.Series, packed.words.T))).to_series()
    return pl.Series(list(names if names.types == {str} else map(spelt, names)), dtype=pl.String)
