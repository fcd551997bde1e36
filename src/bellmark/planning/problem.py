"""The Bellman equation that solvers work on. It is always maximised; costs have a sign of -1."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import (
    ROUNDING,
    Floats,
    Indices,
    frozen,
    offsets,
    signed,
    unsigned,
)
from bellmark.jit import inlined, prefetch, summing_kernel
from bellmark.model.build import weighted_means
from bellmark.model.gather import Gather
from bellmark.model.mdp import MDP, EqualRows, Rows
from bellmark.model.policy import Policy

# More than all that a row's products can lose by being too small for a float64.
UNDERFLOW = 2.0**-1040

_NO_FLOATS = frozen(np.empty(0))
_NO_EQUAL_ROWS = EqualRows(frozen(np.empty(0, np.uint32)), frozen(np.empty(0, np.uint32)))


class Problem(NamedTuple):
    """v(s) = max over the pairs k of s of sign * reward[k] + discount * (row k) . v.

    Kernels take it whole, so an array that does not apply is empty rather than None.
    """

    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats
    reward_error: Floats
    group: Indices
    representative: Indices
    sign: float
    discount: float
    # Bounds the relative error of a row's expectation, against the row normalised exactly.
    rounding: float
    can_end: bool

    @property
    def state_count(self) -> int:
        return len(self.first_pair) - 1

    @property
    def work(self) -> int:
        """The entries read in one pass over all rows."""
        return len(self.successor) + len(self.reward)

    def with_rewards(self, reward: Floats, error: Floats = _NO_FLOATS) -> Problem:
        """The same transitions, maximising other rewards."""
        return self._replace(reward=frozen(reward), reward_error=frozen(error), sign=1.0)


def _rounding(longest_row: int) -> float:
    # A row of n sums to 1 within 3n roundings, and its dot product adds n more.
    return (4 * longest_row + 16) * ROUNDING


def control_problem(mdp: MDP, discount: float, minimize: bool) -> Problem:
    """The equation for a model's optimal values."""
    return Problem(
        *mdp.rows,
        mdp.pair_reward,
        _NO_FLOATS if mdp.pair_reward_error is None else mdp.pair_reward_error,
        *(mdp.equal_rows or _NO_EQUAL_ROWS),
        -1.0 if minimize else 1.0,
        discount,
        _rounding(mdp.longest_row),
        mdp.can_end,
    )


def policy_problem(policy: Policy, discount: float) -> Problem:
    """The equation for a policy's values: one row a state, mixing those that the policy takes."""
    mdp = policy.mdp
    if policy.is_deterministic:
        first_taken, taken = offsets(~mdp.terminal), policy.choices[~mdp.terminal]
        weights = frozen(np.ones(len(taken)))
    else:
        first_taken = offsets(policy.weights > 0)[mdp.rows.first_pair]
        taken = np.flatnonzero(policy.weights).astype(np.int32)
        weights = frozen(policy.weights[taken])
    first_taken = frozen(first_taken[np.append(~mdp.terminal, True)])
    gather = Gather(mdp.rows.first_outcome, taken)
    probability = gather(mdp.rows.probability)
    if not policy.is_deterministic:
        probability *= np.repeat(weights, np.diff(gather.starts))
    rows = Rows(
        frozen(offsets(~mdp.terminal)),
        frozen(gather.starts[first_taken]),
        frozen(gather(mdp.rows.successor)),
        frozen(probability),
    )
    reward, error = weighted_means(first_taken, weights, frozen(mdp.pair_reward[taken]))
    if mdp.pair_reward_error is not None:
        inherited, _ = weighted_means(first_taken, weights, frozen(mdp.pair_reward_error[taken]))
        error = frozen(error + 2 * inherited)
    return Problem(
        *rows,
        reward,
        error,
        *_NO_EQUAL_ROWS,
        1.0,
        discount,
        _rounding(int(np.diff(rows.first_outcome).max())),
        mdp.can_end,
    )


@inlined
def pairs(problem: Problem, state: int) -> range:
    state = unsigned(state)
    return range(
        unsigned(problem.first_pair[state]), unsigned(problem.first_pair[state + unsigned(1)])
    )


@inlined
def outcome_span(problem: Problem, pair: int) -> tuple[int, int]:
    pair = unsigned(pair)
    return unsigned(problem.first_outcome[pair]), unsigned(
        problem.first_outcome[pair + unsigned(1)]
    )


@inlined
def expectation(
    successor: Indices, probability: Floats, first: int, last: int, values: Floats
) -> float:
    """The mean of `values` over the outcomes `first:last`, which must be unsigned."""
    one, two, three, four = unsigned(1), unsigned(2), unsigned(3), unsigned(4)
    total = 0.0
    if last - first >= unsigned(8):
        if last - first >= unsigned(48):
            total = _run_expectation(successor[first:last], probability[first:last], values)
            if total == total:
                return total
            total = 0.0
        # Four sums at once, or each addition waits for the one before.
        second = third = fourth = 0.0
        while first + four <= last:
            total += probability[first] * values[successor[first]]
            second += probability[first + one] * values[successor[first + one]]
            third += probability[first + two] * values[successor[first + two]]
            fourth += probability[first + three] * values[successor[first + three]]
            first += four
        total = (total + second) + (third + fourth)
    while first < last:
        total += probability[first] * values[successor[first]]
        first += one
    return total


@summing_kernel
def _run_expectation(successor: Indices, probability: Floats, values: Floats) -> float:
    """With vector instructions, if the successors are consecutive states; otherwise NaN."""
    count, lowest = len(successor), signed(successor[0])
    if successor[count - 1] != lowest + count - 1:
        return np.nan
    run, total, strays = values[lowest : lowest + count], 0.0, np.uint32(0)
    for place in range(count):
        total += probability[place] * run[place]
    for place in range(count):
        strays = np.uint32(strays | (successor[place] ^ np.uint32(lowest + place)))
    return np.nan if strays else total


@inlined
def prefetch_row(successor: Indices, probability: Floats, first: int) -> None:
    """Start loading a row that lies far from those just read."""
    prefetch(successor, first)
    prefetch(successor, first + 9)
    prefetch(probability, first)
    prefetch(probability, first + 8)


@inlined
def prefetch_pair(problem: Problem, pair: int) -> None:
    prefetch_row(problem.successor, problem.probability, problem.first_outcome[max(pair, 0)])


@inlined
def is_deterministic(problem: Problem) -> bool:
    return len(problem.successor) == len(problem.reward)


@inlined
def next_value(problem: Problem, pair: int, values: Floats) -> float:
    """The expected value of the state that follows a pair."""
    if is_deterministic(problem):
        return float(values[problem.successor[unsigned(pair)]])
    first, last = outcome_span(problem, pair)
    return expectation(problem.successor, problem.probability, first, last, values)
