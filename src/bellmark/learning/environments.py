"""Bellmark's worlds as Gymnasium environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.learning.stages.live import MASK
from bellmark.learning.stages.view import view_of
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator


def to_gymnasium(world: MDP | Simulator) -> gymnasium.Env[Any, Any]:
    """An environment whose actions are positions in its `actions`. Costs become negative rewards.

    A model's observations are positions in its `states`, and a simulator's are its features.
    `info["action_mask"]` marks the actions on offer; any other does what the first of them does.
    """
    if not isinstance(world, MDP | Simulator):
        raise ModelError(f"Give to_gymnasium an MDP or a Simulator, not a {type(world).__name__}.")
    return ModelEnvironment(world) if isinstance(world, MDP) else SimulatorEnvironment(world)


class Environment(gymnasium.Env[Any, Any]):
    def __init__(self, actions: tuple[Any, ...], minimize: bool) -> None:
        self.actions, self.action_space = actions, spaces.Discrete(len(actions))
        self.state: Any = None
        self._sign = -1.0 if minimize else 1.0
        # The positions of the actions on offer.
        self._offer: list[int] = []

    def _start(self) -> Any:
        raise NotImplementedError

    def _move(self, place: int) -> tuple[Any, float, bool, bool]:
        raise NotImplementedError

    def _look(self, has_ended: bool) -> tuple[Any, list[int]]:
        """The observation and the offer."""
        raise NotImplementedError

    def _observe(self, has_ended: bool) -> tuple[Any, dict[str, Any]]:
        observation, self._offer = self._look(has_ended)
        mask = np.zeros(len(self.actions), np.int8)
        mask[self._offer] = 1
        return observation, {MASK: mask}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._start()
        return self._observe(False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if action not in range(len(self.actions)):
            raise ModelError(f"The action is {action!r}. Give 0 to {len(self.actions) - 1}.")
        reward, terminated, truncated = 0.0, True, False
        if self._offer:
            place = self._offer.index(action) if action in self._offer else 0
            self.state, reward, terminated, truncated = self._move(place)
        observation, info = self._observe(terminated)
        return observation, 0 + self._sign * reward, not self._offer, truncated, info


class ModelEnvironment(Environment):
    def __init__(self, mdp: MDP) -> None:
        mdp.require_reward()
        super().__init__(tuple(mdp.action_names), mdp.minimize)
        self.mdp, self.states = mdp, mdp.states
        self.observation_space = spaces.Discrete(len(mdp.states))
        self._starts = np.cumsum(mdp.start * ~mdp.ended)
        if not self._starts[-1]:
            raise ModelError("Every episode ends where it starts. Give another start.")

    def _draw(self, running_sums: Floats) -> int:
        return int(running_sums.searchsorted(self.np_random.random() * running_sums[-1], "right"))

    def _start(self) -> int:
        return self._draw(self._starts)

    def _move(self, place: int) -> tuple[int, float, bool, bool]:
        mdp, rows = self.mdp, self.mdp.rows
        pair = int(rows.first_pair[self.state]) + place
        first, last = rows.first_outcome[pair : pair + 2].tolist()
        outcome = first + (last - first > 1 and self._draw(rows.probability[first:last].cumsum()))
        reward = (
            mdp.pair_reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward[outcome]
        )
        state = int(mdp.next_state[outcome])
        has_ended = rows.successor[outcome] == len(mdp.states) or mdp.ended[state]
        return state, float(reward), bool(has_ended), False

    def _look(self, has_ended: bool) -> tuple[int, list[int]]:
        first, last = self.mdp.rows.first_pair[self.state : self.state + 2]
        return self.state, [] if has_ended else self.mdp.pair_action[first:last].tolist()


class SimulatorEnvironment(Environment):
    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self._view = simulator, view_of(simulator, None, False)
        super().__init__(self._view.all_actions, simulator.minimize)
        sides = [self._view.low, self._view.high]
        if self._view.by_action:
            sides = [
                np.tile(side, (len(self.actions), 1))
                for side in map(_with_zero, sides, (-1, 1), strict=False)
            ]
        self.observation_space = spaces.Box(sides[0], sides[1], dtype=np.float64)

    def _start(self) -> Any:
        return self.simulator.reset(self.np_random, *self.simulator.extra)

    def _move(self, place: int) -> tuple[Any, float, bool, bool]:
        action, last = self.actions[self._offer[place]], (self.np_random, *self.simulator.extra)
        state, reward, terminated, *truncated = self.simulator.step(self.state, action, *last)
        return state, float(reward), bool(terminated), any(truncated)

    def _look(self, has_ended: bool) -> tuple[Floats, list[int]]:
        view = self._view
        offer = () if has_ended else view.actions_in(self.state)
        codes, rows = [view.code_of[a] for a in offer], np.zeros((len(self.actions), len(view.low)))
        view.write(self.state, offer, rows)
        if not view.by_action:
            return rows[0], codes
        by_code = np.zeros_like(rows)
        by_code[codes] = rows[: len(codes)]
        return by_code, codes


def _with_zero(bound: Floats, side: int) -> Floats:
    """An action that is not on offer has features of 0."""
    return side * np.maximum(side * bound, 0)
