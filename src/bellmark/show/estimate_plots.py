"""Estimates from a log inside their intervals, and the weights that they rest on."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bellmark.errors import ModelError
from bellmark.offline.comparison import Comparison
from bellmark.offline.estimation import Estimate
from bellmark.offline.improvement import Improvement
from bellmark.show.text import label
from bellmark.show.verdicts import headline, interval_name, unit_of

Judged = Estimate | Comparison | Improvement

_POINTS = 300


def draw_estimates(figure: Figure, result: Judged) -> None:
    if isinstance(result, Improvement):
        if result.comparison is None:
            raise ModelError("There is nothing to plot: no episodes were held out for judging.")
        result = result.comparison
    estimates = [result] if isinstance(result, Estimate) else [result.target, result.baseline]
    first = estimates[0]
    heights = [0.8, 2.2] if isinstance(result, Estimate) else [1.1, 0.6, 2.2]
    figure.set_size_inches(7, 1.8 + sum(heights))
    values, *between, weights = figure.subplots(len(heights), height_ratios=heights)
    _draw_intervals(values, [(x.name, x.value, x.lower, x.upper) for x in estimates], ["C0", "C1"])
    paid = "Cost" if first.minimize else "Value"
    values.set_xlabel(f"{paid} for each {unit_of(first)}, with its {interval_name(first)}")
    if isinstance(result, Comparison):
        figure.suptitle(textwrap.fill(headline(result), 65))
        difference = "difference", result.difference, result.lower, result.upper
        _draw_intervals(between[0], [difference], ["black"])
        between[0].axvline(0, color="grey", linewidth=0.8)
    _draw_weights(weights, estimates)


def _draw_intervals(
    axes: Axes, rows: Sequence[tuple[str, float | None, float, float]], colours: Sequence[str]
) -> None:
    for at, (_, value, lower, upper) in enumerate(rows):
        axes.plot([lower, upper], [at, at], "|-", color=colours[at], markersize=10)
        if value is not None:
            axes.plot(value, at, "o", color=colours[at])
    axes.set_yticks(range(len(rows)), [label(row[0])[:30] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def _draw_weights(axes: Axes, estimates: Sequence[Estimate]) -> None:
    """A curve that rises early shows that a few episodes decide the estimate."""
    handles, names = [], []
    for at, result in enumerate(estimates):
        held = np.cumsum(np.sort(result.weights)[::-1])
        ranks = np.unique(np.geomspace(1, len(held), _POINTS).round().astype(int))
        handles += axes.plot(ranks, held[ranks - 1] / (held[-1] or 1), color=f"C{at}")
        names.append(
            f"{label(result.name)[:30]}: {result.effective_samples:,.0f} effective, "
            f"largest weight {result.largest_weights[0]:.3g}"
        )
    axes.set_xscale("log")
    axes.set_ylim(0, 1.03)
    axes.set_xlabel(f"The heaviest {unit_of(estimates[0])}s")
    axes.set_ylabel("Share of all weight")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(handles, names, loc="best", fontsize="small")
