"""Where an opponent errs, how often play comes there, and how each error is punished."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats, Integers
from bellmark.worlds.tic_tac_toe.players import Opponent, chances_of, first_of, urgency
from bellmark.worlds.tic_tac_toe.response import best_moves
from bellmark.worlds.tic_tac_toe.tree import game_tree, other

RESULTS = {1: "win", 0: "draw", -1: "loss"}


class Flaw(NamedTuple):
    board: str
    # The opponent's move there, how often it makes it, and what it should play.
    move: int
    chance: float
    better: tuple[int, ...]
    # What it had with perfect play, and what it is left with: "win", "draw" or "loss".
    had: str
    left: str
    # The share of games that come to this board.
    reached: float
    # Both sides' moves: from the empty board to this one, and from the error to the game's end.
    approach: tuple[int, ...]
    punishment: tuple[int, ...]


def flaws(opponent: Opponent, side: str = "x", *, player: Opponent | None = None) -> list[Flaw]:
    """Each move that the opponent can be brought to make and that worsens its result.

    `reached` is for `player` on this side: by default, the best response. The flaws that happen
    most often come first, and then those that are easiest to bring about.
    """
    replies = chances_of(opponent, other(side))
    if player is None:
        mine = first_of(best_moves(replies, side, safe=False)).astype(np.float64)
    else:
        mine = chances_of(player, side)
    return flaws_of(replies, mine, side, replies)


def flaws_of(replies: Floats, mine: Floats, side: str, errors: Floats) -> list[Flaw]:
    """The flaws among the moves that have a weight in `errors`."""
    tree = game_tree()
    turns, sound = tree.to_move(side)[:, None], tree.sound
    reached = tree.reach(replies + mine * turns)
    # An approach follows the player where it can, and otherwise keeps to moves that risk nothing.
    steering = np.where(mine > 0, 1, np.where(tree.allowed(safe=True), 1e-9, 1e-45))
    ease, previous = _likeliest_lines(replies + steering * tree.legal * turns)
    # The loser does what is urgent, and the winner takes a win when it has one.
    stubborn = tree.best_moves(4 * tree.worth[tree.after] + urgency()).argmax(axis=1)

    def approach(position: int) -> Iterator[int]:
        if position:
            before, cell = divmod(int(previous[position]), 9)
            yield from (*approach(before), cell)

    def punishment(position: int) -> Iterator[int]:
        while not tree.over[position]:
            yield int(stubborn[position])
            position = tree.after[position, stubborn[position]]

    positions, cells = np.nonzero((errors > 0) & ~sound & (ease > 0)[:, None])
    chances = replies[positions, cells]
    order = np.lexsort((-ease[positions] * chances, -reached[positions] * chances))
    return [
        Flaw(
            tree.boards[position],
            cell,
            float(replies[position, cell]),
            tuple(np.flatnonzero(sound[position]).tolist()),
            RESULTS[-int(tree.worth[position])],
            RESULTS[int(tree.worth[tree.after[position, cell]])],
            float(reached[position]),
            tuple(approach(position)),
            tuple(punishment(tree.after[position, cell])),
        )
        for position, cell in zip(positions[order].tolist(), cells[order].tolist(), strict=True)
    ]


def _likeliest_lines(weights: Floats) -> tuple[Floats, Integers]:
    """The greatest product of weights on a line to each position, and that line's last move."""
    tree = game_tree()
    ease, previous = np.zeros(len(weights)), np.zeros(len(weights), np.int64)
    ease[0] = 1
    for level in tree.levels:
        products, arrivals = (ease[level, None] * weights[level]).ravel(), tree.after[level].ravel()
        np.maximum.at(ease, arrivals, products)
        attaining = np.flatnonzero((products == ease[arrivals]) & (products > 0))
        previous[arrivals[attaining]] = 9 * level.start + attaining
    return ease, previous
