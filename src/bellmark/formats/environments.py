"""Models from Gymnasium's tabular environments, which list their transitions in `P`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
lazy import gymnasium

from bellmark.errors import ModelError
from bellmark.formats.step_check import require_faithful
from bellmark.model.build import build
from bellmark.model.draft import Draft, group_outcomes
from bellmark.model.mdp import MDP, Start, float_array
from bellmark.model.names import Names, collect_names, plain_name


def from_gymnasium(
    env: Any,
    *,
    minimize: bool = False,
    start: Start | None = None,
    normalize: bool = False,
    check: bool = True,
) -> MDP:
    """A model from an environment, from its ID, or from its bare `P`.

    `P[state][action]` lists (probability, next state, reward, terminated). A copy of the
    environment is played and refused if it does not do what `P` says, unless `check` is false.
    The start is the environment's own where it has one. Time limits are not part of the model.
    """
    if isinstance(env, str):
        env = make_environment(env)
    if isinstance(env, Mapping | Sequence):
        return build(_draft(env, 0, 0), minimize=minimize, start=start, normalize=normalize)
    inner = getattr(env, "unwrapped", env)
    name = getattr(getattr(env, "spec", None), "id", type(inner).__name__)
    if not hasattr(inner, "P"):
        raise ModelError(
            f"{name} does not list its transitions in `P`, so it gives no model to solve. "
            "FrozenLake, Taxi and CliffWalking do; for others, write the transitions as a table."
        )
    first_state, first_action = (
        int(getattr(getattr(inner, space, None), "start", 0))
        for space in ("observation_space", "action_space")
    )
    draft = _draft(inner.P, first_state, first_action)
    own_start = getattr(inner, "initial_state_distrib", None)
    if own_start is not None:
        own_start = {state: p for state, p in _entries(own_start, first_state) if p}
    mdp = build(draft, minimize=minimize, start=own_start, normalize=normalize)
    if check:
        require_faithful(env, mdp, name)
    return mdp if start is None else mdp.with_start(start, normalize)


def make_environment(identifier: str) -> Any:

    try:
        return gymnasium.make(identifier)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise ModelError(f"Gymnasium cannot make {identifier!r}: {error}") from None


def _entries(table: Any, first: int) -> Iterable[tuple[Any, Any]]:
    """A dictionary's keys are names; a list is numbered as its `Discrete` space is."""
    return table.items() if isinstance(table, Mapping) else enumerate(table, first)


def _draft(P: Any, first_state: int, first_action: int) -> Draft:
    try:
        listed = [plain_name(state) for state, _ in _entries(P, first_state)]
        choices = [dict(_entries(each, first_action)) for _, each in _entries(P, first_state)]
        action = Names(chain.from_iterable(choices))
        pairs = [outcomes for each in choices for outcomes in each.values()]
        state = np.repeat(np.arange(len(listed)), list(map(len, choices)))
        lengths, rows = list(map(len, pairs)), list(chain.from_iterable(pairs))
        if not rows:
            raise ValueError("it lists none")
        probability = [row[0] for row in rows]
        next_state, reward = Names([row[1] for row in rows]), [row[2] for row in rows]
        terminated = np.array([any(row[3:]) for row in rows])
        states, positions = collect_names([*listed, *next_state])
    except (TypeError, ValueError, LookupError) as error:
        raise ModelError(
            "P[state][action] must be a list of (probability, next state, reward, terminated): "
            f"{error}."
        ) from None
    if 0 in lengths:
        pair = lengths.index(0)
        raise ModelError(
            f"P[{listed[state[pair]]!r}][{action[pair]!r}] lists no outcomes. Remove it."
        )
    actions, action_positions = collect_names(list(action))
    return group_outcomes(
        states,
        actions,
        state=np.repeat(positions[state], lengths),
        action=np.repeat(action_positions, lengths),
        next_state=positions[len(listed) :],
        probability=float_array(probability, "The probabilities of P"),
        reward=float_array(reward, "The rewards of P"),
        terminated=terminated,
    )
