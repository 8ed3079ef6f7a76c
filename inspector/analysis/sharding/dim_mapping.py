"""Which dimensions of a step's operands and result go together, so that they can be cut alike."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from inspector.analysis.sharding.inlined_graph import SAME, Step, Value
from inspector.ir.opcodes import OPCODES, Family
from inspector.ir.shape import ArrayShape

# A dimension's label is the number of the result's dimension that it goes with, a name that it shares
# with others that are summed over, or None.
Labels: TypeAlias = Sequence[Hashable]


class Links(NamedTuple):
    operands: list[Labels]
    result: Labels


_Rule: TypeAlias = Callable[[list[ArrayShape], ArrayShape, dict[str, Any]], Links]


def _labels(rank: int, known: dict[int, Any]) -> Labels:
    return [known.get(axis) for axis in range(rank)]


def _others(rank: int, *taken: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in taken]


def _from_operands(operands: list[Labels], result: ArrayShape) -> Links:
    linked = {label for labels in operands for label in labels}
    return Links(operands, [axis if axis in linked else None for axis in range(result.rank)])


def _alike(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    same = range(result.rank)
    return Links(
        [_labels(o.rank, dict(zip(same, same))) for o in operands],
        [a if any(a < o.rank for o in operands) or not operands else None for a in same],
    )


def _sort(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    kept = _labels(result.rank, {axis: axis for axis in _others(result.rank, *attributes["dimensions"])})
    return Links([kept], kept)


def _broadcast(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    return Links([attributes.get("dimensions", ())], range(result.rank))


def _transpose(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    return Links([[attributes["dimensions"].index(axis) for axis in range(result.rank)]], range(result.rank))


def _reduce(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    rank, reduced = operands[0].rank, attributes["dimensions"]
    labels = {axis: f"sum{axis}" for axis in reduced} | dict(zip(_others(rank, *reduced), range(rank)))
    return Links([_labels(rank, labels), []], range(result.rank))


def _dot(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    sides, position = [], len(attributes.get("lhs_batch_dims", ()))
    for side, operand in zip(("lhs", "rhs"), operands):
        batch, summed = (attributes.get(f"{side}_{kind}_dims", ()) for kind in ("batch", "contracting"))
        free = _others(operand.rank, *batch, *summed)
        labels = {axis: f"sum{number}" for number, axis in enumerate(summed)}
        sides.append(
            _labels(
                operand.rank, labels | dict(zip([*batch, *free], [*range(len(batch)), *range(position, result.rank)]))
            )
        )
        position += len(free)
    return Links(sides, range(result.rank))


def _convolution(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    source, kernel, output = attributes["dim_labels"]
    is_grouped = attributes.get("feature_group_count", 1) > 1 or attributes.get("batch_group_count", 1) > 1
    kept = "0123456789" + "b" * (attributes.get("batch_group_count", 1) == 1)
    return _from_operands(
        [
            [output.index(role) if role in kept else None for role in source],
            [output.index("f") if role == "o" and not is_grouped else None for role in kernel],
        ],
        result,
    )


def reshape_groups(source: Sequence[int], result: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest runs of dimensions that hold the same elements on both sides. Sizes of 1 are left out."""
    left, right = ([axis for axis in reversed(range(len(dims))) if dims[axis] != 1] for dims in (source, result))
    while left and right and 0 not in source:
        ins, outs = [left.pop()], [right.pop()]
        while excess := prod(source[axis] for axis in ins) - prod(result[axis] for axis in outs):
            outs.append(right.pop()) if excess > 0 else ins.append(left.pop())
        yield ins, outs


def _reshape(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    majors = {ins[0]: outs[0] for ins, outs in reshape_groups(operands[0].dims, result.dims)}
    return _from_operands([_labels(operands[0].rank, majors)], result)


def _gather(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    source, indices = operands
    batch = dict(
        zip(_others(indices.rank, attributes["index_vector_dim"]), _others(result.rank, *attributes["offset_dims"]))
    )
    batching = attributes.get("operand_batching_dims", ())
    labels = dict(zip(batching, map(batch.get, attributes.get("start_indices_batching_dims", ()))))
    for axis, position in zip(
        _others(source.rank, *batching, *attributes["collapsed_slice_dims"]), attributes["offset_dims"]
    ):
        if source.dims[axis] == result.dims[position]:
            labels[axis] = position
    return _from_operands([_labels(source.rank, labels), _labels(indices.rank, batch)], result)


def _scatter(operands: list[ArrayShape], result: ArrayShape, attributes: dict[str, Any]) -> Links:
    target, indices, updates = operands
    batching = attributes.get("input_batching_dims", ())
    by_index = dict(zip(attributes.get("scatter_indices_batching_dims", ()), batching))
    scattered = zip(
        _others(updates.rank, *attributes["update_window_dims"]), _others(indices.rank, attributes["index_vector_dim"])
    )
    by_update = {axis: by_index.get(index_axis) for axis, index_axis in scattered}
    for axis, position in zip(
        attributes["update_window_dims"], _others(target.rank, *batching, *attributes["inserted_window_dims"])
    ):
        if updates.dims[axis] == target.dims[position] and position not in attributes["scatter_dims_to_operand_dims"]:
            by_update[axis] = position
    kept = _labels(target.rank, {axis: axis for axis in by_update.values() if axis is not None})
    return Links([kept, _labels(indices.rank, by_index), _labels(updates.rank, by_update)], kept)


_PASSING = {
    **dict.fromkeys(
        (name for name, row in OPCODES.items() if row.family is Family.ELEMENTWISE and not row.step), _alike
    ),
    **dict.fromkeys((SAME, "copy", "iota"), _alike),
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
    """Whether it only maps or rearranges elements, so that its operands and result are best cut alike."""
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
