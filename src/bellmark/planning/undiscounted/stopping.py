"""The best total where some states may stop for a reward, and some sets can be crossed for free."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats, unsigned
from bellmark.jit import kernel
from bellmark.planning.certificate import Certificate
from bellmark.planning.problem import Problem, outcome_span, pairs
from bellmark.planning.tolerance import ROUNDING_LIMIT
from bellmark.planning.undiscounted.answer import expected
from bellmark.planning.undiscounted.end_components import Components, doomed_states
from bellmark.planning.undiscounted.ending import solve_ending
from bellmark.planning.undiscounted.graph import Blocks, attract, of_pairs
from bellmark.planning.undiscounted.iteration import Search
from bellmark.planning.undiscounted.plateaus import bound_over_plateaus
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

    def with_sure_winners(self) -> Stopping:
        """Where only stops pay, a state that can make sure of the best one has as good as got it.

        `free` must be all of the end components.
        """
        problem, usable, blocks, free, (paid, error), staying, _ = self
        top = max(paid.max(), 0.0 if problem.can_end else -np.inf)
        best, doubt = paid == top, max((paid + 2 * error).max() - top, 0.0)
        safe, staying = never_ending(problem, usable) if top > 0 else usable, staying.copy()
        unsure, safe = doomed_states(problem, safe, blocks, best, free)
        attract(problem, safe, np.append(best, top == 0), staying)
        return self._replace(
            usable=usable & of_pairs(problem, unsure),
            stops=Stops(np.where(unsure, paid, top), np.where(unsure, error, doubt)),
            staying=staying,
        )

    def with_certainties(self) -> Stopping:
        """Where only stops pay, and all that a state can reach pay the same, it stops at once.

        The way there may take longer than any sum can follow. Whatever `staying` does must stop.
        """
        count = self.problem.state_count
        stops, certain = Stops(*(array.copy() for array in self.stops)), np.empty(count, np.bool_)
        _find_certain(
            self.problem, self.usable, self.blocks, stops, np.zeros((count + 1, 2)), certain
        )
        usable = self.usable & ~of_pairs(self.problem, certain)
        return self._replace(usable=usable, stops=stops, certain=certain)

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
        certificate, failure = solve_ending(reduced, search, start)
        if failure == ROUNDING_LIMIT and (other := bound_over_plateaus(reduced, search, start)):
            certificate, failure = other, None
        *numbers, chosen = certificate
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


def never_ending(problem: Problem, usable: Flags) -> Flags:
    """The usable pairs that cannot end the episode."""
    if not problem.can_end:
        return usable
    going_on: Flags = expected(problem, np.zeros(problem.state_count), end=1.0) == 0
    return usable & going_on


@kernel
def _find_certain(
    problem: Problem, usable: Flags, blocks: Blocks, stops: Stops, ranges: Floats, certain: Flags
) -> None:
    """`ranges` ends as the least and the most that the stops within each state's reach can pay."""
    for block in range(len(blocks.starts) - 1):
        first, last = unsigned(blocks.starts[block]), unsigned(blocks.starts[block + 1])
        least, most = np.inf, -np.inf
        for place in range(first, last):
            ranges[blocks.order[place], 0], ranges[blocks.order[place], 1] = least, most
        for place in range(first, last):
            state, has_choice = blocks.order[place], False
            if stops.reward[state] > -np.inf:
                least = min(least, stops.reward[state] - 2 * stops.error[state])
                most = max(most, stops.reward[state] + 2 * stops.error[state])
            for pair in pairs(problem, state):
                if usable[pair]:
                    has_choice, (outcome, end) = True, outcome_span(problem, pair)
                    while outcome < end:
                        successor, outcome = problem.successor[outcome], outcome + unsigned(1)
                        least = min(least, ranges[successor, 0])
                        most = max(most, ranges[successor, 1])
            certain[state] = not has_choice
        for place in range(first, last):
            state = blocks.order[place]
            ranges[state, 0], ranges[state, 1] = least, most
            if most - least <= 1e-9 * abs(most) and not certain[state]:
                certain[state], stops.reward[state] = True, least + (most - least) / 2
                stops.error[state] = (most - least) / 2 + (most > least) * 4 * ROUNDING * abs(most)
