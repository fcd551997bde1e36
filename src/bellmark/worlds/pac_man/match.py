"""A whole game: a series of rounds, with a few lives for them all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bellmark.errors import ModelError
from bellmark.learning.rates import require_count
from bellmark.worlds.pac_man.game import Game, require_game
from bellmark.worlds.pac_man.layout import RIGHT, STAY
from bellmark.worlds.pac_man.rules import LOSS_POINTS, LOST, PLAYING, WON, State

Player = Callable[[Game, State], int]

# A player that has eaten nothing for this many turns loses a life, so that every game ends.
PATIENCE = 1_000


class Frame(NamedTuple):
    game: Game
    state: State
    # Where Pac-Man faces.
    heading: int
    score: int
    # From 1, and of how many.
    round: int
    rounds: int
    lives: int
    # PLAYING, WON or LOST; and the turns since this life or round began.
    status: int
    turn: int

    @property
    def is_last(self) -> bool:
        return not self.lives or (self.status == WON and self.round == self.rounds)

    def after(self, action: int, state: State, points: float, status: int) -> Frame:
        return self._replace(
            state=state,
            heading=self.heading if action == STAY else int(action),
            score=self.score + int(points),
            lives=self.lives - (status == LOST),
            status=status,
            turn=self.turn + 1,
        )


class Match:
    """Each `Game` is a round. After a lost life all go back to their starts; food stays eaten."""

    def __init__(self, rounds: Sequence[Game], *, lives: int = 3, seed: int | None = 0) -> None:
        if not rounds or not isinstance(rounds, Sequence) or isinstance(rounds, str):
            raise ModelError("Give a list with a Game for each round.")
        self.rounds, self._hunger = [*map(require_game, rounds)], 0
        self._rng = np.random.default_rng(None if seed is None else require_count("seed", seed, 0))
        lives, first = require_count("lives", lives, 1), rounds[0]
        self.frames = [Frame(first, first.start, RIGHT, 0, 1, len(rounds), lives, PLAYING, 0)]

    @property
    def now(self) -> Frame:
        return self.frames[-1]

    def advance(self, action: int = STAY) -> None:
        """Take a turn; or, after a win or a loss, begin again."""
        now = self.now
        if now.is_last:
            raise ModelError("The game is over. Begin a new Match.")
        self.frames.append(self._turn(action) if now.status == PLAYING else self._restart())

    def play(self, player: Player) -> list[Frame]:
        """Let a function of the round and its state play to the end."""
        if not callable(player):
            raise ModelError(
                "A player is a function of a Game and a state. Give pac_man.following(policy), "
                "pac_man.Solved(), or your own."
            )
        while not (now := self.now).is_last:
            self.advance(player(now.game, now.state) if now.status == PLAYING else STAY)
        return self.frames

    def _turn(self, action: int) -> Frame:
        now = self.now
        state, points, status = now.game.turn(now.state, action, self._rng)
        self._hunger = self._hunger + 1 if state[2] == now.state[2] else 0
        if self._hunger >= PATIENCE and status == PLAYING:
            points, status = points + LOSS_POINTS, LOST
        return now.after(action, state, points, status)

    def _restart(self) -> Frame:
        now, self._hunger = self.now._replace(heading=RIGHT, status=PLAYING, turn=0), 0
        if self.now.status == LOST:
            return now._replace(state=(*now.game.start[:2], now.state[2]))
        game = self.rounds[now.round]
        return now._replace(game=game, state=game.start, round=now.round + 1)
