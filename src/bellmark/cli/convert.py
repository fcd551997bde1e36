"""`bellmark convert`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.session import progress, say
from bellmark.formats.files import MODEL_FORMATS
lazy from bellmark.cli import inputs
lazy from bellmark.show.results import describe_model


def convert(
    model: options.Model,
    output: Annotated[
        Path, Argument(metavar="OUTPUT", help="The file to write; its extension gives the format.")
    ],
    reward: options.Reward = None,
    start: options.Start = None,
    minimize: options.Minimize = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
) -> None:
    """Write a model in another format."""

    inputs.require_new(output, MODEL_FORMATS, model, start)
    mdp = inputs.load_model(model, sheet, minimize, start, normalize, reward)
    with progress("Writing"):
        bm.write(mdp, output)
    say([f"Wrote {output}: {describe_model(mdp)}."])
