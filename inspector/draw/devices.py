"""A sharded module as its devices would run it: a cluster for each, and the transfers between them."""

from collections.abc import Iterable
from math import cos, pi, sin

import graphviz

from inspector.analysis.sharding.dim_sharding import dim_shardings_of
from inspector.analysis.sharding.inlined_graph import values_in
from inspector.draw.palette import FAINT
from inspector.draw.rendering import PALETTE, Picture, escaped, label, new_graph, swatch
from inspector.draw.stages import LINES, Scene, scene_of, stage_words, tile_text
from inspector.ir.errors import HloError
from inspector.ir.formatting import format_bytes, id_ranges, plural
from inspector.partition.exchange import Transfer
from inspector.partition.forecast.traffic import bytes_moved
from inspector.partition.partitioner import Partitioned

_MAX_SINGLE_EDGES = 14  # past it, the transfers between two devices share one edge
_BOX_WIDTH = 200  # in points, as are the next two
_LINE_HEIGHT = 12
_GAP = 170
_DASHES = {"dashed": "- -", "dotted": "···", "solid": "—"}


def _amount(transfers: list[Transfer]) -> str:
    return f"{format_bytes(bytes_moved(transfers))} · ch {id_ranges((t.channel for t in transfers), 2)}"


def _cluster_style(scene: Scene, device: int) -> dict[str, str]:
    fill = PALETTE[list(scene.titles).index(device) % len(PALETTE)]
    return {"style": "filled,rounded", "fillcolor": fill, "color": "black" if device == scene.centre else fill}


def _instruction_by_instruction(graph: graphviz.Digraph, scene: Scene) -> None:
    graph.attr(newrank="true", ranksep="0.45", nodesep="0.3")
    row_of = {id(step): row for row, stage in enumerate(scene.stages) for step in stage}
    maker = {value: row_of[id(step)] for stage in scene.stages for step in stage for value in values_in(step.result)}
    edges: dict[tuple[int, int, int, int, str, str], list[Transfer]] = {}
    for t in (t for t in scene.transfers if id(t.consumer) in row_of):
        end = row_of[id(t.consumer)]
        start = min(end, row_of.get(id(t.origin), end))  # a loop gives its body's state, but is listed after it
        edges.setdefault((t.source, start, t.target, end, *LINES[t.purpose]), []).append(t)
    for device, title in scene.titles.items():
        ends = {row for key in edges for owner, row in (key[:2], key[2:4]) if owner == device}
        rows = {
            row
            for row, stage in enumerate(scene.stages)
            if row in ends or any(tile_text(step, device) for step in stage)
        }
        with graph.subgraph(name=f"cluster_{device}") as cluster:
            cluster.attr(label=f"<<b>{escaped(title)}</b>>", **_cluster_style(scene, device))
            for row in sorted(rows):
                cluster.node(f"d{device}_{row}", label(*stage_words(scene.stages[row], device)), fillcolor="white")
                for source in sorted(
                    {maker.get(value, row) for step in scene.stages[row] for value in values_in(step.operands)}
                    & rows - {row}
                ):
                    cluster.edge(f"d{device}_{source}", f"d{device}_{row}", weight="20")
            if not rows:
                cluster.node(f"d{device}", "idle", fillcolor="white")
    for (source, start, target, end, ink, style), found in edges.items():
        graph.edge(
            f"d{source}_{start}",
            f"d{target}_{end}",
            f"< {_amount(found)} >",
            color=ink,
            fontcolor=ink,
            style=style,
            penwidth="1.5",
        )


def _grid_places(result: Partitioned, scene: Scene) -> dict[int, complex] | None:
    """As the tiles of the first array that moves lie, if then only neighbours exchange anything."""
    sharding = next(values_in(scene.transfers[0].origin.result)).sharding
    dims = dim_shardings_of(sharding, result.devices) if sharding else None
    sharded = [dim for dim in dims or () if dim]
    if not sharded:
        return None
    places = {}
    for device in scene.titles:
        row = sharded[0].of_device[device] if len(sharded) > 1 else 0
        places[device] = complex(sharded[-1].of_device[device], -row)
    is_fit = len(set(places.values())) == len(scene.titles) and all(
        abs(places[t.source] - places[t.target]) < 1.5 for t in scene.transfers
    )
    return places if is_fit else None


def _ring_places(scene: Scene) -> dict[int, complex]:
    rim = [device for device in scene.titles if device != scene.centre]
    radius = max(1.0, 0.52 / sin(pi / max(2, len(rim))))
    places = {
        device: radius * complex(-cos(2 * pi * n / len(rim)), sin(2 * pi * n / len(rim)))
        for n, device in enumerate(rim)
    }
    return places if scene.centre is None else places | {scene.centre: 0j}


def _points(*points: complex) -> str:
    return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in points)


def _grouped(transfers: Iterable[Transfer], by_purpose: bool) -> dict[str, list[Transfer]]:
    groups: dict[str, list[Transfer]] = {}
    for t in transfers:
        groups.setdefault(t.purpose if by_purpose else f"{t.source}→{t.target}", []).append(t)
    return groups


def _shared_edge(
    graph: graphviz.Digraph, found: list[Transfer], places: dict[int, complex], box: complex, crosses: bool
) -> None:
    source, target = found[0].source, found[0].target
    purposes = _grouped(found, by_purpose=True)
    way = places[target] - places[source]
    inside = way * min(box.real / max(1, abs(way.real)), box.imag / max(1, abs(way.imag))) / 2
    start, end = places[source] + inside, places[target] - inside
    tip = 9 * way / abs(way)
    is_mutual = any(t.source == target for t in found)
    first = start + tip if is_mutual else start
    last = end - tip
    spline = f"e,{_points(end)} {_points(first, first, last, last)}"
    if is_mutual:
        spline = f"s,{_points(start)} {spline}"
    label_at = 0.5
    if crosses:  # the labels of two edges that cross would meet in the middle
        label_at = 0.27 if way.real * way.imag > 0 or way.imag < 0 else 0.73
    lines = (
        f'<tr><td><font color="{LINES[group[0].purpose][0]}">{name}: {_amount(group)}</font></td></tr>'
        for name, group in (purposes if len(purposes) > 1 else _grouped(found, by_purpose=False)).items()
    )
    ink, style = LINES[max(purposes.values(), key=bytes_moved)[0].purpose]
    graph.edge(
        f"d{source}",
        f"d{target}",
        f'<<table border="0" cellspacing="0" cellpadding="0" bgcolor="white">{"".join(lines)}</table>>',
        pos=spline,
        lp=_points(start + (end - start) * label_at),
        dir="both" if is_mutual else "forward",
        color=ink,
        style=style,
        penwidth="1.5",
    )


def _device_by_device(graph: graphviz.Digraph, result: Partitioned, scene: Scene) -> None:
    graph.attr(layout="nop2", outputorder="edgesfirst")
    box = complex(_BOX_WIDTH, 34 + sum(_LINE_HEIGHT * len(stage_words(stage, 0)) + 9 for stage in scene.stages))
    grid = _grid_places(result, scene)
    pitch = box + complex(_GAP, _GAP * 0.7) if grid else complex(1, 1) * (abs(box) + _GAP * 0.6)
    places = {
        device: complex(at.real * pitch.real, at.imag * pitch.imag)
        for device, at in (grid or _ring_places(scene)).items()
    }
    for device, title in scene.titles.items():
        stages = "".join(
            f'<tr><td bgcolor="white" width="{_BOX_WIDTH - 20}"'
            f' cellpadding="3">{label(*stage_words(stage, device), width=32)[1:-1]}</td></tr>'
            for stage in scene.stages
        )
        table = f'<<table border="0" cellspacing="3"><tr><td><b>{escaped(title)}</b></td></tr>{stages}</table>>'
        with graph.subgraph(name=f"cluster_{device}") as cluster:
            cluster.attr(
                label="",
                bb=_points(places[device] - box / 2, places[device] + box / 2).replace(" ", ","),
                **_cluster_style(scene, device),
            )
            cluster.node(f"d{device}", table, pos=_points(places[device]), shape="plain", style="", color=FAINT)
    pairs: dict[frozenset[int], list[Transfer]] = {}
    for t in scene.transfers:
        pairs.setdefault(frozenset((t.source, t.target)), []).append(t)
    for found in pairs.values():
        way = places[found[0].target] - places[found[0].source]
        is_long = bool(way.real and way.imag) if grid else abs(way) > 1.2 * pitch.real
        _shared_edge(graph, found, places, box, crosses=is_long and scene.centre is None)


def draw_devices(result: Partitioned, focus: int | None, max_nodes: int) -> Picture:
    if focus is not None and focus >= result.devices:
        raise HloError(f"there is no device {focus}: the module has {plural(result.devices, 'device')}")
    scene = scene_of(result, focus, max_nodes)
    is_busy = len(scene.transfers) > _MAX_SINGLE_EDGES
    notes = list(scene.notes)
    if is_busy:
        notes.append("all the transfers between two devices share one edge")
    used = {t.purpose for t in scene.transfers}
    legend = [
        swatch(f"{_DASHES[style]} {purpose}", ink=ink) for purpose, (ink, style) in LINES.items() if purpose in used
    ]
    moved = f"{plural(len(result.transfers), 'transfer')}, {format_bytes(bytes_moved(result.transfers))}"
    title = f"{result.original.name} on {plural(result.devices, 'device')}: {moved}"
    graph = new_graph(title, notes, [*legend, swatch("ch: channel id"), swatch("shapes are one device's tile")])
    if is_busy:
        _device_by_device(graph, result, scene)
    else:
        _instruction_by_instruction(graph, scene)
    return Picture(graph.source, notes, scene.hints)
