"""From the command line's words to a bandit problem and its strategies."""

from dataclasses import MISSING, fields
from typing import Any

import bellmark as bm
from bellmark.bandits.problems import Problem
from bellmark.bandits.strategy import PerContext, Strategy
from bellmark.cli.learners import SCHEDULES, schedule_from
from bellmark.errors import ModelError
from bellmark.model.names import did_you_mean
from bellmark.worlds.catalogue import spelling
from bellmark.worlds.settings import NEXT_SETTING, read_value

PER_CONTEXT = "per-context-"
PROBLEMS: dict[str, Any] = {
    "testbed": bm.bandits.Testbed,
    "drifting": bm.bandits.Drifting,
    "gaussian": bm.bandits.Gaussian,
    "bernoulli": bm.bandits.Bernoulli,
    "time-of-day": bm.bandits.TimeOfDay,
    "screen-colour": bm.bandits.ScreenColour,
    "linear-contexts": bm.bandits.LinearContexts,
}
RULES: dict[str, Any] = {
    "greedy": bm.EpsilonGreedy(0.0),
    "epsilon-greedy": bm.EpsilonGreedy(),
    "softmax": bm.Softmax(),
    "ucb": bm.UCB(),
}
STRATEGIES: dict[str, Any] = dict.fromkeys(RULES, bm.bandits.ActionValues) | {
    "gradient": bm.bandits.Gradient,
    "thompson": bm.bandits.Thompson,
    "linucb": bm.bandits.LinUCB,
    "linear-thompson": bm.bandits.LinearThompson,
}


def read_arguments(words: list[str]) -> tuple[Problem, dict[str, Any], bool]:
    """The problem; {name: strategy}, or for a study {name: {value: strategy}}; and which it is."""
    problems = [word for word in words if _name_of(word) in PROBLEMS]
    if len(problems) > 1:
        raise ModelError(f"{problems[0]} and {problems[1]} are both problems. Give one.")
    problem = problem_from(problems[0] if problems else "testbed")
    words = [word for word in words if word not in problems] or _usual_strategies(problem)
    strategies = dict(map(strategy_from, words))
    if len(strategies) < len(words):
        raise ModelError(
            "A strategy is given twice. Keep one, or put a study's values in one list."
        )
    single = [name for name, each in strategies.items() if not isinstance(each, dict)]
    if single and len(single) < len(strategies):
        raise ModelError(
            f"This is a parameter study, but {single[0]} has no setting with several values. "
            "Give it one, or leave it out."
        )
    return problem, strategies, not single


def _usual_strategies(problem: Problem) -> list[str]:
    thompson = "thompson" + ":rewards=bernoulli" * problem.terms.pays_one_or_nothing
    if problem.contexts:
        return [thompson, PER_CONTEXT + thompson]
    if problem.feature_count:
        return [thompson, "linucb", "linear-thompson"]
    if problem.terms.drift:
        return ["epsilon-greedy", "epsilon-greedy:step_size=0.1", "thompson:discount=0.999"]
    return ["epsilon-greedy", "ucb", "gradient", thompson]


def _name_of(word: str) -> str:
    return spelling(word.partition(":")[0]).replace("_", "-").replace("color", "colour")


def _typed_settings(word: str, allowed: list[str]) -> dict[str, str]:
    name, (unnamed, *parts) = _name_of(word), NEXT_SETTING.split(word.partition(":")[2])
    takes = f"It takes {', '.join(allowed)}."
    if unnamed.strip():
        raise ModelError(f"{name}: {unnamed!r} is not of the form setting=value. {takes}")
    typed: dict[str, str] = {}
    for setting, value in zip(map(spelling, parts[::2]), parts[1::2], strict=True):
        if setting not in allowed:
            hint = did_you_mean(setting, allowed)
            raise ModelError(f"{name} has no setting {setting!r}.{hint} {takes}")
        if setting in typed:
            raise ModelError(f"{name}: {setting} is given twice. Keep one.")
        typed[setting] = value
    return typed


def problem_from(word: str) -> Problem:
    if (name := _name_of(word)) not in PROBLEMS:
        raise ModelError(f"There is no problem {name!r}.{did_you_mean(name, [*PROBLEMS])}")
    kind = PROBLEMS[name]
    typed = _typed_settings(word, [each.name for each in fields(kind)])
    for each in fields(kind):
        if each.default is MISSING and each.name not in typed:
            raise ModelError(f"{name} needs its {each.name}, as in {name}:{each.name}=0.1,0.5.")
    try:
        problem: Problem = kind(**{setting: read_value(text) for setting, text in typed.items()})
    except ModelError as error:
        raise ModelError(f"{word}: {error}") from None
    return problem


def settings_of(word: str) -> list[str]:
    if (name := _name_of(word).removeprefix(PER_CONTEXT)) not in STRATEGIES:
        raise ModelError(
            f"{word.partition(':')[0]!r} is neither a problem nor a strategy."
            f"{did_you_mean(name, [*PROBLEMS, *STRATEGIES])} `bellmark bandit --help` lists them."
        )
    rule = RULES.get(name)
    allowed = [*vars(rule)] if rule and name != "greedy" else []
    return allowed + [each.name for each in fields(STRATEGIES[name]) if each.name != "explore"]


def strategy_from(word: str) -> tuple[str, Strategy | dict[float, Strategy]]:
    """With its title, in which a studied setting has no values."""
    typed, full_name = _typed_settings(word, settings_of(word)), _name_of(word)
    rule = RULES.get(name := full_name.removeprefix(PER_CONTEXT))
    settings = {setting: _value_from(setting, text) for setting, text in typed.items()}

    def build(**given: Any) -> Strategy:
        try:
            if rule is not None:
                ((setting, usual),) = vars(rule).items()
                given["explore"] = type(rule)(given.pop(setting, usual))
            strategy: Strategy = STRATEGIES[name](**given)
            return strategy if name == full_name else PerContext(strategy)
        except ModelError as error:
            raise ModelError(f"{word}: {error}") from None

    match [setting for setting, value in settings.items() if isinstance(value, tuple)]:
        case []:
            return word, build(**settings)
        case [studied]:
            fixed = [f"{setting}={text}" for setting, text in typed.items() if setting != studied]
            family = {value: build(**settings | {studied: value}) for value in settings[studied]}
            return f"{full_name}:{','.join([*fixed, studied])}", family
        case several:
            raise ModelError(f"{word}: {' and '.join(several)} have several values. Study one.")


def _value_from(setting: str, text: str) -> Any:
    if text.partition(":")[0] in SCHEDULES:
        try:
            return schedule_from(setting, text)
        except ModelError as error:
            raise ModelError(str(error).removeprefix("--")) from None
    return read_value(text)
