"""Random numbers inside kernels.

A stream is an array of one word, stepped by SplitMix64 (Steele, Lea and Flood). Unlike NumPy's
generators it compiles to a few instructions, and is saved as it stands.
"""

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, Indices, signed, unsigned
from bellmark.jit import inlined, kernel

Stream = NDArray[np.uint64]


def new_stream(seed: np.random.SeedSequence) -> Stream:
    return seed.generate_state(1, np.uint64).astype(np.uint64)


@inlined
def uniform(stream: Stream) -> float:
    """From 0 up to, but not including, 1."""
    word = stream[0] = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inlined
def below(stream: Stream, count: int) -> int:
    return int(uniform(stream) * count)


@inlined
def by_weight(stream: Stream, weights: Floats, first: int, count: int) -> int:
    """A place among `count` weights that sum to 1. Never one whose weight is 0."""
    left, place = uniform(stream), 0
    for offset in range(count):
        weight = weights[unsigned(first + offset)]
        if weight > 0:
            place, left = offset, left - weight
            if left < 0:
                break
    return place


@inlined
def by_alias(stream: Stream, keep: Floats, alias: Indices, first: int, count: int) -> int:
    """An entry of a row that `fill_aliases` has prepared, as quickly for a long row as a short."""
    if count == 1:
        return unsigned(first)
    spot = uniform(stream) * count
    entry = unsigned(first + int(spot))
    other = unsigned(alias[entry])
    return entry if spot - int(spot) < keep[entry] else other


@kernel
def fill_aliases(
    start: int, stop: int, starts: Indices, chances: Floats, keep: Floats, alias: Indices
) -> None:
    """Walker's tables: each entry is kept with some chance, or else gives way to its alias."""
    for row in range(start, stop):
        first, last = signed(starts[row]), signed(starts[row + 1])
        for entry in range(first, last):
            keep[entry], alias[entry] = chances[entry] * (last - first), entry
        large = first
        for entry in range(first, last):
            small = entry
            # A large entry that turns small behind the scan is dealt with at once.
            while small <= entry and keep[small] < 1 and alias[small] == small:
                while large < last and keep[large] < 1:
                    large += 1
                if large == last:
                    break
                alias[small], keep[large] = large, keep[large] - (1 - keep[small])
                small = large
