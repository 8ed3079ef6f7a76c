"""What a step costs, what bounds it, and which operations matter."""

from collections.abc import Iterator
from dataclasses import asdict

from inspector.analysis.caveats import expected_traffic
from inspector.analysis.collectives.collectives import total_of
from inspector.analysis.cost.cost import Cost, InstructionCost
from inspector.analysis.cost.ideal_fusion import awaits_fusion
from inspector.analysis.cost.mixed_fusions import what_is_mixed
from inspector.analysis.cost.roofline import Resource
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import (
    format_bytes,
    format_flops,
    format_measured,
    format_seconds,
    format_share,
    sentence,
)
from inspector.ir.module import Instruction
from inspector.session.document import Document
from inspector.views.report import Fact, Hint, JsonObject, Report, site_data
from inspector.views.topics.cost_instructions import (
    Miss,
    flops_of,
    instructions_table,
    misses_of,
    misses_table,
    unknown_table,
)
from inspector.views.topics.cost_totals import largest_first, totals_tables
from inspector.views.topics.fit import fit_data, fit_facts
from inspector.views.topics.measured import measured_facts, took_text
from inspector.views.topics.narrowing import instructions_of
from inspector.views.topics.step_time import predicted_text, time_parts

_MAX_INSTRUCTIONS = 12
_MAX_MISSES = 5
_INSTRUCTION_KEYS = (
    "computation instruction kind executions conditional matmul_flops attention_flops other_flops bytes_accessed"
    " fused_bytes bound bound_seconds predicted_seconds source scope phase unknown"
).split()
_MEASURED_KEYS = (
    "devices runs seconds self_seconds exposed_seconds overlapped_seconds between_seconds unmatched_seconds"
    " unattributed_seconds"
).split()
_TOTAL_KEYS = (
    "matmul_flops attention_flops other_flops bytes_accessed fused_bytes bytes_sent per_device at_least at_most"
).split()


def _qualifier(cost: Cost) -> str:
    if cost.at_least and cost.at_most:
        return "about "
    if cost.at_least:
        return "at least "
    return "at most " if cost.at_most else ""


def _answer(cost: Cost) -> str:
    seconds = cost.seconds
    if cost.chip is None or not seconds.predicted:
        flops, moved = format_flops(flops_of(cost)), format_bytes(cost.fused_bytes)
        where = "on each device" if cost.per_device else "on all devices together"
        return f"A step does {_qualifier(cost)}{flops} of matmuls and moves {moved} {where}."
    answer = f"On {cost.chip.name} a step takes {predicted_text(seconds.predicted, cost.utilization)}"
    is_partial = None in (seconds.compute, seconds.memory, seconds.network, *(axis.seconds for axis in cost.by_axes))
    return f"{answer}, as far as is known." if is_partial or cost.at_least else f"{answer}."


def _answers(cost: Cost) -> list[str]:
    return [f"A step took {took_text(cost)}.", _answer(cost)] if cost.measured else [_answer(cost)]


def _notes(cost: Cost) -> Iterator[str]:
    """Yields how the chip was chosen, the caveats, and why the tables may be bare."""
    if cost.chip and cost.chip.note and cost.chip.note not in cost.caveats:
        yield cost.chip.note
    yield from cost.caveats
    if cost.accuracy:
        yield cost.accuracy
    if cost.instructions and not any(one.phase for one in cost.instructions):
        yield "the module has no op_name metadata, so scopes and phases are not known"


def _resources(document: Document, cost: Cost) -> Iterator[tuple[str, float | None, str]]:
    """Each one's name, least time and amount."""
    qualifier = _qualifier(cost)
    compute = f"{qualifier}{format_flops(cost.matmul_flops)} in matmuls"
    if cost.attention_flops:
        compute += f", {format_flops(cost.attention_flops)} in attention"
    yield "compute", cost.seconds.compute, f"{compute}, {format_flops(cost.other_flops)} other"
    memory = f"{qualifier}{format_bytes(cost.fused_bytes)} read and written"
    if awaits_fusion(document.index):
        memory += " if perfectly fused"
        memory += "" if document.index.compiled else f"; {format_bytes(cost.bytes_accessed)} unfused"
    yield "memory", cost.seconds.memory, memory
    if cost.bytes_sent is None:
        yield "network", None, "not known before partitioning"
        return
    sent = f"{total_of(expected_traffic(document.index).collectives).bound}{format_bytes(cost.bytes_sent)} sent"
    if document.awaits_partitioning:
        sent = f"forecast: {sent}"
    if len(cost.by_axes) == 1:
        yield "network", cost.seconds.network, f"{sent} over {cost.by_axes[0].axes}"
        return
    yield "network", cost.seconds.network, sent
    for axis in cost.by_axes:
        yield f"  {axis.axes}", axis.seconds, format_bytes(axis.bytes_sent)


def _facts(document: Document, cost: Cost, with_bound: bool) -> Iterator[Fact]:
    if cost.measured:
        yield from measured_facts(cost.measured)
    seconds = cost.seconds
    if cost.predicted and seconds.predicted:
        yield Fact("Predicted", f"{format_seconds(seconds.predicted):>7}")
        for name, time in time_parts(cost.predicted):
            yield Fact(f"  {name}", f"{format_seconds(time):>7}  {format_share(time / seconds.predicted)}")
    if with_bound and seconds.bound:
        resource = "the network" if seconds.bound_by is Resource.NETWORK else seconds.bound_by
        yield Fact(
            "Lower bound",
            f"{format_seconds(seconds.bound):>7}  bound by {resource}, with all at its peak and overlapped",
        )
    for label, least, amount in _resources(document, cost):
        if with_bound and cost.chip:
            yield Fact(f"  {label}", f"{'unknown' if least is None else format_seconds(least):>7}  {amount}")
        else:
            yield Fact(label[0].upper() + label[1:], amount)
    yield from fit_facts(document, with_figure=True)


def _miss_data(miss: Miss) -> JsonObject:
    sites = [site_data(one.site) for one in miss.group]
    times = {"measured_seconds": miss.measured, "predicted_seconds": miss.predicted}
    return {**sites[0], "instructions": sites, **times, "source": miss.group[0].source}


def _instruction_data(document: Document, one: InstructionCost) -> JsonObject:
    data = {key: getattr(one, key) for key in _INSTRUCTION_KEYS}
    return data | {
        "mixes": what_is_mixed(document.index, one.site.instruction),
        "measured": one.measured and asdict(one.measured),
    }


def _data(document: Document, cost: Cost) -> JsonObject:
    seconds = cost.seconds
    totals = {key: getattr(cost, key) for key in ("by_phase", "by_scope", "by_kind", "by_operand_type")}
    totals["by_scope"] = dict(largest_first(cost.by_scope.items())) | dict(cost.by_scope)
    return {
        **{key: getattr(cost, key) for key in _TOTAL_KEYS},
        "chip": cost.chip and cost.chip.name,
        "chip_figures": cost.chip and asdict(cost.chip),
        "seconds": asdict(seconds) | {"bound": seconds.bound},
        "predicted": cost.predicted and asdict(cost.predicted),
        "utilization": cost.utilization,
        "measured": cost.measured and {key: getattr(cost.measured, key) for key in _MEASURED_KEYS},
        "bound_by": seconds.bound_by,
        "peak_memory": fit_data(document),
        "caveats": list(_notes(cost)),
        "unknown": [site_data(one.site) | {"reason": one.reason} for one in cost.unknown],
        **{key: {name: asdict(total) for name, total in groups.items()} for key, groups in totals.items()},
        "by_axes": list(map(asdict, cost.by_axes)),
        "furthest": list(map(_miss_data, misses_of(document, cost))),
        "instructions": [_instruction_data(document, one) for one in cost.instructions],
    }


def part_line(document: Document, part: Part) -> str:
    """Its totals, counted as the step's are, and so with perfect fusion if the module is not fused yet."""
    cost = document.cost
    moved = sum(item.fused_bytes for item in part.items())
    figures = [f"{format_bytes(moved)} moved"]
    if part.flops:
        figures.insert(0, f"{format_flops(part.flops)} ({format_share(part.flops / flops_of(cost))})")
    if part.measured_seconds:
        figures.insert(0, f"took {format_measured(part.measured_seconds, part.seconds)}")
    sent = f"{format_bytes(part.bytes_sent)} sent"
    if cost.per_device:
        return f"In {part.path}: {', '.join([*figures, sent] if part.bytes_sent else figures)} per device"
    line = f"In {part.path}: {', '.join(figures)} on all devices together"
    return f"{line}, and a forecast {sent} by each" if part.bytes_sent and cost.bytes_sent is not None else line


def _part_notes(cost: Cost, part: Part, own: set[Instruction]) -> Iterator[str]:
    if part.predicted_seconds:
        yield f"it takes {format_seconds(part.predicted_seconds)} of the step's predicted time"
    if sum(flops_of(one) * one.times for one in cost.instructions if one.site.instruction in own) != part.flops:
        yield "some instructions also work for other scopes. Their rows count all of that, and the total none"


def cost_report(
    document: Document, all_rows: bool = False, part: Part | None = None, with_bound: bool = False
) -> Report:
    """Returns what a step costs, or one part of it. Raises `Unsound` if the module has errors.

    Only the command asks for the lower bound, which beside the prediction is easily taken for a second total.
    """
    cost = document.cost
    caveats = list(map(sentence, _notes(cost)))
    if part:
        own = instructions_of(part)
        caveats += map(sentence, _part_notes(cost, part, own))
        lines = [part_line(document, part), *caveats, f"Whole module: {_answers(cost)[0]}"]
        return Report(lines, [instructions_table(document, cost, None, own)], answer=lines[:1], caveats=caveats)
    instructions = instructions_table(document, cost, None if all_rows else _MAX_INSTRUCTIONS)
    misses = misses_table(document, misses_of(document, cost)[: None if all_rows else _MAX_MISSES])
    return Report(
        lines=[*_answers(cost), *caveats, ""],
        answer=_answers(cost),
        caveats=caveats,
        facts=list(_facts(document, cost, with_bound)),
        hints=[] if cost.chip else [Hint.CHIP_CAN_BE_CHOSEN],
        tables=[unknown_table(cost), *totals_tables(document, cost, with_bound), instructions, misses],
        data=lambda: _data(document, cost),
    )
