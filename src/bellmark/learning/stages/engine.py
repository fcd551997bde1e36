"""What makes a simulator or a live environment move, and the mail that it answers in.

Learners call every engine through an address, so one compiled loop serves them all.
"""

import copy
import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Choices, Floats
from bellmark.errors import ModelError
from bellmark.learning.stages.spaces import state_name
from bellmark.learning.stages.view import View
from bellmark.model.function_errors import brief, unhashable
from bellmark.model.packed import Words

# The entries of `Mail.head`. ACTION is a place among those on offer, or RESET.
ACTION, LANE, STATUS, OFFERED, GENERATOR = range(5)
RESET = -1
GOING, TERMINATED, TRUNCATED, FAILED = range(4)
# Where a simulator does not list its actions.
MOST_OFFERED = 1024


class Mail(NamedTuple):
    head: NDArray[np.int64]
    reward: Floats
    # One row: the state that has been reached.
    key: Words
    # With a view: the positions of the actions on offer, and a row of features for each or for all.
    codes: Choices
    rows: NDArray[np.float64]
    parameters: NDArray[np.int64]

    @classmethod
    def blank(cls, words: int, view: View | None, parameters: Any = None) -> Mail:
        most, size = (len(view.all_actions), len(view.low)) if view else (0, 0)
        return cls(
            np.zeros(GENERATOR + 4, np.int64),
            np.zeros(1),
            np.zeros((1, words), np.int64),
            np.arange(most, dtype=np.int32),
            np.zeros((most if view and view.by_action else 1, size)),
            np.zeros(0, np.int64) if parameters is None else parameters.view(np.int64),
        )


class Engine(Protocol):
    mail: Mail
    # Of a kernel that takes the mail if `is_compiled`, and otherwise of a `Callback`.
    address: int
    is_compiled: bool
    most_offered: int
    # The actions, unless a function gives them.
    fixed_actions: tuple[Any, ...] | None
    # For each of the environments that move together: its next action, and whether it sits one out.
    announced: NDArray[np.int64]
    idle: NDArray[np.int64]

    @property
    def state(self) -> Any:
        """The one reached last."""

    def names(self, words: Words) -> Sequence[Any]: ...

    def offers(self, words: Words) -> list[tuple[Any, ...]]:
        """The actions on offer in each of these states."""

    def failure(self, error: BaseException) -> BaseException:
        """What to raise, where a loop has ended in this error."""

    def snapshot(self) -> dict[str, Any]: ...

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Whether the episode under way can go on."""


class Halted(Exception):
    """Leaves a compiled loop. The stage says why."""


class Callback:
    """Python that a kernel may call. An exception cannot pass through, so it is kept."""

    def __init__(self, task: Callable[[], int], head: NDArray[np.int64]) -> None:
        cells, errors = memoryview(head), []

        def guarded() -> None:
            try:
                cells[STATUS] = task()
            except BaseException as error:
                errors.append(error)

        self.errors: list[BaseException] = errors
        self._pointer = ctypes.CFUNCTYPE(None)(guarded)
        self.address = int(ctypes.cast(self._pointer, ctypes.c_void_p).value or 0)


class PythonEngine:
    """Numbers the states by name or, given a `ring`, in turn among that many."""

    is_compiled = False
    fixed_actions: tuple[Any, ...] | None
    state: Any

    def __init__(self, most_offered: int, view: View | None, ring: int, lanes: int = 1) -> None:
        self.most_offered, self.view, self.ring = most_offered, view, ring
        self.mail = Mail.blank(1, view)
        self.announced, self.idle = np.zeros((2, lanes), np.int64)
        self.met: list[Any] = [None] * ring
        self.offered: list[tuple[Any, ...]] = [()] * ring
        self.numbers: dict[Any, int] = {}
        self.arrivals, self.state = 0, None
        # For each lane, the actions that its state offers.
        self.offer: list[tuple[Any, ...]] = [()] * lanes
        # These are several times as quick to index as arrays.
        self._head = memoryview(self.mail.head)
        self._reward: Any = memoryview(self.mail.reward)
        self._key, self._coded = memoryview(self.mail.key[0]), view and view.all_actions
        self._callback = Callback(self._advance, self.mail.head)
        self.address = self._callback.address

    def start(self, lane: int) -> Any:
        raise NotImplementedError

    def move(self, lane: int, action: Any) -> tuple[Any, Any, Any, Any]:
        """The next state, the reward, terminated and truncated."""
        raise NotImplementedError

    def offer_in(self, state: Any, known: tuple[Any, ...] | None) -> tuple[Any, ...]:
        """The actions in the state just reached. `known` is what it offered before."""
        raise NotImplementedError

    def _advance(self) -> int:
        head = self._head
        place, lane = head[ACTION], head[LANE]
        if place == RESET:
            state, reward, terminated, truncated = self.start(lane), 0.0, False, False
        else:
            state, reward, terminated, truncated = self.move(lane, self.offer[lane][place])
        self.state = state
        try:
            self._reward[0] = reward
        except TypeError:
            raise ModelError(f"The reward {brief(reward)} is not a number.") from None
        if self.ring:
            offer = self._look(state, terminated)
        elif terminated:
            return TERMINATED
        else:
            offer = self._number(state)
        self.offer[lane], head[OFFERED] = offer, len(offer)
        return TERMINATED if terminated else TRUNCATED if truncated else GOING

    def _number(self, state: Any) -> tuple[Any, ...]:
        try:
            number = self.numbers.get(state)
        except TypeError:
            number = None
        if number is None:
            if fault := unhashable(name := state_name(state), "state"):
                raise ModelError(f"A table cannot hold {fault}")
            if (number := self.numbers.get(name)) is None:
                self.offered.append(self.offer_in(state, None))
                # A policy is asked about the state as it came, which may yet be changed in place.
                is_mutable = isinstance(state, np.ndarray | list | Mapping)
                self.met.append(copy.deepcopy(state) if is_mutable else name)
                number = self.numbers[name] = len(self.numbers)
        self._key[0] = number
        return self.offer_in(state, self.offered[number])

    def _look(self, state: Any, terminated: Any) -> tuple[Any, ...]:
        self._key[0] = slot = self.arrivals % self.ring
        self.arrivals += 1
        # An environment may write its next observation into the same array.
        self.met[slot] = state.copy() if isinstance(state, np.ndarray | list | dict) else state
        self.offered[slot] = offer = () if terminated else self.offer_in(state, None)
        if (view := self.view) and offer:
            if offer is not self._coded:
                if unknown := [action for action in offer if action not in view.code_of]:
                    raise ModelError(f"The action {unknown[0]!r} is not among all_actions.")
                self.mail.codes[: len(offer)] = [view.code_of[action] for action in offer]
                self._coded = offer
            view.write(state, offer, self.mail.rows)
        return offer

    def names(self, words: Words) -> Sequence[Any]:
        return [self.met[number] for number in words[:, 0].tolist()]

    def offers(self, words: Words) -> list[tuple[Any, ...]]:
        return [self.offered[number] for number in words[:, 0].tolist()]

    def failure(self, error: BaseException) -> BaseException:
        return self._callback.errors.pop() if self._callback.errors else error

    def snapshot(self) -> dict[str, Any]:
        if self.ring:
            return {"arrivals": self.arrivals}
        kinds = {offer: at for at, offer in enumerate(dict.fromkeys(self.offered))}
        kind_of = np.array([kinds[offer] for offer in self.offered], np.int64)
        return {"met": [*self.met], "offers": [*kinds], "offer_of": kind_of}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        if self.ring:
            self.arrivals = snapshot["arrivals"]
        else:
            self.met = [*snapshot["met"]]
            self.offered = [snapshot["offers"][kind] for kind in snapshot["offer_of"].tolist()]
            self.numbers = {state_name(state): number for number, state in enumerate(self.met)}
        return False
