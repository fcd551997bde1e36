"""Playing a model: draws from its joint distribution of next states and rewards."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import (
    Choices,
    Flags,
    Floats,
    Indices,
    Integers,
    frozen,
    offsets,
    owners,
    signed,
    unsigned,
)
from bellmark.errors import ModelError
from bellmark.jit import with_methods
from bellmark.learning.stages.stage import World
from bellmark.learning.stages.view import Inputs, View
from bellmark.learning.table_policy import choice_of, is_uniform
from bellmark.model.chance import Stream, by_alias, fill_aliases
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.model.policy import Policy
from bellmark.planning.problem import control_problem
from bellmark.planning.undiscounted.end_components import end_components
from bellmark.planning.undiscounted.graph import strong_components
from bellmark.threads import spread


@with_methods
class ModelWorld(NamedTuple):
    first_pair: Indices
    # The start is one more row, after those of the pairs.
    first_outcome: Indices
    keep: Floats
    alias: Indices
    # For each outcome; a state's complement where the episode ends in it.
    arrival: np.ndarray[tuple[int], np.dtype[np.int32]]
    reward: Floats

    def reset(self, stream: Stream) -> int:
        first = signed(self.first_outcome[len(self.first_outcome) - 2])
        count = len(self.keep) - first
        return signed(self.arrival[by_alias(stream, self.keep, self.alias, first, count)])

    def step(self, state: int, action: int, stream: Stream) -> tuple[int, float, bool, bool]:
        pair = unsigned(self.first_pair[unsigned(state)]) + unsigned(action)
        first = signed(self.first_outcome[pair])
        count = signed(self.first_outcome[pair + unsigned(1)]) - first
        outcome = by_alias(stream, self.keep, self.alias, first, count)
        arrival = signed(self.arrival[outcome])
        return max(arrival, ~arrival), self.reward[outcome], arrival < 0, False

    def is_blocked(self) -> bool:
        return False


class ModelStage:
    """It holds no state, so all runs can share one."""

    is_compiled, is_fresh, ring = True, False, 0

    def __init__(
        self,
        mdp: MDP,
        goals: Flags | None = None,
        pays_goal: bool = False,
        anywhere: bool = False,
        view: View | None = None,
    ) -> None:
        """Episodes also end in `goals`, which may be all that pays, and may start `anywhere`."""
        self.mdp, self.minimize, self.states = mdp, mdp.minimize, mdp.states
        self.first_pair, self.pair_room = mdp.rows.first_pair, mdp.pair_count
        self.ended = mdp.ended if goals is None else mdp.ended | goals
        start = (anywhere or mdp.start) * ~self.ended
        if not start.any():
            raise ModelError("Every episode ends where it starts. Give another start.")
        origins, lengths = np.flatnonzero(start), np.diff(mdp.rows.first_outcome)
        starts = frozen(offsets(np.append(lengths, len(origins))))
        chances = np.append(mdp.rows.probability, start[origins] / start.sum())
        keep, alias = np.empty(len(chances)), np.empty(len(chances), np.uint32)
        spread(fill_aliases, len(starts) - 1, 4 * len(chances), starts, chances, keep, alias)
        arrival = mdp.next_state.view(np.int32)
        arrival = np.where(np.append(self.ended, True)[mdp.rows.successor], ~arrival, arrival)
        reward = mdp.outcome_reward
        if pays_goal and goals is not None:
            reward = goals[mdp.next_state].astype(float)
        self._world = ModelWorld(
            self.first_pair,
            starts,
            frozen(keep),
            frozen(alias),
            frozen(np.append(arrival, origins.astype(np.int32))),
            frozen(np.repeat(mdp.pair_reward, lengths) if reward is None else reward),
        )
        self.can_end = bool(arrival.min() < 0)
        self._weights: dict[int, tuple[Any, Floats]] = {}
        self.state_count, self.view = len(mdp.states), view
        self.inputs = Inputs.blank(self.first_pair, 0) if view is None else self._seen(view)

    def _seen(self, view: View) -> Inputs:
        pairs, live = self.pair_room * view.by_action, np.flatnonzero(~self.ended)
        inputs = Inputs.blank(self.first_pair, self.state_count, len(view.low), pairs)
        for number in live.tolist():
            state = self.states[number]
            view.describe(inputs, number, state, view.actions_in(state))
        if view.by_action:
            live = self.state_count + np.flatnonzero(~self.ended[owners(self.first_pair)])
        rows = inputs.rows[live]
        self.view = replace(view, low=rows.min(axis=0), high=rows.max(axis=0))
        return inputs

    @cached_property
    def can_wait(self) -> bool:
        world, problem = self._world, control_problem(self.mdp, 1.0, False)
        is_busy = (world.reward != 0) | (world.arrival[: len(world.reward)] < 0)
        idle = ~np.logical_or.reduceat(is_busy, self.mdp.rows.first_outcome[:-1].astype(np.intp))
        idle &= ~self.ended[owners(self.first_pair)]
        if not idle.any():
            return False
        return bool(end_components(problem, idle, strong_components(problem, idle)).inside.any())

    def stray_end(self, goals: Flags) -> Any | None:
        """A state that is no goal, and in which an episode can end."""
        live = ~self.ended[owners(self.first_pair)][owners(self.mdp.rows.first_outcome)]
        ends = self.mdp.next_state[live & (self._world.arrival[: len(live)] < 0)]
        return next((self.states[end] for end in ends[~goals[ends]]), None)

    @cached_property
    def most_offered(self) -> int:
        return int(np.diff(self.first_pair).max())

    def pair_actions(self) -> tuple[Names, Integers]:
        return self.mdp.action_names, self.mdp.pair_action

    def policy_of(self, table: Choices | Floats) -> Policy:
        return Policy.from_table(self.mdp, table)

    def copy(self) -> ModelStage:
        return self

    def world(self) -> World:
        return self._world

    def failure(self, error: BaseException) -> BaseException:
        return error

    def policy(self, policy: Any) -> Policy:
        if is_uniform(policy):
            return Policy.uniform(self.mdp)
        policy = getattr(policy, "policy", policy)
        if isinstance(policy, Policy):
            return policy.on(self.mdp)
        if hasattr(policy, "act"):
            return Policy(self.mdp, lambda state: choice_of(policy, state, self.mdp.actions(state)))
        return Policy(self.mdp, policy)

    def weights(self, policy: Any) -> Floats:
        if id(policy) not in self._weights:
            rule = self.policy(policy)
            if rule.steps > 1:
                raise ModelError("A learner needs a policy that is the same at every step.")
            self._weights[id(policy)] = policy, frozen(rule.weights)
        return self._weights[id(policy)][1]
