"""Gridworlds from text maps."""

from collections.abc import Mapping

import numpy as np

from bellmark.arrays import Flags
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP
from bellmark.worlds.catalogue import world
from bellmark.worlds.grid import Layout, Rules, build_grid, only_cell
from bellmark.worlds.maps import TextMap, read_page
from bellmark.worlds.parameters import Amount, Cell, Chance, Flag, Map, Moves, Payoffs, Size, Wind

LEGEND = {"#": "wall", ". ": "free", "S": "start", "G": "goal", "C": "cliff"}
ROOMS = """
S...#....
.##.#.##.
.#.....#.
.#.###.#.
...CCC..G
"""


@world("--total", "slip=0.1")
def gridworld(
    map: Map | None = None,
    *,
    moves: Moves = 4,
    slip: Chance = 0.0,
    wind: Wind | None = None,
    step_reward: Amount = -1.0,
    bump_reward: Amount | None = None,
    cliff_reward: Amount = -100.0,
    exits: Payoffs | None = None,
    exit_action: Flag = False,
    jumps: Payoffs | None = None,
    diagonal: Size = 1.0,
    cut_corners: Flag = False,
    start: Cell | None = None,
    goal: Cell | None = None,
) -> MDP:
    """A grid from your own text map, with slip, wind, cliffs and exits.

    In a map, # is a wall, . or a space is free, S is a start, G a goal and C a cliff. A state is
    (row, column), from (0, 0) at the top left. A move into a wall or the edge stays put. Labels:
    goal, each exit's symbol, and end for all of these.

    Parameters:
        map: The text of a map, or its file. By default, a small one.
        moves: 4, or 8 with the diagonals.
        slip: The chance that a move veers, to either of the two moves next to it.
        wind: For each column, how many cells a move from it is pushed up; negative for down.
        step_reward: What a move pays, unless it earns one of the rewards below.
        bump_reward: What a move into a wall or the edge pays. By default, step_reward.
        cliff_reward: What a fall from a cliff pays. It leads back to a start.
        exits: More symbols that end the episode, each with its reward, as in G:1,X:-1.
        exit_action: Whether an exit pays for a last action, "exit", rather than on entry.
        jumps: Capital letters, each with its reward, as in A:10. Any action at A leads to a.
        diagonal: How many steps' reward a diagonal move pays.
        cut_corners: Whether a diagonal move may pass the corner of a wall.
        start: A cell in place of the map's S. With neither, any cell that is no exit.
        goal: A cell in place of the map's G.
    """
    exits, jumps = exits or {}, jumps or {}
    legend = _legend(exits, jumps)
    page = read_page(ROOMS if map is None else map, legend)
    if page.lines[0].text.lower().startswith("type "):
        raise ModelError(f"{page.name} is a Moving AI map. Use the world moving_ai for it.")
    drawn = page.as_map(legend, "Give any other symbol a reward in exits or jumps.")
    if wind is not None and len(wind) != drawn.width:
        raise ModelError(
            f"{drawn.name} has {drawn.width} columns, but the wind is given for {len(wind)}. "
            "Give a number for each."
        )
    rules = Rules(
        step_reward=step_reward,
        moves=moves,
        slip=slip,
        wind=wind or (),
        diagonal=diagonal,
        cut_corners=cut_corners,
        bump_reward=bump_reward,
        cliff_reward=cliff_reward,
        exit_action=exit_action,
    )
    return build_grid(_layout(drawn, exits, jumps, start, goal), rules)


def _legend(exits: Mapping[str, float], jumps: Mapping[str, float]) -> dict[str, str]:
    legend = dict(LEGEND)
    for symbol in jumps:
        if not symbol.isupper():
            raise ModelError(f"gridworld: the jump {symbol!r} must be a capital letter.")
    added = [(symbol, "exit") for symbol in exits if symbol != "G"]
    added += [(symbol, "jump") for symbol in jumps] + [(s.lower(), "landing") for s in jumps]
    for symbol, meaning in added:
        if taken := [other for symbols, other in legend.items() if symbol in symbols]:
            raise ModelError(
                f"gridworld: the {meaning} {symbol!r} already means {taken[0]!r}. "
                "Use another symbol."
            )
        legend[symbol] = meaning
    return legend


def _layout(
    drawn: TextMap,
    exits: Mapping[str, float],
    jumps: Mapping[str, float],
    start: tuple[int, int] | None,
    goal: tuple[int, int] | None,
) -> Layout:
    walls, cliffs = drawn.where("#"), drawn.where("C")
    if (walls | cliffs).all():
        raise ModelError(f"{drawn.name} has no free cell. Mark one with '.'.")
    others = [symbol for symbol in exits if symbol != "G"]

    def marked(symbol: str, cell: tuple[int, int] | None, what: str) -> Flags:
        if cell is None:
            return drawn.where(symbol)
        taken = drawn.where("".join([*others, *jumps])) if symbol == "G" else False
        return only_cell(cell, walls | cliffs | taken, what, drawn.name)

    starts, goals = marked("S", start, "start"), marked("G", goal, "goal")
    if cliffs.any() and not starts.any():
        raise drawn.error(cliffs, "a fall from this cliff leads to the start. Mark one with 'S'.")
    ends: dict[str, tuple[Flags, float | None]] = {}
    if goals.any() or "G" in exits:
        ends["goal"] = goals if goals.any() else drawn.require("G", "goal"), exits.get("G")
    ends |= {symbol: (drawn.require(symbol, "exit"), exits[symbol]) for symbol in others}
    leaps = []
    for symbol, reward in jumps.items():
        source, target = drawn.require(symbol, "jump"), drawn.require(symbol.lower(), "landing")
        if target.sum() > 1:
            target.flat[np.argmax(target)] = False
            raise drawn.error(target, f"the jump {symbol!r} has a second landing. Keep one.")
        leaps.append((source, target, reward))
    return Layout(drawn.name, walls, starts if starts.any() else None, ends, cliffs, leaps)
