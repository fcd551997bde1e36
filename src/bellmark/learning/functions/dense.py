"""Layers with tanh between them. One layer, which has no bias, is a linear function."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Floats, signed
from bellmark.jit import (
    address_of,
    allocating_kernel,
    call_at,
    inlined,
    kernel,
    matrix_at,
    summing_kernel,
    with_methods,
)
from bellmark.learning.functions.function import Adam, Batch, Layout, adam_factors, adam_step

Numbers = NDArray[Any]

# In multiplications. Under the first, a call of BLAS costs more than it saves. Over the second,
# BLAS starts threads of its own, which would fight those of the other runs.
SMALLEST_PRODUCT, LARGEST_PRODUCT = 5000, 2**18

_ADDRESSES: dict[np.dtype[Any], tuple[int, int]] = {}


@with_methods
class Dense(NamedTuple):
    layout: Layout
    batch: Batch
    # For each layer: its weights, a row for each input, and then its biases.
    parameters: Numbers
    # Of the input, the hidden layers and the output.
    widths: NDArray[np.int64]
    # Each feature is taken less its centre, times its scale.
    centre: Floats
    scale: Floats
    # For each width in turn, a row for each item: a state or, with features of pairs, a pair.
    activations: Numbers
    errors: Numbers
    items: NDArray[np.int64]
    # The gradient, and room for one part of it.
    gradient: Numbers
    part: Numbers
    # Of the two passes. Called by name, they would be optimised anew in each learner, for seconds.
    addresses: tuple[int, int]

    @classmethod
    def of(
        cls, layout: Layout, batch: Batch, parameters: Numbers, widths: list[int], *scaling: Floats
    ) -> Dense:
        room = (batch.outputs.size if layout.by_action else len(batch.states)) * sum(widths)
        activations, errors = (aligned(room, parameters.dtype) for _ in range(2))
        gradient, part = (aligned(len(parameters), parameters.dtype) for _ in range(2))
        scratch = activations, errors, np.zeros(1, np.int64), gradient, part
        shape = np.array(widths), scaling[0], scaling[1]
        net = cls(layout, batch, parameters, *shape, *scratch, (0, 0))
        if parameters.dtype not in _ADDRESSES:
            forward, backward = (address_of(each, (net, 1)) for each in (_forward, _backward))
            _ADDRESSES[parameters.dtype] = forward, backward
        return net._replace(addresses=_ADDRESSES[parameters.dtype])

    def forward(self, count: int) -> None:
        call_at(self.addresses[0], (self, signed(count)))

    def backward(self, count: int) -> None:
        call_at(self.addresses[1], (self, signed(count)))

    def ascend(self, rate: float) -> None:
        _add(self.parameters, rate, self.gradient)

    def climb(self, adam: Adam, rate: float) -> None:
        clip, rate = adam_factors(adam, _square(self.gradient), rate)
        clip, rate = np.float32(clip), np.float32(rate)  # type: ignore[assignment]
        for at in range(len(self.parameters)):
            self.parameters[at] += rate * adam_step(adam, at, clip * self.gradient[at])


def aligned(size: int, kind: Any) -> Numbers:
    """Zeros that begin a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 64, kind)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


@kernel
def _forward(task: tuple[Dense, int]) -> None:
    net, count = task
    layout, batch, size, items = net.layout, net.batch, net.widths[0], 0
    for at in range(count):
        state = batch.states[at]
        for action in range(layout.action_count(state) if layout.by_action else 1):
            row = layout.inputs.rows[layout.row_of(state, action)]
            for column in range(size):
                feature = (row[column] - net.centre[column]) * net.scale[column]
                net.activations[items * size + column] = feature
            items += 1
    net.items[0], layers = items, len(net.widths) - 1
    below, weights = 0, 0
    for layer in range(layers):
        narrow, wide = net.widths[layer], net.widths[layer + 1]
        above, biases = below + items * narrow, weights + narrow * wide
        found = matrix_at(net.activations, above, items, wide)
        given = matrix_at(net.activations, below, items, narrow)
        _multiply(given, matrix_at(net.parameters, weights, narrow, wide), found)
        if layers > 1:
            _add_to_rows(found, net.parameters[biases : biases + wide])
        if layer < layers - 1:
            _tanh(net.activations[above : above + items * wide])
        below, weights = above, biases + wide
    for at in range(count):
        state = batch.states[at]
        for action in range(layout.action_count(state)):
            batch.outputs[at, action] = net.activations[below + layout.unit_of(state, action)]
            below += layout.by_action
        below += 0 if layout.by_action else net.widths[layers]


@kernel
def _backward(task: tuple[Dense, int]) -> None:
    net, count = task
    layout, batch, items, layers = net.layout, net.batch, net.items[0], len(net.widths) - 1
    above = unit = items * (net.widths.sum() - net.widths[layers])
    net.errors[above : above + items * net.widths[layers]] = 0
    for at in range(count):
        state = batch.states[at]
        for action in range(layout.action_count(state)):
            net.errors[unit + layout.unit_of(state, action)] = batch.signals[at, action]
            unit += layout.by_action
        unit += 0 if layout.by_action else net.widths[layers]
    end = len(net.parameters)
    for layer in range(layers - 1, -1, -1):
        narrow, wide = net.widths[layer], net.widths[layer + 1]
        below, biases = above - items * narrow, end - wide * (layers > 1)
        weights, errors = biases - narrow * wide, matrix_at(net.errors, above, items, wide)
        given = matrix_at(net.activations, below, items, narrow)
        _multiply_across(given, errors, net.gradient[weights:biases], net.part)
        if layers > 1:
            _sum_rows(errors, net.gradient[biases:end])
        if layer:
            passed = matrix_at(net.errors, below, items, narrow)
            _multiply_back(errors, matrix_at(net.parameters, weights, narrow, wide), passed)
            _through_tanh(net.errors[below:above], net.activations[below:above])
        above, end = below, weights


@allocating_kernel
def _dot(left: Numbers, right: Numbers, product: Numbers) -> None:
    """It allocates nothing, but Numba compiles `dot` only where it might."""
    np.dot(left, right, product)


@inlined
def _rows_at_once(weights: int) -> int:
    return max(LARGEST_PRODUCT // weights, 16)


@summing_kernel
def _multiply(given: Numbers, weights: Numbers, found: Numbers) -> None:
    if len(given) * weights.size >= SMALLEST_PRODUCT:
        rows = _rows_at_once(weights.size)
        for at in range(0, len(given), rows):
            _dot(given[at : at + rows], weights, found[at : at + rows])
        return
    for item in range(len(given)):
        if weights.shape[1] < 8:
            for unit in range(weights.shape[1]):
                total = given.dtype.type(0)
                for source in range(len(weights)):
                    total += given[item, source] * weights[source, unit]
                found[item, unit] = total
            continue
        found[item] = 0
        for source in range(len(weights)):
            number = given[item, source]
            for unit in range(weights.shape[1]):
                found[item, unit] += number * weights[source, unit]


@summing_kernel
def _multiply_back(errors: Numbers, weights: Numbers, passed: Numbers) -> None:
    rows = _rows_at_once(weights.size)
    for at in range(0, len(errors), rows):
        _dot(errors[at : at + rows], weights.T, passed[at : at + rows])


@summing_kernel
def _multiply_across(given: Numbers, errors: Numbers, gradient: Numbers, part: Numbers) -> None:
    narrow, wide, rows = given.shape[1], errors.shape[1], _rows_at_once(len(gradient))
    if len(given) * len(gradient) < SMALLEST_PRODUCT and (wide >= 8 or len(given) < 16):
        slopes = matrix_at(gradient, 0, narrow, wide)
        gradient[:] = 0
        for item in range(len(given)):
            for source in range(narrow):
                number = given[item, source]
                for unit in range(wide):
                    slopes[source, unit] += number * errors[item, unit]
        return
    for at in range(0, len(given), rows):
        into = matrix_at(part if at else gradient, 0, narrow, wide)
        _dot(given[at : at + rows].T, errors[at : at + rows], into)
        if at:
            _add(gradient, 1.0, part)


@summing_kernel
def _add(numbers: Numbers, factor: float, others: Numbers) -> None:
    own = numbers.dtype.type(factor)
    for at in range(len(numbers)):
        numbers[at] += own * others[at]


@summing_kernel
def _square(numbers: Numbers) -> float:
    total = 0.0
    for at in range(len(numbers)):
        total += float(numbers[at]) ** 2
    return total


@summing_kernel
def _add_to_rows(matrix: Numbers, row: Numbers) -> None:
    for item in range(len(matrix)):
        for unit in range(len(row)):
            matrix[item, unit] += row[unit]


@summing_kernel
def _sum_rows(matrix: Numbers, row: Numbers) -> None:
    row[:] = 0
    for item in range(len(matrix)):
        for unit in range(len(row)):
            row[unit] += matrix[item, unit]


@summing_kernel
def _tanh(numbers: Numbers) -> None:
    """Lambert's continued fraction, to within 1e-5. Unlike the library's, it takes a vector."""
    single = np.float32
    for at in range(len(numbers)):
        x = numbers[at]
        x = single(6.25) if x > single(6.25) else single(-6.25) if x < single(-6.25) else x
        y = x * x
        odd = (((y + single(990)) * y + single(135135)) * y + single(4729725)) * y
        even = (((single(45) * y + single(13860)) * y + single(945945)) * y + single(16216200)) * y
        numbers[at] = x * (odd + single(34459425)) / (even + single(34459425))


@summing_kernel
def _through_tanh(errors: Numbers, activations: Numbers) -> None:
    for at in range(len(errors)):
        errors[at] *= np.float32(1) - activations[at] * activations[at]
