"""The ranks of a communicator, and how an error on one reaches them all.

Every message follows a roll call, in which each rank gives one number and says whether it has
failed. A rank that fails answers the next roll call, whichever that is, so none waits for ever.
"""

import contextlib
import os
import pickle
import socket
import sys
import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy from mpi4py import MPI

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.mpi.launch import launched
from bellmark.threads import sharing_cores

# An attribute of a shared error: the rank, among all of the job's, where it began.
_BEGAN = "_began_on_rank"

_give_way = getattr(os, "sched_yield", partial(time.sleep, 0))


class _FailedElsewhere(BaseException):
    """Not an `Exception`, so that no handler on the way to `together` takes it for its own."""


class Ranks:
    """Every method must be called by all ranks, in the same order, inside `together`."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = _world() if comm is None else comm
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self._answer, self._answers = np.zeros(2), np.zeros((self.size, 2))

    def numbers(self, number: float = 0.0) -> list[float]:
        """Each rank's number. All get the same list, so sums of it agree to the last bit."""
        failures, numbers = self._roll_call(False, number)
        if any(failures):
            raise _FailedElsewhere
        return numbers

    def _roll_call(self, failed: bool, number: float) -> list[list[float]]:
        self._answer[0], self._answer[1] = failed, number
        wait(self.comm.Iallgather(self._answer, self._answers))
        answers: list[list[float]] = self._answers.T.tolist()
        return answers

    def everyones[Item](self, item: Item) -> list[Item]:
        return list(map(pickle.loads, self._send(self.comm.allgather, pickle.dumps(item))))

    def collect[Item](self, item: Item) -> list[Item]:
        """Each rank's item on rank 0, and nothing on the others."""
        return list(map(pickle.loads, self._send(self.comm.gather, pickle.dumps(item)) or []))

    def deal(self, items: list[Any]) -> Any:
        """Rank 0 gives an item for each rank."""
        return pickle.loads(self._send(self.comm.scatter, list(map(pickle.dumps, items)) or None))

    def trade[Item](self, items: list[Item]) -> list[Item]:
        """Give an item to each rank, and get one from each."""
        sent = list(map(pickle.dumps, items))
        return list(map(pickle.loads, self._send(self.comm.alltoall, sent)))

    def _send(self, collective: Any, pickled: Any) -> Any:
        # Pickling can fail, so it comes before the roll call.
        self.numbers()
        return collective(pickled)

    def swap(self, sent: Floats, sizes: list[int], received: Floats, expected: list[int]) -> None:
        self.numbers()
        wait(self.comm.Ialltoallv([sent, sizes], [received, expected]))

    @cached_property
    def _on_these_cores(self) -> int:
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        place = socket.gethostname(), cores
        sharers = self.everyones(place).count(place)
        return 1 if "NUMBA_NUM_THREADS" in os.environ else sharers

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on any rank, all raise the error of the first that failed."""
        # All enter or none does, so all are in equally many blocks at any roll call.
        self.numbers()
        own = None
        try:
            with sharing_cores(self._on_these_cores):
                yield
            self.numbers()
            return
        except _FailedElsewhere:
            pass
        except BaseException as error:
            own = error
            self._roll_call(True, 0.0)
        raise self._agree_on(own)

    def _agree_on(self, own: BaseException | None) -> BaseException:
        # Sending only the message at first spares the bounds that a NotConverged holds.
        here = _world().rank
        report = None if own is None else (_began(own) != here, self.rank, _began(own), str(own))
        reports = self.comm.allgather(report)
        # The rank where an error began knows most about it.
        _, first, began, message = min(filter(None, reports))
        shared = own
        if any(each is None or each[-1] != message for each in reports):
            copy = self.comm.bcast(_portable(own) if first == self.rank else None, first)
            shared = own if first == self.rank else pickle.loads(copy)
        assert shared is not None
        vars(shared)[_BEGAN] = began
        _report_on_first_rank_only()
        return shared


@contextlib.contextmanager
def together(comm: Any = None) -> Iterator[None]:
    """A block that all ranks run. If it fails on one, all raise that error, and one reports it."""
    with Ranks(comm).together():
        yield


def wait(request: Any) -> None:
    # MPI's own wait spins, which starves the rank waited for where there are more ranks than cores.
    while not request.Test():
        _give_way()


def _world() -> Any:
    try:
        world = MPI.COMM_WORLD
    except ImportError, RuntimeError:
        raise ModelError(
            "Solving on several ranks needs mpi4py and an MPI. "
            'Run `pip install "mpi4py>=4.1.2" mpich`. '
            "Leave out mpich where the machine has an MPI of its own."
        ) from None
    if (started := launched()[1]) > 1 and world.size == 1:
        raise ModelError(
            f"{started} processes were started, but MPI sees each alone. Use the mpiexec of the "
            "MPI library that mpi4py loads; `python -m mpi4py --mpi-lib-version` names it."
        )
    return world


def _began(error: BaseException) -> int:
    """It may have been shared in an inner block, and then wrapped in another error."""
    return int(vars(error).get(_BEGAN, getattr(error.__context__, _BEGAN, _world().rank)))


def _portable(error: BaseException | None) -> bytes:
    try:
        pickle.loads(pickled := pickle.dumps(error))
    except Exception:
        return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return pickled


def _report_on_first_rank_only() -> None:
    """If nothing catches a shared error, the rank where it began prints the traceback."""
    if getattr(sys.excepthook, "func", None) is not _report:
        sys.excepthook = partial(_report, sys.excepthook)


def _report(usual: Any, kind: type[BaseException], error: BaseException, trace: Any) -> None:
    if vars(error).get(_BEGAN) in (None, _world().rank):
        usual(kind, error, trace)
