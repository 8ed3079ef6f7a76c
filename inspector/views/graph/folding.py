"""Folds a graph into the boxes and edges of one picture, given which of its groups are open."""

from bisect import insort_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from inspector.analysis.collectives.collectives import total_of
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.parts import Part
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays
from inspector.program.op_name import Phase
from inspector.views.graph.boxes import (
    MAX_MATMUL_BOXES,
    SCALARS_BYTES,
    Box,
    Kind,
    WorkBoxes,
    argument_boxes,
    collective_boxes,
    open_argument_boxes,
    telling_operation,
    units_of,
)
from inspector.views.graph.edges import (
    Edge,
    next_trip_edges,
    pruned,
    scalar_edges,
    traced_edges,
    within_a_trip,
    without_light,
)
from inspector.views.graph.merging import Merger, chunked
from inspector.views.graph.nodes import ARGUMENTS, Graph, Node, downstream, latest, upstream
from inspector.views.graph.passes import Passes

_FEW_BOXES = 12
_LEAST_OPENED_SHARE = 0.25  # of the flops, once there are more than a few boxes
_MAX_LIGHT_BOXES = 8
_LEAST_OF_UPDATE = 0.1
_SUMS = ("all-reduce", "reduce-scatter")
_MAX_NEIGHBOURS = 6  # of a part that is opened
# Of the bytes moved, for a box with no matmul: one with a gather or the like, any other, and one of a backward pass.
_LEAST_TELLING_SHARE = 0.0001
_LEAST_SHARE = 0.005
_LEAST_MIRROR_SHARE = 0.1


class Folded(NamedTuple):
    boxes: list[Box]
    edges: list[Edge]  # without cycles
    next_trip: list[Edge]  # the main edge from the end of each loop or repeated block to its beginning


def largest_groups(graph: Graph, passes: Passes, focus: Part) -> set[str]:
    """The ids are those of the way to the focus, of the loops, and of the heaviest parts while their matmuls fit."""

    def boxes(part: Part) -> int:
        return len({passes.phases.get(item) for item in part.items() if item.matmul})

    def weight(part: Part) -> tuple[bool, int, int]:
        return part.repeats != 1, part.flops, part.bytes_accessed

    opened = {part.path for part in graph.root.walk() if focus in part.walk()}
    count = sum(map(boxes, focus.children))
    waiting = sorted(focus.children, key=weight, reverse=True)[::-1]  # of equals, the first is taken first
    while waiting:
        part = waiting.pop()
        more = sum(map(boxes, part.children)) - boxes(part)
        has_loop = any(inner.repeats != 1 and inner.flops * 10 > focus.flops for inner in part.walk())
        is_heavy = part.is_scope and part.flops >= _LEAST_OPENED_SHARE * focus.flops
        limit = MAX_MATMUL_BOXES if is_heavy else _FEW_BOXES
        fits = count + more <= (2 * MAX_MATMUL_BOXES if has_loop else limit)
        if part.children and (part.flops or not focus.flops) and fits:
            opened.add(part.path)
            count += more
            for child in part.children:
                insort_left(waiting, child, key=weight)
    return opened


def _placed(graph: Graph, work: list[Box], after: Mapping[Node, Node | None]) -> dict[Node, Box]:
    """Gives the boxes their nodes, and returns those that give a box its edges: its matmuls, or else one stretch.

    A scope without matmuls may have work on both sides of one, which would put its box on a cycle.
    """
    by_item = {item: box for box in work for item in box.items}
    box_of = {}
    largest = {box: max(item.bytes_accessed for item in box.items) for box in work if box.kind is Kind.LIGHT}
    stretch: dict[Box, Node | None] = {}
    for node in graph.nodes:
        if node.item and node.op.is_written and not node.collective and (box := by_item.get(node.item)):
            box.nodes.append(node)
            if node.is_matmul or box.kind is not Kind.MATMULS:
                box_of[node] = box
            if box in largest and 2 * node.item.bytes_accessed >= largest[box]:
                stretch.setdefault(box, after[node])
    return {node: box for node, box in box_of.items() if stretch.get(box, after[node]) is after[node]}


def _returns_its_weights(index: ModuleIndex) -> bool:
    entry = index.module.entry
    given = Counter((array.dims, array.bytes) for inst in entry.parameters for _, array in arrays(inst.shape))
    returned = given & Counter((array.dims, array.bytes) for _, array in arrays(entry.root.shape))
    return 2 * sum(size for _, size in returned.elements()) > sum(size for _, size in given.elements())


def _with_update(work: list[Box], graph: Graph, feeding: set[Node], in_a_pass: set[Item]) -> list[Box]:
    """A box is added for the work outside both passes that neither a matmul nor the sum of a gradient waits for."""
    sums = (one for one in graph.nodes if one.collective and one.collective.opcode in _SUMS)
    earlier = {node.item for node in feeding | upstream(one for one in sums if one.size > SCALARS_BYTES)}
    later = (one.item for one in graph.nodes if one.item and one.item not in earlier and one.item not in in_a_pass)
    items = dict.fromkeys(item for item in later if item.bytes_accessed and not item.collective and not item.loops)
    kept = [box for box in work if not all(item in items for item in box.items)]
    taken = {item for box in kept for item in box.items}
    update = Box(kind=Kind.UPDATE, name="weight update", items=[item for item in items if item not in taken])
    # Where parts with names of their own do the update, what is left is only bookkeeping.
    is_update = update.bytes_accessed > _LEAST_OF_UPDATE * sum(item.bytes_accessed for item in items)
    return [*kept, update] if is_update else work


def _with_loss(work: list[Box], graph: Graph, phases: Mapping[Item, Phase]) -> list[Box]:
    """A box is added for the work between the last matmul of the forward pass and a scalar, if it has none yet."""
    forward = {node for node in graph.nodes if node.is_matmul and node.item and phases.get(node.item) is Phase.FORWARD}
    later = downstream(graph.nodes, forward.__contains__) - upstream(forward)
    later &= upstream(node for node in graph.results if node.size <= SCALARS_BYTES)
    items = dict.fromkeys(node.item for node in graph.nodes if node in later and node.item)
    own = [item for item in items if phases.get(item) is Phase.FORWARD and not item.loops and not item.collective]
    taken = {item for box in work for item in box.items}
    free = [item for item in own if item.bytes_accessed and item not in taken]
    loss = Box(kind=Kind.LIGHT, name="loss", phase=Phase.FORWARD, items=free)
    least = max(_LEAST_SHARE * graph.root.bytes_accessed, sum(item.bytes_accessed for item in own) / 2)
    return [*work, loss] if loss.bytes_accessed > least else work


def _worth_drawing(index: ModuleIndex, boxes: list[Box], focus: Part) -> Iterator[Box]:
    """The lightest boxes with neither matmuls nor loops are left out. A backward pass mostly mirrors the forward."""

    def is_wanted(box: Box) -> bool:
        is_telling = any(telling_operation(index, item.inst) for item in box.items)
        is_mirror = box.phase in (Phase.BACKWARD, Phase.RECOMPUTE) and bool(focus.flops) and bool(focus.children)
        if box.name.rpartition("/")[2].startswith("_") and not is_telling and focus.children:
            return False  # one of JAX's own helpers
        least = _LEAST_TELLING_SHARE if is_telling or box.kind is Kind.STRETCH else _LEAST_SHARE
        return box.bytes_accessed >= (_LEAST_MIRROR_SHARE if is_mirror else least) * focus.bytes_accessed

    kinds = (Kind.LIGHT, Kind.STRETCH)
    light = [box for box in boxes if box.kind in kinds and not box.is_outside and is_wanted(box)]
    kept = sorted(light, key=lambda box: -box.bytes_accessed)[:_MAX_LIGHT_BOXES]
    return (box for box in boxes if box.kind not in kinds or box in kept)


def _around_focus(boxes: list[Box], edges: list[Edge]) -> tuple[list[Box], list[Edge]]:
    """The boxes inside the part that was asked for are kept, with their nearest neighbours."""
    crossing = [edge for edge in edges if edge.source.is_outside != edge.target.is_outside]
    ends = (box for edge in sorted(crossing, key=lambda edge: -edge.size) for box in edge[:2] if box.is_outside)
    neighbours = list(dict.fromkeys(ends))[:_MAX_NEIGHBOURS]
    kept = [box for box in boxes if not box.is_outside or box in neighbours]
    inner = (edge for edge in edges if not (edge.source.is_outside and edge.target.is_outside))
    return kept, [edge for edge in inner if edge.source in kept and edge.target in kept]


def _unwrap_strays(boxes: list[Box]) -> None:
    """Collectives that half of a block's repeats lack were taken for its own only by their size."""
    for box in boxes:
        if box.communicates and box.clusters:
            part = box.clusters[-1].part
            if not part.is_scope and 2 * total_of(box.collectives).executions <= part.copies:
                box.clusters = box.clusters[:-1]


def _unwrap_lone_boxes(boxes: list[Box]) -> None:
    """Light work that is alone in a loop says so itself. Outside the part that was asked for, no cluster is drawn."""
    sizes = Counter(cluster for box in boxes for cluster in box.clusters)
    for box in boxes:
        while box.clusters:
            part = box.clusters[-1].part
            is_alone = sizes[box.clusters[-1]] == 1 and part.copies == 1
            if not box.is_outside and not (is_alone and (box.kind is not Kind.MATMULS or part.repeats is None)):
                break
            box.clusters = box.clusters[:-1]
            if part.is_scope and part.name not in box.name.split("/") and not box.communicates:
                box.name = f"{part.name}/{box.name}".rstrip("/")


def fold(
    graph: Graph, passes: Passes, opened: Collection[str], focus: Part, names: Mapping[Instruction, str]
) -> Folded:
    """The result shows `focus` with the groups whose ids are `opened`. `names` are those of the arguments.

    A closed part is a box for each pass, and an open leaf a box for each matmul and each stretch between them.
    Collectives always stand outside their part's box.
    """
    index, phases, is_whole = graph.program.index, passes.phases, focus is graph.root
    units = list(units_of(graph.root, focus, opened))
    feeding = upstream(node for node in graph.nodes if node.is_matmul)
    after = latest(graph.nodes, lambda node: node.is_matmul or node.collective is not None)

    candidates = WorkBoxes(graph, focus, phases, after)
    work = chunked(list(_worth_drawing(index, [box for unit in units for box in candidates.of(unit)], focus)))
    if phases and is_whole and _returns_its_weights(index):
        known = {item for item, phase in phases.items() if phase is Phase.FORWARD or not passes.is_inferred}
        work = _with_loss(_with_update(work, graph, feeding, known), graph, phases)
    box_of = _placed(graph, work, after)

    last_matmul = latest(graph.nodes, lambda node: node.is_matmul)
    following = {node: box_of.get(end) if end else None for node, end in last_matmul.items() if node.collective}
    collectives = collective_boxes(units, phases, following)
    box_of |= {node: box for box in collectives if box.kind is Kind.COLLECTIVES for node in box.nodes}

    is_detailed = ARGUMENTS in opened
    arguments = (
        open_argument_boxes(graph, names, box_of) if is_detailed else argument_boxes(graph.arguments, names, feeding)
    )
    box_of |= {node: box for box in arguments for node in box.nodes}
    results = Box(kind=Kind.RESULTS, name="results", nodes=list(graph.results))
    for box in (*arguments, results):
        box.is_outside = not is_whole

    traced = without_light(traced_edges(graph.nodes, box_of, results))
    merger = Merger([*arguments, *work, *collectives, results], within_a_trip(traced))
    merger.merge_families()
    merger.merge_to_fit()
    edges = [*pruned(merger.edges, keeps_shortcuts=is_detailed), *scalar_edges(merger.boxes)]
    boxes, edges = _around_focus(merger.boxes, edges)
    _unwrap_strays(boxes)
    _unwrap_lone_boxes(boxes)
    return Folded(boxes, edges, next_trip_edges(traced, edges) if is_detailed else [])
