"""Gradients of shared weights that are held once for each example, and only then summed."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, advice_rule
from inspector.advice.resized import device_buffers, elements_of, first_array, kernel_of, peak_saving
from inspector.advice.saving import Saving
from inspector.analysis.memory.live_ranges import LiveRange
from inspector.analysis.timing.kernels import matmul_size
from inspector.base.formatting import format_bytes
from inspector.index.devices.backend import mentions
from inspector.index.module_index import cached
from inspector.ir.module import Instruction
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import Shape, byte_size
from inspector.program.inline import inlined
from inspector.program.matmuls import MATMUL_OPCODES, MatmulKind, is_matmul, matmul_of
from inspector.program.op_name import Phase
from inspector.program.ops import Op, Program, Value
from inspector.program.sources import short_source
from inspector.program.trace import back, forward_from, is_argument, is_fusion, moves, moves_or_fuses, ops_of
from inspector.sharding.local_program import program_of

_SMALLEST_WEIGHT = 1024  # elements; a smaller sum is that of a bias or a norm
_PIECES = 8  # of the batch, where each example's gradient is needed


class _Gradient(NamedTuple):
    maker: Op
    total: Op  # that sums it over the examples
    examples: int
    values: list[Value]  # that hold it on the way
    is_measured: bool  # for each example, as clipping needs


def _size(value: Value) -> int:
    return elements_of(value.local_shape)


def _lengths(shape: Shape) -> tuple[int, ...]:
    """Returns what a transpose leaves of the dimensions."""
    array = first_array(shape)
    return tuple(sorted(length for length in array.dims if length > 1)) if array else ()


def _is_batched_product(inst: Instruction) -> bool:
    """Returns whether it has a result of its own for each example, as vmap makes of a weight's gradient."""
    if inst.opcode == "multiply":  # the compiler's form of a dot that sums over nothing
        return all(one.opcode == "broadcast" and elements_of(one.operands[0].shape) > 1 for one in inst.operands)
    if inst.opcode == "scatter":
        return len(_lengths(inst.shape)) > 2
    matmul = matmul_of(inst) if is_matmul(inst) else None
    if matmul and matmul.kind is MatmulKind.DOT:
        size = matmul_size(matmul, inst)
        return elements_of(inst.shape) > 1.5 * size.rows * size.columns
    is_convolution = matmul is not None and matmul.kind is MatmulKind.CONVOLUTION
    return is_convolution and max(inst.attributes.feature_group_count, inst.attributes.batch_group_count) > 1


@cached
def _weight_sizes(program: Program) -> set[int]:
    """Returns the numbers of elements of the arguments that are multiplied or looked up, and of their slices."""
    sizes: set[int] = set()
    for inst in program.index.instructions(*MATMUL_OPCODES, "custom-call", "gather"):
        for op in ops_of(program, inst)[:1] if inst.opcode == "gather" or is_matmul(inst) else ():
            for factor in op.operands[:2]:
                origins = back(program, factor, moves_or_fuses)
                if all(map(is_argument, origins.ends)):
                    sizes.update(map(_size, origins.passed))
    return sizes


def _gradient(program: Program, maker: Op) -> _Gradient | None:
    size = _size(maker.results[0])

    def keeps_examples(op: Op) -> bool:
        return is_fusion(op) or ((moves(op) or op.kind in ELEMENTWISE) and _size(op.results[0]) == size)

    def is_layer(op: Op) -> bool:
        """An activation's gradient goes on through a matmul, whereas a weight's meets at most one number an example."""
        if not is_matmul(op.inst):
            return False
        smaller, larger = sorted(op.operands[:2], key=_size)
        return _size(larger) == size != _size(smaller) and _size(smaller) * _size(op.results[0]) != size

    uses = forward_from(program, maker, 0, keeps_examples, until=is_layer)
    sums = [op for op in uses.ops if op.kind == "reduce" or is_matmul(op.inst)]
    if any(map(is_layer, sums)):
        return None
    for total in sums:
        weight = _size(total.results[0])
        if _SMALLEST_WEIGHT <= weight < size and size % weight == 0 and weight in _weight_sizes(program):
            values = [value for value, _ in uses.reached_from]
            is_measured = any(_size(op.results[0]) not in (weight, size) for op in sums)
            is_outer_product = maker.kind == "dot" and not maker.inst.attributes.lhs_contracting_dims
            if is_outer_product and total.region is maker.region and not is_measured:
                return None  # the compiler makes one matmul of the product and the sum
            return _Gradient(maker, total, size // weight, values, is_measured)
    return None


def _gradients(program: Program) -> Iterator[_Gradient]:
    for inst in program.index.instructions(*MATMUL_OPCODES, "custom-call", "multiply", "scatter"):
        if _is_batched_product(inst) and (byte_size(inst.shape) or 0) >= SMALL_BYTES:
            for op in ops_of(program, inst):
                if op.is_written and op.phase in (Phase.BACKWARD, None) and (found := _gradient(program, op)):
                    yield found


def _help(main: _Gradient, is_measured: bool) -> str:
    if is_measured:
        return (
            f"each example's gradient is needed, as for clipping, so take the batch in {_PIECES} pieces with"
            " jax.lax.scan, and add up each piece's sum in the carry"
        )
    if main.total.phase is Phase.BACKWARD:
        return (
            "move the vmap inside the loop or the solver, around the network alone, so that the examples share their"
            " steps, or use jnp.where in place of a cond; a loop or a cond that depends on the example gives each one"
            " its own copy of the weights"
        )
    return "differentiate the batch's mean loss, with jax.grad outside jax.vmap, so that the matmul sums the examples"


@advice_rule("per-example-gradient")
def per_example_gradient(context: AdviceContext) -> Iterator[Advice]:
    """Under `vmap`, the gradient of a weight that all examples share is held once for each, and only then summed.

    That comes of `vmap(grad(f))`, and of `grad(vmap(f))` where `f` has a `cond` or a loop whose length depends on the
    example, as an adaptive solver does. Gradients that are returned for each example, or whose sum the compiler fuses,
    are not reported. Those that are clipped before the sum are reported only when memory is short.

    Example:
        HloModule m
        sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
        ENTRY main {
          w = f32[512,512] parameter(0)
          x = f32[256,16,512] parameter(1)
          y = f32[256,16,512] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}
          each = f32[256,512,512] dot(x, y), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1},
            rhs_contracting_dims={1}, metadata={op_name="jit(f)/vmap(transpose(jvp()))/dot_general"}
          zero = f32[] constant(0)
          ROOT all = f32[512,512] reduce(each, zero), dimensions={0}, to_apply=sum
        }
    """
    index = context.index
    # A module is partitioned only if it has something to report.
    if not mentions(index, "vmap(") or not any(_gradients(inlined(index))):
        return
    found = list(_gradients(program_of(index)))
    is_measured = any(one.is_measured for one in found)
    # A loop's state and its copies begin before the gradient does, so they are known by their shape.
    shrinks = {
        _lengths(value.local_shape): min(_PIECES, one.examples) if is_measured else one.examples
        for one in found
        for value in one.values
    }

    def is_held(buffer: LiveRange) -> bool:
        return _lengths(buffer.shape) in shrinks and not is_argument(buffer.value)

    held = list(filter(is_held, device_buffers(index)))
    if not held:
        return
    main = max(found, key=lambda one: _size(one.maker.results[0]))
    size = max(buffer.bytes for buffer in held)
    peak = peak_saving(index, lambda one: one.bytes // shrinks[_lengths(one.shape)] if is_held(one) else one.bytes)
    makers = [kernel_of(one.maker) for one in (main, *found)]
    kernels = {*makers, *(kernel_of(one.total) for one in found), *(buffer.op.inst for buffer in held)}
    seconds = context.step_seconds(kernels)
    source = context.source(main.total.inst) or context.source(main.maker.inst)
    made_at = context.source(main.maker.inst)
    where = f" at {short_source(index, made_at)}" if made_at and made_at != source else ""
    yield Advice(
        message=f"under vmap, the gradients of the weights used{where or ' here'} are kept for each of"
        f" {main.examples} examples, in arrays of up to {format_bytes(size)}, and only then summed",
        help=_help(main, is_measured),
        instructions=list(dict.fromkeys(makers)),
        explains=kernels,
        source=source,
        bytes=max(peak, size),
        saves=Saving(
            seconds=None if is_measured or seconds is None else seconds * (1 - 1 / main.examples),
            peak_bytes=peak,
            bytes_sent=0,
            matmul_flops=0,
        ),
        trades_time=is_measured,
    )
