"""Matmuls in f64 that nobody asked for."""

from collections.abc import Iterator

from inspector.advice.casts import element_of
from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, advice_rule
from inspector.advice.resized import elements_of, first_array, peak_saving
from inspector.advice.saving import Saving
from inspector.analysis.cost.op_work import MatmulRun, device_work, matmul_runs
from inspector.analysis.memory.live_ranges import LiveRange
from inspector.base.formatting import format_share, plural
from inspector.index.devices.backend import mentions
from inspector.ir.element_types import ElementType
from inspector.ir.module import Instruction
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape, Shape, arrays, byte_size
from inspector.program.inline import inlined
from inspector.program.matmuls import is_matmul
from inspector.program.ops import Op, Program
from inspector.program.trace import back, forward_from, is_fusion, keeps, moves_or_fuses, ops_of
from inspector.text.metadata import metadata_of

_LEAST_SHARE = 0.03  # of all matmul flops


def _is_double(shape: Shape) -> bool:
    array = first_array(shape)
    return array is not None and array.element.name == "f64"


def _is_widening(inst: Instruction) -> bool:
    narrow = element_of(inst.operands[0]) if inst.opcode == "convert" and _is_double(inst.shape) else None
    return narrow is not None and narrow.is_float and narrow.bits < 64


def _expression(inst: Instruction) -> tuple[int, int, int]:
    metadata = metadata_of(inst)
    return metadata.stack_frame_id, metadata.source_line, metadata.source_column


def _promotions(program: Program, cast: Instruction) -> Iterator[Op]:
    """Yields the arithmetic with a scalar or a constant that made the cast. The user's own has another expression."""
    for op in ops_of(program, cast):
        for user in forward_from(program, op, 0, lambda one: keeps(one) or is_fusion(one)).ops:
            if user.kind not in ELEMENTWISE or _expression(user.inst) != _expression(cast):
                continue
            ends = (end for operand in user.operands for end in back(program, operand, _stays_double).ends)
            if any(end.producer.kind == "constant" or elements_of(end.shape) == 1 for end in ends):
                yield user


def _stays_double(op: Op) -> bool:
    return moves_or_fuses(op) and op.kind != "convert"


def _matmuls_after(program: Program, promotion: Op) -> set[Instruction]:
    uses = forward_from(program, promotion, 0, lambda op: is_fusion(op) or _is_double(op.inst.shape))
    return {value.producer.inst for value, _ in uses.reached_from if is_matmul(value.producer.inst)}


def _spare_seconds(context: AdviceContext, runs: list[MatmulRun], narrow: ElementType) -> float | None:
    """Matmuls gain by the ratio of the peaks, and other kernels by that of the bytes."""
    slow, fast = (context.chip and context.chip.flops_per_second(one) for one in (runs[0].matmul.element, narrow))
    matmuls = {run.op.inst for run in runs}
    others = {one.op.inst for one in device_work(context.index) if _is_double(one.op.inst.shape)} - matmuls
    in_matmuls, in_others = context.step_seconds(matmuls), context.step_seconds(others)
    if not slow or not fast or in_matmuls is None or in_others is None:
        return None
    return in_matmuls * (1 - slow / fast) + in_others * (1 - narrow.bits / 64)


@advice_rule("promoted-matmul")
def promoted_matmul(context: AdviceContext) -> Iterator[Advice]:
    """A scalar or a constant in f64 promotes an array, and the matmuls after it, although no large argument is f64.

    With `jax_enable_x64`, a NumPy scalar or a value computed from an integer is f64, and so is whatever it touches. A
    Python float is not. It is reported if those matmuls have at least 3% of the flops. An `astype` is not reported.

    Example:
        HloModule m
        ENTRY main {
          x = f32[2048,2048] parameter(0)
          scale = f64[] parameter(1)
          wide = f64[2048,2048] convert(x)
          scales = f64[2048,2048] broadcast(scale), dimensions={}
          scaled = f64[2048,2048] multiply(wide, scales)
          ROOT y = f64[2048,2048] dot(scaled, scaled), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        }
    """
    index = context.index
    if not mentions(index, "f64["):
        return
    arguments = (array for one in index.module.entry.parameters for _, array in arrays(one.shape))
    if any(_is_double(array) and (byte_size(array) or 0) >= SMALL_BYTES for array in arguments):
        return
    program = inlined(index)
    by_source: dict[str | None, tuple[Instruction, Op]] = {}
    for cast in filter(_is_widening, index.instructions("convert")):
        for promotion in _promotions(program, cast) if elements_of(cast.shape) > 1 else ():
            by_source.setdefault(context.source(promotion.inst), (cast, promotion))
    reached = {source: found for source, (_, op) in by_source.items() if (found := _matmuls_after(program, op))}
    if not reached:
        return
    source = max(reached, key=lambda one: len(reached[one]))
    cast, promotion = by_source[source]
    matmuls = set[Instruction]().union(*reached.values())
    all_runs = list(matmul_runs(device_work(index)))
    runs = [run for run in all_runs if run.matmul.inst in matmuls]
    share = sum(run.flops for run in runs) / max(1, sum(run.flops for run in all_runs))
    narrow = element_of(cast.operands[0])
    if share < _LEAST_SHARE or narrow is None:
        return

    def bytes_after(buffer: LiveRange) -> int:
        op = buffer.op.inst
        root = index.module.callees(op)[0].root if op.opcode == "fusion" else op
        if not _is_double(buffer.shape):
            return buffer.bytes
        is_only_cast = _is_widening(root) and (root is op or root.operands[0].opcode == "parameter")
        return 0 if is_only_cast else buffer.bytes * narrow.bits // 64

    factors = (one.local_shape for run in runs for one in (*run.op.operands, *run.op.results))
    size = sum(one.bytes - one.with_element(narrow).bytes for one in factors if isinstance(one, ArrayShape))
    seconds = _spare_seconds(context, runs, narrow)
    others = f"; so it is on {plural(len(reached) - 1, 'other line')}" if len(reached) > 1 else ""
    if size >= SMALL_BYTES:
        yield Advice(
            message=f"an {narrow} array meets a scalar or a constant in f64 and is promoted, which puts"
            f" {plural(len({run.matmul.inst for run in runs}), 'matmul')} in f64"
            f" ({format_share(share)} of the matmul flops){others}",
            help="use a Python float, or cast the scalar first, as in x * jnp.asarray(scale, x.dtype)",
            instructions=list(dict.fromkeys([promotion.inst, *(run.matmul.inst for run in runs)])),
            source=source,
            bytes=size,
            seconds=seconds,
            saves=Saving(seconds=seconds, peak_bytes=peak_saving(index, bytes_after), matmul_flops=0),
        )
