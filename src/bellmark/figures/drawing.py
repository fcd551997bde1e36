"""The Matplotlib that several figures share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import bellmark as bm

EXACT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
MOVES = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}


def sheet(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4.2), **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def curves(axes: Axes, lines: Mapping[Any, Any], at: ArrayLike | None = None, **look: Any) -> None:
    """Lines over `at`, or over 1, 2, 3 and so on, with a legend. `look` goes to `axes.set`."""
    for name, line in lines.items():
        axes.plot(np.arange(1, len(line) + 1) if at is None else at, line, label=name, linewidth=1)
    axes.set(**look)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", ncols=1 + len(lines) // 6)


def cells(axes: Axes, mdp: bm.MDP, title: str) -> None:
    height, width = np.max(list(mdp.states), axis=0) + 1
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect=1, title=title)
    axes.set(xticks=np.arange(width) + 0.5, yticks=np.arange(height) + 0.5)
    axes.tick_params(length=0, labelleft=False, labelbottom=False)
    axes.grid()


def numbers(axes: Axes, result: bm.Evaluation, title: str) -> None:
    """A gridworld's values, each in its cell."""
    cells(axes, result.mdp, title)
    for (row, column), value in zip(result.mdp.states, result.values, strict=True):
        axes.text(column, row, f"{value:z.1f}", ha="center", va="center", size=9)


def arrows(axes: Axes, result: bm.Evaluation, title: str) -> None:
    """In each cell, every action that is greedy after these values."""
    cells(axes, result.mdp, title)
    for row, column in set(result.mdp.states) - set(result.mdp.terminal_states):
        worth = {move: result.action_value((row, column), move) for move in MOVES}
        for move, step in MOVES.items():
            if worth[move] > max(worth.values()) - 1e-4:
                across, down = 0.25 * np.array(step)
                axes.arrow(column, row, across, down, head_width=0.12, color="C0")
