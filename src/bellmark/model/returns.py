"""Returns: the sums of rewards that policies are judged by (Sutton and Barto, section 3.3)."""

from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.model.criteria import checked_discount
from bellmark.model.mdp import float_array


def returns(rewards: ArrayLike, discount: float = 1.0) -> Floats:
    """The return from each step of an episode: G[t] = rewards[t] + discount * G[t + 1]."""
    discount = checked_discount(discount)
    episode = float_array(rewards, "rewards")
    if episode.ndim != 1:
        raise ModelError(f"rewards must be one episode's, but its shape is {episode.shape}.")
    backwards = accumulate(episode[::-1].tolist(), lambda later, reward: reward + discount * later)
    return np.fromiter(backwards, np.float64)[::-1].copy()


def discounted_return(rewards: ArrayLike, discount: float) -> float:
    """The return from the first step of an episode; 0 for an empty one."""
    return float(returns(rewards, discount)[:1].sum())
