"""What makes a function a world, and what it says of itself. Each fact is written once: a
parameter's kind and default in the signature, and its meaning in the docstring.
"""

import functools
import inspect
import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from bellmark import worlds
from bellmark.errors import ModelError
from bellmark.model.names import did_you_mean
from bellmark.worlds.parameters import Kind

REQUIRED = inspect.Parameter.empty


class Parameter(NamedTuple):
    kind: Kind
    default: Any
    meaning: str


class World(NamedTuple):
    name: str
    summary: str
    details: str
    parameters: dict[str, Parameter]
    # One that solves or learns it.
    command: str
    function: Callable[..., Any]

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise ModelError(
                f"{self.name} has no parameter {name!r}.{did_you_mean(name, [*self.parameters])} "
                f"Its parameters: {', '.join(self.parameters) or 'none'}."
            )
        return self.parameters[name]

    def checked(self, name: str, value: Any) -> Any:
        kind, default, _ = self.parameter(name)
        if value is None and default is None:
            return None
        if not kind.fits(value):
            raise ModelError(
                f"{self.name}: {name} is {reprlib.repr(value)}, but must be {kind.expected}."
            )
        return kind.convert(value)


_defined: dict[str, World] = {}


def world[**Arguments, Built](
    criterion: str, example: str = "", command: str = "solve"
) -> Callable[[Callable[Arguments, Built]], Callable[Arguments, Built]]:
    """Check a world's arguments by their annotations, and record the options that solve it.

    The docstring is a summary, details, and after "Parameters:" an entry "name: meaning" for each.
    """

    def define(function: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checking(*given: Arguments.args, **named: Arguments.kwargs) -> Built:
            for name in named:
                entry.parameter(name)
            call = signature.bind(*given, **named)
            call.arguments = {name: entry.checked(name, x) for name, x in call.arguments.items()}
            return function(*call.args, **call.kwargs)

        prose, _, entries = (inspect.getdoc(function) or "").partition("\n\nParameters:")
        summary, _, details = prose.partition("\n\n")
        parts = re.split(r"\n {4}(\w+): ", entries)[1:]
        meanings = dict(zip(parts[::2], parts[1::2], strict=True))
        parameters = {
            name: Parameter(
                _kind_of(each.annotation), each.default, " ".join(meanings.get(name, "").split())
            )
            for name, each in signature.parameters.items()
        }
        line = f"bellmark {command} {function.__name__}{':' * bool(example)}{example} {criterion}"
        entry = World(function.__name__, summary, details, parameters, line, checking)
        _defined[entry.name] = entry
        return checking

    return define


def _kind_of(annotation: Any) -> Kind:
    """From `Annotated[type, kind]`, or that or None."""
    first, second = get_args(annotation)
    return second if isinstance(second, Kind) else _kind_of(first)


def spelling(typed: str) -> str:
    """A world's or a parameter's name as Python has it."""
    return typed.strip().lower().replace("-", "_")


def find_world(typed: str) -> World | None:
    name = spelling(typed)
    if name not in worlds.__all__:
        return None
    getattr(worlds, name)
    return _defined[name]


def all_worlds() -> list[World]:
    return list(filter(None, map(find_world, worlds.__all__)))


def suggestion(typed: str) -> str:
    """Sentences to append to an error about a name that is no world's."""
    name = spelling(typed)
    longer = [other for other in worlds.__all__ if name in other.split("_")]
    close = did_you_mean(longer[0] if longer else name, worlds.__all__)
    return f"{close} `bellmark worlds` lists the worlds."
