"""Chapters 6 and 7: predicting a random walk."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.figures.drawing import EXACT, curves, sheet


def random_walk(runs: int = 100) -> Figure:
    """Example 6.2: TD and Monte Carlo on the random walk"""
    walk = bm.worlds.random_walk()
    predict = partial(bm.learn, walk, criterion=bm.Total(), policy="uniform")
    figure, (left, right) = sheet(1, 2, (11, 4.4))
    exact = bm.evaluate(walk, bm.Policy.uniform(walk), bm.Total())
    left.plot([*"ABCDE"], exact.values[1:-1], label="exact", **EXACT)
    td = bm.TD(step_size=0.1, initial=0.5)
    values = {f"after {n}": predict(td, episodes=n).values[0, 1:-1] for n in (1, 10, 100)}
    curves(left, values, [*"ABCDE"], xlabel="State", ylabel="TD's estimate, after so many episodes")
    learners: dict[str, bm.TD | bm.MonteCarlo] = {
        f"TD {size}": bm.TD(step_size=size, initial=0.5) for size in (0.05, 0.1, 0.15)
    }
    for size in 0.01, 0.02, 0.03, 0.04:
        learners[f"MC {size}"] = bm.MonteCarlo(step_size=size, initial=0.5, first_visit=False)
    errors = {
        name: predict(learner, episodes=100, runs=runs, checkpoints=100).error.mean(axis=0)
        for name, learner in learners.items()
    }
    curves(right, errors, xlabel="Episodes", ylabel="RMS error, by step size", ylim=(0, 0.25))
    return figure


def n_steps(runs: int = 100) -> Figure:
    """n-step TD on a random walk of 19 states"""
    walk = bm.worlds.random_walk(length=19, left_reward=-1)
    sizes, learners = np.linspace(0, 1, 31) ** 2, {f"n = {2**k}": bm.TD(n=2**k) for k in range(10)}
    grid = {"step_size": sizes}
    sweep = bm.compare(
        walk, learners, bm.Total(), grid=grid, policy="uniform", episodes=10, runs=runs
    )
    errors = sweep.by_run("error", over="mean").mean(axis=1).reshape(len(learners), -1)
    figure, axes = sheet(size=(7, 5))
    curves(axes, dict(zip(learners, errors, strict=True)), sizes, ylim=(0.2, 0.55))
    axes.set(xlabel="Step size", ylabel="RMS error over the first 10 episodes")
    return figure
