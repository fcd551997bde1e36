"""From arrays with a row for each state-action pair to a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.arrays import Flags, Integers, frozen, offsets
from bellmark.errors import ModelError
from bellmark.model.build import build
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, Start
from bellmark.model.names import Names
from bellmark.model.packed import Packed

# Building this many takes a few gigabytes.
MOST_TRANSITIONS = 50_000_000


def require_room(transitions: int, world: str, fix: str) -> None:
    """Refuse a world by its size, before any of it is made."""
    if transitions > MOST_TRANSITIONS:
        raise ModelError(
            f"{world} would have up to {transitions:,} transitions; the most for a world is "
            f"{MOST_TRANSITIONS:,}. {fix}."
        )


def tuples(*columns: Integers) -> Names:
    """Names such as (row, column), with no Python object for each."""
    return Names(Packed((0,) * len(columns), frozen(np.stack(columns, 1, dtype=np.int64)), ()))


class Pairs(NamedTuple):
    """`state` ascends; it and `action` hold a position for each pair.

    The rest broadcast to a row for each pair and a column for each outcome. A row with fewer
    outcomes is padded with probabilities of 0.
    """

    state: Integers
    action: Integers
    next_state: ArrayLike
    probability: ArrayLike
    reward: ArrayLike
    terminated: ArrayLike | None = None


def assemble(
    states: Names,
    actions: Names,
    pairs: Pairs,
    *,
    start: Start,
    minimize: bool = False,
    labels: Mapping[str, Flags] | None = None,
) -> MDP:
    count = len(pairs.state)
    shape = np.broadcast_shapes((count, 1), np.shape(pairs.next_state), np.shape(pairs.probability))

    def flat(table: ArrayLike, dtype: type[Any], width: int = shape[1]) -> Any:
        return np.array(np.broadcast_to(table, (count, width)), dtype, order="C").ravel()

    reward_width = np.atleast_2d(np.asarray(pairs.reward)).shape[1]
    draft = Draft(
        states,
        actions,
        first_pair=offsets(np.bincount(pairs.state, minlength=len(states))),
        pair_action=pairs.action.astype(np.uint32),
        first_outcome=np.arange(count + 1, dtype=np.uint32) * np.uint32(shape[1]),
        next_state=flat(pairs.next_state, np.uint32),
        probability=flat(pairs.probability, np.float64),
        reward=flat(pairs.reward, np.float64, reward_width),
        reward_per_outcome=reward_width > 1,
        terminated=None if pairs.terminated is None else flat(pairs.terminated, np.bool_),
        labels=labels or {},
    )
    return build(draft, minimize=minimize, start=start, normalize=False)
