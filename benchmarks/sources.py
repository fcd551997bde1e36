"""Time to a model: from DRN beside Storm, and from a function beside a hand-written search.

Usage: sources.py
"""

import gzip
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import stormpy
from timing import verdict

import bellmark as bm


def timed(call, repeats=3):
    """The best time, and a result. Freeing the one before is no part of a call."""
    times = []
    for _ in range(repeats):
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare_drn(folder):
    print("\nReading DRN: wanted 2x in total. Storm takes no .gz, so both read it unpacked\n")
    print("| File | Transitions | ms | From .gz, ms | Storm, ms | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    totals = np.zeros(3)
    with tempfile.TemporaryDirectory() as scratch:
        for packed in sorted(folder.glob("*.drn.gz")):
            path = Path(scratch, packed.stem)
            path.write_bytes(gzip.decompress(packed.read_bytes()))
            ours, mdp = timed(partial(bm.read, path))
            unpacking, _ = timed(partial(bm.read, packed))
            theirs, model = timed(partial(stormpy.build_model_from_drn, str(path)))
            assert mdp.transition_count == model.nr_transitions
            totals += ours, unpacking, theirs
            print(
                f"| {path.stem} | {mdp.transition_count:,} | {ours * 1e3:,.1f} | "
                f"{unpacking * 1e3:,.1f} | {theirs * 1e3:,.1f} | {verdict(theirs / ours)} |",
                flush=True,
            )
    print(
        f"\nIn total: {verdict(totals[2] / totals[0], least=2)}; "
        f"from .gz, {verdict(totals[2] / totals[1])}"
    )


def hand_written(outcomes, start):
    """What a user would write. It checks nothing, and needs an action's outcomes to be adjacent."""
    numbers, states, actions = {start: 0}, [start], {}
    first_pair, pair_action, first_outcome = [0], [], []
    next_states, probabilities, rewards = [], [], []
    for state in states:
        last = None
        for action, next_state, probability, reward in outcomes(state):
            if action != last:
                last = action
                pair_action.append(actions.setdefault(action, len(actions)))
                first_outcome.append(len(next_states))
            number = numbers.get(next_state)
            if number is None:
                number = numbers[next_state] = len(states)
                states.append(next_state)
            next_states.append(number)
            probabilities.append(probability)
            rewards.append(reward)
        first_pair.append(len(pair_action))
    first_outcome.append(len(next_states))
    indices = first_pair, pair_action, first_outcome, next_states
    return (
        states,
        *(np.array(column, np.uint32) for column in indices),
        *(np.array(column, np.float64) for column in (probabilities, rewards)),
    )


def tandem(size):
    """Two queues share a server. An outcome costs almost nothing, so the search itself shows."""

    def outcomes(state):
        first, second = state
        cost = -1.0 * (first + 2 * second)
        for served in range(2):
            yield served, (min(first + 1, size), second), 0.3, cost
            if served == 0 and first > 0 and second < size:
                yield served, (first - 1, second + 1), 0.5, cost
            else:
                yield served, (first, max(second - served, 0)), 0.5, cost
            yield served, (first, second), 0.2, cost

    return outcomes, (0, 0)


def perishable(size):
    """Stock of three ages, with many actions and outcomes to a state."""

    def outcomes(state):
        old, middling, fresh = state
        for order in range(size + 1):
            for demand in range(10):
                left = max(old + middling + fresh - demand, 0)
                fresh_left = min(fresh, left)
                profit = 5.0 * (old + middling + fresh - left) - 2.0 * order
                yield order, (min(middling, left - fresh_left), fresh_left, order), 0.1, profit

    return outcomes, (0, 0, 0)


def compare_function(name, outcomes, start):
    # They take turns, so that a slow spell of the machine falls on both.
    by_hand = plain = np.inf
    began = time.perf_counter()
    while by_hand == np.inf or time.perf_counter() < began + max(4, 7 * by_hand):
        arrays = mdp = None
        seconds, arrays = timed(partial(hand_written, outcomes, start), repeats=1)
        by_hand = min(by_hand, seconds)
        seconds, mdp = timed(partial(bm.from_function, outcomes, start), repeats=1)
        plain = min(plain, seconds)
    compiled = partial(bm.from_function, numba.njit(outcomes), start)
    cold, _ = timed(compiled, repeats=1)
    warm, again = timed(compiled)
    for built in mdp, again:
        assert built.states == arrays[0]
        assert np.array_equal(built.next_state, arrays[4])
    print(
        f"| {name} | {mdp.transition_count:,} | {by_hand * 1e3:,.1f} | "
        f"{plain * 1e3:,.1f} | {verdict(by_hand / plain, least=1)} | "
        f"{warm * 1e3:,.1f} | {verdict(by_hand / warm, least=5)} | "
        f"{cold * 1e3:,.0f} | {verdict(by_hand / cold)} |",
        flush=True,
    )


def main():
    if os.environ.get("BELLMARK_REFERENCE"):
        compare_drn(Path(os.environ["BELLMARK_REFERENCE"], "qvbs"))
    else:
        print("Reading DRN: skipped, because BELLMARK_REFERENCE is not set")
    # Bellmark's own kernels compile once and stay on disk, unlike the user's function.
    for model in tandem, perishable:
        outcomes, start = model(2)
        bm.from_function(numba.njit(outcomes), start)
    print("\nfrom_function: wanted 1x plain and 5x compiled\n")
    print(
        "| Model | Transitions | By hand, ms | Plain, ms | Ratio | Compiled, ms | Ratio "
        "| With compiling, ms | Ratio |"
    )
    print("| --- |" + " ---: |" * 8)
    for model, size in (tandem, 100), (tandem, 1000), (perishable, 8), (perishable, 28):
        compare_function(f"{model.__name__}-{size}", *model(size))


if __name__ == "__main__":
    main()
