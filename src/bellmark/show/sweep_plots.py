"""A sweep as a figure: its curves, and how the variants ended."""

from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bellmark.experiments.sweep import LOSSES, Sweep
from bellmark.learning.intervals import CONFIDENCE, band
from bellmark.show.curves import draw_band
from bellmark.show.sweeps import figure_title
from bellmark.show.text import label

# More curves than there are colours could not be told apart.
MOST_CURVES = 10
MOST_ROWS = 60
_SHAPES, _LINES = "osDvPX*<>hp", ("-", "--", "-.")


def draw_sweep(figure: Figure, sweep: Sweep) -> None:
    has_curves = sweep.figures["step"].shape[2] > 1 and len(sweep.variants) <= MOST_CURVES
    has_curves &= not sweep.diverged.all()
    studied = _studied(sweep)
    heights = [3.0] * has_curves + [
        3.0 if studied else 0.8 + 0.25 * min(len(sweep.variants), MOST_ROWS)
    ]
    figure.set_size_inches(7.5, 0.8 + sum(heights))
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    figure.suptitle(f"Means of {sweep.runs:,} runs, with {CONFIDENCE:.0%} intervals", size=11)
    if has_curves:
        _draw_curves(panels[0], sweep)
    if studied:
        _draw_study(panels[-1], sweep, studied, has_curves)
    else:
        _draw_ranks(panels[-1], sweep)
    for axes in panels:
        axes.grid(alpha=0.3)


def _studied(sweep: Sweep) -> str | None:
    """The one setting that varies, if it is a number."""
    keys = {tuple(each.settings) for each in sweep.variants}
    values = [value for each in sweep.variants for value in each.settings.values()]
    is_study = len(keys) == 1 and len(values) == len(sweep.variants)
    return keys.pop()[0] if is_study and all(isinstance(each, Real) for each in values) else None


def _draw_curves(axes: Axes, sweep: Sweep) -> None:
    unit, least = (
        "step" if sweep.course.steps else "episode",
        0 if sweep.figure in LOSSES else -np.inf,
    )
    at, lines = band(sweep.figures[unit].reshape(-1, sweep.figures[unit].shape[2])).mean, []
    for number, figures in enumerate(sweep.by_checkpoint()):
        lines.append(draw_band(axes, at, band(figures, least), number))
    axes.set(xlabel=f"{unit.title()}s", ylabel=figure_title(sweep).capitalize())
    axes.legend(lines, [label(each.title) for each in sweep.variants], fontsize=8)


def _draw_study(axes: Axes, sweep: Sweep, setting: str, has_curves: bool) -> None:
    """Under curves, each point has its curve's colour, and shapes tell the contenders apart."""
    finals, least = sweep.by_run(), 0 if sweep.figure in LOSSES else -np.inf
    values, names = (
        np.array([[each.settings[setting] for each in sweep.variants]], float)[0],
        [each.name for each in sweep.variants],
    )
    lines = {}
    for number, name in enumerate(dict.fromkeys(names)):
        own = sorted((at for at, each in enumerate(names) if each == name), key=values.__getitem__)
        ends, shape = band(finals[own].T, least), _SHAPES[number % len(_SHAPES)]
        line = draw_band(axes, values[own], ends, number, "grey" if has_curves else None)
        line.set(marker=shape, linestyle=_LINES[number % len(_LINES)])
        lines[label(name)] = line
        if has_curves:
            colours = [f"C{at}" for at in own]
            axes.scatter(values[own], line.get_ydata(), 60, colours, marker=shape, zorder=3)
    if 0 < 20 * values.min() < values.max():
        axes.set_xscale("log")
    axes.set(xlabel=setting, ylabel=f"Last {figure_title(sweep)}")
    axes.legend([*lines.values()], [*lines], fontsize=8)


def _draw_ranks(axes: Axes, sweep: Sweep) -> None:
    table = sweep.summary().with_row_index("at")
    table = table.sort("mean", descending=not sweep.is_loss(sweep.figure), nulls_last=True)
    rows = table.head(MOST_ROWS).to_dicts()
    for place, row in enumerate(rows):
        colour = f"C{row['at']}" if len(table) <= MOST_CURVES else "C0"
        if row["infinite"]:
            remark = f"infinite in {row['infinite']:,} runs "
            axes.text(
                1, place, remark, ha="right", va="center", transform=axes.get_yaxis_transform()
            )
        elif row["mean"] is not None:
            axes.plot([row["lower"], row["upper"]], [place] * 2, color=colour)
            axes.plot(row["mean"], place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [label(sweep.variants[row["at"]].title) for row in rows])
    best = f", for the best {MOST_ROWS} of {len(table):,}" * (len(table) > MOST_ROWS)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Last {figure_title(sweep)}{best}")
