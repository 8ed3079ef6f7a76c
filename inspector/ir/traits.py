"""Questions about an instruction that the tables of opcodes and custom calls answer."""

from inspector.ir.custom_calls import ANNOTATIONS, Role, custom_call_target, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import (
    ASYNC_HANDLE,
    DONE_OF,
    ELEMENTWISE,
    HANDLE_LAYOUT,
    OPCODES,
    PLAIN_OPCODES,
    START_OF,
    Family,
    Forwards,
)
from inspector.ir.shape import ShapeIndex

_FORWARDING_ROLES = ANNOTATIONS | {Role.COLLECTIVE_DONE}
_HANDLE_ROLES = ANNOTATIONS | {Role.SHARDY_ENTER_MANUAL, Role.SHARDY_LEAVE_MANUAL}
# Analyses ask these of every instruction, and a set answers several times faster than a flag.
_FORWARDING_VALUE = {opcode for opcode in PLAIN_OPCODES if Forwards.VALUE in OPCODES[opcode].forwards}
_FORWARDING_BUFFER = {opcode for opcode in PLAIN_OPCODES if Forwards.BUFFER in OPCODES[opcode].forwards}
FOLLOWING_START = {*START_OF, *(opcode for opcode, row in OPCODES.items() if row.step in ("update", "done"))}
AWAITING_DONE = {*DONE_OF, *(opcode for opcode, row in OPCODES.items() if row.step in ("start", "update"))}


def meant_opcode(inst: Instruction) -> str:
    """Returns its opcode, or that of the asynchronous collective which a custom call stands for."""
    if inst.opcode == "custom-call" and role_of(inst) in (Role.COLLECTIVE_START, Role.COLLECTIVE_DONE):
        return inst.attributes.custom_call_target
    return inst.opcode


def family_of(inst: Instruction) -> Family | None:
    row = OPCODES.get(inst.opcode)
    return row.family if row else None


def is_elementwise(inst: Instruction) -> bool:
    return inst.opcode in ELEMENTWISE


def forwards(inst: Instruction) -> Forwards:
    """What the result has in common with operand 0."""
    if inst.opcode == "custom-call":
        passes_on = role_of(inst) in _FORWARDING_ROLES
        return Forwards.BOTH if passes_on and len(inst.operands) == 1 else Forwards.NOTHING
    row = OPCODES.get(inst.opcode)
    return row.forwards if row else Forwards.NOTHING


def forwards_value(inst: Instruction) -> bool:
    if inst.opcode == "custom-call":
        return Forwards.VALUE in forwards(inst)
    return inst.opcode in _FORWARDING_VALUE


def forwards_buffer(inst: Instruction) -> bool:
    if inst.opcode == "custom-call":
        return Forwards.BUFFER in forwards(inst)
    return inst.opcode in _FORWARDING_BUFFER


def carries_handles(inst: Instruction) -> bool:
    """Whether it may stand between the start of an asynchronous operation and its done.

    This is the list of XLA's verifier, and so it cannot follow from `forwards`.
    """
    return (
        inst.opcode in ("tuple", "get-tuple-element", "opt-barrier", "copy")
        or role_of(inst) in _HANDLE_ROLES
        or custom_call_target(inst) in ("LocalToGlobalShape", "GlobalToLocalShape")
    )


def async_step(inst: Instruction) -> str:
    """The word start, update or done for `async-*` and its short forms, and otherwise empty."""
    row = OPCODES.get(inst.opcode)
    return row.step if row else ""


def awaits_done(inst: Instruction) -> bool:
    """Whether it is a step of an asynchronous operation other than the last."""
    return inst.opcode in AWAITING_DONE


def follows_start(inst: Instruction) -> bool:
    """Whether it is a step of an asynchronous operation other than the first."""
    return inst.opcode in FOLLOWING_START


def result_index(start: Instruction) -> ShapeIndex:
    """Where the shape of a start holds the result that its done will give. Empty for any other instruction."""
    if start.opcode in HANDLE_LAYOUT:
        return HANDLE_LAYOUT[start.opcode].result
    return ASYNC_HANDLE.result if async_step(start) == "start" else ()
