"""Drive a car round a track."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from bellmark.model.functions import from_function
from bellmark.model.mdp import MDP
from bellmark.worlds.assembly import require_room
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import Chance, Flag, Map
from bellmark.worlds.tracks import HAIRPIN, Track, read_track

PUSHES = list(product((-1, 0, 1), repeat=2))
FINISH, CRASH = "finish", "crash"


@world("--total")
def racetrack(
    track: Map | None = None, *, error: Chance | None = None, gusts: Flag | None = None
) -> MDP:
    """Reach the finish in the fewest moves, in a car that is slow to turn.

    In a track, @ or # is a wall, . or a space is road, s is a start and f the finish. A state is
    (x, y, vx, vy), with x the column and y the row, or "finish". An action (ax, ay) adds -1, 0 or 1
    to each velocity; then the car moves, at cost 1. If it crosses a wall or the edge before the
    finish, it restarts at rest on any start. Labels: goal, end.

    Parameters:
        track: The text of a track, or its file: plain, or zmdp's .racetrack. By default, a hairpin.
        error: The chance that an action does nothing. By default, the file's, or else 0.1.
        gusts: Whether an error adds a push in one of 8 directions instead. By default, the file's.
    """
    course = read_track(HAIRPIN if track is None else track)
    error = course.error if error is None else error
    gusts = course.gusts if gusts is None else gusts
    effects = {push: _effects(push, error, gusts) for push in PUSHES}
    starts = [(x, y, 0, 0) for y, x in np.argwhere(course.starts).tolist()]
    most_outcomes = len(PUSHES) * (len(effects[1, 1]) + len(starts))
    require_room(
        _most_states(course, 1 + gusts) * most_outcomes, course.name, "Use a smaller track"
    )
    road = {(x, y) for y, x in np.argwhere(~course.walls & ~course.finishes).tolist()}
    finish = {(x, y) for y, x in np.argwhere(course.finishes).tolist()}

    @cache
    def move(x: int, y: int, vx: int, vy: int) -> Any:
        for across, down in _crossed(vx, vy):
            if (cell := (x + across, y + down)) not in road:
                return FINISH if cell in finish else CRASH
        return x + vx, y + vy, vx, vy

    def outcomes(state: Any) -> Iterator[tuple[Any, Any, float, float]]:
        if state == FINISH:
            return
        x, y, vx, vy = state
        for push, results in effects.items():
            crash = 0.0
            for (ax, ay), chance in results.items():
                if (after := move(x, y, vx + ax, vy + ay)) is CRASH:
                    crash += chance
                else:
                    yield push, after, chance, 1.0
            if crash:
                for start in starts:
                    yield push, start, crash / len(starts), 1.0

    mdp = from_function(outcomes, dict.fromkeys(starts, 1 / len(starts)), minimize=True)
    # An error of 1, or a wall across the road, leaves the finish out of reach.
    goal = [FINISH] if FINISH in mdp.states else []
    return mdp.with_labels({"goal": goal, "end": goal})


def _effects(push: tuple[int, ...], error: float, gusts: bool) -> dict[tuple[int, ...], float]:
    """The chance of each change in velocity."""
    blown = [(push[0] + gust[0], push[1] + gust[1]) for gust in PUSHES if any(gust)]
    slips = blown if gusts else [(0, 0)]
    chances = defaultdict(float, {push: 1 - error})
    for slip in slips:
        chances[slip] += error / len(slips)
    return {change: chance for change, chance in chances.items() if chance}


@cache
def _crossed(vx: int, vy: int) -> list[tuple[int, int]]:
    """The cells whose interior a move from the centre of (0, 0) crosses, in order."""
    cells, across, down = [], 0, 0
    while across < abs(vx) or down < abs(vy):
        # Which border comes first. Through a corner it is both, and neither side cell is entered.
        lead = (2 * across + 1) * abs(vy) - (2 * down + 1) * abs(vx)
        across, down = across + (lead <= 0), down + (lead >= 0)
        cells.append((across if vx > 0 else -across, down if vy > 0 else -down))
    return cells


def _most_states(track: Track, acceleration: int) -> int:
    """A bound: to reach the speed v takes a run of more than v * v / (2 * acceleration) cells."""

    def velocities(size: int) -> Any:
        fastest = np.sqrt(2 * acceleration * np.arange(size)).astype(np.int64)
        return fastest + 1 + fastest[::-1]

    height, width = track.walls.shape
    return int(velocities(height) @ ~track.walls @ velocities(width))
