"""An experiment, from a TOML file. Its keys are the options of `learn` and `bandit`."""

import contextlib
import io
import reprlib
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bellmark.cli import bandit_inputs
from bellmark.cli.learners import RATES, RULES, approximator_from, learner_from, settings_of
from bellmark.cli.learning_inputs import criterion_for, load_features, load_policy, load_world
from bellmark.cli.model_names import files_in
from bellmark.errors import ModelError
from bellmark.experiments.jobs import Course
from bellmark.experiments.variants import Contender, Variant, combinations
from bellmark.formats.files import decode
from bellmark.formats.unpacking import read_whole
from bellmark.model.names import did_you_mean
from bellmark.worlds.catalogue import spelling

MOST_BYTES = 2**20
TEXT, NUMBER, FLAG, GOALS = (str,), (int, float), (bool,), (str, int, list)
KINDS: dict[Any, str] = {
    TEXT: "text in quotes",
    NUMBER: "a number",
    FLAG: "true or false",
    GOALS: "a label or a list",
    (dict,): "a table",
}
SHARED: dict[str, tuple[type, ...]] = {"results": TEXT, "version": (str, int, float)}
SHARED |= dict.fromkeys(["steps", "runs", "seed"], NUMBER)
FOR_BANDITS = SHARED | {"problem": TEXT, "strategies": (dict,)}
FOR_LEARNERS = SHARED | {"learners": (dict,), "until": GOALS, "reach": GOALS, "start": (str, int)}
FOR_LEARNERS |= dict.fromkeys(["world", "policy", "reward", "sheet"], TEXT)
FOR_LEARNERS |= dict.fromkeys(["discount", "episodes", "episode_limit", "checkpoints"], NUMBER)
FOR_LEARNERS |= dict.fromkeys(["total", "average", "minimize", "normalize", "live"], FLAG)


class Experiment(NamedTuple):
    world: Any
    variants: list[Variant]
    course: Course
    runs: int
    results: Path | None
    version: str | None
    # The files that it read.
    inputs: list[Path]


@contextlib.contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(*(f"{place}: {problem}" for problem in error.problems)) from None


def read_experiment(path: Path) -> Experiment:
    """The paths in it are taken from its own folder."""
    text = decode(read_whole(path, MOST_BYTES, "an experiment"), path, "Save it as UTF-8")
    try:
        table = tomllib.loads(io.StringIO(text, newline=None).read())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid TOML: {error}.") from None
    with _at(path), contextlib.chdir(path.parent):
        is_bandit = "world" not in map(spelling, table) and "learners" not in map(spelling, table)
        kinds = FOR_BANDITS if is_bandit and {"problem", "strategies"} & {*table} else FOR_LEARNERS
        keys = _known(table, [*kinds])
        for key, value in keys.items():
            if type(value) not in kinds[key]:
                raise ModelError(f"{key} is {value!r}. Give {KINDS.get(kinds[key], KINDS[TEXT])}.")
            if (type(value) is int and abs(value) > sys.float_info.max) or "\0" in str(value):
                raise ModelError(f"{key} is {reprlib.repr(value)}, out of range. Correct it.")
        return (_of_bandits if kinds is FOR_BANDITS else _of_learners)(keys)


def _known(table: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    keys = {spelling(key): value for key, value in table.items()}
    if len(keys) < len(table):
        raise ModelError("A key is given twice, in two spellings. Keep one.")
    for key in keys:
        if key not in allowed:
            hint = did_you_mean(key, allowed)
            if not hint and key in FOR_LEARNERS:
                hint = " It belongs at the top of the file, above every [table]."
            raise ModelError(f"There is no key {key!r} here.{hint} The keys: {', '.join(allowed)}.")
    return keys


def _needed(keys: dict[str, Any], key: str, example: str) -> Any:
    if not keys.get(key):
        raise ModelError(f"It has no {key}. Add, for example: {example}")
    return keys[key]


def _experiment(
    keys: dict[str, Any], world: Any, variants: list[Variant], **own: Any
) -> Experiment:
    usual = dict.fromkeys(["criterion", "steps", "episodes", "episode_limit", "policy", "minimize"])
    settings: dict[str, Any] = {
        key: keys.get(key, x) for key, x in (usual | {"seed": 0, "checkpoints": 20}).items()
    }
    named = [keys.get(key, "") for key in ("world", "policy", "start")]
    for table in keys.get("learners", {}).values():
        for key, value in table.items():
            if spelling(key) in ("features", "behaviour"):
                named += value if isinstance(value, list) else [value]
    read = [file for name in named for file in files_in(str(name))]
    return Experiment(
        world,
        variants,
        Course(**settings | own),
        keys.get("runs", 30),
        Path(keys["results"]).absolute() if "results" in keys else None,
        str(keys["version"]) if "version" in keys else None,
        [Path(file).absolute() for file in read if Path(file).is_file()],
    )


def _variants(group: str, tables: dict[str, Any], allowed: Any, build: Any) -> list[Variant]:
    """Each table is a contender of its `kind`, or of its name. A list in it is a grid's values."""
    variants = []
    for name, table in tables.items():
        with _at(f"[{group}.{name}]"):
            if not isinstance(table, dict):
                raise ModelError(f"It is {table!r}. Give each contender a table of its own.")
            kind = str(table.get("kind", name))
            keys = _known(table, ["kind", *allowed(kind)])
            keys.pop("kind", None)
            grid = {key: values for key, values in keys.items() if isinstance(values, list)}
            variants += [
                Variant(name, each, build(kind, keys | each)) for each in combinations(grid)
            ]
    return variants


def _of_learners(keys: dict[str, Any]) -> Experiment:
    model, normalize = _needed(keys, "world", 'world = "cliff"'), keys.get("normalize", False)
    tables, start = _needed(keys, "learners", "[learners.sarsa]"), keys.get("start")
    reading_keys = keys.get("sheet"), keys.get("minimize"), None if start is None else str(start)
    world = load_world(model, keys.get("live", False), *reading_keys, normalize, keys.get("reward"))
    until, reach = (
        list(map(str, goals if isinstance(goals := keys.get(key, []), list) else [goals])) or None
        for key in ("until", "reach")
    )
    if not {"discount", "total", "until", "reach", "average"} & {*keys}:
        raise ModelError("It has no criterion. Add discount = 0.99, total = true, or the like.")
    total, average = keys.get("total", False), keys.get("average", False)
    criterion = criterion_for(world, keys.get("discount"), total, until, reach, average)
    policy = load_policy(keys["policy"], world, normalize) if "policy" in keys else None

    def allowed(kind: str) -> list[str]:
        settings = settings_of(kind, policy is not None)
        return settings + ["features"] * ("approximator" in settings)

    def build(kind: str, given: dict[str, Any]) -> Contender:
        settings = {key: str(x) if key in {*RATES, *RULES} else x for key, x in given.items()}
        if "behaviour" in settings:
            settings["behaviour"] = load_policy(str(settings["behaviour"]), world, normalize)
        if {"approximator", "features"} & {*settings}:
            features = load_features(
                str(settings.pop("features")) if "features" in settings else None
            )
            settings["approximator"] = approximator_from(
                str(given.get("approximator", "features")), features
            )
        return learner_from(kind, settings, policy is not None)

    variants = _variants("learners", tables, allowed, build)
    return _experiment(keys, world, variants, criterion=criterion, policy=policy)


def _of_bandits(keys: dict[str, Any]) -> Experiment:
    def build(kind: str, given: dict[str, Any]) -> Contender:
        typed = ",".join(f"{key}={str(value).lower()}" for key, value in given.items())
        _, strategy = bandit_inputs.strategy_from(f"{kind}:{typed}")
        if isinstance(strategy, dict):
            raise ModelError("Give several values as a list, such as [0.1, 0.2].")
        return strategy

    problem = bandit_inputs.problem_from(_needed(keys, "problem", 'problem = "testbed"'))
    tables = _needed(keys, "strategies", "[strategies.ucb]")
    return _experiment(
        keys, problem, _variants("strategies", tables, bandit_inputs.settings_of, build)
    )
