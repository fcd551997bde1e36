"""Policies: what to do in each state of a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Choices, Floats, Integers, frozen, owners, select_rows
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP, SUM_TOLERANCE, float_array
from bellmark.model.names import Names, listing, plain_name
lazy from bellmark.model.frames import name_column


class Policy(Mapping[Any, Any]):
    """A read-only mapping from each state to its action, or to {action: probability}.

    `rule` is such a mapping, or a function of the state, or a sequence in the order of the states.
    A state may be left out when all of its actions do the same. Terminal states map to None.
    """

    mdp: MDP
    # One row for each step, or just one. Where a policy is deterministic a row holds each state's
    # chosen pair, and otherwise each pair's probability.
    _table: Choices | Floats

    def __init__(
        self, mdp: MDP, rule: Mapping[Any, Any] | Callable[[Any], Any] | Sequence[Any]
    ) -> None:
        built = Policy.from_weights(mdp, *_weighted_pairs(mdp, rule))
        self.mdp, self._table = mdp, built._table

    @classmethod
    def uniform(cls, mdp: MDP) -> Policy:
        """Every available action equally likely."""
        counts = np.diff(mdp.rows.first_pair)
        return cls.from_table(mdp, 1.0 / np.repeat(counts, counts))

    @classmethod
    def from_table(cls, mdp: MDP, table: Choices | Floats) -> Policy:
        """Wrap valid choices or probabilities, for one step or for each, without checking."""
        policy = cls.__new__(cls)
        policy.mdp, policy._table = mdp, frozen(table if table.ndim == 2 else table[None])
        return policy

    @classmethod
    def from_weights(
        cls, mdp: MDP, pairs: Integers, chances: Floats, normalize: bool = False
    ) -> Policy:
        """A policy that gives these rows of the model these probabilities. Repeats add up."""
        state_of = owners(mdp.rows.first_pair)
        if len(improper := np.flatnonzero(~((chances >= 0) & (chances < np.inf)))):
            pair = pairs[improper[0]]
            raise ModelError(
                f"The policy gives state {mdp.states[state_of[pair]]!r}, action "
                f"{mdp.action_of(pair)!r} the probability {chances[improper[0]]:g}. "
                "Give a number from 0 to 1."
            )
        weights = np.bincount(pairs, chances, mdp.pair_count).astype(np.float64)
        left_out = ~mdp.terminal
        left_out[state_of[pairs]] = False
        weights[_only_choices(mdp, np.flatnonzero(left_out))] = 1
        sums = np.bincount(state_of, weights, len(mdp.states))
        wrong = (sums == 0) if normalize else (np.abs(sums - 1) > SUM_TOLERANCE)
        if len(leaking := np.flatnonzero(wrong & ~mdp.terminal)):
            raise ModelError(
                f"The policy's probabilities in state {mdp.states[leaking[0]]!r} sum to "
                f"{sums[leaking[0]]:.10g}, not 1. Correct them."
            )
        taken = np.flatnonzero(weights)
        if len(taken) > np.count_nonzero(sums):
            return cls.from_table(mdp, weights / sums[state_of])
        choices = np.full(len(mdp.states), -1, np.int32)
        choices[state_of[taken]] = taken
        return cls.from_table(mdp, choices)

    @classmethod
    def by_step(cls, policies: Sequence[Policy]) -> Policy:
        """A policy for a `Horizon` that follows `policies[t]` at step t."""
        if not policies:
            raise ModelError("A policy by step needs at least one step.")
        mdp = policies[0].mdp
        policies = [policy.on(mdp) for policy in policies]
        if all(policy.is_deterministic for policy in policies):
            return cls.from_table(mdp, np.stack([policy.choices for policy in policies]))
        return cls.from_table(mdp, np.stack([policy.weights for policy in policies]))

    @property
    def is_deterministic(self) -> bool:
        return self._table.dtype.kind == "i"

    @property
    def steps(self) -> int:
        """The number of steps that the policy tells apart; 1 if it is the same at all times."""
        return len(self._table)

    def at(self, step: int) -> Policy:
        """The policy from a later step on. Everything else here speaks of the first step."""
        if self.steps == 1:
            return self
        if not 0 <= step < self.steps:
            raise ModelError(f"The policy has the steps 0 to {self.steps - 1}, not {step}.")
        return Policy.from_table(self.mdp, self._table[step:])

    @property
    def choices(self) -> Choices:
        """The row of the model that each state takes, or -1 in a terminal state."""
        if not self.is_deterministic:
            raise ModelError("A stochastic policy has no single choice. Use its `weights`.")
        choices: Choices = self._table[0]
        return choices

    @property
    def weights(self) -> Floats:
        """The probability of each state-action pair, in the model's row order."""
        if not self.is_deterministic:
            return np.asarray(self._table[0], np.float64)
        weights = np.zeros(self.mdp.pair_count)
        weights[self.choices[self.choices >= 0]] = 1
        return weights

    def probabilities(self, state: Any) -> dict[Any, float]:
        """The actions that may be taken in a state, with their probabilities."""
        pairs, action_of = self.mdp.pairs_of(state), self.mdp.action_of
        if self.is_deterministic:
            return {self[state]: 1.0} if pairs else {}
        weights = self._table[0, pairs.start : pairs.stop].tolist()
        return {action_of(pair): p for pair, p in zip(pairs, weights, strict=True) if p}

    def act(self, state: Any) -> Any:
        """The action to take; the likeliest, if the policy is stochastic."""
        if self.is_deterministic:
            return self._choice(self.mdp.states.position(plain_name(state), "state"))
        chances = self.probabilities(plain_name(state))
        return max(chances, key=chances.__getitem__, default=None)

    def _choice(self, position: int) -> Any:
        pair = self._table.item(0, position)
        return None if pair < 0 else self.mdp.action_of(int(pair))

    def on(self, mdp: MDP) -> Policy:
        """The same policy, by name, on another model."""
        if mdp.has_choices_of(self.mdp):
            return Policy.from_table(mdp, self._table)
        return Policy.by_step([Policy(mdp, self.at(step)) for step in range(self.steps)])

    def to_frame(self) -> pl.DataFrame:
        """The columns state and action, with probability and step where they are needed."""

        mdp = self.mdp
        step, place = np.nonzero(self._table >= 0 if self.is_deterministic else self._table)
        entry = self._table[step, place]
        pair = entry.astype(np.int64) if self.is_deterministic else place
        columns = [
            name_column("state", mdp.states, owners(mdp.rows.first_pair)[pair]),
            name_column("action", mdp.action_names, mdp.pair_action[pair]),
        ]
        columns += [pl.Series("probability", entry)] * (not self.is_deterministic)
        return pl.DataFrame(columns + [pl.Series("step", step)] * (self.steps > 1))

    def __getitem__(self, state: Any) -> Any:
        position = self.mdp.states.find(state)
        if position is None:
            raise KeyError(state)
        if self.is_deterministic:
            return self._choice(position)
        return self.probabilities(state) or None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """The actions in the order of the states. NumPy would take a mapping's keys."""
        if copy is False:
            raise ValueError("A policy's actions cannot be had without a copy.")
        pairs, names = self.choices, self.mdp.action_names
        is_live = pairs >= 0
        # Names stay as they are, where NumPy would unpack tuples and turn numbers into text.
        is_plain = is_live.all() and names.types in ({int}, {float}, {str})
        table = np.array(list(names)) if is_plain else np.fromiter(names, object, len(names))
        actions = np.empty(len(pairs), table.dtype)
        actions[is_live] = table[self.mdp.pair_action[pairs[is_live]]]
        return np.asarray(actions, dtype)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.mdp.states)

    def __len__(self) -> int:
        return len(self.mdp.states)

    def __repr__(self) -> str:
        shown = ", ".join(f"{state!r}: {self[state]!r}" for state in self.mdp.states[:12])
        return f"Policy({{{shown}{', ...' if len(self) > 12 else ''}}})"


def _weighted_pairs(mdp: MDP, rule: Any) -> tuple[Integers, Floats]:
    """The rows of the model that a rule names, and their probabilities."""
    if hasattr(rule, "columns"):
        raise ModelError("A frame becomes a policy through read_policy(frame, mdp).")
    if hasattr(rule, "items"):
        given = {state: choice for state, choice in rule.items() if choice is not None}
        return _of_choices(mdp, mdp.states.positions(list(given), "state"), list(given.values()))
    live, is_live = np.flatnonzero(~mdp.terminal), (~mdp.terminal).tolist()
    if callable(rule):
        return _of_choices(mdp, live, list(map(rule, compress(mdp.states, is_live))))
    if not isinstance(rule, list | tuple | np.ndarray) or len(rule) != len(mdp.states):
        raise ModelError(
            "A policy is {state: action}, {state: {action: probability}}, a function of the state, "
            f"or a sequence with an entry for each of the {len(mdp.states):,} states."
        )
    if isinstance(rule[0], list) or (isinstance(rule, np.ndarray) and rule.ndim == 2):
        return _of_matrix(mdp, live, float_array(rule, "The policy"))
    choices = rule.tolist() if isinstance(rule, np.ndarray) else rule
    return _of_choices(mdp, live, list(compress(choices, is_live)))


def _of_choices(mdp: MDP, states: Integers, choices: list[Any]) -> tuple[Integers, Floats]:
    """Each choice is an action, {action: probability} or None."""
    kinds = set(map(type, choices))
    mixing = {kind for kind in kinds if issubclass(kind, Mapping)}
    chances = np.ones(len(choices))
    if mixing or type(None) in kinds:
        options = [
            each if type(each) in mixing else {} if each is None else {plain_name(each): 1.0}
            for each in choices
        ]
        states, choices = np.repeat(states, list(map(len, options))), [*chain(*options)]
        chances = float_array([p for each in options for p in each.values()], "The policy")
    actions = Names(choices)
    pairs = mdp.find_pairs(states, mdp.action_names.find_all(actions))
    for lacking in np.flatnonzero(pairs < 0):
        mdp.pair(mdp.states[states[lacking]], actions[lacking])
    return pairs, chances


def _of_matrix(mdp: MDP, live: Integers, matrix: Floats) -> tuple[Integers, Floats]:
    """A row for each state, and a column for each action."""
    if matrix.shape[1:] != (len(mdp.action_names),):
        raise ModelError(
            f"The policy has the shape {matrix.shape}, but the model has "
            f"{len(mdp.action_names):,} actions."
        )
    rows, actions = np.nonzero(matrix[live])
    pairs = mdp.find_pairs(states := live[rows], actions)
    for lacking in np.flatnonzero(pairs < 0):
        mdp.pair(mdp.states[states[lacking]], mdp.action_names[actions[lacking]])
    return pairs, matrix[states, actions]


def _only_choices(mdp: MDP, states: Integers) -> Integers:
    """The first pair of each of these states, provided that its other pairs do just the same."""
    rows = mdp.rows
    starts, pairs = select_rows(rows.first_pair, states)
    owner = states[owners(starts)]
    firsts = rows.first_pair[owner]
    lengths = np.diff(rows.first_outcome)
    differs = (lengths[pairs] != lengths[firsts]) | (
        mdp.pair_reward[pairs] != mdp.pair_reward[firsts]
    )
    alike = np.flatnonzero(~differs)
    outcome_starts, outcomes = select_rows(rows.first_outcome, pairs[alike])
    _, first_outcomes = select_rows(rows.first_outcome, firsts[alike])
    for column in rows.successor, rows.probability:
        differs[alike[owners(outcome_starts)[column[outcomes] != column[first_outcomes]]]] = True
    if differs.any():
        missing = [mdp.states[state] for state in np.unique(owner[differs])]
        raise ModelError(
            f"The policy has no action for {'states' if len(missing) > 1 else 'state'} "
            f"{listing(missing)}. Add one: the choice matters there."
        )
    return rows.first_pair[states]
