"""The expected total reward, for ever or until a goal. A probability of reaching is one too.

The graph decides which values are infinite, helped by each end component's gain where its rewards
have both signs. Cycles that pay nothing are merged into one state each, which may stop for 0. What
is left is a problem that ends, and ending.py solves that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats, owners
from bellmark.errors import ModelError, NotConverged
from bellmark.model.names import Names, listing
from bellmark.planning.auto import Auto
from bellmark.planning.backup import action_values
from bellmark.planning.certificate import Certificate
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem
from bellmark.planning.refinement import advantages
from bellmark.planning.tolerance import ROUNDING_LIMIT, Tolerance, tolerance_from
from bellmark.planning.undiscounted.answer import Answer, expected, may_attain
from bellmark.planning.undiscounted.end_components import Components, doomed_states, end_components
from bellmark.planning.undiscounted.gains import critical_components, optimal_gains
from bellmark.planning.undiscounted.graph import (
    Blocks,
    attract,
    first_pairs,
    of_pairs,
    pair_flags,
    strong_components,
)
from bellmark.planning.undiscounted.iteration import Search
from bellmark.planning.undiscounted.postponing import without_postponing
from bellmark.planning.undiscounted.quotient import Stops
from bellmark.planning.undiscounted.stopping import Stopping, never_ending

# Asks for all the digits that rounding allows.
UTMOST = Tolerance(0.0, 1e-18, is_default=True)


class Task(NamedTuple):
    """A run stops in a goal, which pays `prize`. If it `must_arrive`, all else is worth -inf."""

    problem: Problem
    goals: Flags
    prize: float = 0.0
    must_arrive: bool = False

    @property
    def end(self) -> float:
        return -np.inf if self.must_arrive else 0.0

    @property
    def stopped(self) -> Flags:
        """For each state, whether it is a goal or has no actions."""
        stopped: Flags = self.goals | (np.diff(self.problem.first_pair) == 0)
        return stopped

    def action_values(self, values: Floats) -> Floats:
        worth = action_values(self.problem, np.append(values, self.end))
        worth[of_pairs(self.problem, self.goals)] = self.prize
        return worth


@dataclass(frozen=True)
class TotalAnswer(Answer):
    task: Task
    # The pairs of cycles that pay nothing, where to stay in one is allowed.
    resting: Flags

    def action_values(self) -> Floats:
        return self.task.action_values(self.certificate.values)

    def best_pairs(self) -> Flags:
        task, (values, lower, _, _) = self.task, self.certificate
        problem, unbounded = task.problem, of_pairs(task.problem, values == np.inf)
        settled = of_pairs(problem, task.goals | (values == -np.inf))
        best = may_attain(problem, self.certificate, task.end) | settled
        settled |= self.resting & of_pairs(problem, lower <= 0)
        settled |= unbounded & (problem.sign * problem.reward > 0)
        return without_postponing(problem, best, best & settled)


def signs_of(problem: Problem) -> np.ndarray[tuple[int], np.dtype[np.int8]]:
    """The sign of each reward. That of a fair gamble is 0, however it was rounded."""
    error = problem.reward_error if len(problem.reward_error) else 0.0
    positive, negative = problem.reward > error, problem.reward < -error
    return (positive.view(np.int8) - negative.view(np.int8)) * np.int8(problem.sign)


def solve_total(
    task: Task, states: Names, search: Search, initial: Floats | None = None
) -> TotalAnswer:
    problem, stopped = task.problem, task.stopped
    usable, signs = of_pairs(problem, ~task.goals), signs_of(problem)
    stops = Stops.none(problem)
    staying = np.where(np.diff(problem.first_pair), problem.first_pair[:-1].astype(np.int32), -1)
    stops.reward[stopped], stops.reward[task.goals] = task.end, task.prize
    if task.must_arrive:
        usable = never_ending(problem, usable)
    blocks, doomed = strong_components(problem, usable), np.zeros(len(states), np.bool_)
    if task.must_arrive:
        doomed, usable = doomed_states(problem, usable, blocks, task.goals)

    cycles = _Cycles(problem, usable, blocks, signs)
    resting = Components.none(problem) if task.must_arrive else cycles.idle
    if resting.inside.any():
        rests = first_pairs(problem, resting.inside)
        stops.reward[rests >= 0], staying = 0, np.where(rests >= 0, rests, staying)
    earning = cycles.profitable >= 0
    if task.must_arrive:
        _refuse(states, earning, _PROFIT_BEFORE_GOAL)
    elif signs.any():
        doomed, usable = doomed_states(problem, usable, blocks, earning | (stops.reward > -np.inf))
    unbounded, earners = earning, cycles.profitable.copy()
    if earning.any():
        unbounded = attract(problem, usable, earning, earners)
        hopeful = attract(problem, cycles.usable, earning, earners.copy())
        _refuse(states, hopeful & ~unbounded, _OPPOSITE_INFINITIES)
        usable = usable & ~of_pairs(problem, unbounded)

    stopping = Stopping(problem, usable, blocks, cycles.idle, stops, staying)
    if task.prize > 0:
        stopping = stopping.with_sure_winners()
    if task.prize:
        stopping = stopping.with_certainties()
    if cycles.wavering is None:
        certificate, failure = stopping.solve(search, initial)
    else:
        certificate, failure = _solve_wavering(stopping, cycles.wavering, search)
    for numbers in certificate[:3]:
        numbers[doomed], numbers[unbounded] = -np.inf, np.inf
    certificate.choices[unbounded] = earners[unbounded]
    if cycles.wavering is not None and not task.must_arrive:
        # Where leaving is worth 0 or more in every state, no partial sum of the cycle beats it.
        _refuse(states, cycles.wavering.states & (certificate.upper < 0), _NO_LIMIT)
    return TotalAnswer(certificate, failure, task, resting.inside)


_PROFIT_BEFORE_GOAL = (
    "a cycle there pays every time round, so no way to the goal is the best. Check the signs of "
    "its rewards, and whether to minimise."
)
_OPPOSITE_INFINITIES = (
    "what follows may gain without end, or lose without end. Use a discount, a horizon or the "
    "long-run average."
)
_NO_LIMIT = (
    "the rewards round a cycle cancel out, so their sum swings for ever. Use a discount, a horizon "
    "or the long-run average."
)


def _refuse(states: Names, undefined: Flags, reason: str) -> None:
    if undefined.any():
        positions = np.flatnonzero(undefined)
        named = listing([states[position] for position in positions[:8]])
        more = f" and {len(positions) - 8:,} more" * (len(positions) > 8)
        noun = "states" if len(positions) > 1 else "state"
        raise ModelError(f"No total is defined in {noun} {named}{more}: {reason}")


class _Wavering(NamedTuple):
    """Cycles whose rewards are not 0, but sum to it."""

    states: Flags
    cycles: Components
    # Each of their rewards is the fall in this. It is 0 in other states, and at the end.
    height: Floats


class _Cycles:
    """What the end components pay."""

    def __init__(self, problem: Problem, usable: Flags, blocks: Blocks, signs: np.ndarray) -> None:
        self.problem, self.usable, self.blocks, self.signs = problem, usable, blocks, signs
        # A choice for each state that can stay on a cycle that pays, and -1 for the others.
        self.profitable: Choices = np.full(problem.state_count, -1, np.int32)
        self.wavering: _Wavering | None = None
        self._inside = usable
        if (usable & (signs > 0)).any():
            cycles = self._among(usable)
            self._inside = cycles.inside
            if (cycles.inside & (signs > 0)).any():
                self._weigh(cycles)

    def _among(self, pairs: Flags) -> Components:
        return end_components(self.problem, pairs, self.blocks)

    @cached_property
    def idle(self) -> Components:
        return self._among(self._inside & (self.signs == 0))

    def _with(self, cycles: Components, pairs: Flags) -> Flags:
        """The states of the components that hold one of these pairs."""
        return cycles.spread(first_pairs(self.problem, cycles.inside & pairs) >= 0)

    def _weigh(self, cycles: Components) -> None:
        problem, paying = self.problem, self.signs > 0
        costless = self._among(cycles.inside & (self.signs >= 0))
        self.profitable = first_pairs(problem, costless.inside & paying)
        earning = attract(problem, costless.inside, self.profitable >= 0, self.profitable)
        mixed = of_pairs(problem, self._with(cycles, paying) & ~cycles.spread(earning))
        if not mixed.any():
            return
        cycles = cycles._replace(inside=cycles.inside & mixed)
        gains = optimal_gains(problem, cycles, Search(Auto, UTMOST, Monitor()))
        self.profitable = np.where(gains.lower > 0, gains.choices, self.profitable)
        level = cycles.inside & of_pairs(problem, (gains.lower <= 0) & (gains.upper >= 0))
        if gains.failure and level.any():
            unknown = np.full(problem.state_count, np.inf)
            message = "Could not prove whether a cycle with rewards of both signs gains or loses."
            raise NotConverged(f"{message} {gains.failure}", -unknown, unknown)
        critical = critical_components(problem, level, self.blocks, gains)
        if (states := self._with(critical.cycles, paying)).any():
            inside = critical.cycles.inside & of_pairs(problem, states)
            height = np.where(np.append(states, False), gains.relative, 0)
            self.wavering = _Wavering(states, critical.cycles._replace(inside=inside), height)


def _solve_wavering(
    stopping: Stopping, wavering: _Wavering, search: Search
) -> tuple[Certificate, str | None]:
    """Measured from their heights, the states of a wavering cycle can be crossed for free."""
    problem, idle, (states, cycles, height) = stopping.problem, stopping.free, wavering
    utmost, owner = search._replace(tolerance=UTMOST), owners(problem.first_pair)
    height[:-1] = height[idle.leader]
    found = advantages(problem, height, np.zeros(len(height)))

    # The heights are off by no more than the errors on the way to each cycle's leader.
    leading, ways = states & (cycles.leader == np.arange(len(states))), stopping.staying.copy()
    attract(problem, cycles.inside, leading, ways)
    errors = problem.with_rewards(np.abs(found.amount) + found.error)
    to_leader = stopping._replace(
        problem=errors,
        usable=pair_flags(problem, ways[states & ~leading]),
        free=Components.none(problem),
        stops=Stops(np.where(leading, 0, -np.inf), np.zeros(len(states))),
    )
    doubt = to_leader.solve(Search(Auto, tolerance_from(None, None), Monitor()))[0].upper

    error = found.error + 2 * (expected(problem, doubt) + doubt[owner])
    free = Components(idle.inside | cycles.inside, np.where(states, cycles.leader, idle.leader))
    (values, lower, upper, choices), failure = stopping._replace(
        problem=problem.with_rewards(found.amount, error),
        free=free,
        stops=Stops(stopping.stops.reward - height[:-1], 2 * doubt),
    ).solve(utmost)
    height = height[:-1]
    doubt += 4 * ROUNDING * (np.abs(height) + np.abs(values)) * states
    certificate = Certificate(
        values + height, lower + height - doubt, upper + height + doubt, choices
    )
    if failure is None and not search.tolerance.is_default:
        failure = None if search.tolerance.admits(*certificate[1:3]) else ROUNDING_LIMIT
    return certificate, failure
