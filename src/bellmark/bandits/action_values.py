"""Estimate each arm's mean, and explore by one of the learners' rules."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, frozen, signed
from bellmark.bandits.mind import (
    NO_TOP,
    Desk,
    Highest,
    Mind,
    Offer,
    Top,
    ranking,
    scored,
)
from bellmark.bandits.strategy import LARGEST, Estimates, Knowledge
from bellmark.bandits.tally import (
    COUNT,
    DOUBT,
    HELD,
    MEAN,
    SEEN,
    Forgetting,
    Tally,
    averages,
    blank_tally,
    count_reward,
    renew_doubt,
    tally_of,
)
from bellmark.errors import ModelError
from bellmark.jit import inlined, with_methods
from bellmark.learning.episodes import STEPS
from bellmark.learning.exploration import (
    UPPER_BOUND,
    EpsilonGreedy,
    Exploration,
    Rule,
    bound_width,
    choose,
    exploring_rule,
    fill_chances,
    require_exploration,
)
from bellmark.learning.rates import CONSTANT, Rate, Schedule, rate_at, rate_of, require_number

_AVERAGE = Rate(CONSTANT, -1.0, 0.0, 1.0)
_NO_POLICY = frozen(np.empty(0, np.uint32))


@dataclass(frozen=True, repr=False)
class ActionValues(Forgetting):
    """Sample averages, or with `step_size` recent ones (Sutton and Barto, sections 2.2 to 2.7).

    Every estimate starts at `initial`; a high one makes even a greedy rule try each arm.
    """

    explore: Exploration = EpsilonGreedy(0.1)
    step_size: Schedule | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_exploration(self.explore)
        require_number("initial", self.initial, -LARGEST, LARGEST)
        if self.step_size is not None:
            rate_of("step_size", self.step_size, most=1)
            if self.discount < 1 or self.window:
                raise ModelError("A step_size forgets already. Leave out discount and window.")

    def blank(self, rows: int, arms: int, features: int) -> Knowledge:
        return blank_tally(rows, arms, self.window, self.initial)

    def mind(self, knowledge: Knowledge) -> Mind:
        rule = exploring_rule(self.explore, _NO_POLICY)
        step_size = _AVERAGE if self.step_size is None else rate_of("", self.step_size)
        parts = tally_of(knowledge, self.discount, self.initial), step_size, rule
        return Highest(UpperBounds(*parts)) if rule.kind == UPPER_BOUND else Means(*parts)

    def estimates(self, knowledge: Knowledge, row: int, features: Floats) -> Estimates:
        tally = tally_of(knowledge)
        if self.step_size is None:
            return averages(tally, row)
        rate, seen = rate_of("", self.step_size), tally.totals[row][SEEN]
        steps = np.array([rate_at(rate, seen, count) for count in tally.cells[row][COUNT]])
        return averages(tally, row, (2 - steps) / np.maximum(steps, 1 / LARGEST))


@inlined
def _move(mind: Means | UpperBounds, row: int, arm: int, reward: float) -> None:
    tally = mind.tally
    step_size = rate_at(mind.step_size, tally.totals[row][SEEN], tally.cells[row, arm][COUNT])
    count_reward(tally, row, arm, reward, step_size)


@with_methods
class Means(NamedTuple):
    tally: Tally
    step_size: Rate
    rule: Rule

    def ranked_means(self, row: int, offer: Offer, desk: Desk) -> Any:
        top = NO_TOP
        for place in range(offer.offer_size()):
            top = scored(top, desk, place, self.tally.cells[row, offer.arm_at(place)][MEAN])
        return ranking(top, desk, offer.offer_size(), self.tally.totals[row][HELD])

    def pick_place(self, row: int, offer: Offer, desk: Desk, moment: Any) -> int:
        return signed(choose(self.rule, self.ranked_means(row, offer, desk), 0, moment))

    def weigh_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> None:
        fill_chances(self.rule, self.ranked_means(row, offer, desk), 0, moment, desk.chances)

    def recall_offer(self, row: int, offer: Offer, desk: Desk) -> None:
        pass

    def take_reward(self, row: int, offer: Offer, desk: Desk, place: int, reward: float) -> None:
        _move(self, row, offer.arm_at(place), reward)


@with_methods
class UpperBounds(NamedTuple):
    """UCB with each arm's doubt kept from its last reward, which saves a root for each arm."""

    tally: Tally
    step_size: Rate
    rule: Rule

    def score_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> Top:
        visits, top = self.tally.totals[row][HELD], NO_TOP
        c = rate_at(self.rule.rate, moment.counts[STEPS], visits)
        # Runs that take turns mostly have the same width.
        if desk.memo[0] != c or desk.memo[1] != visits:
            desk.memo[0], desk.memo[1], desk.memo[2] = c, visits, bound_width(c, visits)
        width = desk.memo[2]
        for place in range(offer.offer_size()):
            cell = self.tally.cells[row, offer.arm_at(place)]
            top = scored(top, desk, place, cell[MEAN] + width * cell[DOUBT])
        return top

    def learn_reward(self, row: int, arm: int, desk: Desk, reward: float) -> None:
        _move(self, row, arm, reward)
        renew_doubt(self.tally, row, arm)
