"""The `bellmark` command. Commands import the library only when they run, for a quick --help."""

import contextlib
import gc
import io
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from bellmark.cli.bandit import bandit
from bellmark.cli.check import check
from bellmark.cli.compare import compare
from bellmark.cli.convert import convert
from bellmark.cli.evaluate import evaluate
from bellmark.cli.examples import examples
from bellmark.cli.explain import explain
from bellmark.cli.figure import figure
from bellmark.cli.interrupts import exit_on_interrupt
from bellmark.cli.learn import learn
from bellmark.cli.offline import offline
from bellmark.cli.play import play
from bellmark.cli.session import reporting_errors
from bellmark.cli.solve import solve
from bellmark.cli.worlds import worlds
from bellmark.mpi.launch import launched

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(solve, evaluate, explain, learn, compare, bandit, offline),
    *(check, convert, worlds, figure),
):
    app.command()(reporting_errors(command))
app.command()(reporting_errors(examples))
app.add_typer(play)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bellmark {version('bellmark')}")
        raise typer.Exit


@app.callback()
def _bellmark(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Markov decision processes, from a table to a certified optimal policy."""


def main() -> None:
    exit_on_interrupt()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Loading Numba makes very many objects and little garbage. Searching them for it, as they
    # are made and again on exit, would be a good part of a small job's time.
    gc.set_threshold(200_000)
    # All ranks of a solve meet the same errors, and rank 0 speaks for them.
    is_quiet = sys.argv[1:2] == ["solve"] and launched()[0] > 0
    try:
        with contextlib.redirect_stderr(io.StringIO() if is_quiet else sys.stderr):
            app(prog_name="bellmark")
    finally:
        gc.freeze()
