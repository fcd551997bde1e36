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


def print_ranking(jobs):
    """`jobs` is {(title, floor): make}, where `make(size)` gives our call and the floor's."""
    rows = []
    for (title, floor), make in jobs.items():
        if len(sys.argv) == 1 or any(word in title for word in sys.argv[1:]):
            small, large = ([own for own, _ in alternating(*make(size))] for size in (1, 10))
            rows.append(
                (large[0] / large[1], small[0] / small[1], small[0], large[0], title, floor)
            )
    print("\n| Feature | Floor | Small, ms | Over floor | Ten times, ms | Over floor | Growth |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for far, near, short, long, title, floor in sorted(rows, reverse=True):
        cells = f"{1e3 * short:,.1f} | {near:.1f}x | {1e3 * long:,.1f} | {far:.1f}x"
        print(f"| {title} | {floor} | {cells} | {long / short:.1f}x |")
