"""What a MODEL argument names: a file, a world, a Python file's model or an environment."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from bellmark.errors import ModelError
from bellmark.formats.files import format_of
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator
from bellmark.worlds.catalogue import World, find_world, suggestion
from bellmark.worlds.parameters import MAP
from bellmark.worlds.settings import read_settings
lazy from bellmark.cli.scripts import load_script
lazy from bellmark.formats.environments import from_gymnasium

GYMNASIUM = "gym:"
WORLD_OF = {
    ".lay": "pacman",
    ".map": "moving_ai",
    ".map.gz": "moving_ai",
    ".racetrack": "racetrack",
    ".racetrack.gz": "racetrack",
}
_SUFFIXES = "|".join(map(re.escape, [".py", *WORLD_OF]))
_FILE_AND_MORE = re.compile(f"(.+?(?:{_SUFFIXES})):(.*)", re.IGNORECASE)


def ready_model(model: str) -> MDP | None:
    """The model, or None where it is a file for a reader."""
    if isinstance(world := ready_world(model), Simulator):
        raise ModelError(f"{model} is a simulator, and gives no model. Use `bellmark learn`.")
    return world


def ready_world(model: str) -> MDP | Simulator | None:
    if (identifier := environment_in(model)) is not None:
        return from_gymnasium(identifier)
    if called := _world_call(model):
        world: MDP | Simulator = called[0].function(**called[1])
        return world
    if script := script_in(model):
        return load_script(*script)
    # A single letter before a colon is a drive.
    if (word := re.fullmatch(r"([\w-]{2,})(:.*)?", model)) and not _is_file(model):
        raise ModelError(f"{word[1]!r} is neither a file nor a world.{suggestion(word[1])}")
    return None


def environment_in(model: str) -> str | None:
    """The ID in gym:ID."""
    is_named = model.startswith(GYMNASIUM) and not _is_file(model)
    return model.removeprefix(GYMNASIUM) if is_named else None


def script_in(model: str) -> tuple[str, str] | None:
    """The file and the name in FILE.py:NAME."""
    path, name = _file_and_more(model)
    return (path, name) if format_of(path) == ".py" else None


def files_in(argument: str | Path) -> list[str | Path]:
    """The files that an argument may read."""
    # A state's name may only look like a world's. A fault in a real one is reported on loading.
    with contextlib.suppress(ModelError):
        if called := _world_call(str(argument)):
            world, settings = called
            return [value for name, value in settings.items() if world.parameter(name).kind is MAP]
    script = script_in(str(argument))
    return [script[0] if script else argument]


def _world_call(model: str) -> tuple[World, dict[str, Any]] | None:
    name, _, settings = model.partition(":")
    if not _is_file(model) and (world := find_world(name)):
        return world, read_settings(world, settings)
    path, settings = _file_and_more(model)
    if world := find_world(WORLD_OF.get(format_of(path), "")):
        return world, read_settings(world, settings, map_file=path)
    return None


def _file_and_more(model: str) -> tuple[str, str]:
    parts = None if _is_file(model) else _FILE_AND_MORE.fullmatch(model)
    return (parts[1], parts[2]) if parts else (model, "")


def _is_file(model: str) -> bool:
    # A pipe counts. Path.exists would raise on a name that is too long, as a world's may be.
    return os.path.exists(model) and not Path(model).is_dir()  # noqa: PTH110
