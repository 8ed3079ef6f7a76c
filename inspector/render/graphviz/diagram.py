"""A diagram as DOT: the forward pass runs down, and the backward pass back up beside it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

import graphviz

from inspector.base.formatting import format_bytes, format_share
from inspector.program.op_name import Phase
from inspector.render import palette
from inspector.render.graphviz.cards import (
    Page,
    card_style,
    cluster_style,
    escaped,
    leading_to,
    new_graph,
    pen_width,
    share_bar,
    small,
)
from inspector.render.graphviz.grids import collective_aside, table, tile_grid
from inspector.views.graph.boxes import Box, Cluster, Kind
from inspector.views.graph.captions import inputs_text
from inspector.views.graph.cards import Card, Groups, Share, Tiles
from inspector.views.graph.diagram import AxisTraffic, Diagram
from inspector.views.graph.edges import Edge, Reach, Vertex
from inspector.views.graph.folding import Folded

_HALF_ROW = 3  # boxes
_WHOLE_ROW = 5
_MAX_AXES = 6
_FEW_BOXES = 20
_EDGE_OPACITY = "b8"  # so that a cluster's label shows through a thick edge
_HALF = {"style": "invis", "label": "", "margin": "6"}
_WIDTH = 48  # characters


def _aside(card: Card, is_flat: bool) -> str:
    match card.aside:
        case Share(fraction, caption):
            return share_bar(fraction, caption, palette.TONES[card.tone], is_flat)
        case Tiles(sharding, mesh):
            return tile_grid(sharding, mesh.devices.size, mesh)
        case Groups() as groups:
            return collective_aside(groups)
    return ""


def card_node(card: Card, page: Page | None) -> dict[str, str]:
    """The attributes are those of the card's node."""
    rest, aside = page.rest(card) if page else card.rest, _aside(card, is_flat=bool(page))
    beside, below = ("", aside) if page and not isinstance(card.aside, Tiles) else (aside, "")
    colours = palette.TONES[card.tone]
    style = card_style(card.name, rest, card.details, colours=colours, aside=beside, below=below, width=_WIDTH)
    if card.is_forecast:
        style["style"] = "filled,rounded,dashed"
    return style | leading_to(card, page)


def _add_boxes(
    graph: graphviz.Digraph, ids: dict[Box, str], depth: int, diagram: Diagram, undrawn: list[Edge], page: Page | None
) -> None:
    """Adds boxes that share their first `depth` clusters. Each names the sources of its `undrawn` edges."""
    inner: dict[Cluster, dict[Box, str]] = {}
    for box, name in ids.items():
        if len(box.clusters) > depth:
            inner.setdefault(box.clusters[depth], {})[box] = name
        else:
            remark = inputs_text([edge.source for edge in undrawn if edge.target is box])
            card = diagram.cards[box]
            graph.node(name, **card_node(card._replace(details=[*card.details, remark]), page))
    for cluster, members in inner.items():
        card = diagram.cards[cluster]
        subgraph = graphviz.Digraph(f"cluster_{depth}_{next(iter(members.values()))}")
        subgraph.attr(**cluster_style(card.name, card.rest, colours=palette.TONES[card.tone]))
        _add_boxes(subgraph, members, depth + 1, diagram, undrawn, page)
        graph.subgraph(subgraph)


def _rising(model: Folded) -> set[Box]:
    """The result has the backward pass, all that follows it, and what only those read."""
    reach = Reach(model.edges)
    backward = [box for box in model.boxes if box.phase in (Phase.BACKWARD, Phase.RECOMPUTE)]
    if not any(box.phase is Phase.FORWARD for box in model.boxes):
        return set()
    later = {one for box in backward for one in (box, *reach.below(box))}
    rising = {box for box in later if box.phase is not Phase.FORWARD or not (box.clusters or box.flops)}
    unphased = (box for box in model.boxes if box.phase is None and reach.below(box))
    return rising | {
        box for box in unphased if not any(one.phase is Phase.FORWARD for one in reach.below(box) - rising)
    }


def _turn(crossing: list[Edge], model: Folded) -> Edge | None:
    """The edge is where the forward pass ends and the backward pass begins."""
    reach = Reach(model.edges)

    def merit(edge: Edge) -> tuple[bool, int, int]:
        following = reach.below(edge.target)
        before = sum(edge.source in reach.below(box) for box in model.boxes)
        return any(box.flops for box in (edge.target, *following)), before, len(following)

    return max(crossing, key=merit, default=None)


def _stacked(links: list[tuple[Box, Box]], is_crowded: bool) -> list[tuple[Box, Box]]:
    """Links are added that put each box above or below a cluster that it is not in, where it takes no more width.

    In a picture that is not crowded, arguments stay beside what reads them.
    """
    reach = Reach[Box]()
    for link in links:
        reach.add(*link)
    boxes = list(dict.fromkeys(box for link in links for box in link))
    added = []
    for cluster in dict.fromkeys(box.clusters[0] for box in boxes if box.clusters):
        members = [box for box in boxes if box.clusters[:1] == (cluster,)]
        for box in (box for box in boxes if not box.clusters and (is_crowded or box.kind is not Kind.ARGUMENTS)):
            is_below = any(box in reach.below(member) for member in members)
            for upper, lower in ((member, box) if is_below else (box, member) for member in members):
                if upper not in reach.below(lower):
                    reach.add(upper, lower)
                    added.append((upper, lower))
    return [*links, *added]


def rows_of(links: list[tuple[Vertex, Vertex]], width: int, loose: Iterable[Vertex] = ()) -> dict[Vertex, int]:
    """Each box gets a row below those that link to it, and no row has more than `width`. `loose` ones have no link."""
    above: dict[Vertex, list[Vertex]] = {box: [] for link in links for box in link}
    for upper, lower in links:
        above[lower].append(upper)
    rows: dict[Vertex, int] = {}
    filled: Counter[int] = Counter()

    def place(box: Vertex, row: int, step: int) -> None:
        while filled[row] >= width:
            row += step
        rows[box] = row
        filled[row] += 1

    for box in TopologicalSorter(above).static_order():
        if above[box]:
            place(box, 1 + max(rows.get(upper, 0) for upper in above[box]), 1)
    for box in above:
        if not above[box]:
            place(box, min(rows[lower] for upper, lower in links if upper is box) - 1, -1)
    for box in loose:
        place(box, min(rows.values(), default=0), 1)
    return rows


def _lift(graph: graphviz.Digraph, ids: dict[Box, str], down: dict[Box, int], up: dict[Box, int]) -> bool:
    """A page is read from the top, so a shorter forward pass is made to start there. The result says if it was."""
    if not down or len(set(down.values())) + 1 >= len(set(up.values())):
        return False
    first, last = (min(rows, key=rows.__getitem__) for rows in (down, up))
    graph.edge(ids[first], ids[last], minlen="0", style="invis")
    return True


def _bar(share: float) -> str:
    fill = f"{palette.TRAFFIC.border};{min(max(share, 0.01), 0.999):.3f}:{palette.PLAIN.border}"
    return f'<td width="90" height="8" fixedsize="true" bgcolor="{fill}"></td>'


def _traffic_table(traffic: Sequence[AxisTraffic]) -> str:
    total = max(1, sum(row.bytes for row in traffic))
    rows = [
        [
            f'<td align="right"><font point-size="11"><b>{escaped(row.axes)}</b></font></td>',
            f'<td align="right"><font point-size="11">{escaped(row.amount)}</font></td>',
            f'<td align="right">{small(format_share(row.bytes / total))}</td>',
            _bar(row.bytes / total),
            f'<td align="left">{small(row.kinds, 130)}</td>',
        ]
        for row in traffic[:_MAX_AXES]
    ]
    if len(traffic) > _MAX_AXES:
        rest = format_bytes(sum(row.bytes for row in traffic[_MAX_AXES:]))
        rows.append([f'<td colspan="5">{small(f"and {rest} over other axes")}</td>'])
    return f"<td>{table(rows, spacing=5)}</td>"


def _edge_style(edge: Edge, largest: int, diagram: Diagram) -> dict[str, str]:
    style = {
        "penwidth": pen_width(edge.size, largest) if diagram.shows_devices else "1.2",
        "tooltip": format_bytes(edge.size),
    }
    colour = palette.TRAFFIC.border if Kind.COLLECTIVES in (edge.source.kind, edge.target.kind) else palette.EDGE
    style["color"] = colour + _EDGE_OPACITY if diagram.shows_devices else colour
    if edge.returns and not diagram.folded.next_trip:
        style["dir"] = "both"
    return style


def _key(diagram: Diagram, has_passes: bool) -> Iterator[str]:
    if not diagram.folded.edges:
        return
    edges = "Only the main edges are drawn"
    if diagram.shows_devices:
        edges += ", each as thick as its largest array"
    if diagram.folded.next_trip:
        edges += "; a dashed one goes to the next trip or layer"
    yield f"{edges}. The forward pass runs down, and the backward pass up." if has_passes else f"{edges}."
    if diagram.traffic:
        yield "Beside an array: who holds each tile. Beside a collective: what it does, and its groups."


def draw_diagram(diagram: Diagram, page: Page | None = None) -> str:
    """The result is DOT."""
    model = diagram.folded
    rising = _rising(model)
    legend = [_traffic_table(diagram.traffic)] if diagram.traffic else []
    lines = [*diagram.lines, *_key(diagram, bool(rising))]
    if page:  # where they run on
        lines = [f"{line.removesuffix('.')}." for line in lines]
    graph = new_graph(diagram.title, lines, legend, diagram.headline, page, newrank="true")
    for number, card in enumerate(diagram.loose_cards):
        graph.node(f"c{number}", **card_node(card, page))
        if number >= _HALF_ROW:
            graph.edge(f"c{number - _HALF_ROW}", f"c{number}", style="invis")
    ids = {box: f"n{number}" for number, box in enumerate(model.boxes)}
    crossing = [edge for edge in model.edges if (edge.source in rising) != (edge.target in rising)]
    turn = _turn([edge for edge in crossing if edge.target in rising and edge.source.kind is not Kind.ARGUMENTS], model)
    undrawn = [edge for edge in crossing if edge is not turn]  # they would run across the whole picture
    largest = max((edge.size for edge in model.edges), default=0)
    width = (_HALF_ROW if rising else _WHOLE_ROW) - bool(page or diagram.shows_devices)  # whose cards are wider
    halves = []
    for is_rising in (False, True):
        half = graphviz.Digraph(f"cluster_{'up' if is_rising else 'down'}", graph_attr=_HALF)
        _add_boxes(
            half, {box: name for box, name in ids.items() if (box in rising) == is_rising}, 0, diagram, undrawn, page
        )
        graph.subgraph(half)
        edges = [edge for edge in model.edges if edge not in crossing and (edge.source in rising) == is_rising]
        links = [(edge.target, edge.source) if is_rising else (edge.source, edge.target) for edge in edges]
        rows = rows_of(_stacked(links, len(model.boxes) > _FEW_BOXES), width)
        halves.append(rows)
        for edge, (upper, lower) in zip(edges, links):
            style = {"dir": "back" if is_rising else "forward", **_edge_style(edge, largest, diagram)}
            graph.edge(ids[upper], ids[lower], minlen=str(rows[lower] - rows[upper]), **style)
    if turn:
        is_lifted = page and _lift(graph, ids, *halves)
        graph.edge(
            ids[turn.source],
            ids[turn.target],
            minlen="0",
            weight="0" if is_lifted else "4",
            **_edge_style(turn, largest, diagram),
        )
    for edge in model.next_trip:
        graph.edge(ids[edge.source], ids[edge.target], style="dashed", constraint="false")
    joined = {box for edge in model.edges if edge not in undrawn for box in (edge.source, edge.target)}
    loose = [box for box in model.boxes if box not in joined]
    for upper, lower in pairwise([turn.source, *loose] if turn else loose):  # below the forward pass there is room
        graph.edge(ids[upper], ids[lower], style="invis")
    return str(graph.source)
