"""A model whose rows are spread over the ranks."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bellmark.arrays import Floats, Integers, frozen
from bellmark.errors import ModelError
from bellmark.model.build import build
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, SUM_TOLERANCE, per_state
from bellmark.model.names import Names
from bellmark.mpi.borders import RankTeam
from bellmark.mpi.ranks import Ranks
from bellmark.planning.problem import Problem, control_problem


@dataclass(frozen=True, eq=False, repr=False)
class SplitMDP:
    """One rank's part of a model. Make one with `read`, `build` or `split`.

    Every rank must call its methods, in the same order.
    """

    # This rank's states: their names, their places in the whole model, and the chance of
    # starting in each.
    states: Names
    owned: range
    start: Floats
    start_is_given: bool
    # The own rows. Its states are numbered as in `Team`; all but the own ones have no actions.
    local: MDP
    team: RankTeam
    # Of the whole model.
    state_count: int
    pair_count: int
    transition_count: int

    @classmethod
    def around(cls, ranks: Ranks, local: MDP, owned: range, borrowed: Integers) -> Self:
        """The whole model, from each rank's rows."""
        team, count = RankTeam(ranks, owned, borrowed), len(owned)
        live = ~local.ended[:count]
        live |= not team.any(bool(live.any()))
        pair_count = int(local.rows.first_pair[count])
        model = cls(
            local.states[:count],
            owned,
            frozen(live / np.float64(team.count(int(live.sum())))),
            False,
            replace(local, states=Names(range(len(local.states)))),
            team,
            team.count(count),
            team.count(pair_count),
            team.count(int(local.rows.first_outcome[pair_count])),
        )
        if not model.pair_count:
            raise ModelError("The model has no transitions. Give at least one state an action.")
        return model

    @property
    def rank(self) -> int:
        return self.team.ranks.rank

    @property
    def minimize(self) -> bool:
        return self.local.minimize

    @property
    def own_transition_count(self) -> int:
        rows = self.local.rows
        return int(rows.first_outcome[rows.first_pair[len(self.owned)]])

    @property
    def nbytes(self) -> int:
        """The memory that this rank's arrays take."""
        return self.local.nbytes + self.start.nbytes + self.team.lent.nbytes

    def with_reward(self, name: str) -> Self:
        """The same model, paying the reward of this name."""
        with self.team.ranks.together():
            return replace(self, local=self.local.with_reward(name))

    def with_start(self, start: Hashable | Mapping[Any, float], normalize: bool = False) -> Self:
        """The same model from a state, or from {state: probability}. All ranks give the same."""
        with self.team.ranks.together():
            given = dict(start) if isinstance(start, Mapping) else {start: 1.0}
            own = {state: chance for state, chance in given.items() if state in self.states}
            if self.team.count(len(own)) < len(given):
                found = {state for some in self.team.ranks.everyones(list(own)) for state in some}
                missing = next(state for state in given if state not in found)
                raise ModelError(f"The model has no state {missing!r}.")
            return self.with_chances(per_state(self.states, own, "The start"), normalize)

    def with_chances(self, chances: Floats, normalize: bool = False) -> Self:
        """The same model, with a probability of starting in each of this rank's states."""
        with self.team.ranks.together():
            if not chances[worst := chances.argmin()] >= 0:
                raise ModelError(
                    f"The start probability of state {self.states[worst]!r} is "
                    f"{chances[worst]:g}. A probability cannot be negative."
                )
            total = self.team.total(float(chances.sum()))
            if not 0 < total < np.inf or (abs(total - 1) > SUM_TOLERANCE and not normalize):
                raise ModelError(
                    f"The start probabilities sum to {total:.10g}, not 1. Correct them."
                )
            return replace(self, start=frozen(chances / total), start_is_given=True)

    def whole(self) -> MDP:
        """The ordinary model, where there is only one rank."""
        if (size := self.team.ranks.size) > 1:
            raise ModelError(f"The model is split over {size} ranks. Run this in one process.")
        draft = Draft.of(self.local)
        draft = replace(draft, states=self.states, first_pair=draft.first_pair[:-1])
        start = self.start if self.start_is_given else None
        return build(draft, minimize=self.minimize, start=start, normalize=False)

    def problem(self, discount: float, minimize: bool) -> Problem:
        """This rank's rows of the equation, with the whole model's rounding and ends."""
        local, count = self.local, len(self.owned)
        problem = control_problem(local, discount, minimize)
        successor, ends = problem.successor, local.terminated
        if ends is not None:
            successor = frozen(np.where(ends, np.uint32(count), successor))
        return problem._replace(
            first_pair=problem.first_pair[: count + 1],
            successor=successor,
            rounding=self.team.most(problem.rounding),
            can_end=self.team.any(ends is not None or bool(local.terminal[:count].any())),
        )

    def __repr__(self) -> str:
        return (
            f"<SplitMDP: {self.state_count:,} states, {self.pair_count:,} state-action pairs, "
            f"{self.transition_count:,} transitions, {'costs' if self.minimize else 'rewards'}; "
            f"rank {self.rank} of {self.team.ranks.size} holds {len(self.owned):,} states>"
        )
