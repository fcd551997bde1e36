"""Models whose states are cells, (row, column), and their policies as arrows."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from bellmark.arrays import Integers, owners
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.worlds.grid import EXIT, MOVES

ARROWS = dict(zip(MOVES, "↑↗→↘↓↙←↖", strict=True))
WALL, END, MIXED = "#", "*", "+"
# Pairs of numbers that lie further apart than this are not a map.
MOST_CELLS_PER_STATE = 100


def cells_of(mdp: MDP) -> Integers | None:
    """Each state's row and column, or None if the states are not cells."""
    if not all(issubclass(kind, tuple) for kind in mdp.states.types):
        return None
    states = list(mdp.states)
    if set(map(len, states)) != {2} or set(map(type, chain.from_iterable(states))) != {int}:
        return None
    rows, columns = zip(*states, strict=True)
    area = (max(rows) + 1) * (max(columns) + 1)
    is_map = min(*rows, *columns) >= 0 and area <= MOST_CELLS_PER_STATE * len(states)
    return np.array(states, np.int64) if is_map else None


def has_moves(mdp: MDP) -> bool:
    return set(mdp.action_names) <= {*MOVES, EXIT}


def arrow_cells(mdp: MDP) -> Integers | None:
    """The cells, if the actions are moves as well."""
    return cells_of(mdp) if has_moves(mdp) else None


def arrow_lines(policy: Policy, cells: Integers) -> Iterator[str]:
    """The map, and then what its other signs mean."""
    mdp, taken = policy.mdp, np.flatnonzero(policy.weights)
    owner = owners(mdp.rows.first_pair)[taken]
    arrows = np.array([ARROWS.get(action, END) for action in mdp.action_names])
    signs = np.full(len(cells), END)
    signs[owner] = arrows[mdp.pair_action[taken]]
    signs[np.bincount(owner, minlength=len(cells)) > 1] = MIXED
    signs[mdp.ended] = END
    picture = np.full(cells.max(axis=0) + 1, WALL)
    picture[tuple(cells.T)] = signs
    yield from map(" ".join, picture)
    meanings = {WALL: "a wall or cliff", END: "an end", MIXED: "several moves"}
    if key := [f"{sign} is {meaning}" for sign, meaning in meanings.items() if sign in picture]:
        yield f"({', '.join(key)})"
