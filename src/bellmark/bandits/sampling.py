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
_SPANS, _HEIGHTS = 2 * _WIDTHS, np.exp(-(_WIDTHS**2) / 2)


@inlined
def normal(stream: Stream) -> float:
    layer, number = _in_a_layer(stream)
    return number if abs(number) < _WIDTHS[unsigned(layer + 1)] else _redrawn(stream, layer, number)


@inlined
def _in_a_layer(stream: Stream) -> tuple[int, float]:
    spot = uniform(stream) * LAYERS
    layer = int(spot)
    return layer, (spot - (layer + 0.5)) * float(_SPANS[unsigned(layer)])


@outlined
def _redrawn(stream: Stream, layer: int, number: float) -> float:
    """For a point at the edge of its layer, which may lie outside the bell."""
    while abs(number) >= _WIDTHS[layer + 1]:
        while layer == 0:
            excess = -math.log(1 - uniform(stream)) / TAIL
            if -2 * math.log(1 - uniform(stream)) > excess * excess:
                return math.copysign(TAIL + excess, number)
        height = _HEIGHTS[layer] + uniform(stream) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-number * number / 2):
            break
        layer, number = _in_a_layer(stream)
    return number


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
def beta_odds(stream: Stream, successes: float, failures: float) -> float:
    """x / (1 - x) for a beta x, which ranks alike. Under a weak prior x would round to 1."""
    odds = _gamma(stream, successes + (successes < 1)) / _gamma(stream, failures + (failures < 1))
    if min(successes, failures) >= 1:
        return odds
    lower = math.log(1 - uniform(stream)) / successes if successes < 1 else 0.0
    higher = -math.log(1 - uniform(stream)) / failures if failures < 1 else 0.0
    return _ranked_exp(math.log(odds) + lower + higher)


@inlined
def _ranked_exp(power: float) -> float:
    """exp(power), or where that is beyond a float, a number that still rises with the power."""
    if power < -600:
        return power
    return math.exp(power) if power < 600 else math.exp(600) * (power / 600)
