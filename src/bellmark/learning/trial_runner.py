"""Take one run forward, in calls of its compiled loop that are short enough for Ctrl-C."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from bellmark.errors import Diverged, ModelError
from bellmark.learning.episodes import (
    EPISODES,
    LAST_EPISODE,
    LAST_STEP,
    LENGTH,
    LOGGED,
    STEPS,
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


def run_course(memory: Memory, course: Course) -> None:
    counts, unit = memory.counts, course.unit
    pages = np.empty(PAGE_EPISODES), np.empty(PAGE_EPISODES, np.int64)
    carried = memory.arrays["stream"], counts, memory.array("held_earned", 1)
    trial = Trial(*carried, *pages, course.episode_limit, course.setting.sign)
    origin, size = int(counts[unit]), FIRST_CALL_STEPS
    for mark in course.marks:
        totals, before = np.zeros(2), counts[:2].copy()
        while counts[unit] < origin + mark and not course.stop.is_set():
            began, (steps, _), done = perf_counter(), counts[:2].tolist(), int(counts[unit])
            counts[LAST_STEP] = min(steps + size, origin + mark) if unit == STEPS else steps + size
            counts[LAST_EPISODE], counts[LOGGED] = origin + mark if unit == EPISODES else -1, 0
            _call(memory, course, trial)
            _log(memory, course, trial, totals)
            if unit == EPISODES and not course.episode_limit and counts[LENGTH] > LONGEST_EPISODE:
                raise ModelError(
                    f"An episode has not ended after {LONGEST_EPISODE:,} steps, and may never. "
                    "Give an episode_limit, or a budget of steps."
                )
            course.advance(int(counts[unit]) - done)
            pace = (counts[STEPS] - steps) / (perf_counter() - began)
            size = int(np.clip(pace * CALL_SECONDS, 16, min(32 * size, MOST_CALL_STEPS)))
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
    if not all(float(max(each.max(), -each.min())) < LARGEST_VALUE for each in estimates):
        raise Diverged(
            f"{type(course.learner).__name__} diverged within {trial.counts[STEPS]:,} steps: its "
            "values grew without bound. Lower its step size or trace decay, or use a discount."
        )


def _log(memory: Memory, course: Course, trial: Trial, totals: np.ndarray) -> None:
    logged = trial.counts[LOGGED]
    for place, (name, page) in enumerate([("returns", trial.returns), ("lengths", trial.lengths)]):
        # Summing in order gives the same digits wherever the calls happen to end.
        totals[place] = np.append(totals[place], page[:logged]).cumsum()[-1]
        if course.every_episode:
            last = int(trial.counts[EPISODES])
            kept = memory.array(f"every_{name}", 1 << last.bit_length(), page.dtype)
            kept[last - logged : last] = page[:logged]


def _record(memory: Memory, course: Course, totals: np.ndarray, episodes: int) -> None:
    """Each figure has an array named "at_" and its name, with room for later checkpoints."""
    means = totals / episodes if episodes else [np.nan] * 2
    figures = {"step": memory.counts[STEPS], "episode": memory.counts[EPISODES]}
    if course.grade is not None:
        values = memory.outputs("values", course.learner.holder, course.setting.policy is not None)
        figures |= course.grade(values, float(memory.array("gain", 1)[0]))
    if course.setting.is_average:
        figures["gain"] = 0 + course.setting.sign * memory.arrays["gain"][0]
    figures |= {"return": means[0], "length": means[1]} | course.learner.figures(memory)
    count = memory.array("checkpoints", 1, np.int64)
    at, count[0] = int(count[0]), count[0] + 1
    for name, figure in figures.items():
        memory.array(f"at_{name}", 1 << at.bit_length(), fill=np.nan)[at] = figure
