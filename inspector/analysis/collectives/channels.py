"""Channel ids: who uses each, and which is free."""

from typing import NamedTuple

from inspector.index.devices.participants import (
    collective_kind,
    device_groups,
    device_pairs,
    implied_topology,
    payload,
    placed_on,
)
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Instruction, Module, Site
from inspector.ir.opcodes import COLLECTIVE_KIND, OPCODES, TRANSFERS
from inspector.ir.replica_groups import Topology
from inspector.ir.shape import Shape

_TRANSFER = "send/recv"


class Clash(NamedTuple):
    reason: str  # completes "the channel is used for"
    earlier: Instruction
    later: Instruction


class Channel(NamedTuple):
    """The instructions that share a channel id, and the devices that they connect."""

    id: int
    instructions: list[Site]
    kind: str  # "send/recv" or a collective's opcode; several are joined by " + "
    shape: Shape | None  # of the data
    is_host_transfer: bool
    pairs: list[tuple[int, ...]]  # (source, target) device ids
    groups: list[tuple[int, ...]]  # of device ids
    clash: str | None


def _on_channels(index: ModuleIndex) -> list[tuple[int, Instruction]]:
    opcodes = [
        opcode for opcode in index.by_opcode if opcode not in OPCODES or "channel_id" in OPCODES[opcode].optional
    ]
    instructions = (inst for opcode in opcodes for inst in index.by_opcode[opcode])
    return [(number, inst) for inst in instructions if (number := inst.attributes.channel_id) is not None]


@cached
def channel_members(index: ModuleIndex) -> dict[int, list[Instruction]]:
    """By ascending id, and then in the order of the text."""
    members: dict[int, list[Instruction]] = {}
    for number, inst in _on_channels(index):
        members.setdefault(number, []).append(inst)
    return {number: sorted(members[number], key=index.offset) for number in sorted(members)}


def may_clash(index: ModuleIndex) -> bool:
    """False if nothing is sent or received, and no channel has two opcodes. Far quicker than `clash_on` for each."""
    if not index.by_opcode.keys().isdisjoint(TRANSFERS):
        return True
    uses = {(number, inst.opcode) for number, inst in _on_channels(index)}
    return len(dict(uses)) < len(uses)


def clash_on(members: list[Instruction]) -> Clash | None:
    """The first way in which one channel's instructions break the rules that XLA had until 2024."""
    first = members[0]
    kinds = list(map(_kind, members))
    for inst, kind in zip(members, kinds):
        if kind != kinds[0]:
            return Clash(f"different types of channel instructions: {first.opcode} and {inst.opcode}", first, inst)
    if kinds[0] != _TRANSFER:
        return None
    if first.attributes.is_host_transfer:
        return Clash("multiple host send/recv instructions", first, members[2]) if len(members) > 2 else None
    seen: dict[str, Instruction] = {}
    for inst in members:
        if seen.setdefault(inst.opcode, inst) is not inst:
            return Clash(f"multiple send/recv instructions: two of {inst.opcode}", seen[inst.opcode], inst)
    return None


def _kind(inst: Instruction) -> str:
    return _TRANSFER if inst.opcode in TRANSFERS else collective_kind(inst)


def next_channel_id(module: Module) -> int:
    """One past the largest id in any computation, and at least 1."""
    return max([0, *channel_members(ModuleIndex(module))]) + 1


def _device_of(index: ModuleIndex, inst: Instruction) -> int | None:
    callers = index.callers(index.parent[inst])
    return placed_on(callers[0]) if inst.sharding is None and len(callers) == 1 else placed_on(inst)


class _Devices(NamedTuple):
    pairs: list[tuple[int, ...]]
    groups: list[tuple[int, ...]]


class _Ends:
    """The devices of each instruction, expanded once for each way of writing them."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._known: dict[tuple[str, str], _Devices] = {}

    def _expanded(self, inst: Instruction) -> _Devices:
        pairs = device_pairs(inst, self._topology)
        if pairs is None and inst.opcode in COLLECTIVE_KIND:
            return _Devices(pairs=[], groups=device_groups(inst, self._topology))
        return _Devices(pairs=list(pairs or ()), groups=[])

    def of(self, starts: list[Instruction]) -> _Devices:
        distinct = {(inst.opcode, inst.attributes.cache_key): inst for inst in starts}
        for key, inst in distinct.items():
            if key not in self._known:
                self._known[key] = self._expanded(inst)
        found = [self._known[key] for key in distinct]
        if len(found) == 1:
            return found[0]
        return _Devices(
            pairs=list(dict.fromkeys(pair for one in found for pair in one.pairs)),
            groups=list(dict.fromkeys(group for one in found for group in one.groups)),
        )


def _placed_pairs(index: ModuleIndex, starts: list[Instruction]) -> list[tuple[int, ...]]:
    """The devices that shardings put a send and its recv on, if both have one."""
    placed = {inst.opcode: _device_of(index, inst) for inst in starts}
    source, target = placed.get("send"), placed.get("recv")
    return [] if source is None or target is None else [(source, target)]


@cached
def channels_of(index: ModuleIndex) -> list[Channel]:
    every_start = index.instructions("send", "recv", *COLLECTIVE_KIND)
    ends = _Ends(implied_topology(index.module.topology, every_start))
    is_start = set(every_start).__contains__
    found = []
    for number, members in channel_members(index).items():
        starts = list(filter(is_start, members))
        pairs, groups = ends.of(starts)
        if not pairs and not groups:
            pairs = _placed_pairs(index, starts)
        clash = clash_on(members)
        channel = Channel(
            id=number,
            instructions=list(map(index.site, members)),
            kind=" + ".join(dict.fromkeys(map(_kind, members))),
            shape=payload(starts[0]) if starts else None,
            is_host_transfer=any(inst.attributes.is_host_transfer for inst in members),
            pairs=pairs,
            groups=groups,
            clash=clash.reason if clash else None,
        )
        found.append(channel)
    return found
