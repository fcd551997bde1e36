"""Find the states that a function's outcomes reach. One loop does it, run plain or compiled."""

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark.arrays import Integers
from bellmark.model.names import Names


class Page(NamedTuple):
    """Room for what one call of `search` finds. A run is adjacent outcomes of one action."""

    # For each state.
    run_count: Any
    # For each run.
    run_action: Any
    run_start: Any
    # For each outcome. One that ends the episode has `~number`, its number among the endings.
    next_state: Any
    probability: Any
    reward: Any

    @classmethod
    def blank(cls, room: int) -> Page:
        return cls(*(np.empty(room, kind) for kind in [np.int32] * 4 + [np.float64] * 2))

    @staticmethod
    def counts(states: int, runs: int, outcomes: int) -> tuple[int, ...]:
        """How much of each column is filled."""
        return states, runs, runs, outcomes, outcomes, outcomes


class Numbering(NamedTuple):
    """What has been named so far. The first three act as {name: number}, the last as a list."""

    states: Any
    # Next states of terminated outcomes, kept apart because to name one there is not to enter it.
    endings: Any
    actions: Any
    queue: Any


# The entries of a tally: how many states are explored, and how many names each numbering holds.
EXPLORED, STATES, ENDINGS, ACTIONS = range(4)


def search(
    outcomes: Callable[[Any], Any], numbering: Numbering, tally: Any, page: Page, barred: float
) -> tuple[int, int]:
    """Explore breadth first until the page is half full. Gives the runs and outcomes written.

    A state whose outcomes overflow the page stays unexplored. After an exception, the tally says
    which state raised it. Each step here is paid for on every outcome, so it has no helpers.
    """
    states, endings, actions, queue = numbering
    run_count, run_action, run_start, next_state, probability, reward = page
    number, state_count = tally[EXPLORED], tally[STATES]
    ending_count, action_count = tally[ENDINGS], tally[ACTIONS]
    room, half = len(next_state), len(next_state) // 2
    at = run = written = runs = 0
    last_action = None
    for row in range(half):
        if number == state_count or at >= half:
            break
        found = outcomes(queue[number])
        if found is not None:
            # One test then sees both the state's first outcome and the end of the page.
            mark = at
            for outcome in found:
                if at == mark or outcome[0] != last_action:
                    if at == room:
                        at = -1
                        break
                    last_action, mark = outcome[0], room
                    run_action[run] = code = actions.setdefault(outcome[0], action_count)
                    if code == action_count:
                        action_count += 1
                    run_start[run] = at
                    run += 1
                probability[at] = outcome[2]
                reward[at] = outcome[3]
                code = states.get(outcome[1], -1)
                if len(outcome) != 4 and (len(outcome) != 5 or outcome[-1] != 0):
                    if len(outcome) != 5 or outcome[-1] != 1:
                        raise ValueError("malformed outcome")
                    code = number
                    if outcome[2] and outcome[3] != barred:
                        code = ~endings.setdefault(outcome[1], ending_count)
                        ending_count = max(ending_count, -code)
                elif code < 0:
                    # What cannot happen names no state. It stays put, until `build` drops it.
                    code = number
                    if outcome[2] and outcome[3] != barred:
                        code = states.setdefault(outcome[1], state_count)
                        queue.append(outcome[1])
                        state_count += 1
                next_state[at] = code
                at += 1
        if at < 0:
            break
        run_count[row] = run - runs
        runs, written = run, at
        tally[EXPLORED] = number = number + 1
    tally[STATES], tally[ENDINGS], tally[ACTIONS] = state_count, ending_count, action_count
    return runs, written


class Searcher(Protocol):
    """Runs `search` on one function, and keeps the names that it finds."""

    tally: Any

    def fill(self, page: Page, barred: float) -> tuple[int, int]: ...
    def state(self, number: int) -> Any: ...
    def names(self) -> tuple[Names, Integers, Names]:
        """The states, each ending's number among them, and the actions."""


class PlainSearcher:
    def __init__(self, outcomes: Callable[[Any], Any], starts: Sequence[Hashable]) -> None:
        self.outcomes = outcomes
        self.numbering = Numbering(
            {state: at for at, state in enumerate(starts)}, {}, {}, [*starts]
        )
        self.tally = [0, len(starts), 0, 0]

    def fill(self, page: Page, barred: float) -> tuple[int, int]:
        # Lists take numbers much faster than arrays do, and `struct` converts them fastest.
        first, lists = self.tally[EXPLORED], Page(*([0] * len(array) for array in page))
        runs, written = search(self.outcomes, self.numbering, self.tally, lists, barred)
        counts = Page.counts(self.tally[EXPLORED] - first, runs, written)
        try:
            for array, values, count in zip(page, lists, counts, strict=True):
                del values[count:]
                packed = struct.Struct(f"{count}{array.dtype.char}").pack(*values)
                array[:count] = np.frombuffer(packed, array.dtype)
        except struct.error, OverflowError:
            # Some number is not one. A memoryview refuses it at once, which shows the state.
            self.tally[EXPLORED] = first
            views = Page(*(array.data for array in page))
            return search(self.outcomes, self.numbering, self.tally, views, barred)
        return runs, written

    def state(self, number: int) -> Any:
        return self.numbering.queue[number]

    def names(self) -> tuple[Names, Integers, Names]:
        states, endings, actions, _ = self.numbering
        numbers = [states.setdefault(ending, len(states)) for ending in endings]
        return Names.numbered(states), np.array(numbers, np.int64), Names(actions)
