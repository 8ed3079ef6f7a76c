"""Whether one instruction depends on another."""

from inspector.base.errors import HloError
from inspector.index.reachability import Reachability
from inspector.ir.module import Instruction, Site
from inspector.session.document import Document
from inspector.views.report import JsonObject, Report, site_data
from inspector.views.table import COUNT, Column, Row, Table, lazily

_COLUMNS = (Column("line", COUNT), Column("instruction"), Column("opcode"), Column("shape"))


def reach_report(document: Document, source: Site, target: Site, channel_edges: bool) -> Report:
    computation = source.computation
    a, b = source.instruction, target.instruction
    if target.computation is not computation:
        raise HloError(f"reachability holds within one computation, but these are {source} and {target}")
    graph = Reachability(computation, channel_edges=channel_edges)
    path = graph.path(a, b)
    detour = graph.fusion_cycle(a, b)
    cycle = graph.cycle_through(a) or graph.cycle_through(b)
    lines = [f"Yes: {b.name} depends on {a.name}." if path else f"No: {b.name} does not depend on {a.name}."]
    if not path and graph.reachable(b, a):
        lines.append(f"But {a.name} depends on {b.name}.")
    if cycle:
        lines.append(f"{cycle[0].name} is on a cycle already.")
    if detour:
        through = next((inst.name for inst in detour if inst not in (a, b)), None)
        lines.append(f"Fusing them would create a cycle, through {through}.")
    else:
        lines.append("Fusing them would not create a cycle.")

    def row(inst: Instruction) -> Row:
        site = Site(computation, inst)
        return Row([document.module.line_of(site), inst.name, inst.opcode, inst.shape.plain], site)

    def sites(instructions: list[Instruction]) -> list[JsonObject]:
        return [site_data(Site(computation, inst)) for inst in instructions]

    return Report(
        lines=lines,
        tables=[Table(_COLUMNS, lazily(path, row), title="A shortest path")],
        data=lambda: {
            "reachable": bool(path),
            "path": sites(path),
            "fusion_creates_cycle": bool(detour),
            "fusion_cycle": sites(detour),
            "cycle": sites(cycle),
        },
    )
