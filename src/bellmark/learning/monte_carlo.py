"""On-policy Monte Carlo prediction and control (Sutton and Barto, sections 5.1 to 5.4)."""

from dataclasses import dataclass
from typing import ClassVar

from bellmark.jit import kernel
from bellmark.learning.discounting import Discount
from bellmark.learning.episodes import Trial, act, current_state, is_new_episode, running
from bellmark.learning.exploration import (
    FIXED,
    EpsilonGreedy,
    Exploration,
    Rule,
    choose,
    mean_value,
    rule_of,
)
from bellmark.learning.learner import Learner, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import ByVisits, Schedule
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Table, move
from bellmark.learning.trajectory import Trajectory, can_record, record
from bellmark.model.chance import below


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(Learner):
    """Averages the returns after each first visit, or after every visit.

    With `exploring_starts`, each episode begins with any state and action, and by default is greedy
    from there on. Otherwise `explore` is `EpsilonGreedy(0.1)` by default.
    """

    step_size: Schedule = ByVisits(1)
    explore: Exploration = None  # type: ignore[assignment]
    first_visit: bool = True
    exploring_starts: bool = False

    predicts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.explore is None:
            object.__setattr__(
                self, "explore", EpsilonGreedy(0.0 if self.exploring_starts else 0.1)
            )
        super().__post_init__()

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        q, is_control = self.table(memory, setting), setting.policy is None
        rule = rule_of(self.explore if is_control else setting.policy, memory.stage)
        path, any_first = Trajectory.of(memory, q, self.first_visit), self.exploring_starts
        return Plan(monte_carlo, (q, rule, path, setting.discounts, bool(any_first) and is_control))


@kernel
def monte_carlo(
    world: World,
    trial: Trial,
    q: Table,
    rule: Rule,
    path: Trajectory,
    discount: Discount,
    any_first: bool,
) -> None:
    predicting = rule.kind == FIXED
    while running(world, trial) and can_record(path):
        state = current_state(world, trial)
        if any_first and is_new_episode(trial):
            action = below(trial.stream, q.action_count(state))
        else:
            action = choose(rule, q, state, trial)
        step = act(world, trial, state, action)
        action = 0 if predicting else action
        length = record(path, q, state, action, step, 1.0)
        if length > 0:
            total = 0.0 if step.terminated else mean_value(rule, q, step.state, trial)
            for at in range(length - 1, -1, -1):
                total = path.rewards[at] + discount.after(path.rewards[at]) * total
                if path.counted[at]:
                    move(q, path.states[at], path.actions[at], total)
