"""Where a policy spends its time, from the model's start. These numbers are not certified."""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from bellmark.arrays import ROUNDING, Flags, Floats, frozen, owners
from bellmark.errors import BellmarkError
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

MOST_ELIMINATED_STATES = 4_000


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
        return _in_proportion(
            _visits(moves.discounted(criterion.discount), mdp.start) * ~mdp.terminal
        )

    over = mdp.terminal if isinstance(criterion, Average) else mdp.ended | result.goals
    usable = ~over[owners(problem.first_pair)]
    classes = end_components(problem, usable, strong_components(problem, usable))
    recurrent = classes.members(problem)
    arrivals = _visits(moves.out_of(~recurrent & ~over), mdp.start)
    shares: Floats = (
        1.0 * np.bincount(classes.leader, arrivals, len(over))[classes.leader] * recurrent
    )
    if shares.any():
        shares = shares * _stationary(moves.out_of(recurrent), classes.leader, recurrent)
    visits = np.where(shares > 0, np.inf, arrivals * ~over)
    if isinstance(criterion, Average):
        return Occupancy(visits, np.where(over, arrivals, shares))
    return Occupancy(visits, shares / shares.sum()) if shares.any() else _in_proportion(visits)


def _in_proportion(visits: Floats) -> Occupancy:
    return Occupancy(visits, visits / (visits.sum() or 1.0))


class _Moves(NamedTuple):
    matrix: csr_array
    # What each row lacks of 1. It is carried along, because to subtract would lose a small one.
    leak: Floats

    def discounted(self, discount: float) -> _Moves:
        return _Moves(discount * self.matrix, 1 - discount + discount * self.leak)

    def out_of(self, states: Flags) -> _Moves:
        return _Moves(diags_array(1.0 * states) @ self.matrix, np.where(states, self.leak, 1))

    def short_of(self, states: Flags) -> _Moves:
        return _Moves(self.matrix @ diags_array(1.0 * ~states), self.leak + self.matrix @ states)


def _moves(problem: Problem) -> _Moves:
    count = problem.state_count
    starts = problem.first_outcome[problem.first_pair]
    moves = csr_array((problem.probability, problem.successor, starts), (count, count + 1))
    ending = moves @ (np.arange(count + 1) == count)
    return _Moves(moves[:, :count], np.where(np.diff(starts), ending, 1))


def _over_horizon(policy: Policy, horizon: Horizon) -> Floats:
    chances, visits, moves = policy.mdp.start, np.zeros(len(policy)), None
    for step in range(horizon.steps):
        visits += chances
        if moves is None or policy.steps > 1:
            moves = _moves(policy_problem(policy.at(step), 1.0))
        chances = horizon.discount * (chances @ moves.matrix)
    return visits


def _visits(moves: _Moves, start: Floats) -> Floats:
    """x = start + x @ moves."""
    visits = _rough_visits(moves.matrix, start, 1e-13)
    # All that starts must leak out, and each step on the way costs a rounding.
    miss = abs(float(visits @ moves.leak / start.sum()) - 1)
    if moves.leak.min() < 1e-6:
        from_all = _rough_visits(moves.matrix, np.ones(len(start)), 1e-6) / len(start)
        miss = max(miss, ROUNDING * from_all.sum(), abs(float(from_all @ moves.leak) - 1) - 1e-3)
    if not miss < 1e-9 and len(start) <= MOST_ELIMINATED_STATES:
        return _eliminate(moves.matrix.toarray(), moves.leak.copy(), start.copy())
    if not miss < 1e-3:
        raise BellmarkError("Runs take too long here for their shares of time to be found.")
    return visits


def _eliminate(moves: Floats, leak: Floats, visits: Floats) -> Floats:
    """Without subtracting (Grassmann, Taksar and Heyman), so the length of a run does no harm."""
    leaving = np.empty(len(leak))
    for state in range(len(leak)):
        into, onward = (
            state + 1 + np.flatnonzero(line[state + 1 :])
            for line in (moves[:, state], moves[state])
        )
        leaving[state] = leak[state] + moves[state, onward].sum()
        shares = moves[state, onward] / leaving[state]
        visits[onward] += visits[state] * shares
        leak[into] += moves[into, state] * (leak[state] / leaving[state])
        moves[np.ix_(into, onward)] += np.outer(moves[into, state], shares)
    for state in reversed(range(len(leak))):
        visits[state] += visits[state + 1 :] @ moves[state + 1 :, state]
        visits[state] /= leaving[state]
    return visits


def _rough_visits(moves: csr_array, start: Floats, error: float) -> Floats:
    """A policy's equation with its arrows turned round."""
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
    if not converged:
        # A matrix that is singular but for rounding is refused, and the caller sees the miss.
        with contextlib.suppress(RuntimeError):
            visits = solve_sparse(chain, given)
    return np.nan_to_num(np.maximum(visits[:-1], 0), posinf=0)


def _stationary(moves: _Moves, leader: np.ndarray, recurrent: Flags) -> Floats:
    """Each state's share of its class: its visits between two visits to one state of the class."""
    # Counting from a state that is hardly ever visited would overflow, so a busy one is found.
    busy = _rough_visits((1 - 1e-6) * moves.matrix, recurrent.astype(float), 1e-3)
    by_class = np.lexsort((busy, leader))
    anchors = np.zeros(len(leader), np.bool_)
    anchors[by_class[np.append(np.diff(leader[by_class]) > 0, True)]] = True
    visits = _visits(moves.short_of(anchors), anchors.astype(float))
    shares: Floats = visits / np.bincount(leader, visits)[leader]
    return shares
