"""The exceptions that Bellmark raises on purpose."""

lazy from bellmark.arrays import Floats


class BellmarkError(Exception):
    """The base of all of Bellmark's errors."""


class ModelError(BellmarkError, ValueError):
    """A model, policy, criterion or option is wrong.

    The message is the first problem found; `problems` holds them all.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        first, *others = self.problems
        if not others:
            return first
        return f"{first}\nThere is more: this error's `problems` lists it all."


class NotConverged(BellmarkError):
    """The tolerance could not be proven. `lower` and `upper` still hold the true values."""

    def __init__(self, message: str, lower: Floats, upper: Floats) -> None:
        super().__init__(message, lower, upper)
        self.lower = lower
        self.upper = upper

    def __str__(self) -> str:
        return str(self.args[0])


class Diverged(BellmarkError):
    """A learner's values grew without bound."""


class LossyWrite(UserWarning):
    """A file was written, but its format cannot hold all of the model."""
