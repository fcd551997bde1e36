"""What a learner sees of an action. No feature names a cell, so a policy suits any layout."""

from bellmark.jit import inlined, outlined
from bellmark.worlds.pac_man.layout import STAY
from bellmark.worlds.pac_man.rules import State, has, is_food
from bellmark.worlds.pac_man.table import (
    FAR,
    GHOSTS,
    NEAREST,
    ROUTE_SIZE,
    ROUTES,
    WAYS,
    Table,
    distance,
    entry,
    neighbour,
    route_parts,
)

FEATURES = (
    "constant",
    "stays",
    "closeness of food",
    "closeness of safe food",
    "may be caught at once",
    "shortness of escape",
    "eats a capsule",
    "closeness of prey",
    "eats a ghost",
)
# A route that stays ahead of the ghosts for this many moves is an escape.
ESCAPE = 12


@outlined
def features(state: State, action: int, table: Table) -> tuple[float, ...]:
    here, ghosts, pellets = state
    there = neighbour(table, here, action)
    if there < 0:
        there, action = here, STAY
    escape, safe_food = _look_ahead(state, there, action, table)
    prey = FAR
    for ghost in range(table[GHOSTS]):
        cell, _, timer = ghosts[ghost]
        apart = distance(table, there, STAY, cell)
        if apart < timer - 1:
            prey = min(prey, apart)
    return (
        1.0,
        1.0 * (action == STAY),
        _closeness(_to_food(state, there, table)),
        _closeness(safe_food),
        1.0 * (_threat(state, there, table) <= 1),
        1 - escape,
        1.0 * (has(pellets, there) and not is_food(table, there)),
        _closeness(prey),
        1.0 * (prey == 0),
    )


@inlined
def _closeness(moves: int) -> float:
    return 4 / (4 + moves)


@inlined
def _to_food(state: State, cell: int, table: Table) -> int:
    """The moves from a cell to the nearest food."""
    count = entry(table, NEAREST, 0)
    for rank in range(count):
        food = entry(table, NEAREST, 1 + cell * count + rank)
        if has(state[2], food):
            return distance(table, cell, STAY, food)
    return FAR


@inlined
def _threat(state: State, cell: int, table: Table) -> int:
    """The fewest turns in which a ghost could be on a cell, and dangerous."""
    soonest = FAR
    for ghost in range(table[GHOSTS]):
        place, heading, timer = state[1][ghost]
        moves = distance(table, place, heading, cell)
        soonest = min(soonest, max(moves, timer) if timer >= 0 else moves - timer)
    return soonest


@inlined
def _look_ahead(state: State, there: int, action: int, table: Table) -> tuple[float, int]:
    """Follow the routes that begin with an action, as far as no ghost can cut them off.

    Gives how much of an escape the longest is, from 0 to 1, and the moves to food along them.
    A capsule on a route is an escape too.
    """
    row = (there * WAYS + action) * (ROUTE_SIZE + 1)
    at, count, longest, food, is_cut = 0, entry(table, ROUTES, row), 0, FAR, False
    while at < count:
        cell, moves, after_branch = route_parts(entry(table, ROUTES, row + 1 + at))
        if longest >= ESCAPE and moves >= food:
            at = after_branch
        elif _threat(state, cell, table) <= moves + 1:
            at, is_cut = after_branch, True
        else:
            at, longest = at + 1, max(longest, moves + 1)
            if has(state[2], cell):
                if is_food(table, cell):
                    food = min(food, moves)
                else:
                    longest = max(longest, ESCAPE)
    return min(longest / ESCAPE, 1.0) if is_cut else 1.0, food
