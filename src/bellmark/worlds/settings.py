"""A world's parameters as they are typed on a command line: `goal=8,heads=0.4`."""

import contextlib
import os
import re
from fractions import Fraction
from typing import Any

from bellmark.errors import ModelError
from bellmark.worlds.catalogue import REQUIRED, World, spelling
from bellmark.worlds.parameters import MAP

# Only a comma before `name=` ends a value, so cells, lists and paths need no quotes or brackets.
NEXT_SETTING = re.compile(r"(?:^|,)\s*([A-Za-z][\w-]*)\s*=")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


def read_settings(world: World, text: str, map_file: str = "") -> dict[str, Any]:
    """The arguments for a world. A first value with no name is its map."""
    unnamed, *parts = NEXT_SETTING.split(text)
    typed = list(zip(map(spelling, parts[::2]), parts[1::2], strict=True))
    maps = [name for name, parameter in world.parameters.items() if parameter.kind is MAP]
    if unnamed.strip() and (map_file or not maps):
        raise ModelError(
            f"{world.name}: {unnamed!r} is not of the form name=value. "
            f"`bellmark worlds {world.name}` lists the parameters."
        )
    if path := map_file or unnamed.strip():
        typed.insert(0, (maps[0], path))
    settings: dict[str, Any] = {}
    for name, value in typed:
        if name in settings:
            raise ModelError(f"{world.name}: {name} is given twice. Keep one.")
        if world.parameter(name).kind is MAP:
            # A shell leaves a ~ inside a word alone. Path.expanduser raises on an unknown user.
            settings[name] = os.path.expanduser(value.strip())  # noqa: PTH111
        else:
            settings[name] = read_value(value)
    for name, parameter in world.parameters.items():
        if parameter.default is REQUIRED and name not in settings:
            raise ModelError(f"{world.name} needs its {name}, as in `{world.command}`.")
    return settings


def read_value(text: str) -> Any:
    """A number, `1/5` or `20%`; a truth value; a tuple `3,4`; pairs `G:1,X:-1`; or the text."""
    text = text.strip()
    bare = text[1:-1] if text[:1] + text[-1:] in ("()", "[]", "{}") else text
    items = bare.rstrip(", ").split(",")
    if all(":" in item for item in items):
        pairs = (item.rpartition(":") for item in items)
        return {symbol.strip(" '\""): _single(reward) for symbol, _, reward in pairs}
    return tuple(map(_single, items)) if len(items) > 1 else _single(items[0])


def _single(text: str) -> Any:
    text = text.strip()
    number = read_number(text)
    return _WORDS.get(text.lower(), text.strip("'\"")) if number is None else number


def read_number(text: str) -> int | float | None:
    """From 20, 0.2, 2e-1, 1/5 or 20%."""
    # Moving the point rounds once, so that 12.3% is exactly 0.123.
    digits = f"{text[:-1].strip()}e-2" if text.endswith("%") else text
    with contextlib.suppress(ValueError):
        return int(digits)
    with contextlib.suppress(ValueError, ArithmeticError):
        return float(Fraction(digits) if "/" in digits else digits)
    return None


def write_value(value: Any) -> str:
    """A default as it would be typed."""
    if isinstance(value, tuple):
        return ",".join(map(write_value, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
