"""A world that can only be played, step by step."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellmark.errors import ModelError
from bellmark.model.function_errors import brief
from bellmark.model.names import Names, spelt


@dataclass(frozen=True, eq=False)
class Simulator:
    """`reset(rng)` gives a first state, and `step(state, action, rng)` gives (next_state, reward,
    terminated), with truncated as an optional fourth item. `rng` is a NumPy `Generator`.

    `actions` is a sequence, or a function from a state to one; features then need `all_actions`.
    `features(state)`, or with `by_action` `features(state, action)`, gives the numbers that an
    approximator sees, and `bounds` is their (low, high). `parameters`, a flat array of numbers, is
    passed last to each function. If all are under `numba.njit`, the simulator runs compiled.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    actions: Any
    _: KW_ONLY
    all_actions: Any = None
    features: Callable[..., Any] | None = None
    by_action: bool = False
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    parameters: Any = None
    minimize: bool = False

    def __post_init__(self) -> None:
        for name in ("reset", "step", *["features"] * (self.features is not None)):
            if not callable(given := getattr(self, name)):
                raise ModelError(f"{name} is {brief(given)}, but must be a function.")
        if self.by_action and self.features is None:
            raise ModelError("by_action describes a function that is not there. Give features.")
        if not callable(self.actions):
            object.__setattr__(self, "actions", _listed("actions", self.actions))
            object.__setattr__(self, "all_actions", self.actions)
        elif self.all_actions is not None:
            object.__setattr__(self, "all_actions", _listed("all_actions", self.all_actions))
        if self.parameters is not None:
            given = np.asarray(self.parameters)
            if given.ndim != 1 or given.dtype.kind not in "biuf":
                raise ModelError(f"parameters is {brief(given)}. Give a flat array of numbers.")
            kind = np.float64 if given.dtype.kind == "f" else np.int64
            object.__setattr__(self, "parameters", given.astype(kind))

    @property
    def extra(self) -> tuple[Any, ...]:
        """What each function is passed after its own arguments."""
        return () if self.parameters is None else (self.parameters,)

    @property
    def fixed_actions(self) -> tuple[Any, ...] | None:
        return None if callable(self.actions) else self.actions

    def actions_in(self, state: Any) -> tuple[Any, ...]:
        if fixed := self.fixed_actions:
            return fixed
        found = self.actions(state, *self.extra)
        if isinstance(found, set | frozenset):
            return tuple(sorted(found, key=spelt))
        return tuple(found.tolist() if isinstance(found, np.ndarray) else found)


def _listed(name: str, actions: Any) -> tuple[Any, ...]:
    # A set's order differs between processes, and with it what a seed gives.
    if isinstance(actions, str | set | frozenset) or not isinstance(actions, Iterable):
        raise ModelError(f"{name} is {brief(actions)}. Give a list such as ['left', 'right'].")
    names = Names(actions)
    names.require_distinct("action")
    if not names:
        raise ModelError(f"{name} is empty. Give at least one action.")
    return tuple(names)
