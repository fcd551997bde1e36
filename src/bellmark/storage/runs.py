"""A run as plain data, and back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.learning.exploration import Exploration
from bellmark.learning.grading import exact_answer
from bellmark.learning.memory import Memory
from bellmark.learning.off_policy_monte_carlo import OffPolicyMonteCarlo
from bellmark.learning.run import Run
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.open_stage import OpenStage
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.staging import open_stages, require_world
from bellmark.model.mdp import MDP


def run_record(run: Run) -> dict[str, Any]:
    stage, learner = run.memories[0].stage, run.learner
    if isinstance(learner, OffPolicyMonteCarlo):
        learner = replace(learner, behaviour=_as_data(learner.behaviour, stage))
    return {each.name: getattr(run, each.name) for each in fields(run)} | {
        "learner": learner,
        "policy": _as_data(run.policy, stage),
        "memories": [memory.arrays for memory in run.memories],
        # The answer is found again on loading, so that no file has to carry a proof.
        "exact": run.exact is not None,
        "world": run.mdp
        or [
            memory.stage.snapshot()
            for memory in run.memories
            if isinstance(memory.stage, OpenStage)
        ],
    }


def _as_data(policy: Any, stage: Stage) -> Any:
    """On a model, even a policy that was given as a function has a table."""
    if policy is None or isinstance(policy, str | Exploration):
        return policy
    if isinstance(stage, ModelStage):
        return stage.policy(policy)
    return getattr(policy, "policy", policy)


def restore_run(record: dict[str, Any], world: Any, path: PathLike) -> Run:
    saved, was_graded, tables = record.pop("world"), record.pop("exact"), record.pop("memories")
    run = Run(**record, memories=[])
    has_model = not isinstance(saved, list)
    if has_model and world is not None:
        raise ModelError(f"{path} holds the model that it was learned on. Give no other world.")
    if not has_model and (world is None or isinstance(world, MDP)):
        raise ModelError(
            f"{path} was learned on a simulator or a live environment, and a file holds no code. "
            "Give that world again."
        )
    world, seeds = (
        saved if has_model else world,
        np.random.SeedSequence(run.seed).spawn(len(tables)),
    )
    require_world(world)
    stages = open_stages(world, run.criterion, seeds, run.learner.needs(world, run.policy))
    for number, stage in enumerate(stages):
        if isinstance(stage, OpenStage):
            stage.restore(saved[number])
    run.memories = list(map(Memory, stages, tables, strict=False))
    if stages[0].view is not None:
        _require_same_weights(run, path)
    if was_graded and isinstance(stages[0], ModelStage):
        run.exact = exact_answer(stages[0], run.criterion, run.policy, run.minimize)
    return run


def _require_same_weights(run: Run, path: PathLike) -> None:
    """Kernels trust the weights to fit the features."""
    saved = run.memories[0].arrays
    fresh = Memory(run.memories[0].stage, {"stream": saved["stream"]})
    run.learner.plan(fresh, run.setting)
    if any(len(saved[key]) != len(fresh.arrays[key]) for key in {"values", "critic"} & {*saved}):
        raise ModelError(f"{path} was learned on another number of features. Give the same ones.")
