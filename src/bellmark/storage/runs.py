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
from bellmark.learning.stages.stage import Stage
from bellmark.learning.stages.staging import open_stages
lazy from bellmark.learning.stages.staging import restore_stage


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
        "world": run.mdp or [memory.stage.snapshot() for memory in run.memories],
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
    if isinstance(saved, list):
        stages = [restore_stage(snapshot, world) for snapshot in saved]
    elif world is None:
        seeds = np.random.SeedSequence(run.seed).spawn(len(tables))
        anywhere = getattr(run.learner, "exploring_starts", False)
        stages = open_stages(saved, run.criterion, seeds, anywhere)
    else:
        raise ModelError(f"{path} holds the model that it was learned on. Give no other world.")
    run.memories = list(map(Memory, stages, tables, strict=False))
    if was_graded and isinstance(stages[0], ModelStage):
        run.exact = exact_answer(stages[0], run.criterion, run.policy, run.minimize)
    return run
