"""Self-play by hand, with a dict over OpenSpiel's rules, which have no build for Python 3.15.

Usage: spiel_self_play.py GAMES. Prints the seconds and the greedy moves, as JSON.
"""

import json
import random
import sys
import time

import pyspiel

EPSILON = 0.5
# A board's key is the sum of its marks' codes.
CODES = [[mark * 3**cell for cell in range(9)] for mark in (1, 2)]


def self_play(games):
    """The learner of `self_play`: afterstate values, for the side that has just moved."""
    game, values, draw = pyspiel.load_game("tic_tac_toe"), {}, random.Random(0).random
    value = values.get
    for _ in range(games):
        state, key, side = game.new_initial_state(), 0, 0
        while moves := state.legal_actions():
            codes = CODES[side]
            worths = [value(key + codes[move], 0) for move in moves]
            values[key] = -(best := max(worths))
            if draw() >= EPSILON:
                moves = [move for move, worth in zip(moves, worths) if worth == best]  # noqa: B905
            state.apply_action(move := moves[int(draw() * len(moves))])
            key, side = key + codes[move], 1 - side
        values[key] = state.player_return(1 - side)
    return values


def greedy_moves(values):
    table = {}
    for key in values:
        board = "".join(".xo"[key // 3**cell % 3] for cell in range(9))
        codes = CODES[board.count("x") > board.count("o")]
        worths = {cell: values.get(key + codes[cell], 0) for cell in range(9) if board[cell] == "."}
        table[board] = max(worths, key=worths.get, default=None)
    return table


if __name__ == "__main__":
    began = time.perf_counter()
    learned = self_play(int(sys.argv[1]))
    json.dump([time.perf_counter() - began, greedy_moves(learned)], sys.stdout)
