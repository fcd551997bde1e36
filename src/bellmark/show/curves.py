"""Learning curves: the mean over runs, inside its interval."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.learning.intervals import CONFIDENCE, Band, band
from bellmark.learning.run import Run
from bellmark.show.runs import GRADE_TITLES, grades_of, return_name
from bellmark.show.text import count

MOST_MARKERS = 50


def draw_curves(figure: Figure, named: Sequence[tuple[str, Run]]) -> None:
    runs = [run for _, run in named]
    panels = _panels(runs)
    by_episode = all(_agree(run.episodes) for run in runs) and not all(
        _agree(run.steps) for run in runs
    )
    figure.set_size_inches(7, 1.5 + 2.5 * len(panels))
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, bands) in zip(all_axes, panels.items(), strict=True):
        for number, curve in bands.items():
            at = band(runs[number].episodes if by_episode else runs[number].steps).mean
            draw_band(axes, at, curve, number)
        axes.set_ylabel(title)
        axes.grid(alpha=0.3)
        if title in GRADE_TITLES.values():
            axes.axhline(0, color="grey", linewidth=0.8)
    all_axes[-1].set_xlabel("Episodes" if by_episode else "Steps")
    all_axes[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    handles = [
        Line2D([], [], color=f"C{number}", label=f"{name} ({count(len(run.memories), 'run')})")
        for number, (name, run) in enumerate(named)
    ]
    if any(curve.infinite.any() for bands in panels.values() for curve in bands.values()):
        remark = "infinite in some runs; dots are the others' mean"
        handles.append(Line2D([], [], color="grey", marker="^", linestyle=":", label=remark))
    shaded = f"Shaded: the {CONFIDENCE:.0%} interval of the mean"
    heading = shaded if any(len(run.memories) > 1 for run in runs) else None
    figure.legend(handles=handles, loc="outside upper center", ncols=2, title=heading)


def _panels(runs: Sequence[Run]) -> dict[str, dict[int, Band]]:
    """Under each title, the curves of the runs that have one."""
    graded: dict[str, dict[int, Band]] = {}
    earned: dict[str, dict[int, Band]] = {}
    for number, run in enumerate(runs):
        name, grades = grades_of(run)
        if grades.size:
            graded.setdefault(GRADE_TITLES[name], {})[number] = band(grades, least=0)
        if run.stochastic_gap.size:
            curve = band(run.stochastic_gap, least=0)
            graded.setdefault("Gap of the stochastic policy", {})[number] = curve
        if "gain" in run.figures:
            earned.setdefault("Estimated gain", {})[number] = band(run.figures["gain"])
        if not np.isnan(run.returns).all():
            title = f"Episode {return_name(run)} while learning"
            earned.setdefault(title, {})[number] = band(run.returns)
    if not graded and not earned:
        raise ModelError(
            "There is no curve to plot: nothing was graded, and no episode ended. Give "
            "checkpoints, or an episode limit."
        )
    return graded | earned


def _agree(counts: Floats) -> bool:
    return bool(np.all(counts == counts[0]))


def draw_band(
    axes: Axes, at: Floats, curve: Band, number: int, colour: str | None = None
) -> Line2D:
    colour, is_infinite = colour or f"C{number}", curve.infinite > 0
    mean, lower, upper = (np.where(is_infinite, np.nan, part) for part in curve[:3])
    (line,) = axes.plot(at, mean, color=colour, marker="." if len(at) <= MOST_MARKERS else "")
    axes.fill_between(at, lower, upper, color=colour, alpha=0.2, linewidth=0)
    if is_infinite.any():
        axes.plot(at, curve.mean, ":", color=colour)
        heights = np.full(is_infinite.sum(), 0.97 - 0.04 * number)
        on_top = axes.get_xaxis_transform()
        axes.plot(at[is_infinite], heights, "^", color=colour, transform=on_top)
    return line
