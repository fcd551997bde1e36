"""From the command line's words to a learner."""

import re
from dataclasses import fields
from typing import Any

import bellmark as bm
from bellmark.errors import ModelError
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
}
RULES = {"epsilon": "EpsilonGreedy", "temperature": "Softmax", "ucb": "UCB"}
SCHEDULES: dict[str, Any] = {"linear": Linear, "exponential": Exponential, "visits": ByVisits}


def option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def learner_from(typed: str, settings: dict[str, Any], is_prediction: bool) -> Learner:
    """`settings` holds the options that were given, under their names in Python."""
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
        elif given == "step_size":
            value = schedule_from(given, value)
        arguments[field_of[given]] = not value if given == "every_visit" else value
    learner: Learner = kind(**arguments)
    return learner


def _fields_by_option(kind: type[Learner], is_prediction: bool) -> dict[str, str]:
    names = [each.name for each in fields(kind) if each.init]
    field_of = {"every_visit" if name == "first_visit" else name: name for name in names}
    explorer = field_of.pop("explore", field_of.get("behaviour"))
    return field_of | (dict.fromkeys(RULES, explorer) if explorer and not is_prediction else {})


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
