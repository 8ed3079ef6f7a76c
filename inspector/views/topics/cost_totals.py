"""The tables of a step's cost by phase, scope, kind and operand type."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.analysis.caveats import has_forecast
from inspector.analysis.cost.cost import Cost, CostTotal, InstructionCost, summed
from inspector.analysis.cost.measured import start_of
from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.cost.roofline import Resource
from inspector.analysis.timing.prediction import prediction_of
from inspector.ir.module import Instruction, Site
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.session.document import Document
from inspector.views.table import (
    BYTES,
    FLOPS,
    SECONDS,
    SHARE,
    Cell,
    Column,
    Deferred,
    Keep,
    Subject,
    Table,
    subjects_of,
    tabulate,
)
from inspector.views.topics.cost_instructions import does_work, flops_of, instruction_subjects

_MAX_SCOPES = 8
_MIN_SHARE = 0.01  # of a scope that gets a row
_MAX_SCOPE_SHARE = 0.6
_NO_SCOPE = "(no scope)"


def _share(cost: Cost, total: CostTotal) -> float:
    """Of the flops, of the bytes or of the measured time, whichever is largest."""
    of_time = total.measured_seconds / cost.measured.self_seconds if cost.measured and total.measured_seconds else 0
    return max(flops_of(total) / max(1, flops_of(cost)), total.fused_bytes / max(1, cost.fused_bytes), of_time)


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


def largest_first(totals: Iterable[tuple[str, CostTotal]]) -> list[tuple[str, CostTotal]]:
    def size(total: CostTotal) -> tuple[float, ...]:
        return (
            total.measured_seconds or 0,
            total.predicted_seconds or total.seconds or 0,
            flops_of(total),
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
    for one in filter(does_work, costs):
        start = by_instruction.get(start_of(one.site.instruction), one) if one.measured else one  # which has its wait
        instructions[name(start)].append(one)
    return [_Total(key, total, instructions[key]) for key, total in largest_first(totals)]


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
        Column("matmul flops", FLOPS): lambda one: flops_of(one.total) or "",
        Column("of flops", SHARE): lambda one: flops_of(one.total) / max(1, flops_of(cost)) or "",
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
        return instruction_subjects(cost, one.instructions)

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


def totals_tables(document: Document, cost: Cost, with_bound: bool) -> Iterator[Table]:
    """A table of one row would only repeat the total."""
    groups = {
        "phase": _totals(cost.instructions, cost.by_phase.items(), lambda one: str(one.phase or Phase.OTHER)),
        "scope": _main_scopes(cost),
        "kind": _totals(_by_kind(document, cost), cost.by_kind.items(), lambda one: one.kind),
    }
    groups = {title: totals for title, totals in groups.items() if len(totals) > 1}
    groups["operand type"] = [_Total(*pair) for pair in largest_first(cost.by_operand_type.items())]
    return (_totals_table(cost, title, totals, with_bound) for title, totals in groups.items())
