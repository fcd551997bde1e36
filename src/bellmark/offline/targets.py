"""From anything that users give as a policy to its probabilities on a log's rows."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from numbers import Real
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Integers
from bellmark.errors import ModelError
from bellmark.formats.logs.columns import feature_name
from bellmark.formats.logs.log import Log, spelling
from bellmark.formats.state_tables import read_rules
from bellmark.model.function_errors import brief, raised
from bellmark.model.mdp import SUM_TOLERANCE, float_array
from bellmark.model.names import did_you_mean, plain_name
from bellmark.model.policy import Policy

LOGGING, UNIFORM = "logging", "uniform"


@dataclass(frozen=True)
class ActionColumn:
    """The policy that takes, on each row of a log, the action named in this column."""

    title: str


class Target(NamedTuple):
    name: str
    # For each row, the probability of the action that was logged.
    logged: Floats
    # Where the whole policy is known: each row's situation, and for each situation the probability
    # of each of the log's actions. What these lack of 1 goes to actions that the log does not hold.
    situation: Integers | None = None
    chances: Floats | None = None
    by_step: bool = False
    # The actions that it names and the log does not hold, as a misspelt one would be.
    strangers: tuple[Any, ...] = ()
    # Whether what was read as probabilities could as well be a column of actions.
    may_be_actions: bool = False


def resolve(log: Log, target: Any) -> Target:
    if hasattr(target, "probabilities_in"):
        return Target("the improved policy", target.probabilities_in(log))
    target = getattr(target, "policy", target)
    if isinstance(target, str):
        return _named(log, target)
    if isinstance(target, os.PathLike):
        return _from_table(log, Path(target).name, target)
    if hasattr(target, "columns"):
        return _from_table(log, "the target", target)
    if isinstance(target, ActionColumn):
        names, situation = log.names(target.title)
        return _whole(log, target.title, situation, *_matrix(log, names, lambda _: target.title))
    if isinstance(target, Policy):
        return from_rules(log, "the target", [target.at(step) for step in range(target.steps)])
    if isinstance(target, Mapping):
        return from_rules(
            log, "the target", [{None: target} if _is_mixture(log, target) else target]
        )
    if callable(target):
        return _from_function(log, target)
    if hasattr(target, "__len__") and target not in log.actions:
        return _from_array(log, float_array(target, "The target"))
    return _named(log, target)


def _from_table(log: Log, name: str, source: Any) -> Target:
    rules = read_rules(source)
    # Whole rows for several states, whose column has another title.
    total = sum(rules[0].get(None, {}).values())
    if round(total) > 1 and abs(total - round(total)) <= SUM_TOLERANCE:
        raise ModelError(
            f"The probabilities of {name} sum to {round(total)}, and it has no 'state' column. "
            "If its rows are for several states, give their column that title."
        )
    return from_rules(log, name, rules)


def _named(log: Log, name: Any) -> Target:
    if isinstance(name, str) and name in log.keys:
        return _from_probabilities(log, name, log.numbers(name))
    if name == LOGGING:
        return Target("the logging policy", log.propensity)
    if name == UNIFORM:
        everywhere = np.zeros(len(log), np.intp)
        return _whole(log, name, everywhere, np.full((1, len(log.actions)), 1 / len(log.actions)))
    if spelling(name) in map(spelling, log.actions):
        return from_rules(log, f"always {name}", [{None: name}])
    if isinstance(name, str) and os.path.exists(name):  # noqa: PTH110, as no name makes it raise
        return resolve(log, Path(name))
    if log.find(name):
        return _from_probabilities(log, name, log.numbers(name))
    raise ModelError(
        f"The target {name!r} is no column or action of {log.table.source}, and no file."
        + (
            did_you_mean(name, [*log.keys, *log.actions, LOGGING, UNIFORM])
            or f" Give one of those, a policy, {UNIFORM!r} or {LOGGING!r}."
        )
    )


def _from_probabilities(log: Log, name: str, logged: Floats) -> Target:
    if not (logged.min() >= 0 and logged.max() <= 1 + SUM_TOLERANCE):
        row = int(np.argmin((logged >= 0) & (logged <= 1 + SUM_TOLERANCE)))
        raise ModelError(
            f"{log.place(row)}: {name!r} is {logged[row]:g}. Give the target's probability of the "
            "logged action, from 0 to 1. For a column of actions, use --target-actions "
            "(ActionColumn)."
        )
    may_be_actions = (
        len(log.actions) == 2
        and set(map(spelling, log.actions)) == {"0", "1"}
        and bool(np.all((logged == 0) | (logged == 1)))
    )
    return Target(name, logged, may_be_actions=may_be_actions)


def _from_array(log: Log, array: Floats) -> Target:
    rows, width = len(log.table), len(log.actions)
    if array.shape not in ((rows,), (rows, width)):
        raise ModelError(
            f"The target has the shape {array.shape}. Give a probability for each of the log's "
            f"{rows:,} rows, or {width} on each row, for the actions {log.actions}."
        )
    array = log.arranged(array)
    if array.ndim == 1:
        return _from_probabilities(log, "the target", array)
    _require_distributions(array, array.sum(axis=1), lambda row: f"for {log.place(row)}")
    return _whole(log, "the target", np.arange(len(log)), array)


def _is_mixture(log: Log, rule: Mapping[Any, Any]) -> bool:
    """Whether a mapping is {action: probability} and not {state: action}."""
    if not rule or not all(isinstance(entry, Real) for entry in rule.values()):
        return False
    keys, actions = set(map(spelling, rule)), set(map(spelling, log.actions))
    if not log.has_states or keys.isdisjoint(map(spelling, log.states)):
        return True
    if keys.isdisjoint(actions) or not any(entry % 1 for entry in rule.values()):
        return False
    # Actions may be fractions too, as doses and prices are.
    is_proper = abs(sum(rule.values()) - 1) <= SUM_TOLERANCE
    return is_proper or not actions.issuperset(map(spelling, rule.values()))


def from_rules(log: Log, name: str, rules: Sequence[Mapping[Any, Any]]) -> Target:
    """One rule for all steps, or one for each. A rule for the state None holds in every state."""
    if 1 < len(rules) < log.longest:
        raise ModelError(
            f"The policy has {len(rules):,} steps, but an episode has {log.longest:,}. "
            f"Judge it by --horizon {len(rules)} (Horizon)."
        )
    width = len(log.states)
    key = log.step * width + log.state if len(rules) > 1 else log.state
    keys = np.flatnonzero(np.bincount(key))
    steps, states = np.divmod(keys, width)
    named = rules[:1] if isinstance(rules[0], Policy) else rules
    by_spelling = cache(lambda: {spelling(state): state for rule in named for state in rule})
    if not log.has_states and spelling(None) not in by_spelling():
        raise ModelError(
            f"The policy depends on the state, but {log.table.source} has no 'state' column. "
            f"Name it with --state (state=){such_as_context(log)}."
        )
    choices, names = [], list(log.states)
    for step, position in zip(steps.tolist(), states.tolist(), strict=True):
        state = names[position]
        if (choice := rules[step].get(state)) is None:
            choice = rules[step].get(by_spelling().get(spelling(state)))
        if choice is None:
            row = int(np.argmax(key == step * width + position))
            raise ModelError(
                f"{log.place(row)}: the policy has no action for the state {state!r}. Add one."
                + did_you_mean(state, [other for other in rules[step] if other != state])
            )
        choices.append(choice)
    chances = np.zeros((keys[-1] + 1, len(log.actions)))
    chances[keys], strangers = _matrix(
        log, choices, lambda at: f"in state {log.states[states[at]]!r}" * log.has_states
    )
    return _whole(log, name, key, chances, strangers)._replace(by_step=len(rules) > 1)


def such_as_context(log: Log) -> str:
    """Ends a sentence that asks for the column of states."""
    categories = [title for title in log.context if log.feature(title)[0]]
    return f", such as {categories[0]!r}" if categories else ""


def _from_function(log: Log, function: Callable[[Any], Any]) -> Target:
    """It gets the state or, where the log has a context, a dictionary of the row's features."""
    if not log.context:
        met = [log.states[position] for position in np.flatnonzero(np.bincount(log.state))]
        return from_rules(log, "the target", [{state: _ask(function, state) for state in met}])
    columns = {"state": [log.states[at] for at in log.state.tolist()]} if log.has_states else {}
    for title in log.context:
        names, column = log.feature(title)
        known = [*(names or ()), None]
        cells = column.tolist()
        columns[feature_name(title)] = [known[at] for at in cells] if names else cells
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    choices = [_ask(function, row) for row in rows]
    chances, strangers = _matrix(log, choices, lambda row: f"for {log.place(row)}")
    return _whole(log, "the target", np.arange(len(log)), chances, strangers)


def _ask(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        choice = function(argument)
    except Exception as error:
        raise ModelError(f"Given {brief(argument)}, the policy {raised(error)}") from error
    if choice is None:
        raise ModelError(f"Given {brief(argument)}, the policy returned no action.")
    return choice


def _matrix(
    log: Log, choices: Iterable[Any], where: Callable[[int], str]
) -> tuple[Floats, tuple[Any, ...]]:
    """From actions and {action: probability}, a row for each; and the `strangers`."""
    columns = {spelling(action): at for at, action in enumerate(log.actions)}
    options = [x if isinstance(x, dict | Mapping) else {_hashable(x): 1.0} for x in choices]
    actions = list(chain.from_iterable(options))
    # The last column collects the actions that the log does not hold.
    width = len(log.actions) + 1
    codes = {action: columns.get(spelling(action), width - 1) for action in dict.fromkeys(actions)}
    cells = np.repeat(np.arange(len(options)) * width, list(map(len, options)))
    cells += np.fromiter(map(codes.__getitem__, actions), np.int64, len(actions))
    chances = list(chain.from_iterable(map(methodcaller("values"), options)))
    matrix = np.zeros((len(options), width))
    np.add.at(matrix.reshape(-1), cells, float_array(chances, "The policy's probabilities"))
    sums = matrix.sum(axis=1)
    _require_distributions(matrix, sums, where)
    strangers = tuple(action for action, code in codes.items() if code == width - 1)
    return matrix[:, :-1] / sums[:, None], strangers


def _hashable(action: Any) -> Any:
    if not isinstance(name := plain_name(action), Hashable):
        raise ModelError(f"The policy gives {brief(action)}: no action or {{action: probability}}.")
    return name


def _require_distributions(matrix: Floats, sums: Floats, where: Callable[[int], str]) -> None:
    proper = (np.abs(sums - 1) <= SUM_TOLERANCE) & (matrix.min(axis=1) >= 0)
    if not proper.all():
        row = int(np.argmin(proper))
        whose = f"The policy's probabilities {where(row)}".strip()
        raise ModelError(
            f"{whose} sum to {sums[row]:.10g}, and the "
            f"least is {matrix[row].min():g}. Give numbers from 0 to 1 that sum to 1."
        )


def _whole(
    log: Log, name: str, situation: Integers, chances: Floats, strangers: tuple[Any, ...] = ()
) -> Target:
    """The policy, kept to the actions on offer wherever it would take any of them."""
    if log.offers is not None and log.offer is not None:
        key = situation.astype(np.int64) * len(log.offers) + log.offer
        keys, situation = np.unique(key, return_inverse=True)
        chances = chances[keys // len(log.offers)]
        kept = chances * log.offers[keys % len(log.offers)]
        left = 1 - (chances - kept).sum(axis=1, keepdims=True)
        chances = np.divide(kept, left, out=kept, where=left > SUM_TOLERANCE)
    logged = chances.ravel().take(
        situation.astype(np.intp, copy=False) * chances.shape[1] + log.action
    )
    return Target(name, logged, situation, chances, strangers=strangers)
