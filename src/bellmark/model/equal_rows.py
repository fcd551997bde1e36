"""Find the pairs that have the same successors and probabilities.

In inventory and savings models thousands of pairs lead to the same few distributions, and a
solver then needs each expectation only once.
"""

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Indices, frozen, signed
from bellmark.jit import inlined, kernel
from bellmark.model.mdp import EqualRows, Rows
from bellmark.threads import spread

# A smaller model is solved before the search would have paid.
FEWEST_TRANSITIONS = 20_000
# Sharing pays when at most this share of the rows is distinct.
MOST_DISTINCT = 1 / 3


def find_equal_rows(rows: Rows) -> EqualRows | None:
    """Group equal rows, unless too few are equal to gain by it."""
    pair_count, transition_count = len(rows.first_outcome) - 1, len(rows.successor)
    # Looking up a row of one or two outcomes costs as much as computing it.
    if transition_count < max(FEWEST_TRANSITIONS, 2 * pair_count):
        return None
    most_groups = int(pair_count * MOST_DISTINCT)
    estimate = _estimate_distinct(rows)
    if estimate > most_groups:
        return None
    group = np.empty(pair_count, np.uint32)
    for capacity in min(4 * estimate, most_groups), most_groups:
        pieces = spread(_group_piece, pair_count, transition_count, rows, group, capacity)
        if all(len(found) <= capacity for _, _, found in pieces):
            return _merge(rows, group, pieces)
    return None


def _estimate_distinct(rows: Rows) -> int:
    """Chao's estimate of the number of distinct rows, from those seen once and twice."""
    pair_count = len(rows.first_outcome) - 1
    size = min(pair_count, int(6 * pair_count**0.5))
    sample = np.random.default_rng(0).choice(pair_count, size, replace=False, shuffle=False)
    group = np.empty(size, np.uint32)
    seen = len(_group(rows, sample.astype(np.uint32), 0, group, size))
    _, once, twice = np.bincount(np.bincount(group), minlength=3)[:3]
    return int(seen + once * (once - 1) / (2 * (twice + 1)))


def _group_piece(
    start: int, stop: int, rows: Rows, group: Indices, capacity: int
) -> tuple[int, int, Indices]:
    return start, stop, _group(rows, np.empty(0, np.uint32), start, group[start:stop], capacity)


def _merge(rows: Rows, group: Indices, pieces: list[tuple[int, int, Indices]]) -> EqualRows:
    """Each piece numbered its own groups; number them across the whole model."""
    found = np.concatenate([representatives for _, _, representatives in pieces])
    merged = np.empty(len(found), np.uint32)
    representative = _group(rows, found, 0, merged, len(found))
    seen = len(pieces[0][2])
    for start, stop, representatives in pieces[1:]:
        _renumber(group[start:stop], merged[seen:])
        seen += len(representatives)
    return EqualRows(frozen(group), frozen(representative))


@kernel
def _renumber(group: Indices, numbers: Indices) -> None:
    for item in range(len(group)):
        group[item] = numbers[group[item]]


def _group(rows: Rows, pairs: Indices, start: int, group: Indices, capacity: int) -> Indices:
    """Fill `group` for `pairs`, or for the pairs from `start` on; give a pair from each group."""
    representative = np.empty(capacity + 1, np.uint32)
    slots = np.zeros(1 << (2 * capacity + 1).bit_length(), np.uint32)
    bits = rows.probability.view(np.uint64)
    count = _hash_rows(rows, bits, pairs, start, group, representative, slots)
    return representative[:count].copy()


@kernel
def _hash_rows(
    rows: Rows,
    bits: NDArray[np.uint64],
    pairs: Indices,
    start: int,
    group: Indices,
    representative: Indices,
    slots: Indices,
) -> int:
    """Stops when `representative` is full. A slot holds its group's number plus one."""
    count = found = step = 0
    mask = np.uint64(len(slots) - 1)
    for item in range(len(group)):
        pair = signed(pairs[item]) if len(pairs) else start + item
        # Successive actions tend to walk through the groups in order, which saves the hashing.
        guess = found + step
        if not (0 <= guess < count and _equal(rows, bits, pair, representative[guess])):
            slot = _fingerprint(rows, bits, pair) & mask
            while slots[slot] and not _equal(rows, bits, pair, representative[slots[slot] - 1]):
                slot = (slot + np.uint64(1)) & mask
            if slots[slot] == 0:
                representative[count] = pair
                slots[slot] = count = count + 1
                if count == len(representative):
                    break
            guess = signed(slots[slot]) - 1
        group[item], found, step = guess, guess, guess - found
    return count


@inlined
def _fingerprint(rows: Rows, bits: NDArray[np.uint64], pair: int) -> np.uint64:
    mixed, odd = np.uint64(0), np.uint64(0x9E3779B97F4A7C15)
    for outcome in range(
        np.uint64(rows.first_outcome[pair]), np.uint64(rows.first_outcome[pair + 1])
    ):
        term = (bits[outcome] + rows.successor[outcome]) * odd
        mixed += term ^ (term >> np.uint64(29))
    return (mixed * odd) >> np.uint64(32)


@inlined
def _equal(rows: Rows, bits: NDArray[np.uint64], pair: int, other: int) -> bool:
    first, other_first = np.uint64(rows.first_outcome[pair]), np.uint64(rows.first_outcome[other])
    length = np.uint64(rows.first_outcome[pair + 1]) - first
    if length != np.uint64(rows.first_outcome[other + 1]) - other_first:
        return False
    difference = np.uint64(0)
    for offset in range(length):
        difference |= bits[first + offset] ^ bits[other_first + offset]
        difference |= rows.successor[first + offset] ^ rows.successor[other_first + offset]
    return bool(difference == 0)
