"""Which results may be written over one of their operands."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from inspector.index.alike import first_alike, form_of
from inspector.index.dependence import execution_order
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import unwrapped
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, Shape, ShapeIndex, TupleShape, arrays
from inspector.ir.traits import forwards_buffer, is_elementwise, result_index


class Overwrite(NamedTuple):
    output_index: ShapeIndex
    operand: int
    operand_index: ShapeIndex = ()
    is_update: bool = True  # if not, the result is another value that only takes the operand's place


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


def _outputs(body: Computation) -> list[tuple[ShapeIndex, Instruction]]:
    root = body.root
    return [((n,), output) for n, output in enumerate(root.operands)] if root.opcode == "tuple" else [((), root)]


def _updated_by_fusion(body: Computation) -> Iterator[Overwrite]:
    for index, output in _outputs(body):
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
            for index, shape in arrays(body.root.shape):
                if shape == parameter.shape:
                    yield Overwrite(index, int(parameter.literal), is_update=False)


def _leading_reduction(body: Computation) -> Instruction | None:
    """The result is the reduction that a GPU's kernel is built around, which is the first that gives an output."""
    waiting = [output for _, output in reversed(_outputs(body))]
    seen = set()
    while waiting:
        inst = waiting.pop()
        if inst.opcode == "reduce":
            return inst
        if inst not in seen and (is_elementwise(inst) or inst.opcode in ("bitcast", "get-tuple-element")):
            seen.add(inst)
            waiting += inst.operands
    return None


def _have_like_elements(first: Shape, second: Shape) -> bool:
    if not isinstance(first, ArrayShape) or not isinstance(second, ArrayShape):
        return False
    return first.element.bits == second.element.bits and first.bytes == second.bytes


def _read_in_step_on_a_gpu(body: Computation, reduction: Instruction | None) -> Iterator[Overwrite]:
    """The results are the parameters that a GPU's kernel reads only in the order of an output that they reach.

    This is the rule of XLA's `GpuAliasInfo`. The kernel's reduction reads its inputs before any output is written.
    """
    outputs = _outputs(body)
    reached: defaultdict[Instruction, int] = defaultdict(int)  # a bit for each output
    for number, (_, output) in enumerate(outputs):
        reached[output] |= 1 << number
    reordered: set[Instruction] = set()
    for inst in reversed(execution_order(body)):
        if inst is reduction:
            continue
        keeps_order = inst.opcode in ("bitcast", "tuple") or (is_elementwise(inst) and inst.opcode != "copy")
        if inst in reordered or not keeps_order:
            reordered.update(inst.operands)
        else:
            for operand in inst.operands:
                reached[operand] |= reached[inst]
    for parameter in body.parameters:
        if parameter not in reordered:
            for number, (index, output) in enumerate(outputs):
                if reached[parameter] >> number & 1 and _have_like_elements(parameter.shape, output.shape):
                    yield Overwrite(index, int(parameter.literal), is_update=False)


def _overwrites(module: Module, inst: Instruction, backend: Backend | None) -> Iterator[Overwrite]:
    if (inner := unwrapped(inst)) is not inst:
        for overwrite in _overwrites(module, inner, backend):
            yield overwrite._replace(output_index=(*result_index(inst), *overwrite.output_index))
        return
    yield from _updated(inst)
    if inst.opcode == "fusion":
        body = module.callees(inst)[0]
        yield from _updated_by_fusion(body)
        kind = inst.attributes.kind
        if backend is Backend.GPU or (backend is None and kind == "kInput"):
            yield from _read_in_step_on_a_gpu(body, _leading_reduction(body) if kind == "kInput" else None)
        elif kind in ("kLoop", "kInput"):
            yield from _read_elementwise(body)
    elif is_elementwise(inst):
        for number, operand in enumerate(inst.operands):
            if operand.shape == inst.shape:
                yield Overwrite((), number, is_update=False)


class Overwrites:
    """Tells what each instruction may overwrite. Each holds only if nothing reads the operand later."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index, self._backend = index, backend_of(index)
        self._known: dict[Hashable, list[Overwrite]] = {}

    def of(self, inst: Instruction) -> list[Overwrite]:
        if inst.opcode in ("fusion", "fusion-start"):
            bodies = map(first_alike(self._index).get, self._index.module.callees(inst))
            key: Hashable = (inst.opcode, inst.attributes.cache_key, len(inst.operands), *bodies)
        else:
            key = form_of(inst)
        if key not in self._known:
            is_sound = self._index.is_well_formed(inst)
            self._known[key] = list(_overwrites(self._index.module, inst, self._backend)) if is_sound else []
        return self._known[key]
