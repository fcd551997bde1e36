"""Learn a preference for each arm, and choose by their softmax."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark.arrays import Floats
from bellmark.bandits.mind import Desk, Mind, Offer
from bellmark.bandits.strategy import Estimates, Knowledge, Strategy, require_flag
from bellmark.bandits.tally import COUNT, SEEN, Tally, averages, blank_tally, count_reward, tally_of
from bellmark.jit import with_methods
from bellmark.learning.rates import Rate, Schedule, rate_at, rate_of, require_number
from bellmark.model.chance import by_weight

MOST_STEP_SIZE = 1e6


@dataclass(frozen=True, repr=False)
class Gradient(Strategy):
    """The gradient bandit (Sutton and Barto, section 2.8).

    The baseline is the average of all rewards, or with `baseline_step` of the recent ones.
    """

    step_size: Schedule = 0.1
    baseline: bool = True
    baseline_step: float = 0.0

    keeps_desk: ClassVar[bool] = True

    def __post_init__(self) -> None:
        rate_of("step_size", self.step_size, most=MOST_STEP_SIZE)
        require_flag("baseline", self.baseline)
        require_number("baseline_step", self.baseline_step, 0, 1)

    def blank(self, rows: int, arms: int, features: int) -> Knowledge:
        own = {"preferences": np.zeros((rows, arms)), "baselines": np.zeros(rows)}
        return blank_tally(rows, arms) | own

    def mind(self, knowledge: Knowledge) -> Mind:
        arrays = tally_of(knowledge), knowledge["preferences"], knowledge["baselines"]
        step_size = rate_of("", self.step_size)
        return Preferences(*arrays, step_size, bool(self.baseline), float(self.baseline_step))

    def estimates(self, knowledge: Knowledge, row: int, features: Floats) -> Estimates:
        return averages(tally_of(knowledge), row)


@with_methods
class Preferences(NamedTuple):
    # The averages play no part in a choice; they are what an agent shows.
    tally: Tally
    preferences: Floats
    baselines: Floats
    step_size: Rate
    has_baseline: bool
    baseline_step: float

    def pick_place(self, row: int, offer: Offer, desk: Desk, moment: Any) -> int:
        self.recall_offer(row, offer, desk)
        return by_weight(moment.stream, desk.chances, 0, offer.offer_size())

    def weigh_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> None:
        self.recall_offer(row, offer, desk)

    def recall_offer(self, row: int, offer: Offer, desk: Desk) -> None:
        preferences, highest, total = self.preferences[row], -np.inf, 0.0
        for place in range(offer.offer_size()):
            highest = max(highest, preferences[offer.arm_at(place)])
        for place in range(offer.offer_size()):
            desk.chances[place] = math.exp(preferences[offer.arm_at(place)] - highest)
            total += desk.chances[place]
        for place in range(offer.offer_size()):
            desk.chances[place] *= 1 / total

    def take_reward(self, row: int, offer: Offer, desk: Desk, place: int, reward: float) -> None:
        arm, seen = offer.arm_at(place), self.tally.totals[row][SEEN]
        step_size = rate_at(self.step_size, seen, self.tally.cells[row, arm][COUNT])
        baseline = self.baselines[row] if seen else reward
        change = step_size * (reward - baseline if self.has_baseline else reward)
        for other in range(offer.offer_size()):
            self.preferences[row, offer.arm_at(other)] -= change * desk.chances[other]
        self.preferences[row, arm] += change
        share = max(1 / (seen + 1), self.baseline_step)
        self.baselines[row] = baseline + share * (reward - baseline)
        count_reward(self.tally, row, arm, reward, -1.0)
