"""The program of one device with only what shows its partitioning: the collectives, and the matmuls between them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from inspector.analysis.collectives.collectives import step_bytes
from inspector.analysis.outline.items import Item
from inspector.base.formatting import dot_separated, format_flops, plural
from inspector.ir.module import Site
from inspector.program.op_name import Phase
from inspector.session.document import Document
from inspector.views.graph.captions import amount, over
from inspector.views.graph.diagram import model_graph
from inspector.views.graph.flow import Wire
from inspector.views.graph.nodes import Graph, Group, Node
from inspector.views.table import group_by
from inspector.views.tiles import Tiles, resharding_of, tiles_around

_MOST_COLLECTIVES = 16
_MOST_MATMULS = 12
_LEAST_SHARE = 0.002  # of the bytes sent or of the flops
_SHARE_FOR_TILES = 0.04


class Stage(NamedTuple):
    """A collective or a matmul, which stands for its like in every layer."""

    title: str
    details: str
    sites: Sequence[Site]
    is_collective: bool
    tiles: tuple[Tiles, Tiles] | None = None  # before and after one that sends much


class DeviceFlow(NamedTuple):
    stages: Mapping[str, Stage]  # by id, in the order that they run
    wires: Sequence[Wire]
    passes: Sequence[str]  # that the program has
    shown_pass: str
    note: str


def _flops(node: Node) -> int:
    return node.item.matmul_flops if node.item else 0


def _passes(graph: Graph, phases: Mapping[Item, Phase]) -> dict[str, list[Node]]:
    """Returns the collectives and the matmuls of each pass."""
    found: dict[str, list[Node]] = {}
    name = "forward" if phases else ""
    for node in graph.nodes:
        if node.collective or node.is_matmul:
            own = node.collective.phase if node.collective else None
            phase = own if own and own is not Phase.OTHER else node.item and phases.get(node.item)
            if phase and phases:
                name = "forward" if phase is Phase.FORWARD else "backward"
            found.setdefault(name, []).append(node)
    return found


def _key(node: Node) -> Hashable:
    one = node.collective
    what = (one.opcode, one.axes) if one else (_flops(node), node.value and node.value.local_shape.plain)
    return node.parent.id, node.op.phase, node.size, what


def _scope(node: Node) -> str:
    """Returns the last two levels of the node's place in the user's model."""
    names, group = [], node.parent
    while isinstance(group, Group) and group.parent:
        if group.part and group.part.is_scope:
            names.append(group.part.name)
        group = group.parent
    return "/".join(reversed(names[:2]))


def _stage(document: Document, nodes: list[Node], all_sent: int) -> Stage:
    first, sites = nodes[0], [node.op.site for node in nodes]
    where = _scope(first)
    collectives = [node.collective for node in nodes if node.collective]
    if not collectives:
        again = "again" if first.op.phase is Phase.RECOMPUTE else ""
        shape = first.value.local_shape.plain if first.value and len(first.op.results) == 1 else ""
        return Stage(
            dot_separated(where or first.op.inst.name, again), shape or format_flops(_flops(first)), sites, False
        )
    tiles = None
    if sum(map(step_bytes, collectives)) >= _SHARE_FOR_TILES * all_sent:
        if first.op.exchange:
            tiles = tiles_around(first.op, document.forecast.mesh)
        elif resharding := resharding_of(document, [first.op.inst]):
            tiles = resharding.before, resharding.after
    title = f"{collectives[0].opcode} {over(collectives[0])}"
    return Stage(
        title,
        dot_separated(amount(collectives), where or plural(sum(one.runs.times for one in collectives), "run")),
        sites,
        True,
        tiles,
    )


def _wires(graph: Graph, groups: list[list[Node]]) -> list[Wire]:
    """Returns the dataflow between the first of each group, without the wires that a longer way implies."""
    firsts = {nodes[0]: number for number, nodes in enumerate(groups)}
    before: dict[Node, int] = {}  # a bit for each group that the node is or comes after
    ancestors: list[int] = []
    for node in graph.nodes:
        bits = 0
        for one in node.inputs:
            bits |= before[one]
        if node in firsts:
            ancestors.append(bits)
            bits |= 1 << firsts[node]
        before[node] = bits
    wires = []
    for target, bits in enumerate(ancestors):
        sources = [source for source in range(target) if bits >> source & 1]
        for source in sources:
            if not any(ancestors[other] >> source & 1 for other in sources):
                wires.append(Wire(groups[source][0].id, groups[target][0].id, groups[source][0].size))
    return wires


def device_flow(document: Document, wanted_pass: str = "") -> DeviceFlow:
    """Returns one pass, by default the first. Raises `Unsound` if the module has errors."""
    document.require_valid("The device graph")
    graph, known, forecast, _ = model_graph(document)
    passes = _passes(graph, known.phases)
    shown_pass = wanted_pass if wanted_pass in passes else next(iter(passes), "")
    nodes = passes.get(shown_pass, [])
    all_sent = sum(step_bytes(node.collective) for node in nodes if node.collective)
    all_flops = sum(_flops(node) for node in nodes if not node.collective)

    def share(node: Node) -> float:
        return step_bytes(node.collective) / (all_sent or 1) if node.collective else _flops(node) / (all_flops or 1)

    positions = {node: position for position, node in enumerate(graph.nodes)}
    alike = [sorted(group, key=positions.__getitem__) for group in group_by(nodes, _key, share)]
    large = [group for group in alike if len(alike) <= _MOST_MATMULS or sum(map(share, group)) >= _LEAST_SHARE]
    groups = [group for group in large if group[0].collective][:_MOST_COLLECTIVES]
    groups += [group for group in large if not group[0].collective][:_MOST_MATMULS]
    groups.sort(key=lambda group: positions[group[0]])
    hidden = f"{plural(len(alike) - len(groups), 'smaller one')} hidden" if len(groups) < len(alike) else ""
    return DeviceFlow(
        stages={group[0].id: _stage(document, group, all_sent) for group in groups},
        wires=_wires(graph, groups),
        passes=list(passes),
        shown_pass=shown_pass,
        note=dot_separated("one device's matmuls and collectives", "a forecast" if forecast else "", hidden),
    )
