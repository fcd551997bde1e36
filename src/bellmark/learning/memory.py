"""All that one run has learned, as named arrays that grow with the world."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bellmark.arrays import Floats, Indices, frozen
from bellmark.learning.approximators import Approximator, Features, Tabular
from bellmark.learning.episodes import LENGTH, Counts
from bellmark.learning.functions.dense import aligned
from bellmark.learning.functions.fitted import tabulate
from bellmark.learning.functions.function import Batch, Function, Layout
from bellmark.learning.rates import Rate
from bellmark.learning.stages.stage import Stage
from bellmark.learning.table import Table


class Memory:
    """An array whose name begins with "held" belongs to the episode under way."""

    def __init__(self, stage: Stage, arrays: dict[str, NDArray[Any]]) -> None:
        self.stage, self.arrays = stage, arrays

    def copy(self) -> Memory:
        arrays = {name: aligned(len(array), array.dtype) for name, array in self.arrays.items()}
        for name, array in arrays.items():
            array[:] = self.arrays[name]
        memory = Memory(self.stage.copy(), arrays)
        if memory.stage.is_fresh:
            memory.counts[LENGTH] = 0
            for name, array in arrays.items():
                if name.startswith("held"):
                    array[:] = 0
        return memory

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
            self.arrays[name] = np.full(size, fill, kind) if fill else np.zeros(size, kind)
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

    def function(
        self,
        name: str,
        approximator: Approximator,
        batch: int,
        initial: float = 0.0,
        spread: float = 1.0,
        of_states: bool = False,
        sign: float = 1.0,
    ) -> Function:
        """With an output for each pair or, `of_states`, for each state.

        `sign` turns the user's own weights into maximised ones.
        """
        stage, view = self.stage, self.stage.view
        layout = Layout(stage.inputs, of_states, bool(view and view.by_action and not of_states))
        rows = Batch.blank(batch, 1 if of_states else stage.most_offered)
        if isinstance(approximator, Tabular):
            size = self.state_room if of_states else stage.pair_room
            return approximator.function(layout, rows, self.array(name, size, fill=initial))
        assert view is not None
        if name not in self.arrays:
            rng = np.random.default_rng([*self.arrays["stream"], *name.encode()])
            parameters = approximator.first_parameters(layout, view, initial, spread, rng)
            if name == "values" and isinstance(approximator, Features):
                approximator.begin(parameters, sign)
            self.arrays[name] = parameters
        return approximator.function(layout, rows, self.arrays[name], view)

    def outputs(self, name: str, approximator: Approximator, of_states: bool) -> Floats:
        """For each pair met, or for each state."""
        states = self.stage.state_count
        size = states if of_states else int(self.stage.first_pair[states])
        if isinstance(approximator, Tabular):
            return self.arrays[name][:size]
        found = np.zeros(size)
        tabulate(0, states, self.function(name, approximator, 256, of_states=of_states), found)
        return found
