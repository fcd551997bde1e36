"""A known opponent makes the game a Markov decision process, whose solution is the best reply."""

from typing import Annotated, NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats, owners
from bellmark.model.criteria import Total
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.planning.solve import solve
from bellmark.worlds.assembly import Pairs, assemble
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import Chance, Flag, Kind
from bellmark.worlds.tic_tac_toe.players import Opponent, Player, chances_of, first_of, is_player
from bellmark.worlds.tic_tac_toe.tree import SIDES, game_tree, other

_OPPONENT = Kind("a player's name, or a function of the board", is_player, lambda given: given)
_SIDE = Kind("'x' or 'o'", lambda side: isinstance(side, str) and side.lower() in SIDES, str.lower)


class Odds(NamedTuple):
    win: float
    draw: float
    loss: float


@world("--total")
def tictactoe(
    opponent: Annotated[Opponent, _OPPONENT] = "random",
    side: Annotated[str, _SIDE] = "x",
    *,
    slip: Chance = 0.0,
    safe: Flag = False,
) -> MDP:
    """Tic-tac-toe against a known opponent, for 1, 0 or -1.

    A state is a board: nine of x, o and ".", row by row. An action is a cell, 0 to 8, and the
    opponent's reply is part of its outcome. Labels: win (or goal), draw, loss, end.

    Parameters:
        opponent: perfect, careless, random, novice, greedy, corners, mirror or first_free. In
            Python also a function from a board to a move, or to {move: probability}.
        side: Yours: x, which moves first, or o.
        slip: The chance that the opponent moves at random instead.
        safe: Leave out every move that anyone could punish, so that no policy can ever lose.
    """
    return model_against(chances_of(opponent, other(side), slip), side, safe)


def model_against(replies: Floats, side: str, safe: bool) -> MDP:
    tree = game_tree()
    turns, result = tree.to_move(side), tree.result(side)
    moves = tree.allowed(safe) & turns[:, None]
    reached = tree.reach(replies + moves) > 0
    kept = np.flatnonzero(reached & (turns | tree.over))
    state_of = np.zeros(len(turns), np.int64)
    state_of[kept] = np.arange(len(kept))
    state, cell = np.nonzero(moves[kept])
    played = tree.after[kept[state], cell]
    ends = tree.over[played, None]
    arrival = np.where(ends, played[:, None], tree.after[played])
    chance = np.where(ends, np.arange(9) == 0, replies[played])
    # Before the first turn only the opponent moves, if anyone does.
    start = tree.reach(replies)[kept]
    over, won, lost = tree.over[kept], result[kept] > 0, result[kept] < 0
    return assemble(
        Names(tree.boards[position] for position in kept),
        Names(range(9)),
        Pairs(state, cell, state_of[arrival], chance, result[arrival]),
        start=start,
        labels={"win": won, "goal": won, "draw": over & ~won & ~lost, "loss": lost, "end": over},
    )


def best_moves(replies: Floats, side: str, safe: bool) -> Flags:
    """Every move that is best against these replies. Where they never lead, the sound moves."""
    tree, mdp = game_tree(), model_against(replies, side, safe)
    solution = solve(mdp, Total(), atol=1e-12)
    positions = np.array([tree.positions[board] for board in mdp.states])
    scores = np.zeros(tree.legal.shape)
    scores[positions[owners(mdp.rows.first_pair)], mdp.pair_action] = solution.is_best
    # Of equally good moves, take those that hold against other opponents too, and win soonest.
    return tree.best_moves(8 * scores + 2 * tree.worth[tree.after] + tree.won[tree.after])


def best_response(opponent: Opponent, side: str = "x", *, safe: bool = False) -> Player:
    """The player with the most wins less losses against this opponent, when it takes this side.

    With `safe`, it is the best of those that can never lose, whoever they meet. On boards that
    this opponent never allows, it plays perfectly.
    """
    return Player(first_of(best_moves(chances_of(opponent, other(side)), side, safe)))


def odds(player: Opponent, opponent: Opponent, side: str = "x") -> Odds:
    """The exact chances of `player`, who takes this side."""
    tree = game_tree()
    reached = tree.reach(chances_of(player, side) + chances_of(opponent, other(side)))
    ends = [tree.over & (tree.result(side) == result) for result in (1, 0, -1)]
    return Odds(*(float(reached[end].sum()) for end in ends))


def exploitability(player: Opponent, side: str | None = None) -> float:
    """The wins less losses per game of the best response to a player. 0 means unbeatable.

    It is for the player on this side, or else the mean over both.
    """
    if side is None:
        return sum(exploitability(player, each) for each in SIDES) / 2
    mdp = model_against(chances_of(player, side), other(side), safe=False)
    return solve(mdp, Total(), atol=1e-12).start_value
