"""Random mazes."""

from typing import Annotated

import numpy as np

from bellmark.arrays import Flags, Floats, Integers
from bellmark.jit import kernel
from bellmark.model.mdp import MDP
from bellmark.worlds.assembly import require_room
from bellmark.worlds.catalogue import world
from bellmark.worlds.grid import Layout, Rules, build_grid, only_cell
from bellmark.worlds.parameters import Chance, whole

Side = Annotated[int, whole(2)]


@world("--total")
def maze(
    *,
    rows: Side = 30,
    columns: Side = 30,
    seed: Annotated[int, whole(0)] = 0,
    loops: Chance = 0.0,
    slip: Chance = 0.0,
) -> MDP:
    """A random maze of long, winding corridors.

    About half of the cells are walls. Each move costs 1, from the top left to the bottom right.
    Labels: goal, end.

    Parameters:
        rows: The height in cells, walls included.
        columns: The width in cells, walls included.
        seed: The same seed gives the same maze.
        loops: The chance that a wall between two corridors is opened. At 0 there is just one way
            between any two cells.
        slip: The chance that a move veers to either side.
    """
    rules = Rules(step_reward=1, slip=slip, minimize=True)
    require_room(rows * columns * rules.outcomes_per_cell, "maze", "Lower the rows or columns")
    walls = _draw(rows, columns, loops, np.random.default_rng(seed))
    start = only_cell((0, 0), walls, "start", "maze")
    goal = only_cell((rows - 1, columns - 1), walls, "goal", "maze")
    return build_grid(Layout("maze", walls, start, {"goal": (goal, None)}), rules)


def _draw(rows: int, columns: int, loops: float, rng: np.random.Generator) -> Flags:
    """Rooms lie where the row and the column are even, with a wall or a door between two."""
    walls = np.ones((rows, columns), np.bool_)
    last_row, last_column = (rows - 1) // 2 * 2, (columns - 1) // 2 * 2
    rooms = walls[::2, ::2].size
    _carve(walls, rng.random(rooms), np.empty((rooms, 2), np.int64))
    for doors in walls[1:last_row:2, ::2], walls[::2, 1:last_column:2]:
        doors &= rng.random(doors.shape) >= loops
    # An even side leaves the corner outside the rooms.
    walls[last_row, last_column:] = walls[last_row:, -1] = False
    return walls


@kernel
def _carve(walls: Flags, draws: Floats, trail: Integers) -> None:
    """Dig to a random unseen room next door, and back up along the trail where there is none."""
    rows, columns = walls.shape
    steps = (-2, 0), (0, 2), (2, 0), (0, -2)
    depth = dug = trail[0, 0] = trail[0, 1] = 0
    walls[0, 0] = False
    while depth >= 0:
        row, column = trail[depth, 0], trail[depth, 1]
        unseen = count = 0
        for way in range(4):
            next_row, next_column = row + steps[way][0], column + steps[way][1]
            if 0 <= next_row < rows and 0 <= next_column < columns and walls[next_row, next_column]:
                # The ways that are open, as digits in base 4.
                unseen, count = 4 * unseen + way, count + 1
        if count == 0:
            depth -= 1
            continue
        down, right = steps[(unseen >> 2 * int(draws[dug] * count)) % 4]
        walls[row + down // 2, column + right // 2] = walls[row + down, column + right] = False
        depth, dug = depth + 1, dug + 1
        trail[depth, 0], trail[depth, 1] = row + down, column + right
