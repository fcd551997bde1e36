"""All that the rules and features know of a round, as one flat array of integers.

So no layout or difficulty needs compiling for. A course is a cell and the action that led into it.
Whoever follows a course turns back only in a dead end; after STAY, every way is open.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Flags, frozen, unsigned
from bellmark.jit import inlined, kernel
from bellmark.worlds.pac_man.layout import ACTIONS, STAY, Layout

Table = NDArray[np.int64]

# The head of a table: four numbers, and then where each of its parts begins.
CELLS, GHOSTS, FRIGHT, CHASE = range(4)
_PARTS = range(4, 12)
STARTS, PELLETS, FOOD, NEIGHBOURS, MOVES, DISTANCES, NEAREST, ROUTES = _PARTS

WAYS = len(ACTIONS)
# A set of cells is a tuple of words, each of which stays positive.
WORD = 63
# The chance to chase is kept as a multiple of this.
CHASE_UNIT = 2.0**-60
# The distance to a cell that cannot be reached.
FAR = 10_000
# How many courses a tree of routes holds.
ROUTE_SIZE = 128


def table_of(layout: Layout, chase: float, fright: int) -> Table:
    cells, neighbours = len(layout.places), np.ascontiguousarray(layout.neighbours, np.int64)
    distances = np.full((cells * WAYS, cells), FAR)
    routes = np.zeros((cells * WAYS, ROUTE_SIZE + 1), np.int64)
    _survey(neighbours, distances, routes, np.empty((5, cells * WAYS), np.int64))
    apart = distances[STAY::WAYS]
    layout.require_reachable(apart[layout.pacman] < FAR)
    is_open, food = neighbours >= 0, np.flatnonzero(layout.food)
    parts: list[Any] = [
        [layout.pacman, *layout.ghosts],
        _words(layout.food | layout.capsules),
        _words(layout.food),
        neighbours,
        # For each cell: how many actions it has, and then those.
        np.column_stack([is_open.sum(axis=1), np.argsort(~is_open, kind="stable")]),
        distances,
        # How much food there is, and then for each cell all of it, the nearest first.
        np.append(len(food), food[np.argsort(apart[:, food], kind="stable")]),
        routes,
    ]
    begins = _PARTS.stop + np.cumsum([0, *map(np.size, parts[:-1])])
    head = [cells, len(layout.ghosts), fright, round(chase / CHASE_UNIT), *begins]
    return frozen(np.concatenate([head, *map(np.ravel, parts)], dtype=np.int64))


def _words(cells: Flags) -> list[int]:
    bits = sum(1 << cell for cell in np.flatnonzero(cells).tolist())
    return [bits >> first & (1 << WORD) - 1 for first in range(0, len(cells), WORD)]


@inlined
def entry(table: Table, part: int, index: int) -> int:
    return int(table[unsigned(table[part] + index)])


@inlined
def neighbour(table: Table, cell: int, action: int) -> int:
    return entry(table, NEIGHBOURS, cell * WAYS + action)


@inlined
def distance(table: Table, cell: int, heading: int, goal: int) -> int:
    """The fewest moves from a course to a cell."""
    return entry(table, DISTANCES, (cell * WAYS + heading) * table[CELLS] + goal)


@inlined
def onward(neighbours: Table, cell: int, heading: int) -> int:
    """A bit for each move by which a course can go on. `neighbours` is flat."""
    moves = 0
    for move in range(STAY):
        moves |= int(neighbours[unsigned(cell * WAYS + move)] >= 0) << move
    ahead = moves if heading == STAY else moves & ~(1 << (heading ^ 2))
    return ahead if ahead else moves


@inlined
def route_entry(cell: int, moves: int, after: int) -> int:
    return cell | moves << 16 | after << 32


@inlined
def route_parts(word: int) -> tuple[int, int, int]:
    """A cell on a route, the moves to it, and the place of the first entry not beyond it."""
    return word & 0xFFFF, word >> 16 & 0xFFFF, word >> 32


@kernel
def _survey(neighbours: Table, distances: Table, routes: Table, work: Table) -> None:
    """Search breadth first from each course. A row of `routes` is a count, and then the nearest
    courses as a tree, in depth-first order: so a walk can skip a branch, and needs no memory.
    """
    queue, parent, moves, size, place = work[0], work[1], work[2], work[3], work[4]
    flat = neighbours.reshape(neighbours.size)
    for source in range(len(distances)):
        # By course here, and by place in the queue below.
        for course in range(len(size)):
            size[course] = course == source
        queue[0], moves[0], done, count = source, 0, 0, 1
        while done < count:
            cell, heading = divmod(queue[done], WAYS)
            distances[source, cell] = min(distances[source, cell], moves[done])
            ways = onward(flat, cell, heading)
            for move in range(STAY):
                course = neighbours[cell, move] * WAYS + move
                if ways >> move & 1 and not size[course]:
                    size[course], queue[count] = 1, course
                    parent[count], moves[count] = done, moves[done] + 1
                    count += 1
            done += 1
        routes[source, 0] = count = min(count, ROUTE_SIZE)
        for at in range(count):
            size[at] = 1
        for at in range(count - 1, 0, -1):
            size[parent[at]] += size[at]
        # Each entry's `place` moves on past its branches as they are laid out.
        for at in range(count):
            own = place[parent[at]] if at else 0
            if at:
                place[parent[at]] += size[at]
            place[at] = own + 1
            routes[source, 1 + own] = route_entry(queue[at] // WAYS, moves[at], own + size[at])
