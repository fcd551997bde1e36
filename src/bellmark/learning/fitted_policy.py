"""A policy that an approximator holds, for a world whose states cannot be listed."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.learning.approximators import Seeing
from bellmark.learning.calling import unchecked
from bellmark.learning.functions.fitted import tabulate
from bellmark.learning.functions.function import Batch, Function, Layout
from bellmark.learning.stages.staging import require_world
from bellmark.learning.stages.view import Inputs, View, view_of
from bellmark.learning.table_policy import on_offer
from bellmark.model.function_errors import brief
from bellmark.model.names import listing


@dataclass(frozen=True, eq=False, repr=False)
class FittedPolicy:
    """Takes the action of the greatest output or, if stochastic, draws by their softmax."""

    approximator: Seeing
    parameters: NDArray[Any]
    view: View
    is_stochastic: bool = False

    def function(self, inputs: Inputs, of_states: bool = False) -> Function:
        layout = Layout(inputs, of_states, self.view.by_action and not of_states)
        batch = Batch.blank(1, len(self.view.all_actions))
        return self.approximator.function(layout, batch, self.parameters, self.view)

    def outputs(self, observation: Any, actions: Sequence[Any], of_states: bool = False) -> Floats:
        if not actions or not all(action in self.view.code_of for action in actions):
            raise ModelError(
                f"The actions in state {brief(observation)} are {brief(actions)}. Give some of "
                f"{listing(self.view.all_actions)}."
            )
        function, compute = _ready(self, of_states, threading.get_ident())
        self.view.describe(function.layout.inputs, 0, observation, actions)
        compute(0, 1, function, outputs := np.empty(len(actions)))
        return outputs

    def probabilities(
        self, observation: Any, actions: Sequence[Any] | None = None
    ) -> dict[Any, float]:
        """Of the actions on offer: `actions`, or by default all that the state has."""
        offer = tuple(self.view.actions_in(observation) if actions is None else actions)
        outputs = self.outputs(observation, offer)
        if not self.is_stochastic:
            return {offer[outputs.argmax()]: 1.0}
        weights = np.exp(outputs - outputs.max())
        return dict(zip(offer, (weights / weights.sum()).tolist(), strict=True))

    choice = probabilities

    def act(
        self, observation: Any, actions: Sequence[Any] | None = None, *, mask: Any = None
    ) -> Any:
        """The greedy action: of all, of `actions`, or of those that a `mask` marks."""
        chances = self.probabilities(observation, on_offer(actions, mask, self.view.all_actions))
        return max(chances, key=chances.__getitem__)

    def on(self, world: Any) -> FittedPolicy:
        """The same weights on another world's features, which must be as many."""
        require_world(world)
        mine, own = self.view, self.approximator
        view = view_of(world, own.features, own.by_action)
        # Features of pairs carry over to any actions.
        fits = view.by_action == mine.by_action and len(view.low) == len(mine.low)
        if not fits or not (mine.by_action or view.all_actions == mine.all_actions):
            raise ModelError(
                f"The policy takes {len(mine.low)} features and the actions "
                f"{listing(mine.all_actions)}, but this world has {len(view.low)} and "
                f"{listing(view.all_actions)}."
            )
        return replace(self, view=replace(view, low=mine.low, high=mine.high))

    def __repr__(self) -> str:
        kind = "stochastic" if self.is_stochastic else "greedy"
        name = type(self.approximator).__name__
        return f"<FittedPolicy: {kind}, {name} of {len(self.parameters):,} weights>"


@lru_cache(maxsize=16)
def _ready(policy: FittedPolicy, of_states: bool, thread: int) -> tuple[Function, Any]:
    """Setting up takes far longer than one answer. Each thread needs scratch arrays of its own."""
    function = policy.function(policy.view.inputs(1), of_states)
    return function, unchecked(tabulate, 0, 1, function, np.empty(0))
