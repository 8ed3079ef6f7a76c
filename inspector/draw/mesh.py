"""A partitioned module: its mesh once for each kind of traffic, with the groups or pairs drawn on it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod, sqrt

import graphviz

from inspector.analysis.communication.collective_axes import Route
from inspector.analysis.communication.collectives import Collective, Traffic, total_of
from inspector.draw.hints import PictureHint
from inspector.draw.palette import FAINT
from inspector.draw.rendering import PALETTE, Picture, label, new_graph, swatch
from inspector.ir.devices import Mesh
from inspector.ir.formatting import format_bytes, plural
from inspector.ir.shape import ceil_div

_MAX_PANELS = 9
_PANELS_ACROSS = 3
_MAX_ALONG = 8
_PITCH = 58  # points between devices
_GROUP_INK = "#3b6ea5"
_PAIR_INK = "#c2570c"


def _grid(mesh: Mesh) -> tuple[int, int, str]:
    """Rows, columns, and what they stand for."""
    sizes = [axis.size for axis in mesh.axes]
    names = [axis.name for axis in mesh.axes]
    count = mesh.devices.size
    if len(sizes) < 2:
        columns = count if count <= _MAX_ALONG else 1 << (count.bit_length() // 2)
        return ceil_div(count, columns), columns, f"{''.join(names) or 'one device'}, row by row"
    split = min(range(1, len(sizes)), key=lambda at: max(2 * prod(sizes[:at]), prod(sizes[at:])))
    return (
        prod(sizes[:split]),
        prod(sizes[split:]),
        f"rows: {', '.join(names[:split])}; columns: {', '.join(names[split:])}",
    )


def _kept(count: int, centre: int) -> list[int | None]:
    """The rows or columns that are drawn. None stands for a run of others."""
    if count <= _MAX_ALONG:
        return list(range(count))
    first = max(0, min(centre - 2, count - 5))
    kept: list[int | None] = [0]
    for earlier, later in pairwise(sorted({0, *range(first, first + 5), count - 1})):
        kept += [later] if later == earlier + 1 else [None, later]
    return kept


def _kind_of(collective: Collective) -> object:
    """Those of one kind share a panel. Sends all do, since each may have pairs of its own."""
    if collective.opcode == "send":
        return "send"
    if collective.axes and collective.route.pairs is None:
        return collective.opcode, collective.axes
    return collective.opcode, id(collective.route)


def _route_of(members: list[Collective]) -> Route:
    if members[0].opcode != "send":
        return members[0].route
    return Route((), sorted({pair for collective in members for pair in collective.route.pairs or ()}), ())


def _caption(members: list[Collective]) -> str:
    route = _route_of(members)
    total = total_of(members)
    over = ""
    if route.axes is None:
        over = "in irregular groups"
    elif route.axes:
        over = f"over {', '.join(route.axes)}"
    shape = (
        plural(len(route.pairs), "pair")
        if route.pairs is not None
        else f"{plural(len(route.groups), 'group')} of {route.group_size}"
    )
    sent = f"{total.bound}{format_bytes(total.bytes_sent)} sent per device"
    return label(f"{members[0].opcode} {over}".strip(), f"{shape}, {plural(total.executions, 'time')}", sent)


def _panel(
    graph: graphviz.Digraph,
    name: str,
    members: list[Collective],
    cells: Mapping[int, tuple[float, float]],
    weight: float,
    focus: int | None,
) -> None:
    route = _route_of(members)
    groups = [
        group for group in route.groups if (focus is None or focus in group) and not cells.keys().isdisjoint(group)
    ]
    fills = {device: PALETTE[number % len(PALETTE)] for number, group in enumerate(groups) for device in group}
    for device, (x, y) in cells.items():
        outline = {"penwidth": "2.5", "color": "black"} if device == focus else {}
        graph.node(
            f"{name}_{device}",
            str(device),
            pos=f"{x},{y}",
            fillcolor=fills.get(device, "white"),
            width="0.46",
            height="0.34",
            fixedsize="true",
            fontsize="10",
            **outline,
        )
    if route.pairs is not None:
        links = [pair for pair in route.pairs if focus in (None, *pair)]
        style = {"color": _PAIR_INK, "arrowsize": "0.5"}
    else:
        links = [pair for group in groups for pair in pairwise(group)]
        style = {"color": _GROUP_INK, "dir": "none"}
    for source, target in links:
        if source in cells and target in cells and source != target:
            graph.edge(f"{name}_{source}", f"{name}_{target}", penwidth=f"{0.7 + 3.3 * weight:.1f}", **style)


def draw_mesh(name: str, traffic: Traffic, focus: int | None, caveats: Sequence[str] = ()) -> Picture:
    mesh = traffic.mesh
    kinds: dict[object, list[Collective]] = {}
    for collective in traffic.collectives:
        kinds.setdefault(_kind_of(collective), []).append(collective)
    panels: Sequence[list[Collective]] = sorted(kinds.values(), key=lambda members: -total_of(members).bytes_sent)
    height, width, meaning = _grid(mesh)
    ids = mesh.devices.ids()
    centre = divmod(ids.index(focus or 0), width)
    rows, columns = _kept(height, centre[0]), _kept(width, centre[1])
    notes = []
    hints = []
    if None in (*rows, *columns):
        notes.append(f"… stands for those of the {len(ids):,} devices that are folded away")
        hints.append(PictureHint.ANOTHER_DEVICE)
    if len(panels) > _MAX_PANELS:
        notes.append(f"{len(panels) - _MAX_PANELS:,} lighter kinds of traffic are left out")
        hints.append(PictureHint.ALL_COLLECTIVES)
    notes += caveats
    if not panels and not caveats:
        notes.append("the module has no collective, so its devices exchange nothing")
    legend = [
        swatch("one colour: one group", PALETTE[0]),
        swatch("— a group", ink=_GROUP_INK),
        swatch("→ a pair", ink=_PAIR_INK),
        swatch("thicker: more bytes"),
    ]
    title = f"{name}: {plural(len(ids), 'device')}"
    if mesh.axes:
        title += f", mesh {mesh}"
    if focus is not None:
        title += f", seen from device {focus}"
    graph = new_graph(title, [meaning, *notes], legend, layout="nop", splines="true")
    heaviest = max([1, *(total_of(members).bytes_sent for members in panels)])
    for number, members in enumerate(panels[:_MAX_PANELS]):
        down, across = divmod(number, _PANELS_ACROSS)
        left = across * max(250, (len(columns) + 0.8) * _PITCH)
        top = -down * (len(rows) * _PITCH + 75)
        cells = {}
        graph.node(
            f"caption{number}",
            _caption(members),
            pos=f"{left + (len(columns) - 1) * _PITCH / 2},{top + 48}",
            shape="plain",
            style="",
        )
        for y, row in enumerate(rows):
            for x, column in enumerate(columns):
                place = left + x * _PITCH, top - y * _PITCH
                if row is None or column is None:
                    graph.node(
                        f"gap{number}_{y}_{x}",
                        "…",
                        pos="{},{}".format(*place),
                        shape="plain",
                        style="",
                        fontcolor=FAINT,
                    )
                elif row * width + column < len(ids):
                    cells[ids[row * width + column]] = place
        _panel(graph, f"p{number}", members, cells, sqrt(total_of(members).bytes_sent / heaviest), focus)
    return Picture(graph.source, notes, hints)
