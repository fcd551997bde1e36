"""What the solvers here give to a `Solution`."""

from dataclasses import dataclass

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats
from bellmark.planning.backup import action_values
from bellmark.planning.certificate import Certificate
from bellmark.planning.problem import Problem
from bellmark.planning.undiscounted.graph import of_pairs


@dataclass(frozen=True)
class Answer:
    """For the maximised problem."""

    certificate: Certificate
    # Why it misses the tolerance, if it does.
    failure: str | None

    @property
    def choices(self) -> Choices:
        return self.certificate.choices

    def action_values(self) -> Floats:
        raise NotImplementedError

    def best_pairs(self) -> Flags:
        """Those not provably worse than the best, less any that only postpones the value."""
        raise NotImplementedError


def expected(problem: Problem, values: Floats, end: float = 0.0) -> Floats:
    """For each pair, the mean value of the next state."""
    return action_values(problem._replace(sign=0.0), np.append(values, end))


def may_attain(problem: Problem, certificate: Certificate, end: float = 0.0) -> Flags:
    """For each pair, whether the bounds leave it possible that it earns its state's value."""
    hopeful = np.append(certificate.upper, end)
    hopeful += problem.rounding * np.abs(np.nan_to_num(hopeful, posinf=0, neginf=0))
    ceiling = action_values(problem, hopeful) + 8 * ROUNDING * np.abs(problem.sign * problem.reward)
    if len(problem.reward_error):
        ceiling += abs(problem.sign) * problem.reward_error
    attains: Flags = ceiling >= of_pairs(problem, certificate.lower)
    return attains
