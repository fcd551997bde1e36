"""Walks along a line that end at either edge."""

from typing import Annotated

import numpy as np

from bellmark.arrays import Flags
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.worlds.assembly import Pairs, assemble, require_room
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import Amount, Chance, Count, whole


@world("--total")
def gambler(*, goal: Annotated[int, whole(2)] = 100, heads: Chance = 0.4) -> MDP:
    """Stake money on coin flips to reach a goal (Sutton and Barto, example 4.3).

    A state is the capital, and an action the stake: from 1 to what is held or still needed.
    Reaching the goal pays 1, so a value is the chance of it. The start is half the goal.
    Labels: goal, ruin, end.

    Parameters:
        goal: The capital that wins.
        heads: The chance that a stake is won.
    """
    require_room(goal**2 // 2, "gambler", "Lower the goal")
    capitals, stakes = np.arange(goal + 1), np.arange(1, goal // 2 + 1)
    capital, action = np.nonzero(stakes <= np.minimum(capitals, goal - capitals)[:, None])
    after = capital[:, None] + stakes[action, None] * [1, -1]
    return assemble(
        Names(capitals),
        Names(stakes),
        Pairs(capital, action, after, [heads, 1 - heads], after == goal),
        start=goal // 2,
        labels=_edges(goal, lower="ruin"),
    )


@world("--total")
def random_walk(*, length: Count = 5, right: Chance = 0.5, left_reward: Amount = 0.0) -> MDP:
    """A walk with no choices, for prediction (Sutton and Barto, example 6.2).

    The states are 1 to length, and the two ends beyond them. The one action is "step". The right
    end pays 1. The start is the middle. Labels: goal (the right end), left, end.

    Parameters:
        length: The states between the ends. Example 7.1 has 19.
        right: The chance of a step to the right.
        left_reward: What the left end pays. Example 7.1 has -1.
    """
    require_room(2 * length, "random_walk", "Lower the length")
    place = np.arange(1, length + 1)
    after = np.add.outer(place, [1, -1])
    reward = (after > length) + left_reward * (after == 0)
    return assemble(
        Names(range(length + 2)),
        Names(["step"]),
        Pairs(place, np.zeros_like(place), after, [right, 1 - right], reward),
        start=(length + 1) // 2,
        labels=_edges(length + 1, lower="left"),
    )


@world("--total")
def short_corridor() -> MDP:
    """Three cells, of which the second swaps left and right (Sutton and Barto, example 13.1).

    Each step pays -1, until cell 3. Seen through features that cannot tell the cells apart, the
    best policy is stochastic. Label: goal.
    """
    cell, action = np.divmod(np.arange(6), 2)
    after = np.maximum(cell + np.where((action == 1) != (cell == 1), 1, -1), 0)[:, None]
    return assemble(
        Names(range(4)),
        Names(["left", "right"]),
        Pairs(cell, action, after, [1.0], -1.0),
        start=0,
        labels={"goal": np.arange(4) == 3},
    )


def _edges(last: int, lower: str) -> dict[str, Flags]:
    place = np.arange(last + 1)
    return {"goal": place == last, lower: place == 0, "end": place % last == 0}
