"""Run a kernel over a range, on all cores.

These are Python threads around kernels that release the GIL. Numba's own `parallel=True` kills
a forked child under OpenMP, and aborts when two threads enter under its other layer.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

from bellmark.jit import thread_count

# Work is counted in array entries read, about a nanosecond each.
# Less than this is done before another thread would have woken.
SMALLEST_SHARE = 100_000
SHARED_WORK = 2 * SMALLEST_SHARE
# Ctrl-C waits for the running kernel, so no one call does more than this.
LARGEST_SHARE = 20_000_000

_sharers = ContextVar("sharers", default=1)


@contextlib.contextmanager
def sharing_cores(processes: int) -> Iterator[None]:
    """Leave their share of the cores to other processes, as ranks on one machine must."""
    with _sharers.set(processes):
        yield


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="bellmark")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread[Result](
    task: Callable[..., Result], count: int, work: int, *arguments: Any
) -> list[Result]:
    """Call `task(start, stop, *arguments)` on pieces of `range(count)`; results are in order."""
    if work < SHARED_WORK:
        return [task(0, count, *arguments)]
    threads = min(max(1, thread_count() // _sharers.get()), work // SMALLEST_SHARE)
    pieces = threads * (1 + work // (threads * LARGEST_SHARE))
    waiting = list(range(pieces))
    results: dict[int, Result] = {}

    def take_pieces() -> None:
        while True:
            try:
                piece = waiting.pop()
            except IndexError:
                return
            results[piece] = task(
                count * piece // pieces, count * (piece + 1) // pieces, *arguments
            )

    helpers = [_pool().submit(take_pieces) for _ in range(threads - 1)]
    try:
        take_pieces()
    finally:
        waiting.clear()
        for helper in helpers:
            # A helper that is still queued behind another caller's work is not waited for.
            if not helper.cancel():
                helper.result()
    return [results[piece] for piece in range(pieces)]
