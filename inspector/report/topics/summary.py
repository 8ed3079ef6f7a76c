"""What a module is, at a glance."""

from heapq import nlargest
from typing import Any

from inspector.analysis.sharding.annotations import awaits_partitioning, why_local
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import format_bytes, plural
from inspector.ir.module import Site
from inspector.ir.shape import ArrayShape, byte_size
from inspector.report.render.model import Report, Row, Table, site_data, size_cell
from inspector.report.topics.collectives import traffic_line
from inspector.report.topics.problems import problem_tally
from inspector.session.document import Document
from inspector.text.metadata import source_line

_LARGEST_SHOWN = 10
_VIEWS = ("get-tuple-element", "bitcast")


def total_devices(document: Document) -> int:
    return document.devices * document.module.topology.replicas


def peak_bytes(document: Document) -> int | None:
    try:
        return document.memory.spaces[0].peak_bytes
    except HloError:
        return None


def summary_report(document: Document) -> Report:
    module, index, traffic = document.module, document.index, document.traffic
    mesh = document.mesh or (traffic.mesh if traffic.collectives and traffic.mesh.axes else None)
    stage = (
        "partitioned" if why_local(module) else "sharded, not yet partitioned" if awaits_partitioning(module) else ""
    )
    stored = (
        Site(c, inst)
        for c in module.computations
        if c not in index.fused
        for inst in c.instructions
        if isinstance(inst.shape, ArrayShape)
        and inst.opcode not in _VIEWS
        and (inst.opcode != "parameter" or c is module.entry)
    )
    largest = nlargest(_LARGEST_SHOWN, stored, key=lambda site: max(0, site.instruction.shape.bytes))  # type: ignore[union-attr]
    opcodes, peak = sorted(index.by_opcode.items(), key=lambda pair: (-len(pair[1]), pair[0])), peak_bytes(document)
    facts = {
        "module": ", ".join(filter(None, (module.name, stage, "scheduled" * module.is_scheduled))),
        "size": (
            f"{plural(module.instruction_count, 'instruction')} in {plural(len(module.computations), 'computation')}"
        ),
        "devices": f"{total_devices(document):,}"
        + (f", mesh {mesh}" + " (recovered from the groups)" * (not document.mesh) if mesh else ""),
        "collectives": traffic_line(traffic),
        "peak memory": format_bytes(peak) + " (an estimate)" * (peak is not None),
        "problems": f"{problem_tally(document)} (profile {document.verdict.profile})",
    }

    def array_row(site: Site) -> Row:
        inst = site.instruction
        return Row(
            [
                inst.name,
                inst.opcode,
                inst.shape.plain,
                size_cell(byte_size(inst.shape)),
                str(source_line(module, inst) or ""),
            ],
            site,
        )

    def data() -> dict[str, Any]:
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

    return Report(
        [f"{label:<13}{text}" for label, text in facts.items()],
        [
            Table("", ["largest arrays", "opcode", "shape", ">bytes", "source"], list(map(array_row, largest))),
            Table(
                "", ["opcode", ">count"], [Row([opcode, len(found)], index.site(found[0])) for opcode, found in opcodes]
            ),
        ],
        data,
    )
