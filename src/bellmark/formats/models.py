"""Models in and out of files. Reading loads Polars only for a table."""

from bellmark.errors import ModelError
from bellmark.formats.archive import read_archive, write_archive
from bellmark.formats.files import (
    DRN_FORMATS,
    MODEL_FORMATS,
    PathLike,
    content_format,
    format_of,
    require_writable,
)
from bellmark.formats.source import Source
from bellmark.model.mdp import MDP, Start
from bellmark.model.policy import Policy
lazy from bellmark.formats.drn.reader import read_drn
lazy from bellmark.formats.drn.writer import write_drn
lazy from bellmark.formats.model_table import read_model_table, write_model_table
lazy from bellmark.formats.tables import write_table


def read(
    path: PathLike,
    *,
    minimize: bool | None = None,
    start: Start | None = None,
    normalize: bool = False,
    sheet: str | None = None,
) -> MDP:
    """A model from a table (csv, tsv, txt, each also gzipped; xlsx, parquet, json), DRN or .npz.

    A table has the columns `state`, `action`, `next_state`, `probability`, and `reward` or `cost`;
    `terminated` is optional. Costs are minimised unless `minimize` says otherwise. `sheet` chooses
    among a workbook's sheets. A `ModelError` holds all that is wrong in its `problems`.
    """
    return read_source(path, sheet).build(minimize=minimize, start=start, normalize=normalize)


def read_source(path: PathLike, sheet: str | None = None) -> Source:
    """What a file says, before its probabilities are checked."""
    if format_of(path) == ".npz":
        return read_archive(path)
    if content_format(path) == ".drn":
        return read_drn(path)
    return read_model_table(path, sheet)


def write(mdp: MDP | Policy, path: PathLike) -> None:
    """Save a model, or a policy, in the format that the extension names, whole or not at all.

    An .npz keeps everything. A table or DRN warns, with `LossyWrite`, of what it cannot hold.
    """
    if isinstance(mdp, Policy):
        write_table(mdp.to_frame(), path)
        return
    if not isinstance(mdp, MDP):
        raise ModelError(
            f"Give a model or a policy to write, not a {type(mdp).__name__}. "
            "A result has its `policy`, and `to_frame()` for its values."
        )
    require_writable(path, MODEL_FORMATS)
    if format_of(path) == ".npz":
        write_archive(mdp, path)
    elif format_of(path) in DRN_FORMATS:
        write_drn(mdp, path)
    else:
        write_model_table(mdp, path)
