"""The bytes of main memory that an instruction reads and writes."""

from collections import defaultdict
from typing import NamedTuple

from inspector.index.alike import first_alike
from inspector.index.dependence import execution_order
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex
from inspector.ir.custom_calls import COLLECTIVE_MARKERS, Role, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND, ELEMENTWISE
from inspector.ir.shape import HOST_MEMORY, ArrayShape, Shape, arrays, subshape, unpacked
from inspector.ir.traits import forwards_buffer, result_index
from inspector.program.matmuls import without_workspace

_PICKS = ("slice", "dynamic-slice", "gather")  # they read no more of operand 0 than they give
_REARRANGES = ELEMENTWISE | {"bitcast", "copy", "reshape", "transpose", "reverse"}


class _Shares(NamedTuple):
    """How much of each of its operands a fusion reads, and of each of its outputs it writes, from 0 to 1."""

    read: list[float]
    written: list[float]


def _elements(inst: Instruction) -> int:
    shape = inst.shape
    return shape.elements if isinstance(shape, ArrayShape) else sum(array.elements for _, array in arrays(shape))


def _share(part: Instruction, whole: Instruction) -> float:
    return min(1.0, _elements(part) / max(1, _elements(whole)))


def updates_of(inst: Instruction) -> list[tuple[Instruction, Instruction]]:
    """Each operand that it updates in place, with the update."""
    if inst.opcode == "dynamic-update-slice":
        return [(inst.operands[0], inst.operands[1])]
    if inst.opcode == "scatter":
        count = len(inst.operands) // 2
        return list(zip(inst.operands[:count], inst.operands[count + 1 :]))
    return []


def _is_collective_step(inst: Instruction) -> bool:
    return inst.opcode in COLLECTIVE_KIND or (inst.opcode == "custom-call" and role_of(inst) in COLLECTIVE_MARKERS)


class ByteCounter:
    """For well-formed instructions of known shapes. Tile padding counts; on-chip and host memory do not."""

    def __init__(self, index: ModuleIndex) -> None:
        self._module = index.module
        self._is_tpu = backend_of(index) is Backend.TPU
        self._sizes: dict[object, int] = {}  # by a shape's identity
        self._shares: dict[Computation, _Shares] = {}
        for body, first in first_alike(index).items():
            self._shares[body] = self._work_out_shares(body) if body is first else self._shares[first]

    def size(self, shape: Shape) -> int:
        known = self._sizes.get(shape.identity)
        if known is None:
            in_main = (array for _, array in arrays(shape) if self._is_main_memory(array.memory_space))
            known = self._sizes[shape.identity] = sum(array.padded_bytes for array in in_main)
        return known

    def _is_main_memory(self, space: int) -> bool:
        return space == 0 if self._is_tpu else space != HOST_MEMORY

    def _part(self, whole: Instruction, part: Instruction) -> int:
        """The bytes of as many of `whole`'s elements as `part` has."""
        return round(self.size(whole.shape) * _share(part, whole))

    def of(self, inst: Instruction) -> int:
        if inst.opcode == "fusion":
            return self._of_fusion(inst)
        operands = dict.fromkeys(inst.operands)
        if inst.opcode in _PICKS:
            indices = sum(self.size(operand.shape) for operand in operands if operand is not inst.operands[0])
            return self._part(inst.operands[0], inst) + indices + self.size(inst.shape)
        if updates := updates_of(inst):
            targets = {target for target, _ in updates}
            changed = sum(self._part(target, update) for target, update in updates)
            given = sum(self.size(operand.shape) for operand in operands if operand not in targets)
            return given + (2 * changed if inst.opcode == "scatter" else changed)
        results = without_workspace(inst, subshape(inst.shape, result_index(inst)) or inst.shape)
        return sum(self.size(operand.shape) for operand in operands) + self.size(results)

    def _of_fusion(self, fusion: Instruction) -> int:
        shares = self._shares[self._module.callees(fusion)[0]]
        read: dict[Instruction, float] = defaultdict(float)
        for operand, share in zip(fusion.operands, shares.read):
            read[operand] += share
        total = sum(self.size(operand.shape) * min(1.0, share) for operand, share in read.items())
        return round(
            total + sum(self.size(shape) * share for shape, share in zip(unpacked(fusion.shape), shares.written))
        )

    def _work_out_shares(self, body: Computation) -> _Shares:
        root = body.root
        outputs = root.operands if root.opcode == "tuple" else [root] * len(unpacked(root.shape))
        # A TPU repeats a collective in each fusion that advances it. Its buffers count in the one that ends it.
        roles = {role_of(inst) for inst in body.instructions if inst.opcode == "custom-call"}
        is_passing = Role.BEGIN_COLLECTIVE in roles or body.name.startswith("async_collective_fusion")
        needed: dict[Instruction, float] = defaultdict(float)
        written = []
        for output in outputs:
            while forwards_buffer(output) or (output.opcode == "get-tuple-element" and is_passing):
                output = output.operands[0]
            is_handed_on = output.opcode == "parameter" and root.opcode == "tuple"
            if is_handed_on or (is_passing and _is_collective_step(output)):
                written.append(0.0)
            else:
                written.append(self._add_output(output, needed))
        for inst in reversed(execution_order(body)):
            if inst.operands and inst in needed:
                self._pass_to_operands(inst, min(1.0, needed[inst]), needed)
        return _Shares([min(1.0, needed.get(parameter, 0.0)) for parameter in body.parameters], written)

    @staticmethod
    def _add_output(output: Instruction, needed: dict[Instruction, float]) -> float:
        """Notes what an output needs, and gives the share of it that is written."""
        if not updates_of(output):
            needed[output] = 1.0
            return 1.0
        written = 0.0
        while updates := updates_of(output):  # several updates may follow one another
            target, update = updates[0]
            written += _share(update, target)
            for operand in output.operands[len(updates) :]:
                needed[operand] = 1.0
            if output.opcode == "scatter":
                for changed, rows in updates:
                    needed[changed] += _share(rows, changed)
            output = target
            while forwards_buffer(output):
                output = output.operands[0]
        if output.opcode == "parameter":
            return min(1.0, written)
        needed[output] = 1.0  # it is computed here, and so not in place
        return 1.0

    def _pass_to_operands(self, inst: Instruction, share: float, needed: dict[Instruction, float]) -> None:
        operands = inst.operands
        if inst.opcode in _REARRANGES:
            for operand in dict.fromkeys(operands):
                needed[operand] += share
        elif inst.opcode in _PICKS:
            needed[operands[0]] += share * _share(inst, operands[0])
            needed.update(dict.fromkeys(operands[1:], 1.0))
        elif inst.opcode == "fusion":
            for operand, inner in zip(operands, self._shares[self._module.callees(inst)[0]].read):
                needed[operand] += inner
        else:
            needed.update(dict.fromkeys(operands, 1.0))
