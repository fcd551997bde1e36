"""What Gymnasium's spaces mean to a learner."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from gymnasium import spaces
lazy from gymnasium.spaces import Box, Discrete
lazy from gymnasium.vector.utils import iterate

from bellmark.errors import ModelError
from bellmark.model.names import plain_name

# An integer Box of more combinations than 2 to this power is taken for measurements.
MOST_TABLE_BITS = 24


def is_environment(world: Any) -> bool:
    return hasattr(world, "observation_space") and hasattr(world, "step")


def is_vector(env: Any) -> bool:
    return hasattr(env, "single_observation_space")


def space_of(env: Any) -> Any:
    return env.single_observation_space if is_vector(env) else env.observation_space


def actions_of(env: Any) -> tuple[int, ...]:

    space = env.single_action_space if is_vector(env) else env.action_space
    if isinstance(space, Box):
        raise ModelError(
            f"The actions are continuous: {space}. Bellmark takes only Discrete actions. Use "
            "Gymnasium's DiscretizeAction wrapper, or a deep-learning library."
        )
    if not isinstance(space, Discrete):
        raise ModelError(f"The actions are {space}. Wrap the environment to make them Discrete.")
    return tuple(range(int(space.start), int(space.start + space.n)))


def is_discrete(space: Any) -> bool:

    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(map(is_discrete, _parts(space)))
    if isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        return bool(np.log2(space.high.astype(float) - space.low + 1).sum() <= MOST_TABLE_BITS)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def is_image(space: Any) -> bool:

    if isinstance(space, spaces.Tuple | spaces.Dict):
        return any(map(is_image, _parts(space)))
    return isinstance(space, spaces.Box) and sum(side >= 16 for side in space.shape) >= 2


def _parts(space: Any) -> Any:
    return space.values() if isinstance(space, Mapping) else space


def first_observation(env: Any) -> Any:

    observation, _ = env.reset(seed=0)
    return next(iterate(env.observation_space, observation)) if is_vector(env) else observation


def state_name(observation: Any) -> Any:
    """Arrays and dictionaries become tuples."""
    if isinstance(observation, Mapping):
        return tuple(state_name(observation[key]) for key in sorted(observation))
    if type(observation) is tuple:
        return tuple(map(state_name, observation))
    return plain_name(observation)
