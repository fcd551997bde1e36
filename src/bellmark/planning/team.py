"""Those who share a solve, each with the rows of some states.

All must take the same branches, so whatever steers a solve goes through the team. A member's
successors are numbered: its own states, then the end, then the states that it borrows from others.
"""

import numpy as np

from bellmark.arrays import Floats, Indices


class Team:
    """One process, alone with all of the rows. `bellmark.mpi` has the team of several."""

    is_split = False
    # How many of other members' states the rows lead to, and the own states that theirs lead to.
    borrowed = 0
    lent: Indices = np.empty(0, np.uint32)

    def around(self, values: Floats) -> Floats:
        """The values that the rows read. An array with room for the borrowed ones is filled."""
        return values

    def swap(self, lent: Floats, borrowed: Floats) -> None:
        """Send a number for each state that is lent, and receive one for each that is borrowed."""

    def least(self, number: float) -> float:
        return number

    def most(self, number: float) -> float:
        return number

    def total(self, number: float) -> float:
        return number

    def count(self, number: int) -> int:
        return number

    def all(self, holds: bool) -> bool:
        return holds

    def any(self, holds: bool) -> bool:
        return holds


ALONE = Team()
