"""The long tables of a report, as frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from bellmark.arrays import Integers, owners
from bellmark.bandits.results import Comparison, Study
from bellmark.experiments.sweep import Sweep
from bellmark.learning.run import Run
from bellmark.model.criteria import Horizon
from bellmark.offline.estimation import Estimate
from bellmark.planning.solution import Evaluation, Solution
from bellmark.show.bandits import CONTEXTS, context_table
from bellmark.show.results import MOST_NAMES, TABLE_DIGITS
from bellmark.show.text import MOST_ROWS
from bellmark.show.verdicts import unit_of
lazy from bellmark.model.frames import name_column

STATES, CHECKPOINTS, VARIANTS = "States", "Checkpoints", "Variants"
TIES = "tied with"
# Every step of a horizon is listed up to these sizes.
MOST_STEPS, MOST_STEP_ROWS = 500, 1_000_000
MOST_PULLS, MOST_WEIGHTS = 2000, 1000


class Sheet(NamedTuple):
    caption: str
    frame: pl.DataFrame
    remark: str = ""
    # The significant digits shown, where a column has its own.
    digits: Mapping[str, int] = {}


def of_states(result: Evaluation) -> Sheet:
    digits = dict.fromkeys([result.measure, "lower", "upper"], TABLE_DIGITS) | {"gap": 4}
    remark = f"The true {result.measure} lies between lower and upper."
    if isinstance(result, Solution):
        remark += " The gap is what taking the best other action once would lose."
    steps = result.criterion.steps if isinstance(result.criterion, Horizon) else 1
    if 1 < steps <= min(MOST_STEPS, MOST_STEP_ROWS // len(result.mdp.states)):
        frame = pl.concat(
            _states(result.at(step)).select(pl.lit(step).alias("step"), pl.all())
            for step in range(steps)
        )
        remark += " Every step is listed."
    else:
        frame = _states(result)
        remark += f" Only step {result.step} is listed; --output writes them all." * (steps > 1)
    if TIES in frame and frame[TIES].is_null().all():
        frame = frame.drop(TIES)
    return Sheet(STATES, frame, remark, digits)


def _states(result: Evaluation) -> pl.DataFrame:
    frame = result.to_frame().rename({"value": result.measure}).drop("action", "ties", strict=False)
    mdp, policy = result.mdp, result.policy
    if policy.is_deterministic:
        chosen = policy.choices[~mdp.terminal]
        actions = _listed(result, chosen)
    else:
        taken = np.flatnonzero(policy.weights)
        taken = taken[np.argsort(-policy.weights[taken], kind="stable")]
        share = pl.Series(100 * policy.weights[taken]).round_sig_figs(3).cast(str)
        actions = _listed(result, taken, " (" + share.str.strip_suffix(".0") + "%)")
    actions = actions.scatter(np.flatnonzero(mdp.terminal), "(terminal)")
    actions = actions.scatter(np.flatnonzero(result.goals), "(goal)")
    frame.insert_column(1, actions.alias("action"))
    if isinstance(result, Solution):
        is_tied = result.is_best & ~result.goals[owners(mdp.rows.first_pair)]
        is_tied[chosen] = False
        frame.insert_column(2, _listed(result, np.flatnonzero(is_tied)).alias(TIES))
    return frame


def _listed(result: Evaluation, pairs: Integers, suffix: pl.Series | str = "") -> pl.Series:
    """For each state, the actions of those of these pairs that are its own."""
    mdp = result.mdp
    names = name_column("name", mdp.action_names).cast(str).gather(mdp.pair_action[pairs]) + suffix
    owned = pl.DataFrame({"state": owners(mdp.rows.first_pair)[pairs], "name": names})
    if not np.all(np.diff(owned["state"].to_numpy().astype(np.int64)) > 0):
        shown, more = pl.col("name").list.head(MOST_NAMES), pl.col("name").list.len()
        rest = pl.when(more > MOST_NAMES).then(pl.format(" and {} more", more - MOST_NAMES))
        owned = owned.group_by("state").agg("name").sort("state")
        owned = owned.with_columns(name=shown.list.join(", ") + rest.fill_null(""))
    places = np.full(len(mdp.states), len(owned))
    places[owned["state"].to_numpy()] = np.arange(len(owned))
    return owned["name"].extend_constant(None, 1).gather(places)


def of_run(run: Run) -> Iterator[Sheet]:
    frame = run.to_frame()
    if len(run.memories) > 1:
        yield Sheet("Each run", frame)
    else:
        yield Sheet(CHECKPOINTS, frame.drop("run"))


def of_runs(named: Mapping[str, Run]) -> Sheet:
    frames = (
        run.to_frame().select(pl.lit(name).alias("name"), pl.all()) for name, run in named.items()
    )
    return Sheet("Each run", pl.concat(frames, how="diagonal_relaxed"))


def of_sweep(sweep: Sweep) -> Iterator[Sheet]:
    if len(sweep.variants) > MOST_ROWS:
        beside = sweep.differences().select("verdict", difference="mean")
        beside = pl.concat([beside.clear(1), beside]).select("difference", "verdict")
        yield Sheet(VARIANTS, sweep.summary().hstack(beside))
    yield Sheet("Each run", sweep.to_frame())


def of_bandits(outcome: Comparison | Study) -> Iterator[Sheet]:
    if isinstance(outcome, Study):
        yield Sheet("Each setting", outcome.to_frame())
        return
    if (pulled := context_table(outcome, True)) and len(pulled.rows) > MOST_ROWS:
        titles = [*pulled.titles[:2], *(f"by {name}" for name in pulled.titles[2:])]
        yield Sheet(CONTEXTS, pl.DataFrame(pulled.rows, titles, orient="row"))
    steps = max(result.steps for result in outcome.values())
    stride, step = math.ceil(steps / MOST_PULLS), pl.col("step")
    frame = outcome.to_frame().filter((step % stride == 0) | step.is_in([1, steps]))
    remark = "Means over the runs. Best is the share of the runs that chose a best arm."
    if stride > 1:
        remark += f" One step in {stride:,} is listed; --output writes them all."
    yield Sheet("Step by step", frame, remark)


def of_weights(estimates: Sequence[Estimate]) -> Sheet:
    unit, target = unit_of(estimates[0]), estimates[0]
    titles = ["weight", "baseline's weight"]
    weights = {title: each.weights for title, each in zip(titles, estimates, strict=False)}
    frame = pl.DataFrame(weights).with_row_index(unit, 1)
    frame = frame.top_k(MOST_WEIGHTS, by=[pl.max_horizontal(*weights), unit], reverse=[False, True])
    frame = frame.sort(pl.max_horizontal(*weights), unit, descending=[True, False])
    remark = (
        f"Each {unit} is numbered from 1, in the log's order. Its weight is how much it counts."
    )
    if target.episodes > MOST_WEIGHTS:
        return Sheet(f"The {MOST_WEIGHTS:,} heaviest {unit}s", frame, remark)
    return Sheet("Weights", frame, remark)
