"""The best reward per step in each end component, with a proof.

For any values h, the optimal gain of a component lies between the least and the greatest of
Th - h in it, and the greedy policy earns at least the least (Odoni). That holds whatever the period
of the policy's chain, and however many classes it has.
"""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats, Indices, Integers, offsets
from bellmark.planning.backup import SteadyBackup
from bellmark.planning.certificate import require_finite
from bellmark.planning.methods import Greedy, MethodFailed, ValueIteration
from bellmark.planning.problem import UNDERFLOW, Problem
from bellmark.planning.refinement import NEGLIGIBLE, advantages
from bellmark.planning.tolerance import ROUNDING_LIMIT
from bellmark.planning.undiscounted.end_components import Components, end_components
from bellmark.planning.undiscounted.graph import Blocks, of_pairs, pair_flags, strong_components
from bellmark.planning.undiscounted.iteration import Search, Stall, begin
from bellmark.planning.undiscounted.quotient import Stops, quotient


class Gains(NamedTuple):
    """By state. Outside the components, all is 0 and the choice is -1."""

    lower: Floats
    upper: Floats
    # The h above, with a 0 for the end.
    relative: Floats
    choices: Choices
    # Why the bounds miss the tolerance, if they do.
    failure: str | None

    @property
    def middle(self) -> Floats:
        return self.lower + (self.upper - self.lower) / 2


class _Bounds(NamedTuple):
    # By component.
    lower: Floats
    upper: Floats
    choices: Choices
    failure: str | None


def optimal_gains(
    problem: Problem, cycles: Components, search: Search, initial: Floats | None = None
) -> Gains:
    count = problem.state_count
    members = np.flatnonzero(cycles.members(problem)).astype(np.uint32)
    gains = Gains(
        np.zeros(count), np.zeros(count), np.zeros(count + 1), np.full(count, -1, np.int32), None
    )
    if not len(members):
        return gains
    leaders = cycles.leader[members]
    if cycles.is_everything():
        part, starts, source = problem, np.array([0, count], np.uint32), None
    else:
        members, sizes = members[np.argsort(leaders, kind="stable")], np.bincount(leaders)
        alone, stops = Components.none(problem).leader, Stops.none(problem)
        part, _, _, starts, source = quotient(
            problem, cycles.inside, members, offsets(sizes[sizes > 0]), alone, stops, True
        )
    values = np.zeros(len(members) + 1) if initial is None else np.append(initial[members], 0)
    lower, upper, choices, failure = _prove(part._replace(can_end=False), starts, search, values)
    sizes = np.diff(starts)
    gains.lower[members], gains.upper[members] = np.repeat(lower, sizes), np.repeat(upper, sizes)
    gains.relative[members] = values[:-1]
    gains.choices[members] = choices if source is None else source[choices]
    return gains._replace(failure=failure)


def _prove(problem: Problem, starts: Indices, search: Search, values: Floats) -> _Bounds:
    tolerance, firsts = search.tolerance, problem.first_pair[starts[:-1]]
    lower, upper, choices, failure = _settle(problem, starts, search, values)
    if tolerance.admits(lower, upper):
        return _Bounds(lower, upper, choices, None)
    reward = problem.sign * problem.reward
    error = 2 * problem.reward_error if len(problem.reward_error) else 0.0

    def least_collected(choices: Choices) -> Floats:
        chosen = pair_flags(problem, choices)
        recurrent = end_components(problem, chosen, strong_components(problem, chosen)).inside
        return np.asarray(np.minimum.reduceat(np.where(recurrent, reward - error, np.inf), firsts))

    # A gain lies among the rewards that are collected for ever, so one of 0 can be exact.
    least, most = least_collected(choices), np.maximum.reduceat(reward + error, firsts)
    upper = np.minimum(upper, most)
    if not (failure or tolerance.admits(np.maximum(lower, least), upper)):
        # One bound on the rounding served all states. Now only those that are visited count.
        search = search.automatic
        upper = np.minimum(upper, _correct(problem, starts, search, values.copy(), 1).upper)
        lower, _, choices, failure = _correct(problem, starts, search, values, -1)
        least = least_collected(choices)
    lower = np.maximum(lower, least)
    misses = tolerance.misses(lower, upper)
    if tolerance.is_default:
        # Where rewards cancel, it is enough to be narrow beside them.
        inherited = np.maximum.reduceat(error + 0 * reward, firsts)
        misses &= upper - lower > 1e-9 * np.maximum(most, -least) + 8 * inherited + NEGLIGIBLE
    return _Bounds(lower, upper, choices, (failure or ROUNDING_LIMIT) if misses.any() else None)


def _correct(
    problem: Problem, starts: Indices, search: Search, values: Floats, side: int
) -> _Bounds:
    """Gains stay the same if the advantages replace the rewards. Their errors go to one side."""
    correction = values.copy()
    for _ in range(2):
        found = advantages(problem, correction, np.zeros(len(values)))
        problem = problem.with_rewards(found.amount + side * 2 * found.error)
        correction = np.zeros(len(values))
        bounds = _settle(problem, starts, search, correction)
        values += correction
    return bounds


def _settle(problem: Problem, starts: Indices, search: Search, values: Floats) -> _Bounds:
    """Move the values until each component's bounds are close enough, or come no closer."""
    monitor, firsts, sizes = search.monitor, starts[:-1].astype(np.intp), np.diff(starts)
    try:
        method, step = begin(search, problem, values, starts)
        failure = None
    except MethodFailed as reason:
        method, step, failure = ValueIteration(problem, monitor, True), "failed", str(reason)
    backup, stall, inherited = SteadyBackup(problem), Stall(method), np.zeros(len(firsts))
    if len(problem.reward_error):
        inherited = np.maximum.reduceat(problem.reward_error, problem.first_pair[firsts])
    while True:
        change = backup(values)
        residual = backup.values - values
        low, high = (_each(way, residual, firsts) for way in (np.minimum, np.maximum))
        size = _each(np.maximum, np.abs(values) + np.abs(backup.values), firsts)
        require_finite(size.max())
        error = 2 * problem.rounding * size + UNDERFLOW
        wanted = np.maximum(search.closeness * np.maximum(low, -high), error)
        span = high - low
        monitor.record(float((span / 2 + error).max()), change.switched, step)
        unsettled = span > wanted
        if monitor.iterations >= monitor.most and unsettled.any():
            failure = monitor.exhausted
        stalled = unsettled.any() and stall.detected(span[unsettled].max(), change)
        if stalled and np.any(span > 1000 * wanted):
            failure = (
                "The iteration stopped gaining ground, as it does where runs take too long to mix."
            )
        if failure or stalled or not unsettled.any():
            error += inherited
            return _Bounds(low - error, high + error, backup.choices, failure)
        # Values matter only up to a constant, so each component's gain is taken out.
        residual[:-1] -= np.repeat(_each(np.add, residual, firsts) / sizes, sizes)
        residual[:-1] *= np.repeat(unsettled, sizes)
        greedy = Greedy(backup.choices, residual, span[unsettled].max(), change.switched)
        if isinstance(method, ValueIteration):
            # Half steps damp the swings of a periodic chain.
            values += residual / 2
            step = "half a backup"
        else:
            step = method.advance(values, greedy, wanted[unsettled].min() / 2)
        values[:-1] -= np.repeat(_each(np.maximum, values, firsts), sizes)


def _each(way: np.ufunc, by_state: Floats, firsts: Integers) -> Floats:
    reduced: Floats = way.reduceat(by_state[:-1], firsts)
    return reduced


class Critical(NamedTuple):
    """Where a policy can stay for ever and earn its end component's best gain."""

    cycles: Components
    # For each pair: r + Ph - h, a bound on its rounding, and whether it ties with the gain.
    advantage: Floats
    error: Floats
    tight: Flags


def smallest_reward(problem: Problem) -> float:
    """A scale for noise where values are 0, which no huge penalty can inflate."""
    sizes = np.abs(problem.reward)
    return float(sizes.min(where=sizes > 0, initial=sizes.max()))


def critical_components(
    problem: Problem, inside: Flags, blocks: Blocks, gains: Gains, noise: Floats | float = 0.0
) -> Critical:
    """`noise` is how far off the rewards themselves may be."""
    values = gains.relative
    found = advantages(problem, values, np.zeros(len(values)))
    doubt = 50 * (gains.upper - gains.lower) + 4 * problem.rounding * np.abs(values[:-1])
    doubt += 8 * ROUNDING * np.abs(gains.lower) + 1e-12 * smallest_reward(problem) + noise
    tight = found.amount + 4 * found.error >= of_pairs(problem, gains.lower - doubt)
    tight = (tight & inside) | (pair_flags(problem, gains.choices) & inside)
    return Critical(end_components(problem, tight, blocks), found.amount, found.error, tight)
