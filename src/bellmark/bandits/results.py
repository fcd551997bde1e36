"""What a simulation found: means over the runs, and how sure they are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl
lazy from scipy.special import betaincinv

from bellmark.arrays import Floats
from bellmark.bandits import batch
from bellmark.bandits.problems import Problem
from bellmark.bandits.strategy import Strategy
from bellmark.errors import ModelError
from bellmark.learning.intervals import TAILS, student_radius
lazy from bellmark.show.pages.notebook import notebook_html

CURVES = ("reward", "regret", "total_regret", "best")
FIGURES = ("reward", "total_regret", "best")


class Interval(NamedTuple):
    """A mean over the runs, and its 95% interval, which is NaN for one run."""

    mean: Any
    lower: Any
    upper: Any


def _student(mean: Any, variance: Any, runs: int) -> Interval:
    """`variance` is the mean squared deviation."""
    radius = student_radius(np.maximum(variance, 0) / max(runs - 1, 1), runs)
    return Interval(mean, mean - radius, mean + radius)


def _possible(name: str, interval: Interval) -> Interval:
    least, most = -np.inf if name == "reward" else 0, 1 if name == "best" else np.inf
    return Interval(*(np.clip(part, least, most) for part in interval))


def _require_among(name: str, names: tuple[str, ...]) -> None:
    if name not in names:
        raise ModelError(f"There is no figure {name!r}. Give one of {', '.join(names)}.")


def _columns(intervals: Mapping[str, Interval]) -> dict[str, Any]:
    return {
        name + suffix: part
        for name, interval in intervals.items()
        for suffix, part in zip(("", "_lower", "_upper"), interval, strict=True)
    }


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each curve has a mean over the runs for every step."""

    problem: Problem
    strategy: Strategy
    seed: int
    _sums: Floats
    _totals: Floats
    # How often a run pulled each arm, on average, with a row for each context.
    pulls: Floats

    @property
    def steps(self) -> int:
        return len(self._sums)

    @property
    def runs(self) -> int:
        return len(self._totals)

    @property
    def reward(self) -> Floats:
        return self._sums[:, batch.REWARD] / self.runs

    @property
    def regret(self) -> Floats:
        """The best arm's mean less the chosen arm's, at that step alone."""
        return self._sums[:, batch.REGRET] / self.runs

    @property
    def total_regret(self) -> Floats:
        """The regret up to and including that step."""
        return np.cumsum(self.regret)

    @property
    def best(self) -> Floats:
        """The share of the runs that chose a best arm."""
        return self._sums[:, batch.BEST] / self.runs

    def curve(self, name: str) -> Interval:
        """One of the four curves, with its interval at each step."""
        _require_among(name, CURVES)
        mean, runs = getattr(self, name), self.runs
        if name == "best" and runs > 1:
            # Clopper and Pearson's interval, which holds even where all runs agree.
            hits, at = np.unique(self._sums[:, batch.BEST], return_inverse=True)
            lower = np.where(hits > 0, betaincinv(hits, runs - hits + 1, TAILS[0]), 0)
            upper = np.where(hits < runs, betaincinv(hits + 1, runs - hits, TAILS[1]), 1)
            return Interval(mean, lower[at], upper[at])
        squared = batch.REWARD_SQUARED, batch.REGRET_SQUARED, batch.TOTAL_SQUARED, batch.BEST
        squares = self._sums[:, squared[CURVES.index(name)]] / runs
        return _possible(name, _student(mean, squares - mean**2, runs))

    def by_run(self, name: str) -> Floats:
        """Each run's mean "reward", its "total_regret", or its share of "best" choices."""
        _require_among(name, FIGURES)
        return self._totals[:, FIGURES.index(name)] / (1 if name == "total_regret" else self.steps)

    def overall(self, name: str) -> Interval:
        """The mean of `by_run`, with its interval."""
        figures = self.by_run(name)
        interval = _student(figures.mean(), figures.var(), self.runs)
        return Interval(*map(float, _possible(name, interval)))

    def to_frame(self) -> pl.DataFrame:
        """A row for each step, from 1, with each curve and its interval."""
        curves = _columns({name: self.curve(name) for name in CURVES})
        return pl.DataFrame({"step": np.arange(1, self.steps + 1)} | curves, nan_to_null=True)

    def _summary(self) -> dict[str, float]:
        return _columns({name: self.overall(name) for name in FIGURES})

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        reward, regret, best = (self.by_run(name).mean() for name in FIGURES)
        return (
            f"<Result: {self.strategy!r} on {self.problem!r}, {self.runs:,} x {self.steps:,} "
            f"steps, reward {reward:.4g}, total regret {regret:.4g}, best arm {best:.1%}>"
        )


class _Named[Entry](Mapping[Any, Entry]):
    def __init__(self, entries: dict[Any, Entry]) -> None:
        self._entries = entries

    def __getitem__(self, name: Any) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._entries!r})"


class Comparison(_Named[Result]):
    """{name: result}, for strategies that met the same machines."""

    def summary(self) -> pl.DataFrame:
        """A row for each strategy, with its overall figures and their intervals."""
        rows = [{"strategy": str(name)} | result._summary() for name, result in self.items()]
        return pl.DataFrame(rows).fill_nan(None)

    def to_frame(self) -> pl.DataFrame:
        """A row for each strategy and step."""
        return pl.concat(
            result.to_frame().select(pl.lit(str(name)).alias("strategy"), pl.all())
            for name, result in self.items()
        )


class Study(_Named[dict[float, Result]]):
    """{name: {value: result}}"""

    @property
    def best(self) -> dict[Any, float]:
        """For each name, the value with the least regret."""
        return {
            name: min(family, key=lambda value: family[value].total_regret[-1])
            for name, family in self.items()
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each name and value, with its overall figures and their intervals."""
        rows = [
            {"strategy": str(name), "value": float(value)} | result._summary()
            for name, family in self.items()
            for value, result in family.items()
        ]
        return pl.DataFrame(rows).fill_nan(None)
