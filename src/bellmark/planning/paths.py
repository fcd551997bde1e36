"""Exact evaluation where each state has one successor: every path ends, or runs into a cycle."""

import math

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, Indices, signed
from bellmark.jit import kernel
from bellmark.planning.chain import Chain

_UNSEEN, _ON_PATH, _VALUED = 0, 1, 2


def solve_paths(chain: Chain, rewards: Floats) -> Floats:
    """The values x = rewards + discount * P x."""
    count, values = len(chain.first), rewards.copy()
    following, path = np.empty((2, count), np.uint32)
    _follow(chain, following, path, np.zeros(count + 1, np.uint8), values)
    return values


@kernel
def _follow(
    chain: Chain, following: Indices, path: Indices, status: NDArray[np.uint8], values: Floats
) -> None:
    count, discount = len(following), chain.discount
    status[count] = _VALUED
    for state in range(count):
        acts = chain.last[state] > chain.first[state]
        following[state] = chain.successor[chain.first[state]] if acts else count
    for origin in range(count):
        state, length = origin, 0
        while status[state] == _UNSEEN:
            status[state], path[length] = _ON_PATH, state
            state, length = signed(following[state]), length + 1
        later = values[state]
        if status[state] == _ON_PATH:
            one_lap, steps = values[path[length - 1]], 1
            while path[length - steps] != state:
                steps += 1
                one_lap = values[path[length - steps]] + discount * one_lap
            later = one_lap / -math.expm1(steps * math.log(discount))
        for place in range(length - 1, -1, -1):
            values[path[place]] = later = values[path[place]] + discount * later
            status[path[place]] = _VALUED
