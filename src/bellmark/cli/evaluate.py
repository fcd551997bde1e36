"""`bellmark evaluate`"""

from typing import Annotated

from typer import Argument, Option

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.options import UNIFORM
lazy from bellmark.cli import inputs, outputs
lazy from bellmark.cli.criteria import Asked
lazy from bellmark.cli.reports import Report
lazy from bellmark.planning.tolerance import tolerance_from


def evaluate(
    model: options.Model,
    policy: Annotated[
        str | None,
        Argument(
            metavar="POLICY",
            help="A table of state, action and optionally probability and step; or 'uniform'.",
        ),
    ] = None,
    named_policy: Annotated[
        str | None, Option("--policy", metavar="FILE", help="The policy, given as an option.")
    ] = None,
    discount: options.Discount = None,
    steps: options.Steps = None,
    final: options.Final = None,
    total: options.Total = False,
    until: options.Until = None,
    reach: options.Reach = None,
    average: options.Average = False,
    reward: options.Reward = None,
    start: options.Start = None,
    minimize: options.Minimize = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    atol: options.Atol = None,
    rtol: options.Rtol = None,
    all_steps: options.AllSteps = None,
    all_rows: options.AllRows = False,
    arrows: options.Arrows = False,
    plot: options.Plot = None,
    report: options.Report = None,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Find what a given policy is worth, with proven bounds."""

    if bool(policy) == bool(named_policy):
        raise bm.ModelError(f"Give one policy after the model: a file, or the word {UNIFORM}.")
    given = str(policy or named_policy)
    if given != UNIFORM:
        inputs.require_readable(given)
    asked = Asked(discount, steps, final, total, until, reach, average, all_steps)
    tolerance_from(atol, rtol)
    destination = outputs.Destination(style, output, all_rows, all_steps, plot, arrows)
    destination.require_possible(model, given, start, final)
    page = Report(report, model, given, start, final)

    mdp = inputs.load_model(model, sheet, minimize, start, normalize, reward)
    destination.require_fit(mdp)
    criterion = asked.criterion(mdp)
    rule = bm.Policy.uniform(mdp) if given == UNIFORM else inputs.policy_for(mdp, given, normalize)
    with outputs.iterating("Evaluating", criterion) as progress:
        evaluation = bm.evaluate(
            mdp, rule, criterion, atol=atol, rtol=rtol, minimize=minimize, progress=progress
        )
    with page.following(evaluation):
        destination.send(evaluation)
