"""The discount that a learner applies after each step."""

from typing import NamedTuple

from bellmark.jit import with_methods

# With no discount, waiting for nothing is worth just as much as the best action, so a greedy policy
# may wait for ever. A step that pays nothing is then discounted by this, which breaks the tie.
IDLE_DISCOUNT = 0.999


@with_methods
class Discount(NamedTuple):
    usual: float
    idle: float

    def after(self, reward: float) -> float:
        return self.usual if reward else self.idle
