"""Run strategies on a problem. Run i depends only on the seed and on i."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import batched
from typing import Any

import numpy as np

from bellmark.arrays import Floats
from bellmark.bandits.batch import SUMS, TOTALS, play, shape_of, start_batch
from bellmark.bandits.problems import Problem
from bellmark.bandits.results import Comparison, Result, Study
from bellmark.bandits.strategy import PerContext, Strategy, core_of, require_strategy
from bellmark.errors import ModelError
from bellmark.learning.calling import unchecked
from bellmark.learning.rates import require_count, require_number
from bellmark.threads import LARGEST_SHARE, SHARED_WORK, spread

# Is told the share of the work that is done.
Progress = Callable[[float], None]

# The runs are divided without regard to the cores, so that their number cannot change a sum.
BATCHES_AT_ONCE = 16
LEAST_BATCH_RUNS, MOST_BATCH_RUNS = 16, 256
MOST_BATCH_BYTES = 2**23
MOST_CALL_STEPS = 2**14
MOST_RUNS = MOST_STEPS = 10**9


def simulate(
    problem: Problem,
    strategy: Strategy,
    *,
    steps: int = 1000,
    runs: int = 2000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Play independent runs of so many steps. Memory grows with their sum, not their product."""
    numbers = range(require_count("runs", runs, 1, MOST_RUNS))
    return simulate_runs(problem, strategy, steps, numbers, seed, progress)


def simulate_runs(
    problem: Problem,
    strategy: Strategy,
    steps: int,
    numbers: range,
    seed: int,
    progress: Progress | None,
) -> Result:
    _require_fit(problem, strategy)
    steps, runs = require_count("steps", steps, 1, MOST_STEPS), len(numbers)
    words = np.random.PCG64(require_count("seed", seed, 0)).advance(2 * numbers.start)
    seeds = words.random_raw((runs, 2))
    rows, arms, features = shape_of(problem, strategy)
    run_bytes = sum(part.nbytes for part in core_of(strategy).blank(rows, arms, features).values())
    # Few runs still share out among two threads, but are quicker side by side than one by one.
    size = max(
        math.ceil(runs / BATCHES_AT_ONCE), 1 if features else min(runs // 2, LEAST_BATCH_RUNS)
    )
    size = max(1, min(size, MOST_BATCH_RUNS, MOST_BATCH_BYTES // run_bytes))
    step_work = size * (10 + arms * (2 + problem.feature_count + features**2 // 2))
    stride = max(1, min(LARGEST_SHARE // step_work, MOST_CALL_STEPS))

    sums, totals = np.zeros((steps, SUMS)), np.empty((runs, TOTALS))
    pulls = np.zeros(problem.table.shape)
    for firsts in batched(range(0, runs, size), BATCHES_AT_ONCE, strict=False):
        wave = _Wave(problem, strategy, [seeds[first : first + size] for first in firsts])
        last = min(firsts[-1] + size, runs)
        for step in range(0, steps, stride):
            stretch = sums[step : step + stride]
            stretch += wave.advance(step, len(stretch), step_work)
            if progress is not None:
                progress((firsts[0] + (last - firsts[0]) * (step + len(stretch)) / steps) / runs)
        for number, first in enumerate(firsts):
            totals[first : first + size] = wave.batches[number].totals.T
            pulls += wave.batches[number].pulls
    return Result(problem, strategy, int(seed), sums, totals, pulls / runs)


class _Wave:
    """Batches that go forward together. Each is set up by the thread that first plays it."""

    def __init__(self, problem: Problem, strategy: Strategy, seeds: list[Any]) -> None:
        self.problem, self.strategy, self.seeds = problem, strategy, seeds
        self.batches = {0: start_batch(problem, strategy, seeds[0])}
        self.play = unchecked(play, self.batches[0], 0, np.empty((1, SUMS)))

    def advance(self, step: int, steps: int, step_work: int) -> Floats:
        count = len(self.seeds)
        sums = np.zeros((count, steps, SUMS))

        def play_some(start: int, stop: int) -> None:
            for number in range(start, stop):
                if number not in self.batches:
                    seeds = self.seeds[number]
                    self.batches[number] = start_batch(self.problem, self.strategy, seeds)
                self.play(self.batches[number], step, sums[number])

        # Work that is worth sharing goes out a batch at a time, so that no thread waits for long.
        is_shared = count * steps * step_work >= SHARED_WORK
        spread(play_some, count, is_shared * (count - 1) * LARGEST_SHARE)
        return sums.sum(axis=0)


def compare(
    problem: Problem,
    strategies: Iterable[Strategy] | Mapping[Any, Strategy],
    *,
    steps: int = 1000,
    runs: int = 2000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Several strategies, as a list or {name: strategy}, on the same machines and the same luck."""
    if not isinstance(strategies, Mapping):
        listed = strategies if isinstance(strategies, Iterable) else [strategies]
        strategies = {repr(strategy): strategy for strategy in listed}
    if not strategies:
        raise ModelError("There are no strategies to compare. Give at least one.")
    for strategy in strategies.values():
        _require_fit(problem, strategy)
    results: dict[Any, Result] = {}

    def report(share: float) -> None:
        if progress is not None:
            progress((len(results) + share) / len(strategies))

    for name, strategy in strategies.items():
        results[name] = simulate(
            problem, strategy, steps=steps, runs=runs, seed=seed, progress=report
        )
    return Comparison(results)


def study(
    problem: Problem,
    families: Mapping[Any, Mapping[float, Strategy]],
    *,
    steps: int = 1000,
    runs: int = 2000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Study:
    """How each strategy's reward depends on a parameter, given {name: {value: strategy}}."""
    if not (
        isinstance(families, Mapping)
        and all(isinstance(family, Mapping) and family for family in families.values())
    ):
        raise ModelError(
            "Give study {name: {value: strategy}}, as in "
            "{'gradient': {size: Gradient(size) for size in (0.1, 0.2, 0.4)}}."
        )
    strategies = {}
    for name, family in families.items():
        for value, strategy in family.items():
            require_number(f"A value of {name!r}", value, -np.inf)
            strategies[name, value] = strategy
    results = compare(problem, strategies, steps=steps, runs=runs, seed=seed, progress=progress)
    return Study(
        {name: {value: results[name, value] for value in each} for name, each in families.items()}
    )


def _require_fit(problem: Problem, strategy: Strategy) -> None:
    if not isinstance(problem, Problem) or type(problem) is Problem:
        raise ModelError(f"The problem is {problem!r}. Give one such as bm.bandits.Testbed().")
    require_strategy(strategy)
    if isinstance(strategy, PerContext) and problem.feature_count:
        raise ModelError(
            f"{problem!r} shows numbers, which never repeat, so {strategy!r} would learn nothing. "
            "Use LinUCB or LinearThompson."
        )
    if strategy.reads_features and not shape_of(problem, strategy)[2]:
        raise ModelError(f"{problem!r} has no context, so {strategy!r} needs its intercept.")
    if core_of(strategy).reward_limits == (0, 1) and not problem.terms.pays_one_or_nothing:
        raise ModelError(
            f"{strategy!r} needs rewards from 0 to 1, and those of {problem!r} are normal. "
            "Give rewards='gaussian'."
        )
