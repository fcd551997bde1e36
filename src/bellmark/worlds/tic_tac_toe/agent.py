"""An agent that fits a model of its opponent's moves, and answers that model as well as can be."""

from collections.abc import Mapping, Sequence

import numpy as np

from bellmark.arrays import Flags, Floats
from bellmark.errors import ModelError
from bellmark.worlds.tic_tac_toe.blunders import Flaw, flaws_of
from bellmark.worlds.tic_tac_toe.players import Choice, Player, ask, urgency
from bellmark.worlds.tic_tac_toe.response import best_moves
from bellmark.worlds.tic_tac_toe.tree import SIDES, SYMMETRIES, game_tree, images, other


class Agent:
    """A player that adapts to one opponent, from game to game. `bm.save` stores it.

    With `safe` it can never lose, and sets whichever traps this opponent is likeliest to fall for.
    `seen` is {board: {move: times}}, for what the opponent has done so far.
    """

    def __init__(
        self, *, safe: bool = True, seen: Mapping[str, Mapping[int, int]] | None = None
    ) -> None:
        tree = game_tree()
        self.safe, self.counts = bool(safe), np.zeros(tree.legal.shape)
        self._answers: dict[str, Player] = {}
        for board, moves in (seen or {}).items():
            for move, times in moves.items():
                if not (isinstance(times, int) and times >= 0):
                    raise ModelError(f"The board {board!r} has the count {times!r}. Give one >= 0.")
                self.counts[self._legal(tree.position(board), move)] += times

    def __call__(self, board: str) -> Choice:
        """The best move, or equal chances of several."""
        tree = game_tree()
        return self._answer(SIDES[tree.mover[tree.position(board)]])(board)

    def observe(self, moves: Sequence[int], side: str) -> None:
        """Learn from a game: both sides' moves in order, and the side that this agent took."""
        tree, position, replies = game_tree(), 0, []
        theirs = tree.to_move(other(side))
        for move in moves:
            played = self._legal(position, move)
            replies += [played] * int(theirs[position])
            position = tree.after[played]
        for played in replies:
            self.counts[played] += 1
        self._answers.clear()

    def joined(self, other: Agent) -> Agent:
        """An agent like this one that has seen what both have."""
        both = Agent(safe=self.safe)
        both.counts = self.counts + other.counts
        return both

    @property
    def seen(self) -> dict[str, dict[int, int]]:
        boards = game_tree().boards
        return {
            boards[at]: {cell: int(times) for cell, times in enumerate(self.counts[at]) if times}
            for at in np.flatnonzero(self.counts.any(axis=1))
        }

    @property
    def opponent(self) -> Player:
        """The fitted model. Each level of evidence counts as one sighting for the next.

        The levels are: how often the opponent errs at all, its moves on the board's rotations and
        reflections, and its moves on the board itself.
        """
        counts = self.counts
        alike = np.zeros_like(counts)
        for order, image in zip(SYMMETRIES, images(), strict=True):
            alike[:, order] += counts[image]
        # A symmetric board is its own image several times over.
        repeats = (images() == np.arange(len(counts))).sum(axis=0)[:, None]
        return Player(counts + Player(alike / repeats + self._by_error_rate()).chances)

    def flaws(self, side: str = "x") -> list[Flaw]:
        """The errors that the opponent has been seen to make, when this agent took this side."""
        theirs = game_tree().to_move(other(side))[:, None]
        replies = self.opponent.chances * theirs
        return flaws_of(replies, self._answer(side).chances, side, self.counts * theirs)

    def _by_error_rate(self) -> Floats:
        tree = game_tree()
        sound = tree.sound
        unsound = tree.legal & ~sound
        can_err, is_plain = unsound.any(axis=1), urgency().any(axis=1)
        rate = np.zeros((len(sound), 1))
        # To overlook three in a row is rarer than to overlook a fork, so each has its own rate.
        for kind, guess in (can_err & is_plain, 0.1), (can_err & ~is_plain, 0.5):
            seen = self.counts[kind]
            rate[kind] = (seen[unsound[kind]].sum() + guess) / (seen.sum() + 1)
        # Then the boards with the most ways to go wrong are those where it is likeliest.
        return Player((1 - rate) * sound + rate * unsound).chances

    def _answer(self, side: str) -> Player:
        if side not in self._answers:
            theirs: Flags = game_tree().to_move(other(side))[:, None]
            self._answers[side] = Player(
                best_moves(self.opponent.chances * theirs, side, self.safe)
            )
        return self._answers[side]

    @staticmethod
    def _legal(position: int, move: int) -> tuple[int, int]:
        tree = game_tree()
        if tree.over[position]:
            raise ModelError(f"The game is over at {tree.boards[position]!r}, before move {move}.")
        (cell,) = ask(lambda _: move, tree.boards[position])
        return position, cell

    def __repr__(self) -> str:
        return f"<Agent: {'safe' if self.safe else 'bold'}, {self.counts.sum():,.0f} moves seen>"
