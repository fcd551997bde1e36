"""Self-play: one table of afterstate values, learned by both sides (Sutton and Barto, 6.8)."""

import numpy as np

from bellmark.arrays import Floats, Indices, frozen, offsets, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.learning.rates import require_count, require_number
from bellmark.model.chance import Stream, below, new_stream, uniform
from bellmark.worlds.tic_tac_toe.players import Player
from bellmark.worlds.tic_tac_toe.tree import game_tree

# Ctrl-C waits for a call.
_GAMES_PER_CALL = 250_000
SELF_PLAY_GAMES = 500_000


def self_play(
    games: int = SELF_PLAY_GAMES, *, epsilon: float = 0.5, step_size: float = 1.0, seed: int = 0
) -> Player:
    """The greedy player after so many games against itself. `exploitability` is its measure.

    It learns off-policy, so exploring does not bias it; and nothing but its own moves is random,
    so a whole step is safe.
    """
    games, tree = require_count("games", games, 0), game_tree()
    require_number("epsilon", epsilon, 0, 1)
    require_number("step_size", step_size, 0, 1)
    stream = new_stream(np.random.SeedSequence(require_count("seed", seed, 0)))
    moves = frozen(offsets(tree.legal.sum(axis=1))), frozen(tree.after[tree.legal].astype("u4"))
    values = tree.won.copy()
    for done in range(0, games, _GAMES_PER_CALL):
        count = min(_GAMES_PER_CALL, games - done)
        _self_play(*moves, values, float(epsilon), float(step_size), count, stream)
    return Player(tree.best_moves(values[tree.after]))


@kernel
def _self_play(
    first_move: Indices,
    after: Indices,
    values: Floats,
    epsilon: float,
    step_size: float,
    games: int,
    stream: Stream,
) -> None:
    """A position's value is for the side that has just moved into it."""
    for _ in range(games):
        position = unsigned(0)
        first, count = unsigned(0), signed(first_move[1])
        while count:
            best, ties = _best_moves(after, values, first, count)
            values[position] += step_size * (-best - values[position])
            among = (1 << count) - 1 if uniform(stream) < epsilon else ties
            position = unsigned(after[first + unsigned(_any_bit(among, stream))])
            first = unsigned(first_move[position])
            count = signed(first_move[position + unsigned(1)]) - signed(first)


@inlined
def _best_moves(after: Indices, values: Floats, first: int, count: int) -> tuple[float, int]:
    """The highest value, and a bit for each move that has it."""
    best, ties = -np.inf, 0
    for move in range(count):
        best = max(best, values[after[first + unsigned(move)]])
    for move in range(count):
        ties |= signed(values[after[first + unsigned(move)]] == best) << move
    return best, ties


# For each set of moves: how many it holds, and then each one. To look them up takes no branch.
_MEMBERS = np.array(
    [
        [bits.bit_count(), *sorted(range(9), key=lambda move: -(bits >> move & 1))]
        for bits in range(512)
    ],
    np.uint8,
)


@inlined
def _any_bit(bits: int, stream: Stream) -> int:
    row = unsigned(bits)
    return signed(_MEMBERS[row, unsigned(1 + below(stream, signed(_MEMBERS[row, 0])))])
