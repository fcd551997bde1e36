"""A ridge regression for each arm, kept as a factorisation so that its errors do not build up.

With X an arm's contexts, ridge I + X'X = U'DU for a unit upper triangle U, and its weights are
U^-1 targets. A row joins by rotations without square roots (Gentleman, 1973), which never subtract
from D. The updates of an inverse do subtract, and lose digits where features differ much in size.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.lapack import dtpqrt

from bellmark.arrays import Floats, unsigned
from bellmark.bandits.mind import Desk, Offer
from bellmark.bandits.strategy import Knowledge
from bellmark.jit import inlined

# An arm's fit: its rewards, and the least value of its penalised sum of squares.
ROWS, RESIDUE = range(2)


class Ridge(NamedTuple):
    # U, with D on its diagonal.
    factors: Floats
    targets: Floats
    fits: Floats


def blank_ridge(rows: int, arms: int, features: int, ridge: float) -> Knowledge:
    return {
        "factors": np.tile(ridge * np.eye(features), (rows, arms, 1, 1)),
        "targets": np.zeros((rows, arms, features)),
        "fits": np.zeros((rows, arms, 2)),
    }


def ridge_of(knowledge: Knowledge) -> Ridge:
    return Ridge(*(knowledge[name] for name in Ridge._fields))


@inlined
def predict(ridge: Ridge, row: int, offer: Offer, desk: Desk) -> None:
    """Each place's mean as its centre, and sqrt(x' (ridge I + X'X)^-1 x) as its spread."""
    size = len(desk.features)
    for place in range(offer.offer_size()):
        arm, left = offer.arm_at(place), desk.copies[place]
        factor, targets = ridge.factors[row, arm], ridge.targets[row, arm]
        for i in range(size):
            left[i] = desk.features[i]
        _substitute(factor, left)
        mean = variance = 0.0
        for i in range(size):
            mean += left[i] * targets[i]
            variance += left[i] * left[i] / factor[i, i]
        desk.centres[place], desk.spreads[place] = mean, math.sqrt(variance)


@inlined
def _substitute(factor: Floats, left: Floats) -> None:
    """Solve U'y = left in place, four rows at a time: most of the time goes on loads and stores."""
    size = len(left)
    for i in range(size % 4):
        part = left[i]
        for j in range(unsigned(i + 1), unsigned(size)):
            left[j] -= part * factor[i, j]
    for first in range(size % 4, size, 4):
        g, h, i, k = unsigned(first), unsigned(first + 1), unsigned(first + 2), unsigned(first + 3)
        a = left[g]
        b = left[h] = left[h] - a * factor[g, h]
        c = left[i] = left[i] - a * factor[g, i] - b * factor[h, i]
        d = left[k] = left[k] - a * factor[g, k] - b * factor[h, k] - c * factor[i, k]
        for j in range(unsigned(first + 4), unsigned(size)):
            left[j] -= (a * factor[g, j] + b * factor[h, j]) + (c * factor[i, j] + d * factor[k, j])


@inlined
def _substitute_back(factor: Floats, right: Floats) -> None:
    """Solve Uy = right in place."""
    for i in range(len(right) - 1, -1, -1):
        rest = right[i]
        for j in range(unsigned(i + 1), unsigned(len(right))):
            rest -= factor[i, j] * right[j]
        right[i] = rest


@inlined
def allow_for_shrinkage(
    ridge: Ridge, row: int, offer: Offer, desk: Desk, penalty: float, room: Floats
) -> None:
    """After `predict`, turn each spread into the standard deviation of the prediction's error.

    The usual width takes the weights to be no larger than the noise over sqrt(penalty). Larger
    ones, as where all rewards are near 100, are shrunk by more than it admits, and an arm that is
    undervalued so would never be tried again. A weight's size is judged from all the arms' fits.
    """
    noise, weights, excess = noise_of(ridge, row), room[0], room[1]
    size, tried = len(weights), 0
    for i in range(size):
        excess[i] = 0
    for arm in range(ridge.fits.shape[1]):
        tried += ridge.fits[row, arm, ROWS] > 0
        for i in range(size):
            weights[i] = ridge.targets[row, arm, i]
        _substitute_back(ridge.factors[row, arm], weights)
        for i in range(size):
            excess[i] += weights[i] ** 2
    for i in range(size):
        excess[i] = penalty * max(penalty * excess[i] / max(tried, 1) - noise**2, 0.0)
    for place in range(offer.offer_size()):
        factor, left = ridge.factors[row, offer.arm_at(place)], desk.copies[place]
        for i in range(size):
            left[i] /= factor[i, i]
        _substitute_back(factor, left)
        variance = (noise * desk.spreads[place]) ** 2
        for i in range(size):
            variance += excess[i] * left[i] ** 2
        desk.spreads[place] = math.sqrt(variance)


@inlined
def add_row(ridge: Ridge, row: int, arm: int, desk: Desk, reward: float) -> None:
    factor, targets, left = ridge.factors[row, arm], ridge.targets[row, arm], desk.copies[0]
    size, weight = len(left), 1.0
    for i in range(size):
        left[i] = desk.features[i]
    for i in range(size):
        part = left[i]
        if part != 0:
            scale = factor[i, i] + weight * part * part
            keep, take = factor[i, i] / scale, weight * part / scale
            factor[i, i], weight = scale, weight * keep
            for j in range(unsigned(i + 1), unsigned(size)):
                entry, new = factor[i, j], left[j]
                factor[i, j], left[j] = keep * entry + take * new, new - part * entry
            targets[i], reward = keep * targets[i] + take * reward, reward - part * targets[i]
    ridge.fits[row, arm, ROWS] += 1
    ridge.fits[row, arm, RESIDUE] += weight * reward * reward


@inlined
def noise_of(ridge: Ridge, row: int) -> float:
    """The standard deviation of a reward, pooled over the arms."""
    rows = residue = 0.0
    for arm in range(ridge.fits.shape[1]):
        rows, residue = rows + ridge.fits[row, arm, ROWS], residue + ridge.fits[row, arm, RESIDUE]
    return math.sqrt(residue / max(rows, 1.0))


def _square_root(products: Floats) -> Floats:
    """Rows that have these products."""
    try:
        return np.linalg.cholesky(products, upper=True)
    except np.linalg.LinAlgError:
        # Some columns depend on others, as a category's do on the intercept.
        sizes = np.sqrt(np.diag(products))
        divisors = np.where(sizes, sizes, 1)
        strengths, directions = np.linalg.eigh(products / np.outer(divisors, divisors))
        rows: Floats = np.sqrt(np.maximum(strengths, 0))[:, None] * directions.T * sizes
        return rows


def add_products(ridge: Ridge, arm: int, products: Floats, rows: int) -> None:
    """Many rows at once, given [X y]'[X y]."""
    new = _square_root(products)
    factor, targets, fit = ridge.factors[0, arm], ridge.targets[0, arm], ridge.fits[0, arm]
    old = np.zeros(products.shape, order="F")
    old[:-1, :-1], old[:-1, -1] = factor, targets
    np.fill_diagonal(old[:-1], 1)
    old[:-1] *= np.sqrt(np.diag(factor))[:, None]
    # The QR factorisation of a triangle with rows below it.
    root, *_ = dtpqrt(0, min(8, len(old)), old, new, overwrite_a=True)
    diagonal = np.diag(root)[:-1]
    unit = root[:-1] / diagonal[:, None]
    factor[:], targets[:] = unit[:, :-1], unit[:, -1]
    np.fill_diagonal(factor, diagonal**2)
    fit += rows, root[-1, -1] ** 2
