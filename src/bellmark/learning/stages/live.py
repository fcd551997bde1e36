"""Live Gymnasium environments, single and vector."""

import copy
from typing import Any

import numpy as np
lazy from gymnasium.vector import AutoresetMode
lazy from gymnasium.vector.utils import iterate

from bellmark.errors import ModelError
from bellmark.learning.stages.engine import PythonEngine
from bellmark.learning.stages.spaces import actions_of
from bellmark.learning.stages.view import View
from bellmark.model.function_errors import brief

MASK = "action_mask"


class LiveEngine(PythonEngine):
    """Runs take turns on the one environment. Each seeds it when it begins, or goes on."""

    def __init__(
        self, env: Any, seed: np.random.SeedSequence, view: View | None, ring: int, masks: bool
    ) -> None:
        self.env, self.actions = env, view.all_actions if view else actions_of(env)
        super().__init__(len(self.actions), view, ring, getattr(env, "num_envs", 1))
        self.seed, self.masks = int(seed.generate_state(1)[0]), masks
        self.fixed_actions, self.is_seeded, self.mask = self.actions, False, None
        self._offers: dict[bytes, tuple[int, ...]] = {}

    def _reset(self) -> tuple[Any, Any]:
        seed, self.is_seeded = None if self.is_seeded else self.seed, True
        return self.env.reset(seed=seed)  # type: ignore[no-any-return]

    def start(self, lane: int) -> Any:
        observation, info = self._reset()
        self.mask = info.get(MASK)
        return observation

    def move(self, lane: int, action: Any) -> tuple[Any, Any, Any, Any]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.mask = info.get(MASK)
        return observation, reward, terminated, truncated

    def offer_in(self, state: Any, known: tuple[Any, ...] | None) -> tuple[Any, ...]:
        offer = self.actions
        if self.mask is not None and self.masks:
            mask = np.asarray(self.mask)
            if (found := self._offers.get(key := mask.tobytes())) is None:
                if mask.shape != (len(offer),):
                    raise ModelError(f"The {MASK} {brief(mask)} needs {len(offer)} entries.")
                found = self._offers[key] = tuple(offer[at] for at in np.flatnonzero(mask))
            offer = found
        if known is not None and offer != known:
            raise ModelError(
                f"The observation {brief(state)} came with the actions {known}, and now with "
                f"{offer}. A table needs one {MASK} for each: make it part of the observation."
            )
        return offer

    def snapshot(self) -> dict[str, Any]:
        following = np.random.SeedSequence(self.seed).generate_state(1)[0]
        return super().snapshot() | {"seed": int(following) if self.is_seeded else self.seed}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        self.seed = snapshot["seed"]
        return super().restore(snapshot)


class VectorEngine(LiveEngine):
    """The first lane to move steps them all, by their announced actions. The rest collect."""

    def __init__(self, env: Any, *rest: Any) -> None:

        super().__init__(env, *rest)
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)).name
        # For each lane: an observation and mask to begin with, and the outcome of its action.
        self.starts: dict[int, tuple[Any, Any]] = {}
        self.outcomes: dict[int, tuple[Any, ...]] = {}

    def _by_lane(self, observations: Any, info: dict[str, Any]) -> list[tuple[Any, Any]]:

        if not isinstance(observations, np.ndarray):
            observations = iterate(self.env.observation_space, observations)
        return [(each, _mask_in(info, lane)) for lane, each in enumerate(observations)]

    def start(self, lane: int) -> Any:
        if not self.is_seeded:
            self.starts = dict(enumerate(self._by_lane(*self._reset())))
        if lane not in self.starts:
            raise ModelError(
                "A vector environment ends its own episodes. Leave out episode_limit, and give "
                "max_episode_steps to gymnasium.make_vec."
            )
        observation, self.mask = self.starts.pop(lane)
        return observation

    def move(self, lane: int, action: Any) -> tuple[Any, Any, Any, Any]:
        if not self.outcomes:
            self._step(self.announced.tolist())
            # With every lane sitting out, none would ask for the step that resets them.
            if self.idle.all():
                self._step([-1] * len(self.offer))
        observation, self.mask, reward, terminated, truncated = self.outcomes.pop(lane)
        return observation, reward, terminated, truncated

    def _step(self, places: list[int]) -> None:
        first = self.actions[0]
        actions = [
            offer[at] if at >= 0 else first for offer, at in zip(self.offer, places, strict=True)
        ]
        observations, rewards, terminated, truncated, info = self.env.step(np.array(actions))
        seen, ended = self._by_lane(observations, info), terminated | truncated
        results = zip(rewards.tolist(), terminated.tolist(), truncated.tolist(), strict=True)
        for lane, result in enumerate(results):
            arrival = seen[lane]
            if places[lane] < 0:
                self.starts[lane] = arrival
                continue
            if self.mode == "SAME_STEP" and ended[lane]:
                self.starts[lane] = arrival
                arrival = info["final_obs"][lane], _mask_in(info.get("final_info", {}), lane)
            elif ended[lane]:
                arrival = copy.deepcopy(arrival)
            self.outcomes[lane] = (*arrival, *result)
        if self.mode == "NEXT_STEP":
            self.idle[:] = ended
        elif self.mode == "DISABLED" and ended.any():
            seen = self._by_lane(*self.env.reset(options={"reset_mask": ended}))
            self.starts |= {lane: seen[lane] for lane in np.flatnonzero(ended).tolist()}


def _mask_in(info: dict[str, Any], lane: int) -> Any:
    if MASK not in info or (f"_{MASK}" in info and not info[f"_{MASK}"][lane]):
        return None
    return info[MASK][lane]
