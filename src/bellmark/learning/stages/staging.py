"""From what the user gave as a world to the stages that runs act on."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.core.errors import NumbaError

from bellmark.errors import ModelError
from bellmark.learning.stages import spaces
from bellmark.learning.stages.compiled import CompiledEngine, can_compile
from bellmark.learning.stages.engine import Engine
from bellmark.learning.stages.live import LiveEngine, VectorEngine
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.open_stage import OpenStage
from bellmark.learning.stages.plain import PlainEngine, first_state
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.view import View, view_of
from bellmark.model.criteria import Average, Criterion, Reach, Total
from bellmark.model.mdp import MDP
from bellmark.model.packed import leaves
from bellmark.model.simulator import Simulator


class Needs(NamedTuple):
    """What a learner asks of a stage."""

    # How many steps back it looks at a state; 0 where it keeps a table of them all.
    reach: int = 0
    # Whether it sees features, and which if not the world's own.
    sees: bool = False
    features: Callable[..., Any] | None = None
    by_action: bool = False
    # Whether a live environment's action masks limit what is on offer.
    masks: bool = True
    exploring_starts: bool = False
    takes_vectors: bool = False
    may_end: bool = True


def require_world(world: Any) -> None:
    if not isinstance(world, MDP | Simulator) and not spaces.is_environment(world):
        raise ModelError(
            f"The world is a {type(world).__name__}. Give an MDP, a Simulator, or an environment "
            "from gymnasium.make."
        )


def suits_a_table(world: Any) -> bool:
    if not isinstance(world, Simulator):
        return isinstance(world, MDP) or spaces.is_discrete(spaces.space_of(world))
    states = [first_state(world)]
    # A first state of 0 may lead to 0.5. A fault here shows again in learning, with its place.
    with contextlib.suppress(Exception):
        last = world.actions_in(states[0])[-1], np.random.default_rng(0), *world.extra
        states.append(world.step(copy.deepcopy(states[0]), *last)[0])
    numbers = leaves(spaces.state_name(tuple(states)))
    return world.features is None and not any(isinstance(each, float) for each in numbers)


def open_stages(
    world: Any, criterion: Criterion, seeds: Sequence[np.random.SeedSequence], needs: Needs
) -> list[Stage]:
    """One for each seed."""
    if isinstance(world, Simulator):
        first_state(world)
    view = view_of(world, needs.features, needs.by_action) if needs.sees else None
    if isinstance(world, MDP):
        return [_model_stage(world, criterion, needs, view)] * len(seeds)
    if isinstance(criterion, Reach) or (
        isinstance(criterion, Total) and criterion.until is not None
    ):
        raise ModelError("A goal needs a model's labels. End the episode there, and use Total().")
    if spaces.is_vector(world) and not needs.takes_vectors:
        raise ModelError(
            "Only Reinforce, ActorCritic and PPO take a vector environment. Give a single one."
        )
    needs = needs._replace(may_end=not isinstance(criterion, Average))
    # The world's own random numbers must differ from the learner's.
    children = [np.random.SeedSequence(s.entropy, spawn_key=(*s.spawn_key, 0)) for s in seeds]
    return [_open_stage(world, seed, needs, view) for seed in children]


def _model_stage(mdp: MDP, criterion: Criterion, needs: Needs, view: View | None) -> ModelStage:
    if not isinstance(criterion, Reach):
        mdp.require_reward()
    goals = criterion.goals(mdp) if isinstance(criterion, Total | Reach) else None
    stage = ModelStage(mdp, goals, isinstance(criterion, Reach), needs.exploring_starts, view)
    if isinstance(criterion, Average) and stage.can_end:
        raise ModelError(
            "This model's episodes end, after which they earn 0 a step. Learn it under Total() or "
            "a discount; Average() is for tasks that go on for ever."
        )
    is_until = isinstance(criterion, Total) and criterion.until is not None
    if is_until and goals is not None and (end := stage.stray_end(goals)) is not None:
        raise ModelError(
            f"An episode can end in state {end!r}, short of the goal. That is infinitely bad, so "
            "cannot be learned. Make it a goal too, or use Total() or Reach."
        )
    return stage


def _open_stage(
    world: Any, seed: np.random.SeedSequence, needs: Needs, view: View | None
) -> OpenStage:
    # A step may take two places: one for the reset before it.
    places = 2 * (needs.reach + 2 * getattr(world, "num_envs", 1))
    ring = 1 << places.bit_length() if needs.reach else 0
    engine: Engine
    if isinstance(world, Simulator):
        engine = _compiled(world, seed, needs, view) or PlainEngine(world, seed, view, ring)
    else:
        kind = VectorEngine if spaces.is_vector(world) else LiveEngine
        engine = kind(world, seed, view, ring, needs.masks)
    minimize = isinstance(world, Simulator) and bool(world.minimize)
    return OpenStage(
        engine, view, ring, minimize, needs.may_end, partial(_open_stage, world, seed, needs, view)
    )


def _compiled(
    simulator: Simulator, seed: np.random.SeedSequence, needs: Needs, view: View | None
) -> CompiledEngine | None:
    if not can_compile(simulator, view and (needs.features or simulator.features)):
        return None
    try:
        return CompiledEngine(simulator, seed, view, needs.features)
    except ModelError:
        raise
    except TypeError, ValueError, IndexError, NumbaError:
        warnings.warn(
            "This simulator runs at the speed of Python. Compiled, its states must be numbers or "
            "tuples of numbers, and its actions a tuple, list or array of one type.",
            stacklevel=2,
        )
        return None
