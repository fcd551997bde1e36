"""Send a learning run where the options say."""

import contextlib
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import polars as pl

import bellmark as bm
from bellmark.cli.inputs import require_new
from bellmark.cli.options import Style
from bellmark.cli.outputs import Destination
from bellmark.cli.session import note, progress, say
from bellmark.errors import ModelError
from bellmark.formats.files import TABLE_FORMATS, format_of
from bellmark.learning.learn import Progress
from bellmark.learning.learner import Learner
from bellmark.learning.run import Run
from bellmark.model.names import Names, collect_names
from bellmark.model.policy import Policy
from bellmark.show.grids import arrow_cells, arrow_lines
from bellmark.show.runs import checkpoint_table, run_summary
from bellmark.storage.encoding import Encoder
from bellmark.storage.runs import run_record
lazy from bellmark.formats.tables import write_table
lazy from bellmark.model.frames import name_column

SAVED_FORMAT = ".npz"
# A larger map fills more than a screen.
MOST_SIDE = 60


@contextlib.contextmanager
def learning() -> Iterator[Progress | None]:
    """Shows progress, and leaves Ctrl-C to the learner, which stops with what it has."""
    listener = signal.set_wakeup_fd(-1)
    try:
        with progress("Learning") as show, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Stopped early")
            yield show and (lambda share: show(f"{share:.0%}"))
    finally:
        signal.set_wakeup_fd(listener)


@dataclass(frozen=True)
class RunDestination:
    table: Destination
    save: Path | None
    policy: Path | None

    def require_possible(self, resumed: Path | None, *inputs: str | None) -> None:
        self.table.require_possible(resumed, *inputs)
        if self.save is not None:
            # A run may take the place of the one that it continues.
            require_new(self.save, [SAVED_FORMAT], *inputs)
        if self.policy is not None:
            require_new(self.policy, [*TABLE_FORMATS, SAVED_FORMAT], resumed, *inputs)
        for other in self.table.path, self.save:
            if self.policy and other and os.path.realpath(other) == os.path.realpath(self.policy):
                raise ModelError(f"{other} is named for two outputs. Give each its own file.")

    def require_policy(self, predicted: object, learner: Learner, has_model: bool) -> None:
        if self.policy is None:
            return
        if predicted is not None:
            raise ModelError("Prediction finds no policy. Leave out --write-policy.")
        is_listed = has_model or isinstance(learner.holder, bm.Tabular)
        if not is_listed and format_of(self.policy) != SAVED_FORMAT:
            raise ModelError(f"This policy has no table of states. Write it as {SAVED_FORMAT}.")

    def require_storable(self, begin: Callable[[], Run]) -> None:
        """States that no file can hold are refused now, and not after the learning."""
        if self.save or (self.policy and format_of(self.policy) == SAVED_FORMAT):
            Encoder().encode(run_record(begin()))

    def send(self, run: Run) -> None:
        """The files come first, so that a closed pipe loses nothing that was learned."""
        if self.save is not None:
            bm.save(run, self.save)
        if self.policy is not None:
            _write_policy(run.policies[0], self.policy)
        if self.table.path is None and self.table.style == Style.table:
            say([*run_summary(run), "", *checkpoint_table(run, self.table.all_rows)])
            self._show_arrows(run)
        else:
            self.table.export_with(run.to_frame(), run_summary(run))
        note(*(f"Wrote {path}." for path in (self.save, self.policy) if path))
        self.table.draw(run)

    def _show_arrows(self, run: Run) -> None:
        if run.mdp is None or run.policy is not None or (cells := arrow_cells(run.mdp)) is None:
            return
        if (cells.max() < MOST_SIDE or self.table.all_rows) and isinstance(
            policy := run.policies[0], Policy
        ):
            whose = "The first run's" if len(run.memories) > 1 else "The learned"
            say(["", f"{whose} policy:", *arrow_lines(policy, cells)])


def _write_policy(policy: Mapping[Any, Any], path: Path) -> None:
    if format_of(path) == SAVED_FORMAT:
        bm.save(policy, path)
    elif isinstance(policy, Policy):
        bm.write(policy, path)
    else:
        chosen = {state: action for state, action in policy.items() if action is not None}
        actions = name_column("action", *collect_names(list(chosen.values())))
        write_table(pl.DataFrame([name_column("state", Names(chosen)), actions]), path)
