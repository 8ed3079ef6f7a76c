"""Gather and scatter, which both tie each element of one array to a position in another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, kernel


class _Ties(NamedTuple):
    window_dims: Sequence[int]  # of the gathered or scattered array
    absent_dims: Sequence[int]  # of the indexed array: those with no window dimension
    indexed_dims: Sequence[int]
    batching: Sequence[tuple[int, int]]  # (of the indexed array, of the indices)
    vector_dim: int


def _positions(ties: _Ties, rank: int, indices: Array, dims: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """For each dimension of the indexed array: where each element's window starts, and its offset in that."""
    vectors = np.moveaxis(indices[..., None] if ties.vector_dim == indices.ndim else indices, ties.vector_dim, 0)
    grid, batch_dims = (
        np.indices(dims, sparse=True),
        [axis for axis in range(len(dims)) if axis not in ties.window_dims],
    )
    starts, offsets = [np.zeros((), np.int64)] * rank, [np.zeros((), np.int64)] * rank
    for component, axis in zip(vectors, ties.indexed_dims):
        starts[axis] = np.expand_dims(component.astype(np.int64), tuple(ties.window_dims))
    for axis, index_axis in ties.batching:
        offsets[axis] = grid[batch_dims[index_axis - (index_axis > ties.vector_dim)]]
    for axis, window_dim in zip((axis for axis in range(rank) if axis not in ties.absent_dims), ties.window_dims):
        offsets[axis] = grid[window_dim]
    return starts, offsets


@kernel("gather")
def _gather(call: Call) -> Array:
    (source, indices), batching = call.operands, call["operand_batching_dims"]
    pairs = list(zip(batching, call["start_indices_batching_dims"]))
    ties = _Ties(
        call["offset_dims"],
        (*call["collapsed_slice_dims"], *batching),
        call["start_index_map"],
        pairs,
        call["index_vector_dim"],
    )
    starts, offsets = _positions(ties, source.ndim, indices, call.result.dims)
    room = (total - size for total, size in zip(source.shape, call["slice_sizes"]))
    return np.broadcast_to(
        source[tuple(np.clip(s, 0, r) + o for s, r, o in zip(starts, room, offsets))], call.result.dims
    )


@kernel("scatter")
def _scatter(call: Call) -> Data:
    count, batching = len(call.operands) // 2, call["input_batching_dims"]
    targets, indices, updates = call.operands[:count], call.operands[count], call.operands[count + 1 :]
    pairs = list(zip(batching, call["scatter_indices_batching_dims"]))
    ties = _Ties(
        call["update_window_dims"],
        (*call["inserted_window_dims"], *batching),
        call["scatter_dims_to_operand_dims"],
        pairs,
        call["index_vector_dim"],
    )
    dims, flat, inside = updates[0].shape, np.zeros((), np.int64), np.ones((), bool)
    for start, offset, total in zip(*_positions(ties, targets[0].ndim, indices, dims), targets[0].shape):
        inside = inside & (start >= 0) & (start + offset.max(initial=0) < total)  # a window that overhangs is dropped
        flat = flat * total + start + offset
    kept = np.broadcast_to(inside, dims)
    places, values = np.broadcast_to(flat, dims)[kept], [update[kept] for update in updates]
    order = np.argsort(places, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])  # updates of one place take turns
    by_turn = order[np.argsort(turns, kind="stable")]
    results = [np.array(target).reshape(-1) for target in targets]
    for turn in np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]) if len(order) else ():
        merged = call.apply(
            "to_apply", *(result[places[turn]] for result in results), *(value[turn] for value in values)
        )
        for result, new in zip(results, merged if count > 1 else [merged]):
            result[places[turn]] = new
    shaped = tuple(result.reshape(targets[0].shape) for result in results)
    return shaped if count > 1 else shaped[0]
