"""A sweep as lines of text."""

from typing import Any

from bellmark.experiments.sweep import Sweep
from bellmark.learning.intervals import CONFIDENCE
from bellmark.model.mdp import MDP
from bellmark.show.results import describe_criterion, describe_model, describe_quantity
from bellmark.show.text import Summary, Table, count, estimate, label, shown_rows

TITLES = {
    "gain": "estimated gain",
    "gap": "gap to the optimum",
    "error": "error",
    "stochastic_gap": "gap of the stochastic policy",
    "total_regret": "total regret",
    "reward": "mean reward",
    "best": "share of best choices",
}


def figure_title(sweep: Sweep) -> str:
    earned = "cost" if sweep.course.minimize else "return"
    return TITLES.get(sweep.figure, f"episode {earned} while learning")


def _interval(row: dict[str, Any]) -> str:
    if row["infinite"]:
        return f"infinite in {row['infinite']:,} of {row['runs']:,}"
    return "" if row["lower"] is None else f"{row['lower']:.4g} to {row['upper']:.4g}"


def _mean(row: dict[str, Any]) -> str:
    return "" if row["mean"] is None else f"{row['mean']:.4g}"


def sweep_summary(sweep: Sweep) -> Summary:
    rows, is_loss, course = sweep.summary().to_dicts(), sweep.is_loss(sweep.figure), sweep.course
    means = {at: row["mean"] for at, row in enumerate(rows) if row["mean"] is not None}
    if sweep.diverged.all():
        answer = "Every run diverged. Lower the step size or trace decay, or use a discount."
    elif means:
        best = (min if is_loss else max)(means.values())
        leaders = [at for at, mean in means.items() if mean == best]
        answer = (
            f"{'Least' if is_loss else 'Greatest'} {figure_title(sweep)}: {best:.4g}, by "
            + label(sweep.variants[leaders[0]].title)
            + f" and {len(leaders) - 1:,} more" * (len(leaders) > 1)
        )
    else:
        answer = "No episode ended at the last checkpoint, so there is no return to compare."
    facts = {}
    if exact := sweep.exact:
        value = estimate(exact.start_value, *exact.start_bounds, 6)
        facts["Truth" if course.policy else "Optimum"] = f"{value} ({describe_quantity(exact)})"
    budget = count(course.steps, "step") if course.steps else count(course.episodes or 0, "episode")
    facts["Runs"] = f"{sweep.runs:,} of {budget} for each, seed {course.seed}" + (
        f"; {sweep.reused:,} in all were stored" * (sweep.reused > 0)
    )
    if course.criterion is None:
        facts["Problem"] = repr(sweep.world)
    else:
        facts["Criterion"] = describe_criterion(course.criterion)
        has_model = isinstance(sweep.world, MDP)
        facts["Model"] = describe_model(sweep.world) if has_model else "none, so nothing is graded"
    if sweep.diverged.any():
        facts["Diverged"] = count(int(sweep.diverged.sum()), "run")
    facts["Intervals"] = f"{CONFIDENCE:.0%}; differences are from the first row, seed by seed"
    return Summary(answer, facts)


def sweep_table(sweep: Sweep, every_row: bool = True) -> Table:
    titles = ["variant", sweep.figure.replace("_", " "), "interval", "difference", "interval", ""]
    rows, changes = [], [None, *sweep.differences().to_dicts()]
    for variant, own, change in zip(
        sweep.variants, sweep.summary().to_dicts(), changes, strict=True
    ):
        beside = [_mean(change), _interval(change), change["verdict"]] if change else [""] * 3
        rows.append([label(variant.title), _mean(own), _interval(own), *beside])
    return Table(titles, [rows[at] for at in shown_rows(len(rows), every_row)], 1, len(rows))
