"""Which results may be written over one of their operands."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.analysis.graph.dependence import execution_order
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.opcodes import OPCODES, Family
from inspector.ir.shape import ShapeIndex, TupleShape, arrays


class Overwrite(NamedTuple):
    output_index: ShapeIndex
    operand: int
    operand_index: ShapeIndex = ()
    needs_same_shape: bool = False


def _is_elementwise(inst: Instruction) -> bool:
    row = OPCODES.get(inst.opcode)
    return bool(row and row.family is Family.ELEMENTWISE and not row.step)


def _updated(inst: Instruction) -> Iterator[Overwrite]:
    count, opcode = len(inst.operands), inst.opcode
    if opcode in ("dynamic-update-slice", "set-dimension-size"):
        yield Overwrite((), 0)
    elif opcode in ("scatter", "all-reduce", "all-reduce-start", "sort"):
        for number in range(count // 2 if opcode == "scatter" else count):
            yield Overwrite((number,) if isinstance(inst.shape, TupleShape) else (), number)
    elif opcode == "ragged-all-to-all" or (opcode == "collective-permute" and "slice_sizes" in inst.attributes):
        yield Overwrite((), 1)
    for alias in inst.attributes.get("output_to_operand_aliasing", ()):
        yield Overwrite(*alias[:3])


def _past_bitcasts(inst: Instruction) -> Instruction:
    while inst.opcode == "bitcast":
        inst = inst.operands[0]
    return inst


def _of_fusion(body: Computation, is_loop: bool) -> Iterator[Overwrite]:
    root = body.root
    outputs = [((n,), o) for n, o in enumerate(root.operands)] if root.opcode == "tuple" else [((), root)]
    for index, output in outputs:
        output = _past_bitcasts(output)
        for overwrite in _updated(output):
            target = _past_bitcasts(output.operands[overwrite.operand])
            while target.opcode == "dynamic-update-slice":
                target = _past_bitcasts(target.operands[0])
            if target.opcode == "parameter":
                yield Overwrite((*index, *overwrite.output_index), int(target.literal))
    reordered: set[Instruction] = set()  # read, at some remove, other than element by element
    for inst in reversed(execution_order(body)) if is_loop else ():
        if inst in reordered or not (_is_elementwise(inst) or inst.opcode == "tuple"):
            reordered.update(inst.operands)
    for parameter in body.parameters if is_loop else ():
        if parameter not in reordered:
            yield from (Overwrite(index, int(parameter.literal), (), True) for index, _ in arrays(root.shape))


def overwrites(module: Module, inst: Instruction) -> Iterator[Overwrite]:
    """Each holds only if nothing reads the operand later."""
    yield from _updated(inst)
    if inst.opcode == "fusion":
        yield from _of_fusion(module.callees(inst)[0], inst.attributes["kind"] in ("kLoop", "kInput"))
    elif _is_elementwise(inst):
        yield from (Overwrite((), number, (), True) for number in range(len(inst.operands)))
