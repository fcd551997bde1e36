"""The Markov chain of a deterministic policy, and plain sweeps over it."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Choices, Floats, Indices, frozen, signed, unsigned
from bellmark.jit import kernel
from bellmark.planning.problem import Problem, expectation, outcome_span, prefetch_pair
from bellmark.planning.team import ALONE, Team
from bellmark.threads import LARGEST_SHARE, SHARED_WORK, spread

# Copying gains nothing for rows this long, or for a model this small.
LONG_ROW = 32
CACHED_ENTRIES = 30_000


class Chain(NamedTuple):
    """State s moves to `successor[first[s]:last[s]]`."""

    first: Indices
    last: Indices
    successor: Indices
    probability: Floats
    discount: float
    can_end: bool
    entries: int

    @property
    def work(self) -> int:
        """The cost of one sweep, in entries read."""
        return self.entries + len(self.first)


class Chains:
    """The chain of one policy after another, laid out for many sweeps.

    Short rows are copied side by side, so that a sweep reads memory in order. When few states
    change their action, only their rows are copied, into the spare room at the end.
    """

    def __init__(self, problem: Problem, for_sweeps: bool = True) -> None:
        self.problem = problem
        count = problem.state_count
        self._first, self._last = np.zeros(count, np.uint32), np.zeros(count, np.uint32)
        self._successor, self._probability = np.empty(0, np.uint32), np.empty(0)
        self._used = 0
        entries, pair_count = len(problem.successor), len(problem.reward)
        self._copies = pair_count > count and CACHED_ENTRIES < entries < pair_count * LONG_ROW
        self._copies &= for_sweeps
        self._held: Choices = np.full(count if self._copies else 0, -1, np.int32)

    def of(self, choices: Choices) -> Chain:
        """The chain of these choices. It replaces the one given before."""
        problem, first, last = self.problem, self._first, self._last
        successor, probability = problem.successor, problem.probability
        if self._copies:
            entries = self._copy(choices)
            successor, probability = frozen(self._successor[:]), frozen(self._probability[:])
        else:
            entries = locate_rows(problem, choices, first, last)
        return Chain(
            first, last, successor, probability, problem.discount, problem.can_end, entries
        )

    def _copy(self, choices: Choices) -> int:
        problem, first, last, held = self.problem, self._first, self._last, self._held
        entries, used = _lay_out(problem, choices, held, first, last, self._used)
        if used > len(self._successor):
            if entries > len(self._successor):
                room = entries + entries // 8
                self._successor, self._probability = np.empty(room, np.uint32), np.empty(room)
            held[:], last[:], self._used = -1, first, 0
            entries, used = _lay_out(problem, choices, held, first, last, 0)
        arrays = held, first, self._successor, self._probability
        spread(_copy_rows, len(choices), 2 * (used - self._used), problem, choices, *arrays)
        self._used = used
        return entries


@kernel
def locate_rows(problem: Problem, choices: Choices, first: Indices, last: Indices) -> int:
    entries = 0
    for state in range(len(choices)):
        if choices[state] >= 0:
            first[state], last[state] = outcome_span(problem, choices[state])
            entries += signed(last[state]) - signed(first[state])
    return entries


@kernel
def _lay_out(
    problem: Problem, choices: Choices, held: Choices, first: Indices, last: Indices, used: int
) -> tuple[int, int]:
    """Place the new rows from `used` on. Gives the chain's entries, and where the rows end."""
    entries = 0
    for state in range(len(choices)):
        if choices[state] != held[state]:
            start, stop = outcome_span(problem, choices[state])
            first[state] = used
            last[state] = used = used + signed(stop - start)
        entries += signed(last[state]) - signed(first[state])
    return entries, used


@kernel
def _copy_rows(
    start: int,
    stop: int,
    problem: Problem,
    choices: Choices,
    held: Choices,
    first: Indices,
    successor: Indices,
    probability: Floats,
) -> None:
    for state in range(start, stop):
        if choices[state] != held[state]:
            prefetch_pair(problem, choices[min(state + 8, stop - 1)])
            held[state], entry = choices[state], unsigned(first[state])
            outcome, last = outcome_span(problem, choices[state])
            while outcome < last:
                successor[entry] = problem.successor[outcome]
                probability[entry] = problem.probability[outcome]
                outcome, entry = outcome + unsigned(1), entry + unsigned(1)


class Sweeps:
    """Iterative policy evaluation: x <- rewards + discount * P x, starting from the rewards."""

    def __init__(self, chain: Chain, rewards: Floats, team: Team = ALONE) -> None:
        self.chain, self.rewards, self.team = chain, rewards, team
        self.values = team.around(rewards.copy())
        self._spare = np.zeros(len(self.values))
        # The span of the last sweep's change, and the ratio to that of the sweep before.
        self.span, self.rate = np.inf, 0.0
        self.count, self._shared_change = 0, 0.0

    def run(self, most: int, goal: float) -> None:
        """Sweep until the span is within `goal`, `most` times at the most."""
        chain, team, stop = self.chain, self.team, self.count + most
        # Threads must meet after every sweep. One thread can do many in a call.
        batch = 1 if chain.work >= SHARED_WORK or team.is_split else LARGEST_SHARE // chain.work
        while self.count < stop and self.span > goal:
            arguments = self.rewards, self.values, self._spare, min(batch, stop - self.count), goal
            pieces = spread(_sweep, len(chain.first), chain.work, chain, *arguments)
            done = pieces[0][0]
            low, high = min([piece[1] for piece in pieces]), max([piece[2] for piece in pieces])
            low, high = team.least(low), team.most(high)
            span, self._shared_change = high - low, min(max(low, 0.0), high)
            self.rate = span / (pieces[0][3] if done > 1 else self.span)
            self.span, self.count = span, self.count + done
            if done % 2:
                self.values, self._spare = team.around(self._spare), self.values

    def extrapolated(self) -> Floats:
        """The values, plus all that would follow from the change that every state shared."""
        values = self.values[: len(self.rewards)]
        if self._shared_change:
            discount = self.chain.discount
            values[:-1] += self._shared_change * discount / (1 - discount)
        return values


@kernel
def _sweep(
    start: int,
    stop: int,
    chain: Chain,
    rewards: Floats,
    values: Floats,
    swept: Floats,
    most: int,
    goal: float,
) -> tuple[int, float, float, float]:
    """Gives the sweeps done, the last one's least and greatest change, and the span before it."""
    done, low, high, span_before = 0, -np.inf, np.inf, np.inf
    while done < most and high - low > goal:
        span_before = high - low
        low, high = (0.0, 0.0) if chain.can_end else (np.inf, -np.inf)
        for state in range(unsigned(start), unsigned(stop)):
            first, last = unsigned(chain.first[state]), unsigned(chain.last[state])
            future = expectation(chain.successor, chain.probability, first, last, values)
            swept[state] = value = rewards[state] + chain.discount * future
            low, high = min(low, value - values[state]), max(high, value - values[state])
        values, swept = swept, values
        done += 1
    return done, low, high, span_before
