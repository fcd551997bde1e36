"""From the command line's words to a learner."""

import re
from dataclasses import fields
from typing import Any

import bellmark as bm
from bellmark.errors import ModelError
from bellmark.learning.approximators import Approximator
from bellmark.learning.learner import Learner
from bellmark.learning.rates import ByVisits, Exponential, Linear, Schedule
from bellmark.model.names import did_you_mean

LEARNERS = {
    "q-learning": "QLearning",
    "double-q-learning": "DoubleQLearning",
    "sarsa": "Sarsa",
    "expected-sarsa": "ExpectedSarsa",
    "td": "TD",
    "monte-carlo": "MonteCarlo",
    "off-policy-monte-carlo": "OffPolicyMonteCarlo",
    "dyna-q": "DynaQ",
    "prioritized-sweeping": "PrioritizedSweeping",
    "reinforce": "Reinforce",
    "actor-critic": "ActorCritic",
    "ppo": "PPO",
}
RULES = {"epsilon": "EpsilonGreedy", "temperature": "Softmax", "ucb": "UCB"}
SCHEDULES: dict[str, Any] = {"linear": Linear, "exponential": Exponential, "visits": ByVisits}
PYTHON_ONLY = {"scale_errors", "discount_steps"}
RATES = {"step_size", "critic_step_size", "entropy"}
# Each of these options turns off the setting beside it.
OPPOSITES = {"first_visit": "every_visit", "baseline": "no_baseline"}


def option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _kind_of(typed: str, is_prediction: bool) -> tuple[str, type[Learner]]:
    name = re.sub("[_ ]", "-", typed.lower())
    if name not in LEARNERS:
        raise ModelError(
            f"There is no learner {typed!r}.{did_you_mean(name, list(LEARNERS))} "
            f"The learners: {', '.join(LEARNERS)}."
        )
    kind = getattr(bm, LEARNERS[name])
    if is_prediction and not kind.predicts:
        raise ModelError(f"{name} finds its own policy. With --policy, give --learner td.")
    if not is_prediction and not kind.controls:
        raise ModelError(f"{name} learns a given policy's values. Give --policy FILE or uniform.")
    return name, kind


def settings_of(typed: str, is_prediction: bool) -> list[str]:
    return [*_fields_by_option(_kind_of(typed, is_prediction)[1], is_prediction)]


def learner_from(typed: str, settings: dict[str, Any], is_prediction: bool) -> Learner:
    """`settings` holds the options that were given, under their names in Python."""
    name, kind = _kind_of(typed, is_prediction)
    field_of = _fields_by_option(kind, is_prediction)
    arguments: dict[str, Any] = {}
    for given, value in settings.items():
        if given not in field_of:
            raise ModelError(
                f"{name} has no setting {option(given)}{' with --policy' * is_prediction}. "
                f"It takes {', '.join(map(option, field_of))}."
            )
        if field_of[given] in arguments:
            rivals = [option(other) for other in settings if field_of.get(other) == field_of[given]]
            raise ModelError(f"{' and '.join(rivals)} are different ways to explore. Give one.")
        if given in RULES:
            value = getattr(bm, RULES[given])(schedule_from(given, value))
        elif given in RATES:
            value = schedule_from(given, value)
        arguments[field_of[given]] = not value if given in OPPOSITES.values() else value
    learner: Learner = kind(**arguments)
    return learner


def _fields_by_option(kind: type[Learner], is_prediction: bool) -> dict[str, str]:
    names = [each.name for each in fields(kind) if each.init and each.name not in PYTHON_ONLY]
    field_of = {OPPOSITES.get(name, name): name for name in names}
    explorer = field_of.pop("explore", field_of.get("behaviour"))
    return field_of | (dict.fromkeys(RULES, explorer) if explorer and not is_prediction else {})


def approximator_from(typed: str, features: Any) -> Approximator:
    kind, _, figures = typed.partition(":")
    sizes = [int(figure) for figure in figures.split(",") if figure.strip().isdecimal()]
    match kind.lower(), sizes if len(sizes) == figures.count(",") + bool(figures) else None:
        case "table", [] if features is None:
            return bm.Tabular()
        case "features", []:
            return bm.Features(features)
        case "tiles", []:
            return bm.Tiles(features=features)
        case "tiles", [tilings, tiles]:
            return bm.Tiles(tilings=tilings, tiles=tiles, features=features)
        case "network", [*_]:
            return bm.Network(sizes or bm.Network.hidden, features)
    raise ModelError(
        f"--approximator is {typed!r}. Give {'table, ' * (features is None)}features, tiles, "
        "tiles:TILINGS,TILES, network or network:WIDTH,WIDTH."
    )


def schedule_from(name: str, typed: str) -> Schedule:
    kind, _, figures = typed.partition(":")
    try:
        if kind not in SCHEDULES:
            return float(typed)
        schedule: Schedule = SCHEDULES[kind](*map(float, figures.split(",")))
    except TypeError, ValueError:
        raise ModelError(
            f"{option(name)} is {typed!r}. Give a number, linear:START,END,STEPS, "
            "exponential:START,END,HALF_LIFE or visits:SCALE."
        ) from None
    return schedule
