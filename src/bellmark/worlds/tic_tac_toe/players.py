"""Players: the named ones, a user's function, and the table of chances that each comes to."""

from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from bellmark.arrays import Flags, Floats, frozen
from bellmark.errors import ModelError
from bellmark.model.function_errors import brief, raised
from bellmark.model.mdp import SUM_TOLERANCE
from bellmark.model.names import did_you_mean, listing
from bellmark.worlds.tic_tac_toe.tree import LINES, SIDES, game_tree, other, picture

Choice = int | Mapping[int, float]
# A name, a function of the board, or {board: choice}.
Opponent = str | Callable[[str], Choice] | Mapping[str, Any]

NAMES = "perfect", "careless", "random", "novice", "greedy", "corners", "mirror", "first_free"
CARELESS_SLIP = 0.1


class Player:
    """A function from a board to a move, or to {move: probability}, that is kept as a table."""

    def __init__(self, weights: Floats | Flags) -> None:
        """`weights` has a row for each position, and a column for each cell."""
        totals = weights.sum(axis=1, keepdims=True)
        self.chances: Floats = frozen(weights / np.where(totals > 0, totals, 1))

    def __call__(self, board: str) -> Choice:
        row = self.chances[game_tree().position(board)].tolist()
        moves = {cell: chance for cell, chance in enumerate(row) if chance}
        if not moves:
            raise ModelError(f"The game is over, so there is no move.\n{picture(board)}")
        return next(iter(moves)) if len(moves) == 1 else moves

    def __repr__(self) -> str:
        return f"<Player: a move on {np.count_nonzero(self.chances.any(axis=1)):,} boards>"

    def to_dict(self) -> dict[str, Choice]:
        """{board: choice}, which serves as a player too."""
        tree = game_tree()
        boards = (tree.boards[at] for at in np.flatnonzero(self.chances.any(axis=1)))
        return {board: self(board) for board in boards}

    @classmethod
    def from_dict(cls, choices: Mapping[str, Choice]) -> Player:
        tree = game_tree()
        weights = np.zeros(tree.legal.shape)
        for board in choices:
            position, moves = tree.position(board), ask(choices.get, board)
            weights[position, list(moves)] = list(moves.values())
        return cls(weights * tree.legal)


def first_of(moves: Flags) -> Flags:
    """The lowest cell among each position's moves."""
    first: Flags = moves & (moves.cumsum(axis=1) == 1)
    return first


@cache
def urgency() -> Floats:
    """For each position and cell: 2 if it wins at once, 1 if it blocks a line, and otherwise 0."""
    tree, theirs = game_tree(), _theirs()
    blocks = np.zeros_like(theirs)
    for line in LINES:
        blocks[:, line] |= theirs[:, line].sum(axis=1, keepdims=True) == 2
    return frozen(np.maximum(2 * tree.won[tree.after], blocks) * tree.legal)


@cache
def player(name: str) -> Player:
    """The named player. See `NAMES`."""
    tree, low_first = game_tree(), -np.arange(9) / 100
    if name == "careless":
        return Player(with_slips(player("perfect").chances, CARELESS_SLIP))
    # Each player takes any of the moves that it scores highest.
    scores: dict[str, Callable[[], Any]] = {
        "perfect": lambda: tree.worth[tree.after],
        "random": lambda: 0,
        "novice": urgency,
        "greedy": lambda: urgency() == 2,
        "corners": lambda: urgency() + np.array([1, 0, 1, 0, 2, 0, 1, 0, 1]) / 4 + low_first,
        "mirror": lambda: np.where(urgency() == 2, 2, _theirs()[:, ::-1]) + low_first,
        "first_free": lambda: low_first,
    }
    if name not in scores:
        raise ModelError(
            f"There is no player {name!r}.{did_you_mean(name, NAMES)} Give a function of the "
            f"board, or one of {listing(NAMES)}."
        )
    return Player(tree.best_moves(scores[name]()))


def _theirs() -> Flags:
    """The cells of the side that has just moved."""
    tree = game_tree()
    theirs: Flags = tree.marks == np.array(SIDES)[1 - tree.mover, None]
    return theirs


def with_slips(chances: Floats, slip: float) -> Floats:
    return (1 - slip) * chances + slip * player("random").chances


def is_player(given: Any) -> bool:
    is_table = isinstance(given, Mapping) and all(isinstance(board, str) for board in given)
    return isinstance(given, str) or callable(given) or is_table


def as_function(given: Opponent) -> Callable[[str], Any]:
    if not is_player(given):
        raise ModelError(
            f"A player is {brief(given)}, but must be a name, a function of the board, or "
            "{board: move}."
        )
    if isinstance(given, str):
        return player(given.strip().lower().replace("-", "_"))
    return given if callable(given) else given.get


def ask(function: Callable[[str], Any], board: str) -> dict[int, float]:
    """A function's choice as {move: probability}, once it is known to be legal."""
    try:
        choice = function(board)
    except Exception as error:
        raise _fault(function, board, raised(error)) from error
    except SystemExit as error:
        raise _fault(function, board, "tried to end the program") from error
    if choice is None and isinstance(getattr(function, "__self__", None), Mapping):
        raise _fault(
            function,
            board,
            "has no move",
            "A table needs every board that it can meet. A solved policy has only those that its "
            "opponent allows; best_response has all.",
        )
    if type(choice) is int and 0 <= choice < 9 and board[choice] == ".":
        return {choice: 1.0}
    moves = dict(choice) if isinstance(choice, Mapping) else None
    for move, chance in [(choice, 1.0)] if moves is None else moves.items():
        if not isinstance(chance, Real) or not 0 <= cast(float, chance) <= 1:
            raise _fault(
                function, board, f"gave move {brief(move)} the probability {brief(chance)}"
            )
        if not isinstance(move, Integral) or isinstance(move, bool) or not 0 <= int(move) < 9:
            raise _fault(function, board, f"played {brief(move)}, which is not a cell")
        if chance and board[move] != ".":
            raise _fault(function, board, f"played {move}, which is taken")
    if moves is None:
        return {int(choice): 1.0}
    if abs((total := sum(moves.values())) - 1) > SUM_TOLERANCE:
        raise _fault(function, board, f"gave probabilities that sum to {float(total):.10g}, not 1")
    return {int(move): float(chance / total) for move, chance in moves.items() if chance}


def _fault(function: Any, board: str, deed: str, fix: str = "") -> ModelError:
    name = getattr(function, "__name__", "")
    who = name if name.isidentifier() and name != "get" else "the player"
    free = ", ".join(str(cell) for cell in range(9) if board[cell] == ".")
    fix = fix or f"It must return a free cell ({free}), or {{cell: probability}}."
    return ModelError(f"On the board {board!r}, {who} {deed}.\n{picture(board)}\n{fix}")


def chances_of(given: Opponent, side: str, slip: float = 0.0) -> Floats:
    """The chance of each of a player's moves as this side, and 0 for the other side's.

    A function is asked only about the boards that its own play allows.
    """
    tree, function = game_tree(), as_function(given)
    turns = tree.to_move(side)
    if isinstance(function, Player):
        return with_slips(function.chances, slip) * turns[:, None]
    chances, possible = np.zeros(tree.legal.shape), np.zeros(len(turns), np.bool_)
    possible[0], theirs = True, tree.to_move(other(side))[:, None] & tree.legal
    for position, board in enumerate(tree.boards):
        if possible[position] and turns[position]:
            moves = ask(function, board)
            if (again := ask(function, board)) != moves:
                raise _fault(
                    function,
                    board,
                    f"played {listing([*moves])} and then {listing([*again])}",
                    "For an exact answer it must return its chances, as {cell: probability}. "
                    "One that can only be played is for learn_model, or --learn.",
                )
            chances[position, list(moves)] = list(moves.values())
            onward = tree.legal[position] if slip else list(moves)
            possible[tree.after[position, onward]] = True
        elif possible[position]:
            possible[tree.after[position, theirs[position]]] = True
    return with_slips(chances, slip) * (turns & possible)[:, None]
