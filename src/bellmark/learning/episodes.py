"""Where a run stands. It all lives in arrays, so a loop can stop after any step and go on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.jit import inlined
from bellmark.learning.stages.stage import World
from bellmark.model.chance import Stream

Counts = NDArray[np.int64]

# The entries of `Trial.counts`. LENGTH is 0 between episodes; ACTION is one already chosen.
STEPS, EPISODES, LENGTH, STATE, ACTION, LOGGED, LAST_STEP, LAST_EPISODE = range(8)


class Trial(NamedTuple):
    stream: Stream
    counts: Counts
    # One number: the rewards of this episode so far.
    earned: Floats
    # A page of finished episodes, of which LOGGED are filled.
    returns: Floats
    lengths: Counts
    episode_limit: int
    # Learners always maximise, so they see costs with a sign of -1.
    sign: float


class Step(NamedTuple):
    state: int
    reward: float
    terminated: bool
    # Terminated or truncated.
    ended: bool


@inlined
def running(world: World, trial: Trial) -> bool:
    return bool(trial.counts[STEPS] < trial.counts[LAST_STEP]) and not world.is_blocked()


@inlined
def is_new_episode(trial: Trial) -> bool:
    return bool(trial.counts[LENGTH] == 0)


@inlined
def current_state(world: World, trial: Trial) -> int:
    return world.reset(trial.stream) if is_new_episode(trial) else int(trial.counts[STATE])


@inlined
def act(world: World, trial: Trial, state: int, action: int) -> Step:
    counts = trial.counts
    next_state, reward, terminated, truncated = world.step(state, action, trial.stream)
    length, earned = counts[LENGTH] + 1, trial.earned[0] + reward
    ended = terminated or truncated or length == trial.episode_limit
    if ended:
        trial.returns[counts[LOGGED]], trial.lengths[counts[LOGGED]] = earned, length
        counts[LOGGED], counts[EPISODES] = counts[LOGGED] + 1, counts[EPISODES] + 1
        if counts[LOGGED] == len(trial.returns) or counts[EPISODES] == counts[LAST_EPISODE]:
            counts[LAST_STEP] = 0
        length, earned = 0, 0.0
    counts[STEPS], counts[LENGTH], counts[STATE] = counts[STEPS] + 1, length, next_state
    trial.earned[0] = earned
    return Step(next_state, trial.sign * reward, terminated, ended)
