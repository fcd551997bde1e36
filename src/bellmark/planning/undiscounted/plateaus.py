"""Bounds where a policy can wander among states of all but equal value for 1e25 steps.

Over so many, the rounding of each step adds up to more than the values, and no radius holds. So
each side gets a problem of its own, whose runs are short. To cross a plateau for free can only
gain, which bounds the optimum from above. A policy that minds its steps a little, evaluated in the
true problem, bounds it from below.
"""

import numpy as np
lazy import scipy.sparse
lazy import scipy.sparse.csgraph

from bellmark.arrays import Flags, Floats, Indices, owners
from bellmark.planning.certificate import Certificate
from bellmark.planning.methods import MethodFailed
from bellmark.planning.problem import Problem
from bellmark.planning.refinement import NEGLIGIBLE, advantages
from bellmark.planning.undiscounted.blockwise import Blockwise
from bellmark.planning.undiscounted.end_components import Components, end_components
from bellmark.planning.undiscounted.ending import solve_ending
from bellmark.planning.undiscounted.graph import of_pairs, pair_flags, strong_components
from bellmark.planning.undiscounted.iteration import Search, Target
from bellmark.planning.undiscounted.quotient import Quotient, Stops, quotient

# Both are shares of a state's value: a step's cost, and the most that a plateau's steps rise.
STEP_COST, LEVEL = 1e-13, 1e-12


def bound_over_plateaus(reduced: Quotient, search: Search, values: Floats) -> Certificate | None:
    """A certificate that meets the tolerance, or None. `values` are near the optimum."""
    problem, count = reduced.problem, reduced.problem.state_count
    upper = _upper_bound(problem, search, values)
    if upper is None or not search.tolerance.admits(np.minimum(values[:-1], upper), upper):
        return None
    costs = STEP_COST * of_pairs(problem, np.abs(values[:-1]))
    hurried, worth = problem.with_rewards(problem.reward - costs), np.zeros(count + 1)
    try:
        target = Target(np.full(count, NEGLIGIBLE), problem.rounding)
        Blockwise(reduced, search).settle(hurried, worth, target)
    except MethodFailed:
        return None
    choices = advantages(hurried, worth, np.zeros(count + 1)).choices
    own = _merged(problem, pair_flags(problem, choices), Components.none(problem).leader)
    lower = np.append(_solved(own, search).lower, 0)[own.node[:-1]]
    if not search.tolerance.admits(lower, upper):
        return None
    return Certificate(np.clip(values[:-1], lower, upper), lower, upper, choices)


def _upper_bound(problem: Problem, search: Search, values: Floats) -> Floats | None:
    """Merge each plateau into one state, and then the cycles that this closes."""
    flat = _merged(problem, _all_pairs(problem), _plateaus(problem, values))
    usable = _all_pairs(flat.problem)
    cycles = end_components(flat.problem, usable, strong_components(flat.problem, usable))
    ending = _merged(flat.problem, ~cycles.inside, cycles.leader)
    # Values that are equal across a merged state bound a pair inside it, unless that pair pays.
    may_pay = problem.reward + (problem.reward_error if len(problem.reward_error) else 0.0) > 0
    may_pay[flat.source[ending.source]] = False
    if may_pay.any():
        return None
    upper: Floats = np.append(_solved(ending, search).upper, 0)[ending.node[flat.node[:-1]]]
    return upper


def _plateaus(problem: Problem, values: Floats) -> Indices:
    """For each state, one that stands for all that level steps join it with, in its block."""
    count, mark = problem.state_count, strong_components(problem, _all_pairs(problem)).mark
    here, there = owners(problem.first_outcome[problem.first_pair]), problem.successor
    level = np.abs(values[here] - values[there]) <= LEVEL * np.abs(values[here])
    level &= mark[here] == mark[there]
    steps = scipy.sparse.coo_array((level[level], (here[level], there[level])), (count, count))
    _, plateau = scipy.sparse.csgraph.connected_components(steps, directed=False)
    return np.asarray(np.unique(plateau, return_index=True)[1][plateau], np.uint32)


def _all_pairs(problem: Problem) -> Flags:
    return np.ones(len(problem.reward), np.bool_)


def _merged(problem: Problem, usable: Flags, leader: Indices) -> Quotient:
    """States with one leader must lie in one block."""
    order, starts, _ = strong_components(problem, _all_pairs(problem))
    return quotient(problem, usable, order, starts, leader, Stops.none(problem))


def _solved(reduced: Quotient, search: Search) -> Certificate:
    """Its bounds hold, whether or not they meet the tolerance."""
    return solve_ending(reduced, search.automatic, np.zeros(len(reduced.leader) + 1))[0]
