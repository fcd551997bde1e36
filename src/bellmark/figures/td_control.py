"""Chapter 6: Sarsa, Q-learning and their kin."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

import bellmark as bm
from bellmark.figures.drawing import EXACT, curves, sheet

EPSILON = 0.1


def windy() -> Figure:
    """Example 6.5: Sarsa on the windy gridworld"""
    grid = bm.worlds.windy()
    run = bm.learn(grid, bm.Sarsa(step_size=0.5), bm.Total(), steps=8000, every_episode=True)
    ends, shortest = run.episode_lengths[0].cumsum(), -bm.solve(grid, bm.Total()).start_value
    figure, axes = sheet()
    last = ends[-1], len(ends)
    axes.axline(last, slope=1 / shortest, label=f"best pace: {shortest:.0f} steps each", **EXACT)
    curves(axes, {"Sarsa": np.arange(len(ends) + 1)}, [0, *ends], xlabel="Steps", ylabel="Episodes")
    return figure


def exploring(solution: bm.Solution) -> bm.Evaluation:
    """What it is worth to take a solution's best actions epsilon-greedily."""

    def chances(state: tuple[int, int]) -> dict[str, float]:
        best, moves = solution.best_actions(state), solution.mdp.actions(state)
        return {move: EPSILON / 4 + (1 - EPSILON) * (move in best) / len(best) for move in moves}

    return bm.evaluate(solution.mdp, chances, bm.Total())


def exact_returns(walk: bm.MDP) -> dict[str, float]:
    """Where Q-learning and Expected Sarsa tend. The second is found by policy iteration."""
    found = [exploring(bm.solve(walk, bm.Total()))]
    while len(found) < 2 or (found[-1].values > found[-2].values + 1e-3).any():
        found.append(exploring(bm.solve(walk, bm.Horizon(1, final=found[-1].values))))
    return {"the edge": found[0].start_value, "the best epsilon-greedy path": found[-1].start_value}


def cliff(runs: int = 500) -> Figure:
    """Example 6.6: Sarsa and Q-learning on the cliff"""
    walk, returns = bm.worlds.cliff(), {}
    for learner in bm.Sarsa(step_size=0.5), bm.QLearning(step_size=0.5):
        run = bm.learn(
            walk, learner, bm.Total(), episodes=500, runs=runs, checkpoints=0, every_episode=True
        )
        returns[type(learner).__name__] = run.episode_returns.mean(axis=0)
    figure, axes = sheet()
    for (name, value), dashes in zip(exact_returns(walk).items(), ["--", ":"], strict=True):
        axes.axhline(value, label=f"{name}, exactly", **EXACT | {"linestyle": dashes})
    curves(axes, returns, xlabel="Episodes", ylabel="Return of the episode", ylim=(-100, -10))
    return figure


def interim_and_asymptotic(interim_runs: int = 50_000, asymptotic_runs: int = 10) -> Figure:
    """Interim and asymptotic returns on the cliff"""
    walk, sizes = bm.worlds.cliff(), np.arange(1, 11) / 10
    learners = [bm.Sarsa(), bm.QLearning(), bm.ExpectedSarsa()]
    sweep = partial(
        bm.compare, walk, learners, bm.Total(), grid={"step_size": sizes}, checkpoints=0
    )
    figure, axes = sheet(size=(7, 5.5))
    for episodes, runs, look in (100, interim_runs, ":o"), (100_000, asymptotic_runs, "-s"):
        means = sweep(episodes=episodes, runs=runs).by_run("return").mean(axis=1).reshape(3, -1)
        for at, learner in enumerate(learners):
            name = f"{type(learner).__name__}, over {episodes:,} episodes"
            axes.plot(sizes, means[at], f"C{at}{look}", markersize=4, label=name)
    *_, (name, best) = exact_returns(walk).items()
    axes.axhline(best, label=f"{name}, exactly", **EXACT)
    curves(axes, {}, xlabel="Step size", ylabel="Mean return of an episode", ylim=(-160, 0))
    return figure


def maximization_bias(runs: int = 10_000) -> Figure:
    """Maximization bias, and double Q-learning"""
    # A model is finite, so a thousand quantiles stand for the normal rewards.
    rewards = ndtri((np.arange(1000) + 0.5) / 1000) - 0.1

    def outcomes(state: str) -> Iterator[tuple[str, str, float, float]]:
        if state == "A":
            yield from [("left", "B", 1, 0), ("right", "end", 1, 0)]
        elif state == "B":
            yield from ((arm, "end", 0.001, reward) for arm in "abcdefghij" for reward in rewards)

    casino, lefts = bm.from_function(outcomes, "A"), {}
    for learner in bm.QLearning(step_size=0.1), bm.DoubleQLearning(step_size=0.1):
        run = bm.learn(
            casino, learner, bm.Total(), episodes=300, runs=runs, checkpoints=0, every_episode=True
        )
        lefts[type(learner).__name__] = 100 * (run.episode_lengths == 2).mean(axis=0)
    figure, axes = sheet()
    axes.axhline(100 * EPSILON / 2, label="optimal", **EXACT)
    curves(axes, lefts, xlabel="Episodes", ylabel="% of left actions from A", ylim=(0, 100))
    return figure
