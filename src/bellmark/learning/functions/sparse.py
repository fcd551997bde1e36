"""Outputs that are sums of a few parameters: one in a table, or one for each tiling."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, signed, unsigned
from bellmark.jit import outlined, with_methods
from bellmark.learning.functions.function import Adam, Batch, Layout, adam_factors, adam_step


class Tiling(NamedTuple):
    """Grids over the features, each offset by odd multiples (Sutton and Barto, section 9.5.4)."""

    # 0 for a table.
    tilings: int
    tiles: int
    units: int
    low: Floats
    scale: Floats
    # Whether there are more tiles than places, so that some share one.
    is_hashed: bool


@with_methods
class Sparse(NamedTuple):
    layout: Layout
    batch: Batch
    parameters: Floats
    tiling: Tiling
    # The parameters behind each output in turn, with the gradient of each. `used` counts them.
    active: NDArray[np.int64]
    gradient: Floats
    used: NDArray[np.int64]

    @classmethod
    def of(cls, layout: Layout, batch: Batch, parameters: Floats, tiling: Tiling) -> Sparse:
        room = batch.outputs.size * max(tiling.tilings, 1)
        scratch = np.empty(room, np.int64), np.empty(room), np.zeros(1, np.int64)
        return cls(layout, batch, parameters, tiling, *scratch)

    def forward(self, count: int) -> None:
        if self.tiling.tilings:
            _add_tiles(self, count)
            return
        used = 0
        for at in range(count):
            state = self.batch.states[at]
            first = state if self.layout.of_states else self.layout.inputs.first_of(state)
            for action in range(self.layout.action_count(state)):
                self.active[unsigned(used)] = first + action
                self.batch.outputs[at, action] = self.parameters[unsigned(first + action)]
                used += 1
        self.used[0] = used

    def backward(self, count: int) -> None:
        used = 0
        for at in range(count):
            for action in range(self.layout.action_count(self.batch.states[at])):
                for _ in range(max(self.tiling.tilings, 1)):
                    self.gradient[unsigned(used)] = self.batch.signals[at, action]
                    used += 1

    def ascend(self, rate: float) -> None:
        rate /= max(self.tiling.tilings, 1)
        for at in range(self.used[0]):
            self.parameters[unsigned(self.active[at])] += rate * self.gradient[at]

    def climb(self, adam: Adam, rate: float) -> None:
        """Only the parameters that were used move, so a step's cost is not the table's size."""
        square = 0.0
        for at in range(self.used[0]):
            adam.total[unsigned(self.active[at])] += self.gradient[at]
        for at in range(self.used[0]):
            entry = unsigned(self.active[at])
            self.gradient[at], adam.total[entry] = adam.total[entry], 0.0
            square += self.gradient[at] ** 2
        clip, rate = adam_factors(adam, square, rate / max(self.tiling.tilings, 1))
        for at in range(self.used[0]):
            if self.gradient[at]:
                entry = unsigned(self.active[at])
                self.parameters[entry] += rate * adam_step(adam, entry, clip * self.gradient[at])


@outlined
def _add_tiles(function: Sparse, count: int) -> None:
    layout, tiling, active, used = function.layout, function.tiling, function.active, 0
    for at in range(count):
        state = function.batch.states[at]
        for action in range(layout.action_count(state)):
            row, unit, total = layout.row_of(state, action), layout.unit_of(state, action), 0.0
            for grid in range(tiling.tilings):
                if action and not layout.by_action:
                    entry = active[used - tiling.tilings] - layout.unit_of(state, action - 1)
                else:
                    places = len(function.parameters) // tiling.units
                    entry = _tile(tiling, layout.inputs.rows[row], grid, places) * tiling.units
                active[used] = entry + unit
                total, used = total + function.parameters[entry + unit], used + 1
            function.batch.outputs[at, action] = total
    function.used[0] = used


@outlined
def _tile(tiling: Tiling, row: Floats, grid: int, places: int) -> int:
    tile = grid
    for column in range(len(row)):
        share = min(max((row[column] - tiling.low[column]) * tiling.scale[column], 0.0), 1.0)
        offset = grid * (2 * column + 1) % tiling.tilings / tiling.tilings
        side = -0x61C8864680B583EB if tiling.is_hashed else tiling.tiles + 1
        tile = tile * side + int(share * tiling.tiles + offset)
    if not tiling.is_hashed:
        return tile
    return signed(unsigned(tile) * unsigned(0x9E3779B97F4A7C15) >> unsigned(32)) % places
