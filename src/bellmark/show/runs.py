"""A learning run as lines of text: the answer first, then the checkpoints."""

import math

import numpy as np

from bellmark.arrays import Floats
from bellmark.learning.episodes import EPISODES, STEPS
from bellmark.learning.intervals import CONFIDENCE, Band, band
from bellmark.learning.ppo import DIAGNOSTICS
from bellmark.learning.run import Run
from bellmark.show.results import describe_criterion, describe_model, describe_quantity
from bellmark.show.text import Summary, Table, count, estimate, shown_rows

_HOLDERS = {"Features": ", on features", "Tiles": ", on tiles", "Network": ", on a network"}
GRADE_TITLES = {"gap": "Gap to the optimum", "error": "Error of the predictions"}


def grades_of(run: Run) -> tuple[str, Floats]:
    return ("gap", run.gap) if run.policy is None else ("error", run.error)


def return_name(run: Run) -> str:
    return "cost" if run.minimize else "return"


def run_summary(run: Run) -> Summary:
    name, grades = grades_of(run)
    if grades.size:
        answer = f"{GRADE_TITLES[name]}: {_answer(band(_last(grades, run), least=0))}"
    elif run.setting.is_average:
        answer = f"Estimated gain: {_answer(band(_last(run.figures['gain'], run)))}"
    else:
        title = f"Mean {return_name(run)} of the last episodes, exploring included"
        answer = f"{title}: {_answer(band(_last(run.returns, run)))}"
    facts = {}
    if exact := run.exact:
        value = estimate(exact.start_value, *exact.start_bounds, 6)
        facts["Optimum" if name == "gap" else "Truth"] = f"{value} ({describe_quantity(exact)})"
    steps, episodes = np.mean([m.counts[[STEPS, EPISODES]] for m in run.memories], axis=0)
    facts |= {
        "Learner": type(run.learner).__name__ + _HOLDERS.get(type(run.learner.holder).__name__, ""),
        "Runs": f"{len(run.memories):,} of {count(round(steps), 'step')} and "
        f"{count(round(episodes), 'episode')}{' on average' * (len(run.memories) > 1)}, "
        f"seed {run.seed}{', stopped early' * run.interrupted}",
        "Criterion": describe_criterion(run.criterion),
        "Model": describe_model(run.mdp) if run.mdp else "none, so nothing is graded",
    }
    return Summary(answer, facts)


def _last(figures: Floats, run: Run) -> Floats:
    """Each run's figure at its own last checkpoint, as one column."""
    reached = np.count_nonzero(~np.isnan(run.steps), axis=1)
    padded = np.column_stack([np.full(len(figures), np.nan), figures])
    return np.take_along_axis(padded, reached[:, None], axis=1)


def _answer(last: Band) -> str:
    mean, lower, upper, finite, infinite = (part[0] for part in last)
    if infinite:
        others = f"; {mean:.4g} in the others" * bool(finite)
        return f"inf (in {infinite:,} of {count(finite + infinite, 'run')}{others})"
    if finite < 2:
        return f"{mean:.4g} (one run; --runs 32 gives an interval)" if finite else "none"
    return f"{mean:.4g} ({CONFIDENCE:.0%} interval {lower:.4g} to {upper:.4g}, {finite:,} runs)"


def checkpoint_table(run: Run, every_row: bool) -> Table:
    """Means over the runs."""
    columns = {
        "step": _cells(band(run.steps).mean, ",.0f"),
        "episode": _cells(band(run.episodes).mean, ",.0f"),
    }
    name, grades = grades_of(run)
    if grades.size:
        graded = band(grades, least=0)
        columns[name] = _cells(np.where(graded.infinite, np.inf, graded.mean))
        if len(grades) > 1:
            columns["lower"] = _cells(np.where(graded.infinite, np.nan, graded.lower))
            columns["upper"] = _cells(np.where(graded.infinite, np.nan, graded.upper))
        if graded.infinite.any():
            columns["infinite runs"] = _cells(graded.infinite.astype(float), ",.0f")
    if not np.isnan(run.returns).all():
        columns[return_name(run)] = _cells(band(run.returns).mean)
        columns["length"] = _cells(band(run.lengths).mean, ",.1f")
    for extra in ("gain", "stochastic_gap", *DIAGNOSTICS):
        if extra in run.figures:
            spread = band(run.figures[extra])
            shown_mean = np.where(spread.infinite, np.inf, spread.mean)
            columns[extra.replace("_", " ")] = _cells(shown_mean, ".3g")
    rows = list(zip(*columns.values(), strict=True))
    return Table([*columns], [rows[at] for at in shown_rows(len(rows), every_row)], 0, len(rows))


def _cells(numbers: Floats, form: str = ".5g") -> list[str]:
    return ["" if math.isnan(number) else format(number, form) for number in numbers]
