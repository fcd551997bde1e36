"""The one driver of all learners."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.jit import thread_count
from bellmark.learning.crowd import can_crowd, run_in_crowds
from bellmark.learning.episodes import EPISODES, STEPS
from bellmark.learning.grading import exact_answer, grade_by
from bellmark.learning.learner import Learner
from bellmark.learning.memory import Memory
from bellmark.learning.rates import require_count
from bellmark.learning.run import Run
from bellmark.learning.seeds import Seeds, first_streams
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.staging import open_stages, require_world
from bellmark.learning.trial_runner import Course, run_course
from bellmark.model.criteria import Average, Criterion, Horizon, Reach
from bellmark.model.mdp import MDP
from bellmark.threads import LARGEST_SHARE, spread

# Is told the share of the work that is done.
Progress = Callable[[float], None]

MOST_RUNS = MOST_CHECKPOINTS = 1_000_000


def learn(
    world: Any,
    learner: Learner,
    criterion: Criterion,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 1,
    seed: int = 0,
    episode_limit: int | None = None,
    checkpoints: int = 20,
    policy: Any = None,
    minimize: bool | None = None,
    every_episode: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Learn from experience alone, in independent runs of so many `steps` or `episodes` each.

    `world` is an `MDP`, a `Simulator` or a Gymnasium environment. With `policy`, its values are
    learned; otherwise the best policy is. An episode is cut at `episode_limit`, which is never
    taken for its end. On an `MDP`, each checkpoint is graded against the exact answer; 0 turns that
    off. `every_episode` keeps each episode's return and length. Ctrl-C gives what has been learned.
    """
    numbers = range(require_count("runs", runs, 1, MOST_RUNS))
    run = begin(world, learner, criterion, numbers, seed, episode_limit, policy, minimize)
    return advance(
        replace(run, every_episode=every_episode), steps, episodes, checkpoints, progress
    )


def begin(
    world: Any,
    learner: Learner,
    criterion: Criterion,
    numbers: range,
    seed: int,
    episode_limit: int | None,
    policy: Any,
    minimize: bool | None,
    opener: Callable[..., list[Stage]] = open_stages,
) -> Run:
    """The runs of these numbers, before their first step."""
    _require_fit(learner, criterion, policy)
    require_world(world)
    learner, seed = learner.suited_to(world), require_count("seed", seed, 0)
    seeds = Seeds(seed, numbers)
    stages = opener(world, criterion, seeds, learner.needs(world, policy))
    if minimize is None:
        minimize = stages[0].minimize and not isinstance(criterion, Reach)
    streams = zip(stages, first_streams(seeds), strict=True)
    memories = [Memory(stage, {"stream": stream.copy()}) for stage, stream in streams]
    limit = None if episode_limit is None else require_count("episode_limit", episode_limit, 1)
    return Run(learner, criterion, policy, bool(minimize), seed, limit, False, memories)


def resume(
    run: Run,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    checkpoints: int = 20,
    world: MDP | None = None,
    progress: Progress | None = None,
) -> Run:
    """A run that goes on from where this one stopped, as if it never had. This one is unchanged.

    `world` is a model that takes the place of the run's own, with the same states and actions.
    """
    if not isinstance(run, Run):
        raise ModelError(f"Give resume the result of learn, not a {type(run).__name__}.")
    run = replace(run, memories=[memory.copy() for memory in run.memories])
    if world is not None:
        _change_world(run, world)
    return advance(run, steps, episodes, checkpoints, progress)


def _change_world(run: Run, world: MDP) -> None:
    if run.mdp is None or not isinstance(world, MDP) or not world.has_choices_of(run.mdp):
        raise ModelError(
            "A run can move only from one model to another with the same states and actions, in "
            "the same order."
        )
    if world.minimize != run.mdp.minimize:
        raise ModelError("One of these models has costs and the other rewards. Give both the same.")
    needs = run.learner.needs(world, run.policy)
    (stage,) = open_stages(world, run.criterion, Seeds(run.seed, range(1)), needs)
    if not np.array_equal(stage.ended, run.memories[0].stage.ended):
        raise ModelError("Episodes must end in the same states of both models.")
    run.exact = None
    for memory in run.memories:
        memory.stage = stage


def _require_fit(learner: Learner, criterion: Criterion, policy: Any) -> None:
    if not isinstance(learner, Learner):
        raise ModelError(f"The learner is {learner!r}. Give one such as QLearning().")
    name = type(learner).__name__
    if not isinstance(criterion, Criterion) or isinstance(criterion, Horizon):
        raise ModelError(
            f"The criterion is {criterion!r}. Learners take Discounted(0.99), Total(), Reach(...) "
            "or Average(). To cut episodes short, give episode_limit."
        )
    if isinstance(criterion, Average) and not learner.is_differential:
        raise ModelError(f"{name} has no form for Average(). Use QLearning, Sarsa or TD.")
    if policy is None and not learner.controls:
        raise ModelError(f"{name} learns the values of a given policy. Pass it as policy=.")
    if policy is not None and not learner.predicts:
        raise ModelError(
            f"{name} finds its own policy. To predict a given one, use TD or MonteCarlo."
        )


def require_budget(steps: int | None, episodes: int | None) -> tuple[int, int]:
    """STEPS or EPISODES, and how many."""
    if (steps is None) == (episodes is None):
        raise ModelError("Give one budget for each run: steps= or episodes=.")
    unit, name = (EPISODES, "episodes") if steps is None else (STEPS, "steps")
    return unit, require_count(name, episodes if steps is None else steps, 1)


def marks_of(budget: int, checkpoints: int) -> list[int]:
    """How much of the budget is spent by each checkpoint."""
    parts = min(max(require_count("checkpoints", checkpoints, 0), 1), budget, MOST_CHECKPOINTS)
    return [budget * part // parts for part in range(1, parts + 1)]


def advance(
    run: Run,
    steps: int | None,
    episodes: int | None,
    checkpoints: int,
    progress: Progress | None,
    is_piece: bool = False,
) -> Run:
    """A piece of a sweep stays on its thread, and has several runs only where they can crowd."""
    unit, budget = require_budget(steps, episodes)
    marks = marks_of(budget, checkpoints)
    stage, memories, grade = run.memories[0].stage, run.memories, None
    if unit == EPISODES and not (stage.can_end or run.episode_limit):
        raise ModelError("This model's episodes never end. Give steps=, or an episode_limit.")
    # Faults in the learner or its policies show before any solving.
    stage.world()
    run.learner.plan(memories[0], run.setting)
    if checkpoints and isinstance(stage, ModelStage):
        run.exact = run.exact or exact_answer(stage, run.criterion, run.policy, run.minimize)
        grade = grade_by(run.exact, stage, run.learner.is_stochastic)
    done, stop, lock = 0, threading.Event(), threading.Lock()

    def count(units: int) -> None:
        nonlocal done
        if progress is not None:
            with lock:
                done += units
                progress(done / (budget * len(memories)))

    limits = run.episode_limit or 0, run.every_episode, unit, marks
    course = Course(run.learner, run.setting, *limits, grade, stop, count)

    is_crowd = len(memories) > 1 if is_piece else can_crowd(run.mdp, run.learner, len(memories))
    is_crowd = is_crowd and not any("checkpoints" in memory.arrays for memory in memories)

    def run_some(first: int, last: int) -> None:
        try:
            if is_crowd:
                run_in_crowds(memories[first:last], course)
            else:
                for memory in memories[first:last]:
                    run_course(memory, course)
        except BaseException:
            stop.set()
            raise

    with _stopping_on_interrupt(stop):
        shares = 3 * thread_count() if is_crowd else len(memories)
        in_parallel = not is_piece and stage.is_compiled and len(memories) > 1
        spread(run_some, len(memories), in_parallel * shares * LARGEST_SHARE)
    run.interrupted = stop.is_set()
    if run.interrupted:
        warnings.warn("Stopped early. The run holds what was learned so far.", stacklevel=3)
    return run


@contextlib.contextmanager
def _stopping_on_interrupt(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C lets each loop finish its step. A second does what it would have done."""
    before = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(before):
        yield
        return

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, before)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
