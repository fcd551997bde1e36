"""On-policy TD control (Sutton and Barto, section 6.4)."""

from dataclasses import dataclass

from bellmark.jit import kernel
from bellmark.learning.credit import Credit
from bellmark.learning.episodes import ACTION, Trial, act, current_state, is_new_episode, running
from bellmark.learning.exploration import Rule, choose
from bellmark.learning.learner import Control, Plan, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.stage import World
from bellmark.learning.table import Values


@dataclass(frozen=True, kw_only=True)
class Sarsa(Control):
    """Learns the values of the policy that it follows, exploration included."""

    def plan(self, memory: Memory, setting: Setting) -> Plan:
        return self.plan_of(sarsa, memory, setting)


@kernel
def sarsa(world: World, trial: Trial, q: Values, explore: Rule, credit: Credit) -> None:
    while running(world, trial):
        state = current_state(world, trial)
        action = choose(explore, q, state, trial) if is_new_episode(trial) else trial.counts[ACTION]
        step, future = act(world, trial, state, action), 0.0
        if not step.terminated:
            trial.counts[ACTION] = next_action = choose(explore, q, step.state, trial)
            future = q.value_of(step.state, next_action)
        credit.assign(q, state, action, step, future)
