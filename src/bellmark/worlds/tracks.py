"""Racetracks as text: a plain map, or zmdp's .racetrack with its settings above the map."""

import contextlib
from typing import NamedTuple

from bellmark.arrays import Flags
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.worlds.maps import Line, Page, read_page

WALLS, STARTS, FINISHES = "@#", "sS", "fFgG"
LEGEND = {WALLS: "wall", ". ": "road", STARTS: "start", FINISHES: "finish"}
# The first three are for zmdp's solver, and say nothing of the track.
SETTINGS = "discount", "useMaxCost", "maxCost", "errorProbability", "useErrorIsWind"

HAIRPIN = """
@@@@@@@@@@@@@@@@@@@@@@@@
@@@@@@...........@@@@@@@
@@@@................@@@@
@@@..................@@@
@@......@@@@@@@.......@@
@@.....@@@@@@@@@@.....@@
@.....@@@@@@@@@@@@....@@
@.....@@@@@@@@@@@.....@@
@....@@@@@@ff.........@@
@....@@@@@@ff........@@@
@....@@@@@@ff......@@@@@
@ssss@@@@@@@@@@@@@@@@@@@
@@@@@@@@@@@@@@@@@@@@@@@@
"""


class Track(NamedTuple):
    name: str
    walls: Flags
    starts: Flags
    finishes: Flags
    error: float
    gusts: bool


def read_track(source: PathLike) -> Track:
    page = read_page(source, LEGEND)
    header, body = page.split(lambda text: text.startswith("---"), SETTINGS)
    drawn = body.as_map(LEGEND)
    error, gusts = header.get("errorProbability"), header.get("useErrorIsWind")
    if gusts and gusts.text not in ("0", "1"):
        raise ModelError(f"{page.at(gusts)}: useErrorIsWind is {gusts.text!r}. Give 0 or 1.")
    return Track(
        drawn.name,
        drawn.where(WALLS),
        drawn.require(STARTS, "start"),
        drawn.require(FINISHES, "finish"),
        _probability(page, error) if error else 0.1,
        gusts is not None and gusts.text == "1",
    )


def _probability(page: Page, line: Line) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (chance := float(line.text)) <= 1:
            return chance
    raise ModelError(
        f"{page.at(line)}: errorProbability is {line.text!r}. Give a number from 0 to 1, as in 0.1."
    )
