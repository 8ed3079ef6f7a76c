"""The model graph: the forward pass runs down, and the backward pass back up beside it."""

from collections.abc import Sequence
from itertools import pairwise

import graphviz

from inspector.analysis.model.op_name import Phase
from inspector.analysis.outline.model_graph.boxes import Box, Cluster, Kind
from inspector.analysis.outline.model_graph.edges import Edge, Reach
from inspector.analysis.outline.model_graph.graph import ModelGraph
from inspector.draw import palette
from inspector.draw.cards import cluster_style, pen_width
from inspector.draw.model_cards import Setting, box_card
from inspector.draw.rendering import new_graph
from inspector.ir.formatting import format_share

_CLUSTER_TONES = {Phase.FORWARD: palette.FORWARD_CLUSTER, Phase.BACKWARD: palette.BACKWARD_CLUSTER}


def _cluster_style(cluster: Cluster, boxes: Sequence[Box], setting: Setting) -> dict[str, str]:
    part, phase = cluster
    name = part.name
    if not part.is_scope:
        name = "block" if name.startswith("block") else "loop"
    rest = [phase.value] if phase else []
    if flops := sum(box.flops for box in boxes):
        rest.append(f"{format_share(flops / setting.root.flops)} of flops")
    title = f"{name} ×{'?' if part.repeats is None else f'{part.repeats:,}'}"
    tone = _CLUSTER_TONES[phase] if phase else palette.PLAIN_CLUSTER
    return cluster_style(title, " · ".join(rest), tone=tone)


def _add_boxes(graph: graphviz.Digraph, ids: dict[Box, str], depth: int, setting: Setting, undrawn: list[Edge]) -> None:
    """For boxes that share their first `depth` clusters. Each names the sources of its `undrawn` edges."""
    inner: dict[Cluster, dict[Box, str]] = {}
    for box, name in ids.items():
        if len(box.clusters) > depth and not box.is_outside:
            inner.setdefault(box.clusters[depth], {})[box] = name
        else:
            graph.node(name, **box_card(box, setting, [edge.source for edge in undrawn if edge.target is box]))
    for cluster, members in inner.items():
        if not cluster.phase and all(box.kind is Kind.COLLECTIVES for box in members) and cluster.part.flops:
            _add_boxes(graph, members, depth + 1, setting, undrawn)  # they were hoisted out of it
            continue
        subgraph = graphviz.Digraph(f"cluster_{depth}_{next(iter(members.values()))}")
        subgraph.attr(**_cluster_style(cluster, list(members), setting))
        _add_boxes(subgraph, members, depth + 1, setting, undrawn)
        graph.subgraph(subgraph)


def _rising(model: ModelGraph) -> set[Box]:
    """The backward pass, all that follows it, and what only those read."""
    reach = Reach(model.edges)
    backward = [box for box in model.boxes if box.phase in (Phase.BACKWARD, Phase.RECOMPUTE)]
    if not any(box.phase is Phase.FORWARD for box in model.boxes):
        return set()
    rising = {later for box in backward for later in (box, *reach.below(box)) if later.phase is not Phase.FORWARD}
    unphased = (box for box in model.boxes if box.phase is None and reach.below(box))
    return rising | {box for box in unphased if not any(later.phase is Phase.FORWARD for later in reach.below(box))}


def _turn(crossing: list[Edge], model: ModelGraph) -> Edge | None:
    """Where the forward pass ends and the backward pass begins."""
    reach = Reach(model.edges)
    before = {edge.source: sum(edge.source in reach.below(box) for box in model.boxes) for edge in crossing}
    return max(crossing, key=lambda edge: (before[edge.source], len(reach.below(edge.target))), default=None)


def draw_model(model: ModelGraph, setting: Setting, title: str, notes: Sequence[str]) -> str:
    """In DOT."""
    rising = _rising(model)
    key = "Only the main edges are drawn"
    if setting.mesh:
        key += ", each as thick as its largest array"
    if rising:
        key += ". The forward pass runs down, and the backward pass up"
    graph = new_graph(title, [*notes, f"{key}."], [], newrank="true", ranksep="0.3", nodesep="0.3")
    ids = {box: f"n{number}" for number, box in enumerate(model.boxes)}
    crossing = [edge for edge in model.edges if (edge.source in rising) != (edge.target in rising)]
    turn = _turn([edge for edge in crossing if edge.target in rising], model)
    undrawn = [edge for edge in crossing if edge is not turn]  # they would cut across the whole picture
    _add_boxes(graph, ids, 0, setting, undrawn)
    drawn = [edge for edge in model.edges if edge not in undrawn]
    largest = max((edge.size for edge in model.edges), default=0)
    for edge in drawn:
        tail, head = ids[edge.source], ids[edge.target]
        style = {"penwidth": pen_width(edge.size, largest) if setting.mesh else "1.2"}
        if Kind.COLLECTIVES in (edge.source.kind, edge.target.kind):
            style["color"] = palette.TRAFFIC.border
        if edge is turn:
            style |= {"minlen": "0", "weight": "4"}
        elif edge.source in rising:
            tail, head = head, tail
            style["dir"] = "back"
        if edge.returns:
            style["dir"] = "both"
        graph.edge(tail, head, **style)
    joined = {box for edge in drawn for box in (edge.source, edge.target)}
    if turn:  # below the forward pass there is room for those with no edge
        for upper, lower in pairwise([turn.source, *(box for box in model.boxes if box not in joined)]):
            graph.edge(ids[upper], ids[lower], style="invis")
    return str(graph.source)
