"""The array types that kernels take, and small helpers for compressed rows."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.integer[Any]]
# Unsigned, so that compiled code skips the check for negative indices.
Indices = NDArray[np.uint32]
# One state-action pair for each state, or -1 where the state has none.
Choices = NDArray[np.int32]

# Casts for kernels, where mixing signed and unsigned 64-bit integers would give a float.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)

# The most that one rounding changes a float64, relative to its size.
ROUNDING = 2.0**-53


def frozen[Array: NDArray[Any]](array: Array) -> Array:
    """Make an array read-only, in place. Numba compiles anew for writable ones."""
    array.setflags(write=False)
    return array


def offsets(lengths: NDArray[Any]) -> Indices:
    """Where each of consecutive rows of these lengths starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, out=starts[1:], dtype=np.uint32)
    return starts


def owners(starts: Integers) -> Indices:
    """The row that each entry lies in."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))


def select_rows(starts: Integers, rows: Integers) -> tuple[Indices, NDArray[np.int64]]:
    """The offsets of the given rows laid end to end, and the entries that they hold."""
    lengths = starts[rows + 1] - starts[rows]
    selected = offsets(lengths)
    entries = np.repeat(starts[rows].astype(np.int64) - selected[:-1], lengths)
    entries += np.arange(len(entries))
    return selected, entries
