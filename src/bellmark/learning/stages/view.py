"""How a world's states become rows of numbers, for an approximator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from gymnasium.spaces import Box, flatten, flatten_space

from bellmark.arrays import Choices, Floats, Indices, frozen, signed, unsigned
from bellmark.errors import ModelError
from bellmark.jit import with_methods
from bellmark.learning.stages import spaces
from bellmark.model.function_errors import brief, raised
from bellmark.model.mdp import MDP
from bellmark.model.names import plain_name
from bellmark.model.packed import leaves
from bellmark.model.simulator import Simulator

MOST_ONE_HOT = 4096
MOST_NUMBERS = 2**29


@with_methods
class Inputs(NamedTuple):
    """What compiled code knows of each numbered state. A table needs only `first_pair`."""

    first_pair: Indices
    # How many of a state's pairs are on offer.
    offered: Choices
    # For each pair, its action's position among all the actions.
    codes: Choices
    # A row for each state. Features of pairs follow, and a state's row is then their mean.
    rows: NDArray[np.float64]

    @classmethod
    def blank(cls, first_pair: Indices, states: int, size: int = 0, pairs: int = 0) -> Inputs:
        if (states + pairs) * size > MOST_NUMBERS:
            raise ModelError(
                f"{states + pairs:,} rows of {size:,} features are too many to hold. Use fewer."
            )
        codes = np.zeros(first_pair[-1] if states else 0, np.int32)
        return cls(first_pair, np.zeros(states, np.int32), codes, np.zeros((states + pairs, size)))

    def first_of(self, state: int) -> int:
        return signed(self.first_pair[unsigned(state)])

    def action_count(self, state: int) -> int:
        if len(self.offered):
            return signed(self.offered[unsigned(state)])
        return self.first_of(state + 1) - self.first_of(state)


def numbers_in(state: Any) -> Any:
    return state.ravel() if isinstance(state, np.ndarray) else leaves(plain_name(state))


@dataclass(frozen=True)
class View:
    read: Callable[..., Any]
    by_action: bool
    all_actions: tuple[Any, ...]
    actions_in: Callable[[Any], Sequence[Any]]
    # Infinite where not known.
    low: Floats
    high: Floats
    # Whether `read` only lists a state's numbers and all actions are always on offer.
    is_bare: bool = False

    @classmethod
    def bare(cls, all_actions: tuple[Any, ...], low: Floats, high: Floats) -> View:
        return cls(numbers_in, False, all_actions, lambda _: all_actions, low, high, True)

    @cached_property
    def code_of(self) -> dict[Any, int]:
        return {action: code for code, action in enumerate(self.all_actions)}

    def inputs(self, states: int) -> Inputs:
        """Room for this many states, with every action."""
        first_pair = np.arange(states + 1, dtype=np.uint32) * np.uint32(len(self.all_actions))
        pairs = self.by_action * int(first_pair[-1])
        return Inputs.blank(frozen(first_pair), states, len(self.low), pairs)

    def write(self, state: Any, offered: Sequence[Any], rows: Floats) -> None:
        """Fill the state's row, or one for each action."""
        if not self.by_action:
            rows[0] = self._fitting(state, self.read(state))
            return
        for place, action in enumerate(offered):
            rows[place] = self._fitting(state, self.read(state, action))

    def _fitting(self, state: Any, row: Any) -> Any:
        if (size := len(row) if hasattr(row, "__len__") else 1) != len(self.low):
            raise ModelError(f"State {brief(state)} has {size} features, not {len(self.low)}.")
        return row

    def describe(self, inputs: Inputs, number: int, state: Any, offered: Sequence[Any]) -> None:
        first, count = int(inputs.first_pair[number]), len(offered)
        inputs.offered[number] = count
        inputs.codes[first : first + count] = [self.code_of[action] for action in offered]
        rows = (
            inputs.rows[len(inputs.offered) + first :] if self.by_action else inputs.rows[number:]
        )
        try:
            self.write(state, offered, rows)
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"In state {brief(state)}, the features {raised(error)}") from error
        if self.by_action and count:
            inputs.rows[number] = rows[:count].mean(axis=0)
        if not np.isfinite(inputs.rows[number]).all():
            raise not_finite(state)


def not_finite(state: Any) -> ModelError:
    return ModelError(f"The observation {brief(state)}, or one of its features, is not finite.")


def view_of(world: Any, features: Callable[..., Any] | None, by_action: bool) -> View:
    """With no `features`, the world's own are used, or else the numbers in a state."""
    bounds: Any = None
    actions_in: Callable[[Any], Sequence[Any]]
    offered: Sequence[Any]
    if isinstance(world, MDP):
        example, actions = world.states[int(np.argmin(world.terminal))], tuple(world.action_names)
        read, actions_in = features or _model_reader(world), world.actions
        offered = actions_in(example)
    elif isinstance(world, Simulator):
        if world.all_actions is None:
            raise ModelError("An approximator needs every action's name. Give all_actions.")
        example, actions = world.reset(np.random.default_rng(0), *world.extra), world.all_actions
        read, actions_in = features or numbers_in, world.actions_in
        bounds = None if features else world.bounds
        if features is None and world.features is not None:
            own, extra, by_action = world.features, world.extra, world.by_action
            read = lambda *given: own(*given, *extra)  # noqa: E731
        offered = actions_in(example)
    else:
        actions = offered = spaces.actions_of(world)
        read, bounds = (features, None) if features else _space_reader(spaces.space_of(world))
        example, actions_in = spaces.first_observation(world), lambda _: actions
    size = _size_of(read, example, offered[:1] if by_action else ())
    try:
        low, high = (np.full(size, side, float) for side in bounds or (-np.inf, np.inf))
    except ValueError:
        raise ModelError(f"bounds must be (low, high), each with {size} numbers.") from None
    is_bare = read is numbers_in and not callable(getattr(world, "actions", None))
    return View(read, by_action, actions, actions_in, low, high, is_bare)


def _size_of(read: Callable[..., Any], state: Any, action: Sequence[Any]) -> int:
    try:
        row = read(state, *action)
    except Exception as error:
        raise ModelError(f"In state {brief(state)}, the features {raised(error)}") from error
    try:
        numbers = np.atleast_1d(np.asarray(row, float))
    except TypeError, ValueError:
        numbers = np.empty(0)
    if row is None or numbers.ndim != 1 or not len(numbers):
        raise ModelError(
            f"State {brief(state)} gives {brief(row)}, which is not a flat list of numbers. "
            "Pass features=, a function that gives one."
        )
    return len(numbers)


def _model_reader(mdp: MDP) -> Callable[[Any], Any]:
    """Tuples of numbers stand for themselves. Any other state has an input of its own."""
    shapes = {len(leaves(state)) if isinstance(state, tuple) else 0 for state in mdp.states}
    if len(shapes) == 1 and shapes != {0}:
        kinds = {type(leaf) for state in mdp.states for leaf in leaves(state)}
        if kinds <= {int, float, bool}:
            return numbers_in
    if len(mdp.states) > MOST_ONE_HOT:
        raise ModelError("These states are not tuples of numbers. Pass features=, or use a table.")
    return lambda state: np.arange(len(mdp.states)) == mdp.states.position(state, "state")


def _space_reader(space: Any) -> tuple[Callable[[Any], Any], Any]:

    if spaces.is_image(space):
        raise ModelError(
            f"The observations are images: {space}. Bellmark's small networks cannot learn from "
            "those. Pass features= that give a few numbers, or use a deep-learning library."
        )
    if not space.is_np_flattenable:
        raise ModelError(f"The observations are {space}. Pass features= to make numbers of them.")
    flat: Any = flatten_space(space)
    return numbers_in if isinstance(space, Box) else partial(flatten, space), (flat.low, flat.high)
