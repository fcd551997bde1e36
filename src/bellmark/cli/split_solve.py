"""`bellmark solve` under mpiexec. Every rank runs this, and rank 0 prints."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bellmark import mpi
from bellmark.cli import inputs, outputs
from bellmark.cli.model_names import script_in
from bellmark.cli.options import Style
from bellmark.cli.scripts import load_script
from bellmark.cli.session import announce_compiling, note, say
from bellmark.cli.state_names import find_state
from bellmark.errors import ModelError
from bellmark.formats.files import format_of
from bellmark.model.criteria import Criterion
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.mpi.ranks import Ranks
from bellmark.mpi.solving import require_splittable
from bellmark.show.results import trace_table
from bellmark.show.split_results import state_table, summary
lazy from bellmark.formats.tables import write_table

# Reading a model of more transitions than this on one rank is worth a remark.
MANY_TRANSITIONS = 100_000


class Loading(NamedTuple):
    model: str
    sheet: str | None
    minimize: bool | None
    start: str | None
    normalize: bool
    reward: str | None


def solve(
    loading: Loading,
    criterion: Criterion,
    method: str,
    settings: dict[str, Any],
    destination: outputs.Destination,
) -> None:
    ranks = Ranks()
    with ranks.together():
        discounted = require_splittable(criterion, method)
        if destination.plot is not None or destination.arrows:
            raise ModelError("--plot and --arrows need the whole model. Solve in one process.")
        path = destination.path and outputs.for_rank(destination.path, ranks.rank)
        if is_divided := path != destination.path:
            own = replace(destination, path=path)
            own.require_possible(loading.model, loading.start)
        elif ranks.rank == 0:
            destination.require_possible(loading.model, loading.start)

        model = _load(loading, ranks)
        with outputs.iterating("Solving", criterion) as progress:
            solution = mpi.solve(
                model, discounted, method, minimize=loading.minimize, progress=progress, **settings
            )
        heading = summary(solution)
        if path and is_divided:
            write_table(solution.to_frame(), path)
            ranks.numbers()
            lines = [*heading, f"Wrote {destination.path} for the ranks 0 to {ranks.size - 1}."]
        elif destination.path is None and destination.style == Style.table:
            lines = [*heading, "", *state_table(solution, destination.all_rows)]
        else:
            lines = []
            if (frame := solution.gather()) is not None:
                destination.export_with(frame, heading)
        if ranks.rank == 0:
            say(lines)
            sys.stdout.flush()
            if solution.trace is not None:
                note("", *trace_table(solution.trace, destination.all_rows))


def _load(loading: Loading, ranks: Ranks) -> mpi.SplitMDP:
    announce_compiling()
    name, sheet, minimize, start, normalize, reward = loading
    if format_of(name) == ".npz":
        model = mpi.read(name, minimize=minimize, normalize=normalize)
    elif script := script_in(name):
        found: Any = load_script(*script, MDP | mpi.SplitMDP)
        model = found if isinstance(found, mpi.SplitMDP) else _deal(found, name)
    elif ranks.rank == 0:
        model = _deal(inputs.load_model(name, sheet, minimize, None, normalize, None), name)
    else:
        model = _deal(None, name)
    model = model if reward is None else model.with_reward(reward)
    return model if start is None else _with_start(model, start, normalize, ranks)


def _deal(whole: MDP | None, name: str) -> mpi.SplitMDP:
    model = mpi.split(whole)
    if model.transition_count > MANY_TRANSITIONS:
        note(
            f"Rank 0 held all of {name} before dealing it out. For each rank to hold only its own "
            "rows, give an .npz (`bellmark convert`) or a model from bm.mpi.build."
        )
    return model


def _with_start(model: mpi.SplitMDP, start: str, normalize: bool, ranks: Ranks) -> mpi.SplitMDP:
    position = find_state(start, model.states)
    found = ranks.everyones([] if position is None else [model.states[position]])
    if sum(map(len, found)) == 1:
        return model.with_start(max(found, key=len)[0])
    # A file, or a mistake: either way rank 0 needs the names of all states.
    hands = []
    if names := ranks.collect(model.states):
        chances = inputs.start_from(start, _joined(names), normalize)
        assert chances is not None
        hands = np.split(chances, np.cumsum(list(map(len, names)))[:-1])
    return model.with_chances(ranks.deal(hands))


def _joined(parts: list[Names]) -> Names:
    integers = [numbers for part in parts if (numbers := part.integers) is not None]
    if len(integers) == len(parts):
        return Names(np.concatenate(integers))
    return Names(name for part in parts for name in part)
