"""Copy some of a set of compressed rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Indices, Integers, frozen, offsets, unsigned
from bellmark.jit import kernel
from bellmark.threads import spread


class Gather:
    """The given rows, laid end to end in that order. Call it on each array of their entries."""

    def __init__(self, starts: Indices, rows: Integers) -> None:
        self._sources = starts[rows]
        self.starts = offsets(starts[1:][rows] - self._sources)

    def __call__[Array: NDArray[Any]](self, entries: Array) -> Array:
        starts = frozen(self.starts[:])
        taken: Array = np.empty_like(entries, shape=starts[-1])
        spread(
            _copy, len(self._sources), len(taken), self._sources, starts, frozen(entries[:]), taken
        )
        return taken


@kernel
def _copy(
    start: int,
    stop: int,
    sources: Indices,
    starts: Indices,
    entries: NDArray[Any],
    taken: NDArray[Any],
) -> None:
    for row in range(start, stop):
        source, target = unsigned(sources[row]), unsigned(starts[row])
        for place in range(unsigned(starts[row + 1]) - target):
            taken[target + place] = entries[source + place]
