"""Policies for worlds that have no model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.learning.stages.spaces import state_name
from bellmark.model.function_errors import brief, raised
from bellmark.model.mdp import SUM_TOLERANCE
from bellmark.model.names import listing, plain_name


class TablePolicy(Mapping[Any, Any]):
    """A read-only mapping from each state met to its action, or to {action: probability}."""

    def __init__(self, chosen: dict[Any, Any], actions: Sequence[Any] | None) -> None:
        self.chosen, self.actions = chosen, actions

    def act(
        self, observation: Any, actions: Sequence[Any] | None = None, *, mask: Any = None
    ) -> Any:
        """The likeliest of all, of `actions`, or of those that a `mask` marks; or the first."""
        offer = on_offer(actions, mask, self.actions)
        choice = self.choice(observation, offer)
        chances = choice if isinstance(choice, Mapping) else {choice: 1}
        return max(offer or chances, key=lambda action: chances.get(action, 0))

    def choice(self, observation: Any, actions: Sequence[Any] | None = None) -> Any:
        if (state := state_name(observation)) in self.chosen:
            return self.chosen[state]
        if not (actions := self.actions if actions is None else actions):
            raise ModelError(
                f"State {brief(state)} was never met. Pass its actions to choose from."
            )
        return actions[0]

    def __getitem__(self, state: Any) -> Any:
        return self.chosen[state_name(state)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.chosen)

    def __len__(self) -> int:
        return len(self.chosen)

    def __repr__(self) -> str:
        return f"TablePolicy({brief(self.chosen)})"


def on_offer(actions: Any, mask: Any, all_actions: Sequence[Any] | None) -> tuple[Any, ...] | None:
    if mask is None:
        # Gymnasium's masks are int8, and their 0 and 1 would pass for actions.
        if getattr(actions, "dtype", None) in (np.int8, np.bool_):
            raise ModelError("That looks like a mask, not a list of actions. Pass it as mask=.")
        return None if actions is None else tuple(map(plain_name, actions))
    if all_actions is None or np.shape(mask) != (len(all_actions),) or not np.any(mask):
        raise ModelError(f"The mask is {brief(mask)}. Give an entry for each action, not all 0.")
    return tuple(compress(all_actions, mask))


def is_uniform(policy: Any) -> bool:
    return isinstance(policy, str) and policy == "uniform"


def heeds_masks(policy: Any) -> bool:
    """A policy that names its actions is taken at its word, whatever an environment's mask says."""
    return policy is None or is_uniform(policy) or hasattr(policy, "choice")


def choice_of(policy: Any, state: Any, offer: Sequence[Any]) -> Any:
    """An action or {action: probability}, from anything that users give as a policy."""
    policy = getattr(policy, "policy", policy)
    if hasattr(policy, "choice"):
        return policy.choice(state, offer)
    if isinstance(policy, Mapping):
        return policy.get(state_name(state))
    if not callable(ask := getattr(policy, "act", policy)):
        raise ModelError(
            f"The policy is {brief(policy)}. Give {{state: action}}, {{state: {{action: "
            "probability}}, a function of the state, or 'uniform'."
        )
    try:
        return ask(state)
    except Exception as error:
        raise ModelError(f"In state {brief(state)}, the policy {raised(error)}") from error


def chances_in(policy: Any, state: Any, offer: Sequence[Any]) -> list[float]:
    """The probability of each action on offer."""
    if is_uniform(policy):
        return [1 / len(offer)] * len(offer)
    choice = choice_of(policy, state, offer)
    if choice is None and len(offer) == 1:
        return [1.0]
    if choice is None:
        raise ModelError(f"The policy has no action for state {brief(state)}. Add one.")
    chances = [0.0] * len(offer)
    if type(choice) in (int, str) and choice in offer:
        chances[offer.index(choice)] = 1.0
        return chances
    options = choice.items() if isinstance(choice, Mapping) else [(plain_name(choice), 1.0)]
    for action, chance in options:
        if not isinstance(chance, Real) or not 0 <= float(chance) <= 1 + SUM_TOLERANCE:
            raise ModelError(
                f"The policy gives state {brief(state)}, action {action!r} the probability "
                f"{chance!r}. Give a number from 0 to 1."
            )
        if action in offer:
            chances[offer.index(action)] = float(chance)
        elif chance:
            raise ModelError(
                f"In state {brief(state)} the policy takes {brief(action)}, but the actions are "
                f"{listing(offer)}."
            )
    if abs((total := sum(chances)) - 1) > SUM_TOLERANCE:
        raise ModelError(
            f"The policy's probabilities in state {brief(state)} sum to {total:.10g}, not 1."
        )
    return [chance / total for chance in chances]
