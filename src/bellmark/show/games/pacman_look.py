"""What the terminal and the GIF share: colours, the lines of the walls, and the captions."""

import numpy as np

from bellmark.arrays import Flags
from bellmark.worlds.pac_man.game import GhostSeen
from bellmark.worlds.pac_man.match import Frame
from bellmark.worlds.pac_man.rules import LOST, PLAYING

WALL, FOOD, PACMAN, FRIGHTENED, WHITE = "#3050ff", "#ffc8a0", "#ffe000", "#5070ff", "#ffffff"
GHOSTS = "#ff3030", "#ff9ce0", "#30e0f0", "#ffa030"
# For its last turns, a fright flashes.
_WARNING = 8


def ghost_colour(number: int, ghost: GhostSeen) -> str:
    if ghost.timer > 0:
        return WHITE if ghost.timer <= _WARNING and ghost.timer % 2 else FRIGHTENED
    return GHOSTS[number % len(GHOSTS)]


def wall_links(walls: Flags) -> tuple[Flags, Flags]:
    """Whether a line joins each square to the one on its right, and to the one below.

    A thick wall is drawn as its outline.
    """

    def across(grid: Flags) -> Flags:
        padded = np.pad(grid, 1)
        pairs = padded[:, 1:-1] & padded[:, 2:]
        links: Flags = pairs[1:-1] & ~(pairs[:-2] & pairs[2:])
        return links

    return across(walls), across(walls.T).T


def banner(frame: Frame) -> str:
    if frame.status == PLAYING:
        return "" if frame.turn else "Ready!"
    if frame.status == LOST:
        return "Game over" if frame.is_last else "Caught!"
    return "You win!" if frame.is_last else "Cleared!"


def outcome(frame: Frame) -> str:
    """A sentence on a game that has come this far."""
    verb = "Stopped in" if not frame.is_last else "Lost in" if frame.status == LOST else "Won"
    return f"{verb} round {frame.round} of {frame.rounds}, with a score of {frame.score:,}."
