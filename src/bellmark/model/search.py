"""Find the states that a function's outcomes reach. One loop does it, run plain or compiled."""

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
    def blank(cls, room: int) -> "Page":
        return cls(*(np.empty(room, kind) for kind in [np.int32] * 4 + [np.float64] * 2))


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
    row = runs = written = 0
    last_action = None
    while number < state_count and written < half and row < half:
        at, run = written, runs
        found = outcomes(queue[number])
        if found is not None:
            for outcome in found:
                if at == room:
                    at = -1
                    break
                if at == written or outcome[0] != last_action:
                    last_action = outcome[0]
                    run_action[run] = code = actions.setdefault(outcome[0], action_count)
                    if code == action_count:
                        action_count += 1
                    run_start[run] = at
                    run += 1
                probability[at] = chance = outcome[2]
                reward[at] = gain = outcome[3]
                if not chance or gain == barred:
                    # It cannot happen, so it names no state. `build` drops it.
                    next_state[at] = number
                elif len(outcome) == 4 or (len(outcome) == 5 and outcome[-1] == 0):
                    next_state[at] = code = states.setdefault(outcome[1], state_count)
                    if code == state_count:
                        queue.append(outcome[1])
                        state_count += 1
                elif len(outcome) == 5 and outcome[-1] == 1:
                    code = endings.setdefault(outcome[1], ending_count)
                    if code == ending_count:
                        ending_count += 1
                    next_state[at] = ~code
                else:
                    raise ValueError("malformed outcome")
                at += 1
        if at < 0:
            break
        run_count[row] = run - runs
        row, runs, written = row + 1, run, at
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
        # A memoryview takes a number faster than an array does, and refuses anything else.
        views = Page(*(array.data for array in page))
        return search(self.outcomes, self.numbering, self.tally, views, barred)

    def state(self, number: int) -> Any:
        return self.numbering.queue[number]

    def names(self) -> tuple[Names, Integers, Names]:
        states, endings, actions, _ = self.numbering
        numbers = [states.setdefault(ending, len(states)) for ending in endings]
        return Names(states), np.array(numbers, np.int64), Names(actions)
