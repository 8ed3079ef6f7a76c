"""Collectives that send f32 where the values are bf16 just before or after."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from inspector.advice.casts import (
    element_of,
    is_wide,
    narrow_side,
    narrowing_after,
    widening_before,
)
from inspector.advice.context import AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.traffic import large_traffic, saving_without, unless_repeated
from inspector.analysis.collectives.collectives import Collective, step_bytes
from inspector.base.formatting import format_bytes
from inspector.index.devices.backend import has_narrow_floats, stage_with_written_types
from inspector.index.devices.participants import collective_kind
from inspector.index.module_index import ModuleIndex
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import byte_size, element_count
from inspector.program.op_name import Phase
from inspector.program.scopes import place_of
from inspector.program.sources import short_source_of
from inspector.text.metadata import metadata_of

_SUMS = ("all-reduce", "reduce-scatter")


class _Cast(NamedTuple):
    """A `convert` beside one operand of a collective or of a sharding constraint."""

    inst: Instruction
    is_before: bool
    operand: Instruction


class _Finding(NamedTuple):
    collective: Collective
    cast: _Cast  # in the stage with the written types
    source: str | None
    share: float  # of the collective's bytes, that the narrow type would save


def _source(stage: ModuleIndex, inst: Instruction) -> str | None:
    return AdviceContext(stage).source(inst)


def _is_written_forward(stage: ModuleIndex, cast: Instruction) -> bool:
    return bool(metadata_of(cast).op_name) and place_of(stage, cast).phase is not Phase.BACKWARD


def _casts_beside(stage: ModuleIndex, inst: Instruction) -> Iterator[_Cast]:
    """For each wide operand, the cast that shows that it need not be."""
    is_sum = inst.opcode in COLLECTIVE_KIND and collective_kind(inst) in _SUMS
    if is_sum and any("promoted" in name for name in inst.attributes.callees):
        return  # the compiler widened it
    for number, operand in enumerate(inst.operands):
        if not is_wide(element_of(operand)):
            continue
        before = widening_before(stage, inst, operand)
        # The gradient of an f32 master weight is widened too, and is meant to be summed that way.
        if before and (not is_sum or _is_written_forward(stage, before)):
            yield _Cast(before, True, operand)
        elif after := narrowing_after(stage, inst, number, past_elementwise=not is_sum):
            yield _Cast(after, False, operand)


def _saved_share(cast: _Cast) -> float:
    wide = element_of(cast.operand)
    return 1 - narrow_side(cast.inst).bits / wide.bits if wide else 0.0


def _in_own_types(index: ModuleIndex, collectives: list[Collective]) -> Iterator[_Finding]:
    for collective in collectives:
        inst = collective.site.instruction
        payload = sum(byte_size(operand.shape) or 0 for operand in inst.operands)
        for cast in _casts_beside(index, inst):
            part = (byte_size(cast.operand.shape) or 0) / payload
            yield _Finding(collective, cast, collective.source or _source(index, cast.inst), part * _saved_share(cast))


def _elements(inst: Instruction) -> int:
    return element_count(inst.shape)


def _written_by_user(stage: ModuleIndex, collectives: list[Collective]) -> Iterator[_Finding]:
    """Matches the two stages by line, opcode and number of elements."""
    written: dict[tuple[str | None, str, int], list[_Cast | None]] = defaultdict(list)
    for inst in stage.instructions(*COLLECTIVE_KIND):
        casts = {cast.operand: cast for cast in _casts_beside(stage, inst)}
        for operand in inst.operands:
            written[_source(stage, inst), collective_kind(inst), _elements(operand)].append(casts.get(operand))
    for collective in collectives:
        sizes = list(map(_elements, collective.site.instruction.operands))
        payload = sum(sizes)
        if collective.opcode == "all-to-all":  # compiling splits its operand into one for each device
            sizes = [payload]
        for size in sizes:
            alike = written.get((collective.source, collective.opcode, size), [])
            if cast := next(filter(None, alike), None):
                if None in alike:  # the line also runs on narrow values, so each cast accounts for just one
                    alike.remove(cast)
                yield _Finding(collective, cast, collective.source, _saved_share(cast) * size / payload)


def _made_for_constraints(index: ModuleIndex, stage: ModuleIndex, collectives: list[Collective]) -> Iterator[_Finding]:
    """The first stage has only the constraint, so the two are matched by the line of the cast beside each."""
    constraints = {}
    for inst in stage.instructions("custom-call"):
        if role_of(inst) is Role.SHARDING_CONSTRAINT:
            for cast in _casts_beside(stage, inst):
                if line := _source(stage, cast.inst):
                    constraints[line, cast.is_before] = inst, cast
    if not constraints:
        return
    for found in _in_own_types(index, [one for one in collectives if one.opcode not in _SUMS]):
        cast_line = _source(index, found.cast.inst)
        if cast_line and "convert_element_type" in metadata_of(found.cast.inst).op_name:
            if match := constraints.get((cast_line, found.cast.is_before)):
                yield found._replace(cast=match[1], source=_source(stage, match[0]))


def _through_first_stage(index: ModuleIndex, stage: ModuleIndex, collectives: list[Collective]) -> list[_Finding]:
    found = list(_written_by_user(stage, collectives))
    matched = {finding.collective.site for finding in found}
    return found + list(_made_for_constraints(index, stage, [one for one in collectives if one.site not in matched]))


def _advice(context: AdviceContext, stage: ModuleIndex, alike: list[_Finding], saved: int) -> Advice:
    collective, cast, source, _ = alike[0]
    narrow = narrow_side(cast.inst)
    line = short_source_of(stage, cast.inst)
    where = f" at {line}" if line else ""
    if cast.is_before:
        reason = f"were just widened from {narrow}{where}"
        change = f"send the {narrow} values, and widen them afterwards"
    else:
        reason = f"are then cast to {narrow}{where}"
        change = f"move the cast to {narrow} before the collective, or before the sharding constraint that causes it"
    if collective.opcode in _SUMS:
        change += f", if the sum can bear {narrow}'s rounding"
    over = f" over {', '.join(collective.axes)}" if collective.axes and context.traffic.is_named else ""
    seconds = None
    if context.chip:
        each = [(context.network_seconds([one.collective]), one.share) for one in alike]
        if all(whole is not None for whole, _ in each):
            seconds = sum((whole or 0.0) * share for whole, share in each)
    return Advice(
        message=f"the {collective.opcode}{over} sends {element_of(cast.operand)} values that {reason},"
        f" which is {format_bytes(saved)} more than {narrow} would take",
        help=change,
        instructions=list(dict.fromkeys(one.collective.site.instruction for one in alike)),
        source=source,
        bytes=saved,
        seconds=seconds,
        saves=replace(saving_without(context, [(one.collective, one.share) for one in alike]), matmul_flops=0),
    )


@advice_rule("wide-collective")
def wide_collective(context: AdviceContext) -> Verdicts:
    """A large collective should not send f32 where the values are bf16 just before or after.

    Casting on the other side of the collective halves its bytes. A line is reported if that saves at least 2% of all
    bytes sent. Summing the gradients of f32 master weights in f32 is not reported. The CPU backend widens every
    collective, so a module compiled for it is checked only through the `before_optimizations` file of its dump.

    Example:
        HloModule m, num_partitions=4
        ENTRY main {
          shard = f32[1024,4096] parameter(0)
          whole = f32[4096,4096] all-gather(shard), channel_id=1, replica_groups={{0,1,2,3}}, dimensions={0},
            use_global_device_ids=true
          ROOT narrow = bf16[4096,4096] convert(whole)
        }
    """
    index = context.index
    everything = context.traffic.collectives
    least = large_traffic(context)
    wide = [
        collective
        for collective in everything
        if collective.opcode != "send" and step_bytes(collective)
        if any(is_wide(element_of(operand)) for operand in collective.site.instruction.operands)
    ]
    if context.may_gain_collectives and has_narrow_floats(index):
        yield Unchecked.NOT_COMPILED
    if sum(map(step_bytes, wide)) < least or not has_narrow_floats(index):
        return
    stage = stage_with_written_types(index)
    if stage is None:
        yield Unchecked.WIDENED
        return
    groups = defaultdict(list)
    for finding in _in_own_types(index, wide) if stage is index else _through_first_stage(index, stage, wide):
        groups[finding.source].append(finding)
    for alike in groups.values():
        alike.sort(key=lambda finding: step_bytes(finding.collective), reverse=True)
        saved = round(sum(step_bytes(finding.collective) * finding.share for finding in alike))
        if saved >= least:
            yield _advice(context, stage, alike, saved)
        else:
            yield from unless_repeated(finding.collective for finding in alike)
