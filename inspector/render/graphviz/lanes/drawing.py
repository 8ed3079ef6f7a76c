"""Lanes as DOT. Everything is placed here, since `dot` keeps neither lanes straight nor rows level."""

from itertools import pairwise
from textwrap import wrap

import graphviz

from inspector.render import palette
from inspector.render.graphviz.cards import Page, escaped, leading_to, new_graph, pen_width, small, swatch
from inspector.render.graphviz.lanes.geometry import (
    DETAIL_CHARACTER,
    HEADING_HEIGHT,
    LANE_MARGIN,
    NAME_CHARACTER,
    TEXT_MARGIN,
    Box,
    Geometry,
)
from inspector.views.graph.cards import Card
from inspector.views.lanes.cells import At, Cell, Lanes, LinkKind

_POINTS_PER_INCH = 72
_ARROW_POINTS = 9
_LANE_OPACITY = "40"  # hexadecimal
_NOTE_CHARACTERS = 110
_LINK_LOOKS = {  # colour, style and legend
    LinkKind.DATA: (palette.TRAFFIC.border, "solid", "→ data, as thick as its bytes"),
    LinkKind.HALO: (palette.COMPUTE.border, "dashed", "⇢ halo"),
    LinkKind.WAIT: (palette.ERROR.border, "solid", "→ waits for"),
}


def _points(*points: complex) -> str:
    return " ".join(f"{point.real:.1f},{-point.imag:.1f}" for point in points)


def _bounds(box: Box) -> str:
    return f"{box.left:.1f},{-box.bottom:.1f},{box.right:.1f},{-box.top:.1f}"


def _node(at: At) -> str:
    return f"d{at.device}_{at.row}"


def _cell_attributes(cell: Cell, box: Box) -> dict[str, str]:
    room = box.right - box.left - TEXT_MARGIN + 1
    lines = [f"<b>{escaped(cell.name, int(room / NAME_CHARACTER))}</b>"]
    lines += [small(line, int(room / DETAIL_CHARACTER)) for line in cell.details if line]
    rows = "".join(f'<tr><td align="left" width="{room:.0f}">{line}</td></tr>' for line in lines)
    colours = palette.TONES[cell.tone] if cell.is_reached else palette.ARRAY
    attributes = {
        "label": f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>',
        "fillcolor": colours.fill,
        "color": colours.border,
        "penwidth": str(colours.weight),
    }
    if not cell.is_reached:
        attributes |= {"style": "filled,rounded,dashed", "fontcolor": palette.EDGE, "color": palette.EDGE}
    return attributes | {
        "pos": _points(box.centre),
        "width": f"{(box.right - box.left) / _POINTS_PER_INCH:.3f}",
        "height": f"{(box.bottom - box.top) / _POINTS_PER_INCH:.3f}",
        "margin": "0",
    }


def _draw_regions(lane: graphviz.Digraph, cells: dict[At, Cell], geometry: Geometry) -> None:
    """A frame around the cells of each loop and branch."""
    members: dict[tuple[int, ...], list[At]] = {}
    for at, cell in cells.items():
        for depth in range(len(cell.regions)):
            members.setdefault(cell.regions[: depth + 1], []).append(at)
    for regions, inside in members.items():
        first, last = geometry.cell(inside[0]), geometry.cell(inside[-1])
        margin = max(2, LANE_MARGIN - 1 - 3 * len(regions))
        frame = Box(first.left - margin, first.top - margin / 2 - 1, last.right + margin, last.bottom + margin / 2 + 1)
        with lane.subgraph(name=f"cluster_region_{_node(inside[0])}_{len(regions)}") as region:
            region.attr(bb=_bounds(frame), fillcolor=palette.FRAME.fill, color=palette.FAINT)
            region.node(_node(inside[0]))


def _draw_lane(graph: graphviz.Digraph, picture: Lanes, geometry: Geometry, device: int, page: Page | None) -> None:
    cells = {at: cell for at, cell in sorted(picture.cells.items()) if at.device == device}
    box = geometry.lane(device)
    title, remark = picture.lanes[device]
    heading = f'<font point-size="14"><b>{escaped(title)}</b></font>'
    if remark:
        heading += f"<br/>{small(remark, int(geometry.cell_width / DETAIL_CHARACTER))}"
    fill = palette.device_fill(device)
    with graph.subgraph(name=f"cluster_device_{device}") as lane:
        lane.attr(label="", bb=_bounds(box), style="filled,rounded", fillcolor=fill + _LANE_OPACITY, color=fill)
        middle = complex(box.centre.real, HEADING_HEIGHT / 2 - 2)
        lane.node(f"d{device}", f"<{heading}>", pos=_points(middle), shape="plain", style="")
        for at, cell in cells.items():
            link = leading_to(Card(cell.name, details=cell.details, site=cell.site), page)
            lane.node(_node(at), **_cell_attributes(cell, geometry.cell(at)), **link)
        _draw_regions(lane, cells, geometry)
    for above, below in pairwise(cells):
        start = complex(box.centre.real, geometry.cell(above).bottom)
        end = complex(box.centre.real, geometry.cell(below).top)
        style = "solid" if cells[below].is_reached else "dotted"
        graph.edge(_node(above), _node(below), pos=_points(start, start, end, end), dir="none", style=style)


def _draw_traffic(graph: graphviz.Digraph, picture: Lanes, geometry: Geometry) -> None:
    largest = max([0, *(link.bytes for link in picture.links), *(group.bytes for group in picture.groups)])
    for group in picture.groups:
        for pair, curve in zip(pairwise(group.devices), geometry.group_curves(group)):
            ends = (_node(At(group.row, device)) for device in pair)
            width = pen_width(group.bytes, largest)
            graph.edge(*ends, pos=_points(*curve), dir="none", color=palette.TRAFFIC.border, penwidth=width)
    for link in picture.links:
        ink, style, _ = _LINK_LOOKS[link.kind]
        curve, tip = geometry.link_curve(link, _ARROW_POINTS)
        graph.edge(
            _node(link.source),
            _node(link.target),
            pos=f"e,{_points(tip, *curve)}",
            color=ink,
            style=style,
            penwidth="2.5" if link.kind is LinkKind.WAIT else pen_width(link.bytes, largest),
        )


def _legend(picture: Lanes) -> list[str]:
    used = {link.kind for link in picture.links}
    legend = [
        swatch("↓ time"),
        *(swatch(text, ink=ink) for kind, (ink, _, text) in _LINK_LOOKS.items() if kind in used),
    ]
    if picture.groups:
        legend.append(swatch("└┘ one group, as thick as its bytes", ink=palette.TRAFFIC.border))
    return legend


def draw_lanes(picture: Lanes, page: Page | None = None) -> str:
    lines = (line for note in (*picture.captions, *picture.notes) for line in wrap(note, _NOTE_CHARACTERS))
    graph = new_graph(picture.title, lines, _legend(picture), (), page, layout="nop2")
    geometry = Geometry(picture)
    for device in picture.lanes:
        _draw_lane(graph, picture, geometry, device, page)
    _draw_traffic(graph, picture, geometry)
    return str(graph.source)
