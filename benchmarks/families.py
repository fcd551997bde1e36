"""Seeded models of shapes that workloads.py lacks. Each is maximised."""

from itertools import product

import numpy as np
import scipy.sparse as sp
from scipy.stats import binom, norm
from workloads import Model, from_successors, grid, queue


def persistent_shocks(count, persistence):
    """Tauchen's chain for an autoregression: its standardised levels and transition matrix."""
    level = np.linspace(-2.5, 2.5, count)
    edges = np.r_[-np.inf, (level[1:] + level[:-1]) / 2, np.inf]
    spread = np.sqrt(1 - persistence**2)
    chance = np.diff(norm.cdf((edges - persistence * level[:, None]) / spread))
    return level, chance / chance.sum(1, keepdims=True)


def feasible(consumption, distributions, choice_row, discount):
    """Log utility where consumption[state, choice] is positive."""
    state, choice = np.nonzero(consumption > 0)
    first = np.r_[0, np.cumsum(np.bincount(state))]
    P = sp.csr_matrix(distributions)[choice_row(state, choice)]
    return Model(P, np.log(consumption[state, choice]), first, discount)


def savings(assets=400, incomes=7, discount=0.97):
    """Choose next period's assets under a persistent income: hundreds of actions a state."""
    level, chance = persistent_shocks(incomes, 0.9)
    wealth = np.linspace(0, 25, assets)
    cash = (1.025 * wealth[:, None] + np.exp(0.3 * level)).ravel()
    return feasible(
        cash[:, None] - wealth,
        sp.kron(sp.eye(assets), chance),
        lambda state, choice: choice * incomes + state % incomes,
        discount,
    )


def growth(levels=1500, discount=0.98):
    """The deterministic growth model: a thousand actions a state, one outcome each."""
    capital = np.linspace(0.5, 12, levels)
    output = capital**0.35 + 0.92 * capital
    return feasible(output[:, None] - capital, sp.eye(levels), lambda _, choice: choice, discount)


def replacement(parts=5, levels=6, discount=0.99, seed=0):
    """Replace any of a machine's parts, which wear independently, at a shared set-up cost."""
    rng = np.random.default_rng(seed)
    wear = np.array(list(product(range(levels), repeat=parts)))
    subsets = np.array(list(product((0, 1), repeat=parts)))
    after = wear[:, None] * (1 - subsets)
    worn = np.minimum(after[:, :, None] + subsets, levels - 1)
    rate = rng.uniform(0.05, 0.3, parts)
    cost = subsets @ rng.uniform(2, 6, parts) + 8 * subsets.any(1)
    cost = cost + 0.1 * (after**2).sum(2) + 20 * (after == levels - 1).any(2)
    chance = np.where(subsets, rate, 1 - rate).prod(1)
    return from_successors(worn @ levels ** np.arange(parts)[::-1], chance, -cost, discount)


def shuffled(model, seed=0):
    """The same model with its states numbered at random."""
    order = np.random.default_rng(seed).permutation(len(model.first) - 1)
    counts = np.diff(model.first)[order]
    first = np.r_[0, np.cumsum(counts)]
    rows = np.repeat(model.first[order] - first[:-1], counts) + np.arange(first[-1])
    return Model(model.P[rows][:, order].sorted_indices(), model.r[rows], first, model.discount)


def engine(miles=5000, discount=0.99999):
    """Rust's bus engine, with a discount near 1: run it further, or fit a new one."""
    driven = np.arange(5)
    onward = np.minimum(np.arange(miles)[:, None] + driven, miles - 1)
    successors = np.stack([onward, np.broadcast_to(driven, onward.shape)], 1)
    cost = np.stack([0.05 * np.arange(miles) / miles, np.full(miles, 10.0)], 1)
    return from_successors(successors, [0.1, 0.3, 0.35, 0.2, 0.05], -cost, discount)


def patrol(side=150, discount=0.999):
    """A slippery maze that never ends: the goal pays, and sends the walker back to the start."""
    maze = grid(side)
    P, r = maze.P.tolil(), np.zeros_like(maze.r)
    P[-4:], r[-4:] = 0, 100
    P[-4:, 0] = 1
    return Model(P.tocsr(), r, maze.first, discount)


def routes(states=100_000, actions=4, discount=0.999, seed=0):
    """A random deterministic graph: every policy ends in cycles."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(0, states, (states, actions, 1))
    return from_successors(successors, 1.0, rng.random((states, actions)), discount)


def job_search(wages=1000, discount=0.995):
    """McCall's model with persistent offers: take a wage for good, or wait. Dense and absorbing."""
    level, chance = persistent_shocks(wages, 0.9)
    P = np.zeros((2 * wages + 1, wages + 1))
    P[1::2, :wages], P[::2, wages] = chance, 1
    r = np.zeros(2 * wages + 1)
    r[:-1:2], r[1::2] = np.exp(0.4 * level) / (1 - discount), 0.6
    return Model(sp.csr_matrix(P), r, np.r_[0 : 2 * wages + 1 : 2, 2 * wages + 1], discount)


def pricing(seats=150, days=200, prices=20, discount=0.9999):
    """Price seats day by day until departure: no state is ever visited twice."""
    day, left = np.divmod(np.arange(seats * days), seats)
    price, buyers = np.linspace(0.5, 3, prices), np.arange(6)
    chance = binom.pmf(buyers, 5, np.exp(-price)[:, None])
    sold = np.minimum(buyers, left[:, None]) * (day > 0)[:, None]
    successors = np.where(day[:, None] > 0, (day[:, None] - 1) * seats + left[:, None] - sold, 0)
    successors = np.repeat(successors[:, None], prices, 1)
    return from_successors(successors, chance, price * (sold @ chance.T), discount)


FAMILIES = {
    "savings": savings,
    "growth": growth,
    "replacement": replacement,
    "shuffled-grid": lambda: shuffled(grid(300, seed=1)),
    "shuffled-queue": lambda: shuffled(queue(150)),
    "engine": engine,
    "patient-queue": lambda: queue(100, discount=0.99999),
    "patrol": patrol,
    "routes": routes,
    "job-search": job_search,
    "shuffled-pricing": lambda: shuffled(pricing()),
}
