"""What a reader found, on its way to becoming a model."""

from collections.abc import Sequence
from typing import NamedTuple

from bellmark.arrays import Floats
from bellmark.errors import ModelError
from bellmark.model.build import build
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, Start
from bellmark.model.problems import find_problems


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
