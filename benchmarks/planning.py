"""Solve time beside the fastest correct peer, and build time beside a plain copy.

Usage: planning.py [--all-peers] [MODEL ...]
"""

import argparse
import multiprocessing
import os
import signal
import time
from functools import partial
from importlib.metadata import version
from statistics import geometric_mean

import families
import gymnasium
import held_out
import mdpsolver_process
import numpy as np
import scipy.sparse as sp
import workloads
from peers import ERROR, PEERS, bellmark_solver, pair_states
from scipy.sparse.linalg import spsolve
from timing import verdict

import bellmark as bm

# A peer is stopped once it has taken this long, or 1.5 times as long as the fastest so far.
MOST_SECONDS = 30


def toy_text(name):
    """For the peers, which cannot end an episode, endings lead to one more state."""
    table = gymnasium.make(name).unwrapped.P
    end, pairs = len(table), [outcomes for state in table for outcomes in table[state].values()]
    P, r = sp.lil_matrix((len(pairs) + 1, end + 1)), np.zeros(len(pairs) + 1)
    for pair, outcomes in enumerate([*pairs, [(1, end, 0, True)]]):
        for probability, next_state, reward, terminated in outcomes:
            P[pair, end if terminated else next_state] += probability
            r[pair] += probability * reward
    first = np.r_[0, np.cumsum([len(table[state]) for state in table]), len(r)]
    return workloads.Model(P.tocsr(), r, first, 0.99)


GYMNASIUM = ["Taxi-v4", "FrozenLake8x8-v1"]
# Each group has a title, the ratio wanted of each model and of their mean, and its models.
GROUPS = [
    (
        "Workloads",
        2,
        4,
        {
            "garnet-1000": partial(workloads.garnet, 1000),
            **{
                name: getattr(workloads, name)
                for name in ["garnet", "grid", "inventory", "queue", "forest", "dense"]
            },
        },
    ),
    ("Further families, tuned on after their first run", 2, 4, families.FAMILIES),
    ("Held out", 2, 4, held_out.FAMILIES),
    ("Per call", 1, 1, {name: partial(toy_text, name) for name in GYMNASIUM}),
]


def true_values(model):
    """The optimum, to a tenth of the error allowed. One backup in SciPy alone proves it."""
    mdp = bm.from_pairs(model.P, model.r, pair_states(model))
    try:
        bounds = bm.solve(mdp, bm.Discounted(model.discount), atol=1e-13)
    except bm.NotConverged as nearest:
        bounds = nearest
    P, values = model.P.astype(np.longdouble), np.longdouble(bounds.lower + bounds.upper) / 2
    reach, totals = model.discount / (1 - model.discount), P @ np.ones_like(values)
    for _ in range(2):
        worth = model.r + model.discount * (P @ values) / totals
        change = np.maximum.reduceat(worth, model.first[:-1]) - values
        if reach * np.ptp(change) / 2 < ERROR / 10:
            return (values + change + reach * (change.min() + change.max()) / 2).astype(float)
        # Near a discount of 1 the proof needs more digits than a float64 has.
        greedy = np.lexsort((-worth, pair_states(model)))[model.first[:-1]]
        matrix = sp.eye(len(values)) - model.discount * model.P[greedy]
        values += spsolve(matrix.tocsc(), change.astype(float))
    raise AssertionError("the reference values are not accurate enough")


def measure(solver, model, truth, limit):
    """The best time of several solves, each of a fresh model, and the true error.

    A child process does the work, so that a solver can be stopped. Gives None if it was.
    """

    def child():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        times, began = [], time.perf_counter()
        while len(times) < (5 if time.perf_counter() < began + 10 else 1) or (
            time.perf_counter() < began + 1
        ):
            # Freeing the last result is no part of this solve.
            result = None
            prepared = solver.prepare(model)
            signal.setitimer(signal.ITIMER_REAL, limit)
            start = time.perf_counter()
            result = prepared.solve()
            times.append(time.perf_counter() - start)
            signal.setitimer(signal.ITIMER_REAL, 0)
        values = prepared.values(result)
        sender.send((min(times), np.abs(values - truth[: len(values)]).max()))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError(f"{solver.name} failed")
    return receiver.recv() if receiver.poll() else None


def best_time(call):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name, model, target, show_all):
    states, truth = pair_states(model), true_values(model)
    if name in GYMNASIUM:
        build, build_ratio = partial(bm.from_gymnasium, gymnasium.make(name).unwrapped.P), ""
    else:
        build = partial(bm.from_pairs, model.P, model.r, states)
        arrays = model.P.data, model.P.indices, model.P.indptr, model.r, states
        ratio = best_time(build) / best_time(lambda: [array.copy() for array in arrays])
        build_ratio = verdict(ratio, most=3)
    ours = bellmark_solver(build)
    ours.prepare(model).solve()
    seconds, error = measure(ours, model, truth, MOST_SECONDS)
    assert error <= ERROR, f"Bellmark is off by {error} on {name}"

    fastest = MOST_SECONDS, "none within the limit", np.nan
    for peer in PEERS:
        if peer.suits(model):
            result = measure(peer, model, truth, min(MOST_SECONDS, max(0.5, 1.5 * fastest[0])))
            if show_all:
                print(f"    {peer.name}: {result or 'stopped'}", flush=True)
            # The reference is itself uncertain, and the doubt goes to the peer.
            if result and result[1] <= 1.1 * ERROR:
                fastest = min(fastest, (result[0], peer.name, result[1]))
    ratio = fastest[0] / seconds
    print(
        f"| {name} | {model.P.nnz:,} | {seconds * 1e3:,.2f} | {error:.0e} | {fastest[1]} | "
        f"{fastest[0] * 1e3:,.2f} | {fastest[2]:.0e} | "
        f"{verdict(ratio, least=target)} | {build_ratio} |",
        flush=True,
    )
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--all-peers", action="store_true", help="show every peer's result")
    options = parser.parse_args()
    versions = [f"{name} {version(name)}" for name in ("quantecon", "stormpy")]
    print(*versions, f"mdpsolver {mdpsolver_process.version()}", sep=", ")
    # Compile QuantEcon's kernels once, for every child to inherit.
    for peer in PEERS:
        if "QuantEcon" in peer.name:
            peer.prepare(workloads.garnet(20)).solve()
    for title, each, mean, models in GROUPS:
        if chosen := [name for name in models if name in (options.models or models)]:
            print(f"\n{title}: wanted {each}x on each, {mean}x as a geometric mean\n")
            print(
                "| Model | Transitions | ms | Error | Fastest peer | ms | Error | Ratio | Build |"
            )
            print("| --- | ---: | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
            ratios = [compare(name, models[name](), each, options.all_peers) for name in chosen]
            print(f"\nGeometric mean: {verdict(geometric_mean(ratios), least=mean)}")


if __name__ == "__main__":
    main()
