"""Exact policy evaluation, by Gaussian elimination."""

import numpy as np
lazy import scipy.sparse
lazy import scipy.sparse.linalg

from bellmark.arrays import Floats, owners, select_rows, signed, unsigned
from bellmark.jit import kernel, summing_kernel
from bellmark.planning.chain import Chain

# Each step ends with this chance at least, so a policy that never ends has a huge cost, not none.
LEAK = 1e-30


class Band:
    """Elimination inside the band around the diagonal that holds a chain's transitions.

    Pivots are sums of what leaves a state, never differences (Grassmann, Taksar and Heyman), so
    small values keep their digits and a discount near 1 does no harm.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        below, self.width = measure_band(chain)
        count = len(chain.first)
        # In entries read: the inner loop does about five multiplications in that time.
        self.work = below * (2 + self.width // 8) + count * self.width + chain.entries
        self.entries = count * self.width

    def solve(self, rewards: Floats) -> Floats:
        """The values x = rewards + discount * P x."""
        count = len(self.chain.first)
        values = rewards.copy()
        eliminate(
            self.chain, self.width, np.empty((count, self.width + 1)), np.zeros(count), values
        )
        return values


@kernel
def measure_band(chain: Chain) -> tuple[int, int]:
    """The entries under the diagonal once all are filled in, and the furthest reach above it."""
    count, below, width = len(chain.first), 0, 0
    for state in range(count):
        lowest = highest = np.uint32(state)
        for outcome in range(unsigned(chain.first[state]), unsigned(chain.last[state])):
            successor = chain.successor[outcome]
            lowest = min(lowest, successor)
            highest = max(highest, successor if successor < count else lowest)
        below, width = below + state - signed(lowest), max(width, signed(highest) - state)
    return below, width


@summing_kernel
def eliminate(chain: Chain, width: int, upper: Floats, row: Floats, values: Floats) -> None:
    """`upper[s]` ends as the chance that s leads to s + 1, s + 2, ... before any other later state.

    Its entry 0 is the chance of reaching none of them. `row` is all zeros, before and after.
    """
    count = len(chain.first)
    for state in range(count):
        leak = 1 - chain.discount + LEAK if chain.last[state] > chain.first[state] else 1.0
        lowest = state
        for outcome in range(chain.first[state], chain.last[state]):
            successor = signed(chain.successor[outcome])
            if successor == count:
                leak += chain.discount * chain.probability[outcome]
            else:
                row[successor] += chain.discount * chain.probability[outcome]
                lowest = min(lowest, successor)
        for earlier in range(lowest, state):
            weight, row[earlier] = row[earlier], 0.0
            if weight != 0:
                leak += weight * upper[earlier, 0]
                values[state] += weight * values[earlier]
                for step in range(unsigned(1), unsigned(min(width + 1, count - earlier))):
                    row[unsigned(earlier) + step] += weight * upper[earlier, step]
        pivot, row[state] = leak, 0.0
        for step in range(1, min(width + 1, count - state)):
            pivot += row[state + step]
        upper[state, 0], values[state] = leak / pivot, values[state] / pivot
        for step in range(1, min(width + 1, count - state)):
            upper[state, step], row[state + step] = row[state + step] * (1 / pivot), 0.0
    for state in range(count - 1, -1, -1):
        total = values[state]
        for step in range(1, min(width + 1, count - state)):
            total += upper[state, step] * values[state + step]
        values[state] = total


def solve_sparse(chain: Chain, rewards: Floats) -> Floats:
    """The last resort, for any shape of chain: SciPy's SuperLU."""

    size = len(rewards)
    spans = np.stack([chain.first, chain.last], axis=1).ravel().astype(np.int64)
    starts, outcomes = select_rows(spans, np.arange(0, len(spans), 2))
    moves = scipy.sparse.csc_array(
        (chain.probability[outcomes], (owners(starts), chain.successor[outcomes])), (size, size)
    )
    matrix = scipy.sparse.eye_array(size, format="csc") - chain.discount * moves
    # The matrix is diagonally dominant, and pivoting would mix large values into small ones.
    return np.asarray(scipy.sparse.linalg.splu(matrix, diag_pivot_thresh=0).solve(rewards))
