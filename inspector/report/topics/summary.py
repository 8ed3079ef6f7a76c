"""What a module is, at a glance."""

from heapq import nlargest

from inspector.analysis.communication.collectives import total_of
from inspector.analysis.sharding.annotations import awaits_partitioning, why_local
from inspector.ir.devices import Mesh
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import format_bytes, plural
from inspector.ir.module import Site
from inspector.ir.shape import ArrayShape, byte_size
from inspector.report.render.columns import BYTES, COUNT, Column
from inspector.report.render.model import (
    Fact,
    JsonObject,
    Report,
    Row,
    Table,
    site_data,
)
from inspector.report.topics.collectives import sent_text
from inspector.report.topics.problems import problem_tally
from inspector.session.document import Document
from inspector.text.metadata import source_line

_LARGEST_SHOWN = 10
_VIEWS = ("get-tuple-element", "bitcast")
_ARRAY_COLUMNS = (Column("largest arrays"), Column("opcode"), Column("shape"), Column("bytes", BYTES), Column("source"))


def total_devices(document: Document) -> int:
    return document.devices * document.module.topology.replicas


def peak_bytes(document: Document) -> int | None:
    try:
        return document.memory.spaces[0].peak_bytes
    except HloError:
        return None


def _largest_arrays(document: Document) -> list[Site]:
    module = document.module
    stored = (
        Site(computation, inst)
        for computation in module.computations
        if computation not in document.index.fused
        for inst in computation.instructions
        if isinstance(inst.shape, ArrayShape)
        and inst.opcode not in _VIEWS
        and (inst.opcode != "parameter" or computation is module.entry)
    )
    return nlargest(_LARGEST_SHOWN, stored, key=lambda site: byte_size(site.instruction.shape) or 0)


def _facts(document: Document, mesh: Mesh | None, peak: int | None) -> list[Fact]:
    module = document.module
    about = [module.name]
    if why_local(module):
        about.append("partitioned")
    elif awaits_partitioning(module):
        about.append("sharded, not yet partitioned")
    if module.is_scheduled:
        about.append("scheduled")
    devices = f"{total_devices(document):,}"
    if mesh:
        devices += f", mesh {mesh}"
        if not document.mesh:
            devices += " (recovered from the groups)"
    size = f"{plural(module.instruction_count, 'instruction')} in {plural(len(module.computations), 'computation')}"
    collectives = document.traffic.collectives
    return [
        Fact("module", ", ".join(filter(None, about))),
        Fact("size", size),
        Fact("devices", devices),
        Fact("collectives", f"{len(collectives):,}; {sent_text(total_of(collectives))}"),
        Fact("peak memory", "unknown" if peak is None else f"{format_bytes(peak)} (an estimate)"),
        Fact("problems", f"{problem_tally(document)} (profile {document.verdict.profile})"),
    ]


def summary_report(document: Document) -> Report:
    module = document.module
    traffic = document.traffic
    mesh = document.mesh
    if not mesh and traffic.collectives and traffic.mesh.axes:
        mesh = traffic.mesh
    largest = _largest_arrays(document)
    opcodes = sorted(document.index.by_opcode.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    peak = peak_bytes(document)

    def array_row(site: Site) -> Row:
        inst = site.instruction
        source = str(source_line(module, inst) or "")
        return Row([inst.name, inst.opcode, inst.shape.plain, byte_size(inst.shape), source], site)

    def data() -> JsonObject:
        return {
            "module": module.name,
            "profile": document.verdict.profile,
            "instructions": module.instruction_count,
            "computations": len(module.computations),
            "devices": total_devices(document),
            "mesh": mesh and {axis.name: axis.size for axis in mesh.axes},
            "scheduled": module.is_scheduled,
            "partitioned": bool(why_local(module)),
            "collectives": len(traffic.collectives),
            "peak_bytes": peak,
            "problems": {severity: document.verdict.count(severity) for severity in Severity},
            "opcodes": {opcode: len(found) for opcode, found in opcodes},
            "largest": [
                site_data(site) | {"shape": site.instruction.shape.plain, "bytes": byte_size(site.instruction.shape)}
                for site in largest
            ],
        }

    opcode_rows = [Row([opcode, len(found)], document.index.site(found[0])) for opcode, found in opcodes]
    return Report(
        facts=_facts(document, mesh, peak),
        tables=[
            Table(_ARRAY_COLUMNS, list(map(array_row, largest))),
            Table([Column("opcode"), Column("count", COUNT)], opcode_rows),
        ],
        data=data,
    )
