"""The rules, written once. They run as they stand in Python, and compiled in kernels.

In a turn Pac-Man moves and eats, and then each ghost moves. A state is (cell, ghosts, pellets).
A ghost is (cell, heading, timer): it is frightened while the timer is above 0, and recovers at
home, harmless, while it is below. `pellets` has a bit for each cell with food or a capsule.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload

from bellmark.jit import inlined, outlined, slicing
from bellmark.worlds.pac_man.layout import STAY
from bellmark.worlds.pac_man.table import (
    CHASE,
    CHASE_UNIT,
    FAR,
    FOOD,
    FRIGHT,
    GHOSTS,
    MOVES,
    NEIGHBOURS,
    STARTS,
    WAYS,
    WORD,
    Table,
    distance,
    entry,
    neighbour,
    onward,
)

Ghost = tuple[int, int, int]
Pellets = tuple[int, ...]
State = tuple[int, tuple[Ghost, ...], Pellets]
# A state, the points on the way to it, and one of PLAYING, WON and LOST.
Progress = tuple[State, float, int]

PLAYING, WON, LOST = range(3)
TURN_POINTS, FOOD_POINTS, GHOST_POINTS, WIN_POINTS, LOSS_POINTS = -1.0, 10.0, 200.0, 500.0, -500.0
RECOVERY = 4


def replaced[Item](items: tuple[Item, ...], at: int, item: Item) -> tuple[Item, ...]:
    return (*items[:at], item, *items[at + 1 :])


@overload(replaced, strict=False, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _compiled_replaced(items: Any, at: Any, item: Any) -> Any:
    return lambda items, at, item: tuple_setitem(items, at, item)


@inlined
def has(pellets: Pellets, cell: int) -> bool:
    return pellets[cell // WORD] >> cell % WORD & 1 == 1


@inlined
def is_food(table: Table, cell: int) -> bool:
    """Whether the layout has food there, eaten or not."""
    return entry(table, FOOD, cell // WORD) >> cell % WORD & 1 == 1


@slicing
def actions(state: State, table: Table) -> Table:
    """The moves that no wall bars, and STAY."""
    row = table[MOVES] + state[0] * (WAYS + 1)
    return table[row + 1 : row + 1 + table[row]]


@outlined
def after_pacman(state: State, action: int, table: Table) -> Progress:
    """To walk into a wall is to stay."""
    cell, ghosts, pellets = state
    target, points = neighbour(table, cell, action), TURN_POINTS
    cell = cell if target < 0 else target
    if has(pellets, cell):
        pellets = replaced(pellets, cell // WORD, pellets[cell // WORD] ^ 1 << cell % WORD)
        if is_food(table, cell):
            points, left = points + FOOD_POINTS, 0
            for word in range(len(pellets)):
                left |= pellets[word] & entry(table, FOOD, word)
            if not left:
                return (cell, ghosts, pellets), points + WIN_POINTS, WON
        else:
            for ghost in range(table[GHOSTS]):
                place, heading, timer = ghosts[ghost]
                if timer >= 0:
                    ghosts = replaced(ghosts, ghost, (place, heading, int(table[FRIGHT])))
    progress = (cell, ghosts, pellets), points, PLAYING + 0
    for ghost in range(table[GHOSTS]):
        progress = _meet(progress, ghost, table)
    return progress


@outlined
def ghost_chances(state: State, ghost: int, table: Table) -> tuple[float, ...]:
    """The chance of each action. With the chance to chase, it takes a shortest way to Pac-Man, or
    a longest if frightened, and otherwise any. A frightened ghost moves every other turn.
    """
    cell, heading, timer = state[1][ghost]
    ways = onward(table[table[NEIGHBOURS] :], cell, heading)
    if timer < 0 or timer % 2 or not ways:
        return 0.0, 0.0, 0.0, 0.0, 1.0
    best, least, count, ties = 0, 2 * FAR, 0, 0
    for move in range(STAY):
        if ways >> move & 1:
            apart = distance(table, state[0], STAY, neighbour(table, cell, move))
            cost, count = -apart if timer else apart, count + 1
            if cost < least:
                best, least, ties = 0, cost, 0
            if cost == least:
                best, ties = best | 1 << move, ties + 1
    chase = table[CHASE] * CHASE_UNIT
    chances: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)
    for move in range(STAY):
        chance = (ways >> move & 1) * (1 - chase) / count + (best >> move & 1) * chase / ties
        chances = replaced(chances, move, chance)
    return chances


@inlined
def after_ghost(progress: Progress, ghost: int, move: int, table: Table) -> Progress:
    (pacman, ghosts, pellets), points, status = progress
    if status != PLAYING:
        return progress
    cell, heading, timer = ghosts[ghost]
    timer += int(timer < 0) - int(timer > 0)
    moved = neighbour(table, cell, move), heading if move == STAY else move, timer
    return _meet(((pacman, replaced(ghosts, ghost, moved), pellets), points, status), ghost, table)


@inlined
def _meet(progress: Progress, ghost: int, table: Table) -> Progress:
    (pacman, ghosts, pellets), points, status = progress
    cell, _, timer = ghosts[ghost]
    if cell != pacman or timer < 0 or status != PLAYING:
        return progress
    if timer == 0:
        return progress[0], points + LOSS_POINTS, LOST
    eaten = entry(table, STARTS, 1 + ghost), STAY, -RECOVERY
    return (pacman, replaced(ghosts, ghost, eaten), pellets), points + GHOST_POINTS, status


@outlined
def turn(state: State, action: int, rng: np.random.Generator, table: Table) -> Progress:
    progress = after_pacman(state, action, table)
    for ghost in range(table[GHOSTS]):
        chances, move = ghost_chances(progress[0], ghost, table), 0
        left = rng.random()
        for way in range(WAYS):
            if chances[way] > 0 and left >= 0:
                move, left = way, left - chances[way]
        progress = after_ghost(progress, ghost, move, table)
    return progress


@inlined
def step(
    state: State, action: int, rng: np.random.Generator, table: Table
) -> tuple[State, float, bool]:
    state, points, status = turn(state, action, rng, table)
    return state, points, status != PLAYING
