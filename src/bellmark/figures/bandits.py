"""Chapter 2: the ten-armed testbed."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr

import bellmark as bm
from bellmark.bandits import ActionValues, Gradient, Testbed
from bellmark.figures.drawing import EXACT, curves, sheet

REWARD = {"xlabel": "Steps", "ylabel": "Average reward"}
OPTIMAL = {"xlabel": "Steps", "ylabel": "% optimal action", "ylim": (0, 100)}


def best_arm_mean(arms: int = 10) -> float:
    """The expected greatest of so many standard normal numbers."""
    at = np.linspace(-8, 8, 1601)
    return float(np.trapezoid(at, ndtr(at) ** arms))


def epsilon_greedy(runs: int = 2000) -> Figure:
    """Epsilon-greedy action-value methods"""
    strategies = {f"epsilon {e}": ActionValues(bm.EpsilonGreedy(e)) for e in (0.1, 0.01, 0)}
    results = bm.bandits.compare(Testbed(), strategies, steps=1000, runs=runs)
    figure, (above, below) = sheet(2, size=(7, 6.5), sharex=True)
    above.axhline(best_arm_mean(), label="always the best arm", **EXACT)
    curves(above, {name: result.reward for name, result in results.items()}, **REWARD)
    curves(below, {name: 100 * result.best for name, result in results.items()}, **OPTIMAL)
    return figure


def optimistic_start(runs: int = 2000) -> Figure:
    """Optimistic initial values"""
    strategies = {
        "greedy, from 5": ActionValues(bm.EpsilonGreedy(0), step_size=0.1, initial=5),
        "epsilon 0.1, from 0": ActionValues(bm.EpsilonGreedy(0.1), step_size=0.1),
    }
    results = bm.bandits.compare(Testbed(), strategies, steps=1000, runs=runs)
    figure, axes = sheet()
    curves(axes, {name: 100 * result.best for name, result in results.items()}, **OPTIMAL)
    return figure


def upper_bounds(runs: int = 2000) -> Figure:
    """Upper confidence bounds"""
    strategies = {
        "UCB, c = 2": ActionValues(bm.UCB(2)),
        "epsilon 0.1": ActionValues(bm.EpsilonGreedy(0.1)),
    }
    results = bm.bandits.compare(Testbed(), strategies, steps=1000, runs=runs)
    figure, axes = sheet()
    axes.axhline(best_arm_mean(), label="always the best arm", **EXACT)
    curves(axes, {name: result.reward for name, result in results.items()}, **REWARD)
    return figure


def gradient(runs: int = 2000) -> Figure:
    """Gradient bandits, where rewards are near 4"""
    strategies = {
        f"step size {size}, {word} baseline": Gradient(size, baseline=word == "with")
        for word in ("with", "without")
        for size in (0.1, 0.4)
    }
    results = bm.bandits.compare(Testbed(mean=4), strategies, steps=1000, runs=runs)
    figure, axes = sheet()
    curves(axes, {name: 100 * result.best for name, result in results.items()}, **OPTIMAL)
    return figure


def parameter_study(runs: int = 2000) -> Figure:
    """A parameter study of the bandit methods"""
    values, greedy = 2.0 ** np.arange(-7, 3), bm.EpsilonGreedy(0)
    families: dict[str, dict[float, Any]] = {
        "epsilon-greedy (epsilon)": {e: ActionValues(bm.EpsilonGreedy(e)) for e in values[:6]},
        "gradient (step size)": {size: Gradient(size) for size in values[2:]},
        "UCB (c)": {c: ActionValues(bm.UCB(c)) for c in values[3:]},
        "optimistic (initial value)": {q: ActionValues(greedy, 0.1, q) for q in values[5:]},
    }
    study = bm.bandits.study(Testbed(), families, steps=1000, runs=runs)
    figure, axes = sheet()
    axes.set_xscale("log", base=2)
    axes.axhline(best_arm_mean(), label="always the best arm", **EXACT)
    for name, results in study.items():
        means = [result.reward.mean() for result in results.values()]
        curves(axes, {name: means}, [*results], ylabel="Average reward over 1,000 steps")
    axes.set_xlabel("Parameter")
    return figure
