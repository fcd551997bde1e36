"""Sarsa with the next action averaged out (Sutton and Barto, section 6.6)."""

from dataclasses import dataclass

from bellmark.jit import kernel
from bellmark.learning.credit import Credit
from bellmark.learning.episodes import Trial, act, current_state, running
from bellmark.learning.exploration import Rule, choose, mean_value
from bellmark.learning.learner import Control, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Values


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(Control):
    """Learns what Sarsa does, with less noise."""

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        return self.plan_of(expected_sarsa, memory, setting)


@kernel
def expected_sarsa(world: World, trial: Trial, q: Values, explore: Rule, credit: Credit) -> None:
    while running(world, trial):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial)
        step = act(world, trial, state, action)
        future = 0.0 if step.terminated else mean_value(explore, q, step.state, trial)
        credit.assign(q, state, action, step, future)
