"""Layouts: text in which % is a wall, . food, o a capsule, P Pac-Man and G a ghost."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Integers
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, is_on_disk
from bellmark.model.function_errors import brief
from bellmark.model.names import did_you_mean, listing
from bellmark.worlds.maps import Page, TextMap, read_page

LAYOUTS = "tiny", "small", "school", "medium", "large", "arcade"
# Tables hold the distance between any two cells, and a turn has an outcome for all ghosts' moves.
MOST_CELLS, MOST_GHOSTS = 1600, 8

UP, RIGHT, DOWN, LEFT, STAY = ACTIONS = range(5)
SHIFTS = (-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)

_GHOSTS = "G1234"
_LEGEND = {
    "%": "for a wall",
    ".": "for food",
    "o": "for a capsule",
    "P": "for Pac-Man",
    _GHOSTS: "for a ghost",
    " ": "for nothing",
}


class Layout(NamedTuple):
    """A cell is a number. They count the squares that are not walls, row by row."""

    drawn: TextMap
    walls: Flags
    # For each cell: its (row, column), and where each action leads, or -1 into a wall.
    places: Integers
    neighbours: Integers
    pacman: int
    ghosts: list[int]
    # For each cell.
    food: Flags
    capsules: Flags

    @property
    def name(self) -> str:
        return self.drawn.name

    def require_reachable(self, reachable: Flags) -> None:
        stranded = np.zeros_like(self.walls)
        stranded[~self.walls] = self.food & ~reachable
        if stranded.any():
            raise self.drawn.error(
                stranded, "Pac-Man cannot reach this food. Open a way to it, or remove it."
            )


def read_layout(source: PathLike) -> Layout:
    """From the name of one of `LAYOUTS`, a file's path, or the text itself."""
    drawn = _read(source)
    walls, starts = drawn.where("%"), drawn.require("P", "Pac-Man")
    food, ghosts = drawn.require(".", "food"), drawn.where(_GHOSTS)
    for cells, most, sentence in (
        (starts, 1, "this is a second Pac-Man. Keep one 'P'."),
        (ghosts, MOST_GHOSTS, f"this is one ghost too many. The most is {MOST_GHOSTS}."),
        (~walls, MOST_CELLS, f"the layout passes {MOST_CELLS:,} free cells, which is the most."),
    ):
        if (surplus := cells & (cells.cumsum().reshape(cells.shape) > most)).any():
            raise drawn.error(surplus, sentence)
    places = np.argwhere(~walls)
    numbers = np.full(walls.shape, -1)
    numbers[~walls] = np.arange(len(places))
    # A gap in the border is a tunnel to a gap opposite.
    rows, columns = ((places[:, None] + SHIFTS) % walls.shape).transpose(2, 0, 1)
    return Layout(
        drawn,
        walls,
        places,
        numbers[rows, columns],
        int(numbers[starts][0]),
        numbers[ghosts].tolist(),
        food[~walls],
        drawn.where("o")[~walls],
    )


def _read(source: PathLike) -> TextMap:
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"The layout is {brief(source)}. Give a name, a file, or its rows as one string."
        )
    if isinstance(source, str) and source.isidentifier() and not is_on_disk(source):
        if source.lower() not in LAYOUTS:
            raise ModelError(
                f"{source!r} is neither a file nor a layout.{did_you_mean(source, LAYOUTS)} "
                f"The layouts are {listing(LAYOUTS)}."
            )
        page = read_page(Path(__file__).with_name("layouts") / f"{source.lower()}.lay")
        return page._replace(name=f"The layout {source.lower()!r}").as_map(_LEGEND)
    return _with_open_ends(read_page(source, _LEGEND)).as_map(_LEGEND)


def _with_open_ends(page: Page) -> Page:
    """Editors drop blanks at the end of a line, so a row that begins with one gets them back."""
    width = len(page.lines[0].text)
    lines = [
        line._replace(text=line.text.ljust(width)) if line.text.startswith(" ") else line
        for line in page.lines
    ]
    return page._replace(lines=lines)
