"""Whether devices may take different ways through a branch or a loop."""

from collections.abc import Iterator
from enum import Flag, auto

from inspector.analysis.dataflow.constant_folding import is_small_integer
from inspector.analysis.dataflow.value_tracing import Part
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir import limits
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import OPCODES, Family
from inspector.ir.shape import ShapeIndex, TupleShape, subshape


class Cause(Flag):
    """What a value is computed from, besides constants."""

    NONE = 0
    DEVICE_ID = auto()
    DATA = auto()


def branches(index: ModuleIndex, conditional: Instruction) -> list[Computation]:
    """In the order of the operands that they take."""
    attributes, by_name = conditional.attributes, index.module.by_name
    names = attributes.get("branch_computations") or map(attributes.get, ("true_computation", "false_computation"))
    return [by_name[name] for name in names if name in by_name]


def _arguments(index: ModuleIndex, parameter: Instruction, path: ShapeIndex) -> Iterator[Part]:
    computation = index.parent[parameter]
    for caller in index.callers(computation):
        if caller.opcode == "while":
            yield caller, path
        elif caller.opcode == "conditional":
            passed = zip(branches(index, caller), caller.operands[1:])
            yield from ((operand, path) for branch, operand in passed if branch is computation)
        else:
            yield from (
                (operand, path) for operand in caller.operands[int(parameter.literal) : int(parameter.literal) + 1]
            )


def _sources(index: ModuleIndex, inst: Instruction, path: ShapeIndex) -> list[Part] | Cause:
    if not index.is_well_formed(inst) or len(path) > limits.NESTING:
        return Cause.DATA
    part = subshape(inst.shape, path)
    if inst.opcode in ("partition-id", "replica-id"):
        return Cause.DEVICE_ID
    if inst.opcode in ("constant", "iota"):
        return Cause.NONE
    if part is None or not (isinstance(part, TupleShape) or is_small_integer(part)):
        return Cause.DATA
    if inst.opcode == "get-tuple-element":
        return [(inst.operands[0], (inst.attributes["index"], *path))]
    if inst.opcode == "tuple" and path:
        return [(operand, path[1:]) for operand in inst.operands[path[0] : path[0] + 1]]
    if inst.opcode == "parameter":
        return list(_arguments(index, inst, path)) or Cause.DATA
    if inst.opcode == "while" and (body := index.module.callee(inst, "body")):
        return [(inst.operands[0], path), (body.root, path)]
    if inst.opcode in ("call", "fusion", "conditional"):
        chooser = [(inst.operands[0], ())] if inst.opcode == "conditional" else []
        return [*chooser, *((callee.root, path) for callee in index.module.callees(inst))]
    if OPCODES[inst.opcode].family in (Family.COMMUNICATION, Family.SOURCE, Family.CALL):
        return Cause.DATA
    return [(operand, path if inst.opcode in ("copy", "opt-barrier") else ()) for operand in inst.operands]


def deciding_cause(index: ModuleIndex, control: Instruction) -> Cause:
    """What the predicate of a well-formed conditional or while is computed from."""
    condition = index.module.callee(control, "condition")
    waiting: list[Part] = [(condition.root if condition else control.operands[0], ())]
    seen, cause = set(waiting), Cause.NONE
    while waiting:
        sources = _sources(index, *waiting.pop())
        if isinstance(sources, Cause):
            cause |= sources
        else:
            waiting += [source for source in sources if source not in seen]
            seen.update(sources)
    return cause
