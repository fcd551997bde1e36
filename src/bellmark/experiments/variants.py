"""The contenders of a sweep, each under every combination of a grid's settings."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

from bellmark.bandits.strategy import PerContext, Strategy
from bellmark.errors import ModelError
from bellmark.learning.exploration import Exploration
from bellmark.learning.learner import Learner
from bellmark.model.names import did_you_mean, plain_name

MOST_VARIANTS = 10_000

Contender = Learner | Strategy


class Variant(NamedTuple):
    name: str
    # Only those that the grid varies.
    settings: dict[str, Any]
    contender: Contender

    @property
    def title(self) -> str:
        return ", ".join([self.name, *(f"{key}={value}" for key, value in self.settings.items())])


def combinations(grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    if (count := math.prod(map(len, grid.values()))) > MOST_VARIANTS:
        raise ModelError(f"The grid has {count:,} combinations, and the most is {MOST_VARIANTS:,}.")
    for key, values in grid.items():
        if not values or len(set(map(repr, values))) < len(values):
            raise ModelError(f"The values of {key} are {values}. Give at least one, and each once.")
    return [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]


def variants_of(contenders: Any, grid: Mapping[str, Iterable[Any]] | None) -> list[Variant]:
    """A setting of the grid varies every contender that has it."""
    named, lists = _named(contenders), {}
    if not isinstance(grid, Mapping | None):
        raise ModelError(f"The grid is {grid!r}. Give {{setting: values}}.")
    known = [setting for each in named.values() for setting in _settings_of(each)]
    for key, values in (grid or {}).items():
        if key not in known:
            raise ModelError(f"No contender has the setting {key!r}.{did_you_mean(key, known)}")
        # A set's order differs between processes, and with it the baseline.
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            raise ModelError(f"The grid's {key} is {values!r}. Give a list of values.")
        lists[key] = list(map(plain_name, values))
    return [
        Variant(name, settings, _changed(contender, settings))
        for name, contender in named.items()
        for settings in combinations(
            {k: v for k, v in lists.items() if k in _settings_of(contender)}
        )
    ]


def _named(contenders: Any) -> dict[str, Contender]:
    if isinstance(contenders, Mapping):
        names, listed = list(map(str, contenders)), list(contenders.values())
    else:
        listed = list(contenders) if isinstance(contenders, Iterable) else [contenders]
        names = [type(each).__name__ for each in listed]
    if not listed or not all(isinstance(each, Contender) for each in listed):
        raise ModelError("Give a list, or {name: ...}, of learners such as Sarsa(), or strategies.")
    if len(set(names)) < len(names):
        raise ModelError("Two contenders have one name. Give {name: learner}, or use a grid.")
    return dict(zip(names, listed, strict=True))


def _parts(settings: Any) -> dict[str, Any]:
    """What holds further settings: a way of exploring, or the strategy of each context."""
    held = {each.name: getattr(settings, each.name) for each in fields(settings)}
    is_nesting = isinstance(settings, PerContext)
    return {key: part for key, part in held.items() if is_nesting or isinstance(part, Exploration)}


def _settings_of(settings: Any) -> list[str]:
    own = [each.name for each in fields(settings) if each.init]
    return own + [name for part in _parts(settings).values() for name in _settings_of(part)]


def _changed(settings: Any, changes: dict[str, Any]) -> Any:
    own = {each.name: changes[each.name] for each in fields(settings) if each.name in changes}
    for key, part in _parts(settings).items():
        if inner := {name: x for name, x in changes.items() if name in _settings_of(part)}:
            if key in own:
                raise ModelError(
                    f"The grid varies both {key} and its {next(iter(inner))}. Vary one."
                )
            own[key] = _changed(part, inner)
    return replace(settings, **own)
