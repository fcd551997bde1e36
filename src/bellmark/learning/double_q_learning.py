"""Q-learning without the bias of a maximum (Sutton and Barto, section 6.7)."""

from dataclasses import dataclass

from bellmark.jit import inlined, kernel
from bellmark.learning.credit import Objective, learn_from, net_reward
from bellmark.learning.episodes import Step, Trial, act, current_state, running
from bellmark.learning.exploration import EpsilonGreedy, Exploration, Rule, choose, greedy, rule_of
from bellmark.learning.learner import Differential, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.rates import ByVisits, Schedule
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Values
from bellmark.model.chance import uniform


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(Differential):
    """One of two estimates picks the next action, and the other values it. Their mean acts."""

    # Large first steps can leave an action so undervalued that it is never tried enough again.
    step_size: Schedule = ByVisits(1000, start=0.1)
    explore: Exploration = EpsilonGreedy(0.1)

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        tables = [self.table(memory, setting, name) for name in ("values", "first", "second")]
        rest = rule_of(self.explore, memory.stage), self.objective(memory, setting)
        return Plan(double_q_learning, (*tables, *rest))


@kernel
def double_q_learning(
    world: World,
    trial: Trial,
    q: Values,
    first: Values,
    second: Values,
    explore: Rule,
    objective: Objective,
) -> None:
    while running(world, trial):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial)
        step = act(world, trial, state, action)
        if uniform(trial.stream) < 0.5:
            _update(first, second, state, action, step, objective, trial)
        else:
            _update(second, first, state, action, step, objective, trial)
        mean = (first.value_of(state, action) + second.value_of(state, action)) / 2
        q.visit(state, action)
        q.shift(state, action, mean - q.value_of(state, action))


@inlined
def _update(
    own: Values,
    other: Values,
    state: int,
    action: int,
    step: Step,
    objective: Objective,
    trial: Trial,
) -> None:
    future = 0.0 if step.terminated else other.value_of(step.state, greedy(own, step.state, trial))
    target = net_reward(objective, step.reward) + objective.discount.after(step.reward) * future
    learn_from(objective, own, state, action, target)
