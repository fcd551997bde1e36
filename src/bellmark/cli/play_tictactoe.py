"""`bellmark play tictactoe`"""

import random
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

import bellmark as bm
from bellmark.cli.inputs import require_new
from bellmark.cli.model_names import script_in
from bellmark.cli.scripts import load_function
from bellmark.cli.session import announce_compiling, progress, say
from bellmark.errors import ModelError
from bellmark.show.games.screen import QUIT, Screen, is_terminal
from bellmark.show.games.tictactoe_text import board_picture, flaw_report, odds_table
from bellmark.show.text import aligned
from bellmark.worlds import tic_tac_toe as ttt
from bellmark.worlds.tic_tac_toe.negamax import SELF_PLAY_GAMES
from bellmark.worlds.tic_tac_toe.players import Opponent, as_function
from bellmark.worlds.tic_tac_toe.sparring import GAMES
from bellmark.worlds.tic_tac_toe.tree import EMPTY, SIDES, game_tree, other

_ARROWS = {"up": -3, "down": 3, "left": -1, "right": 1}
_RESULTS = {1: "You win!", 0: "A draw.", -1: "I win."}
_TRIAL_GAMES = 10_000


class Course(NamedTuple):
    fits_model: bool
    games: int | None
    bold: bool
    seed: int


def analyse(against: str, their_side: str, every: bool) -> None:
    announce_compiling()
    opponent, side = _opponent(against), other(their_side)
    rows = {
        name: ttt.odds(ttt.best_response(opponent, side, safe=safe), opponent, side)
        for name, safe in (("Best response", False), ("Best that cannot lose", True))
    }
    rows["Perfect play"] = ttt.odds("perfect", opponent, side)
    say([f"As {side.upper()} against {against}, exactly:", "", *odds_table(rows), ""])
    say(flaw_report(ttt.flaws(opponent, side), every))


def learn(against: str, their_side: str, course: Course, file: Path | None, every: bool) -> None:
    announce_compiling()
    if file is not None:
        require_new(file, [".npz"])
    opponent, side, games = _opponent(against), other(their_side), course.games or GAMES
    earlier = _load(file, course.bold)
    method = ttt.learn_model if course.fits_model else ttt.learn_afterstates
    with progress("Playing"):
        player = method(opponent, side, games=games, safe=not course.bold, seed=course.seed)
        if isinstance(player, ttt.Agent):
            player = player.joined(earlier)
        rows = {
            name: ttt.trial(each, opponent, side, games=_TRIAL_GAMES, seed=course.seed)
            for name, each in (("Learned", player), ("Perfect play", ttt.player("perfect")))
        }
    say([f"As {side.upper()} against {against}, after {games:,} games, in {_TRIAL_GAMES:,} more:"])
    say(["", *odds_table(rows)])
    if isinstance(player, ttt.Agent):
        if file is not None:
            bm.save(player, file)
        say(["", *flaw_report(player.flaws(side), every)])


def train_alone(games: int | None, seed: int) -> None:
    announce_compiling()
    most = games or SELF_PLAY_GAMES
    rows = [["games", "exploitability"]]
    for budget in sorted({max(most // 4**power, 1) for power in range(6)}):
        rows.append([f"{budget:,}", f"{ttt.exploitability(ttt.self_play(budget, seed=seed)):.4f}"])
    say([*aligned(rows, 0), "", "That is the best response's wins less losses. 0 is unbeatable."])


def play(side: str | None, file: Path | None, bold: bool, every: bool, seed: int | None) -> None:
    if not is_terminal():
        raise ModelError("To play needs a terminal. Without one, give --against or --self-play.")
    if file is not None:
        require_new(file, [".npz"])
    announce_compiling()
    agent, rng, results = _load(file, bold), random.Random(seed), Counter[int]()
    # Any compiling comes before the screen is taken.
    agent(EMPTY)
    with Screen().taken() as screen:
        table = _Table(screen, results)
        while table.play(side or SIDES[results.total() % 2], agent, rng):
            agent.observe(table.moves, other(table.side))
            if file is not None:
                bm.save(agent, file)
            if not table.wants_another():
                break
    say([_tally(results)])
    if flaws := [flaw for each in SIDES for flaw in agent.flaws(each)]:
        say(["", *flaw_report(sorted(flaws, key=lambda flaw: -flaw.reached * flaw.chance), every)])


class _Table:
    """One game at a time, between the person and the agent."""

    def __init__(self, screen: Screen, results: Counter[int]) -> None:
        self.screen, self.results, self.tree = screen, results, game_tree()

    def play(self, side: str, agent: ttt.Agent, rng: random.Random) -> bool:
        """Whether the game was played to its end."""
        tree, self.side, self.position, self.remark = self.tree, side, 0, ""
        self.moves: list[int] = []
        while not tree.over[self.position]:
            board = tree.boards[self.position]
            if not tree.to_move(side)[self.position]:
                choice = agent(board)
                move = rng.choice([*choice]) if isinstance(choice, Mapping) else choice
            elif (chosen := self._choose(board)) is None:
                return False
            elif not (sound := tree.sound[self.position])[move := chosen] and not self.remark:
                better = " or ".join(str(cell) for cell in range(9) if sound[cell])
                self.remark = f" Your {move} was a slip, and I will remember it. Better: {better}."
            self.moves.append(move)
            self.position = int(tree.after[self.position, move])
        self.results[self._result] += 1
        return True

    @property
    def _result(self) -> int:
        return int(self.tree.result(self.side)[self.position])

    def wants_another(self) -> bool:
        self._show(_RESULTS[self._result] + self.remark, "Enter plays again; q quits.", None)
        while (key := self.screen.key()) not in (QUIT, "enter", " "):
            pass
        return key != QUIT

    def _choose(self, board: str) -> int | None:
        cursor, message = 4 if board[4] == "." else board.index("."), "Your move."
        while True:
            self._show(
                message, "Type a cell's number, or use the arrows and Enter; q quits.", cursor
            )
            key, message = self.screen.key(), "Your move."
            if key == QUIT:
                return None
            if key in _ARROWS:
                shifted = cursor + _ARROWS[key]
                cursor = shifted % 9 if key in ("up", "down") else cursor // 3 * 3 + shifted % 3
            elif key in ("enter", " ", *"012345678"):
                if board[cursor := int(key) if key.isdigit() else cursor] == ".":
                    return cursor
                message = f"Cell {cursor} is taken."

    def _show(self, message: str, hint: str, cursor: int | None) -> None:
        board = board_picture(self.tree.boards[self.position], cursor, self.screen.is_ascii)
        title = Text.assemble((f"You are {self.side.upper()}.", "bold"), " ", _tally(self.results))
        parts = title, Text(), board, Text(message), Text(hint, "dim")
        self.screen.show(Padding(Group(*parts), (1, 2)))


def _tally(results: Counter[int]) -> str:
    return f"Won {results[1]}, drawn {results[0]}, lost {results[-1]}."


def _opponent(against: str) -> Opponent:
    script = script_in(against)
    return load_function(*script) if script else as_function(against)


def _load(file: Path | None, bold: bool) -> ttt.Agent:
    saved = bm.load(file) if file is not None and file.exists() else ttt.Agent()
    if not isinstance(saved, ttt.Agent):
        raise ModelError(f"{file} holds no tic-tac-toe agent. Name another file.")
    return ttt.Agent(safe=not bold, seen=saved.seen)
