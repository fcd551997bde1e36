"""`bellmark explain`"""

from typing import Annotated

from typer import Option

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.session import progress, say
lazy from bellmark.cli import inputs, outputs
lazy from bellmark.cli.criteria import Asked
lazy from bellmark.cli.state_names import named
lazy from bellmark.planning.tolerance import tolerance_from
lazy from bellmark.show.explanations import choice_table, range_table
lazy from bellmark.show.results import summary


def explain(
    model: options.Model,
    discount: options.Discount = None,
    steps: options.Steps = None,
    final: options.Final = None,
    total: options.Total = False,
    until: options.Until = None,
    reach: options.Reach = None,
    average: options.Average = False,
    break_even: Annotated[
        tuple[str, str] | None,
        Option(metavar="STATE ACTION", help="Say only how far this action's cost can move."),
    ] = None,
    reward: options.Reward = None,
    start: options.Start = None,
    minimize: options.Minimize = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    atol: options.Atol = None,
    rtol: options.Rtol = None,
    all_rows: options.AllRows = False,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Show how close each choice is, where the time goes, and which costs would change it."""

    asked = Asked(discount, steps, final, total, until, reach, average)
    tolerance_from(atol, rtol)
    destination = outputs.Destination(style, output, all_rows, all_steps=None)
    destination.require_possible(model, start, final)

    mdp = inputs.load_model(model, sheet, minimize, start, normalize, reward)
    criterion = asked.criterion(mdp)
    if break_even:
        pair = named(break_even[0], mdp.states), named(break_even[1], mdp.action_names)
        mdp.pair(*pair)
    with outputs.iterating("Solving", criterion) as shown:
        solution = bm.solve(mdp, criterion, atol=atol, rtol=rtol, minimize=minimize, progress=shown)
    explanation, is_readable = bm.explain(solution), output is None and style == options.Style.table
    with progress("Explaining"):
        answer = explanation.break_even(*pair) if break_even else explanation
        if not is_readable:
            frame = answer.to_frame()
        elif break_even:
            lines = [str(answer)]
        else:
            lines = [*choice_table(explanation, all_rows), *range_table(explanation)]
    if is_readable:
        say([*summary(solution), "", *lines])
    else:
        destination.export(frame, solution)
