"""From what the user gave as a world to the stages that runs act on."""

from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.model.criteria import Average, Criterion, Reach, Total
from bellmark.model.mdp import MDP
from bellmark.model.stage import ModelStage, Stage


def open_stages(
    world: Any, criterion: Criterion, seeds: list[np.random.SeedSequence], anywhere: bool
) -> list[Stage]:
    """One for each seed. `anywhere` asks for exploring starts."""
    if not isinstance(world, MDP):
        raise ModelError(f"The world is a {type(world).__name__}. Give an MDP.")
    if not isinstance(criterion, Reach):
        world.require_reward()
    goals = criterion.goals(world) if isinstance(criterion, Total | Reach) else None
    stage = ModelStage(world, goals, isinstance(criterion, Reach), anywhere)
    if isinstance(criterion, Average) and stage.can_end:
        raise ModelError(
            "This model's episodes end, after which they earn 0 a step. Learn it under Total() or "
            "a discount; Average() is for tasks that go on for ever."
        )
    return [stage] * len(seeds)
