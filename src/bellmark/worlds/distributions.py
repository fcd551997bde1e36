"""Tables of probabilities, from scipy.special: scipy.stats is slow to import."""

import numpy as np
from scipy.special import gammaln, pdtrc, xlog1py, xlogy

from bellmark.arrays import Floats


def after_demand(capacity: int, mean: float) -> Floats:
    """At [stock, left]: the chance that Poisson demand leaves that much. The tail empties it."""
    stock = np.arange(capacity + 1)
    exactly = np.exp(xlogy(stock, mean) - mean - gammaln(stock + 1))
    chances: Floats = np.tril(exactly[stock[:, None] - stock])
    chances[:, 0] = np.append(1.0, pdtrc(stock[:-1], mean))
    return chances


def after_arrivals(capacity: int, mean: float) -> Floats:
    """At [stock, new stock]: the chance after Poisson arrivals, which use up the free space."""
    return after_demand(capacity, mean)[::-1, ::-1]


def binomial(most_trials: int, chance: float) -> Floats:
    """At [trials, successes]: the chance of so many."""
    trials, successes = np.tril_indices(most_trials + 1)
    failures = trials - successes
    ways = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
    chances = np.zeros((most_trials + 1, most_trials + 1))
    chances[trials, successes] = np.exp(
        ways + xlogy(successes, chance) + xlog1py(failures, -chance)
    )
    return chances
