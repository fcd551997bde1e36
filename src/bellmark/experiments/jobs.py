"""One piece of a sweep, as any worker does it. Run i depends only on the seed and on i."""

import copy
import threading
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from bellmark.arrays import Floats
from bellmark.bandits.results import FIGURES
from bellmark.bandits.simulation import simulate_runs
from bellmark.bandits.strategy import Strategy
from bellmark.errors import Diverged
from bellmark.experiments.variants import Contender
from bellmark.learning.crowd import can_crowd
from bellmark.learning.learn import advance, begin, marks_of
from bellmark.learning.learner import Learner
from bellmark.learning.run import Run
from bellmark.learning.stages.spaces import is_environment
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.staging import Needs, open_stages
from bellmark.model.mdp import MDP
from bellmark.planning.solution import Evaluation

# A bandit's runs are too short to hand out one by one.
BANDIT_RUNS = 250

# Columns with an entry for each run and checkpoint.
Rows = dict[str, Floats]


class Abandoned(Exception):
    """The sweep has stopped, so this piece need not finish."""


@dataclass(frozen=True)
class Course:
    """With the world and the contender, all that decides a run."""

    criterion: Any
    steps: int | None
    episodes: int | None
    seed: int
    episode_limit: int | None
    checkpoints: int
    policy: Any
    minimize: bool | None


@dataclass(eq=False)
class Job:
    """What all pieces share. It goes to each of Dask's workers once."""

    world: Any
    course: Course
    exact: Evaluation | None = None
    # These two stay in their process.
    stop: threading.Event = field(default_factory=threading.Event)
    _stages: dict[Needs, Stage] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.world, self.course, self.exact)

    def begin(self, learner: Learner, runs: range) -> Run:
        # Threads cannot share a live environment.
        world = copy.deepcopy(self.world) if is_environment(self.world) else self.world
        own = self.course
        settings = own.seed, own.episode_limit, own.policy, own.minimize
        run = begin(world, learner, own.criterion, runs, *settings, opener=self._open)
        return replace(run, exact=self.exact)

    def _open(self, world: Any, criterion: Any, seeds: Any, needs: Needs) -> list[Stage]:
        if not isinstance(world, MDP):
            return open_stages(world, criterion, seeds, needs)
        if needs not in self._stages:
            self._stages[needs] = open_stages(world, criterion, seeds, needs)[0]
        return [self._stages[needs]] * len(seeds)

    def check_in(self, _: float) -> None:
        if self.stop.is_set():
            raise Abandoned


def pieces_of(job: Job, contender: Contender, runs: int, most: int) -> list[range]:
    """Runs of a learner go up to `most` at a time, where that saves time."""
    size = BANDIT_RUNS
    if isinstance(contender, Learner):
        size = max(most, 1) if can_crowd(job.world, contender, runs) else 1
    return [range(first, min(first + size, runs)) for first in range(0, runs, size)]


def do_piece(job: Job, contender: Contender, runs: range) -> Rows:
    course = job.course
    if isinstance(contender, Strategy):
        found = simulate_runs(
            job.world, contender, course.steps or 0, runs, course.seed, job.check_in
        )
        counts = {"run": np.array(runs, float), "step": np.full(len(runs), float(found.steps))}
        return counts | {name: found.by_run(name) for name in FIGURES}
    try:
        run = job.begin(contender, runs)
        advance(run, course.steps, course.episodes, course.checkpoints, job.check_in, is_piece=True)
    except Diverged:
        if len(runs) > 1:
            return _joined([do_piece(job, contender, range(at, at + 1)) for at in runs])
        count = len(marks_of(course.steps or course.episodes or 0, course.checkpoints))
        return {"run": np.full(count, float(runs[0])), "diverged": np.ones(count)}
    if run.interrupted:
        raise KeyboardInterrupt
    figures = {name: figure.ravel() for name, figure in run.figures.items()}
    return {"run": np.repeat(np.array(runs, float), run.steps.shape[1])} | figures


def _joined(parts: list[Rows]) -> Rows:
    names, gaps = dict.fromkeys(chain(*parts)), np.full(len(parts[0]["run"]), np.nan)
    return {name: np.concatenate([rows.get(name, gaps) for rows in parts]) for name in names}
