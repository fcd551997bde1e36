"""Hand out pieces to threads, a `concurrent.futures` executor or Dask."""

import contextlib
import pickle
import warnings
from collections.abc import Generator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import cycle
from queue import Empty, SimpleQueue
from typing import Any

lazy import cloudpickle
lazy import distributed

from bellmark.errors import BellmarkError, ModelError
from bellmark.experiments.jobs import Job, Rows, do_piece
from bellmark.experiments.variants import Contender
from bellmark.jit import source_digest, thread_count

Piece = tuple[Contender, range]


def dask_client(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except ImportError:
        raise ModelError(
            'Dask is missing. Run `pip install "distributed>=2027.1" "cloudpickle>=3.1"`.'
        ) from None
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
        waiting: dict[Future[Rows], int] = {}
        done: SimpleQueue[Future[Rows]] = SimpleQueue()
        try:
            for at, piece in enumerate(pieces):
                waiting[future := pool.submit(do_piece, job, *piece)] = at
                future.add_done_callback(done.put)
            while waiting:
                # Once Polars is loaded, Ctrl-C cannot break a wait that has no time limit.
                try:
                    future = done.get(timeout=0.1)
                except Empty:
                    continue
                yield waiting.pop(future), future.result()
        except pickle.PicklingError as error:
            raise ModelError(
                f"This executor cannot send your code to its workers: {error}. Define the "
                "functions at the top level of a module, or use threads or Dask."
            ) from error
        finally:
            job.stop.set()
            for future in waiting:
                future.cancel()


def _unpack(packed: bytes, source: str) -> Any:
    """On a worker. Another Bellmark's numbers would be stored as if they were the caller's."""
    if source != source_digest(""):
        raise ModelError("A worker has another Bellmark than this one. Install the same on all.")
    try:
        return pickle.loads(packed)
    except ImportError as error:
        raise ModelError(
            f"A worker cannot load your code: {error}. Install it there, or put it in one file."
        ) from None


def _do_piece_from(job: Job, contender: bytes, source: str, runs: range) -> Rows:
    return do_piece(job, _unpack(contender, source), runs)


def _on_dask(client: Any, job: Job, pieces: list[Piece]) -> Generator[tuple[int, Rows]]:
    # Dask itself would send a model file's functions by name, which means nothing to a worker.
    source, contenders = source_digest(""), {id(each): each for each, _ in pieces}
    packed = {key: cloudpickle.dumps(each) for key, each in contenders.items()}
    tasks = [(packed[id(each)], source, runs) for each, runs in pieces]
    # Unlike scattered data, a task's result is made again if the workers that hold it die.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_unpack, cloudpickle.dumps(job), source, pure=False)
    threads = [worker for worker, count in client.nthreads().items() for _ in range(count)]
    if len(pieces) > 2 * len(threads):
        columns = map(list, zip(*tasks, strict=True))
        futures = client.map(_do_piece_from, [shared] * len(pieces), *columns, pure=False)
    else:
        # Dask shares out a long queue, but gives a short one to the worker that holds the job.
        submit = partial(
            client.submit, _do_piece_from, shared, pure=False, allow_other_workers=True
        )
        futures = [submit(*task, workers=at) for task, at in zip(tasks, cycle(threads))]
    waiting = {future: at for at, future in enumerate(futures)}
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            rows = future.result()
            yield waiting.pop(future), rows
            future.release()
    except (CancelledError, distributed.KilledWorker) as error:
        reason = str(error).partition("\n")[0]
        raise BellmarkError(
            f"Dask gave up: {reason} Run it again; a results folder has kept the finished runs."
        ) from error
    finally:
        with contextlib.suppress(distributed.client.ClosedClientError):
            client.cancel([*waiting, shared])
