"""A sweep on one core, on two threads, and on two of Dask's worker processes."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import distributed
from timing import alternating, verdict

import bellmark as bm


def main():
    learners, world = [bm.QLearning(), bm.Sarsa()], bm.from_gymnasium("Taxi-v4")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        cluster.get_client() as client,
        ThreadPoolExecutor(1) as one,
        ThreadPoolExecutor(2) as two,
    ):
        sweep = partial(bm.compare, world, learners, bm.Discounted(0.99), steps=6e7, runs=2)
        calls = (partial(sweep, executor=each) for each in (one, two, client))
        (alone, _), (threads, _), (dask, _) = alternating(*calls, repeats=2)
    print(f"\nFour runs of {alone / 4:.1f} s each")
    print(f"Two threads over one, wanted 1.8x: {verdict(alone / threads, least=1.8)}")
    print(f"Dask's time over the threads', wanted 1.15x: {verdict(dask / threads, most=1.15)}")


if __name__ == "__main__":
    main()
