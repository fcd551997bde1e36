"""Both games, driven through a pseudo-terminal and read off an emulated screen."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time

import numpy as np
import pyte
import pytest
from PIL import Image, ImageSequence
from running import run

import bellmark as bm
from bellmark.show.games import pacman_gif
from bellmark.worlds import pac_man

pytestmark = pytest.mark.long

termios, fcntl = pytest.importorskip("termios"), pytest.importorskip("fcntl")

UP, DOWN, RIGHT, LEFT, ENTER = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\r"
ENTER_SCREEN, LEAVE_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
# The first run may have to compile.
PATIENCE = 120


class Session:
    def __init__(self, arguments, size, environment):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, size)
        self.settings, self.raw = termios.tcgetattr(self.slave), b""
        self.screen = pyte.Screen(*size[::-1])
        self.stream = pyte.ByteStream(self.screen)
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "LINES", "COLUMNS")
        }
        self.process = subprocess.Popen(
            [sys.executable, "-m", "bellmark", "play", *map(str, arguments)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | {"TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"} | environment,
            start_new_session=True,
            preexec_fn=self._as_a_shell_would,
        )

    @staticmethod
    def _as_a_shell_would():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP:
            signal.signal(number, signal.SIG_DFL)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.process.poll() is not None
            while select.select([self.master], [], [], 0.02)[0]:
                self.raw += (data := os.read(self.master, 65536))
                self.stream.feed(data)
                if not has_ended and condition():
                    return
            if condition():
                return
            assert not has_ended, self.text
            assert time.monotonic() < deadline, self.text

    def expect(self, words):
        self.until(lambda: words in self.text)

    def press(self, keys, words=None):
        os.write(self.master, keys.encode())
        if words:
            self.expect(words)

    @property
    def is_restored(self):
        left = self.raw.count(ENTER_SCREEN) == self.raw.count(LEAVE_SCREEN) > 0
        same = termios.tcgetattr(self.slave) == self.settings
        return left and same and not self.screen.cursor.hidden

    def finish(self, status=0):
        """Gives what is printed after the game."""
        self.until(lambda: self.process.poll() is not None)
        self.until(lambda: True)
        assert self.process.returncode == status, self.text
        assert self.is_restored
        assert b"Traceback" not in self.raw
        return self.raw.rpartition(LEAVE_SCREEN)[2].decode()


@pytest.fixture
def play():
    with contextlib.ExitStack() as stack:

        def start(*arguments, size=(24, 100), **environment):
            session = Session(arguments, size, environment)
            stack.callback(os.close, session.master)
            stack.callback(os.close, session.slave)
            stack.callback(session.process.wait)
            stack.callback(session.process.kill)
            return session

        yield start


@pytest.fixture
def bend(tmp_path):
    (path := tmp_path / "bend.lay").write_text("%%%%%\n%P..%\n%%%.%\n%%%%%\n")
    return path


def test_pacman_by_the_arrow_keys_through_two_rounds(play, bend, tmp_path):
    game = play("pacman", bend, "--speed", 0, "--chase", "0,1", "--gif", tmp_path / "game.gif")
    game.expect("Ready!")
    assert "│ ᗧ · · │" in game.text
    assert game.screen.buffer[2][2].fg != game.screen.buffer[2][0].fg
    game.press(UP, "Score -1 ")
    game.press(RIGHT, "Score 8 ")
    game.press(RIGHT + DOWN, "Cleared!")
    game.press(ENTER, "Round 2/2")
    game.press("dds", "You win!")
    game.press(ENTER)
    assert "Won round 2 of 2, with a score of 1,053." in game.finish()
    assert Image.open(tmp_path / "game.gif").n_frames > 9


def test_pacman_keeps_moving_and_takes_an_early_turn_at_the_corner(play, tmp_path):
    (path := tmp_path / "long.lay").write_text("%%%%%%%%%%\n%P.......%\n%%%%%%%%.%\n%%%%%%%%%%\n")
    game = play("pacman", path, "--speed", 20, "--chase", 0)
    game.expect("Ready!")
    game.press(RIGHT + " ", "Paused")
    game.press(DOWN)
    assert "Won round 1 of 1, with a score of 572." in game.finish()


def test_the_arrows_of_a_terminal_in_application_mode(play):
    game = play("tictactoe")
    game.expect("[4]")
    for letter, cursor in ("A", "[1]"), ("D", "[0]"), ("B", "[3]"), ("C", "[4]"):
        game.press(f"\x1bO{letter}", cursor)
    game.press("q")
    game.finish()


def test_a_key_in_another_encoding_does_not_end_the_game(play, bend):
    game = play("pacman", bend, "--speed", 0, LC_ALL="C.UTF-8")
    game.expect("Ready!")
    os.write(game.master, "éx".encode("latin-1"))
    game.press(RIGHT, "Score 9 ")
    game.press("q")
    game.finish()


def test_a_large_layout_scrolls_in_a_small_plain_terminal(play):
    game = play("pacman", "arcade", size=(12, 40), PYTHONIOENCODING="ascii")
    game.expect("Ready!")
    assert game.text.isascii()
    assert "\\" not in game.text
    assert "<" in game.text
    game.press("q")
    assert "Stopped in round 1 of 3" in game.finish()


def test_watching_a_solved_policy(play):
    game = play("pacman", "--watch", "solved", "--speed", 200, "--seed", 0)
    assert "Won round 3 of 3" in game.finish()
    assert b"The best expected score of each round: 707.33, " in game.raw


@pytest.mark.parametrize(("name", "sign"), [("pacman", "Ready!"), ("tictactoe", "Your move")])
@pytest.mark.parametrize("ending", ["\x03", "\x1c", "\x04", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored_on_any_exit(play, name, sign, ending):
    game = play(name)
    game.expect(sign)
    assert termios.tcgetattr(game.slave) != game.settings
    (game.press if isinstance(ending, str) else game.process.send_signal)(ending)
    number = {"\x03": signal.SIGINT, "\x1c": signal.SIGQUIT, "\x04": -128}.get(ending, ending)
    game.finish(128 + number)


def test_the_terminal_is_restored_after_an_error(play, tmp_path):
    (folder := tmp_path / "agents").mkdir()
    game = play("tictactoe", "--agent", folder / "agent.npz")
    game.expect("Your move")
    folder.rmdir()
    game.press("012345678")
    assert "Error: Cannot write" in game.finish(2)


def test_the_terminal_is_restored_while_suspended(play):
    game = play("pacman", "tiny", "--speed", 0)
    game.expect("Ready!")
    game.press("\x1a")
    os.waitpid(game.process.pid, os.WUNTRACED)
    game.until(lambda: game.is_restored)
    game.process.send_signal(signal.SIGCONT)
    game.until(lambda: game.raw.count(ENTER_SCREEN) == 2)
    game.press(RIGHT, "Score -1 ")
    game.press("q")
    game.finish()


def test_tictactoe_remembers_a_slip_from_one_sitting_to_the_next(play, tmp_path):
    for sitting in 1, 2:
        game = play("tictactoe", "--side", "x", "--agent", tmp_path / "agent.npz", "--seed", 0)
        game.expect("[4]")
        game.press(UP + LEFT, "[0]")
        game.press(ENTER, " X │")
        game.press("0", "Cell 0 is taken.")
        game.press("12345678", "I win. Your ")
        game.press("q")
        printed = game.finish()
        assert "Won 0, drawn 0, lost 1." in printed
        assert "turns a draw into a loss" in printed
        assert bm.load(tmp_path / "agent.npz").seen["........."] == {0: sitting}


def test_tictactoe_changes_sides(play):
    game = play("tictactoe")
    game.expect("You are X.")
    game.press("012345678", "Enter plays again")
    game.press(ENTER, "You are O. Won 0")
    game.press("q")
    game.finish()


def test_an_opponents_flaws():
    printed = run("play tictactoe --against random --side x").stdout
    assert f"Best that cannot lose  {866 / 945:.2%}" in printed
    assert "Punished by the moves" in printed
    assert "No flaw was found." in run("play tictactoe --against perfect").stdout


def test_an_opponent_in_a_file_is_learned_or_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bots.py").write_text(
        "def last(board):\n    return board.rindex('.')\n\ndef stubborn(board):\n    return 0\n"
    )
    for method in "model --agent agent.npz", "afterstates":
        printed = run(f"play tictactoe --against bots.py:last --games 500 --learn {method}").stdout
        assert "Learned       100.00%" in printed
    assert bm.load("agent.npz").flaws()
    assert "  X 1 2\n" in run("play tictactoe --against bots.py:stubborn", 2).stderr


def test_self_play_becomes_unbeatable():
    figures = [
        line.split()[1] for line in run("play tictactoe --self-play").stdout.split("\n")[1:7]
    ]
    assert float(figures[0]) > 0.5
    assert figures[-1] == "0.0000"


def test_a_saved_policy_is_scored_on_another_layout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("learn pacman_simulator:school,chase=0.5 --discount 0.95 --write-policy mine.npz")
    rows = run("play pacman large --watch mine.npz --games 200 --chase 0.8").stdout.splitlines()[3:]
    wins = {name: float(rate[:-1]) for _, name, rate, *_ in map(str.split, rows)}
    assert wins["mine.npz"] > wins["nearest-food"] + 20
    assert wins["random"] == 0


def test_a_replay_without_a_terminal(bend, tmp_path):
    printed = run(
        f"play pacman {bend} --watch nearest-food --chase 0 --gif {tmp_path}/a.gif"
    ).stdout
    assert printed == "Won round 1 of 1, with a score of 527.\n"
    columns = []
    for frame in ImageSequence.Iterator(Image.open(tmp_path / "a.gif")):
        maze = np.array(frame.convert("RGB"))[30:]
        columns.append(np.nonzero((maze == (255, 224, 0)).all(axis=2))[1].mean() / 20)
    assert columns == pytest.approx([1.5, 2, 2.5, 3, 3.5, 3.5, 3.5], abs=0.15)


def test_a_narrow_replay_shows_each_lost_life():
    frame = pac_man.Match([pac_man.Game("tiny")]).now
    pictures = {pacman_gif.picture(frame._replace(lives=lives)).tobytes() for lives in range(6)}
    assert len(pictures) == 6


def test_a_replay_too_long_to_hold_keeps_its_end(bend, tmp_path, monkeypatch):
    match = pac_man.Match([pac_man.Game(bend)])
    for action in 1, 1, 2:
        match.advance(action)
    monkeypatch.setattr(pacman_gif, "MOST_PIXELS", 2 * 100 * 100)
    with pytest.warns(UserWarning, match="only the last 2 turns"):
        pacman_gif.save_gif(match.frames, tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").n_frames == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pacman", "needs a terminal"),
        ("tictactoe", "needs a terminal"),
        ("pacman --watch lerned", "Did you mean 'learned'"),
        ("pacman medium --watch solved", "too large for an exact model"),
        ("pacman --watch random --chase hard", "Give a probability for each round"),
        ("pacman --watch random --chase 0,2", "chase is 2, but"),
        ("pacman --watch random --gif replay.png", "must end in one of .gif"),
        ("pacman --games 10", "Give --watch"),
        ("tictactoe --against prefect", "Did you mean 'perfect'"),
        ("tictactoe --learn model", "Give --against"),
        ("tictactoe --against random --agent a.npz", "--agent is for"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    assert message in run(f"play {line}", 2).stderr
