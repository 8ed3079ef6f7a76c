"""A partitioned module: its mesh once for each kind of traffic, with the groups or pairs drawn on it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod, sqrt

import graphviz

from inspector.analysis.communication.collective_axes import Route
from inspector.analysis.communication.collectives import Collective, Traffic, total_of
from inspector.draw.rendering import FAINT, PALETTE, Picture, label, new_graph, swatch
from inspector.ir.devices import Mesh
from inspector.ir.formatting import format_bytes, plural
from inspector.ir.shape import ceil_div

_MAX_PANELS, _PANELS_ACROSS, _MAX_ALONG = 9, 3, 8
_PITCH = 58  # points between devices
_GROUP_INK, _PAIR_INK = "#3b6ea5", "#c2570c"


def _grid(mesh: Mesh) -> tuple[int, int, str]:
    """Rows, columns, and what they stand for."""
    sizes, names, count = [axis.size for axis in mesh.axes], [axis.name for axis in mesh.axes], mesh.devices.size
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


def _kind_of(c: Collective) -> object:
    """Those of one kind share a panel. Sends all do, since each may have pairs of its own."""
    return "send" if c.opcode == "send" else (c.opcode, c.axes if c.axes and c.route.pairs is None else id(c.route))


def _route_of(members: list[Collective]) -> Route:
    if members[0].opcode != "send":
        return members[0].route
    return Route((), sorted({pair for c in members for pair in c.route.pairs or ()}), ())


def _caption(members: list[Collective]) -> str:
    route, total = _route_of(members), total_of(members)
    over = "in irregular groups" if route.axes is None else f"over {', '.join(route.axes)}" if route.axes else ""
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
    links = (
        [pair for pair in route.pairs if focus in (None, *pair)]
        if route.pairs is not None
        else [pair for group in groups for pair in pairwise(group)]
    )
    style = (
        {"color": _PAIR_INK, "arrowsize": "0.5"} if route.pairs is not None else {"color": _GROUP_INK, "dir": "none"}
    )
    for source, target in links:
        if source in cells and target in cells and source != target:
            graph.edge(f"{name}_{source}", f"{name}_{target}", penwidth=f"{0.7 + 3.3 * weight:.1f}", **style)


def draw_mesh(name: str, traffic: Traffic, focus: int | None, caveats: Sequence[str] = ()) -> Picture:
    mesh, kinds = traffic.mesh, dict[object, list[Collective]]()
    for c in traffic.collectives:
        kinds.setdefault(_kind_of(c), []).append(c)
    panels: Sequence[list[Collective]] = sorted(kinds.values(), key=lambda members: -total_of(members).bytes_sent)
    (height, width, meaning), ids = _grid(mesh), mesh.devices.ids()
    centre = divmod(ids.index(focus or 0), width)
    rows, columns = _kept(height, centre[0]), _kept(width, centre[1])
    notes = [f"… stands for devices that are folded away; --device N shows those round one of the {len(ids):,}"] * (
        None in (*rows, *columns)
    )
    if len(panels) > _MAX_PANELS:
        notes.append(
            f"{len(panels) - _MAX_PANELS:,} lighter kinds of traffic are left out; `hlo-inspect collectives` lists them"
        )
    notes += caveats or ["the module has no collective, so its devices exchange nothing"] * (not panels)
    legend = [
        swatch("one colour: one group", PALETTE[0]),
        swatch("— a group", ink=_GROUP_INK),
        swatch("→ a pair", ink=_PAIR_INK),
        swatch("thicker: more bytes"),
    ]
    title = (
        f"{name}: {plural(len(ids), 'device')}"
        + f", mesh {mesh}" * bool(mesh.axes)
        + f", seen from device {focus}" * (focus is not None)
    )
    graph = new_graph(title, [meaning, *notes], legend, layout="nop", splines="true")
    heaviest = max([1, *(total_of(members).bytes_sent for members in panels)])
    for number, members in enumerate(panels[:_MAX_PANELS]):
        down, across = divmod(number, _PANELS_ACROSS)
        left, top, cells = across * max(250, (len(columns) + 0.8) * _PITCH), -down * (len(rows) * _PITCH + 75), {}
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
    return Picture(graph.source, notes)
