"""A model before validation: what every builder and reader hands to `build`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bellmark.arrays import Flags, Floats, Indices, Integers, offsets, owners, select_rows, unsigned
from bellmark.errors import ModelError
from bellmark.jit import kernel
from bellmark.model.gather import Gather
from bellmark.model.mdp import MDP
from bellmark.model.names import Names

# Rows are indexed with 32 bits.
MOST_TRANSITIONS = 2**31 - 1

# Says where some outcomes stand in the user's input, as in "machine.csv, lines 4-6".
Place = Callable[[Integers], str]


@dataclass(frozen=True)
class Draft:
    """Compressed rows, laid out as in `Rows`, whose numbers have not been checked.

    `build` takes the arrays over. Offsets must ascend from 0 to the length of what they index.
    """

    states: Names
    action_names: Names
    first_pair: Indices
    pair_action: Indices
    first_outcome: Indices
    next_state: Indices
    probability: Floats
    # One for each outcome if `reward_per_outcome`, else one for each pair.
    reward: Floats
    reward_per_outcome: bool = False
    terminated: Flags | None = None
    place: Place | None = None
    # As in `MDP`. With named rewards, `reward` is the chosen one, or 0 for each pair.
    labels: Mapping[str, Flags] = field(default_factory=dict)
    rewards: Mapping[str, Floats] = field(default_factory=dict)
    reward_name: str | None = None

    @classmethod
    def of(cls, mdp: MDP) -> Draft:
        """The draft that builds this model again. It shares the model's arrays."""
        return cls(
            mdp.states,
            mdp.action_names,
            mdp.rows.first_pair,
            mdp.pair_action,
            mdp.rows.first_outcome,
            mdp.next_state,
            mdp.rows.probability,
            mdp.pair_reward if mdp.outcome_reward is None else mdp.outcome_reward,
            mdp.outcome_reward is not None,
            mdp.terminated,
            labels=mdp.labels,
            rewards=mdp.rewards,
            reward_name=mdp.reward_name,
        )

    def with_pairs(self, pairs: Integers, first_pair: Indices) -> Draft:
        """The draft with only these pairs, in this order."""
        gather, place, starts = Gather(self.first_outcome, pairs), self.place, self.first_outcome
        return replace(
            self,
            first_pair=first_pair,
            pair_action=self.pair_action[pairs],
            first_outcome=gather.starts,
            next_state=gather(self.next_state),
            probability=gather(self.probability),
            reward=gather(self.reward) if self.reward_per_outcome else self.reward[pairs],
            terminated=None if self.terminated is None else gather(self.terminated),
            place=place and (lambda some: place(select_rows(starts, pairs)[1][some])),
            rewards={name: reward[pairs] for name, reward in self.rewards.items()},
        )

    def without_pairs(self, dropped: Flags) -> Draft:
        return self.with_pairs(np.flatnonzero(~dropped), offsets(~dropped)[self.first_pair])


def require_size(count: int, what: str) -> None:
    if count > MOST_TRANSITIONS:
        raise ModelError(f"The model has {count:,} {what}; the most is {MOST_TRANSITIONS:,}.")


def repeated_actions(first_pair: Indices, pair_action: Indices) -> Integers:
    """The pairs whose action an earlier pair of their state has too."""
    # Actions ascend within each state as a rule, and seeing that takes little memory.
    ascends = np.ones(len(pair_action) + 1, np.bool_)
    np.greater(pair_action[1:], pair_action[:-1], out=ascends[1:-1])
    ascends[first_pair] = True
    if ascends.all():
        return np.empty(0, np.int64)
    keys = owners(first_pair).astype(np.int64)
    keys *= int(pair_action.max()) + 1
    keys += pair_action
    origins = _sort_stably(keys)
    return origins[np.flatnonzero(keys[1:] == keys[:-1]) + 1]


def group_outcomes(
    states: Names,
    action_names: Names,
    *,
    state: Integers,
    action: Integers,
    next_state: Integers,
    probability: Floats,
    reward: Floats,
    terminated: Flags | None = None,
    place: Place | None = None,
) -> Draft:
    """Draft a model from a table's columns, in any row order; names are given as positions."""
    require_size(len(state), "transitions")
    first_pair, pair_action, first_outcome, rows = group_rows(states, action_names, state, action)

    def arranged(column: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        return np.array(column, dtype) if rows is None else np.asarray(column.take(rows), dtype)

    return Draft(
        states,
        action_names,
        first_pair=first_pair,
        pair_action=pair_action,
        first_outcome=first_outcome,
        next_state=arranged(next_state, np.uint32),
        probability=arranged(probability, np.float64),
        reward=arranged(reward, np.float64),
        reward_per_outcome=True,
        terminated=None if terminated is None else arranged(terminated, np.bool_),
        place=place and (lambda some: place(some if rows is None else rows[some])),
    )


def group_rows(
    states: Names, action_names: Names, state: Integers, action: Integers
) -> tuple[Indices, Indices, Indices, Integers | None]:
    """Each state's first pair, each pair's action and first row, and the rows' order if it is new.

    A state's actions ascend if they are integers, and otherwise keep the order they appear in.
    """
    key = state.astype(np.int64)
    key *= len(action_names)
    key += action
    rows = _sort_stably(key) if np.any(key[1:] < key[:-1]) else None
    opens_pair = np.flatnonzero(np.concatenate(([len(key) > 0], key[1:] != key[:-1])))
    pair_state, pair_action = np.divmod(key[opens_pair], max(len(action_names), 1))
    del key
    first_row = np.append(opens_pair, len(state)).astype(np.uint32)
    if rows is not None and not action_names.are_integers:
        as_listed = np.lexsort((rows[opens_pair], pair_state))
        first_row, moved = select_rows(first_row, as_listed)
        rows, pair_action = rows[moved], pair_action[as_listed]
    first_pair = offsets(np.bincount(pair_state, minlength=len(states)))
    return first_pair, pair_action.astype(np.uint32), first_row, rows


def _sort_stably(key: NDArray[np.int64]) -> Integers:
    """Sort keys in place, and give where each one came from."""
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        order = np.argsort(key, kind="stable")
        key[:] = key[order]
        return order
    # NumPy sorts plain integers many times faster than it finds a stable order.
    key <<= bits
    key |= np.arange(len(key), dtype=np.uint32)
    key.sort()
    origins: Integers = key & (2**bits - 1)
    key >>= bits
    return origins


@kernel
def number_pairs(pair_states: Integers, first_pair: Indices, pair_action: Indices) -> int:
    """Fill in each state's offset and each pair's place within its state.

    Returns the most actions that any state has, or -1 unless the states ascend within range.
    """
    state, place, most = 0, 0, 0
    first_pair[0] = 0
    for pair in range(len(pair_states)):
        if pair_states[pair] != state:
            if not state < pair_states[pair] < len(first_pair) - 1:
                return -1
            first_pair[unsigned(state + 1)] = pair
            for skipped in range(state + 2, pair_states[pair] + 1):
                first_pair[skipped] = pair
            state, place, most = pair_states[pair], 0, max(most, place)
        pair_action[pair] = place
        place += 1
    for rest in range(state + 1, len(first_pair)):
        first_pair[rest] = len(pair_states)
    return max(most, place)
