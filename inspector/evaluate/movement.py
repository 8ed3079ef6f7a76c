"""Kernels that make or rearrange elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, kernel
from inspector.ir.errors import HloError
from inspector.ir.formatting import shortened
from inspector.ir.shape import ArrayShape, Shape, TupleShape, arrays
from inspector.ir.window import Padding, spread
from inspector.text.literals import literal_values


@kernel("constant")
def _constant(call: Call) -> Data:
    try:
        values = iter(literal_values(call.inst.literal, call.inst.shape))
    except HloError as error:
        raise HloError(f"the constant {shortened(call.inst.name)} cannot be evaluated: {error}") from None

    def build(shape: Shape) -> Data:
        if isinstance(shape, TupleShape):
            return tuple(map(build, shape.elements))
        assert isinstance(shape, ArrayShape)
        flat = next(values)
        is_long = shape.element.name in ("s64", "u64")
        return np.array(
            [int(value.real) % (1 << 64) for value in flat] if is_long else flat, np.uint64 if is_long else None
        ).reshape(shape.dims)

    return build(call.inst.shape)


@kernel("iota")
def _iota(call: Call) -> Array:
    return np.broadcast_to(np.indices(call.result.dims, sparse=True)[call["iota_dimension"]], call.result.dims)


@kernel("tuple")
def _tuple(call: Call) -> Data:
    return tuple(call.operands)


@kernel("get-tuple-element")
def _element(call: Call) -> Data:
    return call.operands[0][call["index"]]


@kernel("copy opt-barrier domain add-dependency")
def _same(call: Call) -> Data:
    return call.operands[0]


@kernel("after-all")
def _token(call: Call) -> None:
    return None


@kernel("reshape")
def _reshape(call: Call) -> Data:
    return call.operands[0].reshape(call.result.dims)


@kernel("bitcast")
def _bitcast(call: Call) -> Array:
    source, order = (
        next(array for _, array in arrays(call.inst.operands[0].shape)),
        call.result.layout.minor_to_major[::-1],
    )
    in_memory = call.operands[0].transpose(source.layout.minor_to_major[::-1])
    return np.transpose(in_memory.reshape([call.result.dims[axis] for axis in order]), np.argsort(order).tolist())


@kernel("broadcast")
def _broadcast(call: Call) -> Array:
    source, axes = call.operands[0], call["dimensions"]
    if not call.result.rank:
        return np.asarray(source)
    in_order = np.transpose(source, np.argsort(axes).tolist())
    return np.broadcast_to(
        np.expand_dims(in_order, [a for a in range(call.result.rank) if a not in axes]), call.result.dims
    )


@kernel("transpose")
def _transpose(call: Call) -> Data:
    return call.operands[0].transpose(call["dimensions"])


@kernel("reverse")
def _reverse(call: Call) -> Data:
    return np.flip(call.operands[0], call["dimensions"])


@kernel("slice")
def _slice(call: Call) -> Data:
    return call.operands[0][tuple(slice(*bounds) for bounds in call["slice"])]


@kernel("concatenate")
def _concatenate(call: Call) -> Array:
    return np.concatenate(call.operands, call["dimensions"][0])


def padded(source: Array, filler: Any, padding: Sequence[Padding]) -> Array:
    """Negative padding takes elements away."""
    extents = [spread(size, p.interior + 1) for size, p in zip(source.shape, padding)]
    result = np.full(
        [max(0, p.low) + extent + max(0, p.high) for extent, p in zip(extents, padding)], filler, source.dtype
    )
    result[
        tuple(slice(max(0, p.low), max(0, p.low) + extent, p.interior + 1) for extent, p in zip(extents, padding))
    ] = source
    return np.asarray(
        result[tuple(slice(max(0, -p.low), max(0, size + min(0, p.high))) for size, p in zip(result.shape, padding))]
    )


@kernel("pad")
def _pad(call: Call) -> Array:
    return padded(call.operands[0], call.operands[1], call["padding"])


def _window_at(source: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    numbers = [int(start) for given in starts for start in np.ravel(given)]
    clamped = (min(max(0, start), total - size) for start, total, size in zip(numbers, source.shape, sizes))
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


@kernel("dynamic-slice")
def _dynamic_slice(call: Call) -> Data:
    return call.operands[0][_window_at(call.operands[0], call.operands[1:], call.result.dims)]


@kernel("dynamic-update-slice")
def _dynamic_update_slice(call: Call) -> Array:
    result, update = np.array(call.operands[0]), call.operands[1]
    result[_window_at(result, call.operands[2:], update.shape)] = update
    return result
