"""What an agent knows once it has seen a history."""

import numpy as np

from bellmark.arrays import Floats, Integers, unsigned
from bellmark.bandits.history import History
from bellmark.bandits.linear import intercepts
from bellmark.bandits.live import Engine, replay
from bellmark.bandits.ridge import add_products, ridge_of
from bellmark.bandits.strategy import LARGEST, Knowledge
from bellmark.errors import ModelError
from bellmark.jit import kernel
from bellmark.threads import LARGEST_SHARE, spread

# The numbers in a block of rows: few enough for the cache, unless the arms then get too few each.
BLOCK_NUMBERS = 2**17
LEAST_ARM_ROWS = 256


def fitted(engine: Engine, shape: tuple[int, int, int], past: History) -> Knowledge:
    """The engine's own knowledge stays as it is, whatever happens here."""
    knowledge, (_, arms, features) = engine.grown(*shape), shape
    if engine.strategy.reads_features:
        products = _products(past, arms, features, intercepts(engine.strategy))
        for arm, rows in enumerate(np.bincount(past.arms, minlength=arms).tolist()):
            if rows:
                add_products(ridge_of(knowledge), arm, products[arm], rows)
        return knowledge
    live = engine.live._replace(mind=engine.strategy.mind(knowledge))
    stride = max(1, LARGEST_SHARE // (10 * arms))
    for start in range(0, len(past.rewards), stride):
        part = slice(start, start + stride)
        # A copy, since a read-only array would be compiled for anew.
        replay(live, engine.every_arm, past.rows[part], past.arms[part], past.rewards[part].copy())
    return knowledge


def _products(past: History, arms: int, features: int, ones: int) -> Floats:
    """[X y]'[X y] for each arm."""
    count, width = len(past.rewards), features + 1
    size = max(BLOCK_NUMBERS // width, min(LEAST_ARM_ROWS * arms, 32 * BLOCK_NUMBERS // width))

    def add_blocks(first: int, last: int) -> Floats:
        products, block = np.zeros((arms, width, width)), np.ones((min(size, last - first), width))
        columns = np.empty((features - ones, len(block)))
        for start in range(first, last, size):
            rows = slice(start, min(start + size, last))
            given = _features(past, rows, columns) if past.matrix is None else past.matrix[rows]
            counts = np.bincount(past.arms[rows], minlength=arms)
            ends = np.cumsum(counts) - counts
            if (bad := _sort_by_arm(given, past.arms[rows], past.rewards[rows], ends, block)) >= 0:
                row, feature = divmod(bad, features - ones)
                raise ModelError(
                    f"contexts[{start + row}, {feature}] is {given[row, feature]}, but must be a "
                    f"finite number, of at most {LARGEST:g}."
                )
            for arm in np.flatnonzero(counts).tolist():
                own = block[ends[arm] - counts[arm] : ends[arm]]
                products[arm] += own.T @ own
        return products

    # A piece for each thread: Ctrl-C is heard between blocks, and each piece has its own sums.
    first, *others = spread(add_blocks, count, min(count * width, LARGEST_SHARE))
    return sum(others, first)


def _features(past: History, rows: slice, columns: Floats) -> Floats:
    own = columns[:, : rows.stop - rows.start]
    if past.indicators:
        own[:] = 0
    for column, numbers in past.numbers.items():
        own[column] = numbers[rows]
    for indicator in past.indicators:
        own[indicator[rows], np.arange(own.shape[1])] = 1
    return own.T


@kernel
def _sort_by_arm(
    given: Floats, arms: Integers, rewards: Floats, ends: Integers, block: Floats
) -> int:
    """Each arm's rows go where `ends` points, and move it on. Gives an unusable entry, or -1."""
    features = given.shape[1]
    lead = unsigned(block.shape[1] - features - 1)
    for row in range(len(given)):
        arm = unsigned(arms[row])
        into, is_usable = block[unsigned(ends[arm])], True
        ends[arm] += 1
        for feature in range(unsigned(features)):
            number = into[lead + feature] = given[row, feature]
            is_usable &= abs(number) <= LARGEST
        into[-1] = rewards[row]
        if not is_usable:
            for feature in range(features):
                if not abs(given[row, feature]) <= LARGEST:
                    return int(row * features + feature)
    return -1
