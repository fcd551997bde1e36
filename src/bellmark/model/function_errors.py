"""Say what went wrong with a model written as a function. Nothing here needs to be quick."""

import reprlib
import traceback
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numba.core.errors import NumbaError

from bellmark.errors import ModelError

MOST_OUTCOMES = 2**22

_SHAPE = "(action, next_state, probability, reward), with terminated as an optional fifth item"
_USE_TUPLES = "Use a tuple for a list or an array, and a frozenset for a set."

_shortener = reprlib.Repr()
_shortener.maxtuple = _shortener.maxlist = _shortener.maxfrozenset = 24
_shortener.maxstring = _shortener.maxother = 200


def brief(thing: Any) -> str:
    """NumPy's numbers are shown as plain ones."""
    with np.printoptions(legacy="1.25"):
        return _shortener.repr(thing)


def call_of(outcomes: Callable[[Any], Any], state: Any) -> str:
    """The start of a message, as in "In state (3, 0), outcomes"."""
    name = getattr(outcomes, "__name__", "")
    return f"In state {brief(state)}, {name if name.isidentifier() else 'the function'}"


def unhashable(name: Any, kind: str) -> str | None:
    """What is wrong with a name, if anything."""
    try:
        hash(name)
    except TypeError:
        return f"the {kind} {brief(name)}, which is not hashable. {_USE_TUPLES}"
    return None


def failure(outcomes: Callable[[Any], Any], state: Any, error: Exception) -> ModelError:
    """The error for an exception in the search. Calling the function again shows whose it was."""
    try:
        fault = _first_fault(outcomes(state))
    except Exception:
        fault = None
    return ModelError(f"{call_of(outcomes, state)} {fault or raised(error)}")


def _first_fault(found: Any) -> str | None:
    if not isinstance(found, Iterable) or isinstance(found, Mapping | str):
        return f"returned {brief(found)}. It must yield, or return a list of, {_SHAPE}."
    return next(filter(None, map(_fault, islice(found, MOST_OUTCOMES))), None)


def _fault(outcome: Any) -> str | None:
    if not isinstance(outcome, tuple | list) or len(outcome) not in (4, 5):
        return f"gave the outcome {brief(outcome)}. Yield, or return a list of, {_SHAPE}."
    action, next_state, probability, reward, *rest = outcome
    if fault := unhashable(action, "action") or unhashable(next_state, "next state"):
        return f"gave {fault}"
    for what, number in ("probability", probability), ("reward", reward):
        if not isinstance(number, SupportsFloat) or _is_array(number):
            return (
                f"gave the {what} {brief(number)}, which is not a number. An outcome is {_SHAPE}."
            )
    if rest and (_is_array(rest[0]) or rest[0] not in (False, True)):
        return f"gave {brief(rest[0])} for terminated, an outcome's fifth item. Give True or False."
    return None


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def raised(error: Exception) -> str:
    if isinstance(error, NumbaError):
        return f"cannot be compiled. Correct it, or remove numba.njit. Numba says:\n{error}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if Path(__file__).parents[1] not in Path(frame.filename).parents
    ]
    place = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
    return f"raised {type(error).__name__}{f': {error}' if str(error) else ''}{place}"
