"""Channel ids: who uses each, and which is free."""

from typing import NamedTuple

from inspector.analysis.devices.participants import device_groups, device_pairs, implied_topology, payload, placed_on
from inspector.analysis.graph.module_index import ModuleIndex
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
    id: int
    instructions: list[Site]
    kind: str  # "send/recv" or a collective's opcode; several are joined by " + "
    shape: Shape | None  # of the data
    is_host_transfer: bool
    pairs: list[tuple[int, ...]]  # (source, target) device ids
    groups: list[tuple[int, ...]]  # of device ids
    clash: str | None


def channel_members(index: ModuleIndex) -> dict[int, list[Instruction]]:
    """By ascending id, and then in the order of the text."""
    lists = [
        found
        for opcode, found in index.by_opcode.items()
        if opcode not in OPCODES or "channel_id" in OPCODES[opcode].optional
    ]
    members: dict[int, list[Instruction]] = {}
    for inst in sorted(
        (inst for found in lists for inst in found if "channel_id" in inst.attributes), key=index.offset
    ):
        members.setdefault(inst.attributes["channel_id"], []).append(inst)
    return dict(sorted(members.items()))


def clash_on(members: list[Instruction]) -> Clash | None:
    """The first way in which one channel's instructions break the rules that XLA had until 2024."""
    first = members[0]
    kinds = list(map(_kind, members))
    for inst, kind in zip(members, kinds):
        if kind != kinds[0]:
            return Clash(f"different types of channel instructions: {first.opcode} and {inst.opcode}", first, inst)
    if kinds[0] != _TRANSFER:
        return None
    if first.attributes.get("is_host_transfer"):
        return Clash("multiple host send/recv instructions", first, members[2]) if len(members) > 2 else None
    seen: dict[str, Instruction] = {}
    for inst in members:
        if seen.setdefault(inst.opcode, inst) is not inst:
            return Clash(f"multiple send/recv instructions: two of {inst.opcode}", seen[inst.opcode], inst)
    return None


def _kind(inst: Instruction) -> str:
    return _TRANSFER if inst.opcode in TRANSFERS else COLLECTIVE_KIND.get(inst.opcode, inst.opcode)


def next_channel_id(module: Module) -> int:
    """One past the largest id in any computation, and at least 1."""
    return max([0, *channel_members(ModuleIndex(module))]) + 1


def _device_of(index: ModuleIndex, inst: Instruction) -> int | None:
    callers = index.callers(index.parent[inst])
    return placed_on(callers[0]) if inst.sharding is None and len(callers) == 1 else placed_on(inst)


class _Ends:
    """The devices of each instruction, expanded once for each way of writing them."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._known: dict[tuple[str, str], tuple[list[tuple[int, ...]], list[tuple[int, ...]]]] = {}

    def __call__(self, starts: list[Instruction]) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
        distinct = {(inst.opcode, inst.attributes.cache_key): inst for inst in starts}
        for key, inst in distinct.items():
            if key not in self._known:
                pairs = device_pairs(inst, self._topology)
                grouped = pairs is None and inst.opcode in COLLECTIVE_KIND
                self._known[key] = list(pairs or ()), device_groups(inst, self._topology) if grouped else []
        found = [self._known[key] for key in distinct]
        if len(found) == 1:
            return found[0]
        return list({pair: None for one in found for pair in one[0]}), list(
            {group: None for one in found for group in one[1]}
        )


def channels_of(index: ModuleIndex) -> list[Channel]:
    starting = index.instructions("send", "recv", *COLLECTIVE_KIND)
    ends, usable, found = _Ends(implied_topology(index.module.topology, starting)), set(starting), []
    for number, members in channel_members(index).items():
        starts = [inst for inst in members if inst in usable]
        pairs, groups = ends(starts)
        if not pairs and not groups:
            placed = {inst.opcode: _device_of(index, inst) for inst in starts}
            source, target = placed.get("send"), placed.get("recv")
            pairs = [] if source is None or target is None else [(source, target)]
        kind, clash = " + ".join(dict.fromkeys(map(_kind, members))), clash_on(members)
        host = any(inst.attributes.get("is_host_transfer") for inst in members)
        shape = payload(starts[0]) if starts else None
        found.append(
            Channel(
                number,
                list(map(index.site, members)),
                kind,
                shape,
                host,
                pairs,
                groups,
                clash.reason if clash else None,
            )
        )
    return found


def channels(module: Module) -> list[Channel]:
    """Each channel id in use, in ascending order."""
    return channels_of(ModuleIndex(module))
