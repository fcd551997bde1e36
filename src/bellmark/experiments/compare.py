"""`compare`"""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bellmark.bandits.problems import Problem
from bellmark.bandits.strategy import Strategy
from bellmark.errors import ModelError
from bellmark.experiments.executors import finished, require_executor
from bellmark.experiments.folder import Folder
from bellmark.experiments.jobs import Course, Job, Rows, do_piece, pieces_of
from bellmark.experiments.sweep import Sweep
from bellmark.experiments.variants import Variant, variants_of
from bellmark.formats.files import PathLike
from bellmark.learning.grading import exact_answer
from bellmark.learning.learn import MOST_RUNS, Progress, require_budget
from bellmark.learning.rates import require_count
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.model.criteria import Criterion

FEWEST_PIECES, LARGEST_PIECE = 16, 2048


def compare(
    world: Any,
    contenders: Any,
    criterion: Criterion | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 30,
    seed: int = 0,
    episode_limit: int | None = None,
    checkpoints: int = 20,
    policy: Any = None,
    minimize: bool | None = None,
    executor: Any = None,
    results: PathLike | None = None,
    version: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Run learners on a world, or strategies on a bandit problem, each on the same seeds.

    `contenders` is a list or {name: contender}, and `grid` is {setting: values}. `executor` is a
    `concurrent.futures.Executor` or a Dask client; the numbers are the same on all. Finished runs
    are kept in the folder `results`, and not done again. That needs a `version` for your own code.
    """
    course = Course(criterion, steps, episodes, seed, episode_limit, checkpoints, policy, minimize)
    variants = variants_of(contenders, grid)
    return sweep(world, variants, course, runs, executor, results, version, progress)


def sweep(
    world: Any,
    variants: list[Variant],
    course: Course,
    runs: int,
    executor: Any,
    results: PathLike | None,
    version: str | None,
    progress: Progress | None,
) -> Sweep:
    require_executor(executor)
    runs = require_count("runs", runs, 1, MOST_RUNS)
    job = _checked_job(world, variants, course)
    folder = None if results is None else Folder(results, job, version)
    stems = [folder.stem_of(each.contender) if folder else "" for each in variants]
    # A folder keeps each run as soon as it is done.
    most = 1 if folder else min(runs * len(variants) // FEWEST_PIECES, LARGEST_PIECE)
    pieces = [
        (at, own)
        for at, each in enumerate(variants)
        for own in pieces_of(job, each.contender, runs, most)
    ]
    found: list[Rows | None] = [
        folder.find(stems[at], own) if folder else None for at, own in pieces
    ]
    missing = [place for place, rows in enumerate(found) if rows is None]
    reused = len(variants) * runs - sum(len(pieces[place][1]) for place in missing)
    if missing:
        tasks = [(variants[pieces[place][0]].contender, pieces[place][1]) for place in missing]
        with contextlib.closing(finished(executor, job, tasks)) as coming:
            for done, (task, rows) in enumerate(coming, len(pieces) - len(missing) + 1):
                found[missing[task]], (at, own) = rows, pieces[missing[task]]
                if folder:
                    folder.keep(stems[at], own, rows)
                if progress is not None:
                    progress(done / len(pieces))
    parts = [(at, rows) for (at, _), rows in zip(pieces, found, strict=True) if rows is not None]
    return Sweep.of(job, variants, runs, reused, parts)


def _checked_job(world: Any, variants: list[Variant], course: Course) -> Job:
    """Every fault that can be seen now is, and not an hour into the sweep."""
    is_bandit = isinstance(world, Problem)
    if any(isinstance(each.contender, Strategy) != is_bandit for each in variants):
        raise ModelError("Learners need a world, and strategies a bandit problem. Give one kind.")
    _, budget = require_budget(course.steps, course.episodes)
    course = replace(course, **{"steps" if course.episodes is None else "episodes": budget})  # type: ignore[arg-type]
    require_count("checkpoints", course.checkpoints, 0)
    job = Job(world, course)
    if is_bandit:
        for name in "criterion", "episodes", "episode_limit", "policy", "minimize":
            if getattr(course, name) is not None:
                raise ModelError(f"A bandit problem takes no {name}. Leave it out.")
        for each in variants:
            do_piece(Job(world, replace(course, steps=1)), each.contender, range(1))
        return job
    for each in variants:
        run = job.begin(each.contender, range(1))  # type: ignore[arg-type]
        run.memories[0].stage.world()
        run.learner.plan(run.memories[0], run.setting)
    job.course = replace(course, minimize=run.minimize)
    if isinstance(stage := run.memories[0].stage, ModelStage):
        if course.policy is not None:
            job.course = replace(job.course, policy=stage.policy(course.policy))
        if course.checkpoints:
            job.exact = exact_answer(stage, run.criterion, job.course.policy, run.minimize)
    return job
