"""Which devices an instruction communicates between."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from inspector.base.errors import HloError
from inspector.index.module_index import ModuleIndex, cached
from inspector.inference.collectives import group_mode
from inspector.ir.attributes import Attributes
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.replica_groups import GroupMode, ReplicaGroups, Topology
from inspector.ir.shape import Shape, one_or_tuple, unpacked
from inspector.ir.sharding import Placement
from inspector.ir.traits import meant_opcode
from inspector.text.attribute_reader import read_attribute
from inspector.text.phrases import parse_phrase

_ATTRIBUTE_OF = {
    "replica_groups": "replica_groups",
    "permutation": "source_target_pairs",
    "channel_id": "channel_id",
    "use_global_device_ids": "use_global_device_ids",
}


@lru_cache(maxsize=1 << 10)
def _read(text: str) -> Attributes | None:
    import json

    try:
        config = json.loads(text)
        texts = {key: json.dumps(config[name]) for name, key in _ATTRIBUTE_OF.items() if name in config}
    except (ValueError, TypeError, RecursionError):
        return None
    braces = str.maketrans("[]", "{}")
    attributes = Attributes(read_attribute(key, value.translate(braces)) for key, value in texts.items())
    names_devices = "replica_groups" in attributes or "source_target_pairs" in attributes
    return attributes if names_devices and not attributes.unreadable else None


def call_attributes(call: Instruction) -> Attributes | None:
    """Returns the attributes that the real collective will have, or None if the call's JSON cannot be read."""
    from inspector.text.metadata import config_text  # few modules have such calls

    return _read(call.attributes.frontend("async_collective_config") or config_text(call.attributes.backend_config))


PAIRS_KEY = "_xla_send_recv_source_target_pairs"

Pairs = Sequence[tuple[int, ...]]


def is_device_transfer(inst: Instruction) -> bool:
    return inst.opcode in ("send", "recv") and not inst.attributes.is_host_transfer


def begins_collective(inst: Instruction) -> bool:
    """Returns whether it is a collective or starts one. A custom call counts only if its devices can be read."""
    if inst.opcode == "custom-call":
        return meant_opcode(inst) in COLLECTIVE_KIND and call_attributes(inst) is not None
    return inst.opcode in COLLECTIVE_KIND


def _attributes(inst: Instruction) -> Attributes:
    return (inst.opcode == "custom-call" and call_attributes(inst)) or inst.attributes


def route_key(inst: Instruction) -> tuple[str, str]:
    """Returns a key that instructions share only if they communicate alike, between the same devices."""
    return meant_opcode(inst), _attributes(inst).cache_key


def is_communication(inst: Instruction) -> bool:
    """Whether it begins a collective, or a send or a recv between devices."""
    return begins_collective(inst) or is_device_transfer(inst)


def collective_kind(inst: Instruction) -> str:
    """Its opcode without `-start`."""
    return COLLECTIVE_KIND.get(meant_opcode(inst), inst.opcode)


def written_pairs(inst: Instruction) -> Pairs | None:
    """The source-target pairs of a permute, send or recv, if it has any that can be read."""
    pairs: Pairs | None = _attributes(inst).source_target_pairs
    if (text := inst.attributes.frontend(PAIRS_KEY)) and inst.opcode in ("send", "recv"):
        try:
            pairs = parse_phrase("pairs", text)
        except HloError:
            return None
    return pairs


def mode_of(inst: Instruction) -> GroupMode:
    if begins_collective(inst):
        return group_mode(collective_kind(inst), _attributes(inst))
    return GroupMode.CROSS_PARTITION if (inst.channel_id or 0) > 0 else GroupMode.CROSS_REPLICA


def groups_of(inst: Instruction) -> ReplicaGroups:
    return _attributes(inst).replica_groups


def device_pairs(inst: Instruction, topology: Topology) -> Pairs | None:
    pairs = written_pairs(inst)
    return None if pairs is None else topology.device_ids(pairs, mode_of(inst))


def device_groups(inst: Instruction, topology: Topology) -> list[tuple[int, ...]]:
    return topology.device_groups(groups_of(inst), mode_of(inst))


def placed_on(inst: Instruction) -> int | None:
    """The one device that runs `inst`, if its sharding names one."""
    if inst.sharding is None:
        return None
    devices = {part.order.ids()[0] if part.placement is Placement.MAXIMAL else None for part in inst.sharding.parts}
    return devices.pop() if len(devices) == 1 else None


def payload(inst: Instruction) -> Shape:
    """What a send, a recv or a collective hands over or is handed."""
    if inst.opcode == "recv":
        parts = unpacked(inst.shape)
        return parts[0] if parts and not inst.attributes.retired else inst.shape
    if begins_collective(inst) and "slice_sizes" not in inst.attributes:
        return one_or_tuple(operand.shape for operand in inst.operands)
    return one_or_tuple(operand.shape for operand in inst.operands[:1])


@cached
def communication(index: ModuleIndex) -> list[Instruction]:
    """Whatever begins a collective, or a send or a recv between devices, in the order of the text."""
    return list(filter(is_communication, index.instructions("send", "recv", "custom-call", *COLLECTIVE_KIND)))


def implied_topology(header: Topology, instructions: Iterable[Instruction]) -> Topology:
    """The header's counts. Where it gives none, enough for the ids that `instructions` name."""
    needed = dict.fromkeys(GroupMode, 1)
    for inst in {route_key(inst): inst for inst in instructions}.values():
        highest = max((device for pair in written_pairs(inst) or () for device in pair), default=0)
        needed[mode_of(inst)] = max(needed[mode_of(inst)], highest + 1, groups_of(inst).members)
    replicas, partitions = header
    if replicas == 1:
        replicas = max(needed[GroupMode.CROSS_REPLICA], needed[GroupMode.CROSS_REPLICA_AND_PARTITION])
    if partitions == 1:
        partitions = max(needed[GroupMode.CROSS_PARTITION], needed[GroupMode.FLATTENED] // replicas)
    return Topology(replicas, partitions)


def device_total(index: ModuleIndex, partitions: int) -> int:
    """All replicas of that many partitions, or if that is one device, as many as the groups name."""
    known = partitions * index.module.topology.replicas
    return known if known > 1 else implied_topology(index.module.topology, communication(index)).devices


def ring_bytes(kind: str, size: int, group_size: int) -> int:
    """The bytes that each device sends in a collective on an operand of `size` bytes, by the ring model."""
    others = group_size - 1
    if kind == "all-reduce":
        return 2 * size * others // group_size
    if kind in ("reduce-scatter", "all-to-all"):
        return size * others // group_size
    if kind == "all-gather":
        return size * others
    return size if others else 0
