"""Backups in place (Gauss-Seidel), so that each state sees the newest values of those before it."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Floats, Indices, frozen, signed, unsigned
from bellmark.jit import inlined, kernel, prefetch
from bellmark.planning.ordering import Ordering
from bellmark.planning.problem import Problem, is_deterministic, outcome_span, pairs, prefetch_pair
from bellmark.threads import LARGEST_SHARE

# A window is this many layers of the ordering deep, and shares a part with the next one.
WINDOW_LAYERS = 32
OVERLAP = 0.4
FEWEST_WINDOW_STATES = 512
MOST_WINDOW_SWEEPS = 150


def sweep_both_ways(problem: Problem, values: Floats) -> None:
    """Sweep down the model's order and up again."""
    count = problem.state_count
    batch = 1 + count * LARGEST_SHARE // problem.work
    for stop in range(count, 0, -batch):
        sweep(max(0, stop - batch), stop, problem, values, 2, 0.0, True)


def sweep_in_windows(
    problem: Problem, ordering: Ordering, values: Floats, goal: float, afresh: bool
) -> bool:
    """Settle the states nearest the rewards, then move outwards. Says whether all settled.

    Each window is copied out, so that its sweeps run in the cache. `afresh` ignores the values.
    """
    count, layers = problem.state_count, ordering.layers
    start, known, fewest = 0, 0 if afresh else count, FEWEST_WINDOW_STATES
    while True:
        layer = int(np.searchsorted(layers, np.uint32(start), "right")) - 1
        deep = int(layers[min(layer + WINDOW_LAYERS, len(layers) - 1)]) - start
        size = min(max(deep, fewest), max(count // 4, 8 * FEWEST_WINDOW_STATES), count - start)
        states = ordering.order[start : start + size]
        part, local = window(problem, states, ordering.rank, known - start, values)
        sweeps, moved = 0, True
        while moved and sweeps < MOST_WINDOW_SWEEPS:
            most = min(MOST_WINDOW_SWEEPS - sweeps, 1 + LARGEST_SHARE // (1 + part.work))
            done, moved = sweep(0, size, part, local, most, goal, False)
            sweeps += done
        values[states] = local[:-1]
        if moved or start + size == count:
            return not moved
        fewest = min(2 * size, 32 * FEWEST_WINDOW_STATES) if sweeps <= 3 else FEWEST_WINDOW_STATES
        start, known = start + size - int(OVERLAP * size), max(known, start + size)


class _Rows(NamedTuple):
    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats


def window(
    problem: Problem, states: Indices, rank: Indices, known: int, values: Floats
) -> tuple[Problem, Floats]:
    """The problem of states that are consecutive in `rank`, and its values. See `_restrict`."""
    firsts, lasts = problem.first_pair[states], problem.first_pair[states + 1]
    pair_count = int((lasts - firsts).sum())
    entries = int((problem.first_outcome[lasts] - problem.first_outcome[firsts]).sum())
    rows = _Rows(
        np.zeros(len(states) + 1, np.uint32),
        np.zeros(pair_count + 1, np.uint32),
        np.empty(entries, np.uint32),
        np.empty(entries),
        np.empty(pair_count),
    )
    local = np.zeros(len(states) + 1)
    _restrict(problem, states, rank, known, values, rows, local)
    arrays = {name: frozen(array) for name, array in rows._asdict().items()}
    return problem._replace(**arrays, sign=1.0), local


@kernel
def _restrict(
    problem: Problem,
    states: Indices,
    rank: Indices,
    known: int,
    values: Floats,
    rows: _Rows,
    local: Floats,
) -> None:
    """Write the model of these states alone, and their first values.

    Places count from the window's start, and those before `known` have values. A move out of the
    window to one of them pays its value and ends. Any other state is taken to be worth as much as
    the one that moves to it.
    """
    count, start, end = len(states), signed(rank[states[0]]), len(rank) - 1
    new_pair = entry = unsigned(0)
    for place in range(count):
        ahead = problem.first_pair[states[min(place + 12, count - 1)]]
        prefetch(problem.first_outcome, ahead)
        prefetch(problem.reward, ahead)
        prefetch_pair(problem, signed(problem.first_pair[states[min(place + 6, count - 1)]]))
        guess = -np.inf
        for pair in pairs(problem, states[place]):
            reward, earlier, unknown = problem.sign * problem.reward[pair], 0.0, 0.0
            outcome, last = outcome_span(problem, pair)
            while outcome < last:
                successor, chance = problem.successor[outcome], problem.probability[outcome]
                target = signed(rank[successor]) - start
                if target < 0 or successor == end or count <= target < known:
                    reward += problem.discount * chance * values[successor]
                    target = count
                else:
                    target = target if target < count else place
                    earlier += chance * local[target]
                    unknown += chance if target >= place else 0.0
                rows.successor[entry], rows.probability[entry] = target, chance
                outcome, entry = outcome + unsigned(1), entry + unsigned(1)
            worth = (reward + problem.discount * earlier) / (1 - problem.discount * unknown)
            guess, rows.reward[new_pair] = max(guess, worth), reward
            new_pair += unsigned(1)
            rows.first_outcome[new_pair] = entry
        rows.first_pair[place + 1] = new_pair
        local[place] = guess if place >= known and guess > -np.inf else values[states[place]]


@kernel
def sweep(
    start: int, stop: int, problem: Problem, values: Floats, most: int, goal: float, both_ways: bool
) -> tuple[int, bool]:
    """Sweep until no value moves by more than `goal`. Gives the sweeps, and whether one did."""
    for_ever = 1 / (1 - problem.discount)
    for done in range(1, most + 1):
        moved, downwards = False, both_ways and done % 2 == 1
        for place in range(stop - start):
            state = unsigned(stop - 1 - place if downwards else start + place)
            old, best = values[state], -np.inf
            if is_deterministic(problem):
                for pair in pairs(problem, state):
                    reward, successor = problem.sign * problem.reward[pair], problem.successor[pair]
                    future = reward * for_ever if successor == state else values[successor]
                    best = max(best, reward + problem.discount * future)
            else:
                for pair in pairs(problem, state):
                    best = max(best, _value_until_leaving(problem, state, pair, values))
            values[state] = best = best if best > -np.inf else 0.0
            moved |= abs(best - old) > goal + 8 * ROUNDING * abs(best)
        if not moved:
            return done, False
    return most, True


@inlined
def _value_until_leaving(problem: Problem, state: int, pair: int, values: Floats) -> float:
    """The value of repeating an action for as long as it stays put."""
    future = staying = 0.0
    outcome, last = outcome_span(problem, pair)
    while outcome < last:
        successor, chance = problem.successor[outcome], problem.probability[outcome]
        if successor == state:
            staying += chance
        else:
            future += chance * values[successor]
        outcome += unsigned(1)
    value: float = problem.sign * problem.reward[pair] + problem.discount * future
    return value / (1 - problem.discount * staying) if staying else value
