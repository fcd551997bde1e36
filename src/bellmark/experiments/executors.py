"""Hand out pieces to threads, a `concurrent.futures` executor or Dask."""

import contextlib
import warnings
from collections.abc import Generator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from functools import partial
from itertools import cycle
from typing import Any

lazy import distributed

from bellmark.errors import ModelError
from bellmark.experiments.jobs import Job, Rows, do_piece
from bellmark.experiments.variants import Contender
from bellmark.jit import thread_count

Piece = tuple[Contender, range]


def dask_client(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except ImportError:
        raise ModelError('Dask is missing. Run `pip install "distributed>=2027.1"`.') from None
    except (OSError, ValueError) as error:
        raise ModelError(f"No Dask scheduler answers at {address}: {error}") from None


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scheduler_info")


def require_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or _is_dask(executor)):
        raise ModelError(
            f"The executor is {executor!r}. Give a concurrent.futures.Executor or a Dask client."
        )


def finished(executor: Any, job: Job, pieces: list[Piece]) -> Generator[tuple[int, Rows]]:
    """Each piece's position and rows, as they come. Closing it cancels the rest."""
    if _is_dask(executor):
        yield from _on_dask(executor, job, pieces)
        return
    with contextlib.ExitStack() as stack:
        pool = executor or stack.enter_context(ThreadPoolExecutor(thread_count(), "bellmark"))
        waiting = {}
        try:
            for at, piece in enumerate(pieces):
                waiting[pool.submit(do_piece, job, *piece)] = at
            for future in as_completed(waiting):
                yield waiting.pop(future), future.result()
        finally:
            job.stop.set()
            for future in waiting:
                future.cancel()


def _itself(job: Job) -> Job:
    return job


def _on_dask(client: Any, job: Job, pieces: list[Piece]) -> Generator[tuple[int, Rows]]:
    # Unlike scattered data, a task's result is made again if the workers that hold it die.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_itself, job, pure=False)
    threads = [worker for worker, count in client.nthreads().items() for _ in range(count)]
    if len(pieces) > 2 * len(threads):
        columns = map(list, zip(*pieces, strict=True))
        futures = client.map(do_piece, [shared] * len(pieces), *columns, pure=False)
    else:
        # Dask shares out a long queue, but gives a short one to the worker that holds the job.
        submit = partial(client.submit, do_piece, shared, pure=False, allow_other_workers=True)
        futures = [submit(*piece, workers=at) for piece, at in zip(pieces, cycle(threads))]
    waiting = {future: at for at, future in enumerate(futures)}
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            rows = future.result()
            yield waiting.pop(future), rows
            future.release()
    finally:
        client.cancel([*waiting, shared])
