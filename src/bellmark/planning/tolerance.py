"""How narrow the bounds on each value must be."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import Flags, Floats
from bellmark.errors import ModelError, NotConverged
from bellmark.model.names import Names

DEFAULT_RTOL = 1e-6
ROUNDING_LIMIT = "That is the limit of float64 here. Allow more, in atol where a value is near 0."


class Tolerance(NamedTuple):
    """Half the width of a state's bounds is at most `atol + rtol * |value|`.

    The default also accepts bounds that are as narrow as rounding allows.
    """

    atol: float
    rtol: float
    is_default: bool = False

    def admits(self, lower: Floats, upper: Floats) -> bool:
        return not self.misses(lower, upper).any()

    def misses(self, lower: Floats, upper: Floats) -> Flags:
        return ~(self.excess(lower, upper) <= 0)

    def excess(self, lower: Floats, upper: Floats) -> Floats:
        smallest = np.maximum(np.maximum(lower, -upper), 0)
        with np.errstate(invalid="ignore"):
            excess: Floats = (upper - lower) / 2 - (self.atol + self.rtol * smallest)
        excess[lower == upper] = 0
        return excess

    def failure(self, reason: str, states: Names, lower: Floats, upper: Floats) -> NotConverged:
        """The error for bounds that this tolerance does not admit."""
        worst = int(np.argmax(self.excess(lower, upper)))
        return NotConverged(
            f"Could not prove atol={self.atol:g}, rtol={self.rtol:g}: state {states[worst]!r} is "
            f"only known to lie in [{lower[worst]:.17g}, {upper[worst]:.17g}]. {reason}",
            lower,
            upper,
        )


_NUMBER = float, int, np.floating, np.integer
_DEFAULT = Tolerance(0.0, DEFAULT_RTOL, is_default=True)


def tolerance_from(atol: float | None, rtol: float | None) -> Tolerance:
    """Passing one tolerance zeroes the other."""
    if atol is None and rtol is None:
        return _DEFAULT
    for given in atol, rtol:
        if given is not None and not (isinstance(given, _NUMBER) and 0 <= given < np.inf):
            name = "atol" if given is atol else "rtol"
            raise ModelError(f"{name} is {given!r}, but must be a finite number, 0 or more.")
    if not atol and not rtol:
        raise ModelError("A tolerance of 0 leaves no room for rounding. Raise atol or rtol.")
    return Tolerance(float(atol or 0), float(rtol or 0))
