"""Problems to try a strategy on. Regret is counted from the best arm for the context shown."""

import math
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats
from bellmark.bandits.machines import Machines, Terms, scatter
from bellmark.bandits.strategy import LARGEST, Described
from bellmark.errors import ModelError
from bellmark.learning.rates import require_count, require_number
from bellmark.model.names import plain_name

MOST_ARMS = 1_000_000
MOST_FEATURES = 2000
HOURS = 24
COLOURS = ("red", "green", "blue", "yellow", "purple", "orange", "white", "pink")

Streams = NDArray[np.uint64]


@dataclass(frozen=True, repr=False)
class Problem(Described):
    @property
    def terms(self) -> Terms:
        """A problem with no `noise` pays 1 or 0."""
        noise = getattr(self, "noise", None)
        return Terms(pays_one_or_nothing=noise is None, noise=float(noise or 0))

    @property
    def table(self) -> Floats:
        """Each arm's mean reward, with a row for each context, before a run's own draws."""
        raise NotImplementedError

    @property
    def contexts(self) -> list[Any]:
        """The names of the discrete contexts, if there are several."""
        count = len(self.table)
        return list(range(count)) if count > 1 else []

    @property
    def feature_count(self) -> int:
        return 0

    def vary(self, streams: Streams, means: Floats, slopes: Floats) -> None:
        """Make the runs differ. Each array has one row for a run."""

    def machines(self, streams: Streams) -> Machines:
        runs = len(streams)
        means = np.tile(self.table, (runs, 1, 1))
        slopes = np.zeros((runs, means.shape[2], self.feature_count))
        self.vary(streams, means.reshape(runs, -1), slopes.reshape(runs, -1))
        return Machines(means, means.max(axis=2), slopes, self.terms)

    def _count(self, name: str, most: int = MOST_ARMS, least: int = 1) -> None:
        object.__setattr__(self, name, require_count(name, getattr(self, name), least))
        require_number(name, getattr(self, name), least, most)

    def _sizes(self, *names: str, most: float = LARGEST) -> None:
        for name in names:
            require_number(name, getattr(self, name), 0, most)

    def _numbers(self, name: str, least: float, most: float) -> None:
        """A list or a table of numbers becomes tuples, so that problems can be compared."""
        given = getattr(self, name)
        try:
            numbers = np.array(given, np.float64)
        except TypeError, ValueError:
            numbers = np.empty(0)
        if not (numbers.size and numbers.ndim in (1, 2)):
            raise ModelError(
                f"{name} is {reprlib.repr(given)}. Give a number for each arm, or a row of them "
                "for each context."
            )
        for extreme in numbers.min(), numbers.max():
            require_number(f"One of the {name}", float(extreme), least, most)
        object.__setattr__(self, name, plain_name(numbers))


@dataclass(frozen=True, repr=False)
class Testbed(Problem):
    """Each run draws its means about `mean`; rewards are normal (Sutton and Barto, section 2.3)."""

    arms: int = 10
    mean: float = 0.0
    spread: float = 1.0
    noise: float = 1.0

    # Or pytest would take it for a class of tests.
    __test__ = False

    def __post_init__(self) -> None:
        self._count("arms")
        self._sizes("spread", "noise")
        require_number("mean", self.mean, -LARGEST, LARGEST)

    @property
    def table(self) -> Floats:
        return np.full((1, self.arms), float(self.mean))

    def vary(self, streams: Streams, means: Floats, slopes: Floats) -> None:
        scatter(streams, means, float(self.spread), True)


@dataclass(frozen=True, repr=False)
class Drifting(Testbed):
    """The means start equal, and each takes a normal step of size `drift` after every pull."""

    spread: float = 0.0
    drift: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sizes("drift")

    @property
    def terms(self) -> Terms:
        return Terms(noise=float(self.noise), drift=float(self.drift))


@dataclass(frozen=True, repr=False)
class Gaussian(Problem):
    """Normal rewards about your own means. Several rows of them are equally likely contexts."""

    means: Any
    noise: float = 1.0

    def __post_init__(self) -> None:
        self._numbers("means", -LARGEST, LARGEST)
        self._sizes("noise")

    @property
    def table(self) -> Floats:
        return np.array(self.means, ndmin=2)


@dataclass(frozen=True, repr=False)
class Bernoulli(Problem):
    """Arms that pay 1 or 0, by your own `chances`, or else by uniform ones that each run draws."""

    chances: Any = None
    arms: int | None = None

    def __post_init__(self) -> None:
        if self.arms is not None:
            self._count("arms")
        if self.chances is not None:
            self._numbers("chances", 0, 1)
            if self.arms not in (None, count := self.table.shape[1]):
                raise ModelError(f"arms is {self.arms}, but {count} have a chance. Leave it out.")

    @property
    def table(self) -> Floats:
        return np.array(self.chances or [0.0] * (self.arms or 10), ndmin=2)

    def vary(self, streams: Streams, means: Floats, slopes: Floats) -> None:
        if self.chances is None:
            scatter(streams, means, 1.0, False)


@dataclass(frozen=True, kw_only=True, repr=False)
class _SlotMachine(Problem):
    """An arm's chance to pay 1 lies from `low` to `high`."""

    low: float = 0.1
    high: float = 0.9

    def __post_init__(self) -> None:
        self._sizes("low", most=1)
        require_number("high", self.high, self.low, 1)

    def _chances(self, heat: Floats) -> Floats:
        return self.low + (self.high - self.low) * heat


@dataclass(frozen=True, repr=False)
class TimeOfDay(_SlotMachine):
    """Each arm's chance rises and falls over the 24 hours, and the arms peak in turn."""

    arms: int = 3
    steps_per_hour: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._count("arms", HOURS)
        self._count("steps_per_hour", 2**40)

    @property
    def terms(self) -> Terms:
        return Terms(pays_one_or_nothing=True, stay=self.steps_per_hour)

    @property
    def table(self) -> Floats:
        # A quarter past, so that no hour lies midway between two peaks.
        phase = (np.arange(HOURS)[:, None] + 0.25) / HOURS - np.arange(self.arms) / self.arms
        return self._chances(np.cos(math.pi * phase) ** 2)


@dataclass(frozen=True, repr=False)
class ScreenColour(_SlotMachine):
    """At each step one arm is hot, and the screen shows its colour with probability `hint`."""

    arms: int = 3
    hint: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._count("arms", len(COLOURS), least=2)
        self._sizes("hint", most=1)

    @property
    def table(self) -> Floats:
        is_hot = np.where(np.eye(self.arms), self.hint, (1 - self.hint) / (self.arms - 1))
        return self._chances(is_hot)

    @property
    def contexts(self) -> list[Any]:
        return list(COLOURS[: self.arms])


@dataclass(frozen=True, repr=False)
class LinearContexts(Problem):
    """Each step shows normal features, and an arm's mean is linear in them, with variance 1."""

    arms: int = 10
    features: int = 5
    noise: float = 1.0

    def __post_init__(self) -> None:
        self._count("arms")
        self._count("features", MOST_FEATURES)
        self._sizes("noise")

    @property
    def table(self) -> Floats:
        return np.zeros((1, self.arms))

    @property
    def feature_count(self) -> int:
        return self.features

    def vary(self, streams: Streams, means: Floats, slopes: Floats) -> None:
        scatter(streams, slopes, self.features**-0.5, True)
