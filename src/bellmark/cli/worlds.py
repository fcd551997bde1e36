"""`bellmark worlds`"""

import textwrap
from collections.abc import Iterator
from typing import Annotated

from typer import Argument

from bellmark.cli.session import say
from bellmark.errors import ModelError
lazy from bellmark.worlds.catalogue import REQUIRED, World, all_worlds, find_world, suggestion
lazy from bellmark.worlds.settings import write_value

WIDTH = 100


def worlds(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="A world whose parameters to show.")
    ] = None,
) -> None:
    """List the ready problems, or the parameters of one."""

    if name is None:
        say(_overview(all_worlds()))
    elif world := find_world(name):
        say(_manual(world))
    else:
        raise ModelError(f"There is no world {name!r}.{suggestion(name)}")


def _overview(every: list[World]) -> Iterator[str]:
    margin = max(len(world.name) for world in every) + 2
    for world in every:
        yield world.name.ljust(margin) + world.summary
        yield " " * margin + f"  {world.command}"
    yield ""
    yield "`bellmark worlds NAME` shows the parameters of one."


def _manual(world: World) -> Iterator[str]:

    yield from (f"{world.name}: {world.summary}", "", world.details, "")
    yield f"Parameters, given as {world.name}:name=value,name=value"
    settings = [
        name if default is None or default is REQUIRED else f"{name}={write_value(default)}"
        for name, (_, default, _) in world.parameters.items()
    ]
    margin = max(map(len, settings), default=0) + 4
    for setting, parameter in zip(settings, world.parameters.values(), strict=True):
        first = f"  {setting}".ljust(margin)
        yield textwrap.fill(
            parameter.meaning, WIDTH, initial_indent=first, subsequent_indent=" " * margin
        )
    yield from ("", world.command)
