"""Which dimensions of a step's operands and result go together, so that they can be sharded alike."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from inspector.analysis.sharding.inlined_graph import SAME, Step, Value
from inspector.ir.attributes import Attributes
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape

# A dimension's label is the number of the result's dimension that it goes with, a name that it shares
# with others that are summed over, or None.
Labels: TypeAlias = Sequence[Hashable]


class Links(NamedTuple):
    operands: list[Labels]
    result: Labels


_Rule: TypeAlias = Callable[[list[ArrayShape], ArrayShape, Attributes], Links]


def _labels(rank: int, known: Mapping[int, Hashable]) -> Labels:
    return [known.get(axis) for axis in range(rank)]


def _others(rank: int, *taken: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in taken]


def _from_operands(operands: list[Labels], result: ArrayShape) -> Links:
    linked = {label for labels in operands for label in labels}
    return Links(operands, [axis if axis in linked else None for axis in range(result.rank)])


def _alike(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    if not operands:
        return Links([], range(result.rank))
    same = {axis: axis for axis in range(result.rank)}
    return _from_operands([_labels(operand.rank, same) for operand in operands], result)


def _sort(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    kept = _labels(result.rank, {axis: axis for axis in _others(result.rank, *attributes.dimensions)})
    return Links([kept], kept)


def _broadcast(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    return Links([attributes.dimensions], range(result.rank))


def _transpose(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    return Links([[attributes.dimensions.index(axis) for axis in range(result.rank)]], range(result.rank))


def _reduce(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    rank = operands[0].rank
    summed = {axis: f"sum{axis}" for axis in attributes.dimensions}
    kept = dict(zip(_others(rank, *summed), range(rank)))
    return Links([_labels(rank, {**summed, **kept}), []], range(result.rank))


def _dot(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    dimensions = (
        (attributes.lhs_batch_dims, attributes.lhs_contracting_dims),
        (attributes.rhs_batch_dims, attributes.rhs_contracting_dims),
    )
    sides = []
    first_free = len(attributes.lhs_batch_dims)
    for operand, (batch, contracting) in zip(operands, dimensions):
        free = _others(operand.rank, *batch, *contracting)
        labels: dict[int, Hashable] = {axis: f"sum{number}" for number, axis in enumerate(contracting)}
        labels.update(zip(batch, range(len(batch))))
        labels.update(zip(free, range(first_free, result.rank)))
        sides.append(_labels(operand.rank, labels))
        first_free += len(free)
    return Links(sides, range(result.rank))


def _convolution(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    source, kernel, output = attributes.dim_labels
    is_grouped = attributes.feature_group_count > 1 or attributes.batch_group_count > 1
    kept = "0123456789b" if attributes.batch_group_count == 1 else "0123456789"
    source_labels = [output.index(role) if role in kept else None for role in source]
    kernel_labels = [output.index("f") if role == "o" and not is_grouped else None for role in kernel]
    return _from_operands([source_labels, kernel_labels], result)


def reshape_groups(source: Sequence[int], result: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest runs of dimensions that hold the same elements on both sides. Sizes of 1 are left out."""
    left, right = ([axis for axis in reversed(range(len(dims))) if dims[axis] != 1] for dims in (source, result))
    while left and right and 0 not in source:
        ins, outs = [left.pop()], [right.pop()]
        while excess := prod(source[axis] for axis in ins) - prod(result[axis] for axis in outs):
            if excess > 0:
                outs.append(right.pop())
            else:
                ins.append(left.pop())
        yield ins, outs


def _reshape(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    majors = {ins[0]: outs[0] for ins, outs in reshape_groups(operands[0].dims, result.dims)}
    return _from_operands([_labels(operands[0].rank, majors)], result)


def _gather(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    source, indices = operands
    index_axes = _others(indices.rank, attributes.index_vector_dim)
    batch = dict(zip(index_axes, _others(result.rank, *attributes.offset_dims)))
    labels = dict(zip(attributes.operand_batching_dims, map(batch.get, attributes.start_indices_batching_dims)))
    sliced_axes = _others(source.rank, *attributes.operand_batching_dims, *attributes.collapsed_slice_dims)
    for axis, position in zip(sliced_axes, attributes.offset_dims):
        if source.dims[axis] == result.dims[position]:
            labels[axis] = position
    return _from_operands([_labels(source.rank, labels), _labels(indices.rank, batch)], result)


def _scatter(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> Links:
    target, indices, updates = operands
    by_index = dict(zip(attributes.scatter_indices_batching_dims, attributes.input_batching_dims))
    scattered_axes = _others(updates.rank, *attributes.update_window_dims)
    index_axes = _others(indices.rank, attributes.index_vector_dim)
    by_update = {axis: by_index.get(index_axis) for axis, index_axis in zip(scattered_axes, index_axes)}
    window_axes = _others(target.rank, *attributes.input_batching_dims, *attributes.inserted_window_dims)
    for axis, position in zip(attributes.update_window_dims, window_axes):
        if updates.dims[axis] == target.dims[position] and position not in attributes.scatter_dims_to_operand_dims:
            by_update[axis] = position
    kept = _labels(target.rank, {axis: axis for axis in by_update.values() if axis is not None})
    return Links([kept, _labels(indices.rank, by_index), _labels(updates.rank, by_update)], kept)


_PASSING: dict[str, _Rule] = {
    **dict.fromkeys((*ELEMENTWISE, SAME, "copy", "iota"), _alike),
    "transpose": _transpose,
    "reshape": _reshape,
}
_RULES: dict[str, _Rule] = {
    **_PASSING,
    **dict.fromkeys(("slice", "pad", "concatenate", "reverse", "reduce-window"), _alike),
    "sort": _sort,
    "broadcast": _broadcast,
    "reduce": _reduce,
    "dot": _dot,
    "convolution": _convolution,
    "gather": _gather,
    "scatter": _scatter,
}
_FIXED_ARITY = {"dot": 2, "convolution": 2}  # with more operands they are sparse or scaled


def passes_through(step: Step) -> bool:
    """Whether it only maps or rearranges elements, so that its operands and result are best sharded alike."""
    return step.kind in _PASSING


def links_of(step: Step) -> Links | None:
    """None if there is no rule for the step."""
    trees = (*step.operands, step.result)
    shapes = [tree.shape for tree in trees if isinstance(tree, Value) and isinstance(tree.shape, ArrayShape)]
    if (
        step.kind not in _RULES
        or len(shapes) != len(trees)
        or (step.kind in _FIXED_ARITY and len(shapes) != _FIXED_ARITY[step.kind] + 1)
    ):
        return None
    return _RULES[step.kind](shapes[:-1], shapes[-1], step.site.instruction.attributes)
