"""Send a result where the options say."""

import contextlib
import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import polars as pl

import bellmark as bm
from bellmark.cli.inputs import require_new
from bellmark.cli.options import Style
from bellmark.cli.session import note, progress, say
from bellmark.errors import ModelError
from bellmark.formats.files import TABLE_FORMATS, format_of
from bellmark.model.criteria import Criterion, Horizon
from bellmark.model.mdp import MDP
from bellmark.planning.monitor import Progress
from bellmark.planning.solution import Evaluation
from bellmark.show.grids import arrow_cells, arrow_lines
from bellmark.show.results import state_table, summary, trace_table, varies
lazy from bellmark.formats.tables import json_text, write_table
lazy from bellmark.formats.text import write_text
lazy from bellmark.show.plots import PLOT_FORMATS


def for_rank(path: Path, rank: int) -> Path:
    """`{rank}` in a name gives each rank of MPI a file of its own. One process is rank 0."""
    return Path(str(path).replace("{rank}", str(rank)))


@contextlib.contextmanager
def iterating(doing: str, criterion: Criterion) -> Iterator[Progress | None]:
    counted = (
        f"step {{:,}} of {criterion.steps:,}"
        if isinstance(criterion, Horizon)
        else "iteration {:,}"
    )
    with progress(doing) as show:
        yield show and (lambda it: show(f"{counted.format(it.number)}, within {it.half_width:.1e}"))


@dataclass(frozen=True)
class Destination:
    style: Style
    path: Path | None
    all_rows: bool
    all_steps: bool | None
    plot: Path | None = None
    arrows: bool = False

    def require_possible(self, *inputs: str | Path | None) -> None:
        if self.plot is not None:
            require_new(self.plot, PLOT_FORMATS, *inputs)
        if self.arrows and (self.path or self.style != Style.table or self.all_steps):
            raise ModelError(
                "--arrows takes the table's place. Leave out --format, --output and --all-steps."
            )
        if self.path is None:
            return
        require_new(self.path, TABLE_FORMATS, *inputs)
        if self.style != Style.table and not format_of(self.path).startswith(f".{self.style}"):
            raise ModelError(
                f"--format {self.style} disagrees with the extension of {self.path}. Leave it out."
            )

    def require_fit(self, mdp: MDP) -> None:
        if self.arrows and arrow_cells(mdp) is None:
            raise ModelError(
                "--arrows needs a grid: states that are (row, column), and actions such as 'up'. "
                f"This model has the state {mdp.states[0]!r} and the action {mdp.action_of(0)!r}."
            )

    def send(self, result: Evaluation) -> None:
        steps = [result]
        # A file of step 0 alone would be evaluated as another, worse policy.
        whole = self.path is not None if self.all_steps is None else self.all_steps
        if whole and isinstance(result.criterion, Horizon):
            steps = [result.at(step) for step in range(result.criterion.steps)]
        if self.path is None and self.style == Style.table:
            say([*summary(result), ""])
            if self.arrows and (cells := arrow_cells(result.mdp)) is not None:
                say(arrow_lines(result.policy, cells))
            else:
                say(state_table(steps, self.all_rows))
        else:
            self.export(self._frame(steps), result)
        sys.stdout.flush()
        if result.trace is not None:
            note("", *trace_table(result.trace, self.all_rows))
        if not whole and varies(result):
            note("These rows are for step 0 only. Add --all-steps for the whole policy.")
        self.draw(result)

    def draw(self, result: Any) -> None:
        if self.plot is not None:
            with progress("Drawing"):
                bm.plot(result, self.plot)
            note(f"Wrote {self.plot}.")

    def _frame(self, steps: list[Evaluation]) -> pl.DataFrame:

        frames = [result.to_frame() for result in steps]
        if self.all_steps or len(steps) > 1:
            after = frames[0].columns.index("upper") + 1
            for step, frame in enumerate(frames):
                frame.insert_column(after, pl.lit(step, pl.Int64).alias("step"))
        return pl.concat(frames)

    def export(self, frame: pl.DataFrame, result: Evaluation) -> None:
        """Write a frame to the file, with a summary of the result, or else to standard output."""
        self.export_with(frame, summary(result))

    def export_with(self, frame: pl.DataFrame, heading: Iterable[str]) -> None:

        if self.path is not None:
            with progress("Writing"):
                write_table(frame, self.path)
            say([*heading, f"Wrote {self.path}."])
            return
        data = io.BytesIO()
        if self.style == Style.csv:
            write_text(frame, data)
        else:
            data.write(json_text(frame) + b"\n")
        # A pipe gets exact UTF-8 whatever the locale; a terminal must get no control codes.
        if sys.stdout.isatty():
            say([data.getvalue().decode().removesuffix("\n")])
        else:
            sys.stdout.buffer.write(data.getbuffer())
