"""Policy evaluation for chains that mix slowly: BiCGStab (van der Vorst), preconditioned.

Write the matrix as D - L - U. The preconditioner is an incomplete factorisation that changes only
the diagonal, so by Eisenstat's rearrangement applying it and the matrix together costs one sweep.

In a team, each member factors its own rows. Moves to borrowed states are stored with L, and their
part of the product is swapped between the two triangular solves.
"""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices, unsigned
from bellmark.jit import inlined, kernel, summing_kernel
from bellmark.planning.chain import Chain
from bellmark.planning.link import NO_LINK, Link, lend, linked, over_team
from bellmark.planning.ordering import Ordering
from bellmark.planning.problem import expectation, prefetch_row
from bellmark.planning.team import ALONE, Team
from bellmark.threads import LARGEST_SHARE


class Effort(NamedTuple):
    most_iterations: int
    # The share of the dropped fill that goes back on the diagonal. Some helps with smooth errors.
    relaxation: float


class Factors(NamedTuple):
    """The matrix in the order of elimination, each row divided by its pivot.

    Entries under the diagonal are stored from the front, and those above it from the back, so that
    both triangular solves read memory in order.
    """

    lower: Indices
    upper: Indices
    column: Indices
    weight: Floats
    # The matrix's own diagonal, less the 2 that the two triangular factors count.
    diagonal: Floats


class Vectors(NamedTuple):
    solution: Floats
    residual: Floats
    shadow: Floats
    direction: Floats
    direction_image: Floats
    residual_image: Floats
    scratch: Floats


class Krylov:
    """Solves x = rewards + discount * P x for one chain after another, in the same memory."""

    def __init__(self, count: int, team: Team = ALONE) -> None:
        self.team = team
        self._memory = np.zeros((len(Vectors._fields), count + 1 + team.borrowed))
        self._vectors = Vectors(*self._memory[:, :count])
        if team.borrowed:
            # These two are read at the borrowed states as well.
            whole = Vectors(*self._memory)
            self._vectors = self._vectors._replace(residual=whole.residual, scratch=whole.scratch)
        lower, upper = np.empty((2, count + 1), np.uint32)
        self._factors = Factors(lower, upper, np.empty(0, np.uint32), np.empty(0), np.empty(count))
        self.iterations = 0

    def solve(
        self, chain: Chain, ordering: Ordering, rewards: Floats, goal: float, effort: Effort
    ) -> tuple[Floats, bool]:
        """The values, and whether the residual came within `goal`."""
        most, relaxation = effort
        if len(self._factors.column) < chain.entries:
            room = chain.entries + chain.entries // 16
            self._factors = self._factors._replace(
                column=np.empty(room, np.uint32), weight=np.empty(room)
            )
        factors, vectors, order = self._factors, self._vectors, ordering.order
        team, rank, count = self.team, ordering.rank, len(order)
        if team.is_split:
            rank = np.append(rank, np.arange(count + 1, self._memory.shape[1], dtype=np.uint32))
            vectors.scratch[count:] = 0
        # Inner products square the rewards, which could overflow or vanish.
        own_scale = _factor(chain, order, rank, rewards, factors, vectors, relaxation)
        if (scale := team.most(own_scale)) != own_scale:
            vectors.residual[:count] *= own_scale / scale
        goal = goal / scale / 2
        # The last inner product, the two step sizes, and the residual's size.
        scalars = np.array([0.0, 1.0, 1.0, np.inf])
        batch = max(1, LARGEST_SHARE // (4 * chain.work))
        self.iterations = 0
        while self.iterations < most and scalars[3] > goal:
            allowed = min(batch, most - self.iterations)
            self.iterations += self._advance(rank, scalars, allowed, goal)
        # The next solve overwrites these values.
        values = self._memory[Vectors._fields.index("residual"), : count + 1]
        _finish(factors, vectors, order, scale, values)
        return values, bool(scalars[3] <= goal)

    def _advance(self, rank: Indices, scalars: Floats, most: int, goal: float) -> int:
        team, factors, vectors = self.team, self._factors, self._vectors
        if not team.is_split:
            return _iterate(factors, vectors, scalars, most, goal, NO_LINK)
        with linked(team, rank[team.lent], vectors.scratch[len(vectors.solution) + 1 :]) as link:
            return _iterate(factors, vectors, scalars, most, goal, link)


@kernel
def _factor(
    chain: Chain,
    order: Indices,
    rank: Indices,
    rewards: Floats,
    factors: Factors,
    vectors: Vectors,
    relaxation: float,
) -> float:
    """Fill the factors and the preconditioned residual, and return what that was divided by."""
    count, upward, residual = len(order), vectors.scratch, vectors.residual
    columns, weights, one = factors.column, factors.weight, unsigned(1)
    front, back, scale = unsigned(0), unsigned(len(columns)), 1e-305
    factors.lower[0], factors.upper[0] = front, back
    for row in range(count):
        coming = order[min(row + 8, count - 1)]
        prefetch_row(chain.successor, chain.probability, chain.first[coming])
        state, row_front, row_back = order[row], front, back
        staying = above = 0.0
        outcome, last = unsigned(chain.first[state]), unsigned(chain.last[state])
        while outcome < last:
            column, chance = rank[chain.successor[outcome]], chain.probability[outcome]
            if column < row or column > count:
                columns[front], weights[front], front = column, chance, front + one
            elif column == row:
                staying += chance
            elif column < count:
                back, above = back - one, above + chance
                columns[back], weights[back] = column, chance
            outcome += one
        diagonal, discount = 1 - chain.discount * staying, chain.discount
        fill = expectation(columns, weights, row_front, front, upward) if relaxation else 0.0
        inverse = 1 / (diagonal - relaxation * discount * fill)
        earlier = expectation(columns, weights, row_front, front, residual)
        residual[row] = (rewards[state] + discount * earlier) * inverse
        for entry in range(row_front, front):
            weights[entry] *= discount * inverse
        # Written backwards, they are turned round as they are scaled.
        low, high = back, row_back
        while low < high:
            high -= one
            columns[low], columns[high] = columns[high], columns[low]
            weights[low], weights[high] = (
                discount * inverse * weights[high],
                discount * inverse * weights[low],
            )
            low += one
        factors.lower[row + 1], factors.upper[row + 1] = front, back
        factors.diagonal[row], upward[row] = diagonal * inverse - 2, discount * above * inverse
        scale = max(scale, abs(residual[row]))
    for row in range(count):
        residual[row] /= scale
        vectors.solution[row] = 0.0
    return scale


@inlined
def _solve_upper(factors: Factors, source: Floats, target: Floats) -> None:
    row = unsigned(len(factors.diagonal))
    while row > 0:
        first = unsigned(factors.upper[row])
        row -= unsigned(1)
        last = unsigned(factors.upper[row])
        target[row] = source[row] + expectation(factors.column, factors.weight, first, last, target)


@kernel
def _apply(factors: Factors, source: Floats, image: Floats, scratch: Floats, link: Link) -> None:
    """Multiply by the preconditioned matrix."""
    _solve_upper(factors, source, image)
    lend(link, image, -1.0)
    for row in range(unsigned(len(image))):
        first, last = unsigned(factors.lower[row]), unsigned(factors.lower[row + unsigned(1)])
        earlier = expectation(factors.column, factors.weight, first, last, scratch)
        scratch[row] = value = source[row] + factors.diagonal[row] * image[row] + earlier
        image[row] += value


@summing_kernel
def _iterate(
    factors: Factors, vectors: Vectors, scalars: Floats, most: int, goal: float, link: Link
) -> int:
    solution, residual, shadow, direction, direction_image, residual_image, scratch = vectors
    rows = range(len(solution))
    product, first_step, second_step = scalars[0], scalars[1], scalars[2]
    for done in range(1, most + 1):
        previous, product = product, _dot(shadow, residual, link) if product else 0.0
        turn = product / previous * first_step / second_step
        if product and abs(turn) < np.inf:
            for row in rows:
                direction[row] = residual[row] + turn * (
                    direction[row] - second_step * direction_image[row]
                )
        else:
            # The first iteration, or a restart after a breakdown.
            for row in rows:
                shadow[row] = direction[row] = residual[row]
            product = _dot(shadow, residual, link)
        _apply(factors, direction, direction_image, scratch, link)
        first_step = _ratio(product, _dot(shadow, direction_image, link))
        for row in rows:
            residual[row] -= first_step * direction_image[row]
        _apply(factors, residual, residual_image, scratch, link)
        second_step = _ratio(
            _dot(residual_image, residual, link), _dot(residual_image, residual_image, link)
        )
        outside = 0
        for row in rows:
            solution[row] += first_step * direction[row] + second_step * residual[row]
            residual[row] -= second_step * residual_image[row]
            outside += not abs(residual[row]) <= goal
        if not over_team(link, float(outside)):
            scalars[3] = 0.0
            return done
    scalars[0], scalars[1], scalars[2] = product, first_step, second_step
    return most


@inlined
def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


@summing_kernel
def _dot(left: Floats, right: Floats, link: Link) -> float:
    total = 0.0
    for row in range(len(left)):
        total += left[row] * right[row]
    return over_team(link, total)


@kernel
def _finish(
    factors: Factors, vectors: Vectors, order: Indices, scale: float, values: Floats
) -> None:
    _solve_upper(factors, vectors.solution, vectors.scratch)
    for row in range(len(order)):
        values[order[row]] = scale * vectors.scratch[row]
