"""What holds a learner's estimates: a table, a linear function of features, or a small network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.learning.functions.dense import Dense, aligned
from bellmark.learning.functions.function import Batch, Function, Layout
from bellmark.learning.functions.sparse import Sparse, Tiling
from bellmark.learning.rates import require_count
from bellmark.learning.stages.view import View
from bellmark.model.mdp import float_array

MOST_PARAMETERS = 2**24
MOST_TILES = 2**22
# A wider bound says only that nobody knows the true one.
WIDEST_BOUND = 1e6


@dataclass(frozen=True)
class Tabular:
    """A number for each state, or for each state and action."""

    def function(self, layout: Layout, batch: Batch, parameters: Floats) -> Function:
        return Sparse.of(
            layout, batch, parameters, Tiling(0, 0, 0, np.empty(0), np.empty(0), False)
        )


class Seeing:
    """`features(state)`, or with `by_action` `features(state, action)`, gives a list of numbers.

    By default they are a simulator's own features, or else the numbers in the state.
    """

    features: Callable[..., Any] | None
    by_action: bool

    def __post_init__(self) -> None:
        if self.features is not None and not callable(self.features):
            raise ModelError(f"features is {self.features!r}, but must be a function of the state.")
        if self.by_action and self.features is None:
            raise ModelError("by_action describes a function that is not there. Give features.")

    def first_parameters(
        self, layout: Layout, view: View, initial: float, spread: float, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Outputs begin at about `initial`, and where they must be random, differ by `spread`."""
        raise NotImplementedError

    def function(
        self, layout: Layout, batch: Batch, parameters: NDArray[Any], view: View
    ) -> Function:
        raise NotImplementedError


def _units(layout: Layout, view: View) -> int:
    return 1 if layout.of_states or layout.by_action else len(view.all_actions)


@dataclass(frozen=True)
class Features(Seeing):
    """Linear in the features, as they are: give a constant one where an intercept is needed.

    `weights` are those to begin with, as in `run.weights`. A critic's begin at 0.
    """

    features: Callable[..., Any] | None = None
    by_action: bool = False
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            weights = float_array(self.weights, "The weights").ravel()
            if not np.isfinite(weights).all():
                raise ModelError("The weights must all be finite.")
            object.__setattr__(self, "weights", tuple(weights.tolist()))

    def begin(self, parameters: NDArray[Any], sign: float) -> None:
        if self.weights is not None:
            if len(self.weights) != len(parameters):
                raise ModelError(
                    f"Features has {len(self.weights):,} weights, but needs {len(parameters):,}: "
                    "one for each feature and, unless by_action, each action."
                )
            parameters[:] = sign * np.array(self.weights)

    def first_parameters(
        self, layout: Layout, view: View, initial: float, spread: float, rng: np.random.Generator
    ) -> Floats:
        if initial:
            raise ModelError("Features() has no initial. Give it weights, or begin at 0.")
        return np.zeros(len(view.low) * _units(layout, view))

    def function(self, layout: Layout, batch: Batch, parameters: Floats, view: View) -> Function:
        size = len(view.low)
        widths = [size, _units(layout, view)]
        return Dense.of(layout, batch, parameters, widths, np.zeros(size), np.ones(size))


@dataclass(frozen=True, kw_only=True)
class Tiles(Seeing):
    """Tile coding: `tilings` offset grids, each of `tiles` a side, from `low` to `high`.

    The bounds are the world's own by default. A step size is shared among the tilings.
    """

    tilings: int = 8
    tiles: int = 8
    low: Any = None
    high: Any = None
    features: Callable[..., Any] | None = None
    by_action: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "tilings", "tiles":
            object.__setattr__(self, name, require_count(name, getattr(self, name), 1, 1024))

    def _tiling(self, layout: Layout, view: View) -> tuple[Tiling, int]:
        size, units = len(view.low), _units(layout, view)
        try:
            low = np.full(size, view.low if self.low is None else self.low, float)
            high = np.full(size, view.high if self.high is None else self.high, float)
        except TypeError, ValueError:
            raise ModelError(f"Give Tiles {size} numbers as low, and as high.") from None
        is_given = self.low is not None and self.high is not None
        widest = np.inf if is_given else WIDEST_BOUND
        if len(open_ended := np.flatnonzero(~((low <= high) & (high - low < widest)))):
            at = open_ended[0]
            raise ModelError(
                f"Feature {at} runs from {low[at]:g} to {high[at]:g}, which cannot be tiled. "
                "Give Tiles(low=[...], high=[...])."
            )
        places = self.tilings * (self.tiles + 1) ** size
        scale, most = 1 / np.where(high > low, high - low, 1), max(MOST_TILES // units, 1)
        tiling = Tiling(self.tilings, self.tiles, units, low, scale, places > most)
        return tiling, min(places, most) * units

    def first_parameters(
        self, layout: Layout, view: View, initial: float, spread: float, rng: np.random.Generator
    ) -> Floats:
        return np.full(self._tiling(layout, view)[1], initial / self.tilings)

    def function(self, layout: Layout, batch: Batch, parameters: Floats, view: View) -> Function:
        return Sparse.of(layout, batch, parameters, self._tiling(layout, view)[0])


@dataclass(frozen=True)
class Network(Seeing):
    """Hidden layers of tanh units, in float32. Features with wide or narrow bounds are scaled."""

    hidden: Sequence[int] = (64, 64)
    features: Callable[..., Any] | None = None
    by_action: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.hidden, Sequence) or not self.hidden:
            raise ModelError(f"hidden is {self.hidden!r}. Give the layers' widths, as in (64, 64).")
        widths = tuple(require_count("A hidden width", width, 1, 4096) for width in self.hidden)
        object.__setattr__(self, "hidden", widths)

    def _widths(self, layout: Layout, view: View) -> list[int]:
        return [len(view.low), *self.hidden, _units(layout, view)]

    def first_parameters(
        self, layout: Layout, view: View, initial: float, spread: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Orthogonal weights (Saxe, McClelland and Ganguli), and biases of 0."""
        shapes, parts = list(pairwise(self._widths(layout, view))), []
        if (size := sum((narrow + 1) * wide for narrow, wide in shapes)) > MOST_PARAMETERS:
            raise ModelError(f"A network of {size:,} weights needs a deep-learning library.")
        for layer, (narrow, wide) in enumerate(shapes, 1):
            basis, rest = np.linalg.qr(rng.normal(size=(max(narrow, wide), min(narrow, wide))))
            basis *= np.sign(rest.diagonal()) * (spread if layer == len(shapes) else np.sqrt(2))
            parts += [(basis if narrow >= wide else basis.T).ravel(), np.zeros(wide)]
        parts[-1] += initial
        return np.concatenate(parts, out=aligned(size, np.float32))

    def function(
        self, layout: Layout, batch: Batch, parameters: NDArray[Any], view: View
    ) -> Function:
        is_bounded = (view.low < view.high) & (view.high < view.low + WIDEST_BOUND)
        # Bounds are often far wider than what occurs, so a feature of a fair size is left as it is.
        is_fair = (view.low >= -5) & (view.high <= 5) & (view.high >= view.low + 0.5)
        is_scaled = is_bounded & ~is_fair
        low, high = np.where(is_scaled, view.low, -1), np.where(is_scaled, view.high, 1)
        scaling = (low + high) / 2, 2 / (high - low)
        return Dense.of(layout, batch, parameters, self._widths(layout, view), *scaling)


Approximator = Tabular | Features | Tiles | Network
