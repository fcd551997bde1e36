"""Gymnasium environments. `gymnasium.make("bellmark.envs:PacMan-v0")` imports this module."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.worlds.pac_man.game import Game
from bellmark.worlds.pac_man.layout import ACTIONS, RIGHT
from bellmark.worlds.pac_man.match import Frame
from bellmark.worlds.pac_man.rules import PLAYING, RECOVERY, WON
lazy from bellmark.show.games.pacman_gif import picture

Planes = NDArray[np.float32]
# The planes from GHOSTS on are by heading.
WALLS, FOOD, CAPSULES, PACMAN, FRIGHT, RECOVERING, GHOSTS = range(7)


class PacManEnv(gymnasium.Env[Planes, np.int64]):
    """A round of Pac-Man. The parameters are those of `bm.worlds.pacman`.

    An observation has a plane of the layout's shape for walls, food, capsules and Pac-Man; for the
    share left of a ghost's fright and of its recovery; and for ghosts of each of the five headings.
    `info` has the `action_mask`, whether the round is `won`, and the `state` of the exact model.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        layout: PathLike = "medium",
        chase: float = 0.0,
        fright: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ModelError(f"render_mode is {render_mode!r}. Give 'ansi' or 'rgb_array'.")
        game = self.game = Game(layout, chase=chase, fright=fright)
        self.render_mode, self.action_space = render_mode, gymnasium.spaces.Discrete(len(ACTIONS))
        shape = GHOSTS + len(ACTIONS), *game.layout.walls.shape
        self.observation_space = gymnasium.spaces.Box(0, 1, shape, np.float32)
        self._frame = self._first = Frame(game, game.start, RIGHT, 0, 1, 1, 1, PLAYING, 0)
        self._planes = np.zeros(shape, np.float32)
        self._planes[WALLS] = game.layout.walls

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Planes, dict[str, Any]]:
        super().reset(seed=seed)
        self._frame = self._first
        for plane, kind in (FOOD, self.game.layout.food), (CAPSULES, self.game.layout.capsules):
            self._planes[plane][~self.game.layout.walls] = kind
        return self._observe()

    def step(self, action: Any) -> tuple[Planes, float, bool, bool, dict[str, Any]]:
        before = self._frame
        action = action.item() if isinstance(action, np.ndarray) and action.size == 1 else action
        state, points, status = self.game.turn(before.state, action, self.np_random)
        self._frame = before.after(action, state, points, status)
        self._planes[FOOD:PACMAN, *self.game.places[state[0]]] = 0
        planes, info = self._observe()
        return planes, points, status != PLAYING, False, info

    def _observe(self) -> tuple[Planes, dict[str, Any]]:
        game, planes, state = self.game, self._planes.copy(), self._frame.state
        planes[PACMAN, *game.places[state[0]]] = 1
        for cell, heading, timer in state[1][: len(game.layout.ghosts)]:
            planes[GHOSTS + heading, *game.places[cell]] = 1
            if timer:
                plane, most = (FRIGHT, game.fright) if timer > 0 else (RECOVERING, -RECOVERY)
                planes[plane, *game.places[cell]] = timer / most
        mask = (game.layout.neighbours[state[0]] >= 0).astype(np.int8)
        return planes, {"action_mask": mask, "won": self._frame.status == WON, "state": state}

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return np.array(picture(self._frame))
        return self.game.text(self._frame.state) if self.render_mode else None


gymnasium.register("PacMan-v0", f"{__name__}:PacManEnv", max_episode_steps=2_000)
