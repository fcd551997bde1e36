"""Each arm's mean is a linear function of the context's features."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from bellmark.arrays import Floats
from bellmark.bandits.mind import (
    NO_TOP,
    Desk,
    Drawing,
    Every,
    Highest,
    Mind,
    Offer,
    Top,
    scored,
)
from bellmark.bandits.ridge import (
    ROWS,
    Ridge,
    add_row,
    allow_for_shrinkage,
    blank_ridge,
    predict,
    ridge_of,
)
from bellmark.bandits.strategy import LARGEST, Estimates, Knowledge, Strategy, require_flag
from bellmark.bandits.thompson import DRAWS, draw_normals, require_sampling
from bellmark.jit import inlined, kernel, with_methods
from bellmark.learning.intervals import TAILS
from bellmark.learning.rates import require_number
from bellmark.model.chance import Stream


@dataclass(frozen=True, kw_only=True, repr=False)
class LinearModels(Strategy):
    """`ridge` penalises each weight, the `intercept` too. An arm with no reward yet goes first."""

    ridge: float = 1.0
    intercept: bool = True

    reads_features: ClassVar[bool] = True
    keeps_desk: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_number("ridge", self.ridge, 1e-12, LARGEST)
        require_flag("intercept", self.intercept)

    def blank(self, rows: int, arms: int, features: int) -> Knowledge:
        return blank_ridge(rows, arms, features, float(self.ridge))

    def estimates(self, knowledge: Knowledge, row: int, features: Floats) -> Estimates:
        ridge = ridge_of(knowledge)
        rewards = ridge.fits[row, :, ROWS].copy()
        desk = Desk.sized(len(rewards), len(features))
        desk.features[:] = features
        _predict_all(self._posteriors(knowledge), row, desk)
        is_known = (rewards > 0) & (desk.spreads > 0)
        radius = np.where(is_known, ndtri(TAILS[1]) * desk.spreads, np.inf)
        return Estimates(rewards, desk.centres, desk.centres - radius, desk.centres + radius)

    def _posteriors(self, knowledge: Knowledge) -> LinearPosteriors:
        ridge, noise = ridge_of(knowledge), float(getattr(self, "noise", None) or 0)
        room = np.zeros((2, ridge.targets.shape[2]))
        return LinearPosteriors(ridge, noise, float(self.ridge), room)


@dataclass(frozen=True, repr=False)
class LinUCB(LinearModels):
    """The greatest prediction + c * sqrt(x' (ridge I + X'X)^-1 x) (Li and others, 2010)."""

    c: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("c", self.c, 0, LARGEST)

    def mind(self, knowledge: Knowledge) -> Mind:
        return Highest(LinearBounds(ridge_of(knowledge), float(self.c)))


@dataclass(frozen=True, repr=False)
class LinearThompson(LinearModels):
    """Thompson sampling with Gaussian weights. `noise` and `draws` are as for `Thompson`."""

    noise: float | None = None
    draws: int = DRAWS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_sampling(self.noise, self.draws)

    def mind(self, knowledge: Knowledge) -> Mind:
        return Drawing(self._posteriors(knowledge), int(self.draws))


def intercepts(strategy: Strategy) -> int:
    """How many features, always 1, come before those of the context."""
    return int(isinstance(strategy, LinearModels) and strategy.intercept)


@inlined
def _predict_boldly(ridge: Ridge, row: int, offer: Offer, desk: Desk, width: float) -> None:
    predict(ridge, row, offer, desk)
    for place in range(offer.offer_size()):
        desk.spreads[place] *= width
        # Or else one arm whose rewards are large beside the width would keep all others untried.
        if ridge.fits[row, offer.arm_at(place), ROWS] == 0:
            desk.centres[place] = np.inf


@with_methods
class LinearBounds(NamedTuple):
    ridge: Ridge
    c: float

    def score_places(self, row: int, offer: Offer, desk: Desk, moment: Any) -> Top:
        _predict_boldly(self.ridge, row, offer, desk, self.c)
        top = NO_TOP
        for place in range(offer.offer_size()):
            top = scored(top, desk, place, desk.centres[place] + desk.spreads[place])
        return top

    def learn_reward(self, row: int, arm: int, desk: Desk, reward: float) -> None:
        add_row(self.ridge, row, arm, desk, reward)


@with_methods
class LinearPosteriors(NamedTuple):
    """Only the prediction for this context is drawn, which is one number and not all weights."""

    ridge: Ridge
    # 0 where it is estimated.
    noise: float
    penalty: float
    # Working space: two numbers for each feature.
    room: Floats

    def find_posteriors(self, row: int, offer: Offer, desk: Desk) -> None:
        _predict_boldly(self.ridge, row, offer, desk, self.noise or 1.0)
        if not self.noise:
            allow_for_shrinkage(self.ridge, row, offer, desk, self.penalty, self.room)

    def draw_scores(self, desk: Desk, size: int, stream: Stream) -> Top:
        return draw_normals(desk, size, stream)

    def learn_reward(self, row: int, arm: int, desk: Desk, reward: float) -> None:
        add_row(self.ridge, row, arm, desk, reward)


@kernel
def _predict_all(model: LinearPosteriors, row: int, desk: Desk) -> None:
    offer = Every(len(desk.scores))
    predict(model.ridge, row, offer, desk)
    if not model.noise:
        allow_for_shrinkage(model.ridge, row, offer, desk, model.penalty, model.room)
    for arm in range(len(desk.spreads)):
        desk.spreads[arm] *= model.noise or 1.0
