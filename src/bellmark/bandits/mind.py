"""What a strategy is inside a kernel, and how scores become a choice.

A mind holds a row of knowledge for each run, or each context of each run. It is offered some arms,
and numbers them by their places in the offer. Simulations and agents call the same methods.
"""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from bellmark.arrays import Floats, Indices, signed, unsigned
from bellmark.jit import inlined, with_methods
from bellmark.learning.episodes import Counts
from bellmark.learning.exploration import greedy
from bellmark.model.chance import Stream


class Moment(NamedTuple):
    """All that the exploration rules ask of a learner's `Trial`."""

    stream: Stream
    counts: Counts


class Desk(NamedTuple):
    """Working space. The first four have an entry for each place in the offer."""

    scores: Floats
    centres: Floats
    spreads: Floats
    chances: Floats
    # The context, for a strategy that reads numbers, and room for a copy of it for each place.
    features: Floats
    copies: Floats
    # Something slow to work out, and what it was worked out from.
    memo: Floats

    @classmethod
    def sized(cls, arms: int, features: int) -> Self:
        # The spare entries keep the desks of two threads off one line of the cache.
        scores, centres, spreads, chances, numbers = np.zeros((5, max(arms, features) + 8))
        by_place = scores[:arms], centres[:arms], spreads[:arms], chances[:arms]
        return cls(*by_place, numbers[:features], np.zeros((arms, features)), np.full(16, np.nan))


@with_methods
class Every(NamedTuple):
    arms: int

    def offer_size(self) -> int:
        return self.arms

    def arm_at(self, place: int) -> int:
        return unsigned(place)


@with_methods
class Among(NamedTuple):
    arms: Indices

    def offer_size(self) -> int:
        return len(self.arms)

    def arm_at(self, place: int) -> int:
        return unsigned(self.arms[unsigned(place)])


Offer = Every | Among


class Mind(Protocol):
    """A named tuple under `with_methods`."""

    def pick_place(self, row: int, offer: Offer, desk: Desk, moment: Any) -> int: ...

    def weigh_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> None:
        """Fill `desk.chances` with the probabilities that `pick_place` has."""

    def recall_offer(self, row: int, offer: Offer, desk: Desk) -> None:
        """Prepare `take_reward`, where it does not follow `pick_place` at once."""

    def take_reward(
        self, row: int, offer: Offer, desk: Desk, place: int, reward: float
    ) -> None: ...


@with_methods
class Ranking(NamedTuple):
    """The scores of one offer, as the `Values` of one state."""

    scores: Floats
    size: int
    highest: float
    leader: int
    visits: float

    def action_count(self, state: int) -> int:
        return self.size

    def value_of(self, state: int, action: int) -> float:
        return float(self.scores[unsigned(action)])

    def best_value(self, state: int) -> float:
        return self.highest

    def sole_best(self, state: int) -> int:
        return self.leader

    def visit_count(self, state: int, action: int) -> float:
        """A schedule needs only the sum of these."""
        return self.visits if action == 0 else 0.0


# The highest score so far, and the first and last places that have it.
Top = tuple[float, int, int]
NO_TOP: Top = (-np.inf, 0, 0)


@inlined
def scored(top: Top, desk: Desk, place: int, score: float) -> Top:
    """Note a place's score. It has no branch, since none could be predicted."""
    highest, first, last = top
    desk.scores[place] = score
    first, last = place if score > highest else first, place if score >= highest else last
    return score if score > highest else highest, first, last


@inlined
def ranking(top: Top, desk: Desk, size: int, visits: float) -> Any:
    highest, first, last = top
    return Ranking(desk.scores, size, highest, first if first == last else -1, visits)


@inlined
def _any_highest(top: Top, desk: Desk, size: int, moment: Any) -> int:
    return signed(greedy(ranking(top, desk, size, 0.0), 0, moment))


@with_methods
class Highest(NamedTuple):
    """The mind that plays the highest of a model's `score_places`."""

    model: Any

    def pick_place(self, row: int, offer: Offer, desk: Desk, moment: Any) -> int:
        top = self.model.score_places(row, offer, desk, moment)
        return _any_highest(top, desk, offer.offer_size(), moment)

    def weigh_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> None:
        highest, ties = self.model.score_places(row, offer, desk, moment)[0], 0
        for place in range(offer.offer_size()):
            ties += desk.scores[place] == highest
        for place in range(offer.offer_size()):
            desk.chances[place] = 1 / ties if desk.scores[place] == highest else 0.0

    def recall_offer(self, row: int, offer: Offer, desk: Desk) -> None:
        pass

    def take_reward(self, row: int, offer: Offer, desk: Desk, place: int, reward: float) -> None:
        self.model.learn_reward(row, offer.arm_at(place), desk, reward)


@with_methods
class Drawing(NamedTuple):
    """The mind that plays the highest of a model's `draw_scores`, after its `find_posteriors`."""

    model: Any
    draws: int

    def pick_place(self, row: int, offer: Offer, desk: Desk, moment: Any) -> int:
        self.model.find_posteriors(row, offer, desk)
        return self.draw_winner(desk, offer.offer_size(), moment)

    def draw_winner(self, desk: Desk, size: int, moment: Any) -> int:
        return _any_highest(self.model.draw_scores(desk, size, moment.stream), desk, size, moment)

    def weigh_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> None:
        """Each place's share of the wins. One of the draws at random is again a draw."""
        self.model.find_posteriors(row, offer, desk)
        for place in range(offer.offer_size()):
            desk.chances[place] = 0
        for _ in range(self.draws):
            desk.chances[self.draw_winner(desk, offer.offer_size(), moment)] += 1
        for place in range(offer.offer_size()):
            desk.chances[place] /= self.draws

    def recall_offer(self, row: int, offer: Offer, desk: Desk) -> None:
        pass

    def take_reward(self, row: int, offer: Offer, desk: Desk, place: int, reward: float) -> None:
        self.model.learn_reward(row, offer.arm_at(place), desk, reward)
