"""The slot machines of a batch of runs, as a kernel sees them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, unsigned
from bellmark.bandits.sampling import normal
from bellmark.jit import inlined, kernel, outlined
from bellmark.model.chance import Stream, below, uniform


class Terms(NamedTuple):
    """How a machine pays and changes."""

    pays_one_or_nothing: bool = False
    noise: float = 0.0
    # The standard deviation of each mean's move after a step.
    drift: float = 0.0
    # How many steps a context lasts, as they come in turn. With 0 each is drawn at random.
    stay: int = 0


class Machines(NamedTuple):
    # By run, context and arm.
    means: Floats
    # By run and context.
    highest: Floats
    # By run, arm and feature. With any features, the means are worked out anew for each step.
    slopes: Floats
    terms: Terms


@kernel
def scatter(streams: NDArray[np.uint64], numbers: Floats, spread: float, is_normal: bool) -> None:
    """Add to each run's row of numbers from its own stream: normal, or from 0 to `spread`."""
    for run in range(len(numbers)):
        for at in range(numbers.shape[1]):
            stream = streams[run]
            numbers[run, at] += spread * (normal(stream) if is_normal else uniform(stream))


@inlined
def next_context(machines: Machines, run: int, step: int, stream: Stream, shown: Floats) -> int:
    """`shown` ends with the features, or an indicator for each context, unless it is empty."""
    contexts, stay = machines.means.shape[1], machines.terms.stay
    if machines.slopes.shape[2] or (machines.terms.drift and step):
        _change_means(machines, run, stream, shown)
    if contexts == 1:
        return unsigned(0)
    context = step // stay % contexts if stay else below(stream, contexts)
    if len(shown):
        for other in range(contexts):
            shown[len(shown) - contexts + other] = other == context
    return unsigned(context)


@outlined
def _change_means(machines: Machines, run: int, stream: Stream, shown: Floats) -> None:
    means, slopes = machines.means[run, 0], machines.slopes[run]
    features = slopes.shape[1]
    for arm in range(len(means)):
        means[arm] = 0.0 if features else means[arm] + machines.terms.drift * normal(stream)
    for feature in range(features):
        number = normal(stream)
        if len(shown):
            shown[len(shown) - features + feature] = number
        for arm in range(len(means)):
            means[arm] += slopes[arm, feature] * number
    highest = -np.inf
    for mean in means:
        highest = max(highest, mean)
    machines.highest[run, 0] = highest


@inlined
def draw_luck(terms: Terms, stream: Stream) -> float:
    return uniform(stream) if terms.pays_one_or_nothing else terms.noise * normal(stream)


@inlined
def payout(terms: Terms, mean: float, luck: float) -> float:
    return (1.0 if luck < mean else 0.0) if terms.pays_one_or_nothing else mean + luck
