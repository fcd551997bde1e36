"""Normal and beta numbers inside kernels, from a stream of uniform ones."""

import math

import numpy as np

from bellmark.arrays import Floats, unsigned
from bellmark.jit import inlined, outlined
from bellmark.model.chance import Stream, uniform

# The ziggurat (Marsaglia and Tsang, 2000): layers of equal area that cover the bell. The lowest
# includes the tail, and the start of the tail is the one at which the highest just closes.
LAYERS = 256
TAIL = 3.6541528853610088


def _layer_widths() -> Floats:
    height = math.exp(-(TAIL**2) / 2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    widths = [area / height, TAIL]
    while len(widths) < LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@inlined
def normal(stream: Stream) -> float:
    while True:
        spot = uniform(stream) * LAYERS
        layer = int(spot)
        number = (2 * (spot - layer) - 1) * float(_WIDTHS[unsigned(layer)])
        if abs(number) < _WIDTHS[unsigned(layer + 1)]:
            return number
        number = _on_the_edge(stream, layer, number)
        if not math.isnan(number):
            return number


@outlined
def _on_the_edge(stream: Stream, layer: int, number: float) -> float:
    """NaN where the point lies outside the bell."""
    if layer > 0:
        height = _HEIGHTS[layer] + uniform(stream) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        return number if height < math.exp(-number * number / 2) else np.nan
    while True:
        excess = -math.log(1 - uniform(stream)) / TAIL
        if -2 * math.log(1 - uniform(stream)) > excess * excess:
            return math.copysign(TAIL + excess, number)


@inlined
def _gamma(stream: Stream, shape: float) -> float:
    """For a shape of at least 1 (Marsaglia and Tsang, 2000)."""
    centre = shape - 1 / 3
    scale = 1 / math.sqrt(9 * centre)
    while True:
        number, level = normal(stream), 1 - uniform(stream)
        root, square = 1 + scale * number, number * number
        cube = root * root * root
        if root > 0 and (
            level < 1 - 0.0331 * square * square
            or math.log(level) < square / 2 + centre * (1 - cube + math.log(cube))
        ):
            return centre * cube


@outlined
def beta_log_odds(stream: Stream, successes: float, failures: float) -> float:
    """log(x / (1 - x)) for a beta x. Under a weak prior x itself would round to 0 or 1, and tie."""
    above = _gamma(stream, successes + (successes < 1))
    odds = math.log(above / _gamma(stream, failures + (failures < 1)))
    if successes < 1:
        odds += math.log(1 - uniform(stream)) / successes
    if failures < 1:
        odds -= math.log(1 - uniform(stream)) / failures
    return odds
