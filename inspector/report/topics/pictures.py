"""The pictures that can be asked of a document, each cut down to what can be laid out and read."""

from collections.abc import Collection, Sequence

from inspector.analysis.graph.dependence import dependence_graph
from inspector.draw.devices import draw_devices
from inspector.draw.instructions import draw_instructions
from inspector.draw.mesh import draw_mesh
from inspector.draw.rendering import Picture
from inspector.draw.selection import nearest, within
from inspector.ir.errors import HloError
from inspector.ir.formatting import listed, plural
from inspector.ir.module import Computation, Instruction, Site
from inspector.partition.partitioner import Refusal
from inspector.report.topics.devices import is_per_device
from inspector.session.document import Document

MAX_NODES = 150


def _drawn(
    document: Document,
    computation: Computation,
    wanted: Collection[Instruction],
    seeds: Sequence[Instruction],
    most: int,
    title: str,
    near: str,
    notes: Sequence[str] = (),
    focus: Collection[Instruction] = (),
) -> Picture:
    def sides(inst: Instruction) -> list[Sequence[Instruction]]:
        return [inst.inputs] if seeds == [computation.root] else [inst.inputs, document.index.users(inst)]

    shown, allowed = list(wanted), set(wanted)
    if len(wanted) > most:
        shown = nearest(seeds, lambda inst: ([i for i in side if i in allowed] for side in sides(inst)), most)
        flags = "--around NAME shows another part, and --max-nodes N more"
        notes = [
            f"{len(wanted) - len(shown):,} of {len(wanted):,} instructions"
            f" are left out, those farthest from {near}; {flags}",
            *notes,
        ]
    faults = {inst: f"error: {document.marks[inst][0].rule}" for inst in document.faulty}
    return draw_instructions(
        document.index, computation, shown, faults, f"{document.module.name}: {title}", notes, focus
    )


def of_computation(document: Document, computation: Computation | None, most: int = MAX_NODES) -> Picture:
    """With none given, the entry; or if all the faults are elsewhere, the computation of the first."""
    home, entry = document.index.parent, document.module.entry
    faulty = sorted({*document.faulty, *document.on_cycles}, key=document.index.offset)
    holders = list(dict.fromkeys(home[inst] for inst in faulty))
    computation = computation or (holders[0] if holders and entry not in holders else entry)
    own, others = (
        [inst for inst in faulty if home[inst] is computation],
        [c.name for c in holders if c is not computation],
    )
    notes = [f"there are faults in {listed(others, 4)} too; --computation NAME draws one"] * bool(others)
    notes += [f"this is where the first fault is; --computation {entry.name} draws the entry"] * (
        computation is not entry and bool(own)
    )
    return _drawn(
        document,
        computation,
        computation.instructions,
        own or [computation.root],
        most,
        computation.name,
        "the faults" if own else "the root",
        notes,
    )


def of_neighbourhood(document: Document, site: Site, depth: int, most: int = MAX_NODES) -> Picture:
    inst, home = site.instruction, document.index.parent
    wanted = within(inst, lambda one: [source for source in one.inputs if source in home], depth) | within(
        inst, document.index.users, depth
    )
    return _drawn(
        document,
        site.computation,
        wanted,
        [inst],
        most,
        f"within {plural(depth, 'step')} of {inst.name}",
        inst.name,
        focus=[inst],
    )


def of_paths(document: Document, first: Site, second: Site, most: int = MAX_NODES) -> Picture:
    if first.computation is not second.computation:
        raise HloError(f"paths stay within one computation, but these are {first} and {second}")
    graph, a, b = dependence_graph(first.computation), first.instruction, second.instruction
    path = graph.path_to_any(a, [b]) or graph.path_to_any(b, [a])
    wanted = set(graph.downstream(path[:1])).intersection(graph.upstream(path[-1:])) | {a, b}
    notes = ["no path joins them, in either direction"] * (not path)
    return _drawn(
        document,
        first.computation,
        wanted,
        [a, b, *path],
        most,
        f"between {a.name} and {b.name}",
        "a shortest path",
        notes,
        [a, b],
    )


def of_devices(document: Document, device: int | None, most: int = MAX_NODES) -> Picture:
    refusal = []
    if not is_per_device(document):
        try:
            return draw_devices(document.partitioned, device, most)
        except Refusal as error:
            if not document.traffic.collectives and not document.verdict.is_broken:
                raise HloError(f"cannot draw the devices, since the module cannot be partitioned: {error}") from None
            refusal = [f"only the collectives in the text are drawn, since the module cannot be partitioned: {error}"]
    if device is not None and device >= document.traffic.mesh.devices.size:
        raise HloError(
            f"there is no device {device}: the module has {plural(document.traffic.mesh.devices.size, 'device')}"
        )
    return draw_mesh(document.module.name, document.traffic, device, refusal)
