"""Matmuls in f32 among values that are bf16."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from inspector.advice.casts import (
    element_of,
    is_narrow,
    is_wide,
    narrow_side,
    narrowing_after,
    promotion_before,
    widening_before,
)
from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.analysis.cost.op_work import MatmulRun, OpWork, device_work, is_per_device, matmul_runs, whole_work
from inspector.base.formatting import format_share
from inspector.index.devices.backend import Backend, backend_of, has_narrow_floats, stage_with_written_types
from inspector.index.module_index import ModuleIndex
from inspector.ir.element_types import BF16, ElementType
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays
from inspector.program.matmuls import MATMUL_OPCODES, MatmulKind, factors, is_matmul
from inspector.program.op_name import Phase
from inspector.program.scopes import scopes_of
from inspector.program.sources import short_source, short_source_of
from inspector.text.metadata import metadata_of

_LEAST_SHARE = 0.03  # of all matmul flops; a router's or a gate's are fewer
_NARROW_MODEL_SHARE = 0.2
_JAX_TYPES = {"f16": "jnp.float16"}


class _Line(NamedTuple):
    """The wide matmuls of one line of Python, and the casts around the largest that is not a gradient."""

    source: str | None
    runs: list[MatmulRun]
    main: MatmulRun
    widenings: list[Instruction]
    narrowing: Instruction | None

    @property
    def casts(self) -> list[Instruction]:
        return [*self.widenings, self.narrowing] if self.narrowing else self.widenings


def _flops(runs: list[MatmulRun]) -> int:
    return sum(run.flops for run in runs)


def _is_half(element: ElementType) -> bool:
    """Casts to and from fp8 are quantisation, which the compiler folds into the matmul."""
    return element.bits == 16


def _matmuls(index: ModuleIndex) -> list[Instruction]:
    return list(filter(is_matmul, index.instructions(*MATMUL_OPCODES, "custom-call")))


def _has_written_cast(stage: ModuleIndex) -> bool:
    casts = (inst for inst in stage.instructions("convert") if is_narrow(narrow_side(inst)))
    return any("convert_element_type" in metadata_of(inst).op_name for inst in casts)


def _lines(stage: ModuleIndex, runs: list[MatmulRun]) -> Iterator[_Line]:
    source_of = AdviceContext(stage).source
    by_source = defaultdict(list)
    for run in runs:
        matmul = run.matmul
        is_plain = matmul.kind in (MatmulKind.DOT, MatmulKind.CONVOLUTION) and not matmul.precision.startswith("dot_")
        if is_plain and is_wide(matmul.element):
            by_source[source_of(matmul.inst)].append(run)
    least_flops = _LEAST_SHARE * _flops(runs)
    for source, alike in by_source.items():
        # The gradients of a bf16 matmul that accumulates in f32 are f32 matmuls, through no choice of the user's.
        forward = [run for run in alike if run.place.phase is not Phase.BACKWARD]
        if _flops(alike) < least_flops or not forward or _flops(forward) < least_flops / 4:
            continue
        main = max(forward, key=lambda run: run.flops)
        inst = main.matmul.inst
        widenings = (widening_before(stage, inst, one) for one in factors(inst) if is_wide(element_of(one)))
        narrowing = narrowing_after(stage, inst)
        yield _Line(
            source=source,
            runs=alike,
            main=main,
            widenings=[cast for cast in widenings if cast and _is_half(narrow_side(cast))],
            narrowing=narrowing if narrowing and _is_half(narrow_side(narrowing)) else None,
        )


def _spare_bytes(run: MatmulRun, narrow: ElementType) -> int:
    """By how much its operands and result would shrink on one device."""
    inst = run.op.local_inst if run.op.inst is run.matmul.inst else run.matmul.inst
    shapes = (shape for one in (*factors(inst), inst) for _, shape in arrays(one.shape) if is_wide(shape.element))
    return run.times * sum(shape.bytes - shape.with_element(narrow).bytes for shape in shapes)


def _spare_seconds(context: AdviceContext, line: _Line, narrow: ElementType) -> float:
    seconds = 0.0
    for run in line.runs:
        compute = 0.0
        if context.chip:
            slow = context.chip.flops_per_second(run.matmul.element, run.matmul.precision)
            fast = context.chip.flops_per_second(narrow)
            if slow and fast:
                compute = run.flops / slow - run.flops / fast
        seconds += max(compute, context.memory_seconds(_spare_bytes(run, narrow)) or 0.0)
    return seconds


def _instructions(context: AdviceContext, stage: ModuleIndex, line: _Line) -> list[Instruction]:
    """In the module that was asked about."""
    index = context.index
    if stage is index:
        return list(dict.fromkeys(run.matmul.inst for run in (line.main, *line.runs)))
    matmuls = _matmuls(index) + index.instructions("fusion")
    on_line = [inst for inst in matmuls if context.source(scopes_of(index).naming(inst)) == line.source]
    return [inst for inst in on_line if inst.opcode != "fusion"] or on_line


def _reason(line: _Line, narrow: ElementType) -> str:
    if len(line.widenings) == 2:
        return f"both inputs are {narrow} just before"
    if line.widenings:
        return f"one input is {narrow} just before"
    if line.narrowing:
        return f"its result is cast to {narrow} straight after"
    return f"other matmuls run in {narrow}"


def _promotion(stage: ModuleIndex, line: _Line) -> str:
    """A clause for an input that was widened on another line and stayed so, as a NumPy scalar makes it."""
    for operand in factors(line.main.matmul.inst):
        cast = promotion_before(stage, line.main.matmul.inst, operand) if is_wide(element_of(operand)) else None
        where = short_source_of(stage, cast) if cast else ""
        if where and where != short_source(stage, line.source):
            return f"; an input has been {element_of(operand)} since {where}"
    return ""


def _advice(context: AdviceContext, stage: ModuleIndex, line: _Line, narrow: ElementType, share: float) -> Advice:
    matmul = line.main.matmul
    subject = "a matmul"
    if matmul.kind is MatmulKind.CONVOLUTION and backend_of(stage) is not Backend.TPU:  # there, every matmul is one
        subject = "a convolution"
    if len({run.place.path for run in line.runs}) == 1 and line.main.place.path:
        subject += f" in {line.main.place.path}"
    dtype = _JAX_TYPES.get(narrow.name, "jnp.bfloat16")
    if len(line.widenings) == 2:
        change = f"leave the inputs in {narrow}"
    else:
        change = f"cast both inputs with .astype({dtype}), or in Flax pass dtype={dtype}"
    seconds = _spare_seconds(context, line, narrow) or None
    return Advice(
        message=f"{subject} runs in {matmul.element} although {_reason(line, narrow)}"
        f" ({format_share(share)} of the matmul flops){_promotion(stage, line)}",
        help=f"{change}; preferred_element_type=jnp.float32 still gives an f32 result",
        instructions=_instructions(context, stage, line),
        source=line.source,
        bytes=sum(_spare_bytes(run, narrow) for run in line.runs),
        seconds=seconds,
        saves=Saving(seconds=seconds, matmul_flops=0),
    )


def _findings(context: AdviceContext, stage: ModuleIndex, works: list[OpWork]) -> Iterator[Advice]:
    runs = list(matmul_runs(works))
    total = _flops(runs)
    if not total:
        return
    narrow_runs = [run for run in runs if is_narrow(run.matmul.element)]
    lines = list(_lines(stage, runs))
    flops_near_casts = sum(_flops(line.runs) for line in lines if line.casts)
    is_narrow_model = _flops(narrow_runs) >= _NARROW_MODEL_SHARE * total or 2 * flops_near_casts > total
    usual_elements = list(filter(_is_half, dict.fromkeys(run.matmul.element for run in narrow_runs)))
    usual_precisions = {"default", *(run.matmul.precision for run in narrow_runs)}
    for line in lines:
        if line.main.matmul.precision not in usual_precisions and len(line.widenings) < 2:
            continue
        if len(line.casts) < 2 and not is_narrow_model:
            continue
        elements = [*map(narrow_side, line.casts), *usual_elements]
        if elements:
            yield _advice(context, stage, line, elements[0], _flops(line.runs) / total)


@advice_rule("wide-matmul")
def wide_matmul(context: AdviceContext) -> Verdicts:
    """A large matmul should not run in f32 where the values are bf16 just before or after, or in a bf16 model.

    One f32 input promotes the other, so a weight that is not cast doubles the bytes and, on a GPU, halves the peak.
    A line is reported if it has at least 3% of the matmul flops. Accumulating in f32 is not reported, nor is a matmul
    that asks for more precision than the others. The CPU backend widens every matmul, so a module compiled for it is
    checked only through the `before_optimizations` file of its dump.

    Example:
        HloModule m
        ENTRY main {
          x = bf16[2048,2048] parameter(0)
          kernel = f32[2048,2048] parameter(1)
          wide = f32[2048,2048] convert(x)
          ROOT y = f32[2048,2048] dot(wide, kernel), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        }
    """
    stage = stage_with_written_types(context.index)
    if stage is None and has_narrow_floats(context.index):
        if sum(_spare_bytes(run, BF16) for run in matmul_runs(device_work(context.index))) >= SMALL_BYTES:
            yield Unchecked.WIDENED
    if stage is None or not any(is_wide(element_of(one)) for inst in _matmuls(stage) for one in factors(inst)):
        return
    if backend_of(stage) is Backend.TPU and stage.module.is_scheduled and not _has_written_cast(stage):
        return  # a TPU's compiler narrows parts of an f32 model by itself
    # A module is partitioned only if it has something to report, since that takes far longer than judging it.
    if is_per_device(stage) or any(_findings(context, stage, whole_work(stage))):
        yield from (one for one in _findings(context, stage, device_work(stage)) if one.bytes >= SMALL_BYTES)
