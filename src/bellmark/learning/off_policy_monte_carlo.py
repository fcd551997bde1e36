"""Monte Carlo by importance sampling (Sutton and Barto, sections 5.5 to 5.7)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark.arrays import Floats, owners
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel
from bellmark.learning.discounting import Discount
from bellmark.learning.episodes import Trial, act, current_state, running
from bellmark.learning.exploration import (
    FIXED,
    UCB,
    EpsilonGreedy,
    Exploration,
    Rule,
    chance_of,
    choose,
    rule_of,
)
from bellmark.learning.learner import Learner, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import ByVisits, Schedule
from bellmark.learning.stages.stage import Stage, World
from bellmark.learning.table import Table
from bellmark.learning.trajectory import Trajectory, can_record, record


@dataclass(frozen=True, kw_only=True)
class OffPolicyMonteCarlo(Learner):
    """Follows `behaviour`, and learns the values of a given policy or of the greedy one.

    `behaviour` is a policy or, for control, a way of exploring. By default it is uniform for
    prediction, and `EpsilonGreedy(0.1)` for control. `sampling` is "weighted" or "ordinary".
    """

    step_size: Schedule = field(default=ByVisits(1), init=False, repr=False)
    behaviour: Any = None
    sampling: str = "weighted"
    first_visit: bool = True

    predicts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling not in ("weighted", "ordinary"):
            raise ModelError(f"sampling is {self.sampling!r}. Give 'weighted' or 'ordinary'.")
        is_rule = isinstance(self.behaviour, Exploration)
        if isinstance(self.behaviour, UCB) or (is_rule and 0 in vars(self.behaviour).values()):
            raise ModelError(f"{self.behaviour} gives some actions no chance, so covers no target.")

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        stage, q, is_control = memory.stage, self.table(memory, setting), setting.policy is None
        given = self.behaviour
        if given is None:
            given = EpsilonGreedy(0.1) if is_control else "uniform"
        if isinstance(given, Exploration) and not is_control:
            raise ModelError(
                "Prediction has no action values to explore by. Give a policy as behaviour."
            )
        behaviour = rule_of(given, stage)
        target = rule_of(EpsilonGreedy(0) if is_control else setting.policy, stage)
        if behaviour.kind == FIXED:
            _require_cover(stage, behaviour.weights, None if is_control else target.weights)
        masses = Masses(memory.array("masses", len(q.values)), self.sampling == "weighted")
        path = Trajectory.of(memory, q, self.first_visit)
        return Plan(off_policy_monte_carlo, (q, behaviour, target, path, masses, setting.discounts))


class Masses(NamedTuple):
    # For each entry of the table, the weights of its returns so far.
    sums: Floats
    is_weighted: bool


def _require_cover(stage: Stage, behaviour: Floats, target: Floats | None) -> None:
    owner = owners(stage.first_pair[: stage.state_count + 1])
    missed = (behaviour == 0) & (True if target is None else target > 0)
    if len(pairs := np.flatnonzero(missed[: len(owner)] & ~stage.ended[owner])):
        names, actions = stage.pair_actions()
        raise ModelError(
            f"The behaviour policy never takes action {names[actions[pairs[0]]]!r} in state "
            f"{stage.states[owner[pairs[0]]]!r}, but the target policy may. Give it some chance."
        )


@kernel
def off_policy_monte_carlo(
    world: World,
    trial: Trial,
    q: Table,
    behaviour: Rule,
    target: Rule,
    path: Trajectory,
    masses: Masses,
    discount: Discount,
) -> None:
    predicting = target.kind == FIXED
    while running(world, trial) and can_record(path):
        state = current_state(world, trial)
        action = choose(behaviour, q, state, trial)
        ratio = 1 / chance_of(behaviour, q, state, action, trial)
        if predicting:
            ratio *= chance_of(target, q, state, action, trial)
        step = act(world, trial, state, action)
        action = 0 if predicting else action
        length = record(path, q, state, action, step, ratio)
        if length > 0:
            total, weight = 0.0 if step.terminated else q.best_value(step.state), 1.0
            for at in range(length - 1, -1, -1):
                state, action = path.states[at], path.actions[at]
                total = path.rewards[at] + discount.after(path.rewards[at]) * total
                # A state's value depends on its own action's ratio. An action's does not.
                weight *= path.weights[at] if predicting else 1.0
                if path.counted[at]:
                    _average_in(q, masses, state, action, total, weight)
                if not predicting and weight > 0:
                    if masses.sums[q.pair_of(state, action)]:
                        _demote_unknown(q, masses, state, q.value_of(state, action))
                    weight *= path.weights[at] * (action == _first_best(q, state))


@inlined
def _average_in(
    q: Table, masses: Masses, state: int, action: int, total: float, weight: float
) -> None:
    """Weighted sampling divides by the sum of the weights, and ordinary sampling by their count."""
    q.visit(state, action)
    value, entry = q.value_of(state, action), q.pair_of(state, action)
    masses.sums[entry] += weight
    if not masses.is_weighted:
        q.shift(state, action, (weight * total - value) / q.visit_count(state, action))
    elif weight > 0:
        q.shift(state, action, weight / masses.sums[entry] * (total - value))


@inlined
def _demote_unknown(q: Table, masses: Masses, state: int, known: float) -> None:
    """An action with no estimate must not be greedy, or no return before it might ever count."""
    below = known - 1e-9 * abs(known)
    for action in range(q.action_count(state)):
        if not masses.sums[q.pair_of(state, action)] and q.value_of(state, action) > below:
            q.shift(state, action, below - q.value_of(state, action))


@inlined
def _first_best(q: Table, state: int) -> int:
    for action in range(q.action_count(state)):
        if q.value_of(state, action) == q.best_value(state):
            return action
    return 0
