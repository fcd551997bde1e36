"""Seeded models that no choice in the solver was based on. Each is maximised.

Once one of them guides a change, move it to families.py and write another.
"""

from itertools import product

import numpy as np
import scipy.sparse as sp
from families import persistent_shocks, shuffled
from scipy.stats import poisson
from workloads import Model, from_successors


def reservoir(levels=200, climates=15, releases=40, discount=0.995):
    """Release water for a concave profit, under inflows that follow the climate."""
    wetness, chance = persistent_shocks(climates, 0.8)
    level, climate = np.divmod(np.arange(levels * climates), climates)
    released = np.minimum(np.arange(releases), level[:, None])
    inflow = np.round(12 * np.exp(0.35 * wetness)).astype(int)
    filled = np.minimum((level[:, None] - released)[:, :, None] + inflow, levels - 1)
    successors = filled * climates + np.arange(climates)
    profit = np.sqrt(released * (1 + level[:, None] / levels))
    return from_successors(successors, chance[climate][:, None], profit, discount)


def server(size=35, discount=0.998):
    """One server chooses among three queues: a slow walk in three dimensions."""
    length = np.array(list(product(range(size), repeat=3)))
    stride, here = size ** np.arange(3)[::-1], np.arange(size**3)[:, None]
    arrive = np.where(length < size - 1, here + stride, here)
    served = np.where(length > 0, here - stride, here)
    stay = np.broadcast_to(here, served.shape)
    successors = np.dstack([np.repeat(arrive[:, None], 3, 1), served, stay])
    rate = np.array([1.0, 0.8, 1.3])
    chance = np.column_stack([np.tile([0.3, 0.25, 0.35], (3, 1)), rate, 1.3 - rate]) / 2.2
    cost = np.repeat((length @ [1.0, 1.5, 0.7])[:, None] / size, 3, 1)
    return from_successors(successors, chance, -cost, discount)


def perishable(most=14, life=4, discount=0.99):
    """Stock by age, sold oldest first; what is left of the oldest is thrown away."""
    stock = np.array(list(product(range(most), repeat=life - 1)))
    demand = np.arange(25)
    chance = np.r_[poisson.pmf(demand[:-1], 6), poisson.sf(demand[-2], 6)]
    held = np.dstack([np.repeat(stock[:, None], most, 1), np.tile(range(most), (len(stock), 1))])
    left = np.clip(held.cumsum(2)[:, :, None] - demand[:, None], 0, held[:, :, None])
    sold = held.sum(2)[:, :, None] - left.sum(3)
    profit = (5 * sold - 2 * left[..., 0]) @ chance - 2 * np.arange(most)
    return from_successors(
        left[..., 1:] @ most ** np.arange(life - 1)[::-1], chance, profit, discount
    )


def seasons(stock=120, weeks=52, orders=30, discount=0.999):
    """Restock under a demand that follows the week of the year: every chain has period 52."""
    week, held = np.divmod(np.arange(weeks * stock), stock)
    demand = np.arange(24)
    chance = poisson.pmf(demand, 9 + 6 * np.sin(2 * np.pi * np.arange(weeks) / weeks)[:, None])
    chance = (chance / chance.sum(1, keepdims=True))[week, None]
    ready = np.minimum(held[:, None] + np.arange(orders), stock - 1)[:, :, None]
    left = np.maximum(ready - demand, 0)
    profit = (chance * (6 * (ready - left) - 0.1 * left)).sum(2)
    profit -= 3 * np.arange(orders) + 15 * (np.arange(orders) > 0)
    return from_successors(
        (week[:, None, None] + 1) % weeks * stock + left, chance, profit, discount
    )


def epidemic(people=2000, efforts=10, discount=0.9995):
    """Infections rise and fall one at a time, at a rate that costly effort holds down."""
    ill, effort = np.arange(people + 1)[:, None], np.linspace(0, 1, efforts)
    rise = 0.45 * (1 - 0.8 * effort) * (ill + 1) / people * (1 - ill / people)
    fall = np.broadcast_to(0.2 * ill / people, rise.shape)
    successors = np.repeat(np.clip(ill + np.array([1, -1, 0]), 0, people)[:, None], efforts, 1)
    chance = np.dstack([rise, fall, 1 - rise - fall])
    return from_successors(successors, chance, -(ill / people + 0.3 * effort**2), discount)


def clusters(states=20_000, groups=50, actions=5, discount=0.999, seed=0):
    """Random moves within a group of states, and a rare one to another group."""
    rng, size = np.random.default_rng(seed), states // groups
    successors = rng.integers(0, size, (states, actions, 8))
    successors += (np.arange(states) // size * size)[:, None, None]
    successors[:, :, -1] = rng.integers(0, states, (states, actions))
    chance = np.r_[np.full(7, 0.998 / 7), 0.002]
    rewards = rng.random((states, actions)) + np.repeat(rng.random(groups), size)[:, None]
    return from_successors(successors, chance, rewards, discount)


def harvest(levels=600, discount=0.95):
    """Choose how many fish to leave; they regrow with noise. Long rows, many of them equal."""
    size = np.arange(levels)
    grown = 1.6 * size / (1 + 0.9 * size / levels) + 1
    weight = np.exp(-0.5 * (np.log((size + 1) / grown[:, None]) / 0.05) ** 2)
    weight[weight < 1e-9] = 0
    stock, left = np.tril_indices(levels)
    P = sp.csr_matrix(weight / weight.sum(1, keepdims=True))[left]
    return Model(P, (stock - left) ** 0.7, np.r_[0, np.cumsum(size + 1)], discount)


FAMILIES = {
    "reservoir": reservoir,
    "server": server,
    "perishable": perishable,
    "shuffled-seasons": lambda: shuffled(seasons()),
    "epidemic": epidemic,
    "clusters": clusters,
    "harvest": harvest,
}
