"""What `bellmark learn` acts on: a model, a simulator or a live environment; and its policies."""

from typing import Any

import bellmark as bm
from bellmark.cli import inputs, scripts
from bellmark.cli.criteria import Asked
from bellmark.cli.model_names import environment_in, ready_world, script_in
from bellmark.cli.options import UNIFORM
from bellmark.cli.session import announce_compiling, note, progress
from bellmark.errors import ModelError
from bellmark.formats.environments import make_environment
from bellmark.formats.files import is_table
from bellmark.model.criteria import Criterion
from bellmark.model.mdp import MDP


def load_world(
    model: str,
    live: bool,
    sheet: str | None = None,
    minimize: bool | None = None,
    start: str | None = None,
    normalize: bool = False,
    reward: str | None = None,
) -> Any:
    identifier = environment_in(model)
    if live and identifier is None:
        raise ModelError(f"--live is for gym:ID, and {model!r} is not that. Leave it out.")
    announce_compiling()
    with progress("Reading the model"):
        world = ready_world(model) if identifier is None else _environment(identifier, live)
    if world is None or isinstance(world, MDP):
        return inputs.load_model(model, sheet, minimize, start, normalize, reward, world)
    if start or reward:
        raise ModelError(f"{'--start' if start else '--reward'} needs a model; {model} has none.")
    return world


def _environment(identifier: str, live: bool) -> Any:
    """Its model, where it gives one."""
    environment = make_environment(identifier)
    try:
        return environment if live else bm.from_gymnasium(environment)
    except ModelError:
        note(f"{identifier} gives no true model, so it is played live, and nothing is graded.")
        return environment


def load_features(given: str | None) -> Any:
    if given is None:
        return None
    if (script := script_in(given)) is None:
        raise ModelError(f"--features is {given!r}. Give a function, as FILE.py:NAME.")
    return scripts.load_function(*script)


def criterion_for(
    world: Any,
    discount: float | None,
    total: bool,
    until: list[str] | None,
    reach: list[str] | None,
    average: bool,
) -> Criterion:
    if discount is None and not (total or until or reach or average):
        raise ModelError(
            "Give a criterion: --discount 0.99, --total, --until GOAL, --reach GOAL or --average."
        )
    if (until or reach) and not isinstance(world, MDP):
        raise ModelError("--until and --reach need a model. Give --total or a --discount.")
    return Asked(discount, None, None, total, until, reach, average).criterion(world)


def load_policy(given: str, world: Any, normalize: bool) -> Any:
    """The word "uniform", a table, or a file from `save`."""
    if given == UNIFORM:
        return given
    if not is_table(given):
        if isinstance(policy := bm.load(given), bm.Run):
            raise ModelError(f"{given} holds a run. Give a policy, as --write-policy makes.")
        return policy
    return bm.read_policy(given, world if isinstance(world, MDP) else None, normalize=normalize)
