"""Learn to beat an opponent that can only be played: by afterstate values, or by a model of it.

Both explore by optimism. Beside what is known of each afterstate they keep a hope, which is raised
by 1 / sqrt(visits) there and passed back to earlier moves. So play is drawn to every line that is
little tried, however deep, which random exploration seldom reaches.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from math import sqrt
from typing import Any

import numpy as np

from bellmark.learning.rates import require_count
from bellmark.worlds.tic_tac_toe.agent import Agent
from bellmark.worlds.tic_tac_toe.players import Opponent, Player, as_function, ask
from bellmark.worlds.tic_tac_toe.response import Odds
from bellmark.worlds.tic_tac_toe.tree import game_tree

GAMES = 30_000
# The bonus of an afterstate at its first visit, and the hope of one that has had none.
BONUS, UNTRIED = 1.0, 4.0
# A value's step size is this / (this + earlier visits), so that early targets fade.
FORGETTING = 3


class _Bout:
    """Games on one side against one opponent. Values are for that side."""

    def __init__(self, opponent: Opponent, side: str, safe: bool, seed: int) -> None:
        tree = self.tree = game_tree()
        self.turns, self.result = tree.to_move(side).tolist(), tree.result(side).tolist()
        self.after, self.over = tree.after.tolist(), tree.over.tolist()
        options = (tree.after * tree.allowed(safe)).tolist()
        self.options = [[position for position in row if position] for row in options]
        self.opponent, self.rng = as_function(opponent), random.Random(seed)
        self.visits, self.hope = [0] * len(options), self.table(UNTRIED)

    def table(self, unknown: float) -> list[float]:
        """A value for each afterstate. The rules give that of one which ends the game."""
        return [end if over else unknown for end, over in zip(self.result, self.over, strict=True)]

    def best(self, table: list[float], position: int) -> float:
        if self.over[position]:
            return table[position]
        return max(map(table.__getitem__, self.options[position]))

    def bonus(self, position: int) -> float:
        return BONUS / sqrt(self.visits[position])

    def replies(self, games: int) -> Iterator[tuple[int, int]]:
        """Play, and give each afterstate with the opponent's move there, a game's last first."""
        hope: Callable[[int], float] = self.hope.__getitem__
        for _ in range(require_count("games", games, 0)):
            position, seen = 0, []
            while not self.over[position]:
                if self.turns[position]:
                    position = max(self.options[position], key=hope)
                    continue
                move = _draw(self.opponent, self.tree.boards[position], self.rng)
                seen.append((position, move))
                self.visits[position] += 1
                position = self.after[position][move]
            yield from reversed(seen)


def _draw(player: Callable[[str], Any], board: str, rng: random.Random) -> int:
    move, *others = moves = ask(player, board)
    return rng.choices([*moves], [*moves.values()])[0] if others else move


def trial(
    player: Opponent, opponent: Opponent, side: str = "x", *, games: int = 10_000, seed: int = 0
) -> Odds:
    """As `odds`, but counted over games, for players that do not tell their chances."""
    tree, rng = game_tree(), random.Random(require_count("seed", seed, 0))
    turns, result = tree.to_move(side).tolist(), tree.result(side).tolist()
    players, ends = (as_function(opponent), as_function(player)), Counter[float]()
    for _ in range(require_count("games", games, 1)):
        position = 0
        while not tree.over[position]:
            move = _draw(players[turns[position]], tree.boards[position], rng)
            position = tree.after[position, move]
        ends[result[position]] += 1
    return Odds(*(ends[end] / ends.total() for end in (1, 0, -1)))


def learn_afterstates(
    opponent: Opponent, side: str = "x", *, games: int = GAMES, safe: bool = False, seed: int = 0
) -> Player:
    """The greedy player, after TD learning of the value of the board that each move leaves.

    With `safe`, it never tries or takes a move that anyone could punish.
    """
    bout = _Bout(opponent, side, safe, require_count("seed", seed, 0))
    values, hope = bout.table(-1.0), bout.hope
    for position, move in bout.replies(games):
        arrival = bout.after[position][move]
        step_size = FORGETTING / (FORGETTING + bout.visits[position] - 1)
        values[position] += step_size * (bout.best(values, arrival) - values[position])
        hoped = bout.best(hope, arrival) + bout.bonus(position)
        hope[position] += step_size * (hoped - hope[position])
    tree = bout.tree
    scores = np.where(tree.allowed(safe), np.array(values)[tree.after], -2)
    return Player(tree.best_moves(scores))


def learn_model(
    opponent: Opponent, side: str = "x", *, games: int = GAMES, safe: bool = False, seed: int = 0
) -> Agent:
    """An agent that has counted the opponent's moves, and plays the exact best response to them.

    With `safe`, it never tries or takes a move that anyone could punish.
    """
    bout = _Bout(opponent, side, safe, require_count("seed", seed, 0))
    seen: dict[int, Counter[int]] = {}
    for position, move in bout.replies(games):
        moves, after = seen.setdefault(position, Counter()), bout.after[position]
        moves[move] += 1
        hoped = sum(times * bout.best(bout.hope, after[cell]) for cell, times in moves.items())
        bout.hope[position] = hoped / bout.visits[position] + bout.bonus(position)
    return Agent(safe=safe, seen={bout.tree.boards[at]: moves for at, moves in seen.items()})
