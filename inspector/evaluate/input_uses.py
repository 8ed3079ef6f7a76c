"""What the entry's integer inputs decide: positions in arrays, the ends of loops, and branches."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from inspector.ir.control_flow import Call, CallKind, calls_of, conditional_of, loop_of
from inspector.ir.custom_calls import MANUAL_BOUNDARIES, role_of
from inspector.ir.element_types import Kind
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.shape import ArrayShape, ShapeIndex, arrays
from inspector.ir.traits import forwards_value

Leaf: TypeAlias = tuple[Instruction, ShapeIndex]

_READS_AT_INDICES = ("gather", "dynamic-slice")


class InputUses(NamedTuple):
    """For arrays of the entry's parameters. Those that decide nothing are left out."""

    positions: dict[Leaf, int]  # the most that it may be choosing among
    branches: dict[Leaf, int]  # likewise
    loop_bounds: set[Leaf]


def _dims(inst: Instruction) -> tuple[int, ...]:
    return next((array.dims for _, array in arrays(inst.shape)), ())


def _iota_length(inst: Instruction) -> int:
    """0 unless it is an iota, perhaps broadcast, reshaped or converted."""
    while inst.opcode in ("broadcast", "reshape", "convert"):
        inst = inst.operands[0]
    return _dims(inst)[inst.attributes.iota_dimension] if inst.opcode == "iota" else 0


def _position_operands(inst: Instruction) -> Iterator[tuple[Instruction, int]]:
    """Each operand that picks a position, and how many positions there are."""
    if inst.opcode == "dynamic-slice":
        yield from zip(inst.operands[1:], _dims(inst.operands[0]))
    elif inst.opcode == "dynamic-update-slice":
        yield from zip(inst.operands[2:], _dims(inst))
    elif inst.opcode == "gather":
        for axis in inst.attributes.start_index_map:
            yield inst.operands[1], _dims(inst.operands[0])[axis]
    elif inst.opcode == "scatter":
        for axis in inst.attributes.scatter_dims_to_operand_dims:
            yield inst.operands[len(inst.operands) // 2], _dims(inst)[axis]
    elif inst.opcode == "compare":  # with an iota, it makes a mask or a one-hot vector
        for operand, other in zip(inst.operands, reversed(inst.operands)):
            if length := _iota_length(other):
                yield operand, length


class _Flow:
    """Follows values back to the entry's parameters. All the callers of a computation are taken together."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._callers: dict[Instruction, list[tuple[Instruction, Call]]] = {}  # by the callee's parameters
        for _, inst in module.sites():
            for call in calls_of(module, inst) if inst.attributes.callees else ():
                for parameter in call.callee.parameters:
                    self._callers.setdefault(parameter, []).append((inst, call))

    def largest_reaching(self, uses: Iterable[tuple[Instruction, int]], through: Kind) -> dict[Leaf, int]:
        """For each input that reaches any of `uses` through elements of those kinds, the largest of their numbers."""
        largest: dict[Leaf, int] = {}
        for used, number in sorted(uses, key=lambda use: -use[1]):
            pending: list[Leaf] = [(used, ())]
            while pending:
                leaf = pending.pop()
                if leaf not in largest:
                    largest[leaf] = number
                    pending.extend(self._sources(*leaf, through))
        inputs = set(self._module.entry.parameters)
        return {leaf: number for leaf, number in largest.items() if leaf[0] in inputs}

    def _sources(self, inst: Instruction, index: ShapeIndex, through: Kind) -> Iterator[Leaf]:
        if inst.opcode == "parameter":
            for caller, call in self._callers.get(inst, ()):
                yield from ((given, index) for given in caller.operands[call.operands][int(inst.literal) :][:1])
                if caller.opcode == "while":
                    yield caller, index
        elif inst.opcode == "get-tuple-element":
            yield inst.operands[0], (inst.attributes.index, *index)
        elif index and (inst.opcode == "tuple" or role_of(inst) in MANUAL_BOUNDARIES):
            yield inst.operands[index[0]], index[1:]
        elif forwards_value(inst):
            yield inst.operands[0], index
        elif loop := loop_of(self._module, inst):
            yield from ((loop.initial_state, index), (loop.body.root, index))
        elif callees := [call.callee for call in calls_of(self._module, inst) if call.kind is not CallKind.APPLIED]:
            yield from ((callee.root, index) for callee in callees)
        else:
            for operand in inst.operands[:1] if inst.opcode in _READS_AT_INDICES else inst.operands:
                if isinstance(operand.shape, ArrayShape) and operand.shape.element.kind in through:
                    yield operand, ()


def input_uses(module: Module, running: Iterable[Computation]) -> InputUses:
    positions, selectors, conditions = [], [], []
    for computation in running:
        for inst in computation.instructions:
            positions += list(_position_operands(inst))
            if conditional := conditional_of(module, inst):
                selectors.append((inst.operands[0], len(conditional.branches)))
            elif loop := loop_of(module, inst):
                conditions.append((loop.condition.root, 1))
    flow = _Flow(module)
    return InputUses(
        positions=flow.largest_reaching(positions, Kind.INTEGER),
        branches=flow.largest_reaching(selectors, Kind.INTEGER | Kind.PRED),
        loop_bounds=set(flow.largest_reaching(conditions, Kind.INTEGER | Kind.PRED)),
    )
