"""A simulation's curves, a parameter study, and an agent's estimates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, PercentFormatter

from bellmark.arrays import Floats
from bellmark.bandits.agent import Agent
from bellmark.bandits.results import Result, Study
from bellmark.errors import ModelError
from bellmark.learning.intervals import CONFIDENCE
from bellmark.show.text import label

PANELS = {"reward": "Reward", "best": "Best arm chosen", "total_regret": "Total regret"}
MOST_POINTS = 2000
MOST_ARMS = 40
_LINES = "-", "--", ":", "-."


def draw_bandits(figure: Figure, result: Any) -> bool:
    """False, with nothing drawn, where the result is not of bandits."""
    if isinstance(result, Agent):
        _draw_estimates(figure, result)
    elif isinstance(result, Study):
        _draw_study(figure, result)
    elif named := _named_results(result):
        _draw_curves(figure, named)
    else:
        return False
    return True


def _named_results(result: Any) -> list[tuple[str, Result]]:
    if isinstance(result, Mapping):
        named = list(result.items())
    else:
        listed = result if isinstance(result, list | tuple) else [result]
        named = [(getattr(each, "strategy", None), each) for each in listed]
    are_results = all(isinstance(each, Result) for _, each in named)
    return [(label(name), each) for name, each in named] if are_results else []


def _draw_curves(figure: Figure, named: list[tuple[str, Result]]) -> None:
    figure.set_size_inches(7, 8 + 0.2 * len(named))
    all_axes = figure.subplots(len(PANELS), sharex=True)
    for axes, (curve, title) in zip(all_axes, PANELS.items(), strict=True):
        for number, (_, result) in enumerate(named):
            parts = np.arange(1.0, result.steps + 1), *result.curve(curve)
            _draw_band(axes, number, *map(_thinned, parts), marker="." * (result.steps == 1))
        axes.set_ylabel(title)
    all_axes[1].yaxis.set_major_formatter(PercentFormatter(1))
    all_axes[-1].set_xlabel("Steps")
    all_axes[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    _add_legend(figure, [name for name, _ in named], named[0][1])


def _thinned(curve: Floats) -> Floats:
    """The means of stretches, where there are more steps than a picture can show."""
    starts = np.arange(0, len(curve), math.ceil(len(curve) / MOST_POINTS))
    return np.add.reduceat(curve, starts) / np.diff(starts, append=len(curve))


def _draw_study(figure: Figure, study: Study) -> None:
    figure.set_size_inches(7, 4.5 + 0.2 * len(study))
    axes = figure.subplots()
    for number, family in enumerate(study.values()):
        values = sorted(family)
        rewards = np.array([family[value].overall("reward") for value in values])
        _draw_band(axes, number, np.array(values), *rewards.T, marker=".")
    if all(value > 0 for family in study.values() for value in family):
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FuncFormatter(_as_fraction))
    result = family[values[0]]
    axes.set(xlabel="Parameter", ylabel=f"Mean reward over {result.steps:,} steps")
    _add_legend(figure, list(map(label, study)), result)


def _as_fraction(value: float, _: int) -> str:
    return f"1/{1 / value:g}" if 0 < value < 1 and (1 / value).is_integer() else f"{value:g}"


def _style(number: int) -> dict[str, Any]:
    return {
        "color": f"C{number}",
        "linestyle": _LINES[number // 10 % len(_LINES)],
        "linewidth": 1.2,
    }


def _draw_band(axes: Axes, number: int, *curves: Floats, marker: str) -> None:
    at, mean, lower, upper = curves
    axes.plot(at, mean, marker=marker, **_style(number))
    axes.fill_between(at, lower, upper, color=f"C{number}", alpha=0.2, linewidth=0)
    axes.grid(alpha=0.3)


def _add_legend(figure: Figure, names: list[str], result: Result) -> None:
    handles = [Line2D([], [], **_style(number)) for number in range(len(names))]
    shaded = f"Shaded: the {CONFIDENCE:.0%} interval of the mean" if result.runs > 1 else None
    columns = 2 if max(map(len, names)) < 36 else 1
    figure.legend(handles, names, loc="outside upper center", ncols=columns, title=shaded)


def _draw_estimates(figure: Figure, agent: Agent) -> None:
    if agent.is_contextual:
        raise ModelError("This agent's estimates depend on the context. Use estimates(context).")
    table = agent.estimates().sort("estimate", descending=True).head(MOST_ARMS)
    figure.set_size_inches(7, 1.5 + 0.3 * len(table))
    axes, places = figure.subplots(), np.arange(len(table))
    estimate, lower, upper = table.select("estimate", "lower", "upper").to_numpy().T
    is_known = np.isfinite(upper)
    axes.hlines(places[is_known], lower[is_known], upper[is_known])
    axes.plot(estimate[is_known], places[is_known], "o", color="C0")
    axes.plot(estimate[~is_known], places[~is_known], "o", color="C0", fillstyle="none")
    names = [f"{label(arm)} ({seen:,.0f})" for arm, seen in table.select("arm", "rewards").rows()]
    axes.set_yticks(places, names)
    which = "Arm" if len(table) == len(agent.arms) else f"The {MOST_ARMS} best arms"
    axes.set(xlabel=f"Mean reward, with its {CONFIDENCE:.0%} interval", ylabel=f"{which} (rewards)")
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
