"""The rules, as arrays over every position that can arise.

A board is nine characters from x, o and ".", row by row. A position is a board's number.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Flags, Floats, Integers, frozen
from bellmark.errors import ModelError

EMPTY, SIDES = "." * 9, ("x", "o")
_GRID = np.arange(9).reshape(3, 3)
LINES = [*_GRID.tolist(), *_GRID.T.tolist(), [0, 4, 8], [2, 4, 6]]
SYMMETRIES = [np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)]


class Tree(NamedTuple):
    boards: list[str]
    positions: dict[str, int]
    # The positions with 0, 1, ... 9 marks.
    levels: list[slice]
    # For each position and cell: whether it may be played, and where that leads (0 if not).
    legal: Flags
    after: NDArray[np.int64]
    # Each board's nine characters.
    marks: NDArray[np.str_]
    # For each position. `mover` is 0 for x and 1 for o.
    mover: Integers
    over: Flags
    # For the side that has just moved: 1 if it has won, and what it gets with perfect play.
    won: Floats
    worth: Floats

    def position(self, board: Any) -> int:
        if not isinstance(board, str) or board not in self.positions:
            raise ModelError(
                f"{board!r} is not a board that can arise. Give nine of x, o and '.', row by row; "
                "x moves first."
            )
        return self.positions[board]

    def to_move(self, side: str) -> Flags:
        turns: Flags = (self.mover != SIDES.index(other(side))) & ~self.over
        return turns

    def result(self, side: str) -> Floats:
        """1 where the side has won, -1 where it has lost, and otherwise 0."""
        return 0 + np.where(self.mover == SIDES.index(side), -self.won, self.won)

    def best_moves(self, scores: Floats) -> Flags:
        """The legal moves of the highest score, given one for each position and cell."""
        scores = np.where(self.legal, scores, -np.inf)
        best: Flags = self.legal & (scores == scores.max(axis=1, keepdims=True))
        return best

    @property
    def sound(self) -> Flags:
        """The moves that give nothing away against perfect play."""
        return self.best_moves(self.worth[self.after])

    def allowed(self, safe: bool) -> Flags:
        """With `safe`, no move after which the other side can force a win, if there is another."""
        return self.best_moves(np.minimum(self.worth[self.after], 0)) if safe else self.legal

    def reach(self, chances: Floats) -> Floats:
        """How often a game passes each position, given the chance of each move from each."""
        reached = np.zeros(len(self.boards))
        reached[0] = 1
        for level in self.levels:
            np.add.at(reached, self.after[level], reached[level, None] * chances[level])
        return reached


def other(side: str) -> str:
    if not isinstance(side, str) or side not in SIDES:
        raise ModelError(f"side is {side!r}. Give 'x', which moves first, or 'o'.")
    return SIDES[side == "x"]


def three_in_a_row(board: str) -> list[int]:
    """Its cells, or none."""
    return next(([a, b, c] for a, b, c in LINES if "." != board[a] == board[b] == board[c]), [])


@cache
def game_tree() -> Tree:
    boards, positions, rows, won = [EMPTY], {EMPTY: 0}, [], []
    for board in boards:
        won.append(bool(three_in_a_row(board)))
        mark, row = SIDES[board.count(".") % 2 == 0], [0] * 9
        for cell in range(0 if won[-1] else 9):
            if board[cell] == ".":
                played = board[:cell] + mark + board[cell + 1 :]
                row[cell] = positions.setdefault(played, len(boards))
                if row[cell] == len(boards):
                    boards.append(played)
        rows.append(row)
    after, marks = np.array(rows, np.int64), np.array(boards).view("U1").reshape(-1, 9)
    filled = (marks != ".").sum(axis=1)
    legal, worth = after > 0, np.array(won, np.float64)
    over = ~legal.any(axis=1)
    levels = [slice(*np.searchsorted(filled, [count, count + 1])) for count in range(10)]
    for level in reversed(levels):
        reply = np.where(legal[level], worth[after[level]], -1).max(axis=1)
        worth[level] = np.where(over[level], worth[level], 0 - reply)
    arrays: tuple[Any, ...] = (
        legal,
        after,
        marks,
        filled % 2,
        over,
        np.array(won, np.float64),
        worth,
    )
    return Tree(boards, positions, levels, *map(frozen, arrays))


@cache
def images() -> Integers:
    """For each symmetry and position, the position whose cell i is this one's `symmetry[i]`."""
    tree = game_tree()
    turned = [tree.marks[:, order].copy().view("U9").ravel().tolist() for order in SYMMETRIES]
    return frozen(np.array([[tree.positions[board] for board in boards] for boards in turned]))


def picture(board: str) -> str:
    """Three lines, with each free cell's number."""
    cells = [str(cell) if mark == "." else mark.upper() for cell, mark in enumerate(board)]
    return "\n".join("  " + " ".join(cells[start : start + 3]) for start in (0, 3, 6))
