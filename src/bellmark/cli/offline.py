"""`bellmark offline`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.session import announce_compiling, note, progress, say
lazy from bellmark.cli import inputs, outputs
lazy from bellmark.cli.criteria import Asked
lazy from bellmark.cli.reports import Report
lazy from bellmark.formats.files import TABLE_FORMATS
lazy from bellmark.formats.tables import write_table
lazy from bellmark.show.verdicts import comparison_lines, improvement_lines

Title = str | None
Range = tuple[float, float] | None

_POLICY = "A column of probabilities, a policy's table, an action, 'uniform' or 'logging'."


def _column(holding: str) -> Any:
    return Option(metavar="COLUMN", help=holding)


def offline(
    log: Annotated[
        str, Argument(metavar="LOG", help="A table with the columns action, reward and propensity.")
    ],
    policy: Annotated[str | None, Argument(metavar="TARGET", help=_POLICY)] = None,
    target: Annotated[str | None, Option(metavar="POLICY", help="TARGET, as an option.")] = None,
    target_actions: Annotated[Title, _column("The action that the target would take.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="POLICY", help="What to beat; by default the logging policy.")
    ] = None,
    baseline_actions: Annotated[Title, _column("The action that the baseline would take.")] = None,
    improve: Annotated[
        bool, Option("--improve", help="Fit a policy to the log, and judge it on a part held out.")
    ] = False,
    min_visits: Annotated[
        int | None, Option(help="With --improve: trust an action seen this often; by default 20.")
    ] = None,
    holdout: Annotated[
        float | None, Option(help="With --improve: the share kept for judging; by default 0.2.")
    ] = None,
    save_policy: Annotated[
        Path | None, Option(metavar="FILE", help="With --improve: write the policy's table.")
    ] = None,
    reward_range: Annotated[
        Range, Option(metavar="LEAST MOST", help="Without a range, intervals are approximate.")
    ] = None,
    return_range: Annotated[
        Range, Option(metavar="LEAST MOST", help="The range of an episode's sum.")
    ] = None,
    discount: options.Discount = None,
    steps: options.Steps = None,
    total: options.Total = False,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="auto, ordinary, weighted, per_decision, direct, doubly_robust or "
            "weighted_doubly_robust.",
        ),
    ] = None,
    reward_model: Annotated[
        str | None,
        Option(metavar="MODEL", help="table, linear, a column, or columns such as 'q_{action}'."),
    ] = None,
    interval: Annotated[
        str, Option(metavar="KIND", help="likelihood, guaranteed or normal.")
    ] = "likelihood",
    confidence: Annotated[float, Option(help="Of each interval.")] = 0.95,
    max_weight: Annotated[
        float | None, Option(help="The most that a probability can be over its propensity.")
    ] = None,
    seed: Annotated[int, Option(help="For the folds and the part held out.")] = 0,
    action: Annotated[Title, _column("The action taken.")] = None,
    reward: Annotated[Title, _column("What it earned.")] = None,
    cost: Annotated[Title, _column("What it cost, where less is better.")] = None,
    propensity: Annotated[Title, _column("The probability that it had of being taken.")] = None,
    state: Annotated[Title, _column("The state, or a discrete context.")] = None,
    context: Annotated[list[str] | None, _column("A feature. Repeat for more.")] = None,
    episode: Annotated[Title, _column("The episode's name.")] = None,
    step: Annotated[Title, _column("The row's place in its episode.")] = None,
    next_state: Annotated[Title, _column("The state that followed.")] = None,
    terminated: Annotated[Title, _column("Whether the episode ended there.")] = None,
    truncated: Annotated[Title, _column("Whether it was cut short there.")] = None,
    decision: Annotated[Title, _column("An id, where a decision may have two rows.")] = None,
    offered: Annotated[Title, _column("The actions on offer, as a JSON list.")] = None,
    unrewarded: Annotated[
        str | None, Option(metavar="NUMBER|unknown|drop", help="What a blank reward means.")
    ] = None,
    estimate_propensities: Annotated[
        bool, Option("--estimate-propensities", help="Where the log has none.")
    ] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    all_rows: options.AllRows = False,
    plot: options.Plot = None,
    report: options.Report = None,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Judge from a log whether a new policy is better."""
    asked = [policy, target, target_actions, improve or None]
    if len(asked) - asked.count(None) != 1:
        raise bm.ModelError(
            "Say what to judge, in one way: a TARGET after the log, --target-actions or --improve. "
            f"A target is {_POLICY[0].lower()}{_POLICY[1:]}"
        )
    if baseline is not None and baseline_actions is not None:
        raise bm.ModelError("Give --baseline or --baseline-actions, not both.")
    fitting = _given(min_visits=min_visits, holdout=holdout)
    judging = _given(method=method, reward_model=reward_model, max_weight=max_weight)
    if improve:
        stray = judging | _given(baseline=baseline, baseline_actions=baseline_actions)
    else:
        stray = fitting | _given(save_policy=save_policy)
    if stray:
        fault = "does not go with" if improve else "needs"
        raise bm.ModelError(f"--{next(iter(stray)).replace('_', '-')} {fault} --improve.")
    is_total = total or (discount is None and steps is None)
    criterion = Asked(discount, steps, None, is_total, None, None, False).without_model()
    destination = outputs.Destination(style, output, all_rows, None, plot)
    destination.require_possible(log, policy, target, baseline)
    page = Report(report, log, policy, target, baseline, seed=seed)
    if holdout == 0 and (output or plot or style != options.Style.table):
        raise bm.ModelError("With --holdout 0 there is no verdict to write. Use --save-policy.")
    if save_policy is not None:
        inputs.require_new(save_policy, TABLE_FORMATS, log)
        if output is not None and output.resolve() == save_policy.resolve():
            raise bm.ModelError(f"--output and --save-policy both name {output}. Change one.")

    announce_compiling()
    with progress("Reading the log"):
        decisions = bm.offline.read_log(
            log,
            action=action,
            reward=reward,
            cost=cost,
            propensity=propensity,
            state=state,
            context=context,
            episode=episode,
            step=step,
            next_state=next_state,
            terminated=terminated,
            truncated=truncated,
            decision=decision,
            offered=offered,
            unrewarded=_number_or_word(unrewarded),
            estimate_propensities=estimate_propensities,
            sheet=sheet,
        )
    shared = _given(criterion=criterion, reward_range=reward_range, return_range=return_range)
    shared |= _given(interval=interval, confidence=confidence, seed=seed)
    if not improve:
        new = _policy(target if policy is None else policy, target_actions)
        with progress("Estimating"):
            result = bm.offline.compare(
                decisions, new, _policy(baseline, baseline_actions), **judging, **shared
            )
        with page.following(result):
            _send(result, list(comparison_lines(result)), destination)
        return
    with progress("Fitting"):
        better = bm.offline.improve(decisions, **fitting, **shared)
    if save_policy is not None:
        write_table(better.to_frame(), save_policy)
    with page.following(better):
        _send(better.comparison, list(improvement_lines(better, all_rows)), destination)
    if save_policy is not None:
        note(f"Wrote {save_policy}.")


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: argument for name, argument in arguments.items() if argument is not None}


def _policy(word: str | None, actions: str | None) -> Any:
    if actions is not None:
        return bm.offline.ActionColumn(actions)
    return "logging" if word is None else word


def _number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _send(
    result: bm.offline.Comparison | None, lines: list[str], destination: outputs.Destination
) -> None:
    if result is None or (destination.path is None and destination.style == options.Style.table):
        say(lines)
    elif destination.path is None and destination.style == options.Style.json:
        say([json.dumps(result.to_dict())])
    else:
        destination.export_with(result.to_frame(), lines)
        if destination.path is None:
            note(*(f"Note: {text}" for text in result.notes))
    if result is not None:
        destination.draw(result)
