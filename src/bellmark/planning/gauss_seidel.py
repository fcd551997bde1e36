"""Backups in place, so that each state sees the newest values of those before it."""

import os
import numpy as np

from bellmark.arrays import ROUNDING, Floats, Indices, frozen, signed, unsigned
from bellmark.jit import kernel, prefetch
from bellmark.planning.ordering import Ordering
from bellmark.planning.problem import Problem, outcome_span, pairs, prefetch_row
from bellmark.threads import LARGEST_SHARE

# A window is this many layers of the ordering deep, and shares a part with the next one.
WINDOW_LAYERS = int(os.environ.get("WL", 48))
OVERLAP = float(os.environ.get("OL", 0.3))
FEWEST_WINDOW_STATES = 512
MOST_WINDOW_SWEEPS = 100


def sweep_in_windows(
    problem: Problem, ordering: Ordering, values: Floats, goal: float, fresh: bool
) -> bool:
    """Settle the states nearest the rewards, then move outwards. Says whether all settled."""
    count, layers = problem.state_count, ordering.layers
    start, known = 0, 0 if fresh else count
    total = 0
    while True:
        layer = int(np.searchsorted(layers, start, "right")) - 1
        deep = int(layers[min(layer + WINDOW_LAYERS, len(layers) - 1)]) - start
        stop = min(count, start + max(FEWEST_WINDOW_STATES, min(deep, count // 4)))
        states = ordering.order[start:stop]
        window, local = _window(problem, ordering, start, stop, known, values)
        left = MOST_WINDOW_SWEEPS
        while left > 0:
            n = sweep(window, local, min(left, 1 + LARGEST_SHARE // window.work), goal, False)
            total += abs(n) * len(states)
            if n > 0:
                break
            left += n
        values[states] = local[:-1]
        if stop == count or left <= 0:
            break
        start, known = stop - int(OVERLAP * len(states)), max(known, stop)
    if os.environ.get("DBG"):
        print("windows", total / count, left > 0, len(layers))
    return left > 0


def _window(
    problem: Problem, ordering: Ordering, start: int, stop: int, known: int, values: Floats
) -> tuple[Problem, Floats]:
    states = ordering.order[start:stop]
    firsts, lasts = problem.first_pair[states], problem.first_pair[states + 1]
    pair_count = int((lasts - firsts).sum())
    entries = int((problem.first_outcome[lasts] - problem.first_outcome[firsts]).sum())
    arrays = (
        np.zeros(len(states) + 1, np.uint32),
        np.zeros(pair_count + 1, np.uint32),
        np.empty(entries, np.uint32),
        np.empty(entries),
        np.empty(pair_count),
    )
    local = np.zeros(len(states) + 1)
    _restrict(problem, states, ordering.rank, start, known, values, arrays, local)
    return Problem(*map(frozen, arrays), *problem[5:])._replace(sign=1.0), local


@kernel
def _restrict(problem, states, rank, start, known, values, arrays, local):
    first_pair, first_outcome, successors, probability, rewards = arrays
    count, end = len(states), len(rank) - 1
    new_pair = entry = unsigned(0)
    for place in range(count):
        state = states[place]
        ahead = problem.first_pair[states[min(place + 12, count - 1)]]
        prefetch(problem.first_outcome, ahead)
        prefetch(problem.reward, ahead)
        ahead = problem.first_pair[states[min(place + 6, count - 1)]]
        prefetch_row(problem.successor, problem.probability, problem.first_outcome[ahead])
        guess = -np.inf
        for pair in pairs(problem, state):
            reward = problem.sign * problem.reward[pair]
            outcome, last = outcome_span(problem, pair)
            earlier = unknown = 0.0
            while outcome < last:
                successor, chance = problem.successor[outcome], problem.probability[outcome]
                target = signed(rank[successor]) - start
                if target < 0 or successor == end or count <= target < known - start:
                    reward += problem.discount * chance * values[successor]
                    target = count
                elif target >= count:
                    target = place
                is_unknown = (target < count) & (target >= max(place, known - start))
                unknown += chance * is_unknown
                earlier += chance * local[target] * (not is_unknown)
                successors[entry], probability[entry] = target, chance
                outcome, entry = outcome + unsigned(1), entry + unsigned(1)
            guess = max(
                guess, (reward + problem.discount * earlier) / (1 - problem.discount * unknown)
            )
            rewards[new_pair] = reward
            new_pair += unsigned(1)
            first_outcome[new_pair] = entry
        first_pair[place + 1] = new_pair
        local[place] = guess if place + start >= known and guess > -np.inf else values[state]


@kernel
def sweep(problem: Problem, values: Floats, most: int, goal: float, alternate: bool) -> int:
    """Sweep until no value moves by more than `goal`."""
    count = len(values) - 1
    for done in range(most):
        moved = False
        backwards = alternate and done % 2 == 1
        for place in range(count):
            state = unsigned(count - 1 - place if backwards else place)
            old, best = values[state], -np.inf
            values[state] = 0.0
            for pair in pairs(problem, state):
                future = staying = 0.0
                outcome, last = outcome_span(problem, pair)
                while outcome < last:
                    successor, chance = problem.successor[outcome], problem.probability[outcome]
                    future += chance * values[successor]
                    staying += chance if successor == state else 0.0
                    outcome += unsigned(1)
                # An action that stays put is repeated until it leaves.
                value = problem.sign * problem.reward[pair] + problem.discount * future
                best = max(best, value / (1 - problem.discount * staying))
            values[state] = best = best if best > -np.inf else 0.0
            moved |= abs(best - old) > goal + 4 * ROUNDING * abs(best)
        if not moved:
            return done + 1
    return -most
