"""`bellmark play`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from bellmark.cli.session import reporting_errors
from bellmark.errors import ModelError
lazy from bellmark.cli import play_pacman, play_tictactoe

play = Typer(name="play", help="Play Pac-Man or tic-tac-toe, or watch.", no_args_is_help=True)


class Side(StrEnum):
    x = "x"
    o = "o"


class Method(StrEnum):
    model = "model"
    afterstates = "afterstates"


Seed = Annotated[int | None, Option(min=0, metavar="N", help="Fixes all that is random.")]


@play.command()
@reporting_errors
def pacman(
    layout: Annotated[
        str | None,
        Argument(
            metavar="[LAYOUT]",
            help="tiny, small, school, medium, large, arcade, or a .lay file. By default medium, "
            "or tiny if it is to be solved.",
        ),
    ] = None,
    watch: Annotated[
        str | None,
        Option(
            metavar="PLAYER",
            help="learned, solved, nearest-food, random, or a file from `learn --write-policy`.",
        ),
    ] = None,
    chase: Annotated[
        str, Option(metavar="P,P,...", help="For each round, the chance that a ghost chases.")
    ] = "0,0.4,0.8",
    fright: Annotated[
        int | None, Option(min=0, metavar="N", help="The turns that a capsule lasts.")
    ] = None,
    lives: Annotated[int, Option(min=1, max=99, metavar="N", help="For the whole game.")] = 3,
    speed: Annotated[
        float, Option(min=0, metavar="N", help="Turns a second; 0 for one at each key.")
    ] = 6,
    gif: Annotated[Path | None, Option(metavar="FILE", help="Save a replay.")] = None,
    games: Annotated[
        int | None,
        Option(min=2, metavar="N", help="With --watch: show no game, but score this many rounds."),
    ] = None,
    seed: Seed = None,
) -> None:
    """Play with the arrow keys, or watch a solved or learned policy."""
    rounds = play_pacman.rounds_of(layout, watch, chase, fright)
    if games is None:
        play_pacman.play(rounds, watch, lives, speed, gif, seed)
    elif watch is None or gif is not None:
        raise ModelError("--games scores a player, with no replay. Give --watch, and no --gif.")
    else:
        play_pacman.score(rounds, watch, games, seed or 0)


@play.command()
@reporting_errors
def tictactoe(
    side: Annotated[
        Side | None,
        Option(
            case_sensitive=False,
            help="Yours, or the opponent's. By default you take turns, and an opponent is o.",
        ),
    ] = None,
    agent: Annotated[
        Path | None, Option(metavar="FILE", help="An .npz that keeps what the agent has learned.")
    ] = None,
    bold: Annotated[
        bool, Option("--bold", help="Let the agent risk a loss, where that wins more often.")
    ] = False,
    against: Annotated[
        str | None,
        Option(
            metavar="OPPONENT",
            help="Find the flaws of perfect, careless, random, novice, greedy, corners, mirror, "
            "first-free, or a function given as FILE.py:NAME.",
        ),
    ] = None,
    learn: Annotated[
        Method | None, Option(help="With --against: learn from games alone, by this means.")
    ] = None,
    self_play: Annotated[
        bool, Option("--self-play", help="Learn against itself, and show how beatable it is.")
    ] = False,
    games: Annotated[int | None, Option(min=1, metavar="N", help="How many to learn from.")] = None,
    every: Annotated[bool, Option("--all", help="Show every flaw.")] = False,
    seed: Seed = None,
) -> None:
    """Play an agent that adapts to you, or find a bot's flaws."""
    for is_wrong, sentence in (
        (learn and not against, "--learn needs an opponent. Give --against."),
        (games and not (learn or self_play), "--games is for --learn and --self-play."),
        (self_play and (against or side or bold), "--self-play takes only --games and --seed."),
        (agent and (self_play or against) and learn != Method.model, _AGENT_IS_FOR),
    ):
        if is_wrong:
            raise ModelError(sentence)
    if self_play:
        play_tictactoe.train_alone(games, seed or 0)
    elif against is None:
        play_tictactoe.play(side and side.value, agent, bold, every, seed)
    elif learn is None:
        play_tictactoe.analyse(against, (side or Side.o).value, every)
    else:
        course = play_tictactoe.Course(learn == Method.model, games, bold, seed or 0)
        play_tictactoe.learn(against, (side or Side.o).value, course, agent, every)


_AGENT_IS_FOR = "--agent is for your own games, and for --learn model. Leave it out."
