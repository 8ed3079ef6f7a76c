"""From the done of an asynchronous operation back to its start, through tuples and loops."""

from collections.abc import Iterator

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir import limits
from inspector.ir.module import Instruction
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import ShapeIndex
from inspector.ir.traits import carries_handles

Part = tuple[Instruction, ShapeIndex]


def _carried_from(index: ModuleIndex, inst: Instruction, path: ShapeIndex) -> list[Part]:
    if not index.is_well_formed(inst):
        return []
    if inst.opcode == "get-tuple-element":
        return [(inst.operands[0], (inst.attributes["index"], *path))] if len(path) < limits.NESTING else []
    if inst.opcode == "tuple" or (carries_handles(inst) and len(inst.operands) != 1):
        return [(inst.operands[path[0]], path[1:])] if path and 0 <= path[0] < len(inst.operands) else []
    if carries_handles(inst):
        return [(inst.operands[0], path)]
    if inst.opcode == "while":
        body = index.module.callee(inst, "body")
        return [(body.root, path), (inst.operands[0], path)] if body else []
    if inst.opcode == "parameter":
        body = index.parent[inst]
        loops = [c for c in index.callers(body) if c.attributes.get("body") == body.name and c.operands]
        return [*((loop.operands[0], path) for loop in loops), (body.root, path)] if loops else []
    return []


def handle_origins(index: ModuleIndex, value: Instruction) -> Iterator[Instruction]:
    """Each instruction whose whole result `value` may be, in the order that XLA tries them."""
    waiting: list[Part] = [(value, ())]
    seen = set()
    while waiting:
        inst, path = part = waiting.pop()
        if part not in seen:
            seen.add(part)
            earlier = _carried_from(index, inst, path)
            waiting += reversed(earlier)
            if not earlier and (not path or inst.opcode not in OPCODES):
                yield inst
