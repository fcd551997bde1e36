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
