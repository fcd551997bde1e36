"""Some runs of a simulation, played side by side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, unsigned
from bellmark.bandits.linear import intercepts
from bellmark.bandits.machines import Machines, next_context, payout
from bellmark.bandits.mind import Desk, Every, Mind, Moment
from bellmark.bandits.problems import Problem
from bellmark.bandits.strategy import PerContext, Strategy, core_of
from bellmark.jit import kernel
from bellmark.learning.episodes import STEPS, Counts

# What is summed over the runs at each step. A run's own totals are the first three.
REWARD, REGRET, BEST, REWARD_SQUARED, REGRET_SQUARED, TOTAL_SQUARED = range(6)
SUMS, TOTALS = 6, 3

# One run's steps must wait for each other, so this many runs take turns.
LANES = 16


class Batch(NamedTuple):
    machines: Machines
    mind: Mind
    desk: Desk
    # Each run has one for its machine and one for its choices, so strategies meet the same luck.
    luck: NDArray[np.uint64]
    whim: NDArray[np.uint64]
    clock: Counts
    # The mind's rows for one run: 1, or one for each context.
    rows: int
    totals: Floats
    # By context and arm.
    pulls: Counts


def shape_of(problem: Problem, strategy: Strategy) -> tuple[int, int, int]:
    """The rows, arms and features of one run's knowledge."""
    contexts, arms = problem.table.shape
    features = intercepts(strategy) + (problem.feature_count or len(problem.contexts))
    rows = contexts if isinstance(strategy, PerContext) else 1
    return rows, arms, features if strategy.reads_features else 0


def start_batch(problem: Problem, strategy: Strategy, seeds: NDArray[np.uint64]) -> Batch:
    runs, (rows, arms, features), core = len(seeds), shape_of(problem, strategy), core_of(strategy)
    # The spare words keep the batches of two threads off one line of the cache.
    luck, whim = (np.resize(words, (runs + 8, 1))[:runs] for words in seeds.T)
    mind, desk = core.mind(core.blank(runs * rows, arms, features)), Desk.sized(arms, features)
    desk.features[: intercepts(strategy)] = 1
    tallies = np.zeros((runs, TOTALS)), np.zeros(problem.table.shape, np.int64)
    return Batch(problem.machines(luck), mind, desk, luck, whim, np.zeros(16, np.int64), rows, *tallies)


@kernel
def play(batch: Batch, first_step: int, sums: Floats) -> None:
    """Take a step for each row of `sums`, and fill that row."""
    machines, mind, desk = batch.machines, batch.mind, batch.desk
    offer, runs = Every(machines.means.shape[2]), len(batch.totals)
    for first_run in range(0, runs, LANES):
        for at in range(len(sums)):
            step = batch.clock[STEPS] = first_step + at
            for lane in range(first_run, min(first_run + LANES, runs)):
                run = unsigned(lane)
                luck, moment = batch.luck[run], Moment(batch.whim[run], batch.clock)
                context = next_context(machines, run, step, luck, desk.features)
                row = run * unsigned(batch.rows) + context if batch.rows > 1 else run
                arm = unsigned(mind.pick_place(row, offer, desk, moment))
                mean = machines.means[run, context, arm]
                reward = payout(machines.terms, mean, luck)
                mind.take_reward(row, offer, desk, arm, reward)

                regret, total, into = machines.highest[run, context] - mean, batch.totals[run], sums[at]
                is_best, regret_so_far = regret == 0, total[REGRET] + regret
                batch.pulls[context, arm] += 1
                total[REWARD] += reward
                total[REGRET] = regret_so_far
                total[BEST] += is_best
                into[REWARD] += reward
                into[REGRET] += regret
                into[BEST] += is_best
                into[REWARD_SQUARED] += reward * reward
                into[REGRET_SQUARED] += regret * regret
                into[TOTAL_SQUARED] += regret_so_far * regret_so_far
