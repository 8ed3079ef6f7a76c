"""The members of a box, each with its own figures, and a collective with its cause."""

from collections.abc import Mapping, Sequence

from inspector.analysis.collectives.collectives import Collective, step_bytes
from inspector.analysis.collectives.forecast import kind_name, moved_name
from inspector.analysis.memory.argument_names import dotted
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.operations import matmul_sizes
from inspector.base.formatting import format_bytes, format_flops, format_seconds, sentence
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.ir.shape import byte_size
from inspector.program.ops import Value
from inspector.program.scopes import scopes_of
from inspector.program.sources import short_source_of
from inspector.session.document import Document
from inspector.views.table import Subject, lazily
from inspector.views.topics.collectives import cause_in


def _known(figures: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(label, str(text)) for label, text in figures.items() if text]


def line_of(index: ModuleIndex, inst: Instruction) -> str:
    """Returns its Python line, or that of the instruction that its fusion is named for. It may be empty."""
    return short_source_of(index, scopes_of(index).naming(inst))


def work_members(index: ModuleIndex, items: Sequence[Item]) -> Sequence[Subject]:
    """Returns the matmuls and then the other work, the largest first, with figures over all their runs."""

    def member(item: Item) -> Subject:
        seconds = item.measured_seconds if index.measured else item.predicted_seconds
        figures = {
            "took" if index.measured else "predicted": seconds and format_seconds(seconds),
            "flops": item.flops and format_flops(item.flops),
            "moves": item.bytes_accessed and format_bytes(item.bytes_accessed),
        }
        notes = list(filter(None, [matmul_sizes([item])]))
        return Subject(item.inst.name, _known(figures), line_of(index, item.inst), index.site(item.inst), notes=notes)

    return lazily(sorted(dict.fromkeys(items), key=lambda item: (-item.flops, -item.bytes_accessed)), member)


def array_members(index: ModuleIndex, values: Sequence[Value], names: Mapping[Instruction, str]) -> Sequence[Subject]:
    """Returns the arguments or the results, the largest first. `names` are those of the arguments."""

    def member(value: Value) -> Subject:
        inst = value.producer.inst
        figures = [("size", format_bytes(byte_size(value.shape) or 0)), ("shape", value.shape.plain)]
        return Subject(dotted(names.get(inst, "")) or inst.name, figures, target=value.producer.site)

    return lazily(sorted(values, key=lambda value: -(byte_size(value.shape) or 0)), member)


def collective_members(document: Document, collectives: Sequence[Collective]) -> Sequence[Subject]:
    """Returns the collectives, compiled or forecast, each with its cause and the line to blame."""

    def member(one: Collective) -> Subject:
        name = f"{kind_name(one)} of {moved_name(one.op)}" if one.op and one.op.exchange else one.instruction
        cause = cause_in(document, one)
        figures = {
            "sent": "unknown" if one.bytes_sent is None else format_bytes(step_bytes(one)),
            "cause": cause.kind,
            "runs": "unknown" if one.executions is None else f"{one.executions:,}",
        }
        return Subject(name, _known(figures), cause.source or one.source, one.site, notes=[sentence(cause.text)])

    return lazily(collectives, member)
