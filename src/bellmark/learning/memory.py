"""All that one run has learned, as named arrays that grow with the world."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bellmark.arrays import Indices, frozen
from bellmark.learning.episodes import Counts
from bellmark.learning.rates import Rate
from bellmark.learning.stages.stage import Stage
from bellmark.learning.table import Table


class Memory:
    def __init__(self, stage: Stage, arrays: dict[str, NDArray[Any]]) -> None:
        self.stage, self.arrays = stage, arrays

    @property
    def state_room(self) -> int:
        return len(self.stage.first_pair) - 1

    @property
    def counts(self) -> Counts:
        return self.array("counts", 8, np.int64)

    def array(self, name: str, size: int, kind: DTypeLike = float, fill: float = 0) -> NDArray[Any]:
        """The array of this name, made or lengthened to hold at least `size`."""
        held = self.arrays.get(name)
        if held is None or len(held) < size:
            self.arrays[name] = np.full(size, fill, kind)
            if held is not None:
                self.arrays[name][: len(held)] = held
        return self.arrays[name]

    def table(self, name: str, step_size: Rate, initial: float, of_states: bool = False) -> Table:
        """Action values or, `of_states`, a table in which each state has the one action 0."""
        states = self.state_room
        first_pair: Indices = self.stage.first_pair
        if of_states:
            first_pair = frozen(np.arange(states + 1, dtype=np.uint32))
        size = states if of_states else self.stage.pair_room
        return Table(
            first_pair,
            self.array(name, size, fill=initial),
            self.array(f"{name}_visits", size, np.int64),
            self.array(f"{name}_highest", states, fill=initial),
            self.array(f"{name}_runner_up", states, fill=initial),
            self.array(f"{name}_leader", states, np.int32, -1),
            step_size,
            self.counts,
        )
