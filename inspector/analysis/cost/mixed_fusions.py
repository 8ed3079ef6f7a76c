"""Fusions that hold work of several scopes or phases, all of whose bytes and time go to one."""

from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.program.scopes import SHARED_OPCODES, Place, fused_into, scopes_of


def what_is_mixed(index: ModuleIndex, inst: Instruction) -> list[str]:
    """Which of "scopes" and "phases" it has several of. A scope and one inside it count as one."""
    if inst.opcode not in ("fusion", "fusion-start"):
        return []
    scopes = scopes_of(index)
    context = scopes.first_context(inst)._replace(place=Place())
    places = {scopes.place_in(context, one) for one in fused_into(index, inst) if one.opcode not in SHARED_OPCODES}
    mixed = []
    deepest = max((place.scope for place in places), key=len, default=())
    if any(place.scope != deepest[: len(place.scope)] for place in places):
        mixed.append("scopes")
    if len({place.phase for place in places if place.phase}) > 1:
        mixed.append("phases")
    return mixed
