"""The best total where some states may stop for a reward, and some sets can be crossed for free."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats
from bellmark.jit import kernel
from bellmark.planning.certificate import Certificate
from bellmark.planning.problem import Problem, outcome_span, pairs
from bellmark.planning.undiscounted.end_components import Components
from bellmark.planning.undiscounted.ending import solve_ending
from bellmark.planning.undiscounted.graph import Blocks, attract, first_pairs, of_pairs
from bellmark.planning.undiscounted.iteration import Search
from bellmark.planning.undiscounted.quotient import Quotient, Stops, quotient


class Stopping(NamedTuple):
    """Every state with a usable pair can surely stop or end, and every other cycle loses."""

    problem: Problem
    usable: Flags
    blocks: Blocks
    # The states of each have one value, whatever the rewards of the pairs inside.
    free: Components
    stops: Stops
    # What each state does if it stops, or has nothing else to do.
    staying: Choices
    # The states that have no choice but to stop, where those are known.
    certain: Flags | None = None

    def with_certainties(self) -> "Stopping":
        """Where only stops pay, and all that a state can reach pay the same, it stops at once.

        The way there may take longer than any sum can follow. Whatever `staying` does must stop.
        """
        low, high = np.zeros((2, self.problem.state_count + 1))
        _find_range(self.problem, self.usable, self.blocks, self.stops, low, high)
        # A state with nothing else to do is certain, whatever the rest of its block may do.
        idle = first_pairs(self.problem, self.usable) < 0
        low = np.where(idle, self.stops.reward, low[:-1])
        high = np.where(idle, self.stops.reward, high[:-1])
        certain = high - low <= 1e-9 * np.abs(high)
        error = (high - low) / 2 + (high > low) * 4 * ROUNDING * np.abs(high)
        return self._replace(
            certain=certain,
            usable=self.usable & ~of_pairs(self.problem, certain),
            stops=Stops(
                np.where(certain, low + (high - low) / 2, self.stops.reward),
                np.where(certain, error, self.stops.error),
            ),
        )

    def solve(
        self, search: Search, initial: Floats | None = None
    ) -> tuple[Certificate, str | None]:
        """The certificate and, if it misses the tolerance, why."""
        order, starts, _ = self.blocks
        certain, (paid, error) = self.certain, self.stops
        if certain is not None and certain.all():
            return Certificate(paid, paid - error, paid + error, self.staying), None
        usable = self.usable & ~self.free.inside
        reduced = quotient(self.problem, usable, order, starts, self.free.leader, self.stops)
        start = np.zeros(len(reduced.leader) + 1)
        if initial is not None:
            start[:-1] = np.nan_to_num(initial[reduced.leader], posinf=0, neginf=0)
        (*numbers, chosen), failure = solve_ending(reduced, search, start)
        values, lower, upper = (np.append(array, 0).take(reduced.node[:-1]) for array in numbers)
        if certain is not None:
            np.copyto(lower, paid - error, where=certain)
            np.copyto(upper, paid + error, where=certain)
        return Certificate(values, lower, upper, self._lift(reduced, chosen)), failure

    def _lift(self, reduced: Quotient, chosen: Choices) -> Choices:
        """In a free set, every state heads for the one that leaves, or for those that stop."""
        problem, stops, node = self.problem, self.stops.reward, reduced.node[:-1]
        taken = np.append(reduced.source[chosen], np.int32(-1)).take(node)
        leaving = (taken >= problem.first_pair[:-1]) & (taken < problem.first_pair[1:])
        choices: Choices = np.where(leaving, taken, self.staying)
        if self.free.inside.any():
            paid = np.where(node < len(chosen), stops[np.maximum(-1 - taken, 0)], 0)
            placed = leaving | ((taken < 0) & (stops == paid))
            attract(problem, self.free.inside & ~of_pairs(problem, placed), placed, choices)
        return choices


@kernel
def _find_range(
    problem: Problem, usable: Flags, blocks: Blocks, stops: Stops, low: Floats, high: Floats
) -> None:
    """The least and the most that the stops within each state's reach can pay."""
    for block in range(len(blocks.starts) - 1):
        states = blocks.order[blocks.starts[block] : blocks.starts[block + 1]]
        least, most = np.inf, -np.inf
        for state in states:
            low[state], high[state] = least, most
        for state in states:
            if stops.reward[state] > -np.inf:
                least = min(least, stops.reward[state] - 2 * stops.error[state])
                most = max(most, stops.reward[state] + 2 * stops.error[state])
            for pair in pairs(problem, state):
                if usable[pair]:
                    first, last = outcome_span(problem, pair)
                    for outcome in range(first, last):
                        successor = problem.successor[outcome]
                        least, most = min(least, low[successor]), max(most, high[successor])
        for state in states:
            low[state], high[state] = least, most
