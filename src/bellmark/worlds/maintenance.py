"""When to replace what wears out."""

from typing import Annotated

import numpy as np

from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.worlds.assembly import Pairs, assemble, require_room
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import Amount, Chance, whole


@world("--average")
def machine_replacement(
    *,
    levels: Annotated[int, whole(2)] = 10,
    wear: Chance = 0.3,
    running_cost: Amount = 5.0,
    replacement_cost: Amount = 200.0,
    breakdown_cost: Amount = 300.0,
) -> MDP:
    """When to replace a machine that wears, for the least cost.

    A state is the level of wear, from 0. The actions are "run" and "replace", which takes a period.
    At the last level the machine is broken and must be replaced. It starts new. Labels: new,
    broken.

    Parameters:
        levels: How many levels of wear there are.
        wear: The chance that a period of running adds a level.
        running_cost: What a period of running costs for each level of wear.
        replacement_cost: What a new machine costs.
        breakdown_cost: What it costs on top of that to replace a broken one.
    """
    require_room(4 * levels, "machine_replacement", "Lower the levels")
    every_level = np.arange(levels)
    broken = every_level == levels - 1
    level, action = np.nonzero(np.column_stack([~broken, np.ones_like(broken)]))
    runs = action[:, None] == 0
    after = np.where(runs, np.add.outer(level, [0, 1]), 0)
    chances = np.where(runs, [1 - wear, wear], [1, 0])
    replacing = replacement_cost + breakdown_cost * broken[level]
    cost = np.where(runs, running_cost * level[:, None], replacing[:, None])
    return assemble(
        Names(every_level),
        Names(["run", "replace"]),
        Pairs(level, action, after, chances, cost),
        start=0,
        minimize=True,
        labels={"new": every_level == 0, "broken": broken},
    )
