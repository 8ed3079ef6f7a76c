"""A sharded module as its devices would run it: a cluster for each, and the transfers between them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import graphviz

from inspector.analysis.flat import SAME, Step, Value, values_in
from inspector.draw.rendering import PALETTE, Picture, escaped, label, new_graph, swatch
from inspector.ir.errors import HloError
from inspector.ir.shape import ArrayShape
from inspector.ir.wording import format_bytes, id_ranges, plural
from inspector.partition.exchange import Purpose, Transfer
from inspector.partition.partitioner import Partitioned

_MOST_CLUSTERS = 9
_MOST_UNFOLDED = 48  # steps times devices
_LINES = {
    Purpose.HALO: ("#0b8043", "dashed"),
    Purpose.RESHARD: ("#c2570c", "solid"),
    Purpose.PARTIAL_SUM: ("#6f42c1", "solid"),
    Purpose.GATHER: ("#b3261e", "dotted"),
}


class _Stage(NamedTuple):
    """Steps that are drawn as one node. Only the first of them receives anything."""

    steps: list[Step]


def _alike(result: Partitioned) -> list[list[int]]:
    """Devices that send and receive the same amounts at the same steps, the largest class first."""
    roles = [Counter[object]() for _ in range(result.devices)]
    for t in result.transfers:
        roles[t.source]["sends", id(t.consumer), t.bytes] += 1
        roles[t.target]["receives", id(t.consumer), t.bytes] += 1
    classes: dict[object, list[int]] = {}
    for device, role in enumerate(roles):
        classes.setdefault(frozenset(role.items()), []).append(device)
    return sorted(classes.values(), key=len, reverse=True)


def _choose(result: Partitioned, focus: int | None) -> tuple[dict[int, int], list[str]]:
    """The devices to draw, each with the number of others that are like it."""
    if focus is None and result.devices <= _MOST_CLUSTERS - 1:
        return dict.fromkeys(range(result.devices), 0), []
    classes, traffic = _alike(result), Counter[int]()
    centre = classes[0][0] if focus is None else focus
    for t in result.transfers:
        if centre in (t.source, t.target):
            traffic[t.source + t.target - centre] += t.bytes
    drawn = sorted([centre, *(peer for peer, _ in traffic.most_common(_MOST_CLUSTERS - 1))])
    notes = [f"{len(traffic) + 1 - len(drawn):,} lighter neighbours of device {centre} are left out"] * (len(traffic) >= _MOST_CLUSTERS)
    if focus is None:
        kinds = f"the {result.devices:,} devices are of {plural(len(classes), 'kind')}"
        notes.insert(0, f"{kinds}; device {centre} stands for the {len(classes[0]):,} of the commonest, with its neighbours; --device N draws another")
    return {device: len(classes[0]) - 1 if focus is None and device == centre else 0 for device in drawn}, notes


def _stages(steps: list[Step], receiving: set[int], fold: bool) -> list[_Stage]:
    stages: list[_Stage] = []
    for step in steps:
        if stages and fold and id(step) not in receiving:
            stages[-1].steps.append(step)
        else:
            stages.append(_Stage([step]))
    return stages


def _tile_text(step: Step, device: int) -> str | None:
    """None if the device has no part in the step."""
    texts = []
    for value in values_in(step.result):
        if value.sharding and value.sharding.uses_device(device):
            tile = value.shape.with_dims(value.sharding.tile(value.shape, device).dims) if isinstance(value.shape, ArrayShape) else value.shape
            texts.append(tile.plain)
    return ", ".join(texts[:2]) if texts else None


def _node_label(steps: Sequence[Step], device: int, receives: bool) -> str:
    first, more = steps[0], len(steps) - 1
    if more and not receives:
        return label(plural(len(steps), "local instruction"), f"up to {steps[-1].site.instruction.name}", _tile_text(steps[-1], device) or "")
    kind = "reshard" if first.kind == SAME else first.kind
    return label(first.site.instruction.name, f"{kind} {_tile_text(first, device) or ''}", *[f"then {plural(more, 'local instruction')}"] * bool(more))


def _transfer_edges(graph: graphviz.Digraph, transfers: list[Transfer], row_of: dict[int, int]) -> None:
    merged: dict[tuple[str, str, Purpose, bool], list[Transfer]] = {}
    for t in transfers:
        start, end = row_of[id(t.origin)], row_of[id(t.consumer)]
        merged.setdefault((f"d{t.source}_{start}", f"d{t.target}_{end}", t.purpose, start == end), []).append(t)
    for (source, target, purpose, _), found in merged.items():
        ink, style = _LINES[purpose]
        text = f"ch {id_ranges((t.channel for t in found), 2)}<br/>{format_bytes(sum(t.bytes for t in found))}"
        graph.edge(source, target, f"<{text}>", color=ink, fontcolor=ink, style=style, penwidth="1.4", weight="0")


def draw_devices(result: Partitioned, focus: int | None, most_nodes: int) -> Picture:
    if focus is not None and focus >= result.devices:
        raise HloError(f"there is no device {focus}: the module has {plural(result.devices, 'device')}")
    devices, notes = _choose(result, focus)
    centre = focus if focus is not None else next((device for device, others in devices.items() if others), None)
    transfers = [t for t in result.transfers if t.source in devices and t.target in devices and centre in (None, t.source, t.target)]
    steps, receiving = result.flat.steps, {id(t.consumer) for t in transfers}
    stages = _stages(steps, receiving, fold=len(steps) * len(devices) > min(_MOST_UNFOLDED, most_nodes))
    notes += ["runs of instructions that need no transfer are folded into one box"] * (len(stages) < len(steps))
    room = max(2, most_nodes // (3 * len(devices)))  # edges between clusters take far more space than nodes do
    if len(stages) < len(steps) and len(stages) > room:
        notes.append(f"only the first {room} of {len(stages):,} stages are drawn; --max-nodes draws more")
        stages = stages[:room]
    row_of = {id(step): row for row, stage in enumerate(stages) for step in stage.steps}
    transfers = [t for t in transfers if id(t.consumer) in row_of]
    legend = [swatch(f"{'- -' if style == 'dashed' else '···' if style == 'dotted' else '—'} {purpose}", ink=ink) for purpose, (ink, style) in _LINES.items() if any(t.purpose is purpose for t in transfers)]
    moved = f"{plural(len(result.transfers), 'transfer')}, {format_bytes(sum(t.bytes for t in result.transfers))}"
    graph = new_graph(f"{result.original.name} on {plural(result.devices, 'device')}: {moved}", notes, legend, newrank="true", ranksep="0.6", nodesep="0.2")
    maker: dict[Value, int] = {value: row_of[id(step)] for step in steps if id(step) in row_of for value in values_in(step.result)}
    for number, (device, others) in enumerate(devices.items()):
        needed = {row_of[id(t.origin if t.source == device else t.consumer)] for t in transfers if device in (t.source, t.target)}
        rows = [row for row, stage in enumerate(stages) if row in needed or any(_tile_text(step, device) for step in stage.steps)]
        title = f"device {device}" + f" and {others:,} like it" * bool(others)
        with graph.subgraph(name=f"cluster_{device}") as cluster:
            cluster.attr(label=f"<<b>{escaped(title)}</b>>", style="filled,rounded", fillcolor=PALETTE[number % len(PALETTE)], color="black" if device == centre else "white")
            for row in rows:
                cluster.node(f"d{device}_{row}", _node_label(stages[row].steps, device, id(stages[row].steps[0]) in receiving), fillcolor="white")
                sources = {maker[value] for step in stages[row].steps for value in values_in(step.operands)}
                for source in sorted(sources.intersection(rows) - {row}):
                    cluster.edge(f"d{device}_{source}", f"d{device}_{row}", weight="20")
    _transfer_edges(graph, transfers, row_of)
    return Picture(graph.source, notes)
