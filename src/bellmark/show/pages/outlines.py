"""What a page says of each kind of result, in the terminal's own words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, singledispatch
from typing import Any

from bellmark.bandits import results as bandits
from bellmark.errors import ModelError
from bellmark.experiments.sweep import Sweep
from bellmark.learning.run import Run
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.offline.comparison import Comparison
from bellmark.offline.estimation import Estimate
from bellmark.offline.improvement import Improvement
from bellmark.planning.solution import Evaluation, Solution
from bellmark.show import verdicts
from bellmark.show.bandits import CONTEXTS, bandit_summary, bandit_table, context_table, results_of
from bellmark.show.grids import arrow_cells
from bellmark.show.results import model_summary, pair_table, state_table, summary, varies
from bellmark.show.runs import checkpoint_table, run_summary
from bellmark.show.sweeps import sweep_summary, sweep_table
from bellmark.show.text import MOST_ROWS, Summary, Table, count, label
lazy from bellmark.show.pages import settings, sheets


@dataclass(frozen=True)
class Outline:
    kind: str
    summary: Summary
    # Under their captions. All are short.
    tables: dict[str, Table]
    remarks: Sequence[str] = ()
    # Only a report has the rest, so it is made when asked for. `drawn` gives what to plot, and
    # `sheets` the tables that can be searched. Such a one replaces the short table of its caption.
    drawn: Callable[[], dict[str, Any]] = field(default=dict)
    sheets: Callable[[], Iterable[sheets.Sheet]] = field(default=list)
    settings: Callable[[], dict[str, str]] = field(default=dict)


@singledispatch
def outline_of(result: object) -> Outline:
    raise ModelError(
        f"There is no report of this {type(result).__name__}. Give a model, or a result of solve, "
        "evaluate, learn, compare, bandits or offline."
    )


@outline_of.register
def _model(mdp: MDP) -> Outline:
    tables = {"State-action pairs": pair_table(mdp)}
    return Outline("Model", model_summary(mdp), tables, settings=lambda: settings.of_world(mdp))


@outline_of.register
def _evaluation(result: Evaluation) -> Outline:
    def drawn() -> dict[str, Any]:
        things: dict[str, Any] = {f"The {result.measure} of each state": result}
        # A few states have their actions beside their bars, and only numbers make an axis.
        if len(result.mdp.states) > MOST_ROWS and result.mdp.states.are_integers:
            things["The action in each state"] = result.policy
        return things

    return Outline(
        "Solution" if isinstance(result, Solution) else "Evaluation of a policy",
        summary(result),
        {sheets.STATES: state_table([result], False)},
        [f"The policy changes with the step. Where none is named, it is step {result.step}."]
        * varies(result),
        drawn,
        lambda: [sheets.of_states(result)],
        lambda: settings.of_evaluation(result),
    )


@outline_of.register
def _run(run: Run) -> Outline:
    def drawn() -> dict[str, Any]:
        things: dict[str, Any] = {"Learning curves": run}
        is_map = run.mdp is not None and arrow_cells(run.mdp) is not None
        if is_map and run.policy is None and isinstance(policy := run.policies[0], Policy):
            things["What the first run learned" if is_many else "What was learned"] = policy
        return things

    is_many = len(run.memories) > 1
    caption = "Means over the runs" if is_many else sheets.CHECKPOINTS
    return Outline(
        "Learning",
        run_summary(run),
        {caption: checkpoint_table(run, False)},
        drawn=drawn,
        sheets=lambda: sheets.of_run(run),
        settings=lambda: settings.of_run(run),
    )


@outline_of.register
def _sweep(sweep: Sweep) -> Outline:
    return Outline(
        "Comparison",
        sweep_summary(sweep),
        {sheets.VARIANTS: sweep_table(sweep, False)},
        drawn=lambda: {"How the variants did": sweep},
        sheets=lambda: sheets.of_sweep(sweep),
        settings=lambda: settings.of_sweep(sweep),
    )


@outline_of.register
def _bandits(outcome: bandits.Comparison | bandits.Study) -> Outline:
    tables = {"Strategies": bandit_table(outcome)}
    if isinstance(outcome, bandits.Comparison) and (pulled := context_table(outcome, False)):
        tables[CONTEXTS] = pulled
    return Outline(
        "Bandits",
        bandit_summary(outcome),
        tables,
        drawn=lambda: {"How the strategies did": outcome},
        sheets=lambda: sheets.of_bandits(outcome),
        settings=lambda: settings.of_bandits(results_of(outcome)),
    )


@outline_of.register
def _bandit(result: bandits.Result) -> Outline:
    outline = _bandits(bandits.Comparison({result.strategy: result}))
    # With one strategy, nothing is least.
    answer = outline.summary.answer.replace("Least total", "Total", 1)
    return replace(outline, summary=replace(outline.summary, answer=answer))


@outline_of.register
def _judged(result: Estimate | Comparison) -> Outline:
    if isinstance(result, Estimate):
        estimates, said = [result], verdicts.estimate_summary(result)
    else:
        estimates, said = [result.target, result.baseline], verdicts.comparison_summary(result)
    return Outline(
        "Evidence from a log",
        said,
        {"Estimates": verdicts.estimate_table(*estimates)},
        verdicts.remarks(result),
        lambda: {"The intervals, and the weights that they rest on": result},
        lambda: [sheets.of_weights(estimates)],
        lambda: settings.of_estimate(estimates[0]),
    )


@outline_of.register
def _improvement(result: Improvement) -> Outline:
    fit, changes = verdicts.describe_fit(result), verdicts.change_table(result, False)
    if result.comparison is None:
        judged = Outline("", Summary(fit, {}), {})
    else:
        judged = _judged(result.comparison)
        judged = replace(judged, remarks=[fit, *judged.remarks])
    caption = "Changed states"
    if len(changes.rows) < len(result.changed):
        caption = f"The first {len(changes.rows)} changed states"
    return replace(
        judged,
        kind="A policy fitted to a log",
        tables=judged.tables | ({caption: changes} if changes.rows else {}),
        sheets=lambda: [sheets.Sheet("The fitted policy", result.to_frame())],
    )


@outline_of.register
def _several(results: Mapping) -> Outline:  # type: ignore[type-arg]
    """{name: run}, or {name: a bandit's result}."""
    kinds = set(map(type, results.values()))
    if kinds == {bandits.Result}:
        return _bandits(bandits.Comparison(dict(results)))
    if kinds != {Run}:
        return outline_of.dispatch(object)(results)
    named = {label(name): run for name, run in results.items()}
    return Outline(
        "Learning",
        Summary(
            f"{count(len(named), 'learner')}, side by side",
            {name: run_summary(run).answer for name, run in named.items()},
        ),
        {},
        drawn=partial(dict, {"Learning curves": named}),
        sheets=lambda: [sheets.of_runs(named)],
        settings=lambda: {
            f"{name}: {title.lower()}": setting
            for name, run in named.items()
            for title, setting in settings.of_run(run).items()
        },
    )
