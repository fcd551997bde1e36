"""Models written as a function from a state to its outcomes."""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numpy.typing import DTypeLike, NDArray

from bellmark.arrays import Floats, Integers
from bellmark.errors import ModelError
from bellmark.model.build import build
from bellmark.model.draft import Draft, group_rows, require_size
from bellmark.model.function_errors import MOST_OUTCOMES, brief, call_of, failure, unhashable
from bellmark.model.gather import Gather
from bellmark.model.mdp import MDP, start_distribution
from bellmark.model.names import Names
from bellmark.model.search import ENDINGS, EXPLORED, STATES, Page, PlainSearcher, Searcher
lazy from bellmark.model.compiled_search import CompiledSearcher, checking_bounds

Outcomes = Callable[[Any], Iterable[Sequence[Any]] | None]

# Pages grow while they fill quickly, so Ctrl-C never waits long for compiled code.
_FIRST_ROOM, _AMPLE_ROOM, _QUICK_SECONDS = 256, 2**14, 0.05
# At the peak of a build, roughly.
_BYTES_PER_OUTCOME, _BYTES_PER_RUN, _BYTES_PER_STATE = 45, 60, 100
# The rest is for other programs, and for the page that passes the limit.
_SHARE_OF_MEMORY = 0.75


def from_function(
    outcomes: Outcomes,
    start: Hashable | Mapping[Any, float],
    *,
    minimize: bool = False,
    normalize: bool = False,
    max_states: int = 5_000_000,
) -> MDP:
    """The model of all that can be reached from `start`, a state or {state: probability}.

    `outcomes(state)` yields, or returns a list of, (action, next_state, probability, reward),
    with `terminated` as an optional fifth item. A state with no outcomes is terminal. States and
    actions are anything hashable. A function under `numba.njit` is explored in compiled code.
    """
    if not callable(outcomes):
        raise ModelError(f"outcomes is {brief(outcomes)}. Pass the function, without calling it.")
    if not isinstance(max_states, int | float | np.integer) or not max_states >= 1:
        raise ModelError(f"max_states is {max_states!r}. Give a number of at least 1.")
    starts, chances = _starts(start, normalize)
    outcomes, searcher = _searcher(outcomes, starts)
    with _young_garbage_only():
        found = _explore(outcomes, searcher, np.inf if minimize else -np.inf, max_states)
        draft, positions = _draft(found, *searcher.names())
    del found, searcher
    if len(draft.states) > max_states:
        raise _too_many(max_states, draft.states[-1])
    if not len(draft.pair_action):
        raise ModelError(
            f"{call_of(outcomes, starts[0])} gave no outcomes, so the model has no transitions. "
            "Start in a state that has an action."
        )
    distribution = np.zeros(len(draft.states))
    distribution[slice(len(starts)) if positions is None else positions[: len(starts)]] = chances
    return build(draft, minimize=minimize, start=distribution, normalize=normalize)


@contextlib.contextmanager
def _young_garbage_only() -> Iterator[None]:
    """The states are no garbage, and to look through them all again and again is slow."""
    before = gc.get_threshold()
    if before[0]:
        gc.set_threshold(max(before[0], 200_000), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _starts(start: Any, normalize: bool) -> tuple[list[Any], Floats]:
    """The states that can come first, and their probabilities."""
    if isinstance(start, Hashable) or not hasattr(start, "items"):
        # Elsewhere a list holds probabilities, but here the states have no order yet.
        if unhashable(start, "start"):
            raise ModelError(
                f"The start {brief(start)} is not hashable. Give one state, such as a tuple, or "
                "{state: probability} for several."
            )
        return [start], np.ones(1)
    given = dict(start.items())
    if not given:
        raise ModelError("The start is empty. Give a state, or {state: probability}.")
    chances = start_distribution(Names(given), list(given.values()), normalize)
    return [state for state, p in zip(given, chances, strict=True) if p], chances[chances > 0]


def _searcher(outcomes: Outcomes, starts: list[Any]) -> tuple[Outcomes, Searcher]:
    """The function as it is run, and what runs it."""
    if is_jitted(outcomes):
        outcomes = checking_bounds(outcomes)
        # Numba refuses in many ways. The plain search then calls the compiled function, and
        # reports whatever is wrong with it.
        with contextlib.suppress(Exception):
            return outcomes, CompiledSearcher(outcomes, starts)
    return outcomes, PlainSearcher(outcomes, starts)


def _explore(outcomes: Outcomes, searcher: Searcher, barred: float, max_states: int) -> Page:
    """Fill page after page, and join them."""
    page, tally, memory = Page.blank(_FIRST_ROOM), searcher.tally, _memory()
    columns = [_Column(array.dtype) for array in page]
    transitions = needed = 0
    while (explored := tally[EXPLORED]) < (known := tally[STATES]):
        began, room = time.perf_counter(), len(page.next_state)
        try:
            runs, written = searcher.fill(page, barred)
        except Exception as error:
            raise failure(outcomes, searcher.state(tally[EXPLORED]), error) from error
        rows, latest = tally[EXPLORED] - explored, searcher.state(tally[STATES] - 1)
        require_size(transitions + written, "or more transitions")
        page.run_start[:runs] += transitions
        for column, array, count in zip(
            columns, page, Page.counts(rows, runs, written), strict=True
        ):
            column.extend(array[:count])
        transitions += written
        needed += written * _BYTES_PER_OUTCOME + runs * _BYTES_PER_RUN
        needed += (tally[STATES] - known) * (_BYTES_PER_STATE + sys.getsizeof(latest))
        if rows == 0 and room >= MOST_OUTCOMES:
            raise ModelError(
                f"{call_of(outcomes, searcher.state(explored))} gave more than {room:,} outcomes. "
                "Look for a loop that does not end, and cut off any endless distribution."
            )
        if tally[STATES] > max_states or tally[ENDINGS] > max_states:
            raise _too_many(max_states, latest)
        if needed > _SHARE_OF_MEMORY * memory:
            raise ModelError(
                f"The model would not fit in memory: it has {tally[STATES]:,} states and "
                f"{transitions:,} transitions so far. A recent state is {brief(latest)}. "
                "Put a bound on any part of it that keeps growing."
            )
        if rows == 0 or (room < _AMPLE_ROOM and time.perf_counter() < began + _QUICK_SECONDS):
            page = Page.blank(4 * room)
    return Page(*(column.array[: column.length] for column in columns))


class _Column:
    """A growing array. Unlike a `bytearray`, it gets NumPy's huge pages, which fault far less."""

    def __init__(self, kind: DTypeLike) -> None:
        self.array, self.length = np.empty(0, kind), 0

    def extend(self, entries: NDArray[Any]) -> None:
        start, self.length = self.length, self.length + len(entries)
        if self.length > len(self.array):
            # Room that is never written takes no memory.
            kept, self.array = self.array[:start], np.empty(2 * self.length, self.array.dtype)
            self.array[:start] = kept
        self.array[start : self.length] = entries


def _too_many(max_states: int, latest: Any) -> ModelError:
    return ModelError(
        f"More than {max_states:,.0f} states can be reached. A recent one is {brief(latest)}. "
        "Put a bound on any part of it that keeps growing, or raise max_states."
    )


def _memory() -> float:
    """The bytes that the machine has, or its container allows, where the system says."""
    limits = [np.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def _draft(
    found: Page, states: Names, endings: Integers, actions: Names
) -> tuple[Draft, Integers | None]:
    """The draft, and where each state went if they were sorted."""
    next_state, terminated = found.next_state, None
    if len(endings):
        terminated = next_state < 0
        next_state[terminated] = endings[~next_state[terminated]]
    run_state: Integers = np.repeat(
        np.arange(len(found.run_count), dtype=np.int32), found.run_count
    )
    run_action = found.run_action
    states, positions = states.in_order()
    if positions is not None:
        run_state, next_state = positions[run_state], positions[next_state]
    actions, action_positions = actions.in_order()
    if action_positions is not None:
        run_action = action_positions[run_action]

    first_pair, pair_action, first_run, order = group_rows(states, actions, run_state, run_action)
    starts = np.append(found.run_start, np.int32(len(next_state))).view(np.uint32)
    next_state, probability, reward = next_state.view(np.uint32), found.probability, found.reward
    # A state's actions may be listed in their own order, yet need no moving.
    if order is not None and np.any(order[1:] < order[:-1]):
        gather = Gather(starts, order)
        starts, terminated = gather.starts, None if terminated is None else gather(terminated)
        next_state, probability, reward = map(gather, (next_state, probability, reward))
    rows = first_pair, pair_action, starts[first_run], next_state, probability, reward
    return Draft(states, actions, *rows, True, terminated), positions
