"""The tables of a step's costliest instructions, and of those that are furthest from their prediction."""

from collections.abc import Hashable, Iterable, Sequence
from math import isclose
from typing import NamedTuple

from inspector.analysis.cost.cost import Cost, CostTotal, InstructionCost
from inspector.analysis.cost.mixed_fusions import what_is_mixed
from inspector.analysis.memory.origins import copied_argument
from inspector.analysis.timing.prediction import prediction_of
from inspector.analysis.timing.timeline import added_seconds
from inspector.base.formatting import (
    format_seconds,
)
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.table import (
    BYTES,
    COUNT,
    FLOPS,
    SECONDS,
    SHARE,
    Cell,
    Column,
    Keep,
    Row,
    Subject,
    Table,
    group_by,
    lazily,
    row_figures,
)

_MIN_SHARE = 0.01  # of the step, for a miss that gets a row
_NEAR = 0.1  # of a prediction that is no miss
_RUNS = Column("runs", COUNT, optional=1)


def flops_of(cost: Cost | CostTotal | InstructionCost) -> int:
    return cost.matmul_flops + cost.attention_flops


def does_work(one: InstructionCost) -> bool:
    return bool(one.weight or one.unknown or one.measured)


def instruction_subjects(cost: Cost, group: Sequence[InstructionCost]) -> Sequence[Subject]:
    def subject(one: InstructionCost) -> Subject:
        figures = row_figures([*_total_columns(cost), _RUNS], [*_instruction_totals(cost, [one]), _runs([one])])
        return Subject(one.instruction, figures, one.source, one.site)

    return lazily(group, subject)


def unknown_table(cost: Cost) -> Table:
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
    return one.kind, one.site.instruction.opcode, flops_of(one), one.fused_bytes, one.bound, place


def _group_name(group: list[InstructionCost]) -> str:
    return f"{group[0].instruction} +{len(group) - 1:,}" if group[1:] else group[0].instruction


def _where(document: Document, group: list[InstructionCost]) -> str:
    """Its line, scope and phase, or its shape if it has no line or scope. A copy of an argument names that."""
    first = group[0]
    inst = first.site.instruction
    start = short_source(document.index, first.source)
    if not flops_of(first) and all(copies := [copied_argument(document.index, one.site.instruction) for one in group]):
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
    flops = sum(flops_of(one) * one.times for one in group)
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


def instructions_table(document: Document, cost: Cost, most: int | None, only: set[Instruction] | None = None) -> Table:
    """Returns a row for each group of alike instructions, costliest first. Past `most` rows, the rest share one."""
    own = (one for one in cost.instructions if only is None or one.site.instruction in only)
    groups = group_by(filter(does_work, own), _group_key)
    groups.sort(
        key=lambda group: (-_took(group), -sum(one.predicted_share for one in group), -sum(one.weight for one in group))
    )
    shown = len(groups) if most is None else most
    rows = [
        Row(
            [_group_name(group), _runs(group), *_instruction_totals(cost, group), _where(document, group)],
            group[0].site,
            members=instruction_subjects(cost, group),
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
            Row(
                [name, _runs(rest), *_instruction_totals(cost, rest), ""],
                role="faint",
                members=instruction_subjects(cost, rest),
            )
        )
    columns = [Column("instruction", keep=Keep.START), _RUNS, *_total_columns(cost)]
    return Table([*columns, Column("where", keep=Keep.BOTH_ENDS)], rows, title, is_digest=True, is_main=True)


class Miss(NamedTuple):
    """What alike instructions added to a measured step, and were predicted to. A transfer adds the waits for it."""

    group: list[InstructionCost]
    measured: float
    predicted: float
    each: list[tuple[InstructionCost, float, float]]  # the same for each instruction


def misses_of(document: Document, cost: Cost) -> list[Miss]:
    """Returns the instructions that are furthest from their prediction, in seconds of the step."""
    index, step = document.index, cost.measured
    if not (cost.chip and index.measured and step and step.runs) or index.measured.device.platform == "CPU":
        return []
    measured = added_seconds(document.timeline.run)
    predicted = added_seconds(prediction_of(index, cost.chip, document.load_options.mesh).run)
    recorded = (one for one in cost.instructions if one.site.instruction in measured or one.measured)

    def miss(group: list[InstructionCost]) -> Miss:
        each = [
            (one, measured.get(one.site.instruction, 0.0), predicted.get(one.site.instruction, 0.0)) for one in group
        ]
        return Miss(group, sum(one[1] for one in each), sum(one[2] for one in each), each)

    misses = list(map(miss, group_by(recorded, _group_key)))
    misses.sort(key=lambda miss: -abs(miss.measured - miss.predicted))
    least = _MIN_SHARE * step.seconds
    return [miss for miss in misses if not isclose(miss.measured, miss.predicted, rel_tol=_NEAR, abs_tol=least)]


def misses_table(document: Document, misses: list[Miss]) -> Table:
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
