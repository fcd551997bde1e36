"""A simulator whose functions are plain Python."""

import copy
from typing import Any

import numpy as np

from bellmark.errors import BellmarkError, ModelError
from bellmark.learning.stages.engine import ACTION, MOST_OFFERED, RESET, PythonEngine
from bellmark.learning.stages.view import View
from bellmark.model.function_errors import brief, raised
from bellmark.model.simulator import Simulator


def most_offered(simulator: Simulator) -> int:
    return len(simulator.all_actions) if simulator.all_actions else MOST_OFFERED


def wrong_outcome(outcome: Any) -> ModelError:
    return ModelError(
        f"step returned {brief(outcome)}. Return (next_state, reward, terminated), with truncated "
        "as an optional fourth item, each of those True or False."
    )


def failure_in(state: Any, action: tuple[Any, ...], error: BaseException) -> BaseException:
    """`action` is empty in a reset."""
    if not isinstance(error, Exception):
        return error
    place = f"After state {brief(state)} and action {action[0]!r}" if action else "On reset"
    said = f": {error}" if isinstance(error, BellmarkError) else f", the simulator {raised(error)}"
    found = ModelError(place + said)
    found.__cause__ = error
    return found


def first_state(simulator: Simulator) -> Any:
    try:
        return simulator.reset(np.random.default_rng(0), *simulator.extra)
    except Exception as error:
        raise failure_in(None, (), error) from error


def _shaped_like(example: Any, state: Any) -> Any:
    """A file keeps a named tuple's items, but not its class."""
    if not (type(state) is tuple and isinstance(example, tuple) and len(state) == len(example)):
        return state
    return getattr(example, "_make", tuple)(map(_shaped_like, example, state, strict=False))


class PlainEngine(PythonEngine):
    def __init__(
        self, simulator: Simulator, seed: np.random.SeedSequence, view: View | None, ring: int
    ) -> None:
        super().__init__(most_offered(simulator), view, ring)
        self.simulator, self.rng = simulator, np.random.default_rng(seed)
        self.fixed_actions = simulator.fixed_actions
        self._last = self.rng, *simulator.extra
        self._before: tuple[Any, Any] = None, None

    def start(self, lane: int) -> Any:
        return self.simulator.reset(*self._last)

    def move(self, lane: int, action: Any) -> tuple[Any, Any, Any, Any]:
        self._before = self.state, action
        outcome = self.simulator.step(self.state, action, *self._last)
        if not isinstance(outcome, tuple | list) or len(outcome) not in (3, 4):
            raise wrong_outcome(outcome)
        terminated, truncated = outcome[2], len(outcome) == 4 and outcome[3]
        if terminated not in (False, True) or truncated not in (False, True):
            raise wrong_outcome(outcome)
        return outcome[0], outcome[1], terminated, truncated

    def offer_in(self, state: Any, known: tuple[Any, ...] | None) -> tuple[Any, ...]:
        return self.simulator.actions_in(state) if known is None else known

    def failure(self, error: BaseException) -> BaseException:
        state, action = self._before
        is_reset = self.mail.head[ACTION] == RESET
        return failure_in(state, () if is_reset else (action,), super().failure(error))

    def snapshot(self) -> dict[str, Any]:
        own = {"state": copy.deepcopy(self.state), "offer": self.offer[0]}
        return super().snapshot() | own | {"rng": self.rng.bit_generator.state}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        super().restore(snapshot)
        self.state = _shaped_like(first_state(self.simulator), copy.deepcopy(snapshot["state"]))
        self.offer = [snapshot["offer"]]
        if self.ring:
            latest = (self.arrivals - 1) % self.ring
            self.met[latest], self.offered[latest] = self.state, self.offer[0]
        self.rng.bit_generator.state = snapshot["rng"]
        return True
