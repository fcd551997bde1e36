"""Counts a solve's iterations, and tells the trace and the progress callback about each."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple


class Iteration(NamedTuple):
    """One backup of every state, and the work that led up to it."""

    number: int
    # Since the solve began.
    seconds: float
    # Of the bounds proven so far.
    half_width: float
    # The states whose greedy action changed.
    changed: int
    step: str


Progress = Callable[[Iteration], None]


class Monitor:
    def __init__(
        self, trace: bool = False, progress: Progress | None = None, most: int | None = None
    ) -> None:
        self.trace: list[Iteration] | None = [] if trace else None
        self.iterations = 0
        self.most = most or 2**62
        self._progress = progress
        self._began = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    @property
    def exhausted(self) -> str:
        return f"It stopped at max_iterations={self.most}."

    def record(self, half_width: float, changed: int, step: str) -> None:
        self.iterations += 1
        if self.trace is not None or self._progress is not None:
            iteration = Iteration(self.iterations, self.seconds, half_width, changed, step)
            if self.trace is not None:
                self.trace.append(iteration)
            if self._progress is not None:
                self._progress(iteration)
