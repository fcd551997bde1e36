"""Take one run forward, in calls of its compiled loop that are short enough for Ctrl-C."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats
from bellmark.errors import Diverged, ModelError
from bellmark.jit import inlined, kernel
from bellmark.learning.episodes import (
    EPISODES,
    LAST_EPISODE,
    LAST_STEP,
    LENGTH,
    LOGGED,
    STEPS,
    Counts,
    Trial,
)
from bellmark.learning.grading import Grade
from bellmark.learning.learner import Learner, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.stage import explaining

CALL_SECONDS = 0.05
FIRST_CALL_STEPS, MOST_CALL_STEPS = 4096, 2**22
PAGE_EPISODES = 2**15
LONGEST_EPISODE = 20_000_000
LARGEST_VALUE = 1e150


class Course(NamedTuple):
    """What all runs of one call are to do."""

    learner: Learner
    setting: Setting
    episode_limit: int
    every_episode: bool
    # STEPS or EPISODES, and how many more of them there are at each checkpoint.
    unit: int
    marks: list[int]
    grade: Grade | None
    stop: threading.Event
    # Is told how many more units are done.
    advance: Callable[[int], None]


def trial_of(memory: Memory, course: Course) -> Trial:
    pages = np.empty(PAGE_EPISODES), np.empty(PAGE_EPISODES, np.int64)
    carried = memory.arrays["stream"], memory.counts, memory.array("held_earned", 1)
    return Trial(*carried, *pages, course.episode_limit, course.setting.sign)


@inlined
def aim_at(counts: Counts, unit: int, mark: int, last_step: int) -> None:
    """Have the next call of a loop stop at this many units, or else at `last_step`."""
    counts[LAST_STEP] = min(last_step, mark) if unit == STEPS else last_step
    counts[LAST_EPISODE] = mark if unit == EPISODES else -1


@kernel
def add_up(returns: Floats, lengths: Counts, totals: Floats) -> None:
    """Summing in order gives the same digits wherever the calls happen to end."""
    earned, steps = totals[0], totals[1]
    for at in range(len(returns)):
        earned, steps = earned + returns[at], steps + lengths[at]
    totals[0], totals[1] = earned, steps


@kernel
def is_tame(estimates: Floats) -> bool:
    """Whether all are still far from overflow."""
    wild = 0
    for at in range(len(estimates)):
        wild += not abs(estimates[at]) < LARGEST_VALUE
    return wild == 0


def run_course(memory: Memory, course: Course) -> None:
    counts, unit, trial = memory.counts, course.unit, trial_of(memory, course)
    origin, size = int(counts[unit]), FIRST_CALL_STEPS
    for mark in course.marks:
        totals, before = np.zeros(2), counts[:2].tolist()
        while counts[unit] < origin + mark and not course.stop.is_set():
            began, steps, done = perf_counter(), int(counts[STEPS]), int(counts[unit])
            aim_at(counts, unit, origin + mark, steps + size)
            counts[LOGGED] = 0
            _call(memory, course, trial)
            _log(memory, course, trial, totals)
            if unit == EPISODES and not course.episode_limit and counts[LENGTH] > LONGEST_EPISODE:
                raise ModelError(
                    f"An episode has not ended after {LONGEST_EPISODE:,} steps, and may never. "
                    "Give an episode_limit, or a budget of steps."
                )
            course.advance(int(counts[unit]) - done)
            pace = (counts[STEPS] - steps) / (perf_counter() - began)
            size = int(min(max(pace * CALL_SECONDS, 16), 32 * size, MOST_CALL_STEPS))
        if counts[STEPS] > before[STEPS]:
            _record(memory, course, totals, int(counts[EPISODES] - before[EPISODES]))
    # What is left of the last call's limits must not make two equal runs differ.
    counts[[LAST_STEP, LAST_EPISODE, LOGGED]] = 0
    # The last step may have met more of the world.
    memory.stage.world()
    course.learner.plan(memory, course.setting)


def _call(memory: Memory, course: Course, trial: Trial) -> None:
    world = memory.stage.world()
    loop, arguments = course.learner.plan(memory, course.setting)
    with explaining(memory.stage):
        loop(world, trial, *arguments)
    estimates = [memory.arrays[name] for name in ("values", "critic") if name in memory.arrays]
    if not all(map(is_tame, estimates)):
        raise Diverged(
            f"{type(course.learner).__name__} diverged within {trial.counts[STEPS]:,} steps: its "
            "values grew without bound. Lower its step size or trace decay, or use a discount."
        )


def _log(memory: Memory, course: Course, trial: Trial, totals: Floats) -> None:
    logged, last = trial.counts[LOGGED], int(trial.counts[EPISODES])
    add_up(trial.returns[:logged], trial.lengths[:logged], totals)
    if course.every_episode:
        for name, page in ("returns", trial.returns), ("lengths", trial.lengths):
            kept = memory.array(f"every_{name}", 1 << last.bit_length(), page.dtype)
            kept[last - logged : last] = page[:logged]


class Marks(NamedTuple):
    """How things stood at some checkpoints, with an entry or a row for each."""

    steps: Floats
    episodes: Floats
    # Of the episodes since the checkpoint before: their number, returns and lengths.
    finished: Floats
    totals: Floats
    # Maximised. The values are there only if they are to be graded.
    gains: Floats
    values: Floats


def figures_at(marks: Marks, course: Course) -> dict[str, Floats]:
    figures = {"step": marks.steps, "episode": marks.episodes}
    if course.grade is not None:
        figures |= course.grade(marks.values, marks.gains)
    if course.setting.is_average:
        figures["gain"] = 0 + course.setting.sign * marks.gains
    means = marks.totals.T / np.where(marks.finished, marks.finished, np.nan)
    return figures | {"return": means[0], "length": means[1]}


def _record(memory: Memory, course: Course, totals: Floats, episodes: int) -> None:
    """Each figure has an array named "at_" and its name, with room for later checkpoints."""
    values, gain = np.empty(0), memory.array("gain", 1)
    if course.grade is not None:
        values = memory.outputs("values", course.learner.holder, course.setting.policy is not None)
    steps, ever, lately = np.array([*memory.counts[:2].tolist(), episodes], float)[:, None]
    found = figures_at(Marks(steps, ever, lately, totals[None], gain, values[None]), course)
    figures = {name: figure[0] for name, figure in found.items()} | course.learner.figures(memory)
    count = memory.array("checkpoints", 1, np.int64)
    at, count[0] = int(count[0]), count[0] + 1
    for name, figure in figures.items():
        memory.array(f"at_{name}", 1 << at.bit_length(), fill=np.nan)[at] = figure
