"""How the benchmarks time calls, and judge a ratio."""

import math
import sys
import time
from pathlib import Path

# Holds the peers that have no build for Python 3.15.
OLDER_PYTHON = Path(sys.prefix, "older/bin/python")


def alternating(*calls, repeats=3):
    """Each call's best time, with a result. They take turns, so that all meet the same noise.

    The first round, which may compile, does not count. Nor does freeing the result before.
    """
    times, results = [[] for _ in calls], [None] * len(calls)
    for _ in range(repeats + 1):
        for at, call in enumerate(calls):
            results[at] = None
            start = time.perf_counter()
            results[at] = call()
            times[at].append(time.perf_counter() - start)
    return [(min(own[1:]), result) for own, result in zip(times, results, strict=True)]


def verdict(ratio, least=0, most=math.inf):
    return f"{ratio:.{2 if ratio < 1.5 else 1}f}x{'' if least <= ratio <= most else ' (miss)'}"


def is_wanted(name):
    return any(word in name for word in sys.argv[1:] or [""])


def first_and_best(call, fewest):
    """The time of the first call, and the best of `fewest` calls, or of more if they are quick."""
    times = []
    while len(times) < fewest or (len(times) < 20 and sum(times) < 0.1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times[0], min(times)


def print_ranking(features):
    """`features(size)` yields `name, call, (floor's name, floor)`, for a size of 1 and of 10."""
    small, large = (
        {
            name: (*first_and_best(call, 2), floor_name, first_and_best(floor, 2)[1])
            for name, call, (floor_name, floor) in features(size)
            if is_wanted(name)
        }
        for size in (1, 10)
    )
    print("\n| Feature | First, ms | Small, ms | Large, ms | Growth | Floor | ms | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: | --- | ---: | ---: |")
    for name in sorted(large, key=lambda name: large[name][3] / large[name][1]):
        (first, warm, _, _), (_, seconds, floor_name, floor) = small[name], large[name]
        print(
            f"| {name} | {first * 1e3:,.1f} | {warm * 1e3:,.1f} | {seconds * 1e3:,.1f} | "
            f"{seconds / warm:.1f}x | {floor_name} | {floor * 1e3:,.1f} | {seconds / floor:.1f}x |"
        )
