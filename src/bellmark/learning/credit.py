"""Which earlier pairs a temporal difference is credited to: the last, the last n, or a trace."""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark.arrays import Floats
from bellmark.jit import inlined, with_methods
from bellmark.learning.discounting import Discount
from bellmark.learning.episodes import Counts, Step
from bellmark.learning.table import Values, move

# A trace under this is dropped, so that a step's cost does not depend on the table's size.
FAINTEST_TRACE = 1e-4
MOST_TRACES = 1024


class Objective(NamedTuple):
    discount: Discount
    # The differential forms learn a gain, the one number here, at this multiple of the step size.
    gain: Floats
    gain_step: float


@inlined
def net_reward(objective: Objective, reward: float) -> float:
    return float(reward - objective.gain[0]) if objective.gain_step else reward


@inlined
def learn_from(objective: Objective, q: Values, state: int, action: int, target: float) -> None:
    change = move(q, state, action, target)
    if objective.gain_step:
        objective.gain[0] += objective.gain_step * change


class Credit(Protocol):
    def assign(self, q: Values, state: int, action: int, step: Step, future: float) -> None:
        """Learn from a step, after which the estimate is `future`."""

    def cut_if_exploring(self, q: Values, state: int, action: int) -> None:
        """What follows an action that is not greedy says nothing about the greedy policy."""


@with_methods
class OneStep(NamedTuple):
    objective: Objective

    def assign(self, q: Values, state: int, action: int, step: Step, future: float) -> None:
        target = (
            net_reward(self.objective, step.reward)
            + self.objective.discount.after(step.reward) * future
        )
        learn_from(self.objective, q, state, action, target)

    def cut_if_exploring(self, q: Values, state: int, action: int) -> None:
        pass


@with_methods
class Steps(NamedTuple):
    """n-step returns (Sutton and Barto, chapter 7). The arrays hold n steps, the oldest first."""

    objective: Objective
    held: Counts
    states: Counts
    actions: Counts
    rewards: Floats

    def assign(self, q: Values, state: int, action: int, step: Step, future: float) -> None:
        at = self.held[0]
        self.states[at], self.actions[at], self.rewards[at] = state, action, step.reward
        self.held[0] = at + 1
        self.release(q, future, 0 if step.ended else len(self.states) - 1)

    def cut_if_exploring(self, q: Values, state: int, action: int) -> None:
        if q.value_of(state, action) < q.best_value(state):
            self.release(q, q.best_value(state), 0)

    def release(self, q: Values, future: float, kept: int) -> None:
        while self.held[0] > kept:
            target = future
            for at in range(self.held[0] - 1, -1, -1):
                reward = net_reward(self.objective, self.rewards[at])
                target = reward + self.objective.discount.after(self.rewards[at]) * target
            learn_from(self.objective, q, self.states[0], self.actions[0], target)
            self.held[0] -= 1
            for at in range(self.held[0]):
                self.states[at], self.actions[at] = self.states[at + 1], self.actions[at + 1]
                self.rewards[at] = self.rewards[at + 1]


@with_methods
class Traces(NamedTuple):
    """Eligibility traces (chapter 12), as a list of the pairs that have one, the oldest first."""

    objective: Objective
    held: Counts
    states: Counts
    actions: Counts
    traces: Floats
    decay: float
    accumulate: bool

    def assign(self, q: Values, state: int, action: int, step: Step, future: float) -> None:
        objective, kept, own = self.objective, 0, 1.0
        target = net_reward(objective, step.reward) + objective.discount.after(step.reward) * future
        error, fading = target - q.value_of(state, action), objective.discount.usual * self.decay
        for at in range(np.int64(self.held[0] == len(self.states)), self.held[0]):
            earlier, taken, trace = self.states[at], self.actions[at], fading * self.traces[at]
            if earlier == state and taken == action:
                own += trace * self.accumulate
            elif trace > FAINTEST_TRACE:
                q.shift(earlier, taken, q.step_size_at(earlier, taken) * error * trace)
                self.states[kept], self.actions[kept], self.traces[kept] = earlier, taken, trace
                kept += 1
        # What has accumulated moves the value, but the gain learns from each error only once.
        q.shift(state, action, q.step_size_at(state, action) * error * (own - 1))
        learn_from(objective, q, state, action, q.value_of(state, action) + error)
        self.states[kept], self.actions[kept], self.traces[kept] = state, action, own
        self.held[0] = 0 if step.ended else kept + 1

    def cut_if_exploring(self, q: Values, state: int, action: int) -> None:
        if q.value_of(state, action) < q.best_value(state):
            self.held[0] = 0
