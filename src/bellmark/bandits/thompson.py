"""Draw each arm's mean from its posterior, and play the highest."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaincinv, ndtri

from bellmark.arrays import Floats
from bellmark.bandits.mind import (
    NO_TOP,
    Desk,
    Drawing,
    Mind,
    Offer,
    Top,
    scored,
)
from bellmark.bandits.sampling import beta_odds, normal
from bellmark.bandits.strategy import LARGEST, Estimates, Knowledge
from bellmark.bandits.tally import (
    COUNT,
    DOUBT,
    MEAN,
    Forgetting,
    Tally,
    blank_tally,
    count_reward,
    pooled_variance,
    renew_doubt,
    tally_of,
)
from bellmark.errors import ModelError
from bellmark.jit import inlined, with_methods
from bellmark.learning.intervals import TAILS
from bellmark.learning.rates import require_count, require_number
from bellmark.model.chance import Stream

DRAWS, MOST_DRAWS = 400, 1_000_000
_PRIORS = {"gaussian": (0.0, 0.0), "bernoulli": (0.5, 2.0)}


@dataclass(frozen=True, repr=False)
class Thompson(Forgetting):
    """Thompson sampling, for `rewards` that are "gaussian", or "bernoulli": from 0 to 1.

    The prior is worth `prior_weight` rewards of `prior_mean`. By default it is flat, and a Gaussian
    one tries each arm first. `noise` is the standard deviation of a Gaussian reward; without it,
    that is estimated. An agent finds the probability of its choice from so many `draws`.
    """

    rewards: str = "gaussian"
    noise: float | None = None
    prior_mean: float | None = None
    prior_weight: float | None = None
    draws: int = DRAWS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewards not in tuple(_PRIORS):
            raise ModelError(f"rewards is {self.rewards!r}. Give 'gaussian' or 'bernoulli'.")
        require_sampling(self.noise, self.draws)
        mean, weight = self._prior
        if self.rewards == "bernoulli":
            require_number("prior_mean", mean, 1e-9, 1 - 1e-9)
            require_number("prior_weight", weight, 1e-9, LARGEST)
            if self.noise is not None:
                raise ModelError("Bernoulli rewards have no noise to set. Leave it out.")
        else:
            require_number("prior_mean", mean, -LARGEST, LARGEST)
            require_number("prior_weight", weight, 0, LARGEST)
            if self.prior_mean is not None and not weight:
                raise ModelError("Give prior_weight too: how many rewards prior_mean is worth.")

    @property
    def _prior(self) -> tuple[float, float]:
        mean, weight = _PRIORS[self.rewards]
        return (
            mean if self.prior_mean is None else self.prior_mean,
            weight if self.prior_weight is None else self.prior_weight,
        )

    @property
    def reward_limits(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.rewards == "bernoulli" else super().reward_limits

    def blank(self, rows: int, arms: int, features: int) -> Knowledge:
        return blank_tally(rows, arms, self.window, *self._prior)

    def mind(self, knowledge: Knowledge) -> Mind:
        tally = tally_of(knowledge, self.discount, *self._prior)
        posteriors = Posteriors(tally, self.rewards == "bernoulli", float(self.noise or 0))
        return Drawing(posteriors, int(self.draws))

    def estimates(self, knowledge: Knowledge, row: int, features: Floats) -> Estimates:
        tally = tally_of(knowledge, self.discount, *self._prior)
        mean, doubt, count = (tally.cells[row][name] for name in (MEAN, DOUBT, COUNT))
        weight = count + tally.prior_weight
        centre = tally.initial + (mean - tally.initial) * count / np.where(weight, weight, 1)
        if self.rewards == "bernoulli":
            lower, upper = betaincinv(centre * weight, (1 - centre) * weight, TAILS[:, None])
        else:
            noise = self.noise or math.sqrt(pooled_variance(tally, row)) or np.inf
            lower, upper = centre + ndtri(TAILS[:, None]) * noise * doubt
        return Estimates(count.copy(), centre, lower, upper)


def require_sampling(noise: float | None, draws: int) -> None:
    require_count("draws", draws, 1)
    require_number("draws", draws, 1, MOST_DRAWS)
    if noise is not None:
        require_number("noise", noise, 1 / LARGEST, LARGEST)


@inlined
def draw_normals(desk: Desk, size: int, stream: Stream) -> Top:
    top = NO_TOP
    for place in range(size):
        top = scored(top, desk, place, desk.centres[place] + desk.spreads[place] * normal(stream))
    return top


@with_methods
class Posteriors(NamedTuple):
    tally: Tally
    is_bernoulli: bool
    # 0 where it is estimated.
    noise: float

    def find_posteriors(self, row: int, offer: Offer, desk: Desk) -> None:
        """A beta's successes and failures take the place of a centre and a spread."""
        prior, weight = self.tally.initial, self.tally.prior_weight
        if self.is_bernoulli:
            for place in range(offer.offer_size()):
                cell = self.tally.cells[row, offer.arm_at(place)]
                rate = min(max(cell[MEAN], 0.0), 1.0)
                desk.centres[place] = weight * prior + cell[COUNT] * rate
                desk.spreads[place] = weight * (1 - prior) + cell[COUNT] * (1 - rate)
            return
        noise = self.noise or math.sqrt(pooled_variance(self.tally, row))
        for place in range(offer.offer_size()):
            cell = self.tally.cells[row, offer.arm_at(place)]
            doubt = cell[DOUBT]
            centre = cell[MEAN] + weight * doubt * doubt * (prior - cell[MEAN])
            desk.centres[place] = centre if doubt < np.inf else np.inf
            desk.spreads[place] = noise * doubt if doubt < np.inf else 0.0

    def draw_scores(self, desk: Desk, size: int, stream: Stream) -> Top:
        if not self.is_bernoulli:
            return draw_normals(desk, size, stream)
        top = NO_TOP
        for place in range(size):
            odds = beta_odds(stream, desk.centres[place], desk.spreads[place])
            top = scored(top, desk, place, odds)
        return top

    def learn_reward(self, row: int, arm: int, desk: Desk, reward: float) -> None:
        count_reward(self.tally, row, arm, reward, -1.0)
        renew_doubt(self.tally, row, arm)
