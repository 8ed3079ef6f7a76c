"""Matmuls of fp8 operands that run in a wider type."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, advice_rule
from inspector.advice.resized import elements_of, first_array
from inspector.advice.saving import Saving
from inspector.analysis.cost.op_work import MatmulRun, device_work, matmul_runs
from inspector.base.formatting import format_share, plural
from inspector.index.devices.backend import Backend, backend_of, mentions
from inspector.index.module_index import ModuleIndex
from inspector.ir.element_types import BF16, ElementType
from inspector.ir.module import Instruction
from inspector.ir.shape import Shape, byte_size
from inspector.program.inline import inlined
from inspector.program.matmuls import MATMUL_OPCODES, MatmulKind, factors, is_matmul, matmul_of
from inspector.program.ops import Op, Program, Value
from inspector.program.trace import back, moves_or_fuses, ops_of

_LEAST_SHARE = 0.03  # of all matmul flops

# Each is why the matmul is widened, and the fix.
_SCALES = (
    "their scales, of which there are many, are applied first",
    "multiply the fp8 arrays themselves, with preferred_element_type=jnp.float32, and apply the scales of rows and"
    " columns to the result; or use one scale for each array",
)
_BOTH_E5M2 = ("a GPU cannot multiply two f8e5m2 arrays", "make one of them jnp.float8_e4m3fn")
_NOT_MATCHED = (
    "XLA did not fold the casts into the matmul",
    "multiply the fp8 arrays themselves, as jnp.float8_e4m3fn with preferred_element_type=jnp.float32, and scale the"
    " result",
)


class _Finding(NamedTuple):
    matmul: Instruction
    element: ElementType
    cause: tuple[str, str]


class _Factor(NamedTuple):
    element: ElementType
    has_many_scales: bool


def _fp8_type(shape: Shape) -> ElementType | None:
    array = first_array(shape)
    return array.element if array and array.element.is_float and array.element.bits == 8 else None


def _dequantizes(op: Op) -> bool:
    if op.kind != "fusion" and _fp8_type(op.inst.shape):
        return False
    return moves_or_fuses(op) or op.kind in ("multiply", "divide")


def _factor(program: Program, value: Value) -> _Factor | None:
    """Returns the fp8 array that the value is, but for casts and scales, or None if there is none."""
    passed = back(program, value, _dequantizes).passed
    element = next(filter(None, (_fp8_type(one.shape) for one in passed)), None)
    if element is None:
        return None
    wide = [one.producer for one in passed if not _fp8_type(one.shape)]
    scales = [op.operands[0] for op in wide if op.kind == "broadcast" and not _fp8_type(op.operands[0].shape)]
    if len(scales) < sum(op.kind in ("multiply", "divide") for op in wide):
        return None  # it is multiplied by another whole array
    return _Factor(element, any(elements_of(scale.shape) > 1 for scale in scales))


def _widened(index: ModuleIndex, is_compiled_for_fp8: bool) -> Iterator[_Finding]:
    if not mentions(index, "f8e"):
        return
    program = inlined(index)
    for inst in filter(is_matmul, index.instructions(*MATMUL_OPCODES, "custom-call")):
        matmul = matmul_of(inst)
        if (
            matmul is None
            or matmul.kind is not MatmulKind.DOT
            or (matmul.element.bits <= 8 and (matmul.element.name != "f8e5m2" or index.module.is_scheduled))
        ):
            continue
        for op in ops_of(program, inst)[:1]:
            found = [one for value in op.operands[:2] if (one := _factor(program, value))]
            if len(found) < 2:
                continue
            if any(one.has_many_scales for one in found):
                yield _Finding(inst, found[0].element, _SCALES)
            elif all(one.element.name == "f8e5m2" for one in found):
                yield _Finding(inst, found[0].element, _BOTH_E5M2)
            elif is_compiled_for_fp8:
                yield _Finding(inst, found[0].element, _NOT_MATCHED)


def _erased(context: AdviceContext) -> Iterator[_Finding]:
    """Yields the matmuls whose casts to fp8 and back the compiler removed, so that only the first stage has them."""
    first = context.first_stage
    if first is None or first is context.index:
        return
    written = {AdviceContext(first).source(one.matmul): one for one in _widened(first, False)}
    for run in matmul_runs(device_work(context.index)) if written else ():
        source = context.source(run.matmul.inst)
        if source and source in written and run.matmul.element.bits > 8:
            yield written[source]._replace(matmul=run.matmul.inst)


def _spare_seconds(context: AdviceContext, runs: list[MatmulRun], wide: ElementType, fp8: ElementType) -> float | None:
    slow, fast = (context.chip and context.chip.flops_per_second(one) for one in (wide, fp8))
    seconds = context.step_seconds(run.op.inst for run in runs)
    return seconds * (1 - slow / fast) if seconds and slow and fast else None


@advice_rule("widened-fp8")
def widened_fp8(context: AdviceContext) -> Iterator[Advice]:
    """Both operands of a matmul are fp8, but it runs in a wider type, at half of the peak or less.

    XLA folds a cast and one scale for each operand into an fp8 matmul, but not a scale for each row or block. Matmuls
    with one such cause are reported together, if they have at least 3% of the flops. Nothing is reported for a chip
    without fp8, or where only the weights are fp8.

    Example:
        HloModule m
        ENTRY main {
          x = f8e4m3fn[2048,2048] parameter(0)
          w = f8e4m3fn[2048,2048] parameter(1)
          scale = bf16[2048] parameter(2)
          wide_x = bf16[2048,2048] convert(x)
          wide_w = bf16[2048,2048] convert(w)
          scales = bf16[2048,2048] broadcast(scale), dimensions={0}
          scaled = bf16[2048,2048] multiply(wide_x, scales)
          ROOT y = bf16[2048,2048] dot(scaled, wide_w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        }
    """
    index, chip = context.index, context.chip
    if (chip and "fp8" not in chip.teraflops) or (backend_of(index) or (chip and chip.backend)) is Backend.TPU:
        return
    is_compiled_for_fp8 = chip is not None and index.module.is_scheduled and backend_of(index) is Backend.GPU
    by_cause: defaultdict[tuple[str, str], dict[Instruction, ElementType]] = defaultdict(dict)
    for inst, element, cause in list(_widened(index, is_compiled_for_fp8)) or _erased(context):
        by_cause[cause][inst] = element
    for (reason, fix), matmuls in by_cause.items():
        all_runs = list(matmul_runs(device_work(index)))
        runs = sorted((run for run in all_runs if run.matmul.inst in matmuls), key=lambda run: -run.flops)
        share = sum(run.flops for run in runs) / max(1, sum(run.flops for run in all_runs))
        size = sum(run.times * (byte_size(one.shape) or 0) for run in runs for one in factors(run.matmul.inst))
        if share < _LEAST_SHARE or size < SMALL_BYTES:
            continue
        main = runs[0].matmul
        wide = main.element if main.element.bits > 8 else BF16
        seconds = _spare_seconds(context, runs, wide, matmuls[main.inst])
        yield Advice(
            message=f"fp8 operands are multiplied as {wide}, because {reason}"
            f" ({plural(len(matmuls), 'matmul')}, {format_share(share)} of the matmul flops)",
            help=fix,
            instructions=list(dict.fromkeys(run.matmul.inst for run in runs)),
            source=context.source(main.inst),
            bytes=size,
            seconds=seconds,
            saves=Saving(seconds=seconds, matmul_flops=0),
        )
