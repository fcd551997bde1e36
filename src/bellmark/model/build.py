"""Validate a draft and make it a model. Every builder and reader ends here."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Floats, Indices, frozen, signed, unsigned
from bellmark.errors import ModelError
from bellmark.jit import kernel, summing_kernel
from bellmark.model.draft import Draft, require_size
from bellmark.model.equal_rows import find_equal_rows
from bellmark.model.mdp import MDP, SUM_TOLERANCE, Rows, Start, start_distribution
from bellmark.model.problems import find_problems, unavailable_pairs
from bellmark.threads import spread


class _Scan(NamedTuple):
    faulty: bool
    has_zeros: bool
    needs_rescaling: bool
    longest_row: int


def build(draft: Draft, *, minimize: bool, start: Start | None, normalize: bool) -> MDP:
    """The model that a draft describes, or a `ModelError` holding all of its problems."""
    require_size(len(draft.states), "states")
    if len(draft.pair_action) == 0:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    if not np.isfinite(draft.reward).all():
        _refuse_problems(draft, minimize, normalize)
        draft = draft.without_pairs(unavailable_pairs(draft, minimize))
    scan = _scan(draft, normalize)
    if scan.faulty:
        _refuse_problems(draft, minimize, normalize)
    if scan.has_zeros:
        draft = draft.without_outcomes(draft.probability == 0)
        scan = _scan(draft, normalize)
    if scan.needs_rescaling:
        _rescale(draft.first_outcome, draft.probability)

    successor = next_state = frozen(draft.next_state)
    if draft.terminated is not None and draft.terminated.any():
        successor = frozen(np.where(draft.terminated, np.uint32(len(draft.states)), next_state))
    rows = Rows(
        frozen(draft.first_pair), frozen(draft.first_outcome), successor, frozen(draft.probability)
    )
    pair_reward, pair_reward_error = _pair_rewards(draft, rows)
    has_terminal_state = bool((rows.first_pair[1:] == rows.first_pair[:-1]).any())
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
    )


def _refuse_problems(draft: Draft, minimize: bool, normalize: bool) -> None:
    if problems := find_problems(draft, minimize, normalize):
        raise ModelError(*problems)


def _scan(draft: Draft, normalize: bool) -> _Scan:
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
    faulty, has_zeros, needs_rescaling, longest_row = map(max, zip(*pieces, strict=True))
    return _Scan(faulty, has_zeros, needs_rescaling, longest_row)


@summing_kernel
def _scan_rows(
    start: int,
    stop: int,
    first_outcome: Indices,
    next_state: Indices,
    probability: Floats,
    state_count: int,
    allowed_miss: float,
) -> tuple[bool, bool, bool, int]:
    faulty = has_zeros = needs_rescaling = False
    longest = 0
    for outcome in range(unsigned(first_outcome[start]), unsigned(first_outcome[stop])):
        faulty |= (probability[outcome] < 0) | (next_state[outcome] >= state_count)
        has_zeros |= probability[outcome] == 0
    for pair in range(unsigned(start), unsigned(stop)):
        first, last = unsigned(first_outcome[pair]), unsigned(first_outcome[pair + unsigned(1)])
        total = 0.0
        for outcome in range(first, last):
            total += probability[outcome]
        length, miss = signed(last - first), abs(total - 1)
        faulty |= (total == 0) | (not miss <= allowed_miss)
        needs_rescaling |= miss > 2 * length * ROUNDING
        longest = max(longest, length)
    return faulty, has_zeros, needs_rescaling, longest


@summing_kernel
def _rescale(first_outcome: Indices, probability: Floats) -> None:
    """Afterwards the exact sum of a row of n outcomes is within 3n roundings of 1."""
    for pair in range(len(first_outcome) - 1):
        row = range(first_outcome[pair], first_outcome[pair + 1])
        total = 0.0
        for outcome in row:
            total += probability[outcome]
        # A row that misses by rounding alone is left, so a saved model reads back the same.
        if abs(total - 1) > 2 * (first_outcome[pair + 1] - first_outcome[pair]) * ROUNDING:
            for outcome in row:
                probability[outcome] /= total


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
