"""What a picture of a partitioned module shows: which devices, and their steps folded into stages."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from inspector.analysis.sharding.inlined_graph import SAME, Step, values_in
from inspector.ir.formatting import plural
from inspector.ir.shape import ArrayShape
from inspector.partition.exchange import Purpose, Transfer
from inspector.partition.partitioner import Partitioned

_MAX_DEVICES = 9
LINES = {  # colour and style
    Purpose.HALO: ("#0b8043", "dashed"),
    Purpose.RESHARD: ("#c2570c", "solid"),
    Purpose.PARTIAL_SUM: ("#6f42c1", "solid"),
    Purpose.GATHER: ("#b3261e", "dotted"),
}


class Scene(NamedTuple):
    titles: dict[int, str]  # of the devices that are drawn
    centre: int | None  # if there is one, only its transfers are drawn
    transfers: list[Transfer]
    stages: list[list[Step]]  # only the first step of each receives anything
    notes: list[str]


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


def _devices(result: Partitioned, focus: int | None) -> tuple[dict[int, str], int | None, list[str]]:
    if focus is None and result.devices <= _MAX_DEVICES:
        return {device: f"device {device}" for device in range(result.devices)}, None, []
    classes, traffic = _alike(result), Counter[int]()
    centre = classes[0][0] if focus is None else focus
    for t in result.transfers:
        if centre in (t.source, t.target):
            traffic[t.source + t.target - centre] += t.bytes
    titles = {device: f"device {device}" for device in sorted([centre, *dict(traffic.most_common(_MAX_DEVICES - 1))])}
    notes = [f"{plural(len(traffic) + 1 - len(titles), 'lighter neighbour')} of device {centre} left out"] * (
        len(traffic) >= _MAX_DEVICES
    )
    if focus is None:
        titles[centre] += f" and {len(classes[0]) - 1:,} like it" * (len(classes[0]) > 1)
        kinds = f"the devices are of {plural(len(classes), 'kind')} by what they exchange"
        notes.insert(0, f"{kinds}; one of the commonest is drawn with its neighbours, and --device N draws another")
    return titles, centre, notes


def scene_of(result: Partitioned, focus: int | None, most_nodes: int) -> Scene:
    titles, centre, notes = _devices(result, focus)
    transfers = [
        t
        for t in result.transfers
        if t.source in titles and t.target in titles and centre in (None, t.source, t.target)
    ]
    steps, receiving, room = (
        result.flat.steps,
        {id(t.consumer) for t in transfers},
        max(2, most_nodes // max(3 * len(titles), 8)),
    )
    is_folded = len(steps) > room
    stages: list[list[Step]] = []
    for step in steps:
        if stages and is_folded and id(step) not in receiving:
            stages[-1].append(step)
        else:
            stages.append([step])
    notes += ["runs of instructions that need no transfer are folded"] * (len(stages) < len(steps))
    notes += [f"only the first {room} of {len(stages):,} stages are listed; --max-nodes N lists more"] * (
        len(stages) > room
    )
    return Scene(titles, centre, transfers, stages[:room], notes)


def tile_text(step: Step, device: int) -> str:
    """Empty if the device has no part in the step."""
    texts = []
    for value in values_in(step.result):
        if value.sharding and value.sharding.uses_device(device):
            shape = value.shape
            texts.append(
                (
                    shape.with_dims(value.sharding.tile(shape, device).dims) if isinstance(shape, ArrayShape) else shape
                ).plain
            )
    return ", ".join(texts[:2])


def stage_words(stage: Sequence[Step], device: int) -> list[str]:
    first, more = stage[0], len(stage) - 1
    kind = "reshard" if first.kind == SAME else first.kind
    return [
        first.site.instruction.name,
        f"{kind} {tile_text(first, device)}",
        *[f"then {plural(more, 'local instruction')}"] * bool(more),
    ]
