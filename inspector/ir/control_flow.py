"""How calls, fusions, loops, branches and asynchronous wrappers run the computations that they name."""

from enum import Enum, auto
from typing import NamedTuple

from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import UNKNOWN, subshape
from inspector.ir.traits import follows_start, result_index


class CallKind(Enum):
    __hash__ = object.__hash__  # that of `Enum` is Python code

    CALL = auto()
    FUSION = auto()
    ASYNC = auto()
    LOOP_CONDITION = auto()
    LOOP_BODY = auto()
    BRANCH = auto()
    APPLIED = auto()  # as a reducer is, on elements; or by a custom call, in a way that is not known


class Call(NamedTuple):
    kind: CallKind
    callee: Computation
    operands: slice  # of the caller, that become the callee's parameters


class Loop(NamedTuple):
    instruction: Instruction
    condition: Computation
    body: Computation

    @property
    def initial_state(self) -> Instruction:
        return self.instruction.operands[0]


class Conditional(NamedTuple):
    """A `conditional` in either of its spellings. Branch n takes operand n + 1."""

    branches: tuple[Computation, ...]
    is_predicated: bool

    def branch_for(self, selector: int) -> int:
        """The number of the branch that runs. True picks the first, and a number out of range the last."""
        if self.is_predicated:
            return 0 if selector else 1
        return selector if 0 <= selector < len(self.branches) else len(self.branches) - 1


_KIND_OF_WRAPPER = {
    "call": CallKind.CALL,
    "fusion": CallKind.FUSION,
    "async-start": CallKind.ASYNC,
    "call-start": CallKind.ASYNC,
    "fusion-start": CallKind.ASYNC,
}
_EVERY_OPERAND = slice(None)


def loop_of(module: Module, inst: Instruction) -> Loop | None:
    """None unless it is a `while` that has a state, a condition and a body."""
    if inst.opcode != "while" or not inst.operands:
        return None
    condition = module.by_name.get(inst.attributes.condition)
    body = module.by_name.get(inst.attributes.body)
    return Loop(inst, condition, body) if condition and body else None


def conditional_of(module: Module, inst: Instruction) -> Conditional | None:
    """None unless it is a `conditional` whose branches are all defined."""
    if inst.opcode != "conditional":
        return None
    attributes = inst.attributes
    names = attributes.branch_computations or (attributes.true_computation, attributes.false_computation)
    if not all(name in module.by_name for name in names):
        return None
    branches = tuple(module.by_name[name] for name in names)
    return Conditional(branches, is_predicated=not attributes.branch_computations)


def wrapped_computation(module: Module, inst: Instruction) -> Computation | None:
    """What a call, a fusion or the start of an asynchronous one runs, once, on all of its operands."""
    if inst.opcode not in _KIND_OF_WRAPPER:
        return None
    names = inst.attributes.callees
    return module.by_name.get(names[0]) if names else None


def calls_of(module: Module, inst: Instruction) -> list[Call]:
    """The computations that it runs, in the order that they may run. An update or a done runs none."""
    if follows_start(inst):
        return []
    if wrapped := wrapped_computation(module, inst):
        return [Call(_KIND_OF_WRAPPER[inst.opcode], wrapped, _EVERY_OPERAND)]
    if loop := loop_of(module, inst):
        return [
            Call(CallKind.LOOP_CONDITION, loop.condition, _EVERY_OPERAND),
            Call(CallKind.LOOP_BODY, loop.body, _EVERY_OPERAND),
        ]
    if conditional := conditional_of(module, inst):
        return [Call(CallKind.BRANCH, branch, slice(n, n + 1)) for n, branch in enumerate(conditional.branches, 1)]
    return [Call(CallKind.APPLIED, callee, slice(0)) for callee in dict.fromkeys(module.callees(inst))]


def unwrapped(start: Instruction) -> Instruction:
    """The instruction that a short form such as `slice-start` runs. Any other is returned as it is."""
    row = OPCODES.get(start.opcode)
    if row is None or not row.wraps or row.step != "start":
        return start
    shape = subshape(start.shape, result_index(start)) or UNKNOWN
    return Instruction(
        start.name,
        row.wraps,
        shape,
        start.operands,
        start.attributes,
        start.start,
        start.length,
        start.literal,
        start.control_predecessors,
    )
