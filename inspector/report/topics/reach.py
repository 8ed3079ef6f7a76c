"""Whether one instruction depends on another."""

from inspector.analysis.graph.reachability import Reachability
from inspector.ir.errors import HloError
from inspector.ir.module import Instruction, Site
from inspector.report.render.model import Report, Row, Table, lazily, site_data
from inspector.session.document import Document


def reach_report(document: Document, source: Site, target: Site, channel_edges: bool) -> Report:
    computation, a, b = source.computation, source.instruction, target.instruction
    if target.computation is not computation:
        raise HloError(f"reachability holds within one computation, but these are {source} and {target}")
    graph = Reachability(computation, channel_edges=channel_edges)
    path, detour, cycle = graph.path(a, b), graph.fusion_cycle(a, b), graph.cycle_through(a) or graph.cycle_through(b)
    lines = [f"Yes: {b.name} depends on {a.name}." if path else f"No: {b.name} does not depend on {a.name}."]
    lines += [f"But {a.name} depends on {b.name}."] * (not path and graph.reachable(b, a))
    lines += [f"{cycle[0].name} is on a cycle already."] if cycle else []
    through = next((inst.name for inst in detour if inst not in (a, b)), None)
    lines += [
        f"Fusing them would create a cycle, through {through}." if detour else "Fusing them would not create a cycle."
    ]

    def row(inst: Instruction) -> Row:
        return Row(
            [document.module.line_of(Site(computation, inst)), inst.name, inst.opcode, inst.shape.plain],
            Site(computation, inst),
        )

    def sites(instructions: list[Instruction]) -> list[dict[str, object]]:
        return [site_data(Site(computation, inst)) for inst in instructions]

    return Report(
        lines,
        [Table("A shortest path", [">line", "instruction", "opcode", "shape"], lazily(path, row))],
        lambda: {
            "reachable": bool(path),
            "path": sites(path),
            "fusion_creates_cycle": bool(detour),
            "fusion_cycle": sites(detour),
            "cycle": sites(cycle),
        },
    )
