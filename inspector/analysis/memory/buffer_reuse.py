"""Which results may be written over one of their operands."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.analysis.graph.dependence import execution_order
from inspector.ir.control_flow import unwrapped
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ShapeIndex, TupleShape, arrays
from inspector.ir.traits import forwards_buffer, is_elementwise, result_index


class Overwrite(NamedTuple):
    output_index: ShapeIndex
    operand: int
    operand_index: ShapeIndex = ()
    needs_same_shape: bool = False


def _updated(inst: Instruction) -> Iterator[Overwrite]:
    """The operands that the instruction updates in place."""
    opcode = inst.opcode
    if opcode in ("dynamic-update-slice", "set-dimension-size"):
        yield Overwrite((), 0)
    elif opcode in ("scatter", "all-reduce", "all-reduce-start", "sort"):
        count = len(inst.operands) // 2 if opcode == "scatter" else len(inst.operands)
        for number in range(count):
            yield Overwrite((number,) if isinstance(inst.shape, TupleShape) else (), number)
    elif opcode == "ragged-all-to-all" or (
        COLLECTIVE_KIND.get(opcode) == "collective-permute" and "slice_sizes" in inst.attributes
    ):
        yield Overwrite(result_index(inst), 1)
    for alias in inst.attributes.output_to_operand_aliasing:
        yield Overwrite(alias.output_index, alias.parameter, alias.parameter_index)


def _buffer_owner(inst: Instruction) -> Instruction:
    while forwards_buffer(inst):
        inst = inst.operands[0]
    return inst


def _updated_by_fusion(body: Computation) -> Iterator[Overwrite]:
    root = body.root
    outputs = [((n,), o) for n, o in enumerate(root.operands)] if root.opcode == "tuple" else [((), root)]
    for index, output in outputs:
        output = _buffer_owner(output)
        for overwrite in _updated(output):
            target = _buffer_owner(output.operands[overwrite.operand])
            while target.opcode == "dynamic-update-slice":
                target = _buffer_owner(target.operands[0])
            if target.opcode == "parameter":
                yield Overwrite((*index, *overwrite.output_index), int(target.literal))


def _read_elementwise(body: Computation) -> Iterator[Overwrite]:
    """The parameters of a fused loop whose every element is read just where it would be overwritten."""
    reordered: set[Instruction] = set()
    for inst in reversed(execution_order(body)):
        if inst in reordered or not (is_elementwise(inst) or inst.opcode == "tuple"):
            reordered.update(inst.operands)
    for parameter in body.parameters:
        if parameter not in reordered:
            for index, _ in arrays(body.root.shape):
                yield Overwrite(index, int(parameter.literal), needs_same_shape=True)


def overwrites(module: Module, inst: Instruction) -> Iterator[Overwrite]:
    """Each holds only if nothing reads the operand later."""
    if (inner := unwrapped(inst)) is not inst:
        for overwrite in overwrites(module, inner):
            yield overwrite._replace(output_index=(*result_index(inst), *overwrite.output_index))
        return
    yield from _updated(inst)
    if inst.opcode == "fusion":
        body = module.callees(inst)[0]
        yield from _updated_by_fusion(body)
        if inst.attributes.kind in ("kLoop", "kInput"):
            yield from _read_elementwise(body)
    elif is_elementwise(inst):
        yield from (Overwrite((), number, needs_same_shape=True) for number in range(len(inst.operands)))
