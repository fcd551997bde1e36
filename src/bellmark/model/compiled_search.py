"""Run the search in compiled code, for a function under `numba.njit`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from bellmark.arrays import Integers
from bellmark.jit import calling_kernel
from bellmark.model.names import Names, plain_name
from bellmark.model.packed import Packed, leaves
from bellmark.model.search import ACTIONS, ENDINGS, STATES, Numbering, Page, search
from bellmark.model.word_table import WordTable, example_of, new_texts

_compiled_search = calling_kernel(search)


@cache
def checking_bounds(outcomes: Any) -> Any:
    """A copy that raises `IndexError`, where Numba would read whatever lies past an array's end.

    It also leaves out Numba's disk cache: compiled code cannot call a generator loaded from there.
    """
    options = {**outcomes.targetoptions}
    if options.get("boundscheck") is None:
        options["boundscheck"] = True
    return numba.jit(outcomes.py_func, locals=outcomes.locals, **options)


class CompiledSearcher:
    """Cannot be made where the function or its types do not suit compiled code."""

    def __init__(self, outcomes: Any, starts: Sequence[Hashable]) -> None:
        state, action = _examples(outcomes, starts)
        texts = new_texts() if "" in leaves((state, action)) else None
        self.outcomes = outcomes
        self.states = WordTable.empty(state, texts).with_room(0, len(starts))
        self.states.add(self.states.pack(starts), 0)
        self.endings, self.actions = WordTable.empty(state, texts), WordTable.empty(action, texts)
        self.tally = np.array([0, len(starts), 0, 0])
        # Compiles, while the plain search can still take over.
        self.fill(Page.blank(0), 0.0)

    def fill(self, page: Page, barred: float) -> tuple[int, int]:
        counts, room = self.tally.tolist(), len(page.next_state)
        self.states = self.states.with_room(counts[STATES], room)
        self.endings = self.endings.with_room(counts[ENDINGS], room)
        self.actions = self.actions.with_room(counts[ACTIONS], room)
        numbering = Numbering(self.states, self.endings, self.actions, self.states)
        return _compiled_search(self.outcomes, numbering, self.tally, page, barred)

    def state(self, number: int) -> Any:
        return self.states.names(number + 1)[number]

    def names(self) -> tuple[Names, Integers, Names]:
        counts = self.tally.tolist()
        states = self.states.with_room(counts[STATES], counts[ENDINGS])
        numbers = states.add(self.endings.words[: counts[ENDINGS]], counts[STATES])
        count = max(counts[STATES], numbers.max(initial=0) + 1)
        return _trimmed(states.names(count)), numbers, _trimmed(self.actions.names(counts[ACTIONS]))


def _trimmed(names: Packed) -> Names:
    return Names(replace(names, words=names.words.copy()))


def _examples(outcomes: Any, starts: Sequence[Hashable]) -> tuple[Any, Any]:
    """A state of a type that holds the starts and all that follows from them, and an action."""
    context = outcomes.typingctx
    context.refresh()
    state = example_of(numba.typeof(starts[0]))
    for start in starts:
        state = widened(state, start)
    # A start of (0, 0) may lead to (0.5, 0), and that to (0.5, 0.5).
    while True:
        kind = numba.typeof(state)
        signature = numba.typeof(outcomes).get_call_type(context, (kind,), {})
        outcome = _outcome_type(signature and signature.return_type)
        state = widened(state, example_of(outcome[1]))
        if numba.typeof(state) == kind:
            return state, example_of(outcome[0])


def widened(example: Any, name: Any) -> Any:
    """An example whose type can hold this name too."""
    if isinstance(example, tuple) and type(name) is type(example) and len(name) == len(example):
        return getattr(example, "_make", tuple)(map(widened, example, name, strict=False))
    if isinstance(example, str) and isinstance(name, str):
        return example
    if isinstance(example, int | float) and type(name := plain_name(name)) in (bool, int, float):
        return max(type(example), type(name), key=[bool, int, float].index)()
    raise TypeError(name)


def _outcome_type(result: Any) -> Any:
    result = result.type if isinstance(result, types.Optional) else result
    outcome = result.iterator_type.yield_type if isinstance(result, types.IterableType) else None
    if not isinstance(outcome, types.BaseTuple) or len(outcome) not in (4, 5):
        raise TypeError(result)
    return outcome
