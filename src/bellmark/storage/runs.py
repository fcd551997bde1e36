"""A run as plain data, and back."""

from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Integers
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.learning.exploration import Exploration
from bellmark.learning.grading import exact_answer
from bellmark.learning.memory import Memory
from bellmark.learning.off_policy_monte_carlo import OffPolicyMonteCarlo
from bellmark.learning.run import Run
from bellmark.learning.seeds import Seeds
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.open_stage import OpenStage
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.staging import open_stages, require_world
from bellmark.model.mdp import MDP

Arrays = dict[str, NDArray[Any]]


def run_record(run: Run) -> dict[str, Any]:
    stage, learner = run.memories[0].stage, run.learner
    if isinstance(learner, OffPolicyMonteCarlo):
        learner = replace(learner, behaviour=_as_data(learner.behaviour, stage))
    return {each.name: getattr(run, each.name) for each in fields(run)} | {
        "learner": learner,
        "policy": _as_data(run.policy, stage),
        "memories": _joined([memory.arrays for memory in run.memories]),
        # The answer is found again on loading, so that no file has to carry a proof.
        "exact": run.exact is not None,
        "world": run.mdp
        or [
            memory.stage.snapshot()
            for memory in run.memories
            if isinstance(memory.stage, OpenStage)
        ],
    }


def _joined(tables: list[Arrays]) -> dict[str, tuple[Integers, NDArray[Any]]]:
    """By name: each run's length, or -1, and their arrays end to end, as one entry of the file."""
    return {
        name: (
            np.array([len(own[name]) if name in own else -1 for own in tables]),
            np.concatenate([own[name] for own in tables if name in own]),
        )
        for name in dict.fromkeys(chain(*tables))
    }


def _parted(joined: dict[str, tuple[Integers, NDArray[Any]]]) -> list[Arrays]:
    tables: list[Arrays] = [{} for _ in joined["stream"][0]]
    for name, (lengths, whole) in joined.items():
        ends = np.maximum(lengths, 0).cumsum().tolist()
        for own, length, end in zip(tables, lengths.tolist(), ends, strict=True):
            if length >= 0:
                own[name] = whole[end - length : end]
    return tables


def _as_data(policy: Any, stage: Stage) -> Any:
    """On a model, even a policy that was given as a function has a table."""
    if policy is None or isinstance(policy, str | Exploration):
        return policy
    if isinstance(stage, ModelStage):
        return stage.policy(policy)
    return getattr(policy, "policy", policy)


def restore_run(record: dict[str, Any], world: Any, path: PathLike) -> Run:
    saved, was_graded, tables = record.pop("world"), record.pop("exact"), record.pop("memories")
    # Version 1 has a list of each run's arrays.
    tables = tables if isinstance(tables, list) else _parted(tables)
    run = Run(**record, memories=[])
    has_model = not isinstance(saved, list)
    if has_model and world is not None:
        raise ModelError(f"{path} holds the model that it was learned on. Give no other world.")
    if not has_model and (world is None or isinstance(world, MDP)):
        raise ModelError(
            f"{path} was learned on a simulator or a live environment, and a file holds no code. "
            "Give that world again."
        )
    world, seeds = saved if has_model else world, Seeds(run.seed, range(len(tables)))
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
