"""`bellmark compare`"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import cloudpickle

from bellmark.cli import options
from bellmark.cli.session import announce_compiling, note, progress, say
lazy from bellmark.cli.experiment_file import read_experiment
lazy from bellmark.cli.outputs import Destination
lazy from bellmark.cli.reports import Report
lazy from bellmark.cli.scripts import MODULE
lazy from bellmark.experiments.compare import sweep
lazy from bellmark.experiments.executors import dask_client
lazy from bellmark.experiments.sweep import require_judge
lazy from bellmark.show.sweeps import sweep_summary, sweep_table


def compare(
    file: Annotated[Path, Argument(metavar="EXPERIMENT", help="A .toml file.")],
    results: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep finished runs here, and reuse them.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, not on threads.")
    ] = None,
    summary: Annotated[
        bool, Option("--summary", help="Write a row for each variant, not each run and checkpoint.")
    ] = False,
    figure: Annotated[
        str | None, Option(metavar="NAME", help="Judge by this, such as return, not by the gap.")
    ] = None,
    plot: options.Plot = None,
    report: options.Report = None,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Run learners or bandit strategies over a grid of settings and many seeds."""
    destination = Destination(style, output, False, None, plot)
    destination.require_possible(file)
    page = Report(report, file)
    if figure is not None:
        require_judge(figure)
    announce_compiling()
    plan = read_experiment(file)
    destination.require_possible(*plan.inputs)
    page.add_inputs(*plan.inputs)
    with (
        _cluster_at(scheduler) if scheduler else contextlib.nullcontext() as client,
        progress("Comparing") as show,
    ):
        watch = None if show is None else lambda share: show(f"{share:.0%}")
        where = client, results or plan.results, plan.version, watch
        found = sweep(plan.world, plan.variants, plan.course, plan.runs, *where)
    found = found if figure is None else found.judged_by(figure)
    lines = [*sweep_summary(found), "", *sweep_table(found)]
    with page.following(found):
        if output is None and style == options.Style.table:
            say(lines)
        else:
            destination.export_with(found.summary() if summary else found.to_frame(), lines)
        destination.draw(found)


@contextlib.contextmanager
def _cluster_at(address: str) -> Iterator[Any]:
    with dask_client(address) as client:
        if not client.nthreads():
            note(f"The scheduler at {address} has no workers yet. The runs will wait for one.")
        if MODULE in sys.modules:
            cloudpickle.register_pickle_by_value(sys.modules[MODULE])
        yield client
