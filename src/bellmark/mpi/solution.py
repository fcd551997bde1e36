"""What a solve on several ranks returns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy import polars as pl

from bellmark.arrays import ROUNDING, Floats
from bellmark.errors import ModelError
from bellmark.mpi.split_mdp import SplitMDP
from bellmark.planning.monitor import Iteration
from bellmark.planning.solution import Solution
lazy from bellmark.model.frames import name_column


@dataclass(frozen=True, eq=False, repr=False)
class SplitSolution:
    """An optimal policy, with bounds that hold both the optimal values and its own.

    Arrays and look-ups are for this rank's states, `model.states`. Only `gather` needs all ranks.
    """

    model: SplitMDP
    # For `model.local`.
    local: Solution
    # The same on every rank: the whole model's value from its start, with bounds; how often the
    # values on the borders were exchanged; and the bytes of those, from all ranks in all.
    start_value: float
    start_bounds: tuple[float, float]
    exchanges: int
    bytes_exchanged: int

    @classmethod
    def of(cls, model: SplitMDP, local: Solution, exchanges: int, bytes_exchanged: int) -> Self:
        team, start = model.team, model.start
        values, lower, upper = (
            each[: len(start)] for each in (local.values, local.lower, local.upper)
        )

        def mean(numbers: Floats) -> float:
            return team.total(float(np.sum(start * numbers)))

        # As in `Evaluation.start_bounds`, and the sums over ranks add a rounding each.
        rounding = (512 + 2 * team.ranks.size) * ROUNDING * mean(np.maximum(upper, -lower))
        bounds = (
            max(mean(lower) - rounding, team.least(lower.min(where=start > 0, initial=np.inf))),
            min(mean(upper) + rounding, team.most(upper.max(where=start > 0, initial=-np.inf))),
        )
        return cls(model, local, mean(values), bounds, exchanges, bytes_exchanged)

    @property
    def values(self) -> Floats:
        return self.local.values[: len(self.model.owned)]

    @property
    def lower(self) -> Floats:
        return self.local.lower[: len(self.model.owned)]

    @property
    def upper(self) -> Floats:
        return self.local.upper[: len(self.model.owned)]

    @property
    def iterations(self) -> int:
        return self.local.iterations

    @property
    def seconds(self) -> float:
        return self.local.seconds

    @property
    def trace(self) -> list[Iteration] | None:
        return self.local.trace

    def value(self, state: Any) -> float:
        return self.local.value(self._position(state))

    def bounds(self, state: Any) -> tuple[float, float]:
        return self.local.bounds(self._position(state))

    def action(self, state: Any) -> Any:
        """The policy's action; None in a terminal state."""
        pair = self.local.policy.choices[self._position(state)]
        return None if pair < 0 else self.local.mdp.action_of(pair)

    def best_actions(self, state: Any) -> list[Any]:
        """Every action that is not provably worse than the best, in the model's order."""
        return self.local.best_actions(self._position(state))

    def _position(self, state: Any) -> int:
        if (position := self.model.states.find(state)) is None:
            raise ModelError(
                f"Rank {self.model.rank} does not hold state {state!r}. Ask `state in "
                "model.states` first, or use gather()."
            )
        return position

    def to_frame(self) -> pl.DataFrame:
        """This rank's rows of the frame that `Solution.to_frame` gives."""
        states = self.model.states
        return self.local.to_frame().head(len(states)).with_columns(name_column("state", states))

    def gather(self) -> pl.DataFrame | None:
        """The frame of all states on rank 0, and None on the others. Every rank must call it."""
        ranks = self.model.team.ranks
        with ranks.together():
            frames = ranks.collect(self.to_frame())
            return pl.concat(frames, how="vertical_relaxed") if frames else None

    def __repr__(self) -> str:
        lower, upper = self.start_bounds
        return (
            f"<SplitSolution: {self.local.measure} {self.start_value:.10g} ± "
            f"{(upper - lower) / 2:.1e} from the start, {self.model.state_count:,} states on "
            f"{self.model.team.ranks.size} ranks, {self.local.method}>"
        )
