"""A layout at one difficulty: to be stepped through in Python, or as a compiled simulator."""

from typing import Annotated, NamedTuple

import numpy as np

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.learning.rates import require_count, require_number
from bellmark.model.function_errors import brief
from bellmark.model.simulator import Simulator
from bellmark.worlds.catalogue import world
from bellmark.worlds.pac_man import rules
from bellmark.worlds.pac_man.features import features
from bellmark.worlds.pac_man.layout import ACTIONS, read_layout
from bellmark.worlds.pac_man.rules import Progress, State
from bellmark.worlds.pac_man.starts import reset_for
from bellmark.worlds.pac_man.table import FAR, WORD, table_of
from bellmark.worlds.parameters import Chance, Map, whole

Place = tuple[int, int]
Fright = Annotated[int, whole(0, FAR // 2)]


class GhostSeen(NamedTuple):
    place: Place
    heading: int
    # Above 0 while it is frightened, and below while it recovers from being eaten.
    timer: int


class Scene(NamedTuple):
    """A state in terms of (row, column)."""

    pacman: Place
    ghosts: list[GhostSeen]
    food: list[Place]
    capsules: list[Place]


class Game:
    """The parameters are those of `bm.worlds.pacman`."""

    def __init__(
        self, layout: PathLike = "medium", *, chase: float = 0.0, fright: int | None = None
    ) -> None:
        require_number("chase", chase, 0, 1)
        self.layout, self.chase = read_layout(layout), float(chase)
        # Time enough to cross the layout.
        fright = sum(self.layout.walls.shape) if fright is None else fright
        self.fright = require_count("fright", fright, 0)
        self.table = table_of(self.layout, self.chase, self.fright)
        self.places: list[Place] = list(map(tuple, self.layout.places.tolist()))
        self._reset = reset_for(len(self.layout.ghosts), -(-len(self.places) // WORD))
        self.start = self._reset(None, self.table)

    def actions(self, state: State) -> list[int]:
        return list(rules.actions(state, self.table).tolist())

    def turn(self, state: State, action: int, rng: np.random.Generator) -> Progress:
        """The next state, the points, and one of PLAYING, WON and LOST."""
        if not isinstance(action, int | np.integer) or action not in ACTIONS:
            raise ModelError(
                f"{action!r} is not an action. Give 0 up, 1 right, 2 down, 3 left or 4 to stay."
            )
        # A memoryview gives Python's own integers, which are far quicker here than NumPy's.
        return rules.turn(state, int(action), rng, self.table.data)  # type: ignore[arg-type]

    def scene(self, state: State) -> Scene:
        pacman, ghosts, pellets = state
        if pacman < 0:
            end = "won" if -pacman == rules.WON else "lost"
            raise ModelError(f"This state stands for every round that is {end}, and has no scene.")
        places, layout = self.places, self.layout

        def left(kind: np.typing.NDArray[np.bool_]) -> list[Place]:
            return [places[at] for at in np.flatnonzero(kind).tolist() if rules.has(pellets, at)]

        seen = [GhostSeen(places[cell], *rest) for cell, *rest in ghosts[: len(layout.ghosts)]]
        return Scene(places[pacman], seen, left(layout.food), left(layout.capsules))

    def text(self, state: State) -> str:
        """As a layout, with g for a ghost that is harmless."""
        scene, squares = self.scene(state), np.where(self.layout.walls, "%", " ")
        marks = dict.fromkeys(scene.food, ".") | dict.fromkeys(scene.capsules, "o")
        marks |= {ghost.place: "g" for ghost in scene.ghosts} | {scene.pacman: "P"}
        marks |= {ghost.place: "G" for ghost in scene.ghosts if not ghost.timer}
        for place, mark in marks.items():
            squares[place] = mark
        return "\n".join(map("".join, squares))

    def simulator(self) -> Simulator:
        return Simulator(
            self._reset,
            rules.step,
            rules.actions,
            all_actions=ACTIONS,
            features=features,
            by_action=True,
            parameters=self.table,
        )


def require_game(game: Game) -> Game:
    if not isinstance(game, Game):
        raise ModelError(f"{brief(game)} is not a Game. Make one with pac_man.Game(layout).")
    return game


@world("--discount 0.95", command="learn")
def pacman_simulator(
    layout: Map = "medium", *, chase: Chance = 0.0, fright: Fright | None = None
) -> Simulator:
    """A round of Pac-Man on a layout of any size, to learn on.

    The rules, states and actions are those of pacman. Its features speak of food and ghosts, and
    not of cells, so a policy that is learned on one layout plays any other.

    Parameters:
        layout: tiny, small, school, medium, large or arcade; or a layout's text, or its file.
        chase: The chance that a ghost heads for Pac-Man: 0 wanders, and 1 always chases.
        fright: The turns that a capsule lasts. By default, the layout's width plus its height.
    """
    return Game(layout, chase=chase, fright=fright).simulator()
