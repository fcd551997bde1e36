"""From the command line's words to the library's objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import bellmark as bm
from bellmark.arrays import Floats
from bellmark.cli.model_names import files_in, ready_model
from bellmark.cli.session import announce_compiling, progress
from bellmark.cli.state_names import find_state
from bellmark.errors import ModelError
from bellmark.formats.files import format_of, is_table, reading, require_writable
from bellmark.formats.models import read_source
from bellmark.formats.source import Source
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, start_distribution
from bellmark.model.names import Names, did_you_mean, listing
from bellmark.model.policy import Policy
lazy from bellmark.formats.state_tables import read_distribution, read_policy


def open_source(model: str, sheet: str | None) -> Source:
    announce_compiling()
    if (mdp := ready_model(model)) is None:
        return read_source(model, sheet)
    return Source(Draft.of(mdp), mdp.minimize, mdp.given_start)


def load_model(
    model: str,
    sheet: str | None,
    minimize: bool | None,
    start: str | None,
    normalize: bool,
    reward: str | None,
    ready: MDP | None = None,
) -> MDP:
    """`ready` is what `model` names, if that has been made already."""
    announce_compiling()
    with progress("Reading the model"):
        if (mdp := ready or ready_model(model)) is None:
            source = read_source(model, sheet)
            chances = start_from(start, source.draft.states, normalize)
            try:
                mdp = source.build(minimize=minimize, start=chances, normalize=normalize)
            except ModelError as error:
                if len(error.problems) == 1:
                    raise
                raise ModelError(
                    f"{error.problems[0]}\nThere is more: `bellmark check` lists it all."
                ) from None
        else:
            mdp = mdp if minimize is None else replace(mdp, minimize=minimize)
            chances = start_from(start, mdp.states, normalize)
            mdp = mdp if chances is None else mdp.with_start(chances)
    return mdp if reward is None else mdp.with_reward(reward)


def start_from(start: str | None, states: Names, normalize: bool) -> Floats | None:
    """The distribution that --start names: a state by its spelling, or else a file."""
    if start is None:
        return None
    position = find_state(start, states)
    if position is not None:
        return start_distribution(states, states[position])
    if not Path(start).exists() and not is_table(start):
        raise ModelError(
            f"--start {start!r} is neither a state of the model nor a file."
            + (did_you_mean(start, states) or f" The states are {listing(states, most=4)}.")
        )

    return read_distribution(start, states, normalize)


def policy_for(mdp: MDP, given: str, normalize: bool) -> Policy:
    """From a table, or from a file that `save` wrote."""
    if format_of(given) != ".npz":
        return read_policy(given, mdp, normalize=normalize)
    if not isinstance(saved := bm.load(given), Mapping):
        raise ModelError(f"{given} holds no policy by state. Give one that --write-policy made.")
    return saved.on(mdp) if isinstance(saved, Policy) else Policy(mdp, saved)


def require_readable(path: str | Path) -> None:
    # To open a pipe and close it again would lose what it holds.
    if not Path(path).is_fifo():
        with reading(path):
            pass


def require_new(output: Path, formats: Sequence[str], *inputs: str | Path | None) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    require_writable(output, formats)
    for given in (file for argument in filter(None, inputs) for file in files_in(argument)):
        if output.exists() and Path(given).exists() and output.samefile(given):
            raise ModelError(f"{output} is an input, and would be overwritten. Name another file.")
