"""Pac-Man in a terminal, two columns to a square."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from rich.text import Text

from bellmark.show.games import pacman_look as look
from bellmark.show.text import aligned
from bellmark.worlds.pac_man.game import Game
from bellmark.worlds.pac_man.match import Frame
from bellmark.worlds.pac_man.rules import LOST
lazy from bellmark.worlds.pac_man.players import Record

# By the links up (1), right (2), down (4) and left (8).
_WALLS = "□╵╶╰╷│╭├╴╯─┴╮┤┬┼"
# By heading.
_MOUTHS = "ᗢᗧᗣᗤ"
_TO_ASCII = str.maketrans(_WALLS + _MOUTHS + "●•·ᗝ✖♥", "+|-+||++-+-+++++V<^>Oo.Mx*")

Square = tuple[str, str]


def picture(frame: Frame, hint: str, size: tuple[int, int], ascii_only: bool = False) -> Text:
    """A layout that does not fit in (columns, lines) scrolls with Pac-Man."""
    squares, scene = [[*row] for row in _walls(frame.game)], frame.game.scene(frame.state)
    marks = dict.fromkeys(scene.food, ("·", look.FOOD))
    marks |= dict.fromkeys(scene.capsules, ("•", f"bold {look.WHITE}"))
    for number, ghost in enumerate(scene.ghosts):
        marks[ghost.place] = '"' if ghost.timer < 0 else "ᗝ", look.ghost_colour(number, ghost)
    mouth = "●" if frame.turn % 2 else _MOUTHS[frame.heading]
    marks[scene.pacman] = "✖" if frame.status == LOST else mouth, f"bold {look.PACMAN}"
    for (row, column), (mark, style) in marks.items():
        squares[row][column] = f"{mark} ", style

    text = Text(no_wrap=True, overflow="crop", style="white on black")
    text.append(f"Score {frame.score:<6}  Round {frame.round}/{frame.rounds}  ", "bold")
    text.append(f"{'♥' * frame.lives}\n", look.GHOSTS[0])
    for line in squares[_window(scene.pacman[0], len(squares), size[1] - 2)]:
        text.append_tokens(line[_window(scene.pacman[1], len(line), size[0] // 2)]).append("\n")
    text.append(banner := look.banner(frame), f"bold {look.PACMAN}")
    text.append("  " * bool(banner) + hint, "dim")
    if ascii_only:
        text.plain = text.plain.translate(_TO_ASCII)
    return text


def _window(centre: int, length: int, room: int) -> slice:
    first = max(0, min(centre - room // 2, length - room))
    return slice(first, first + max(room, 1))


@lru_cache(maxsize=1)
def _walls(game: Game) -> list[list[Square]]:
    walls = game.layout.walls
    right, down = look.wall_links(walls)
    links = np.roll(down, 1, 0) + 2 * right + 4 * down + 8 * np.roll(right, 1, 1)
    marks = np.array([*_WALLS])[links] + np.where(right, "─", " ")
    # Inside a thick wall there is no line either.
    is_inside = (links == 0) & np.roll(walls, 1, 1) & np.roll(walls, -1, 1)
    rows = np.where(walls & ~is_inside, marks, "  ").tolist()
    return [[(mark, look.WALL) for mark in row] for row in rows]


def scoreboard(records: Iterable[tuple[float, str, Record]]) -> Iterator[str]:
    """A row for each chance to chase, player and record."""
    rows = [["chase", "player", "wins", "from", "to", "score", "from", "to"]]
    for chase, name, (win_rate, score) in records:
        figures = [f"{rate:.1%}" for rate in win_rate] + [f"{points:,.0f}" for points in score]
        rows.append([f"{chase:g}", name, *figures])
    return aligned(rows, 2)
