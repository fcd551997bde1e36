"""Where a policy spends its time, from the model's start. These numbers are not certified."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from bellmark.arrays import Flags, Floats, frozen, owners
from bellmark.model.criteria import Average, Discounted, Horizon
from bellmark.model.policy import Policy
from bellmark.planning.chain import Chain
from bellmark.planning.elimination import solve_sparse
from bellmark.planning.krylov import Effort, Krylov
from bellmark.planning.ordering import flow_order, natural_order
from bellmark.planning.problem import Problem, policy_problem
from bellmark.planning.solution import Evaluation
from bellmark.planning.undiscounted.end_components import end_components
from bellmark.planning.undiscounted.graph import strong_components


class Occupancy(NamedTuple):
    # The expected number of steps taken in each state, discounted as rewards are.
    visits: Floats
    shares: Floats


def occupancy(result: Evaluation) -> Occupancy:
    mdp, criterion = result.mdp, result.criterion
    if isinstance(criterion, Horizon):
        return _in_proportion(_over_horizon(result.policy, criterion) * ~mdp.terminal)
    problem = policy_problem(result.policy, 1.0)
    moves = _moves(problem)
    if isinstance(criterion, Discounted):
        return _in_proportion(_visits(criterion.discount * moves, mdp.start) * ~mdp.terminal)

    over = mdp.terminal if isinstance(criterion, Average) else mdp.ended | result.goals
    usable = ~over[owners(problem.first_pair)]
    classes = end_components(problem, usable, strong_components(problem, usable))
    recurrent = classes.members(problem)
    arrivals = _visits(_only(~recurrent & ~over) @ moves, mdp.start)
    shares: Floats = (
        1.0 * np.bincount(classes.leader, arrivals, len(over))[classes.leader] * recurrent
    )
    if shares.any():
        shares = shares * _stationary(_only(recurrent) @ moves, classes.leader, recurrent)
    visits = np.where(shares > 0, np.inf, arrivals * ~over)
    if isinstance(criterion, Average):
        return Occupancy(visits, np.where(over, arrivals, shares))
    return Occupancy(visits, shares / shares.sum()) if shares.any() else _in_proportion(visits)


def _in_proportion(visits: Floats) -> Occupancy:
    return Occupancy(visits, visits / (visits.sum() or 1.0))


def _only(states: Flags) -> csr_array:
    return diags_array(states.astype(float), format="csr")


def _moves(problem: Problem) -> csr_array:
    count = problem.state_count
    starts = problem.first_outcome[problem.first_pair]
    moves = csr_array((problem.probability, problem.successor, starts), (count, count + 1))
    return moves[:, :count]


def _over_horizon(policy: Policy, horizon: Horizon) -> Floats:
    chances, visits, moves = policy.mdp.start, np.zeros(len(policy)), None
    for step in range(horizon.steps):
        visits += chances
        if moves is None or policy.steps > 1:
            moves = _moves(policy_problem(policy.at(step), 1.0))
        chances = horizon.discount * (chances @ moves)
    return visits


def _visits(moves: csr_array, start: Floats, error: float = 1e-13) -> Floats:
    """x = start + x @ moves: a policy's equation with its arrows turned round."""
    inflows = csr_array(moves.T)
    starts, sources = inflows.indptr.astype(np.uint32), inflows.indices.astype(np.uint32)
    chain = Chain(
        starts[:-1], starts[1:], frozen(sources), frozen(inflows.data), 1.0, True, len(sources)
    )
    ordering = flow_order(chain, likeliest_only=False) or natural_order(chain)
    given = np.append(start, 0)
    visits, converged = Krylov(len(start)).solve(
        chain, ordering, given, error * start.max(), Effort(300, 0.0)
    )
    return np.maximum((visits if converged else solve_sparse(chain, given))[:-1], 0)


def _stationary(moves: csr_array, leader: np.ndarray, recurrent: Flags) -> Floats:
    """Each state's share of its class: its visits between two visits to one state of the class."""
    # Counting from a state that is hardly ever visited would overflow, so a busy one is found.
    busy = _visits((1 - 1e-6) * moves, recurrent.astype(float), error=1e-3)
    by_class = np.lexsort((busy, leader))
    anchors = np.zeros(len(leader), np.bool_)
    anchors[by_class[np.append(np.diff(leader[by_class]) > 0, True)]] = True
    visits = _visits(moves @ _only(~anchors), anchors.astype(float))
    shares: Floats = visits / np.bincount(leader, visits)[leader]
    return shares
