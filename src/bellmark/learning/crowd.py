"""Many short runs on one model, with no Python between them. Each is the same as it is alone.

A learner's loop is bound to the arrays of one memory. Here those lie end to end in one block, which
a kernel blanks before each run and copies out after it.
"""

from itertools import accumulate, compress
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Flags, Floats
from bellmark.jit import address_of, call_at, inlined, kernel
from bellmark.learning.approximators import Tabular
from bellmark.learning.episodes import EPISODES, LAST_EPISODE, LAST_STEP, LOGGED, STEPS, Counts
from bellmark.learning.learner import Learner
from bellmark.learning.memory import Memory
from bellmark.learning.trial_runner import (
    CALL_SECONDS,
    PAGE_EPISODES,
    Course,
    Marks,
    add_up,
    aim_at,
    figures_at,
    is_tame,
    run_course,
    trial_of,
)
from bellmark.model.mdp import MDP

Words = NDArray[np.uint64]

# Fewer runs would not repay the compiling.
FEWEST_RUNS = 64
# For one run's memory, and for what one call keeps of all its runs' checkpoints.
MOST_WORDS, MOST_CALL_WORDS = 2**16, 2**22


def can_crowd(world: Any, learner: Learner, runs: int) -> bool:
    """Other worlds and learners keep notes outside the memory, which would pass from run to run."""
    is_table = isinstance(learner.holder, Tabular) and not learner.is_stochastic
    return runs >= FEWEST_RUNS and is_table and isinstance(world, MDP)


def run_in_crowds(memories: list[Memory], course: Course) -> None:
    """A run goes alone until one proves short, and so does any that outgrows that one."""
    done = 0
    while done < len(memories) and not course.stop.is_set():
        began, pilot, done = perf_counter(), memories[done], done + 1
        run_course(pilot, course)
        words = sum(array.nbytes for array in pilot.arrays.values()) // 8
        is_quick = perf_counter() - began < CALL_SECONDS + 1e-4 * len(course.marks)
        if is_quick and words < MOST_WORDS and pilot.counts[EPISODES] < PAGE_EPISODES // 2:
            done += _Crowd(pilot, course).run(memories[done:])
    for memory in memories[done:]:
        # After Ctrl-C, this gives a run that never began its blank estimates.
        run_course(memory, course)


class _Crowd:
    def __init__(self, pilot: Memory, course: Course) -> None:
        self.course, self.most_steps = course, 8 * int(pilot.counts[STEPS]) + 4096
        self.arrays = _blank_like(pilot, course).arrays
        sizes = [-(-array.nbytes // 8) for array in self.arrays.values()]
        self.starts = [0, *accumulate(sizes)]
        self.block = np.zeros(self.starts[-1], np.uint64)
        self.memory = memory = Memory(pilot.stage, self._named(self.block))
        for name, array in self.arrays.items():
            memory.arrays[name][:] = array
        self.blank, trial = self.block.copy(), trial_of(memory, course)
        if course.every_episode:
            pages = {name: memory.arrays[f"every_{name}"] for name in ("returns", "lengths")}
            trial = trial._replace(**pages)  # type: ignore[arg-type]
        self.graded = 0 if course.grade is None else len(memory.arrays["values"])
        loop, arguments = course.learner.plan(memory, course.setting)
        self.arguments = memory.stage.world(), trial, *arguments
        self.address = address_of(loop, *self.arguments)

    def _named(self, words: Words) -> dict[str, NDArray[Any]]:
        """The arrays in a block, or in each row of blocks."""
        places = zip(self.arrays.items(), self.starts, strict=False)
        return {
            name: words[..., start:].view(array.dtype)[..., : len(array)]
            for (name, array), start in places
        }

    def run(self, memories: list[Memory]) -> int:
        """Gives how many it did. It gives up if most of them outgrow the pilot."""
        course, done, size = self.course, 0, 8
        most = max(MOST_CALL_WORDS // (len(course.marks) * (self.graded + 6)), 1)
        while done < len(memories) and not course.stop.is_set():
            began, some = perf_counter(), memories[done : done + min(size, most)]
            left, done = self._run_together(some), done + len(some)
            size = max(1, int(len(some) * min(8, CALL_SECONDS / (perf_counter() - began))))
            course.advance((len(some) - len(left)) * course.marks[-1])
            for memory in left:
                run_course(memory, course)
            if 2 * len(left) > len(some):
                break
        return done

    def _run_together(self, memories: list[Memory]) -> list[Memory]:
        """Gives those that must go alone, which are left as they were."""
        course, runs, count = self.course, len(memories), len(self.course.marks)
        kept, rows = np.empty((runs, len(self.block)), np.uint64), runs * count
        steps, episodes, finished, gains = np.zeros((4, rows))
        totals, values = np.zeros((rows, 2)), np.zeros((rows, self.graded))
        marks, is_done = (
            Marks(steps, episodes, finished, totals, gains, values),
            np.ones(runs, bool),
        )
        streams = np.concatenate([memory.arrays["stream"] for memory in memories])
        _run_all(
            (self.address, self.arguments),
            (self.block, self.blank, kept),
            (course.unit, np.array(course.marks), self.most_steps),
            (self.memory.arrays["gain"], self.memory.arrays["values"]),
            streams,
            marks,
            is_done,
        )
        if not is_done.all():
            kept, marks = kept[is_done], Marks(*(part[is_done.repeat(count)] for part in marks))
        figures = figures_at(marks, course)
        arrays = self._named(kept) | {"checkpoints": np.full((len(kept), 1), count)}
        arrays |= {f"at_{name}": figure.reshape(-1, count) for name, figure in figures.items()}
        names = [*arrays]
        for memory, own in zip(compress(memories, is_done), zip(*arrays.values())):  # noqa: B905
            memory.arrays = dict(zip(names, own, strict=True))
        return [*compress(memories, ~is_done)]


def _blank_like(pilot: Memory, course: Course) -> Memory:
    """A memory before its first step, with twice the room that the pilot came to need."""
    memory = Memory(pilot.stage, {"stream": pilot.arrays["stream"]})
    trial_of(memory, course)
    course.learner.plan(memory, course.setting)
    memory.array("gain", 1)
    for name, array in [*memory.arrays.items()]:
        if (size := len(pilot.arrays[name])) > len(array):
            memory.array(name, 2 * size, array.dtype)
    if course.every_episode:
        room = int(pilot.counts[EPISODES]) * (1 if course.unit == EPISODES else 2) + 16
        memory.array("every_returns", room)
        memory.array("every_lengths", room, np.int64)
    return memory


@inlined
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _run_all(
    loop: tuple[int, Any],
    blocks: tuple[Words, Words, Words],
    budget: tuple[int, Counts, int],
    estimates: tuple[Floats, Floats],
    streams: Words,
    marks: Marks,
    is_done: Flags,
) -> None:
    (address, arguments), (block, blank, kept), (unit, due, most_steps) = loop, blocks, budget
    trial, (gain, values) = arguments[1], estimates
    counts = trial.counts
    for run in range(len(streams)):
        _copy(blank, block)
        trial.stream[0] = streams[run]
        for at in range(len(due)):
            row, first = run * len(due) + at, counts[LOGGED]
            aim_at(counts, unit, due[at], most_steps)
            call_at(address, arguments)
            last = counts[LOGGED]
            # Alone, a run that diverges says so.
            if counts[unit] < due[at] or last == len(trial.returns) or not is_tame(values):
                is_done[run] = False
                break
            marks.steps[row], marks.episodes[row] = counts[STEPS], counts[EPISODES]
            marks.finished[row], marks.gains[row] = last - first, gain[0]
            add_up(trial.returns[first:last], trial.lengths[first:last], marks.totals[row])
            _copy(values[: marks.values.shape[1]], marks.values[row])
        counts[LAST_STEP] = counts[LAST_EPISODE] = counts[LOGGED] = 0
        _copy(block, kept[run])
