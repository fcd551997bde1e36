"""One model on two MPI ranks of one thread, beside one rank, and beside the ordinary solve.

The aim is 1.5x one rank on a large grid or queue. One rank runs the same split solver, so the
ordinary `bm.solve` is timed too: it has means that need the whole model.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from families import routes, shuffled
from launching import on_ranks
from timing import verdict

import bellmark as bm

ATOL, REPEATS = 1e-6, 2
# Each with the least ratio that is aimed at.
MODELS = {
    "queue": (lambda: workloads.queue(500), 1.5),
    "grid": (lambda: workloads.grid(700), 1.5),
    "garnet": (lambda: workloads.garnet(200_000), 0),
    "routes": (lambda: routes(50_000), 0),
    "shuffled-grid": (lambda: shuffled(workloads.grid(100)), 0),
}


def timed(solve, model, discount):
    """Two iterations come first, to load the kernels."""
    with contextlib.suppress(bm.NotConverged):
        solve(model, bm.Discounted(discount), atol=ATOL, max_iterations=2)
    start = time.perf_counter()
    result = solve(model, bm.Discounted(discount), atol=ATOL)
    return time.perf_counter() - start, result


def ordinary(path, discount):
    mdp = bm.read(path)
    seconds, solution = timed(bm.solve, mdp, discount)
    return seconds, solution.lower, solution.upper


def split(path, discount):
    model = bm.mpi.read(path)
    seconds, found = timed(bm.mpi.solve, model, discount)
    share = model.own_transition_count / model.transition_count
    return seconds, found.lower, found.upper, share, found.bytes_exchanged, found.exchanges


def measure(name, folder):
    make, aim = MODELS[name]
    P, r, first, discount = make()
    mdp = bm.from_pairs(P, r, np.repeat(np.arange(len(first) - 1), np.diff(first)))
    bm.write(mdp, path := Path(folder, "model.npz"))
    # The function, the ranks, and the threads of each. They take turns, to meet the same noise.
    ways = (ordinary, 1, "1"), (ordinary, 1, "2"), (split, 1, "1"), (split, 2, "1")
    rounds = [
        [on_ranks(n, way, path, discount, NUMBA_NUM_THREADS=threads) for way, n, threads in ways]
        for _ in range(REPEATS)
    ]
    seconds = [[max(rank[0] for rank in job) for job in jobs] for jobs in rounds]
    plain, threaded, one, two = np.min(seconds, axis=0)
    [(_, lower, upper)], *_, ranks = rounds[-1]
    _, lowers, uppers, shares, sent, sweeps = zip(*ranks, strict=True)
    if not np.all((np.concatenate(lowers) <= upper) & (lower <= np.concatenate(uppers))):
        raise SystemExit(f"On {name}, the bounds of two ranks miss those of one process.")
    return (
        f"| {name} | {len(mdp.states):,} | {one:.2f} | {two:.2f} | {verdict(one / two, aim)} "
        f"| {plain:.3f} | {threaded:.3f} | {min(plain, threaded) / two:.2f}x "
        f"| {max(shares):.1%} | {sent[0] // sweeps[0]:,} | {sweeps[0]:,} |"
    )


def main():
    print(
        "| Model | States | 1 rank, s | 2 ranks, s | Ratio | Ordinary, 1 thread, s | 2 threads, s "
        "| Against ordinary | Larger share | Bytes a sweep | Sweeps |"
    )
    print("| --- |" + " ---: |" * 10)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or MODELS:
            print(measure(name, folder), flush=True)


if __name__ == "__main__":
    main()
