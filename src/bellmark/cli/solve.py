"""`bellmark solve`"""

from typing import Annotated

from typer import Option

import bellmark as bm
from bellmark.cli import options
from bellmark.mpi.launch import launched
lazy from bellmark.cli import inputs, outputs, split_solve
lazy from bellmark.cli.criteria import Asked
lazy from bellmark.cli.reports import Report
lazy from bellmark.planning.solve import require_method
lazy from bellmark.planning.tolerance import tolerance_from


def solve(
    model: options.Model,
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
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="auto, value_iteration, policy_iteration, modified_policy_iteration "
            "or linear_programming.",
        ),
    ] = "auto",
    atol: options.Atol = None,
    rtol: options.Rtol = None,
    max_iterations: Annotated[
        int | None, Option(min=1, help="Fail rather than iterate more often than this.")
    ] = None,
    trace: Annotated[
        bool, Option("--trace", help="List the iterations on standard error.")
    ] = False,
    all_steps: options.AllSteps = None,
    all_rows: options.AllRows = False,
    arrows: options.Arrows = False,
    plot: options.Plot = None,
    report: options.Report = None,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Find the best policy, with proven bounds on its values."""

    asked = Asked(discount, steps, final, total, until, reach, average, all_steps)
    method = method.replace("-", "_")
    require_method(method)
    tolerance_from(atol, rtol)
    if output is not None and launched()[1] == 1:
        output = outputs.for_rank(output, 0)
    destination = outputs.Destination(style, output, all_rows, all_steps, plot, arrows)
    if launched()[1] > 1:
        if report is not None:
            raise bm.ModelError(
                "--report needs the whole model. Solve in one process, or give --output instead."
            )
        loading = split_solve.Loading(model, sheet, minimize, start, normalize, reward)
        settings = {"atol": atol, "rtol": rtol, "trace": trace, "max_iterations": max_iterations}
        split_solve.solve(loading, asked.without_model(), method, settings, destination)
        return
    destination.require_possible(model, start, final)
    page = Report(report, model, start, final)

    mdp = inputs.load_model(model, sheet, minimize, start, normalize, reward)
    destination.require_fit(mdp)
    criterion = asked.criterion(mdp)
    with outputs.iterating("Solving", criterion) as progress:
        solution = bm.solve(
            mdp,
            criterion,
            method,
            atol=atol,
            rtol=rtol,
            minimize=minimize,
            trace=trace,
            max_iterations=max_iterations,
            progress=progress,
        )
    with page.following(solution):
        destination.send(solution)
