"""Validate a draft and make it a model. Every builder and reader ends here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Flags, Floats, Indices, frozen, signed, unsigned
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel, summing_kernel
from bellmark.model.draft import Draft, require_size
from bellmark.model.equal_rows import find_equal_rows
from bellmark.model.mdp import MDP, SUM_TOLERANCE, Rows, Start, start_distribution
from bellmark.model.problems import find_problems, refuse_split_states, unavailable_pairs
from bellmark.threads import spread


class _Scan(NamedTuple):
    faulty: bool
    has_zeros: bool
    longest_row: int


def build(draft: Draft, *, minimize: bool, start: Start | None, normalize: bool) -> MDP:
    """The model that a draft describes, or a `ModelError` holding all of its problems."""
    require_size(len(draft.states), "states")
    if len(draft.pair_action) == 0:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    if not np.isfinite(draft.reward).all():
        _refuse_problems(draft, minimize, normalize)
        draft = draft.without_pairs(unavailable_pairs(draft, minimize))
    if not all(np.isfinite(reward).all() for reward in draft.rewards.values()):
        _refuse_problems(draft, minimize, normalize)
    # The scan rescales in place, and a draft of a built model shares its frozen arrays.
    draft = replace(draft, probability=np.require(draft.probability, requirements="W"))
    scan = _scan(draft, normalize)
    if scan.faulty:
        _refuse_problems(draft, minimize, normalize)
    if scan.has_zeros:
        draft = _without_zeros(draft)
        scan = _scan(draft, normalize)

    successor = next_state = frozen(draft.next_state)
    if draft.terminated is not None and draft.terminated.any():
        successor = frozen(np.where(draft.terminated, np.uint32(len(draft.states)), next_state))
    rows = Rows(
        frozen(draft.first_pair), frozen(draft.first_outcome), successor, frozen(draft.probability)
    )
    pair_reward, pair_reward_error = _pair_rewards(draft, rows)
    has_terminal_state = bool((rows.first_pair[1:] == rows.first_pair[:-1]).any())
    if has_terminal_state:
        refuse_split_states(draft)
    return MDP(
        states=draft.states,
        action_names=draft.action_names,
        minimize=bool(minimize),
        rows=rows,
        pair_action=frozen(draft.pair_action),
        pair_reward=pair_reward,
        next_state=next_state,
        outcome_reward=None if pair_reward_error is None else draft.reward,
        pair_reward_error=pair_reward_error,
        equal_rows=find_equal_rows(rows),
        longest_row=scan.longest_row,
        can_end=successor is not next_state or has_terminal_state,
        given_start=None if start is None else start_distribution(draft.states, start, normalize),
        labels={label: frozen(flags) for label, flags in draft.labels.items()},
        rewards={name: frozen(reward) for name, reward in draft.rewards.items()},
        reward_name=draft.reward_name,
    )


def _refuse_problems(draft: Draft, minimize: bool, normalize: bool) -> None:
    if problems := find_problems(draft, minimize, normalize):
        raise ModelError(*problems)


def _scan(draft: Draft, normalize: bool) -> _Scan:
    """Check the rows, and rescale the sound ones in place."""
    probability, pair_count = draft.probability, len(draft.pair_action)
    pieces = spread(
        _scan_rows,
        pair_count,
        len(probability) + pair_count,
        draft.first_outcome,
        draft.next_state,
        probability,
        len(draft.states),
        np.finfo(float).max if normalize else SUM_TOLERANCE,
    )
    return _Scan(*map(max, zip(*pieces, strict=True)))


@kernel
def _scan_rows(
    start: int,
    stop: int,
    first_outcome: Indices,
    next_state: Indices,
    probability: Floats,
    state_count: int,
    allowed_miss: float,
) -> tuple[bool, bool, int]:
    first, end = unsigned(first_outcome[start]), unsigned(first_outcome[stop])
    not_positive = negative = longest = 0
    furthest = np.uint32(0)
    for outcome in range(first, end):
        not_positive += not probability[outcome] > 0
        negative += not probability[outcome] >= 0
        furthest = max(furthest, next_state[outcome])
    if negative or furthest >= state_count:
        return True, False, 0
    for pair in range(unsigned(start + 1), unsigned(stop + 1)):
        last = unsigned(first_outcome[pair])
        total, length = _row_sum(probability, first, last), signed(last - first)
        # A row that misses by rounding alone is left, so a saved model reads back the same. Either
        # way, the exact sum of a row of n ends within 3n roundings of 1.
        if abs(total - 1) > 2 * ROUNDING and abs(total - 1) > 2 * ROUNDING * length:
            if total == 0 or abs(total - 1) > allowed_miss:
                return True, False, 0
            for outcome in range(first, last):
                probability[outcome] /= total
        longest, first = max(longest, length), last
    return False, not_positive > 0, longest


@inlined
def _row_sum(probability: Floats, first: int, last: int) -> float:
    total = 0.0
    if last - first > unsigned(12):
        return _long_sum(probability[first:last])
    while first < last:
        total += probability[first]
        first += unsigned(1)
    return total


@summing_kernel
def _long_sum(numbers: Floats) -> float:
    total = 0.0
    for entry in range(len(numbers)):
        total += numbers[entry]
    return total


def _without_zeros(draft: Draft) -> Draft:
    """Drop the impossible outcomes, in place."""
    per_outcome, ends = draft.reward_per_outcome, draft.terminated
    kept = _drop_zeros(
        draft.first_outcome,
        draft.next_state,
        draft.probability,
        draft.reward if per_outcome else np.empty(0),
        np.empty(0, np.bool_) if ends is None else (ends := ends.copy()),
    )
    return replace(
        draft,
        next_state=draft.next_state[:kept],
        probability=draft.probability[:kept],
        reward=draft.reward[:kept] if per_outcome else draft.reward,
        terminated=None if ends is None else ends[:kept],
    )


@kernel
def _drop_zeros(
    first_outcome: Indices, next_state: Indices, probability: Floats, reward: Floats, ends: Flags
) -> int:
    kept = outcome = unsigned(0)
    for pair in range(1, len(first_outcome)):
        last = unsigned(first_outcome[pair])
        while outcome < last:
            if probability[outcome] != 0:
                next_state[kept], probability[kept] = next_state[outcome], probability[outcome]
                if len(reward):
                    reward[kept] = reward[outcome]
                if len(ends):
                    ends[kept] = ends[outcome]
                kept += unsigned(1)
            outcome += unsigned(1)
        first_outcome[pair] = kept
    return kept


def _pair_rewards(draft: Draft, rows: Rows) -> tuple[Floats, Floats | None]:
    reward = frozen(draft.reward)
    if not draft.reward_per_outcome:
        return reward, None
    expected, error = weighted_means(rows.first_outcome, rows.probability, reward)
    return expected, error if error.any() else None


def weighted_means(starts: Indices, weights: Floats, numbers: Floats) -> tuple[Floats, Floats]:
    """Each row's mean, and a bound on its rounding. A row of equal numbers has none.

    The weights of a row of n must sum to 1 within 3n roundings.
    """
    means, errors = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    spread(_weighted_means, len(means), len(numbers), starts, weights, numbers, means, errors)
    return frozen(means), frozen(errors)


@kernel
def _weighted_means(
    start: int,
    stop: int,
    starts: Indices,
    weights: Floats,
    numbers: Floats,
    means: Floats,
    errors: Floats,
) -> None:
    for row in range(start, stop):
        first, last = starts[row], starts[row + 1]
        total, size, varies = 0.0, 0.0, False
        for entry in range(first, last):
            total += weights[entry] * numbers[entry]
            size += weights[entry] * abs(numbers[entry])
            varies |= numbers[entry] != numbers[first]
        if varies:
            means[row] = total
            # The last term covers products too small for a float64.
            errors[row] = (last - first) * (5 * ROUNDING * size + 5e-324)
        elif last > first:
            means[row] = numbers[first]
