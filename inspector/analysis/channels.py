"""Channel ids: who uses each, and which is free."""

from typing import NamedTuple

from inspector.analysis.index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND, OPCODES, TRANSFERS


class Clash(NamedTuple):
    reason: str  # completes "the channel is used for"
    earlier: Instruction
    later: Instruction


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
    kinds = [
        "transfer" if inst.opcode in TRANSFERS else COLLECTIVE_KIND.get(inst.opcode, inst.opcode) for inst in members
    ]
    for inst, kind in zip(members, kinds):
        if kind != kinds[0]:
            return Clash(f"different types of channel instructions: {first.opcode} and {inst.opcode}", first, inst)
    if kinds[0] != "transfer":
        return None
    if first.attributes.get("is_host_transfer"):
        return Clash("multiple host send/recv instructions", first, members[2]) if len(members) > 2 else None
    seen: dict[str, Instruction] = {}
    for inst in members:
        if seen.setdefault(inst.opcode, inst) is not inst:
            return Clash(f"multiple send/recv instructions: two of {inst.opcode}", seen[inst.opcode], inst)
    return None
