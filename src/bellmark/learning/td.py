"""TD prediction (Sutton and Barto, section 6.1)."""

from dataclasses import dataclass
from typing import ClassVar

from bellmark.jit import kernel
from bellmark.learning.credit import Credit
from bellmark.learning.episodes import Trial, act, current_state, running
from bellmark.learning.exploration import Rule, choose, rule_of
from bellmark.learning.learner import Bootstrapping, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Values


@dataclass(frozen=True, kw_only=True)
class TD(Bootstrapping):
    """Learns the state values of a given policy."""

    predicts: ClassVar[bool] = True
    controls: ClassVar[bool] = False

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        policy = rule_of(setting.policy, memory.stage)
        return Plan(td, (self.estimates(memory, setting), policy, self.credit(memory, setting)))


@kernel
def td(world: World, trial: Trial, v: Values, policy: Rule, credit: Credit) -> None:
    while running(world, trial):
        state = current_state(world, trial)
        step = act(world, trial, state, choose(policy, v, state, trial))
        future = 0.0 if step.terminated else v.best_value(step.state)
        credit.assign(v, state, 0, step, future)
