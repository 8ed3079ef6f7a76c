"""What a picture of a partitioned module shows: which devices, and their steps folded into stages."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from inspector.analysis.sharding.inlined_graph import SAME, Step, all_steps, values_in
from inspector.draw.hints import PictureHint
from inspector.ir.formatting import plural
from inspector.ir.shape import ArrayShape
from inspector.partition.exchange import Purpose, Transfer
from inspector.partition.forecast.traffic import bytes_moved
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
    hints: list[PictureHint]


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
    classes = _alike(result)
    traffic = Counter[int]()
    centre = classes[0][0] if focus is None else focus
    for t in result.transfers:
        if centre in (t.source, t.target):
            traffic[t.source + t.target - centre] += bytes_moved([t])
    titles = {device: f"device {device}" for device in sorted([centre, *dict(traffic.most_common(_MAX_DEVICES - 1))])}
    notes = []
    if len(traffic) >= _MAX_DEVICES:
        notes.append(f"{plural(len(traffic) + 1 - len(titles), 'lighter neighbour')} of device {centre} left out")
    if focus is None:
        if len(classes[0]) > 1:
            titles[centre] += f" and {len(classes[0]) - 1:,} like it"
        kinds = f"the devices are of {plural(len(classes), 'kind')} by what they exchange"
        notes.insert(0, f"{kinds}; one of the commonest is drawn with its neighbours")
    return titles, centre, notes


def scene_of(result: Partitioned, focus: int | None, max_nodes: int) -> Scene:
    titles, centre, notes = _devices(result, focus)
    transfers = [
        t
        for t in result.transfers
        if t.source in titles and t.target in titles and centre in (None, t.source, t.target)
    ]
    steps = list(all_steps(result.flat))
    receiving = {id(transfer.consumer) for transfer in transfers}
    room = max(2, max_nodes // max(3 * len(titles), 8))
    is_folded = len(steps) > room
    stages: list[list[Step]] = []
    for step in steps:
        if stages and is_folded and id(step) not in receiving:
            stages[-1].append(step)
        else:
            stages.append([step])
    hints = []
    if focus is None and centre is not None:
        hints.append(PictureHint.ANOTHER_DEVICE)
    if len(stages) < len(steps):
        notes.append("runs of instructions that need no transfer are folded")
    if len(stages) > room:
        notes.append(f"only the first {room} of {len(stages):,} stages are listed")
        hints.append(PictureHint.MORE_NODES)
    return Scene(titles=titles, centre=centre, transfers=transfers, stages=stages[:room], notes=notes, hints=hints)


def tile_text(step: Step, device: int) -> str:
    """Empty if the device has no part in the step."""
    texts = []
    for value in values_in(step.result):
        if value.sharding and value.sharding.uses_device(device):
            shape = value.shape
            if isinstance(shape, ArrayShape):
                shape = shape.with_dims(value.sharding.tile(shape, device).dims)
            texts.append(shape.plain)
    return ", ".join(texts[:2])


def stage_words(stage: Sequence[Step], device: int) -> list[str]:
    first = stage[0]
    kind = "reshard" if first.kind == SAME else first.kind.strip("<>")
    words = [first.site.instruction.name, f"{kind} {tile_text(first, device)}"]
    if len(stage) > 1:
        words.append(f"then {plural(len(stage) - 1, 'local instruction')}")
    return words
