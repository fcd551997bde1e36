"""`bellmark figure`"""

import inspect
from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Option

from bellmark.cli.session import announce_compiling, progress, say
from bellmark.errors import ModelError
lazy from bellmark.figures import ALL, OTHER_NAMES
lazy from bellmark.formats.files import require_writable
lazy from bellmark.model.names import did_you_mean
lazy from bellmark.show.plots import PLOT_FORMATS, save_plot


def figure(
    names: Annotated[
        list[str] | None, Argument(metavar="[FIGURE]...", help="A number such as 6.4, or all.")
    ] = None,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="PATH", help="A folder; or for one, a png, svg or pdf."),
    ] = Path(),
    source: Annotated[bool, Option("--source", help="Print the figure's code instead.")] = False,
) -> None:
    """Compute figures of Sutton and Barto's book afresh, or list them."""
    if not names:
        say(f"{name:<13}{draw.__doc__}" for name, draw in ALL.items())
        return
    chosen = [*dict.fromkeys(each for name in names for each in _known(name))]
    if source:
        for module in dict.fromkeys(inspect.getfile(ALL[name]) for name in chosen):
            print(Path(module).read_text())
        return
    paths = _paths(chosen, output)
    announce_compiling()
    for name, path in zip(chosen, paths, strict=True):
        began = perf_counter()
        with progress(f"Computing {name}"):
            drawn = ALL[name]()
            drawn.suptitle(f"Figure {name}. " * name[0].isdigit() + str(ALL[name].__doc__))
            save_plot(drawn, path)
        say([f"Wrote {path} in {perf_counter() - began:.1f} s"])


def _known(given: str) -> list[str]:
    name = given.lower().replace("_", "-")
    if name == "all":
        return [*ALL]
    if (name := OTHER_NAMES.get(name, name)) not in ALL:
        hint = "" if name[:1].isdigit() else did_you_mean(name, [*ALL, *OTHER_NAMES])
        raise ModelError(f"There is no figure {given!r}.{hint} There are {', '.join(ALL)}.")
    return [name]


def _paths(names: list[str], output: Path) -> list[Path]:
    if output.suffix and not output.is_dir():
        if len(names) > 1:
            raise ModelError(f"{output} is one file, for {len(names)} figures. Give a folder.")
        paths = [output]
    else:
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ModelError(f"Cannot keep figures in {output}: {error.strerror}.") from error
        paths = [output / f"figure-{name}.png" for name in names]
    for path in paths:
        require_writable(path, PLOT_FORMATS)
    return paths
