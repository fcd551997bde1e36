"""`plot`: a result as a Matplotlib figure. It needs no display."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bellmark import bandits
from bellmark.errors import ModelError
from bellmark.experiments.sweep import Sweep
from bellmark.formats.files import PathLike, format_of, replacing, require_writable
from bellmark.learning.run import Run
from bellmark.model.policy import Policy
from bellmark.planning.solution import Evaluation
from bellmark.show.bandit_plots import draw_bandits
from bellmark.show.curves import draw_curves
from bellmark.show.estimate_plots import Judged, draw_estimates
from bellmark.show.state_plots import draw_states
from bellmark.show.sweep_plots import draw_sweep
from bellmark.show.text import label

PLOT_FORMATS = (".png", ".svg", ".pdf")
# A dollar sign in a user's name is no formula.
_PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False}

Runs = Run | Sequence[Run] | Mapping[str, Run]
type Bandits = bandits.Agent | bandits.Result | bandits.Comparison | bandits.Study


class _ShownFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot(
    result: Runs | Sweep | Evaluation | Policy | Bandits | Judged, path: PathLike | None = None
) -> Figure:
    """Learning curves for a run, or a list or {name: run}; values and actions for anything solved.

    Sweeps, and the results of `bandits` and `offline`, are drawn too. With `path`, the figure is
    also written as png, svg or pdf.
    """
    if path is not None:
        require_writable(path, PLOT_FORMATS)
    with mpl.rc_context(_PLAIN_TEXT):
        figure = _ShownFigure(layout="constrained")
        if isinstance(result, Evaluation | Policy):
            draw_states(figure, result)
        elif isinstance(result, Sweep):
            draw_sweep(figure, result)
        elif isinstance(result, Judged):
            draw_estimates(figure, result)
        elif not draw_bandits(figure, result):
            draw_curves(figure, _named_runs(result))
    if path is not None:
        save_plot(figure, path)
    return figure


def save_plot(figure: Figure, path: PathLike) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=format_of(path)[1:], dpi=150)


def _named_runs(result: object) -> list[tuple[str, Run]]:
    if isinstance(result, Mapping):
        names, runs = list(map(label, result)), list(result.values())
    else:
        runs = list(result) if isinstance(result, list | tuple) else [result]
        names = [type(getattr(run, "learner", None)).__name__ for run in runs]
        if len(set(names)) < len(names):
            names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise ModelError(
            f"This {type(result).__name__} cannot be plotted. Give a run, a list or dictionary of "
            "runs, a solution, an evaluation or a model's policy."
        )
    return list(zip(names, runs, strict=True))
