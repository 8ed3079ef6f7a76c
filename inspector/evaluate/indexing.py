"""Gather and scatter, which both tie each element of one array to a position in another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, kernel


class _DimensionNumbers(NamedTuple):
    window_dims: Sequence[int]  # of the gathered or scattered array
    absent_dims: Sequence[int]  # of the indexed array: those with no window dimension
    indexed_dims: Sequence[int]
    batching: Sequence[tuple[int, int]]  # (of the indexed array, of the indices)
    vector_dim: int


def _positions(
    numbers: _DimensionNumbers, rank: int, indices: Array, dims: Sequence[int]
) -> tuple[list[Array], list[Array]]:
    """For each dimension of the indexed array: where each element's window starts, and its offset in that."""
    vectors = np.moveaxis(indices[..., None] if numbers.vector_dim == indices.ndim else indices, numbers.vector_dim, 0)
    grid = np.indices(dims, sparse=True)
    batch_dims = [axis for axis in range(len(dims)) if axis not in numbers.window_dims]
    starts, offsets = [np.zeros((), np.int64)] * rank, [np.zeros((), np.int64)] * rank
    for component, axis in zip(vectors, numbers.indexed_dims):
        starts[axis] = np.expand_dims(component.astype(np.int64), tuple(numbers.window_dims))
    for axis, index_axis in numbers.batching:
        position = index_axis - 1 if index_axis > numbers.vector_dim else index_axis
        offsets[axis] = grid[batch_dims[position]]
    for axis, window_dim in zip((axis for axis in range(rank) if axis not in numbers.absent_dims), numbers.window_dims):
        offsets[axis] = grid[window_dim]
    return starts, offsets


@kernel("gather")
def _gather(call: Call) -> Array:
    source, indices = call.operands
    attributes = call.attributes
    numbers = _DimensionNumbers(
        window_dims=attributes.offset_dims,
        absent_dims=(*attributes.collapsed_slice_dims, *attributes.operand_batching_dims),
        indexed_dims=attributes.start_index_map,
        batching=list(zip(attributes.operand_batching_dims, attributes.start_indices_batching_dims)),
        vector_dim=attributes.index_vector_dim,
    )
    starts, offsets = _positions(numbers, source.ndim, indices, call.result.dims)
    room = np.subtract(source.shape, np.array(attributes.slice_sizes, np.int64))
    return np.broadcast_to(
        source[tuple(np.clip(s, 0, r) + o for s, r, o in zip(starts, room, offsets))], call.result.dims
    )


def in_turns(places: Array) -> list[Array]:
    """The positions in `places`, in batches that name no place twice. Those of one place keep their order."""
    if not len(places):
        return []
    order = np.argsort(places, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1])


@kernel("scatter")
def _scatter(call: Call) -> Data:
    count = len(call.operands) // 2
    targets, indices, updates = call.operands[:count], call.operands[count], call.operands[count + 1 :]
    attributes = call.attributes
    numbers = _DimensionNumbers(
        window_dims=attributes.update_window_dims,
        absent_dims=(*attributes.inserted_window_dims, *attributes.input_batching_dims),
        indexed_dims=attributes.scatter_dims_to_operand_dims,
        batching=list(zip(attributes.input_batching_dims, attributes.scatter_indices_batching_dims)),
        vector_dim=attributes.index_vector_dim,
    )
    dims = updates[0].shape
    flat = np.zeros((), np.int64)
    inside = np.ones((), bool)
    for start, offset, total in zip(*_positions(numbers, targets[0].ndim, indices, dims), targets[0].shape):
        inside = inside & (start >= 0) & (start + offset.max(initial=0) < total)  # a window that overhangs is dropped
        flat = flat * total + start + offset
    kept = np.broadcast_to(inside, dims)
    places = np.broadcast_to(flat, dims)[kept]
    values = [update[kept] for update in updates]
    results = [np.array(target).reshape(-1) for target in targets]
    for turn in in_turns(places):
        merged = call.apply(*(result[places[turn]] for result in results), *(value[turn] for value in values))
        for result, new in zip(results, merged if count > 1 else [merged]):
            result[places[turn]] = new
    shaped = tuple(result.reshape(targets[0].shape) for result in results)
    return shaped if count > 1 else shaped[0]
