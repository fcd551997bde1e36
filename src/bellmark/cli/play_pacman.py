"""`bellmark play pacman`"""

import contextlib
import time
from pathlib import Path

import bellmark as bm
from bellmark.cli.inputs import require_new
from bellmark.cli.session import announce_compiling, progress, say
from bellmark.errors import ModelError
from bellmark.model.names import did_you_mean
from bellmark.show.games.pacman_look import outcome
from bellmark.show.games.pacman_text import picture, scoreboard
from bellmark.show.games.screen import QUIT, Screen, is_terminal
from bellmark.worlds.catalogue import spelling
from bellmark.worlds.pac_man.game import Game
from bellmark.worlds.pac_man.layout import DOWN, LEFT, RIGHT, STAY, UP
from bellmark.worlds.pac_man.match import Frame, Match, Player
from bellmark.worlds.pac_man.rules import PLAYING
from bellmark.worlds.settings import read_number
lazy from bellmark.learning.fitted_policy import FittedPolicy
lazy from bellmark.show.games.pacman_gif import save_gif
lazy from bellmark.worlds.pac_man import players

SOLVED = "solved"
_KEYS = {"up": UP, "right": RIGHT, "down": DOWN, "left": LEFT, ".": STAY}
_KEYS |= {"w": UP, "d": RIGHT, "s": DOWN, "a": LEFT}
# A pause at each start and end, in turns.
_BREATH = 6


def rounds_of(layout: str | None, watch: str | None, chase: str, fright: int | None) -> list[Game]:
    chances = [x for typed in chase.split(",") if (x := read_number(typed.strip())) is not None]
    if len(chances) <= chase.count(","):
        raise ModelError(
            f"--chase is {chase!r}. Give a probability for each round, as in 0,0.4,0.8."
        )
    announce_compiling()
    layout = layout or ("tiny" if watch and spelling(watch) == SOLVED else "medium")
    games = {chance: Game(layout, chase=chance, fright=fright) for chance in {*chances}}
    return [games[chance] for chance in chances]


def score(rounds: list[Game], watch: str, games: int, seed: int) -> None:
    rows = []
    with progress("Playing"):
        given = None if spelling(watch) == SOLVED else _policy(watch, rounds[0])
        for game in rounds:
            policies = {watch: given or SOLVED, "nearest-food": "nearest_food", "random": "random"}
            for name, policy in policies.items():
                rows.append(
                    (game.chase, name, players.record(policy, game, games=games, seed=seed))
                )
    say(
        [f"{games:,} rounds for each row, with one life, and 95% intervals.", "", *scoreboard(rows)]
    )


def play(
    rounds: list[Game],
    watch: str | None,
    lives: int,
    speed: float,
    gif: Path | None,
    seed: int | None,
) -> None:
    if watch is None and not is_terminal():
        raise ModelError("To play needs a terminal. Without one, give --watch learned.")
    if gif is not None:
        require_new(gif, [".gif"], rounds[0].layout.name, watch)
    match = Match(rounds, lives=lives, seed=seed)
    player = None if watch is None else _player(watch, rounds, seed)
    try:
        if player is not None and not is_terminal():
            match.play(player)
        else:
            with Screen().taken() as screen, contextlib.suppress(_Quit):
                _Cabinet(screen, speed, player).run(match)
    finally:
        # A game that Ctrl-C ends has its replay too.
        if gif is not None:
            with progress("Drawing the replay"):
                save_gif(match.frames, gif)
    say([outcome(match.now)])


def _player(watch: str, rounds: list[Game], seed: int | None) -> Player:
    if spelling(watch) != SOLVED:
        with progress("Learning"):
            player = players.following(_policy(watch, rounds[0]), seed)
            # Any compiling comes before the screen is taken.
            player(rounds[0], rounds[0].start)
        return player
    solved = players.Solved()
    with progress("Solving"):
        values = ", ".join(f"{solved.solution(game).start_value:,.2f}" for game in rounds)
    say([f"The best expected score of each round: {values}."])
    return solved


def _policy(watch: str, game: Game) -> FittedPolicy:
    if spelling(watch) in players.POLICIES:
        return players.policy(spelling(watch))
    if not Path(watch).exists():
        names = [name.replace("_", "-") for name in (SOLVED, *players.POLICIES)]
        raise ModelError(
            f"--watch {watch!r} is neither a file nor a player.{did_you_mean(watch, names)} "
            f"The players are {', '.join(names)}."
        )
    fix = "`bellmark learn pacman_simulator --write-policy FILE.npz` saves one for any layout."
    try:
        saved = bm.load(watch, game.simulator())
    except ModelError as error:
        raise ModelError(f"{error} To watch takes a policy on features. {fix}") from error
    fitted = saved.policies[0] if isinstance(saved, bm.Run) else saved
    if not isinstance(fitted, FittedPolicy):
        raise ModelError(f"{watch} holds no policy on features. {fix}")
    return fitted


class _Quit(Exception):
    pass


class _Cabinet:
    """Keeps the time, draws each frame, and reads the keys. With no player, the keys steer."""

    def __init__(self, screen: Screen, speed: float, player: Player | None) -> None:
        self.screen, self.player, self.seconds = screen, player, 1 / speed if speed > 0 else None
        self.wanted, self.moving = STAY, STAY

    def run(self, match: Match) -> None:
        while True:
            now, began = match.now, time.monotonic()
            if now.status != PLAYING or not now.turn:
                self.wanted = self.moving = STAY
            self._wait(now, began)
            if now.is_last:
                return
            match.advance(self._action(now) if now.status == PLAYING else STAY)

    def _action(self, now: Frame) -> int:
        if self.player is not None:
            return self.player(now.game, now.state)
        # A turn that is asked for early is taken at the next corner.
        possible = now.game.actions(now.state)
        tries = (self.wanted, STAY) if self.seconds is None else (self.wanted, self.moving, STAY)
        self.moving = next(action for action in tries if action in possible)
        return self.moving

    def _wait(self, now: Frame, began: float) -> None:
        is_steered = self.player is None and now.status == PLAYING
        if self.seconds is None or (is_steered and not now.turn):
            self._show(now, "Arrows move; q quits." if is_steered else "Any key goes on; q quits.")
            while self._key(None) not in _KEYS and is_steered:
                pass
            return
        hint = f"{'Arrows move; space' if is_steered else 'Space'} pauses; q quits."
        self._show(now, hint)
        end = began + self.seconds * (1 if now.turn and now.status == PLAYING else _BREATH)
        while True:
            if self._key(min(max(end - time.monotonic(), 0), 0.1)) == " ":
                self._show(now, "Paused. Any key goes on.")
                self._key(None)
            if time.monotonic() >= end:
                return

    def _key(self, seconds: float | None) -> str:
        if (key := self.screen.key(seconds)) == QUIT:
            raise _Quit
        self.wanted = _KEYS.get(key, self.wanted)
        return key

    def _show(self, now: Frame, hint: str) -> None:
        self.screen.show(picture(now, hint, self.screen.console.size, self.screen.is_ascii))
