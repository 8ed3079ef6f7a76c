"""Pictures of instructions: a computation, a neighbourhood, or the paths between two."""

from collections.abc import Collection, Sequence

from inspector.analysis.graph.dependence import dependence_graph
from inspector.draw.hints import PictureHint
from inspector.draw.instructions import draw_instructions
from inspector.draw.rendering import Picture
from inspector.draw.selection import nearest, within
from inspector.ir.errors import HloError
from inspector.ir.formatting import listed, plural
from inspector.ir.module import Computation, Instruction, Site
from inspector.session.document import Document

MAX_NODES = 150


def _drawn(
    document: Document,
    computation: Computation,
    wanted: Collection[Instruction],
    *,
    seeds: Sequence[Instruction],
    seeds_name: str,
    max_nodes: int,
    title: str,
    notes: Sequence[str] = (),
    hints: Sequence[PictureHint] = (),
    focus: Collection[Instruction] = (),
) -> Picture:
    """A picture of what is wanted or, if that is too much, of the part nearest the seeds."""
    allowed = set(wanted)

    def neighbours(inst: Instruction) -> list[list[Instruction]]:
        sides = [inst.inputs] if seeds == [computation.root] else [inst.inputs, document.index.users(inst)]
        return [[other for other in side if other in allowed] for side in sides]

    shown = list(wanted)
    if len(wanted) > max_nodes:
        shown = nearest(seeds, neighbours, max_nodes)
        left_out = f"{len(wanted) - len(shown):,} of {len(wanted):,} instructions are left out"
        notes = [f"{left_out}, those farthest from {seeds_name}", *notes]
        hints = [PictureHint.ANOTHER_PART, PictureHint.MORE_NODES, *hints]
    picture = draw_instructions(
        document.index,
        computation,
        shown,
        errors={inst: f"error: {document.marks[inst][0].rule}" for inst in document.faulty},
        title=f"{document.module.name}: {title}",
        notes=notes,
        focus=focus,
    )
    return picture._replace(hints=hints)


def of_computation(document: Document, computation: Computation | None, max_nodes: int = MAX_NODES) -> Picture:
    """With none given, the entry; or if all the errors are elsewhere, the computation of the first."""
    parent = document.index.parent
    entry = document.module.entry
    invalid = sorted({*document.faulty, *document.on_cycles}, key=document.index.offset)
    holders = list(dict.fromkeys(parent[inst] for inst in invalid))
    if computation is None:
        computation = holders[0] if holders and entry not in holders else entry
    own = [inst for inst in invalid if parent[inst] is computation]
    notes = []
    if others := [holder.name for holder in holders if holder is not computation]:
        notes.append(f"there are errors in {listed(others, 4)} too")
    if own and computation is not entry:
        notes.append(f"this is where the first error is; the entry is {entry.name}")
    return _drawn(
        document,
        computation,
        computation.instructions,
        seeds=own or [computation.root],
        seeds_name="the errors" if own else "the root",
        max_nodes=max_nodes,
        title=computation.name,
        notes=notes,
        hints=[PictureHint.ANOTHER_COMPUTATION] if notes else [],
    )


def of_neighbourhood(document: Document, site: Site, depth: int, max_nodes: int = MAX_NODES) -> Picture:
    def defined_inputs(user: Instruction) -> list[Instruction]:
        return [source for source in user.inputs if source in document.index.parent]

    inst = site.instruction
    return _drawn(
        document,
        site.computation,
        within(inst, defined_inputs, depth) | within(inst, document.index.users, depth),
        seeds=[inst],
        seeds_name=inst.name,
        max_nodes=max_nodes,
        title=f"within {plural(depth, 'step')} of {inst.name}",
        focus=[inst],
    )


def of_paths(document: Document, first: Site, second: Site, max_nodes: int = MAX_NODES) -> Picture:
    if first.computation is not second.computation:
        raise HloError(f"paths stay within one computation, but these are {first} and {second}")
    graph = dependence_graph(first.computation)
    a, b = first.instruction, second.instruction
    path = graph.path_to_any(a, [b]) or graph.path_to_any(b, [a])
    return _drawn(
        document,
        first.computation,
        set(graph.downstream(path[:1])).intersection(graph.upstream(path[-1:])) | {a, b},
        seeds=[a, b, *path],
        seeds_name="a shortest path",
        max_nodes=max_nodes,
        title=f"between {a.name} and {b.name}",
        notes=[] if path else ["no path joins them, in either direction"],
        focus=[a, b],
    )
