"""Chapters 3 and 4: exact values and policies."""

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.figures.drawing import EXACT, arrows, curves, numbers, sheet


def random_values() -> Figure:
    """The gridworld's values under the random policy"""
    grid = bm.worlds.jump_grid()
    figure, axes = sheet(size=(5.6, 4))
    numbers(axes, bm.evaluate(grid, bm.Policy.uniform(grid), bm.Discounted(0.9)), "")
    return figure


def optimal_values() -> Figure:
    """The gridworld's optimal values and policy"""
    solution = bm.solve(bm.worlds.jump_grid(), bm.Discounted(0.9))
    figure, (left, right) = sheet(1, 2, (7, 4))
    numbers(left, solution, "Values")
    arrows(right, solution, "Best actions")
    return figure


def policy_evaluation() -> Figure:
    """Iterative evaluation of the random policy"""
    grid = bm.worlds.corner_grid()
    random = bm.Policy.uniform(grid)
    figure, (above, below) = sheet(2, 5, (12, 5.6))
    for at, sweeps in enumerate([1, 2, 3, 10, None]):
        # After k sweeps from 0, the values are those of k steps.
        values = bm.evaluate(grid, random, bm.Horizon(sweeps) if sweeps else bm.Total())
        onward = bm.evaluate(grid, random, bm.Horizon(1, final=values.values))
        numbers(above[at], values, f"After sweep {sweeps}" if sweeps else "Exact")
        arrows(below[at], onward, "Greedy actions")
    return figure


def car_rental() -> Figure:
    """Policy iteration on Jack's car rental"""
    rental, criterion = bm.worlds.car_rental(), bm.Discounted(0.9)
    policies = [bm.Policy(rental, lambda cars: 0)]
    while True:
        values = bm.evaluate(rental, policies[-1], criterion).values
        if (better := bm.greedy(rental, values, criterion)) == policies[-1]:
            break
        policies.append(better)
    figure, panels = sheet(2, 3, (10, 6.2), sharex=True, sharey=True)
    for at, (axes, policy) in enumerate(zip(panels.flat, policies, strict=False)):
        moved = np.reshape([*policy.values()], (21, 21))
        image = axes.imshow(moved, origin="lower", cmap="RdBu_r", vmin=-5, vmax=5)
        axes.set(title=f"Policy {at}", xticks=range(0, 21, 5), yticks=range(0, 21, 5))
    figure.colorbar(image, ax=panels[0], label="Cars moved to the second site")
    figure.colorbar(panels[1, 2].imshow(values.reshape(21, 21), origin="lower"), ax=panels[1])
    panels[1, 2].set_title("Optimal values")
    figure.supxlabel("Cars at the second site")
    figure.supylabel("Cars at the first site")
    return figure


def gambler() -> Figure:
    """The gambler's problem, with heads at 0.4"""
    game, capital = bm.worlds.gambler(), range(1, 100)
    solution = bm.solve(game, bm.Total(), rtol=1e-10)
    sweeps = {f"sweep {k}": bm.solve(game, bm.Horizon(k)).values[1:-1] for k in (1, 2, 3, 32)}
    figure, (above, below) = sheet(2, size=(7, 6.5), sharex=True)
    above.plot(capital, solution.values[1:-1], label="exact", zorder=3, **EXACT)
    curves(above, sweeps, ylabel="Value")
    ties = [(held, stake) for held in capital for stake in solution.best_actions(held)[1:]]
    below.plot(*np.transpose(ties), ".", color="C1", markersize=4, label="just as good")
    below.bar(capital, [solution.best_actions(held)[0] for held in capital], label="least best")
    curves(below, {}, xlabel="Capital", ylabel="Stake")
    return figure
