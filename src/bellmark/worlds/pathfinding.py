"""The maps of the Moving AI pathfinding benchmarks."""

import math
import shlex

import numpy as np
lazy from scipy.ndimage import label

from bellmark.arrays import Flags
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP
from bellmark.worlds.catalogue import world
from bellmark.worlds.grid import Layout, Rules, build_grid, only_cell
from bellmark.worlds.maps import Page, TextMap, read_page
from bellmark.worlds.parameters import Cell, Chance, Map

BLOCKED = "@OTW"
LEGEND = {".GS": "free", BLOCKED: "blocked"}


@world("--total", "FILE.map,goal=ROW,COLUMN")
def moving_ai(
    map: Map, *, goal: Cell | None = None, start: Cell | None = None, slip: Chance = 0.0
) -> MDP:
    """Shortest paths on a Moving AI .map file.

    There are eight moves. Each costs its length, 1 or the square root of 2, and none may cut a
    corner. Trees and water block the way. A scenario's (x, y) is the cell (y, x). Labels: goal,
    end.

    Parameters:
        map: The file, which may be gzipped, or its text.
        goal: The cell to reach. It must be given.
        start: The cell to start from. By default, any from which the goal can be reached.
        slip: The chance that a move veers by 45 degrees, to either side.
    """
    drawn = _read(read_page(map))
    walls = drawn.where(BLOCKED)
    if walls.all():
        raise ModelError(f"{drawn.name} has no free cell. Mark one with '.'.")
    if goal is None:
        row, column = np.argwhere(~walls)[-1]
        command = shlex.quote(f"{drawn.name}:goal={row},{column}")
        raise ModelError(
            f"{drawn.name} marks no goal. Give one by its row and column, as in `bellmark solve "
            f"{command} --total`, or in Python goal=({row}, {column})."
        )
    goals = only_cell(goal, walls, "goal", drawn.name)
    if start is None:
        starts = _connected(walls, goal) & ~goals
    else:
        starts = only_cell(start, walls, "start", drawn.name)
    return build_grid(
        Layout(drawn.name, walls, starts if starts.any() else goals, {"goal": (goals, None)}),
        Rules(step_reward=1, moves=8, slip=slip, diagonal=math.sqrt(2), minimize=True),
    )


def _read(page: Page) -> TextMap:
    header, body = page.split(lambda text: text.lower() == "map", ("type", "height", "width"))
    if not header:
        raise ModelError(
            f"{page.at(page.lines[0])}: a Moving AI map begins with the lines 'type octile', "
            "'height ...', 'width ...' and 'map'. For a plain text map, use the world gridworld."
        )
    if "type" in header and header["type"].text.lower() != "octile":
        line = header["type"]
        raise ModelError(f"{page.at(line)}: the type is {line.text!r}, but must be 'octile'.")
    drawn = body.as_map(LEGEND)
    for key, size in ("height", drawn.height), ("width", drawn.width):
        if key in header and header[key].text.lstrip("0") != str(size):
            raise ModelError(
                f"{page.at(header[key])}: the {key} is given as {header[key].text!r}, but the "
                f"map's is {size}. Correct it, or see whether the file was cut short."
            )
    return drawn


def _connected(walls: Flags, cell: tuple[int, int]) -> Flags:

    # With no cutting of corners, diagonals join nothing that straight moves do not.
    regions = label(~walls)[0]
    return np.asarray(regions == regions[cell], np.bool_)
