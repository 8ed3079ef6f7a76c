"""What a step costs, what bounds it, and which operations matter."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from math import isclose
from typing import NamedTuple

from inspector.analysis.caveats import expected_traffic, has_forecast
from inspector.analysis.collectives.collectives import total_of
from inspector.analysis.cost.cost import Cost, CostTotal, InstructionCost, summed
from inspector.analysis.cost.ideal_fusion import awaits_fusion
from inspector.analysis.cost.measured import start_of
from inspector.analysis.cost.mixed_fusions import what_is_mixed
from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.cost.roofline import Resource
from inspector.analysis.memory.origins import copied_argument
from inspector.analysis.outline.parts import Part
from inspector.analysis.timing.prediction import prediction_of
from inspector.analysis.timing.timeline import added_seconds
from inspector.base.formatting import (
    format_bytes,
    format_flops,
    format_measured,
    format_seconds,
    format_share,
    sentence,
)
from inspector.ir.module import Instruction, Site
from inspector.ir.shape import arrays
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.report import Fact, Hint, JsonObject, Report, site_data
from inspector.views.table import (
    BYTES,
    COUNT,
    FLOPS,
    SECONDS,
    SHARE,
    Cell,
    Column,
    Deferred,
    Keep,
    Row,
    Subject,
    Table,
    group_by,
    lazily,
    row_figures,
    subjects_of,
    tabulate,
)
from inspector.views.topics.fit import fit_data, fit_facts
from inspector.views.topics.measured import measured_facts, took_text
from inspector.views.topics.narrowing import instructions_of
from inspector.views.topics.step_time import predicted_text, time_parts

_MAX_SCOPES = 8
_MAX_INSTRUCTIONS = 12
_MAX_MISSES = 5
_NEAR = 0.1  # of a prediction that is no miss
_MIN_SHARE = 0.01  # of a scope or a miss that gets a row
_MAX_SCOPE_SHARE = 0.6
_NO_SCOPE = "(no scope)"
_RUNS = Column("runs", COUNT, optional=1)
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


def _flops(cost: Cost | CostTotal | InstructionCost) -> int:
    return cost.matmul_flops + cost.attention_flops


def _qualifier(cost: Cost) -> str:
    if cost.at_least and cost.at_most:
        return "about "
    if cost.at_least:
        return "at least "
    return "at most " if cost.at_most else ""


def _answer(cost: Cost) -> str:
    seconds = cost.seconds
    if cost.chip is None or not seconds.predicted:
        flops, moved = format_flops(_flops(cost)), format_bytes(cost.fused_bytes)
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


def _share(cost: Cost, total: CostTotal) -> float:
    """Of the flops, of the bytes or of the measured time, whichever is largest."""
    of_time = total.measured_seconds / cost.measured.self_seconds if cost.measured and total.measured_seconds else 0
    return max(_flops(total) / max(1, _flops(cost)), total.fused_bytes / max(1, cost.fused_bytes), of_time)


def _top_scopes(cost: Cost, paths: Iterable[str], depth: int = 1) -> Iterator[tuple[str, list[str]]]:
    """Each name with its paths.

    One that holds most of the step is split into those inside it. Alike ones are folded, as `layer_*`.
    """
    groups: dict[str, dict[str, str]] = {}
    for path in paths:
        top = "/".join(path.split("/")[:depth])
        groups.setdefault(without_numbers(top), {})[path] = top
    for tops in groups.values():
        total = summed(cost.by_scope[path] for path in tops)
        if _share(cost, total) > _MAX_SCOPE_SHARE and any(path != top for path, top in tops.items()):
            yield from _top_scopes(cost, tops, depth + 1)
        else:
            yield folded_name(tops.values()) or _NO_SCOPE, list(tops)


def _largest_first(totals: Iterable[tuple[str, CostTotal]]) -> list[tuple[str, CostTotal]]:
    def size(total: CostTotal) -> tuple[float, ...]:
        return (
            total.measured_seconds or 0,
            total.predicted_seconds or total.seconds or 0,
            _flops(total),
            total.fused_bytes,
        )

    return sorted((item for item in totals if any(size(item[1]))), key=lambda item: size(item[1]), reverse=True)


class _Total(NamedTuple):
    name: str
    total: CostTotal
    instructions: Sequence[InstructionCost] = ()  # the costliest first
    folded: Sequence["_Total"] = ()  # of the row that several share


def _totals(
    costs: Sequence[InstructionCost], totals: Iterable[tuple[str, CostTotal]], name: Callable[[InstructionCost], str]
) -> list[_Total]:
    """Returns the totals that are not nothing, largest first, each with the instructions that have its name."""
    instructions = defaultdict(list)
    by_instruction = {one.site.instruction: one for one in costs} if any(one.measured for one in costs) else {}
    for one in filter(_does_work, costs):
        start = by_instruction.get(start_of(one.site.instruction), one) if one.measured else one  # which has its wait
        instructions[name(start)].append(one)
    return [_Total(key, total, instructions[key]) for key, total in _largest_first(totals)]


def _main_scopes(cost: Cost) -> list[_Total]:
    """Nothing if no named scope matters."""
    tops = list(_top_scopes(cost, cost.by_scope))
    top_of = {path: name for name, paths in tops for path in paths}
    totals = ((name, summed(cost.by_scope[path] for path in paths)) for name, paths in tops)
    scopes = _totals(cost.instructions, totals, lambda one: top_of.get(one.scope or "", ""))
    main = [one for one in scopes if _share(cost, one.total) >= _MIN_SHARE][:_MAX_SCOPES]
    names = {one.name for one in main}
    if names <= {_NO_SCOPE}:
        return []
    if rest := [one for one in scopes if one.name not in names]:
        main.append(_Total(f"({len(rest):,} more)", summed(one.total for one in rest), folded=rest))
    return main


def _totals_table(cost: Cost, title: str, totals: Sequence[_Total], with_bound: bool) -> Table:
    cells: dict[Column, Callable[[_Total], Cell]] = {
        Column(f"by {title}", keep=Keep.END): lambda one: one.name,
        Column("matmul flops", FLOPS): lambda one: _flops(one.total) or "",
        Column("of flops", SHARE): lambda one: _flops(one.total) / max(1, _flops(cost)) or "",
    }
    if title == "operand type":
        cells[Column("least time", SECONDS)] = lambda one: one.total.seconds if with_bound and cost.chip else ""
    else:
        cells |= {
            Column("predicted", SECONDS): lambda one: one.total.predicted_seconds or "",
            Column("took", SECONDS): lambda one: one.total.measured_seconds or "",
            Column("bytes moved", BYTES): lambda one: one.total.fused_bytes,
            Column("of bytes", SHARE, optional=1): lambda one: one.total.fused_bytes / max(1, cost.fused_bytes),
        }

    def site(one: _Total) -> Site | None:
        return next((first.site for total in (one, *one.folded) for first in total.instructions), None)

    def members(one: _Total) -> Sequence[Subject]:
        if one.folded:
            return Deferred(lambda: subjects_of(_totals_table(cost, title, one.folded, with_bound)))
        return _members(cost, one.instructions)

    return tabulate(totals, cells, site, members=members)._replace(is_main=title == "scope")


def _by_kind(document: Document, cost: Cost) -> Sequence[InstructionCost]:
    """Returns the instructions, with the time of the collectives that a forecast adds for each set apart."""
    if not (cost.chip and has_forecast(document.index)):
        return cost.instructions
    waits = defaultdict[Instruction, float](float)
    for op, seconds in prediction_of(document.index, cost.chip, document.load_options.mesh).shares.items():
        if op.exchange and seconds:
            waits[owner_of(op)[0]] += seconds
    apart = []
    for one in cost.instructions:
        if wait := waits.get(one.site.instruction):
            apart.append(replace(one, kind="collective", predicted_share=wait, bound=Resource.NETWORK))
            one = replace(one, predicted_share=one.predicted_share - wait)
        if not wait or one.predicted_share:
            apart.append(one)
    return sorted(apart, key=lambda one: -one.predicted_share)


def _totals_tables(document: Document, cost: Cost, with_bound: bool) -> Iterator[Table]:
    """A table of one row would only repeat the total."""
    groups = {
        "phase": _totals(cost.instructions, cost.by_phase.items(), lambda one: str(one.phase or Phase.OTHER)),
        "scope": _main_scopes(cost),
        "kind": _totals(_by_kind(document, cost), cost.by_kind.items(), lambda one: one.kind),
    }
    groups = {title: totals for title, totals in groups.items() if len(totals) > 1}
    groups["operand type"] = [_Total(*pair) for pair in _largest_first(cost.by_operand_type.items())]
    return (_totals_table(cost, title, totals, with_bound) for title, totals in groups.items())


def _does_work(one: InstructionCost) -> bool:
    return bool(one.weight or one.unknown or one.measured)


def _members(cost: Cost, group: Sequence[InstructionCost]) -> Sequence[Subject]:
    def subject(one: InstructionCost) -> Subject:
        figures = row_figures([*_total_columns(cost), _RUNS], [*_instruction_totals(cost, [one]), _runs([one])])
        return Subject(one.instruction, figures, one.source, one.site)

    return lazily(group, subject)


def _unknown_table(cost: Cost) -> Table:
    groups = group_by(cost.unknown, lambda unknown: unknown.reason, lambda unknown: 1)
    rows = [
        Row(
            [group[0].instruction, len(group), group[0].reason],
            group[0].site,
            "warning",
            members=lazily(group, lambda one: Subject(one.instruction, target=one.site)),
        )
        for group in groups
    ]
    return Table([Column("not counted"), Column("alike", COUNT), Column("why")], rows)


def _took(group: Iterable[InstructionCost]) -> float:
    return sum(one.measured_seconds for one in group)


def _roofline_share(group: Iterable[InstructionCost]) -> Cell:
    """A start's self time says nothing of its transfer."""
    bound = took = 0.0
    for one in group:
        if one.measured and one.comparable_bound and not one.measured.transfer_seconds:
            bound += one.comparable_bound * one.times
            took += one.measured.seconds * one.times
    return bound / took if took else ""


def _group_key(one: InstructionCost) -> Hashable:
    """Returns what is equal for instructions that do the same work for the same line, in alike scopes."""
    place = one.source, without_numbers(one.scope or ""), one.phase
    return one.kind, one.site.instruction.opcode, _flops(one), one.fused_bytes, one.bound, place


def _group_name(group: list[InstructionCost]) -> str:
    return f"{group[0].instruction} +{len(group) - 1:,}" if group[1:] else group[0].instruction


def _where(document: Document, group: list[InstructionCost]) -> str:
    """Its line, scope and phase, or its shape if it has no line or scope. A copy of an argument names that."""
    first = group[0]
    inst = first.site.instruction
    start = short_source(document.index, first.source)
    if not _flops(first) and all(copies := [copied_argument(document.index, one.site.instruction) for one in group]):
        return " ".join(filter(None, (start, folded_name(copies))))
    if not start and not first.scope:
        start = next((array.plain for _, array in arrays(inst.shape)), "")
    end = "" if first.phase in (None, Phase.OTHER) else str(first.phase)
    if what_is_mixed(document.index, inst):
        end = f"{end} +".lstrip()
    scope = folded_name([one.scope or "" for one in group])
    return " ".join(filter(None, (start, scope, end)))


def _total_columns(cost: Cost) -> list[Column]:
    took = [Column("took", SECONDS)] if cost.measured else []
    if not cost.chip:
        return [*took, Column("flops", FLOPS), Column("bytes", BYTES)]
    return [*took, Column("of roofline", SHARE) if took else Column("predicted", SECONDS), Column("bound")]


def _instruction_totals(cost: Cost, group: list[InstructionCost]) -> list[Cell]:
    if cost.measured and cost.chip:
        return [_took(group) or "", _roofline_share(group), _common_bound(group)]
    if cost.chip:
        return [sum(one.predicted_share for one in group), _common_bound(group)]
    flops = sum(_flops(one) * one.times for one in group)
    is_unknown = any(one.unknown for one in group)
    cells: list[Cell] = [flops or (None if is_unknown else ""), sum(one.fused_bytes * one.times for one in group)]
    return [_took(group) or "", *cells] if cost.measured else cells


def _common_bound(group: list[InstructionCost]) -> str:
    working = (one for one in group if one.weight or one.unknown)
    bounds = {"unknown" if one.unknown else one.bound or "unknown" for one in working}
    return bounds.pop() if len(bounds) == 1 else ""


def _runs(group: list[InstructionCost]) -> Cell:
    runs = sum(one.times for one in group)
    if any(one.executions is None for one in group):
        return f"≥{runs:,}"
    return f"≤{runs:,}" if any(one.conditional for one in group) else runs


def _instructions_table(
    document: Document, cost: Cost, most: int | None, only: set[Instruction] | None = None
) -> Table:
    """Returns a row for each group of alike instructions, costliest first. Past `most` rows, the rest share one."""
    own = (one for one in cost.instructions if only is None or one.site.instruction in only)
    groups = group_by(filter(_does_work, own), _group_key)
    groups.sort(
        key=lambda group: (-_took(group), -sum(one.predicted_share for one in group), -sum(one.weight for one in group))
    )
    shown = len(groups) if most is None else most
    rows = [
        Row(
            [_group_name(group), _runs(group), *_instruction_totals(cost, group), _where(document, group)],
            group[0].site,
            members=_members(cost, group),
            source=group[0].source,
        )
        for group in groups[:shown]
    ]
    title = "Costliest instructions, alike ones together"
    if any(str(row.cells[-1]).endswith("+") for row in rows):
        title += " (+ marks a fusion that mixes scopes or phases)"
    if rest := [one for group in groups[shown:] for one in group]:
        name = f"({len(groups) - shown:,} more)"
        rows.append(
            Row([name, _runs(rest), *_instruction_totals(cost, rest), ""], role="faint", members=_members(cost, rest))
        )
    columns = [Column("instruction", keep=Keep.START), _RUNS, *_total_columns(cost)]
    return Table([*columns, Column("where", keep=Keep.BOTH_ENDS)], rows, title, is_digest=True, is_main=True)


class _Miss(NamedTuple):
    """What alike instructions added to a measured step, and were predicted to. A transfer adds the waits for it."""

    group: list[InstructionCost]
    measured: float
    predicted: float
    each: list[tuple[InstructionCost, float, float]]  # the same for each instruction


def _misses(document: Document, cost: Cost) -> list[_Miss]:
    """Returns the instructions that are furthest from their prediction, in seconds of the step."""
    index, step = document.index, cost.measured
    if not (cost.chip and index.measured and step and step.runs) or index.measured.device.platform == "CPU":
        return []
    measured = added_seconds(document.timeline.run)
    predicted = added_seconds(prediction_of(index, cost.chip, document.load_options.mesh).run)
    recorded = (one for one in cost.instructions if one.site.instruction in measured or one.measured)

    def miss(group: list[InstructionCost]) -> _Miss:
        each = [
            (one, measured.get(one.site.instruction, 0.0), predicted.get(one.site.instruction, 0.0)) for one in group
        ]
        return _Miss(group, sum(one[1] for one in each), sum(one[2] for one in each), each)

    misses = list(map(miss, group_by(recorded, _group_key)))
    misses.sort(key=lambda miss: -abs(miss.measured - miss.predicted))
    least = _MIN_SHARE * step.seconds
    return [miss for miss in misses if not isclose(miss.measured, miss.predicted, rel_tol=_NEAR, abs_tol=least)]


def _misses_table(document: Document, misses: list[_Miss]) -> Table:
    def member(times: tuple[InstructionCost, float, float]) -> Subject:
        one, *seconds = times
        return Subject(one.instruction, row_figures(columns[1:], seconds), one.source, one.site)

    rows = []
    for group, measured, predicted, each in misses:
        difference = f"{'+' if measured > predicted else '-'}{format_seconds(abs(measured - predicted))}"
        cells: list[Cell] = [_group_name(group), measured, predicted, difference, _where(document, group)]
        rows.append(Row(cells, group[0].site, members=lazily(each, member), source=group[0].source))
    columns = [
        Column("instruction", keep=Keep.START),
        *(Column(title, SECONDS) for title in ("took", "predicted", "difference")),
        Column("where", keep=Keep.BOTH_ENDS),
    ]
    return Table(columns, rows, "Furthest from their prediction, alike ones together", is_digest=True)


def _miss_data(miss: _Miss) -> JsonObject:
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
    totals["by_scope"] = dict(_largest_first(cost.by_scope.items())) | dict(cost.by_scope)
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
        "furthest": list(map(_miss_data, _misses(document, cost))),
        "instructions": [_instruction_data(document, one) for one in cost.instructions],
    }


def part_line(document: Document, part: Part) -> str:
    """Its totals, counted as the step's are, and so with perfect fusion if the module is not fused yet."""
    cost = document.cost
    moved = sum(item.fused_bytes for item in part.items())
    figures = [f"{format_bytes(moved)} moved"]
    if part.flops:
        figures.insert(0, f"{format_flops(part.flops)} ({format_share(part.flops / _flops(cost))})")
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
    if sum(_flops(one) * one.times for one in cost.instructions if one.site.instruction in own) != part.flops:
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
        return Report(lines, [_instructions_table(document, cost, None, own)], answer=lines[:1], caveats=caveats)
    instructions = _instructions_table(document, cost, None if all_rows else _MAX_INSTRUCTIONS)
    misses = _misses_table(document, _misses(document, cost)[: None if all_rows else _MAX_MISSES])
    return Report(
        lines=[*_answers(cost), *caveats, ""],
        answer=_answers(cost),
        caveats=caveats,
        facts=list(_facts(document, cost, with_bound)),
        hints=[] if cost.chip else [Hint.CHIP_CAN_BE_CHOSEN],
        tables=[_unknown_table(cost), *_totals_tables(document, cost, with_bound), instructions, misses],
        data=lambda: _data(document, cost),
    )
