"""Chapter 13: REINFORCE on the short corridor."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar

import bellmark as bm
from bellmark.figures.drawing import EXACT, curves, sheet

# Every cell looks the same, and the policy begins by going right 5% of the time.
BLIND = bm.Features(lambda cell: [1], weights=np.log([0.95, 0.05]).tolist())


def learning_curves(settings: dict[str, dict[str, Any]], runs: int) -> Figure:
    corridor, returns = bm.worlds.short_corridor(), {}
    for name, own in settings.items():
        learner = bm.Reinforce(approximator=BLIND, scale_errors=False, **own)
        # Too large a step can leave a run all but certain of one action, and so never ending.
        budget: dict[str, Any] = {"episodes": 1000, "episode_limit": 1000, "checkpoints": 0}
        run = bm.learn(corridor, learner, bm.Total(), runs=runs, every_episode=True, **budget)
        returns[name] = run.episode_returns.mean(axis=0)

    def cost(right: float) -> float:
        chances = {"left": 1 - right, "right": right}
        return -bm.evaluate(corridor, lambda cell: chances, bm.Total()).start_value

    best = minimize_scalar(cost, bounds=(0.01, 0.99))
    figure, axes = sheet()
    axes.axhline(-best.fun, label=f"the best, going right {best.x:.0%} of the time", **EXACT)
    curves(axes, returns, xlabel="Episodes", ylabel="Return of the episode", ylim=(-95, -5))
    return figure


def reinforce(runs: int = 100) -> Figure:
    """REINFORCE on the short corridor"""
    settings = {f"step size 2^{k}": {"step_size": 2**k, "baseline": False} for k in (-12, -13, -14)}
    return learning_curves(settings, runs)


def baseline(runs: int = 100) -> Figure:
    """REINFORCE with a baseline"""
    settings = {
        "with a baseline, step sizes 2^-9 and 2^-6": {
            "step_size": 2**-9,
            "critic_step_size": 2**-6,
        },
        "without, step size 2^-13": {"step_size": 2**-13, "baseline": False},
    }
    return learning_curves(settings, runs)
