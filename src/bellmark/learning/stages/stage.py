"""What a learner acts on: a model, a simulator or a live environment, behind one protocol.

Compiled code sees states as numbers, and an action as its place among its state's pairs.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from bellmark.arrays import Choices, Flags, Floats, Indices, Integers
from bellmark.learning.stages.view import Inputs, View
from bellmark.model.chance import Stream
from bellmark.model.names import Names


class World(Protocol):
    """A named tuple under `with_methods`."""

    def reset(self, stream: Stream) -> int:
        """The first state of an episode. It has an action."""

    def step(self, state: int, action: int, stream: Stream) -> tuple[int, float, bool, bool]:
        """The next state, the reward, and whether the episode is terminated, or truncated.

        Unless it is terminated, the next state has an action.
        """

    def is_blocked(self) -> bool:
        """Whether the loop must return, so that the stage can make room."""


class Stage(Protocol):
    """One run's world, with the names of the states and pairs that it has numbered so far."""

    minimize: bool
    # Whether runs gain by going side by side, and may.
    is_compiled: bool
    # False only if it is known that no episode ends.
    can_end: bool
    # Whether the world has lost any episode that was under way.
    is_fresh: bool
    # Where an approximator sees features.
    view: View | None
    # How many of the latest states are kept; 0 if all are.
    ring: int

    @property
    def most_offered(self) -> int:
        """The most actions that a state can have."""

    @property
    def can_wait(self) -> bool:
        """False only if it is known that no policy goes on for ever with no reward."""

    @property
    def inputs(self) -> Inputs: ...

    @property
    def state_count(self) -> int: ...

    @property
    def first_pair(self) -> Indices:
        """Read-only offsets of each state's pairs, with room for those not yet met."""

    @property
    def pair_room(self) -> int: ...

    @property
    def states(self) -> Names: ...

    @property
    def ended(self) -> Flags:
        """For each state met, whether nothing more can happen there."""

    def pair_actions(self) -> tuple[Names, Integers]:
        """The actions' names, and the position among them of each pair met."""

    def policy_of(self, table: Choices | Floats) -> Mapping[Any, Any]:
        """The policy that takes these pairs, or takes each pair with this probability."""

    def copy(self) -> Stage:
        """One that can go on without changing this one."""

    def world(self) -> World:
        """Ready for at least one more reset and step."""

    def failure(self, error: BaseException) -> BaseException:
        """What to raise, where a loop has ended in this error."""

    def weights(self, policy: Any) -> Floats:
        """A read-only array of `pair_room` in which each pair met has the policy's probability.

        It is the same array, kept up to date, until the room grows. "uniform" is a policy too.
        """


@contextlib.contextmanager
def explaining(stage: Stage) -> Iterator[None]:
    """Around a compiled loop, so that a fault of the world's names its state."""
    try:
        yield
    except Exception as error:
        failure = stage.failure(error)
        raise failure from failure.__cause__
