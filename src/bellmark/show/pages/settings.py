"""What is needed to repeat a result."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import numpy as np

from bellmark.bandits.problems import Problem
from bellmark.bandits.results import Result
from bellmark.experiments.sweep import Sweep
from bellmark.learning.run import Run
from bellmark.model.mdp import MDP
from bellmark.offline.estimation import Estimate
from bellmark.planning.solution import Evaluation
from bellmark.show.text import label

_PACKAGES = "Bellmark", "NumPy", "SciPy", "Numba", "Polars", "Gymnasium"


def versions() -> dict[str, str]:
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    system = f"{platform.system()} {platform.machine()}"
    return {"Versions": f"{packages}; Python {platform.python_version()} on {system}"}


def of_world(world: Any) -> dict[str, str]:
    if not isinstance(world, MDP):
        return {} if world is None else {"World": str(world)}
    digest = hashlib.sha256(bytes([world.minimize]))
    for array in *world.rows, world.pair_reward, world.outcome_reward, world.start:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return {"Model": f"SHA-256 of its transitions, rewards and start: {digest.hexdigest()}"}


def of_evaluation(result: Evaluation) -> dict[str, str]:
    method = f"{result.method}, which took {result.seconds:.3g} s"
    return {"Criterion": repr(result.criterion), "Method": method} | of_world(result.mdp)


def of_run(run: Run) -> dict[str, str]:
    course = {name: getattr(run, name) for name in ("criterion", "seed", "episode_limit", "policy")}
    return {"Learner": repr(run.learner)} | _titled(course) | of_world(run.mdp)


def of_sweep(sweep: Sweep) -> dict[str, str]:
    course = {each.name: getattr(sweep.course, each.name) for each in fields(sweep.course)}
    if isinstance(sweep.world, Problem):
        del course["checkpoints"]
    variants = "\n".join(f"{label(each.title)}: {each.contender!r}" for each in sweep.variants)
    return _titled(course | {"runs": sweep.runs}) | of_world(sweep.world) | {"Variants": variants}


def of_bandits(results: Sequence[Result]) -> dict[str, str]:
    """Results that a user has put side by side may differ in any of these."""
    return {
        name.title(): "\n".join(dict.fromkeys(repr(getattr(each, name)) for each in results))
        for name in ("problem", "strategy", "steps", "runs", "seed")
    }


def of_estimate(estimate: Estimate) -> dict[str, str]:
    return _titled({name: getattr(estimate, name) for name in ("method", "interval", "confidence")})


def _titled(settings: dict[str, Any]) -> dict[str, str]:
    return {
        name.replace("_", " ").capitalize(): str(setting)
        for name, setting in settings.items()
        if setting is not None
    }
