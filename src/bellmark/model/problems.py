"""Name everything that is wrong with a draft: the place, the value and the fix.

`build` calls this only once its quick scan has seen a fault, so it may be slow.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bellmark.arrays import Flags, Integers, owners
from bellmark.errors import ModelError
from bellmark.model.draft import Draft
from bellmark.model.mdp import SUM_TOLERANCE

# Of each kind of problem.
MOST_LISTED = 100


def unavailable_pairs(draft: Draft, minimize: bool) -> Flags:
    """The pairs that a reward of -inf, or a cost of inf, rules out."""
    barred: Flags = draft.reward == (np.inf if minimize else -np.inf)
    if not draft.reward_per_outcome:
        return barred
    possible = draft.probability != 0
    return _any_in_pair(draft, barred & possible) | (
        _any_in_pair(draft, barred) & ~_any_in_pair(draft, possible)
    )


def _any_in_pair(draft: Draft, outcomes: Flags) -> Flags:
    found = np.zeros(len(draft.pair_action), np.bool_)
    found[owners(draft.first_outcome)[outcomes]] = True
    return found


def find_problems(draft: Draft, minimize: bool, normalize: bool) -> list[str]:
    """Every reason to refuse the draft."""
    return list(_Inspection(draft, minimize, normalize).problems())


def refuse_split_states(draft: Draft) -> None:
    """Refuse a terminal state that is another one but for its type or spaces, as 2 and '2' are."""
    if str not in draft.states.types:
        return
    # To spell a tuple is slow, and only a string with a bracket can match one.
    bracketed = any(type(state) is str and ")" in state for state in draft.states)
    spellings = {
        at: str(state).strip()
        for at, state in enumerate(draft.states)
        if bracketed or not isinstance(state, tuple)
    }
    terminal = np.flatnonzero(np.diff(draft.first_pair) == 0)
    suspects = {spellings[at]: at for at in terminal.tolist() if at in spellings}
    for at, spelling in spellings.items():
        if (other := suspects.get(spelling, at)) != at:
            state = draft.states[at]
            raise ModelError(
                f"State {draft.states[other]!r} has no actions, and differs from {state!r} only in "
                "type or spaces. Write them the same way, or rename one."
            )


class _Inspection:
    def __init__(self, draft: Draft, minimize: bool, normalize: bool) -> None:
        self.draft = draft
        self.normalize = normalize
        self.noun = "cost" if minimize else "reward"
        self.barring = np.inf if minimize else -np.inf
        self.pair_of = owners(draft.first_outcome)
        self.state_of = owners(draft.first_pair)
        self.available = ~unavailable_pairs(draft, minimize)
        self.sums = np.bincount(self.pair_of, draft.probability, len(self.available))

    def problems(self) -> Iterator[str]:
        draft = self.draft
        counted = self.available[self.pair_of]
        improper = counted & ~((draft.probability >= 0) & (draft.probability < np.inf))
        allowed_miss = np.inf if self.normalize else SUM_TOLERANCE
        leaking = (self.sums == 0) | ~(np.abs(self.sums - 1) <= allowed_miss) | np.isinf(self.sums)
        left = np.bincount(self.state_of, self.available, len(draft.states))
        yield from describe_each(draft.next_state >= len(draft.states), self.stray)
        yield from describe_each(improper, self.improper)
        yield from describe_each(
            np.isnan(draft.reward) | (draft.reward == -self.barring), self.bad_reward
        )
        for name, reward in draft.rewards.items():
            if name != draft.reward_name:
                infinite = ~np.isfinite(reward) & self.available
                yield from describe_each(infinite, partial(self.bad_named_reward, name))
        yield from describe_each(
            leaking & self.available & ~_any_in_pair(draft, improper), self.leak
        )
        yield from describe_each((left == 0) & (np.diff(draft.first_pair) > 0), self.stranded)

    def stray(self, outcome: int) -> str:
        return self.at(
            np.array([outcome]),
            f"{self.pair_name(self.pair_of[outcome])} leads to state number "
            f"{self.draft.next_state[outcome]}, but there are only {len(self.draft.states)}.",
        )

    def improper(self, outcome: int) -> str:
        return self.at(
            np.array([outcome]),
            f"{self.pair_name(self.pair_of[outcome])} has the probability "
            f"{self.draft.probability[outcome]:g}. Give a number from 0 to 1.",
        )

    def bad_reward(self, entry: int) -> str:
        per_outcome = self.draft.reward_per_outcome
        return self.at(
            np.array([entry]) if per_outcome else self.outcomes(entry, entry + 1),
            f"{self.pair_name(self.pair_of[entry] if per_outcome else entry)} has the {self.noun} "
            f"{self.draft.reward[entry]}. Give a finite number, or {self.barring} to rule the "
            "action out.",
        )

    def bad_named_reward(self, name: str, pair: int) -> str:
        return self.at(
            self.outcomes(pair, pair + 1),
            f"{self.pair_name(pair)} has {self.draft.rewards[name][pair]} for the reward {name!r}. "
            "Give a finite number.",
        )

    def leak(self, pair: int) -> str:
        fix = (
            "Correct them, or rescale with --normalize (normalize=True)."
            if 0 < self.sums[pair] < np.inf
            else f"Correct them, or rule the action out with a {self.noun} of {self.barring}."
        )
        return self.at(
            self.outcomes(pair, pair + 1),
            f"the probabilities of {self.pair_name(pair)} sum to {self.sums[pair]:.10g}, not 1. "
            + fix,
        )

    def stranded(self, state: int) -> str:
        return self.at(
            self.outcomes(*self.draft.first_pair[state : state + 2]),
            f"every action of state {self.draft.states[state]!r} has the {self.noun} "
            f"{self.barring}, so none is available. Give one a finite {self.noun}, or remove them "
            "all to make the state terminal.",
        )

    def pair_name(self, pair: int) -> str:
        state = self.draft.states[self.state_of[pair]]
        return f"state {state!r}, action {self.draft.action_names[self.draft.pair_action[pair]]!r}"

    def outcomes(self, first_pair: int, stop_pair: int) -> Integers:
        return np.arange(self.draft.first_outcome[first_pair], self.draft.first_outcome[stop_pair])

    def at(self, outcomes: Integers, sentence: str) -> str:
        if self.draft.place is None:
            return sentence[0].upper() + sentence[1:]
        return f"{self.draft.place(outcomes)}: {sentence}"


def describe_each(faulty: Flags, describe: Callable[[int], str]) -> Iterator[str]:
    """A message for each of the first faults, and a count of the rest."""
    positions = np.flatnonzero(faulty)
    yield from map(describe, positions[:MOST_LISTED].tolist())
    if len(positions) > MOST_LISTED:
        yield f"And {len(positions) - MOST_LISTED:,} more like the last."
