"""A digest of all that decides a run, which is the same in every process."""

import copy
import hashlib
import json
import sys
from dataclasses import fields, is_dataclass, replace
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.extending import is_jitted

from bellmark.errors import ModelError
from bellmark.jit import is_ours
from bellmark.learning.stages.spaces import is_environment
from bellmark.model.mdp import MDP
from bellmark.model.names import Names, spelt
from bellmark.storage.encoding import Encoder
from bellmark.storage.files import checksum

_LIBRARIES = {*sys.stdlib_module_names, "bellmark", "numpy"}


class Digester(Encoder):
    """Takes what cannot be saved too. `code` names a user's own, whose callees it cannot see."""

    def __init__(self) -> None:
        super().__init__()
        self.code: list[str] = []
        # Each thing is held, so that no other gets its id.
        self._seen: dict[int, tuple[Any, str]] = {}

    def encode(self, thing: Any) -> str:
        if thing is None or type(thing) in (bool, int, float, str, bytes, complex):
            return repr(thing)
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, "itself"
            text = json.dumps(self._describe(thing)).encode() + checksum(self.arrays).tobytes()
            self._seen[id(thing)], self.arrays = (thing, hashlib.sha256(text).hexdigest()), {}
        return self._seen[id(thing)][1]

    def _describe(self, thing: Any) -> Any:
        if isinstance(thing, MDP):
            # Not every name can be saved.
            named = thing.states, thing.action_names
            names = [self.encode(_spellings(each)) for each in named]
            states, actions = (Names(range(len(each))) for each in named)
            return names, super().encode(replace(thing, states=states, action_names=actions))
        if isinstance(thing, set | frozenset):
            return sorted(map(self.encode, thing))
        if isinstance(thing, type | ModuleType):
            if isinstance(thing, type) and thing.__module__.partition(".")[0] not in _LIBRARIES:
                self.code.append(thing.__qualname__)
            return thing.__name__
        if (parts := self._parts(thing)) is None:
            try:
                return super().encode(thing)
            except ModelError:
                parts = type(thing), _contents(thing)
        return self.encode(parts)

    def _parts(self, thing: Any) -> Any:
        if is_jitted(thing):
            return [thing.py_func]
        if isinstance(thing, FunctionType):
            self.code += [thing.__qualname__] * (not is_ours(thing))
            held = [_contents_of_cell(cell) for cell in thing.__closure__ or ()]
            given = thing.__defaults__, thing.__kwdefaults__
            return thing.__qualname__, thing.__code__, given, held
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if is_dataclass(thing):
            return type(thing), [getattr(thing, each.name, None) for each in fields(thing)]
        if type(thing).__module__.startswith("gymnasium.") and hasattr(thing, "__dict__"):
            held = vars(thing)
            # A wrapper keeps its arguments here, and may keep the time as well.
            if {"env", "_saved_kwargs"} <= held.keys():
                return thing.env, type(thing), thing._saved_kwargs
            # A space's generator is unseeded, and no run draws from it.
            if not is_environment(thing):
                return type(thing), {key: x for key, x in held.items() if key != "_np_random"}
        return None


def at_rest(world: Any) -> Any:
    """An environment as it is after one fixed reset, whatever was played on it before."""
    if is_environment(world):
        (world := copy.deepcopy(world)).reset(seed=0)
    return world


def _spellings(names: Names) -> Any:
    if (integers := names.integers) is not None:
        return integers
    return "\n".join(spelt(name, repr) for name in names)


def _contents(thing: Any) -> Any:
    """What pickle would keep of it."""
    try:
        found = thing.__reduce_ex__(4)
    except Exception:
        return getattr(thing, "__dict__", None)
    if isinstance(found, str):
        return found
    return found[1:3], [list(items or ()) for items in found[3:5]]


def _contents_of_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
