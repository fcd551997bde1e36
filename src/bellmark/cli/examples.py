"""`bellmark examples`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from bellmark.cli.session import say
from bellmark.errors import ModelError
from bellmark.formats.files import replacing

PACKAGE = Path(__file__).parents[1]


def examples(
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Where to put them. A file that is there is kept.")
    ] = Path("examples"),
) -> None:
    """Copy the example files that the manual uses."""

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(
            f"Cannot make the folder {folder}: {error.strerror}. Give another."
        ) from None
    originals = _originals()
    missing = [original for original in originals if not (folder / original.name).exists()]
    for original in missing:
        with replacing(folder / original.name) as copy:
            copy.write(original.read_bytes())
    say([f"Copied {len(missing)} of {len(originals)} example files to {folder}."])
    if kept := [original.name for original in originals if original not in missing]:
        say([f"Kept those that were there: {', '.join(kept)}."])


def _originals() -> list[Path]:
    """A wheel holds them inside the package, and a clone beside `src`."""
    packed = PACKAGE / "examples"
    source = packed if packed.is_dir() else PACKAGE.parents[1] / "examples"
    return sorted(filter(Path.is_file, source.iterdir()))
