"""Some runs of a simulation, played side by side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, unsigned
from bellmark.bandits.linear import intercepts
from bellmark.bandits.machines import Machines, draw_luck, next_context, payout
from bellmark.bandits.mind import Desk, Every, Mind, Moment
from bellmark.bandits.problems import Problem
from bellmark.bandits.strategy import PerContext, Strategy, core_of
from bellmark.jit import inlined, kernel, summing_kernel
from bellmark.learning.episodes import STEPS, Counts

# What is summed over the runs at each step. A run's own totals are the first three.
REWARD, REGRET, BEST, REWARD_SQUARED, REGRET_SQUARED, TOTAL_SQUARED = range(6)
SUMS, TOTALS = 6, 3

# Each part of a step waits for the one before, so this many runs take each part in turn.
LANES = 64


class Lanes(NamedTuple):
    """The present step of each run that is being played."""

    contexts: NDArray[np.uint64]
    rows: NDArray[np.uint64]
    arms: NDArray[np.uint64]
    lucks: Floats
    rewards: Floats
    regrets: Floats


class Batch(NamedTuple):
    machines: Machines
    mind: Mind
    desk: Desk
    lanes: Lanes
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
    width = 1 if core.keeps_desk else LANES
    lanes = Lanes(*np.zeros((3, LANES), np.uint64)[:, :width], *np.zeros((3, LANES))[:, :width])
    tallies = np.zeros((TOTALS, runs)), np.zeros(problem.table.shape, np.int64)
    clock = np.zeros(16, np.int64)
    return Batch(problem.machines(luck), mind, desk, lanes, luck, whim, clock, rows, *tallies)


@kernel
def play(batch: Batch, first_step: int, sums: Floats) -> None:
    """Take a step for each row of `sums`, and add to that row."""
    runs, width = len(batch.luck), len(batch.lanes.arms)
    for first in range(0, runs, width):
        at = unsigned(first), unsigned(min(width, runs - first))
        for lane in range(width):
            batch.lanes.rows[lane] = first + lane
        for step in range(len(sums)):
            batch.clock[STEPS] = first_step + step
            _show_contexts(batch, *at)
            _choose_arms(batch, *at)
            _pay(batch, *at)
            _add_up(batch.lanes.rewards, batch.lanes.regrets, batch.totals, *at, sums[step])


@inlined
def _show_contexts(batch: Batch, first: int, count: int) -> None:
    machines, lanes, step = batch.machines, batch.lanes, batch.clock[STEPS]
    if machines.means.shape[1] > 1 or machines.slopes.shape[2] or machines.terms.drift:
        for lane in range(count):
            stream = batch.luck[first + lane]
            lanes.contexts[lane] = next_context(
                machines, first + lane, step, stream, batch.desk.features
            )
            if batch.rows > 1:
                lanes.rows[lane] = (first + lane) * unsigned(batch.rows) + lanes.contexts[lane]
    for lane in range(count):
        lanes.lucks[lane] = draw_luck(machines.terms, batch.luck[first + lane])


@inlined
def _choose_arms(batch: Batch, first: int, count: int) -> None:
    lanes, offer = batch.lanes, Every(batch.machines.means.shape[2])
    for lane in range(count):
        moment = Moment(batch.whim[first + lane], batch.clock)
        lanes.arms[lane] = batch.mind.pick_place(lanes.rows[lane], offer, batch.desk, moment)


@inlined
def _pay(batch: Batch, first: int, count: int) -> None:
    machines, lanes, offer = batch.machines, batch.lanes, Every(batch.machines.means.shape[2])
    for lane in range(count):
        run, context, arm = first + lane, lanes.contexts[lane], lanes.arms[lane]
        mean = machines.means[run, context, arm]
        lanes.rewards[lane] = payout(machines.terms, mean, lanes.lucks[lane])
        lanes.regrets[lane] = machines.highest[run, context] - mean
        batch.pulls[context, arm] += 1
    for lane in range(count):
        arm, reward = lanes.arms[lane], lanes.rewards[lane]
        batch.mind.take_reward(lanes.rows[lane], offer, batch.desk, arm, reward)


@summing_kernel
def _add_up(
    paid: Floats, lost: Floats, totals: Floats, first: int, count: int, sums: Floats
) -> None:
    rewards = regrets = bests = reward_squares = regret_squares = total_squares = 0.0
    for lane in range(count):
        run, reward, regret = first + lane, paid[lane], lost[lane]
        is_best, total = 1.0 if regret == 0 else 0.0, totals[REGRET, run] + regret
        totals[REWARD, run] += reward
        totals[REGRET, run] = total
        totals[BEST, run] += is_best
        rewards, reward_squares = rewards + reward, reward_squares + reward * reward
        regrets, regret_squares = regrets + regret, regret_squares + regret * regret
        bests, total_squares = bests + is_best, total_squares + total * total
    for at, part in enumerate(
        (rewards, regrets, bests, reward_squares, regret_squares, total_squares)
    ):
        sums[at] += part
