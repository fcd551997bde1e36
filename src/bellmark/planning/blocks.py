"""Policy evaluation for a chain that falls into small strongly connected blocks, as in a maze.

Each block is swept until it settles, after all that it leads to, and while it is in the cache.
"""

import numpy as np

from bellmark.arrays import ROUNDING, Floats, signed, unsigned
from bellmark.jit import kernel
from bellmark.planning.chain import Chain
from bellmark.planning.undiscounted.graph import Blocks
from bellmark.threads import LARGEST_SHARE

MOST_STATES, MOST_SWEEPS = 10_000, 200


def solve_by_blocks(chain: Chain, blocks: Blocks, rewards: Floats, goal: float) -> Floats | None:
    """The values x = rewards + discount * P x, unless some block is too large or too slow."""
    if np.diff(blocks.starts).max() > min(MOST_STATES, len(blocks.order) // 10):
        return None
    values, block = np.zeros(len(rewards)), 0
    while 0 <= block < len(blocks.starts) - 1:
        block = _sweep_blocks(block, blocks, chain, rewards, values, goal / 2)
    return None if block < 0 else values


@kernel
def _sweep_blocks(
    first_block: int, blocks: Blocks, chain: Chain, rewards: Floats, values: Floats, goal: float
) -> int:
    """Gives the block to go on from, or -1 if one would not settle."""
    work = 0
    for block in range(first_block, len(blocks.starts) - 1):
        first, last = unsigned(blocks.starts[block]), unsigned(blocks.starts[block + 1])
        sweeps, moved = 0, True
        while moved:
            if sweeps == MOST_SWEEPS:
                return -1
            sweeps, moved = sweeps + 1, False
            for place in range(first, last):
                state, future, staying = blocks.order[place], 0.0, 0.0
                for outcome in range(unsigned(chain.first[state]), unsigned(chain.last[state])):
                    successor, chance = chain.successor[outcome], chain.probability[outcome]
                    future += 0.0 if successor == state else chance * values[successor]
                    staying += chance if successor == state else 0.0
                value = (rewards[state] + chain.discount * future) / (1 - chain.discount * staying)
                moved |= abs(value - values[state]) > goal + 8 * ROUNDING * abs(value)
                values[state] = value
                work += signed(chain.last[state]) - signed(chain.first[state])
            moved &= last - first > 1
        if work > LARGEST_SHARE:
            return block + 1
    return len(blocks.starts) - 1
