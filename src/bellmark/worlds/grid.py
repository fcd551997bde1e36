"""The one builder behind every world on a grid. Cells are (row, column), from the top left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.arrays import Flags, Floats, Integers
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.worlds.assembly import Pairs, assemble, require_room, tuples

# Clockwise, so that a slip is a move to either side in this table.
MOVES = {
    "up": (-1, 0),
    "up-right": (-1, 1),
    "right": (0, 1),
    "down-right": (1, 1),
    "down": (1, 0),
    "down-left": (1, -1),
    "left": (0, -1),
    "up-left": (-1, -1),
}
EXIT = "exit"
WALL, CLIFF = -1, -2


@dataclass(frozen=True)
class Layout:
    """What lies where. Each array has the grid's shape."""

    # For messages.
    name: str
    walls: Flags
    # Equally likely. By default, all the cells that are no exits.
    starts: Flags | None
    # For each label: its cells, which end the episode, and their reward, or None for a step's.
    exits: Mapping[str, tuple[Flags, float | None]]
    cliffs: Flags | None = None
    # The cells from which every action leads to one other cell, that cell, and the reward.
    jumps: Sequence[tuple[Flags, Flags, float]] = ()


@dataclass(frozen=True)
class Rules:
    """How moves go and what they pay, as `gridworld` describes it."""

    step_reward: float
    moves: int = 4
    slip: float = 0.0
    wind: Sequence[int] = ()
    diagonal: float = 1.0
    cut_corners: bool = False
    bump_reward: float | None = None
    cliff_reward: float = 0.0
    exit_action: bool = False
    minimize: bool = False

    @property
    def outcomes_per_cell(self) -> int:
        return self.moves * (3 if self.slip else 1)


def only_cell(cell: tuple[int, int], blocked: Flags, what: str, name: str) -> Flags:
    """A grid with just this cell set, unless it is off the grid or blocked."""
    (row, column), (height, width) = cell, blocked.shape
    if not (0 <= row < height and 0 <= column < width):
        raise ModelError(
            f"{name}: the {what} {cell} is off the map. Give (row, column), from (0, 0) at the top "
            f"left to ({height - 1}, {width - 1})."
        )
    if blocked[cell]:
        free = np.argwhere(~blocked)
        nearest = free[np.abs(free - cell).sum(axis=1).argmin()]
        raise ModelError(
            f"{name}: the {what} {cell} is not a free cell. Give (row, column); the nearest free "
            f"one is {tuple(nearest.tolist())}."
        )
    chosen = np.zeros_like(blocked)
    chosen[cell] = True
    return chosen


def build_grid(layout: Layout, rules: Rules) -> MDP:
    cliffs = np.zeros_like(layout.walls) if layout.cliffs is None else layout.cliffs
    is_state = ~layout.walls & ~cliffs
    count = int(is_state.sum())
    start = None if layout.starts is None else layout.starts[is_state] / layout.starts.sum()
    restarts = int(np.count_nonzero(start)) if start is not None and cliffs.any() else 0
    outcomes = rules.outcomes_per_cell + rules.moves * restarts
    require_room(count * outcomes, layout.name, "Use a smaller map")

    labels = {label: cells[is_state] for label, (cells, _) in layout.exits.items()}
    ends = np.logical_or.reduce([np.zeros(count, np.bool_), *labels.values()])
    if ends.all():
        raise ModelError(f"{layout.name} has no cell to move from. Add a free one.")
    if start is None:
        start = ~ends / (~ends).sum()
    numbers = np.where(cliffs, CLIFF, WALL).astype(np.int32)
    numbers[is_state] = np.arange(count)
    actions = list(MOVES)[:: 8 // rules.moves]
    pairs = _pairs(layout, rules, numbers, ends, actions)
    return assemble(
        tuples(*np.nonzero(is_state)),
        Names(actions + [EXIT] * rules.exit_action),
        _with_falls(pairs, start, rules.cliff_reward) if restarts else pairs,
        start=start,
        minimize=rules.minimize,
        labels={**labels, "end": ends} if labels else {},
    )


def _pairs(
    layout: Layout, rules: Rules, numbers: Integers, ends: Flags, moves: Sequence[str]
) -> Pairs:
    """`numbers` holds each cell's state, or `WALL` or `CLIFF`. A fall leads to `CLIFF`."""
    is_state, states = numbers >= 0, np.arange(len(ends))
    # A column for each move that is made, and a last one for leaving by an exit.
    landing = np.empty((len(ends), len(moves) + 1), np.int32)
    reward = np.zeros(landing.shape)
    landing[:, -1] = states
    for column, (down, right) in enumerate(map(MOVES.__getitem__, moves)):
        landing[:, column], bumped = _walk(numbers, down, right, rules)
        reward[:, column] = rules.step_reward * (rules.diagonal if down and right else 1)
        if rules.bump_reward is not None:
            reward[bumped, column] = rules.bump_reward
    for cells, payoff in layout.exits.values():
        if payoff is not None and rules.exit_action:
            reward[numbers[cells], -1] = payoff
        elif payoff is not None:
            reward[np.isin(landing, numbers[cells])] = payoff
    for cells, target, payoff in layout.jumps:
        landing[cells[is_state]], reward[cells[is_state]] = numbers[target], payoff

    available = np.column_stack([~ends] * len(moves) + [ends & rules.exit_action])
    state, action = np.nonzero(available)
    veers, chances = [0], [1.0]
    if rules.slip:
        veers, chances = [0, -1, 1], [1 - rules.slip, rules.slip / 2, rules.slip / 2]
    made = np.add.outer(np.arange(len(moves)), veers) % len(moves)
    made = np.vstack([made, np.full(len(veers), len(moves))])
    taken = made[action] + (state * landing.shape[1])[:, None]
    if not rules.exit_action:
        return Pairs(state, action, landing.take(taken), chances, reward.take(taken))
    leaves = action[:, None] == len(moves)
    probability = np.where(leaves, np.equal(veers, 0), chances)
    return Pairs(state, action, landing.take(taken), probability, reward.take(taken), leaves)


def _walk(numbers: Integers, down: int, right: int, rules: Rules) -> tuple[Integers, Flags]:
    """Where a move leads from each state, and whether it ran into a wall or the edge."""
    padded = np.pad(numbers, 1, constant_values=WALL)
    cells, width = padded.ravel(), padded.shape[1]
    here = np.flatnonzero(cells >= 0)
    rise, lift = np.int64(-down), np.zeros(1, np.int64)
    if rules.wind:
        lift = np.array([min(max(push, -len(padded)), len(padded)) for push in rules.wind])
        lift = lift[here % width - 1]
        # A move against the wind cancels one cell of it, even with a wall or the edge ahead.
        against = lift * rise < 0
        rise, lift = rise * ~against, lift + rise * against
    there = here - rise * width + right
    bumped = cells[there] == WALL
    if down and right and not rules.cut_corners:
        bumped |= (cells[here + right] == WALL) | (cells[there - right] == WALL)
    here = np.where(bumped, here, there)
    for blown in range(np.abs(lift).max()):
        there = here - width * np.sign(lift) * (np.abs(lift) > blown)
        here = np.where(cells[there] == WALL, here, there)
    return cells[here], bumped


def _with_falls(pairs: Pairs, start: Floats, cliff_reward: float) -> Pairs:
    """Turn each pair's chance of a fall into an outcome for each start."""
    landing, restarts = np.asarray(pairs.next_state), np.flatnonzero(start)
    falls, shape = landing == CLIFF, (len(landing), len(restarts))
    falling = np.where(falls, pairs.probability, 0).sum(axis=1)
    return pairs._replace(
        next_state=np.hstack([np.where(falls, 0, landing), np.broadcast_to(restarts, shape)]),
        probability=np.hstack(
            [np.where(falls, 0, pairs.probability), np.outer(falling, start[restarts])]
        ),
        reward=np.hstack([np.asarray(pairs.reward), np.full(shape, cliff_reward)]),
    )
