"""Kernels that combine many elements: products, reductions, windows and sorts."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, Unsupported, kernel, working
from inspector.evaluate.elementwise import in_total_order
from inspector.evaluate.indexing import in_turns
from inspector.evaluate.movement import padded
from inspector.ir.element_types import Kind
from inspector.ir.window import Padding, Window, WindowDimension, spatial_dimensions


def _grouped(array: Array, *groups: Sequence[int]) -> Array:
    """`array` with one dimension for each group of dimensions."""
    return array.transpose([axis for group in groups for axis in group]).reshape(
        [prod(array.shape[axis] for axis in group) for group in groups]
    )


def _factors(call: Call) -> list[Array]:
    """Integers are multiplied in the result's width, which may be greater than their own."""
    if len(call.operands) != 2:
        raise Unsupported(f"the evaluator does not have a sparse or scaled {call.inst.opcode}")
    is_integer = call.result.element.kind in Kind.INTEGER
    return [operand.astype(np.int64) if is_integer else working(operand) for operand in call.operands]


@kernel("dot")
def _dot(call: Call) -> Array:
    lhs, rhs = _factors(call)
    lhs_batch, lhs_summed = call.attributes.lhs_batch_dims, call.attributes.lhs_contracting_dims
    rhs_batch, rhs_summed = call.attributes.rhs_batch_dims, call.attributes.rhs_contracting_dims
    lhs_free = [axis for axis in range(lhs.ndim) if axis not in (*lhs_batch, *lhs_summed)]
    rhs_free = [axis for axis in range(rhs.ndim) if axis not in (*rhs_batch, *rhs_summed)]
    rows = _grouped(lhs, lhs_batch, lhs_free, lhs_summed)
    columns = _grouped(rhs, rhs_batch, rhs_summed, rhs_free)
    return np.reshape(rows @ columns, call.result.dims)


def _taps(
    source: Array, filler: object, window: Window, outputs: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each position in the window, and the element that it sees for every output.

    The window covers the last dimensions.
    """
    if not all(outputs):
        return
    leading = [Padding(0, 0)] * (source.ndim - len(window))
    source = padded(source, filler, [*leading, *(Padding(w.low, w.high, w.base_dilation - 1) for w in window)])
    for tap in product(*(range(w.size) for w in window)):
        starts = (step * w.window_dilation for step, w in zip(tap, window))
        seen = (slice(s, s + (n - 1) * w.stride + 1, w.stride) for s, n, w in zip(starts, outputs, window))
        yield tap, source[(*[slice(None)] * len(leading), *seen)]


@kernel("convolution")
def _convolution(call: Call) -> Array:
    labels = call.attributes.dim_labels
    window = call.attributes.window
    orders = [
        [part.index(role[0]), part.index(role[1]), *spatial_dimensions(part)]
        for part, role in zip(labels, ("bf", "io", "bf"))
    ]
    source, weights = (operand.transpose(order) for operand, order in zip(_factors(call), orders))
    batch, features, *outputs = (call.result.dims[axis] for axis in orders[2])
    groups = call.attributes.batch_group_count * call.attributes.feature_group_count
    weights_by_tap = np.moveaxis(weights, (0, 1), (-2, -1))
    total = np.zeros((groups, batch, features // groups, prod(outputs)), np.result_type(source, weights))
    for tap, seen in _taps(source, 0, window, outputs):
        at = tuple(w.size - 1 - step if w.reversed else step for step, w in zip(tap, window))
        factor = weights_by_tap[at].reshape(len(weights), groups, features // groups).transpose(1, 2, 0)[:, None]
        if call.attributes.batch_group_count > 1:
            grouped = seen.reshape(groups, batch, len(weights), prod(outputs))
        else:
            grouped = seen.reshape(batch, groups, len(weights), prod(outputs)).swapaxes(0, 1)
        total += factor @ grouped
    return np.transpose(total.swapaxes(0, 1).reshape(batch, features, *outputs), np.argsort(orders[2]).tolist())


def _combined(call: Call, firsts: Sequence[Array], seconds: Sequence[Array]) -> list[Array]:
    merged = call.apply(*firsts, *seconds)
    return list(merged) if isinstance(merged, tuple) else [merged]


def _one_or_tuple(results: Sequence[Array]) -> Data:
    return results[0] if len(results) == 1 else tuple(results)


@kernel("reduce")
def _reduce(call: Call) -> Data:
    """Neighbours are combined in rounds, which keeps their order and takes few calls of the reducer."""
    count = len(call.operands) // 2
    reduced = sorted(call.attributes.dimensions)
    kept = [axis for axis in range(call.operands[0].ndim) if axis not in reduced]
    rows = [_grouped(source, reduced, kept) for source in call.operands[:count]]
    while (length := len(rows[0])) > 1:
        pairs = _combined(call, [row[: length - 1 : 2] for row in rows], [row[1::2] for row in rows])
        rows = [np.concatenate([pair, row[-1:]]) for pair, row in zip(pairs, rows)] if length % 2 else pairs
    totals = [np.broadcast_to(initial, rows[0].shape[1:]) for initial in call.operands[count:]]
    if len(rows[0]):
        totals = _combined(call, totals, [row[0] for row in rows])
    return _one_or_tuple([total.reshape(call.result.dims) for total in totals])


class _Sparse(NamedTuple):
    """Arrays of one shape, in which some positions are padding."""

    is_data: Array
    values: Sequence[Array]

    def sliced(self, axis: int, start: int, count: int, stride: int = 1) -> "_Sparse":
        at = (*[slice(None)] * axis, slice(start, start + (count - 1) * stride + 1, stride))
        return _Sparse(self.is_data[at], [array[at] for array in self.values])


def _merged(call: Call, first: _Sparse, second: _Sparse) -> _Sparse:
    both = _combined(call, first.values, second.values)
    values = [
        np.where(second.is_data, np.where(first.is_data, combined, b), a)
        for combined, a, b in zip(both, first.values, second.values)
    ]
    return _Sparse(first.is_data | second.is_data, values)


def _reduced_along(call: Call, runs: _Sparse, axis: int, window: WindowDimension) -> _Sparse:
    """Runs of 1, 2, 4... taps are each made from the last, and a window from those that its size has as bits."""
    parts = []
    taken = 0
    length = 1
    while True:
        if window.size & length:
            parts.append(runs.sliced(axis, taken * window.window_dilation, call.result.dims[axis], window.stride))
            taken += length
        if taken == window.size:
            return reduce(partial(_merged, call), parts)
        shift = length * window.window_dilation
        count = runs.is_data.shape[axis] - shift
        runs = _merged(call, runs.sliced(axis, 0, count), runs.sliced(axis, shift, count))
        length *= 2


@kernel("reduce-window")
def _reduce_window(call: Call) -> Data:
    """The minor dimensions are reduced first, which keeps the order of a window's elements."""
    count = len(call.operands) // 2
    window = call.attributes.window
    initial = [np.broadcast_to(value, call.result.dims) for value in call.operands[count:]]
    if not call.result.elements:
        return _one_or_tuple(initial)
    padding = [Padding(w.low, w.high, w.base_dilation - 1) for w in window]
    totals = _Sparse(
        padded(np.ones(call.operands[0].shape, bool), False, padding),
        [padded(source, 0, padding) for source in call.operands[:count]],
    )
    for axis in reversed(range(len(window))):
        totals = _reduced_along(call, totals, axis, window[axis])
    return _one_or_tuple(_merged(call, _Sparse(np.ones(call.result.dims, bool), initial), totals).values)


@kernel("select-and-scatter")
def _select_and_scatter(call: Call) -> Array:
    operand, source, initial = call.operands
    values = operand.reshape(-1)
    result = np.full(operand.size, initial)
    if not operand.size:
        return result.reshape(operand.shape)
    padding = -1
    chosen = np.full(source.shape, padding)
    for _, seen in _taps(np.arange(operand.size).reshape(operand.shape), padding, call.attributes.window, source.shape):
        stays = call.run(call.attributes.select, values[chosen], values[seen])
        chosen = np.where((seen == padding) | (stays & (chosen != padding)), chosen, seen)
    places, updates = chosen[chosen != padding], source[chosen != padding]
    for turn in in_turns(places):
        result[places[turn]] = call.run(call.attributes.scatter, result[places[turn]], updates[turn])
    return result.reshape(operand.shape)


@kernel("topk", targets=["TopK"])
def _top_k(call: Call) -> Data:
    """Of equal elements, the one with the lower index comes first."""
    source = call.operands[0]
    keys = working(source)
    if keys.dtype.kind == "f":
        keys = in_total_order(keys)
    if call.attributes.largest:
        keys = ~keys
    indices = np.argsort(keys, kind="stable")[..., : call.result.dims[-1]]
    return np.take_along_axis(source, indices, -1), indices


def _sorting_network(length: int) -> Iterator[tuple[Array, Array]]:
    """The rounds of Batcher's merge exchange: in each, the lower and the higher positions of disjoint pairs."""
    positions = np.arange(length)
    bits = [1 << bit for bit in reversed(range(max(0, length - 1).bit_length()))]
    for number, bit in enumerate(bits):
        for distance, side in [(bit, 0), *((higher - bit, bit) for higher in bits[:number])]:
            low = np.flatnonzero(positions[: length - distance] & bit == side)
            yield low, low + distance


@kernel("sort")
def _sort(call: Call) -> Data:
    """A sorting network needs only the comparator. Ties go by the original position, which makes it stable."""
    (axis,) = call.attributes.dimensions
    others = [other for other in range(call.result.rank) if other != axis]
    rows = [_grouped(source, others, [axis]).copy() for source in call.operands]
    origins = np.broadcast_to(np.arange(call.result.dims[axis]), rows[0].shape).copy()
    for low, high in _sorting_network(call.result.dims[axis]):
        pairs = [(row.take(low, axis=1), row.take(high, axis=1)) for row in (*rows, origins)]
        *keys, (low_origin, high_origin) = pairs
        in_order = call.apply(*(side for pair in keys for side in pair))
        out_of_order = call.apply(*(side for pair in keys for side in reversed(pair)))
        swap = np.where(in_order == out_of_order, high_origin < low_origin, out_of_order)
        for row, (first, second) in zip((*rows, origins), pairs):
            row[:, low] = np.where(swap, second, first)
            row[:, high] = np.where(swap, first, second)
    dims = [call.result.dims[one] for one in (*others, axis)]
    return _one_or_tuple([np.moveaxis(row.reshape(dims), -1, axis) for row in rows])
