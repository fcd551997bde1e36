"""What a reader found, on its way to becoming a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bellmark.arrays import Floats, Integers
from bellmark.errors import ModelError
from bellmark.model.build import build
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, Start
from bellmark.model.problems import find_problems

_MOST_RANGES = 4


class Source(NamedTuple):
    """A draft, with what its file says of the objective and the start.

    Where cells could not be read, `problems` says so and the draft holds harmless stand-ins,
    so that the rest can still be checked.
    """

    draft: Draft
    minimize: bool
    start: Floats | None = None
    problems: Sequence[str] = ()

    def build(self, *, minimize: bool | None, start: Start | None, normalize: bool) -> MDP:
        """The model, with the arguments that are given overriding the file."""
        minimize = self.minimize if minimize is None else minimize
        if self.problems:
            raise ModelError(*self.problems, *find_problems(self.draft, minimize, normalize))
        start = self.start if start is None else start
        return build(self.draft, minimize=minimize, start=start, normalize=normalize)


def line_ranges(lines: Integers, unit: str = "line") -> str:
    """As in "lines 4-6, 9"."""
    lines = np.unique(lines)
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1)[:_MOST_RANGES] + 1)
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    ranges[_MOST_RANGES:] = ["..."] * (len(runs) > _MOST_RANGES)
    return f"{unit}{'s' * (len(lines) > 1)} {', '.join(ranges)}"
