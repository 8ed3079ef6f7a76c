"""Kernels that combine many elements: products, reductions, windows and sorts."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, Unsupported, kernel, working
from inspector.evaluate.movement import padded
from inspector.ir.element_types import Kind
from inspector.ir.window import Padding, Window, spatial_dimensions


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


@kernel("reduce-window")
def _reduce_window(call: Call) -> Data:
    count = len(call.operands) // 2
    window = call.attributes.window
    dims = call.result.dims
    totals = [np.broadcast_to(initial, dims) for initial in call.operands[count:]]
    sources = (np.ones(call.operands[0].shape, bool), *call.operands[:count])
    for (_, is_data), *seen in zip(*(_taps(source, 0, window, dims) for source in sources)):
        merged = _combined(call, totals, [elements for _, elements in seen])
        totals = [np.where(is_data, new, old) for new, old in zip(merged, totals)]
    return _one_or_tuple(totals)


@kernel("sort")
def _sort(call: Call) -> Data:
    """A stable odd-even sort, which needs only the comparator."""
    (axis,) = call.attributes.dimensions
    rows = [np.moveaxis(source, axis, 0).copy() for source in call.operands]
    length = len(rows[0])
    for turn in range(length):
        low, high = slice(turn % 2, length - 1, 2), slice(turn % 2 + 1, length, 2)
        swap = call.apply(*(row[side] for row in rows for side in (high, low)))
        for row in rows:
            row[low], row[high] = np.where(swap, row[high], row[low]), np.where(swap, row[low], row[high])
    return _one_or_tuple([np.moveaxis(row, 0, axis) for row in rows])
