"""A finite Markov decision process, stored as compressed rows: one row per state-action pair."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats, Indices, Integers, frozen, owners
from bellmark.errors import ModelError
from bellmark.jit import kernel
from bellmark.model.names import Names, did_you_mean, listing
lazy from bellmark.show.pages.notebook import notebook_html

# Probabilities that miss 1 by no more than this are rescaled; a larger miss is a mistake.
SUM_TOLERANCE = 1e-6

# A state, {state: probability}, or a list or array of probabilities in the order of the states.
Start = Hashable | Mapping[Any, float] | list[float] | Floats


class Rows(NamedTuple):
    """The transition probabilities, as kernels read them.

    State s has the pairs `first_pair[s]:first_pair[s + 1]`, and pair k the outcomes
    `first_outcome[k]:first_outcome[k + 1]`. An outcome that ends the episode has as its successor
    the end, one past the last state. Value arrays hold a 0 there, so no kernel tests for it.
    """

    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats


class EqualRows(NamedTuple):
    """Pairs with the same successors and probabilities form a group; one pair stands for each."""

    group: Indices
    representative: Indices


class Outcome(NamedTuple):
    """One thing that can follow an action."""

    next_state: Any
    probability: float
    reward: float
    terminated: bool


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """States, their actions, and the joint distribution of next state and reward.

    Make one with `read`, `from_frame`, `from_pairs`, `from_arrays`, `from_function` or
    `from_gymnasium`, which validate it. Where `minimize` is true, every "reward" here is a cost.
    """

    states: Names
    action_names: Names
    minimize: bool
    rows: Rows
    # For each pair: its position in `action_names`, and its expected reward.
    pair_action: Indices
    pair_reward: Floats
    # For each outcome. It is `rows.successor` itself unless some outcome ends the episode.
    next_state: Indices
    # Both None unless some pair's outcomes differ in reward. The second bounds, for each pair,
    # the rounding in its expected reward.
    outcome_reward: Floats | None
    pair_reward_error: Floats | None
    # None unless enough rows are equal for solvers to gain by it.
    equal_rows: EqualRows | None
    longest_row: int
    # Whether an episode can end: by a terminating outcome, or in a state with no actions.
    can_end: bool
    given_start: Floats | None = None
    # For each label, whether each state has it.
    labels: Mapping[str, Flags] = field(default_factory=dict)
    # Where a file names its rewards: each one for each pair, and which of them `pair_reward` is.
    # Until one of several is chosen, `pair_reward` is 0.
    rewards: Mapping[str, Floats] = field(default_factory=dict)
    reward_name: str | None = None

    def actions(self, state: Any) -> tuple[Any, ...]:
        """The actions available in a state; none in a terminal one."""
        return tuple(self.action_of(pair) for pair in self.pairs_of(state))

    def outcomes(self, state: Any, action: Any) -> list[Outcome]:
        """What can follow an action: the joint p(s', r | s, a)."""
        pair = self.pair(state, action)
        rows, rewards = self.rows, self.outcome_reward
        return [
            Outcome(
                self.states[self.next_state[outcome]],
                float(rows.probability[outcome]),
                float(self.pair_reward[pair] if rewards is None else rewards[outcome]),
                bool(rows.successor[outcome] == len(self.states)),
            )
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1])
        ]

    def pairs_of(self, state: Any) -> range:
        """The rows that belong to a state."""
        position = self.states.position(state, "state")
        return range(self.rows.first_pair.item(position), self.rows.first_pair.item(position + 1))

    def pair(self, state: Any, action: Any) -> int:
        """The row of a state and action."""
        code = self.action_names.find(action)
        for pair in self.pairs_of(state):
            if self.pair_action[pair] == code:
                return pair
        raise ModelError(
            f"State {state!r} has no action {action!r}. Its actions: {Names(self.actions(state))}."
        )

    def find_pairs(self, states: Integers, actions: Integers) -> Integers:
        """The rows of states and actions that are given by their positions; -1 where none is."""
        width = len(self.action_names)
        keys = owners(self.rows.first_pair).astype(np.int64) * width + self.pair_action
        wanted = states.astype(np.int64) * width + actions
        order = np.argsort(keys, kind="stable")
        pairs = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        return np.where((keys[pairs] == wanted) & (states >= 0) & (actions >= 0), pairs, -1)

    def has_choices_of(self, other: MDP) -> bool:
        """Whether both have the same states and actions, in the same order."""
        return self is other or (
            np.array_equal(self.rows.first_pair, other.rows.first_pair)
            and np.array_equal(self.pair_action, other.pair_action)
            and (self.states, self.action_names) == (other.states, other.action_names)
        )

    def action_of(self, pair: int | np.integer[Any]) -> Any:
        """The name of a row's action."""
        return self.action_names[self.pair_action.item(pair)]

    @property
    def pair_count(self) -> int:
        return len(self.pair_action)

    @property
    def transition_count(self) -> int:
        return len(self.next_state)

    @property
    def terminated(self) -> Flags | None:
        """For each outcome, whether it ends the episode; None where none does."""
        if self.next_state is self.rows.successor:
            return None
        return np.asarray(self.rows.successor == len(self.states), np.bool_)

    @cached_property
    def terminal(self) -> Flags:
        """For each state, whether it has no actions."""
        terminal: Flags = self.rows.first_pair[1:] == self.rows.first_pair[:-1]
        return frozen(terminal)

    @property
    def terminal_states(self) -> list[Any]:
        """The states with no actions. Each is worth 0."""
        return list(compress(self.states, self.terminal.tolist()))

    @cached_property
    def ended(self) -> Flags:
        """For each state, whether it is terminal or has only self-loops that pay nothing."""
        ended = np.ones(len(self.states), np.bool_)
        varied = frozen(np.empty(0)) if self.outcome_reward is None else self.outcome_reward
        _clear_live_states(self.rows, self.next_state, self.pair_reward, varied, ended)
        return frozen(ended)

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state: by default, uniform where not ended."""
        if self.given_start is not None:
            return self.given_start
        live = self.ended if self.ended.all() else ~self.ended
        return frozen(live / np.float64(np.count_nonzero(live)))

    def with_start(self, start: Start, normalize: bool = False) -> MDP:
        """The same model from another state or distribution."""
        return replace(self, given_start=start_distribution(self.states, start, normalize))

    def with_labels(self, labels: Mapping[str, Iterable[Any]]) -> MDP:
        """The same model with more labels, each given as a list of states."""
        added = {label: self.flags(states) for label, states in labels.items()}
        return replace(self, labels={**self.labels, **added})

    @property
    def reward_names(self) -> tuple[str, ...]:
        """The rewards that `with_reward` chooses among; none unless a file named them."""
        return tuple(self.rewards)

    def with_reward(self, name: str) -> MDP:
        """The same model, paying the reward of this name."""
        if name not in (names := self.reward_names):
            raise ModelError(
                f"The model has no reward {name!r}.{did_you_mean(name, names)} "
                + (f"Its rewards: {listing(names)}." if names else "It has one, with no name.")
            )
        return replace(self, pair_reward=self.rewards[name], reward_name=name)

    def require_reward(self) -> None:
        """Refuse to go on if there are several rewards and none has been chosen."""
        if self.rewards and self.reward_name is None:
            names = self.reward_names
            raise ModelError(
                f"The model has several rewards: {listing(names)}. Choose one, as in "
                f"with_reward({names[0]!r}) or --reward {names[0]}."
            )

    def flags(self, states: Iterable[Any]) -> Flags:
        """For each state, whether it is one of these."""
        flags = np.zeros(len(self.states), np.bool_)
        flags[self.states.positions(list(states), "state")] = True
        return frozen(flags)

    @property
    def nbytes(self) -> int:
        """The memory that the model's arrays take."""
        return sum({id(array): array.nbytes for array in self._arrays()}.values())

    def _arrays(self) -> list[np.ndarray[Any, Any]]:
        named = [*self.labels.values(), *self.rewards.values()]
        parts = [*self.rows, *(self.equal_rows or ()), *named, *vars(self).values()]
        return [part for part in parts if isinstance(part, np.ndarray)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Copies and pickles come back writable, which would make every kernel compile anew.
        vars(self).update({"labels": {}, "rewards": {}} | state)
        for array in self._arrays():
            frozen(array)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        paid = self.reward_names if self.reward_name is None else [self.reward_name]
        return (
            f"<MDP: {len(self.states):,} states, {self.pair_count:,} state-action pairs, "
            f"{self.transition_count:,} transitions, {'costs' if self.minimize else 'rewards'}"
            f"{f' ({listing(paid)})' if paid else ''}{terminal_remark(self)}>"
        )


def terminal_remark(mdp: MDP) -> str:
    """For a repr, so that a misspelt name is seen."""
    positions = np.flatnonzero(mdp.terminal)
    shown = ", ".join(repr(mdp.states[position]) for position in positions[:8])
    return f"; terminal: {shown}{', ...' * (len(positions) > 8)}" if len(positions) else ""


@kernel
def _clear_live_states(
    rows: Rows, next_state: Indices, pair_reward: Floats, outcome_reward: Floats, ended: Flags
) -> None:
    for state in range(len(ended)):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                reward = outcome_reward[outcome] if len(outcome_reward) else pair_reward[pair]
                if reward != 0 or next_state[outcome] != state:
                    ended[state] = False
                    break
            if not ended[state]:
                break


def per_state(states: Names, numbers: Any, what: str) -> Floats:
    """A fresh array of finite numbers, from a sequence or a {state: number} with 0 for the rest."""
    if hasattr(numbers, "items"):
        given = dict(numbers.items())
        positions = states.positions(list(given), "state")
        array = np.zeros(len(states))
        array[positions] = float_array(list(given.values()), what)
    else:
        array = float_array(numbers, what).copy()
    if array.shape != (len(states),):
        raise ModelError(
            f"{what} must hold one number for each of the {len(states):,} states, "
            f"but its shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        position = np.argmin(np.isfinite(array))
        raise ModelError(
            f"{what} is {array[position]} in state {states[position]!r}. Give a finite number."
        )
    return array


def float_array(numbers: Any, what: str) -> Floats:
    """An argument as float64, with no copy where it is that already."""
    try:
        return np.asarray(numbers).astype(np.float64, casting="same_kind", copy=False)
    except TypeError:
        return _convert_objects(numbers, what)
    except ValueError as error:
        raise ModelError(f"{what} must be a regular array of numbers: {error}") from None


def _convert_objects(numbers: Any, what: str) -> Floats:
    try:
        # By way of lists, so that an array of matrices becomes one array.
        return np.array(np.asarray(numbers, object).tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must hold real numbers: {error}") from None


def start_distribution(states: Names, start: Start, normalize: bool = False) -> Floats:
    """Validate a `start=` argument and give the probability of each state."""
    is_distribution = hasattr(start, "items") or isinstance(start, list | np.ndarray)
    chances = per_state(states, start if is_distribution else {start: 1.0}, "The start")
    if chances.min() < 0:
        position = chances.argmin()
        raise ModelError(
            f"The start probability of state {states[position]!r} is {chances[position]:g}. "
            "A probability cannot be negative."
        )
    total = chances.sum()
    if total == 0 or (abs(total - 1) > SUM_TOLERANCE and not normalize):
        raise ModelError(f"The start probabilities sum to {total:.10g}, not 1. Correct them.")
    # Leaving a sum that is 1 but for rounding alone keeps a saved model the same when read again.
    return frozen(chances if abs(total - 1) < 1e-14 else chances / total)
