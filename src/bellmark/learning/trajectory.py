"""The episode so far, for the Monte Carlo learners."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats, unsigned
from bellmark.jit import inlined
from bellmark.learning.episodes import Counts, Step
from bellmark.learning.memory import Memory
from bellmark.learning.table import Table

# A longer episode is learned from in parts, each closed by the estimate of what follows.
MOST_STEPS = 2**15
FIRST_ROOM = 2**6


class Trajectory(NamedTuple):
    held: Counts
    states: Counts
    actions: Counts
    rewards: Floats
    # The importance ratio of each step or, where the target keeps changing, the choice's chance.
    weights: Floats
    # For each step, whether its return is learned from.
    counted: Flags
    # For each entry of the table, whether this episode has been there.
    seen: Flags
    first_visit: bool

    @classmethod
    def of(cls, memory: Memory, table: Table, first_visit: bool) -> Trajectory:
        held = memory.array("held", 1, np.int64)
        room = len(memory.array("held_rewards", FIRST_ROOM))
        room *= 2 if held[0] == room else 1
        return cls(
            held,
            memory.array("held_states", room, np.int64),
            memory.array("held_actions", room, np.int64),
            memory.array("held_rewards", room),
            memory.array("held_weights", room),
            memory.array("held_counted", room, np.bool_),
            memory.array("held_seen", len(table.values), np.bool_),
            bool(first_visit),
        )


@inlined
def can_record(path: Trajectory) -> bool:
    return bool(path.held[0] < len(path.states))


@inlined
def record(path: Trajectory, q: Table, state: int, action: int, step: Step, weight: float) -> int:
    """Add a step. Once the episode has ended, gives the number to learn from, and forgets them."""
    at, entry = unsigned(path.held[0]), q.pair_of(state, action)
    path.states[at], path.actions[at], path.rewards[at] = state, action, step.reward
    path.weights[at], path.counted[at] = weight, not path.seen[entry]
    path.seen[entry] = path.first_visit
    length = path.held[0] = path.held[0] + 1
    if not step.ended and length < MOST_STEPS:
        return 0
    for earlier in range(length):
        path.seen[q.pair_of(path.states[earlier], path.actions[earlier])] = False
    path.held[0] = 0
    return int(length)
