"""`bellmark worlds`"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from bellmark.cli.session import say
from bellmark.errors import ModelError

if TYPE_CHECKING:
    from bellmark.worlds.catalogue import World

WIDTH = 100


def worlds(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="A world whose parameters to show.")
    ] = None,
) -> None:
    """List the ready problems, or the parameters of one."""
    from bellmark.worlds.catalogue import all_worlds, find_world, suggestion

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
    from bellmark.worlds.catalogue import REQUIRED
    from bellmark.worlds.settings import write_value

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
