"""Policy evaluation in little memory: sweeps in place, with Anderson's extrapolation.

One step of history removes one slow mode, such as the return to a first state.
"""

import numpy as np

from bellmark.arrays import Floats, unsigned
from bellmark.jit import kernel, summing_kernel
from bellmark.planning.chain import Chain


def solve_in_place(
    chain: Chain, rewards: Floats, goal: float, most: int
) -> tuple[Floats | None, int]:
    """The values x = rewards + discount * P x, unless `most` rounds are too few; and the rounds."""
    values, change = np.zeros(len(rewards)), np.zeros(len(rewards))
    last_values, last_change = np.zeros(len(rewards)), np.zeros(len(rewards))
    for done in range(1, most + 1):
        if (size := _sweep_up_and_down(chain, rewards, values, change)) <= goal / 2:
            return values, done
        # Only from the second round on is the change mostly the slow mode.
        _extrapolate(values, change, last_values, last_change, 1 / size if done > 2 else 0.0)
    return None, most


@kernel
def _sweep_up_and_down(chain: Chain, rewards: Floats, values: Floats, change: Floats) -> float:
    """Gives the largest change."""
    count, largest = len(chain.first), 0.0
    for place in range(2 * count):
        state = unsigned(place if place < count else 2 * count - 1 - place)
        future = staying = 0.0
        outcome = unsigned(chain.first[state])
        while outcome < chain.last[state]:
            successor, chance = chain.successor[outcome], chain.probability[outcome]
            future += chance * values[successor]
            staying += chance if successor == state else 0.0
            outcome += unsigned(1)
        step = rewards[state] + chain.discount * future - values[state]
        if staying:
            step /= 1 - chain.discount * staying
        values[state] += step
        change[state] = step if place < count else change[state] + step
        largest = max(largest, abs(step))
    return largest


@summing_kernel
def _extrapolate(
    values: Floats, change: Floats, last_values: Floats, last_change: Floats, scale: float
) -> None:
    """Mix the last two results so that their mixed change is least. A `scale` of 0 only records."""
    along = length = 0.0
    for state in range(len(values)):
        difference = scale * (change[state] - last_change[state])
        along, length = along + scale * change[state] * difference, length + difference**2
    weight = along / length if 0 < length < np.inf else 0.0
    for state in range(len(values)):
        value = values[state]
        values[state] = value - weight * (value - last_values[state])
        last_values[state], last_change[state] = value, change[state]
