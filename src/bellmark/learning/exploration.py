"""How actions are chosen while learning. Ties are broken at random."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices, frozen, signed, unsigned
from bellmark.errors import ModelError
from bellmark.jit import inlined
from bellmark.learning.episodes import STEPS, Trial
from bellmark.learning.rates import BY_VISITS, Rate, Schedule, rate_at, rate_of
from bellmark.learning.stages.stage import Stage
from bellmark.learning.table import Values
from bellmark.model.chance import Stream, below, by_weight, uniform

EPSILON_GREEDY, SOFTMAX, UPPER_BOUND, FIXED = range(4)


@dataclass(frozen=True)
class EpsilonGreedy:
    """With probability `epsilon` any available action, and otherwise a greedy one."""

    epsilon: Schedule = 0.1

    def __post_init__(self) -> None:
        rate_of("epsilon", self.epsilon, most=1)


@dataclass(frozen=True)
class Softmax:
    """Each action in proportion to exp(value / temperature)."""

    temperature: Schedule = 1.0

    def __post_init__(self) -> None:
        rate_of("temperature", self.temperature)


@dataclass(frozen=True)
class UCB:
    """Untried actions first, then the greatest value + c * sqrt(log(state's visits) / visits)."""

    c: Schedule = 2.0

    def __post_init__(self) -> None:
        rate_of("c", self.c)


Exploration = EpsilonGreedy | Softmax | UCB


class Rule(NamedTuple):
    kind: int
    rate: Rate
    # For a fixed policy.
    first_pair: Indices
    weights: Floats


def require_exploration(explore: Any) -> None:
    if not isinstance(explore, Exploration):
        raise ModelError(
            f"explore is {explore!r}. Give EpsilonGreedy(0.1), Softmax(...) or UCB(...)."
        )


def rule_of(behaviour: Any, stage: Stage) -> Rule:
    """The rule for a way of exploring, or for a fixed policy."""
    if not isinstance(behaviour, Exploration):
        return Rule(FIXED, rate_of("", 0.0), stage.first_pair, stage.weights(behaviour))
    return exploring_rule(behaviour, stage.first_pair)


def exploring_rule(explore: Exploration, first_pair: Indices) -> Rule:
    (schedule,) = vars(explore).values()
    kind = {EpsilonGreedy: EPSILON_GREEDY, Softmax: SOFTMAX, UCB: UPPER_BOUND}[type(explore)]
    return Rule(kind, rate_of("", schedule), first_pair, frozen(np.empty(0)))


@inlined
def choose(rule: Rule, q: Values, state: int, trial: Trial) -> int:
    stream, strength = trial.stream, _strength(rule, q, state, trial)
    if rule.kind == EPSILON_GREEDY:
        if uniform(stream) < strength:
            return below(stream, q.action_count(state))
        return greedy(q, state, trial)
    if rule.kind == FIXED:
        first = signed(rule.first_pair[state])
        return by_weight(stream, rule.weights, first, signed(rule.first_pair[state + 1]) - first)
    if rule.kind == UPPER_BOUND:
        return _any_best(q, state, bound_width(strength, _visits(q, state)), stream)
    left, chosen = uniform(stream) * _total_weight(q, state, strength), 0
    for action in range(q.action_count(state)):
        weight = _weight(q, state, action, strength)
        if weight > 0 and left >= 0:
            chosen, left = action, left - weight
    return chosen


@inlined
def greedy(q: Values, state: int, trial: Trial) -> int:
    action = q.sole_best(state)
    return action if action >= 0 else _any_best(q, state, 0.0, trial.stream)


@inlined
def bound_width(c: float, visits: float) -> float:
    """UCB adds this times an action's `doubt` to its value. `visits` are the state's."""
    # A tiny width still puts untried actions first.
    return max(c * math.sqrt(math.log(max(visits, 1))), 1e-150)


@inlined
def doubt(visits: float) -> float:
    return 1 / math.sqrt(visits) if visits else np.inf


@inlined
def chance_of(rule: Rule, q: Values, state: int, action: int, trial: Trial) -> float:
    """The probability of a choice. UCB has none, and counts as greedy."""
    if rule.kind == FIXED:
        return float(rule.weights[unsigned(rule.first_pair[state]) + unsigned(action)])
    strength = 0.0 if rule.kind == UPPER_BOUND else _strength(rule, q, state, trial)
    if rule.kind == SOFTMAX:
        return _weight(q, state, action, strength) / _total_weight(q, state, strength)
    share = _weight(q, state, action, 0.0) / _total_weight(q, state, 0.0)
    return (1 - strength) * share + strength / q.action_count(state)


@inlined
def fill_chances(rule: Rule, q: Values, state: int, trial: Trial, chances: Floats) -> None:
    """`chance_of` for every action at once, under epsilon-greedy or softmax."""
    strength, count = _strength(rule, q, state, trial), q.action_count(state)
    temperature, epsilon = (strength, 0.0) if rule.kind == SOFTMAX else (0.0, strength)
    scale = (1 - epsilon) / _total_weight(q, state, temperature)
    for action in range(count):
        chances[action] = scale * _weight(q, state, action, temperature) + epsilon / count


@inlined
def mean_value(rule: Rule, q: Values, state: int, trial: Trial) -> float:
    """The value of a state under a way of exploring, with `chance_of` as the probabilities."""
    strength = 0.0 if rule.kind == UPPER_BOUND else _strength(rule, q, state, trial)
    total = mass = 0.0
    for action in range(q.action_count(state)):
        weight = _weight(q, state, action, strength) if rule.kind == SOFTMAX else 1.0
        total, mass = total + weight * q.value_of(state, action), mass + weight
    if rule.kind == SOFTMAX:
        return total / mass
    return (1 - strength) * q.best_value(state) + strength * total / mass


@inlined
def _strength(rule: Rule, q: Values, state: int, trial: Trial) -> float:
    visits = _visits(q, state) if rule.rate.kind == BY_VISITS else 0
    return rate_at(rule.rate, trial.counts[STEPS], visits)


@inlined
def _visits(q: Values, state: int) -> int:
    visits = 0
    for action in range(q.action_count(state)):
        visits += q.visit_count(state, action)
    return visits


@inlined
def _any_best(q: Values, state: int, width: float, stream: Stream) -> int:
    highest, chosen, ties = -np.inf, 0, 0
    for action in range(q.action_count(state)):
        score = q.value_of(state, action)
        if width:
            score += width * doubt(q.visit_count(state, action))
        if score > highest:
            highest, chosen, ties = score, action, 1
        elif score == highest:
            ties += 1
            chosen = action if uniform(stream) * ties < 1 else chosen
    return chosen


@inlined
def _weight(q: Values, state: int, action: int, temperature: float) -> float:
    shortfall = q.value_of(state, action) - q.best_value(state)
    if shortfall == 0 or temperature == 0:
        return 1.0 if shortfall == 0 else 0.0
    return math.exp(shortfall / temperature)


@inlined
def _total_weight(q: Values, state: int, temperature: float) -> float:
    total = 0.0
    for action in range(q.action_count(state)):
        total += _weight(q, state, action, temperature)
    return total
