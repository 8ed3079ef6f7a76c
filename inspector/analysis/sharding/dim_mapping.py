"""Which dimensions of a step's operands and result go together, so that they can be sharded alike."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from inspector.analysis.sharding.inlined_graph import SAME, Step, Tree, Value
from inspector.ir.attributes import Attributes
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape

# A dimension's label is the number of the result's dimension that it goes with, a name that it shares
# with others that are summed over, or None.
Labels: TypeAlias = Sequence[Hashable]


class DimLabels(NamedTuple):
    operands: list[Labels]
    result: Labels  # of several results, the first's
    other_results: Sequence[Labels] = ()


class Links(NamedTuple):
    """The labels of a step's arrays in order: the first result, and then any other results and the operands."""

    operands: list[Labels]
    result: Labels


_Rule: TypeAlias = Callable[[list[ArrayShape], ArrayShape, Attributes], DimLabels]


def _labels(rank: int, known: Mapping[int, Hashable]) -> Labels:
    return [known.get(axis) for axis in range(rank)]


def _others(rank: int, *taken: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in taken]


def _from_operands(operands: list[Labels], result: ArrayShape) -> DimLabels:
    linked = {label for labels in operands for label in labels}
    return DimLabels(operands, [axis if axis in linked else None for axis in range(result.rank)])


def _alike(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    if not operands:
        return DimLabels([], range(result.rank))
    same = {axis: axis for axis in range(result.rank)}
    return _from_operands([_labels(operand.rank, same) for operand in operands], result)


def _along_others(operands: list[ArrayShape], result: ArrayShape, worked_on: Sequence[int]) -> DimLabels:
    kept = {axis: axis for axis in _others(result.rank, *worked_on)}
    return DimLabels([_labels(operand.rank, kept) for operand in operands], _labels(result.rank, kept))


def _sort(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return _along_others(operands, result, attributes.dimensions)


def _top_k(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return _along_others(operands, result, [result.rank - 1])


def _fft(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return _along_others(operands, result, range(result.rank - len(attributes.fft_length), result.rank))


def _cholesky(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return _along_others(operands, result, [result.rank - 2, result.rank - 1])


def _triangular_solve(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    """Each right-hand side is solved for alone."""
    matrix = _cholesky(operands, result, attributes).result
    solved_along = result.rank - 2 if attributes.left_side else result.rank - 1
    sides = _along_others(operands, result, [solved_along]).result
    return DimLabels([matrix, sides], sides)


def _random_bits(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return _along_others(operands, result, range(result.rank))


def _batched_custom_call(operands: list[ArrayShape], results: list[ArrayShape], count: str) -> DimLabels | None:
    """JAX marks its calls of LAPACK and cuSOLVER with the number of leading dimensions that are a batch."""
    rank = next((rank for rank in range(1, results[0].rank + 1) if str(rank) == count), None)
    if rank is None or len({array.dims[:rank] for array in (*operands, *results)}) != 1:
        return None
    batch = {axis: axis for axis in range(rank)}
    first, *others = (_labels(result.rank, batch) for result in results)
    return DimLabels([_labels(operand.rank, batch) for operand in operands], first, others)


def _broadcast(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return DimLabels([attributes.dimensions], range(result.rank))


def _transpose(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    return DimLabels([[attributes.dimensions.index(axis) for axis in range(result.rank)]], range(result.rank))


def _reduce(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    rank = operands[0].rank
    summed = {axis: f"sum{axis}" for axis in attributes.dimensions}
    kept = dict(zip(_others(rank, *summed), range(rank)))
    return DimLabels([_labels(operand.rank, {**summed, **kept}) for operand in operands], range(result.rank))


def _dot(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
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
    return DimLabels(sides, range(result.rank))


def _convolution(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    source, kernel, output = attributes.dim_labels
    features = output.index("f")
    of_source: dict[str, Hashable] = {"b": output.index("b"), "f": "features"}
    of_kernel: dict[str, Hashable] = {"o": features, "i": "features"}
    if attributes.feature_group_count > 1:
        of_source["f"] = features
        of_kernel["i"] = None
    if attributes.batch_group_count > 1:
        of_source["b"] = features
    for number, window in enumerate(attributes.window):
        role = str(number)
        of_kernel[role] = f"taps{number}"
        # In the gradient of a kernel the window is nearly as long as the input, so the input goes with the taps.
        is_mostly_summed = window.size > result.dims[output.index(role)]
        of_source[role] = of_kernel[role] if is_mostly_summed else output.index(role)
    result_labels = [
        None if role == "b" and attributes.batch_group_count > 1 else output.index(role) for role in output
    ]
    return DimLabels([[of_source[role] for role in source], [of_kernel[role] for role in kernel]], result_labels)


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


def _reshape(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    majors = {ins[0]: outs[0] for ins, outs in reshape_groups(operands[0].dims, result.dims)}
    return DimLabels([_labels(operands[0].rank, majors)], range(result.rank))


def _gather(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    source, indices = operands
    index_axes = _others(indices.rank, attributes.index_vector_dim)
    batch = dict(zip(index_axes, _others(result.rank, *attributes.offset_dims)))
    labels: dict[int, Hashable] = {axis: f"indexed{axis}" for axis in attributes.start_index_map}
    labels.update(zip(attributes.operand_batching_dims, map(batch.get, attributes.start_indices_batching_dims)))
    sliced_axes = _others(source.rank, *attributes.operand_batching_dims, *attributes.collapsed_slice_dims)
    for axis, position in zip(sliced_axes, attributes.offset_dims):
        if source.dims[axis] == result.dims[position]:
            labels[axis] = position
    return _from_operands([_labels(source.rank, labels), _labels(indices.rank, batch)], result)


def _scatter(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    count = len(operands) // 2
    indices, updates = operands[count], operands[-1]
    index_axes = _others(indices.rank, attributes.index_vector_dim)
    by_index: dict[int, Hashable] = {axis: f"updates{axis}" for axis in index_axes}
    by_index.update(zip(attributes.scatter_indices_batching_dims, attributes.input_batching_dims))
    by_update = dict(zip(_others(updates.rank, *attributes.update_window_dims), map(by_index.get, index_axes)))
    indexed = attributes.scatter_dims_to_operand_dims
    window_axes = _others(result.rank, *attributes.input_batching_dims, *attributes.inserted_window_dims)
    for axis, position in zip(attributes.update_window_dims, window_axes):
        if updates.dims[axis] == result.dims[position]:
            by_update[axis] = position
    kept = _labels(result.rank, {axis: axis for axis in (*indexed, *by_update.values()) if isinstance(axis, int)})
    return DimLabels(
        [*[kept] * count, _labels(indices.rank, by_index), *[_labels(updates.rank, by_update)] * count], kept
    )


def _dynamic_slice(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    source, *starts = operands
    labels = [axis if size == result.dims[axis] else f"indexed{axis}" for axis, size in enumerate(source.dims)]
    return _from_operands([labels, *(_labels(start.rank, {}) for start in starts)], result)


def _dynamic_update_slice(operands: list[ArrayShape], result: ArrayShape, attributes: Attributes) -> DimLabels:
    _, update, *starts = operands
    labels = [axis if size == result.dims[axis] else None for axis, size in enumerate(update.dims)]
    return _from_operands([range(result.rank), labels, *(_labels(start.rank, {}) for start in starts)], result)


_PASSING: dict[str, _Rule] = {
    **dict.fromkeys((*ELEMENTWISE, SAME, "copy", "iota"), _alike),
    "transpose": _transpose,
    "reshape": _reshape,
}
_RULES: dict[str, _Rule] = {
    **_PASSING,
    **dict.fromkeys(("slice", "pad", "concatenate", "reverse", "reduce-window", "select-and-scatter"), _alike),
    "sort": _sort,
    "broadcast": _broadcast,
    "reduce": _reduce,
    "dot": _dot,
    "convolution": _convolution,
    "gather": _gather,
    "scatter": _scatter,
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update_slice,
    "topk": _top_k,
    "fft": _fft,
    "cholesky": _cholesky,
    "triangular-solve": _triangular_solve,
    "rng-bit-generator": _random_bits,
}
_FIXED_ARITY = {"dot": 2, "convolution": 2}  # with more operands they are sparse or scaled


def passes_through(step: Step) -> bool:
    """Whether it only maps or rearranges elements, so that its operands and result are best sharded alike."""
    return step.kind in _PASSING


def _arrays(trees: Sequence[Tree]) -> list[ArrayShape] | None:
    shapes = [tree.shape for tree in trees if isinstance(tree, Value) and isinstance(tree.shape, ArrayShape)]
    return shapes if len(shapes) == len(trees) else None


def labels_of(step: Step) -> DimLabels | None:
    """None if there is no rule for the step."""
    inst = step.site.instruction
    rule = _RULES.get(step.kind)
    if rule is None and step.kind != "custom-call":
        return None
    operands = _arrays(step.operands)
    results = _arrays([step.result] if isinstance(step.result, Value) else step.result)
    if operands is None or not results or len(operands) != _FIXED_ARITY.get(step.kind, len(operands)):
        return None
    if len(results) > 1 and any(0 in result.dims for result in results):
        return None
    if rule is None:
        if role_of(inst) is not Role.TOP_K or len(operands) != 1 or operands[0].rank != results[0].rank:
            count = inst.attributes.frontend_attributes.get("num_batch_dims", "")
            return _batched_custom_call(operands, results, count)
        rule = _top_k
    labels = rule(operands, results[0], inst.attributes)
    first = dict(enumerate(labels.result))
    return labels._replace(other_results=[_labels(result.rank, first) for result in results[1:]])


def links_of(step: Step) -> Links | None:
    """None if there is no rule for the step."""
    labels = labels_of(step)
    if labels is None:
        return None
    others = [*labels.other_results, *labels.operands]
    if step.kind == "sort":  # as in XLA, the sorted dimension stays sharded, though it is whole during the sort
        axes = range(len(labels.result))
        return Links([axes for _ in others], axes)
    return Links(others, labels.result)
