"""The Markov chain of a deterministic policy, and plain sweeps over it."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Choices, Floats, Indices, frozen, signed, unsigned
from bellmark.jit import kernel
from bellmark.planning.problem import Problem, expectation, outcome_span, prefetch_row
from bellmark.threads import LARGEST_SHARE, is_shared, spread

# Shorter rows are copied side by side, so that a sweep reads memory in order.
LONGEST_COPIED_ROW = 32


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


def chain_of(problem: Problem, choices: Choices) -> Chain:
    """The chosen rows, where they lie in the model."""
    first, last = np.empty(len(choices), np.uint32), np.empty(len(choices), np.uint32)
    entries = _locate_rows(problem, choices, first, last)
    return Chain(
        first,
        last,
        problem.successor,
        problem.probability,
        problem.discount,
        problem.can_end,
        entries,
    )


@kernel
def _locate_rows(problem: Problem, choices: Choices, first: Indices, last: Indices) -> int:
    entries = 0
    for state in range(len(choices)):
        first[state] = last[state] = 0
        if choices[state] >= 0:
            first[state], last[state] = outcome_span(problem, choices[state])
        entries += signed(last[state]) - signed(first[state])
    return entries


def compact(chain: Chain) -> Chain:
    """The same chain, laid out for many sweeps."""
    count = len(chain.first)
    fits_in_cache = len(chain.successor) < 30_000
    if fits_in_cache or not count * LONGEST_COPIED_ROW > chain.entries < len(chain.successor):
        return chain
    starts = np.empty(count + 1, np.uint32)
    _lay_out(chain, starts)
    successor, probability = np.empty(chain.entries, np.uint32), np.empty(chain.entries)
    spread(_copy_rows, count, chain.work, chain, starts, successor, probability)
    return chain._replace(
        first=starts[:-1],
        last=starts[1:],
        successor=frozen(successor),
        probability=frozen(probability),
    )


@kernel
def _lay_out(chain: Chain, starts: Indices) -> None:
    starts[0] = total = 0
    for state in range(len(chain.first)):
        total += signed(chain.last[state]) - signed(chain.first[state])
        starts[state + 1] = total


@kernel
def _copy_rows(
    start: int, stop: int, chain: Chain, starts: Indices, successor: Indices, probability: Floats
) -> None:
    entry = unsigned(starts[start])
    for state in range(unsigned(start), unsigned(stop)):
        prefetch_row(
            chain.successor, chain.probability, chain.first[min(signed(state) + 8, stop - 1)]
        )
        outcome = unsigned(chain.first[state])
        while outcome < chain.last[state]:
            successor[entry] = chain.successor[outcome]
            probability[entry] = chain.probability[outcome]
            outcome, entry = outcome + unsigned(1), entry + unsigned(1)


class Sweeps:
    """Iterative policy evaluation: x <- rewards + discount * P x, starting from the rewards."""

    def __init__(self, chain: Chain, rewards: Floats) -> None:
        self.chain, self.rewards = compact(chain), rewards
        self.values, self._spare = rewards.copy(), np.zeros(len(rewards))
        # The span of the last sweep's change, and the ratio to that of the sweep before.
        self.span, self.rate = np.inf, 0.0
        self.count = 0

    def run(self, most: int, goal: float) -> None:
        """Sweep until the span is within `goal`, `most` times at the most."""
        chain, stop = self.chain, self.count + most
        # Threads must meet after every sweep. One thread can do many in a call.
        batch = 1 if is_shared(chain.work) else LARGEST_SHARE // chain.work
        while self.count < stop and self.span > goal:
            arguments = self.rewards, self.values, self._spare, min(batch, stop - self.count), goal
            pieces = spread(_sweep, len(chain.first), chain.work, chain, *arguments)
            done = pieces[0][0]
            span = max([high for _, _, high, _ in pieces]) - min([low for _, low, _, _ in pieces])
            self.rate = span / (pieces[0][3] if done > 1 else self.span)
            self.span, self.count = span, self.count + done
            if done % 2:
                self.values, self._spare = self._spare, self.values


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
