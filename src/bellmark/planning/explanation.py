"""A solution in the terms that a decision needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats, frozen, owners
from bellmark.errors import ModelError
from bellmark.model.criteria import Criterion
from bellmark.model.mdp import MDP
from bellmark.planning.break_even import BreakEven, break_even, precisely
from bellmark.planning.occupancy import Occupancy, occupancy
from bellmark.planning.solution import Evaluation, Solution, action_column
from bellmark.planning.solve import solve


def explain(solved: Solution | MDP, criterion: Criterion | None = None) -> Explanation:
    """How close each choice is, where the time goes, and which costs would change the policy.

    Give a `Solution`, or a model and a criterion to solve it by.
    """
    if isinstance(solved, Solution) and criterion is None:
        if solved.step:
            raise ModelError("Explain the whole solution, not its results for a later step.")
        return Explanation(solved)
    if isinstance(solved, Evaluation) or criterion is None:
        raise ModelError("Give explain the result of solve, or a model and a criterion.")
    return Explanation(solve(solved, criterion))


@dataclass(eq=False, repr=False)
class Explanation:
    """Each part is computed when it is first asked for. Arrays are in the order of the states."""

    solution: Solution

    @cached_property
    def _occupancy(self) -> Occupancy:
        return occupancy(self.solution)

    @property
    def shares(self) -> Floats:
        """The share of the time from the start that is spent in each state.

        Under `Average` it is the long-run share, and otherwise the share of all `visits`.
        """
        return frozen(self._occupancy.shares)

    @property
    def visits(self) -> Floats:
        """The expected number of steps taken in each state, discounted as rewards are."""
        return frozen(self._occupancy.visits)

    def share(self, state: Any) -> float:
        return float(self.shares[self.solution.mdp.states.position(state, "state")])

    def runner_up(self, state: Any) -> Any:
        """The best action that is not among `best_actions`, or None. It would lose the `gap`."""
        mdp = self.solution.mdp
        pair = self.solution.runners_up[mdp.states.position(state, "state")]
        return None if pair < 0 else mdp.action_of(pair)

    @cached_property
    def _base(self) -> Evaluation:
        return precisely(self.solution, self.solution.mdp, self.solution.criterion)

    def break_even(self, state: Any, action: Any) -> BreakEven:
        """The range of one action's cost, or reward, over which the policy stays optimal."""
        return break_even(self.solution, self._base, state, action)

    def to_frame(self) -> pl.DataFrame:
        """The columns state, action, value, tied_with, runner_up, gap, share and visits."""

        solution, mdp = self.solution, self.solution.mdp
        owner = owners(mdp.rows.first_pair)
        tied = np.flatnonzero(solution.is_best)
        tied = tied[tied != solution.policy.choices[owner[tied]]]
        others = (
            pl.DataFrame([pl.Series("row", owner[tied]), action_column("tied_with", mdp, tied)])
            .group_by("row")
            .agg(pl.col("tied_with").cast(pl.String).str.join(", "))
        )
        return (
            solution.to_frame()
            .with_row_index("row")
            .join(others, "row", "left", maintain_order="left")
            .select(
                "state",
                "action",
                "value",
                "tied_with",
                action_column("runner_up", mdp, solution.runners_up),
                "gap",
                share=pl.Series(self.shares),
                visits=pl.Series(self.visits),
            )
        )

    def __repr__(self) -> str:
        return f"Explanation of {self.solution!r}\n{self.to_frame()}"
