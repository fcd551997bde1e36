"""What `compare` returns."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.experiments.jobs import Course, Job, Rows
from bellmark.experiments.variants import Variant
from bellmark.learning.intervals import Band, band
from bellmark.model.names import did_you_mean, listing
from bellmark.planning.solution import Evaluation
lazy from bellmark.show.pages.notebook import notebook_html

COUNTS = "step", "episode"
# Of these less is better. None is ever below 0.
LOSSES = "gap", "error", "stochastic_gap", "total_regret"
EARNINGS = "return", "gain", "reward", "best"


def require_judge(figure: str) -> None:
    if figure not in (known := (*LOSSES, *EARNINGS)):
        raise ModelError(
            f"Variants cannot be judged by {figure!r}.{did_you_mean(figure, known)} Give one of "
            f"{listing(known)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Each variant is a contender under one combination of the grid. All met the same seeds."""

    world: Any
    course: Course
    exact: Evaluation | None
    variants: list[Variant]
    # How many runs came from the results folder.
    reused: int
    # Each is indexed by variant, run and checkpoint.
    figures: dict[str, Floats]
    # By variant and run. Such a run has no figures, but counts as an infinite loss.
    diverged: np.ndarray[Any, np.dtype[np.bool_]]
    chosen_figure: str | None = None

    @classmethod
    def of(
        cls,
        job: Job,
        variants: list[Variant],
        runs: int,
        reused: int,
        parts: list[tuple[int, Rows]],
    ) -> Sweep:
        checkpoints = max(np.count_nonzero(rows["run"] == rows["run"][0]) for _, rows in parts)
        shape, diverged = (len(variants), runs, checkpoints), np.zeros((len(variants), runs), bool)
        figures = {"step": np.full(shape, np.nan)}
        for at, rows in parts:
            own = slice(int(rows["run"][0]), int(rows["run"][-1]) + 1)
            diverged[at, own] = "diverged" in rows and rows["diverged"][::checkpoints] == 1
            for name in (name for name in rows if name not in ("run", "diverged")):
                if name not in figures:
                    figures[name] = np.full(shape, np.nan)
                figures[name][at, own] = rows[name].reshape(-1, checkpoints)
        return cls(job.world, job.course, job.exact, variants, reused, figures, diverged)

    @property
    def runs(self) -> int:
        return int(self.diverged.shape[1])

    @property
    def figure(self) -> str:
        """What variants are judged by, unless another is asked for."""
        usual = (name for name in (*LOSSES, "gain") if name in self.figures)
        return self.chosen_figure or next(usual, "return")

    def judged_by(self, figure: str) -> Sweep:
        """The same sweep, whose summary, plot and report go by another of its `figures`."""
        self.by_checkpoint(figure)
        require_judge(figure)
        return replace(self, chosen_figure=figure)

    def is_loss(self, figure: str) -> bool:
        return figure in LOSSES or (figure in EARNINGS and bool(self.course.minimize))

    def by_checkpoint(self, figure: str | None = None) -> Floats:
        """One of `figures`, with a run that diverged as bad as can be."""
        figure, known = figure or self.figure, [*self.figures]
        if figure not in known and not self.diverged.all():
            raise ModelError(
                f"There is no figure {figure!r}.{did_you_mean(figure, known)} There are "
                f"{listing(known, most=20)}."
            )
        worst = np.inf if self.is_loss(figure) else -np.inf if figure in EARNINGS else np.nan
        found = self.figures.get(figure, self.figures["step"])
        return np.where(self.diverged[:, :, None], worst, found)

    def by_run(self, figure: str | None = None, over: str = "last") -> Floats:
        """By variant and run: the figure at the "last" checkpoint, or its "mean" over all."""
        if over not in ("last", "mean"):
            raise ModelError(f"over is {over!r}. Give 'last' or 'mean'.")
        figures = self.by_checkpoint(figure)
        if over == "last":
            return figures[:, :, -1]
        with np.errstate(invalid="ignore"):
            means: Floats = np.nansum(figures, axis=2) / (~np.isnan(figures)).sum(axis=2)
        return means

    def _labels(self) -> pl.DataFrame:
        """A setting's column holds numbers if all its values are, and otherwise their text."""
        columns: dict[str, list[Any]] = {"name": [each.name for each in self.variants]}
        for key in dict.fromkeys(key for each in self.variants for key in each.settings):
            values = [each.settings.get(key) for each in self.variants]
            if not all(isinstance(value, Real | None) for value in values):
                values = [None if value is None else str(value) for value in values]
            # A setting such as PPO's entropy may share its name with a figure.
            columns[f"{key}_setting" if key in self.figures else key] = values
        return pl.DataFrame(columns, strict=False)

    def to_frame(self) -> pl.DataFrame:
        """A row for each variant, run and checkpoint; for a run that diverged, one that says so."""
        is_shown = ~np.isnan(self.figures["step"])
        is_shown[:, :, -1] |= self.diverged
        variant, run, _ = places = np.nonzero(is_shown)
        columns: dict[str, Any] = {"run": run} | {
            name: figure[places] for name, figure in self.figures.items()
        }
        if self.diverged.any():
            columns["diverged"] = self.diverged[variant, run]
        frame = pl.DataFrame(columns, nan_to_null=True)
        frame = frame.cast({name: pl.Int64 for name in COUNTS if name in columns})
        return self._labels()[variant].hstack(frame)

    def summary(self, figure: str | None = None, over: str = "last") -> pl.DataFrame:
        """For each variant, the mean over its runs with Student's 95% interval.

        `infinite` counts the runs that make a mean infinite, and `runs` those with a figure.
        """
        least = 0 if (figure or self.figure) in LOSSES else -np.inf
        return self._table(self.by_run(figure, over), least)

    def differences(
        self, baseline: int | str = 0, figure: str | None = None, over: str = "last"
    ) -> pl.DataFrame:
        """Each variant less the baseline, seed by seed. The baseline is a position or a title.

        `verdict` is "better" or "worse" where the 95% interval leaves out 0.
        """
        titles = [each.title for each in self.variants]
        if baseline not in titles and baseline not in range(len(titles)):
            raise ModelError(f"The baseline is {baseline!r}. Give one of {listing(titles)}.")
        base = titles.index(baseline) if isinstance(baseline, str) else int(baseline)
        figures, figure = self.by_run(figure, over), figure or self.figure
        with np.errstate(invalid="ignore"):
            # Where both runs are infinite, they are alike.
            table = self._table(np.where(figures == figures[base], 0, figures - figures[base]))
        above, below = ("worse", "better") if self.is_loss(figure) else ("better", "worse")
        if figure not in (*LOSSES, *EARNINGS):
            above, below = "higher", "lower"
        verdict = (
            pl.when(pl.col("lower") > 0)
            .then(pl.lit(above))
            .when(pl.col("upper") < 0)
            .then(pl.lit(below))
            .otherwise(pl.lit("cannot tell"))
        )
        return table.with_columns(verdict=verdict).filter(np.arange(len(titles)) != base)

    def _table(self, figures: Floats, least: float = -np.inf) -> pl.DataFrame:
        found: Band = band(figures.T, least)
        with np.errstate(invalid="ignore"):
            # Runs that are infinite in both directions have no mean.
            excess = figures.sum(axis=1, where=np.isinf(figures))
        is_finite = found.infinite == 0
        columns = {
            "mean": np.where(is_finite, found.mean, excess),
            "lower": np.where(is_finite, found.lower, np.nan),
            "upper": np.where(is_finite, found.upper, np.nan),
            "runs": found.finite + found.infinite,
            "infinite": found.infinite,
        }
        return self._labels().hstack(pl.DataFrame(columns, nan_to_null=True))

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        return f"<Sweep: {len(self.variants):,} variants, {self.runs:,} runs each>"
