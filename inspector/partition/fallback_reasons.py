"""Why an operator that has a rule still gathers an operand."""

from inspector.analysis.sharding.dim_mapping import DimLabels, reshape_groups
from inspector.analysis.sharding.inlined_graph import Step, Value, values_in
from inspector.ir.shape import ArrayShape
from inspector.partition.partial_sums import Combiner

_NEEDING_WHOLE_DIMENSIONS = ("sort", "topk", "fft", "cholesky", "triangular-solve", "custom-call")


def _dims(value: Value) -> tuple[int, ...]:
    assert isinstance(value.shape, ArrayShape)
    return value.shape.dims


def _sharded_axes(value: Value) -> list[int]:
    assert value.sharding
    return [axis for axis, (count, size) in enumerate(zip(value.sharding.counts, _dims(value))) if min(count, size) > 1]


def _contiguous_axes(source: Value, result: Value) -> list[int | None]:
    """Each axis of a reshape's result, or None if sharding it gives a device several spans of the source."""
    assert result.sharding
    dims = _dims(result)
    counts = dict(enumerate(result.sharding.counts))
    axes: list[int | None] = list(range(len(dims)))
    for _, outs in reshape_groups(_dims(source), dims):
        for position, axis in enumerate(outs):
            if any(counts.get(major, 1) < dims[major] for major in outs[:position]):
                axes[axis] = None
    return axes


def why_gathered(step: Step, labels: DimLabels, combiner: Combiner | None) -> str:
    """Why a device needs more of the operands than its own tile comes from. Empty if it does not."""
    if step.kind == "rng-bit-generator":  # each device draws all the bits from the state, as in XLA
        return ""
    result = next(values_in(step.result))
    arrays = [(result, labels.result)]
    if step.kind == "reshape":
        arrays = [(result, _contiguous_axes(next(values_in(step.operands)), result))]
    if step.kind in _NEEDING_WHOLE_DIMENSIONS:
        arrays += zip(values_in(step.operands), labels.operands)
    for value, own in arrays:
        for axis in _sharded_axes(value):
            if own[axis] is None:
                return f"there is no rule for sharding dimension {axis} of this {step.kind}"
    if step.kind == "reduce" and not combiner:
        if any(isinstance(labels.operands[0][axis], str) for axis in _sharded_axes(next(values_in(step.operands)))):
            return "its reducer is not one whose partial results can be combined"
    return ""
