"""Tic-tac-toe against published counts, and a recursion in exact fractions that shares no code."""

import random
import sys
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import bellmark as bm
from bellmark.worlds import tic_tac_toe as ttt
from bellmark.worlds.tic_tac_toe.players import NAMES
from bellmark.worlds.tic_tac_toe.tree import game_tree, images

LINES = "012", "345", "678", "036", "147", "258", "048", "246"
EMPTY = "." * 9


def winner(board):
    marks = ({board[int(cell)] for cell in line} for line in LINES)
    return next((each.pop() for each in marks if each in ({"x"}, {"o"})), None)


def mover(board):
    return "xo"[board.count("x") > board.count("o")]


def free(board):
    return [] if winner(board) else [cell for cell in range(9) if board[cell] == "."]


def after(board, cell):
    return board[:cell] + mover(board) + board[cell + 1 :]


@cache
def minimax(board):
    """For the side to move."""
    return max((-minimax(after(board, c)) for c in free(board)), default=-bool(winner(board)))


def perfect(board):
    best = [cell for cell in free(board) if -minimax(after(board, cell)) == minimax(board)]
    return dict.fromkeys(best, Fraction(1, len(best)))


def uniform(board):
    return dict.fromkeys(free(board), Fraction(1, len(free(board))))


def chances(choice):
    return choice if isinstance(choice, dict) else {choice: 1}


def expectimax(opponent, side, safe=False):
    @cache
    def value(board):
        if not free(board):
            return {side: 1, None: 0}.get(winner(board), -1)
        if mover(board) != side:
            return sum(p * value(after(board, c)) for c, p in chances(opponent(board)).items())
        boards = [after(board, cell) for cell in free(board)]
        return max(value(each) for each in boards if not safe or minimax(each) <= 0)

    return value(EMPTY)


def can_lose(player, side, board=EMPTY):
    if not free(board):
        return winner(board) not in (side, None)
    moves = chances(player(board)) if mover(board) == side else free(board)
    return any(can_lose(player, side, after(board, cell)) for cell in moves)


def edge(odds):
    return odds.win - odds.loss


def test_the_published_counts():
    tree = game_tree()
    assert len(tree.boards) == 5_478
    assert len(np.unique(images().min(axis=0))) == 765
    assert tree.reach(tree.legal * 1.0)[tree.over].sum() == 255_168


def test_every_position_has_its_minimax_value():
    tree = game_tree()
    assert (-tree.worth).tolist() == [minimax(board) for board in tree.boards]


@pytest.mark.parametrize(
    ("side", "safe", "criterion", "expected"),
    [
        ("x", False, bm.Total(), Fraction(191, 192)),
        ("x", False, bm.Reach(label="win"), Fraction(191, 192)),
        ("o", False, bm.Total(), Fraction(874, 945)),
        ("o", False, bm.Reach(label="win"), Fraction(887, 945)),
        ("o", True, bm.Total(), Fraction(866, 945)),
    ],
)
def test_the_best_reply_to_a_uniform_opponent(side, safe, criterion, expected):
    solution = bm.solve(bm.worlds.tictactoe("random", side, safe=safe), criterion, atol=1e-12)
    assert Fraction(solution.start_value).limit_denominator(10**5) == expected


@pytest.mark.parametrize("side", "xo")
@pytest.mark.parametrize("name", NAMES)
def test_best_responses_match_the_recursion(name, side):
    for safe in False, True:
        player = ttt.best_response(name, side, safe=safe)
        truth = expectimax(ttt.player(name), side, safe)
        assert edge(ttt.odds(player, name, side)) == pytest.approx(truth, abs=1e-11)
    assert not can_lose(player, side)


def test_slips_mix_in_random_moves():
    def slipping(board):
        sound = perfect(board)
        return {cell: 0.25 * p + 0.75 * sound.get(cell, 0) for cell, p in uniform(board).items()}

    for opponent in "perfect", perfect:
        value = bm.solve(bm.worlds.tictactoe(opponent, "o", slip=0.25), bm.Total()).start_value
        assert value == pytest.approx(expectimax(slipping, "o"))


def test_the_named_habits():
    assert ttt.player("first_free")("x...o....") == 1
    assert ttt.player("mirror")(".x.......") == 7
    assert ttt.player("corners")("....x....") == 0
    assert ttt.player("novice")("xx..o....") == 2
    assert ttt.player("novice")("xx.oo...x") == 5
    assert len(ttt.player("greedy")("xx..o....")) == 6


@pytest.mark.parametrize("seed", range(3))
def test_self_play_ends_unbeatable(seed):
    player = ttt.self_play(seed=seed)
    assert ttt.exploitability(player) == 0
    assert not can_lose(player, "x")
    assert not can_lose(player, "o")


def test_exploitability_is_the_best_responses_edge():
    player = ttt.self_play(2_000)
    truth = (expectimax(player, "x") + expectimax(player, "o")) / 2
    assert truth > 0.1
    assert ttt.exploitability(player) == pytest.approx(truth)


def planted(side, seed):
    """A perfect player but for one blunder, on a board that `side` can reach without risk."""
    rng = random.Random(seed)
    while True:
        board, length = EMPTY, rng.choice((1, 3, 5) if side == "x" else (2, 4, 6))
        for _ in range(length):
            board = after(board, rng.choice([*perfect(board)]))
        if wrong := [cell for cell in free(board) if cell not in perfect(board)]:
            break
    move = rng.choice(wrong)
    return cache(lambda seen: move if seen == board else perfect(seen)), board, move


@pytest.mark.parametrize("learn", [ttt.learn_afterstates, ttt.learn_model])
@pytest.mark.parametrize("side", "xo")
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_blunder_is_found_by_play_alone(learn, side, seed):
    opponent, board, move = planted(side, seed)
    rng = random.Random(seed)

    def played(seen):
        return rng.choice([*chances(opponent(seen))])

    learned, best = learn(played, side), expectimax(opponent, side)
    assert best > 0
    odds = ttt.odds(learned, opponent, side)
    assert (odds.win, odds.loss) == (pytest.approx(best), 0)
    if learn is ttt.learn_model:
        assert [(flaw.board, flaw.move) for flaw in learned.flaws(side)] == [(board, move)]


@pytest.mark.parametrize("side", "xo")
@pytest.mark.parametrize("seed", range(4))
def test_a_flaw_has_its_place_its_frequency_and_its_punishment(side, seed):
    opponent, board, move = planted(side, seed)
    (flaw,) = ttt.flaws(opponent, side)
    assert (flaw.board, flaw.move, flaw.had, flaw.left) == (board, move, "draw", "loss")
    assert flaw.better == tuple(perfect(board))
    assert flaw.reached == pytest.approx(expectimax(opponent, side))
    reached = EMPTY
    for cell in flaw.approach:
        reached = after(reached, cell)
    assert reached == board
    for cell in move, *flaw.punishment:
        assert cell in free(reached)
        reached = after(reached, cell)
    assert winner(reached) == side


def test_a_perfect_player_has_no_flaw():
    assert ttt.flaws("perfect", "x") == ttt.flaws(perfect, "o") == []


@pytest.mark.parametrize("learn", [ttt.learn_afterstates, ttt.learn_model])
def test_a_safe_learner_can_never_lose(learn):
    assert not can_lose(learn("mirror", "o", games=500, safe=True), "o")
    assert edge(ttt.odds(learn("mirror", "o", games=500), "mirror", "o")) == 1


def test_the_general_learners_are_graded_on_it():
    run = bm.learn(bm.worlds.tictactoe("novice"), bm.QLearning(), bm.Total(), steps=1_000_000)
    assert run.gap[0, -1] < 0.06


def test_a_trial_counts_what_odds_computes():
    counted = ttt.trial("novice", "random", "o", games=5_000)
    assert counted == pytest.approx(ttt.odds("novice", "random", "o"), abs=0.025)


def test_an_agent_adapts_and_is_saved(tmp_path):
    agent, habit, results = ttt.Agent(), ttt.player("corners"), []
    for _ in range(12):
        board, moves = EMPTY, []
        while free(board):
            moves.append(min(chances((agent if mover(board) == "x" else habit)(board))))
            board = after(board, moves[-1])
        agent.observe(moves, "x")
        results.append(winner(board))
    assert "o" not in results
    assert results[-4:] == ["x"] * 4
    assert not can_lose(agent, "o")
    bm.save(agent, tmp_path / "agent.npz")
    copy = bm.load(tmp_path / "agent.npz")
    assert (copy.seen, copy.safe, copy.flaws()) == (agent.seen, True, agent.flaws())


def test_an_illegal_game_teaches_an_agent_nothing():
    agent = ttt.Agent()
    with pytest.raises(bm.ModelError, match="played 4, which is taken"):
        agent.observe([0, 4, 4], "x")
    assert agent.seen == {}


def test_a_player_is_saved_as_its_table(tmp_path):
    bm.save(ttt.best_response("novice").to_dict(), tmp_path / "player.npz")
    saved = bm.load(tmp_path / "player.npz")
    assert edge(ttt.odds(saved, "novice")) == pytest.approx(expectimax(ttt.player("novice"), "x"))


@pytest.mark.parametrize("use", [bm.worlds.tictactoe, ttt.learn_afterstates, ttt.learn_model])
@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (0, "played 0, which is taken"),
        (9, "played 9, which is not a cell"),
        (-1, "played -1, which is not a cell"),
        (None, "played None, which is not a cell"),
        (True, "played True, which is not a cell"),
        ({1: 0.5}, "sum to 0.5, not 1"),
        ({1: float("nan")}, "the probability nan"),
    ],
)
def test_an_illegal_move_shows_the_board(use, choice, message):
    with pytest.raises(bm.ModelError, match=message) as caught:
        use(lambda board: choice)
    assert "  X 1 2\n  3 4 5\n  6 7 8" in str(caught.value)


def test_a_function_that_draws_its_moves_has_no_exact_answer():
    rng = random.Random(0)
    with pytest.raises(bm.ModelError, match="must return its chances"):
        bm.worlds.tictactoe(lambda board: rng.choice(free(board)))


def test_an_opponent_that_fails_is_named_with_its_line():
    def forgetful(board):
        return {}[board]

    line = forgetful.__code__.co_firstlineno + 1
    with pytest.raises(bm.ModelError, match=f"forgetful raised KeyError.*py, line {line}"):
        ttt.flaws(forgetful)
    with pytest.raises(bm.ModelError, match="tried to end the program"):
        ttt.flaws(lambda board: sys.exit(0))


def test_a_policy_that_lacks_a_board_says_so():
    policy = bm.solve(bm.worlds.tictactoe("corners"), bm.Total()).policy
    with pytest.raises(bm.ModelError, match=r"(?s)has no move.*best_response has all"):
        ttt.odds(policy, "random")


def test_a_misspelt_opponent():
    with pytest.raises(bm.ModelError, match="Did you mean 'perfect'"):
        bm.worlds.tictactoe("prefect")
