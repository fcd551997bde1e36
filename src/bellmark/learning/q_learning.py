"""Off-policy TD control (Sutton and Barto, section 6.5)."""

from dataclasses import dataclass

from bellmark.jit import kernel
from bellmark.learning.credit import Credit
from bellmark.learning.episodes import Trial, act, current_state, running
from bellmark.learning.exploration import Rule, choose
from bellmark.learning.learner import Control, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Values


@dataclass(frozen=True, kw_only=True)
class QLearning(Control):
    """Learns the optimal values, however it explores. Exploring cuts longer returns (Watkins)."""

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        return self.plan_of(q_learning, memory, setting)


@kernel
def q_learning(world: World, trial: Trial, q: Values, explore: Rule, credit: Credit) -> None:
    while running(world, trial):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial)
        credit.cut_if_exploring(q, state, action)
        step = act(world, trial, state, action)
        future = 0.0 if step.terminated else q.best_value(step.state)
        credit.assign(q, state, action, step, future)
