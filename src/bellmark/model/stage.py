"""What a learner acts on: a model, a simulator or a live environment, behind one protocol.

Compiled code sees states as numbers, and an action as its place among its state's pairs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark.arrays import (
    Choices,
    Flags,
    Floats,
    Indices,
    Integers,
    frozen,
    offsets,
    signed,
    unsigned,
)
from bellmark.errors import ModelError
from bellmark.jit import with_methods
from bellmark.model.chance import Stream, by_alias, fill_aliases
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.model.policy import Policy
from bellmark.threads import spread


class World(Protocol):
    """A named tuple under `with_methods`."""

    def reset(self, stream: Stream) -> int:
        """The first state of an episode. It has an action."""

    def step(self, state: int, action: int, stream: Stream) -> tuple[int, float, bool, bool]:
        """The next state, the reward, and whether the episode is terminated, or truncated.

        Unless it is terminated, the next state has an action.
        """

    def is_blocked(self) -> bool:
        """Whether the loop must return, so that the stage can make room or raise an error."""


class Stage(Protocol):
    """One run's world, with the names of the states and pairs that it has numbered so far."""

    minimize: bool
    # False where `world` holds a user's compiled functions, which no cache can key on.
    is_cacheable: bool
    # Whether runs gain by going side by side, and may.
    is_compiled: bool
    # False only if it is known that no episode ends.
    can_end: bool

    @property
    def first_pair(self) -> Indices:
        """Read-only offsets of each state's pairs, with room for those not yet met."""

    @property
    def pair_room(self) -> int: ...

    @property
    def states(self) -> Sequence[Any]: ...

    @property
    def ended(self) -> Flags:
        """For each state met, whether nothing more can happen there."""

    def pair_actions(self) -> tuple[Names, Integers]:
        """The actions' names, and the position among them of each pair met."""

    def policy_of(self, choices: Choices) -> Mapping[Any, Any]:
        """The policy that takes these pairs."""

    def copy(self) -> "Stage":
        """One that can go on without changing this one."""

    def world(self) -> World:
        """Ready for at least one more reset and step. Raises what blocked the last one."""

    def weights(self, policy: Any) -> Floats:
        """A read-only array of `pair_room` in which each pair met has the policy's probability.

        It is the same array, kept up to date, until the room grows. "uniform" is a policy too.
        """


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
    """Draws from a model's joint distribution. It holds no state, so all runs can share one."""

    is_cacheable = is_compiled = True

    def __init__(
        self, mdp: MDP, goals: Flags | None = None, pays_goal: bool = False, anywhere: bool = False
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

    def pair_actions(self) -> tuple[Names, Integers]:
        return self.mdp.action_names, self.mdp.pair_action

    def policy_of(self, choices: Choices) -> Policy:
        return Policy.from_table(self.mdp, choices)

    def copy(self) -> "ModelStage":
        return self

    def world(self) -> World:
        return self._world

    def policy(self, policy: Any) -> Policy:
        if isinstance(policy, str) and policy == "uniform":
            return Policy.uniform(self.mdp)
        policy = getattr(policy, "policy", policy)
        return policy.on(self.mdp) if isinstance(policy, Policy) else Policy(self.mdp, policy)

    def weights(self, policy: Any) -> Floats:
        if id(policy) not in self._weights:
            rule = self.policy(policy)
            if rule.steps > 1:
                raise ModelError("A learner needs a policy that is the same at every step.")
            self._weights[id(policy)] = policy, frozen(rule.weights)
        return self._weights[id(policy)][1]
