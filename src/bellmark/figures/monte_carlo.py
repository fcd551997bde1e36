"""Chapter 5: Monte Carlo methods."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import bellmark as bm
from bellmark.figures.drawing import EXACT, curves, sheet

SHOWING, SUMS = range(1, 11), range(12, 22)
ACES = {"Usable ace": True, "No usable ace": False}


def sticks_on_20(state: Any) -> str:
    return "hit" if state != "natural" and state[0] < 20 else "stick"


def by_hand(game: bm.MDP, figures: Any, ace: bool) -> NDArray[np.float64]:
    """From a figure for each state: a row for each sum, and a column for each card showing."""
    found = dict(zip(game.states, figures, strict=True))
    return np.array([[found[total, card, ace] for card in SHOWING] for total in SUMS])


def blackjack_values() -> Figure:
    """Blackjack: the values of sticking only on 20 or 21"""
    game, values = bm.worlds.blackjack(), {}
    for episodes in 10_000, 500_000:
        run = bm.learn(game, bm.MonteCarlo(), bm.Total(), episodes=episodes, policy=sticks_on_20)
        values[f"{episodes:,} episodes"] = run.values[0]
    values["exact"] = bm.evaluate(game, sticks_on_20, bm.Total()).values
    figure, panels = sheet(2, 3, (11, 7), subplot_kw={"projection": "3d"})
    for row, (hands, ace) in zip(panels, ACES.items(), strict=True):
        for axes, (name, found) in zip(row, values.items(), strict=True):
            axes.plot_surface(
                *np.meshgrid(SHOWING, SUMS), by_hand(game, found, ace), cmap="viridis"
            )
            axes.set(title=f"{hands}, {name}", xlabel="Dealer showing", ylabel="Player's sum")
            axes.set(zlim=(-1, 1), zticks=[-1, 0, 1])
            axes.set_box_aspect(None, zoom=0.85)
    return figure


def blackjack_policy(episodes: int = 50_000_000) -> Figure:
    """Blackjack by Monte Carlo with exploring starts"""
    game = bm.worlds.blackjack()
    run = bm.learn(game, bm.MonteCarlo(exploring_starts=True), bm.Total(), episodes=episodes)
    policies = run.policies[0], bm.solve(game, bm.Total()).policy
    learned, best = ([action == "hit" for action in policy.values()] for policy in policies)
    figure, panels = sheet(2, 2, (8.5, 7), sharex=True, sharey=True)
    for (left, right), (hands, ace) in zip(panels, ACES.items(), strict=True):
        left.pcolormesh(SHOWING, SUMS, by_hand(game, learned, ace), cmap="Blues", vmax=2.5)
        edge = 11.5 + by_hand(game, best, ace).sum(axis=0)
        left.stairs(edge, np.arange(0.5, 11), baseline=None, label="exact boundary", **EXACT)
        left.set(title=f"{hands}: hit where shaded", ylabel="Player's sum")
        values = right.pcolormesh(SHOWING, SUMS, by_hand(game, run.values[0], ace), vmin=-1, vmax=1)
        right.set_title(f"{hands}: values")
    panels[0, 0].legend()
    figure.colorbar(values, ax=panels)
    figure.supxlabel("Dealer showing")
    return figure


def estimates(
    mdp: bm.MDP, policy: Any, state: Any, sampling: str, marks: NDArray[np.int64], runs: int
) -> NDArray[np.float64]:
    """Each run's estimate of one state's value after so many episodes of the uniform policy."""
    learner = bm.OffPolicyMonteCarlo(behaviour="uniform", sampling=sampling)
    run = bm.learn(
        mdp, learner, bm.Total(), episodes=marks[0], policy=policy, runs=runs, checkpoints=0
    )
    found = [run.predict(state)]
    for more in np.diff(marks):
        run = bm.resume(run, episodes=more, checkpoints=0)
        found.append(run.predict(state))
    return np.array(found)


def importance_sampling(runs: int = 100) -> Figure:
    """Ordinary and weighted importance sampling of one blackjack state"""
    hand, marks = (13, 2, True), np.unique(np.geomspace(1, 10_000, 25).round().astype(int))
    game = bm.worlds.blackjack().with_start(hand)
    exact = bm.evaluate(game, sticks_on_20, bm.Total()).value(hand)
    errors = {
        sampling: ((estimates(game, sticks_on_20, hand, sampling, marks, runs) - exact) ** 2).mean(
            1
        )
        for sampling in ("ordinary", "weighted")
    }
    figure, axes = sheet()
    curves(axes, errors, marks, xscale="log", xlabel="Episodes")
    axes.set_ylabel(f"Mean square error from the exact {exact:.5f}")
    return figure


def infinite_variance(runs: int = 10, episodes: int = 100_000_000) -> Figure:
    """Ordinary importance sampling, where its variance is infinite"""
    outcomes = [("left", "s", 0.9, 0), ("left", "end", 0.1, 1), ("right", "end", 1, 0)]
    loop = bm.from_function(lambda state: outcomes if state == "s" else [], "s")
    marks = np.unique(np.geomspace(1, episodes, 200).round().astype(int))
    figure, axes = sheet()
    axes.plot(marks, estimates(loop, {"s": "left"}, "s", "ordinary", marks, runs), linewidth=1)
    axes.axhline(bm.evaluate(loop, {"s": "left"}, bm.Total()).value("s"), label="exact", **EXACT)
    curves(axes, {}, xscale="log", ylim=(0, 3), xlabel="Episodes", ylabel="Each run's estimate")
    return figure
