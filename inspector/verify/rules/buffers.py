"""Mutable buffers, written `b(f32[4])`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from inspector.base.formatting import braced
from inspector.ir.custom_calls import Role, custom_call_target, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.shape import ArrayShape, BufferShape, Shape, ShapeIndex, TupleShape, is_known, leaves
from inspector.ir.shape_equality import Relation, same
from inspector.ir.source import NAME, SHAPE
from inspector.ir.traits import async_step
from inspector.verify.checks import (
    Phase,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding, Findings, Level

if TYPE_CHECKING:
    from inspector.index.value_tracing import TracedValue

_same_bounds = Relation(lambda a, b: same(a, b) and a.dynamic == b.dynamic)
_ALIASING = "output_to_operand_aliasing"
_WRITERS = frozenset({"custom-call", "call", "fusion", "while", "conditional", "dynamic-update-slice"})


def _buffers(shape: Shape) -> list[ShapeIndex]:
    return [index for index, leaf in leaves(shape) if isinstance(leaf, BufferShape)]


def _holds_a_buffer(shape: Shape) -> bool:
    if isinstance(shape, TupleShape):
        return any(_holds_a_buffer(part) for part in shape.elements if not isinstance(part, ArrayShape))
    return isinstance(shape, BufferShape)


def _may_hold_buffers(inst: Instruction, context: RuleContext) -> bool:
    parent = context.index.parent[inst]
    if inst.opcode in ("custom-call", "tuple", "get-tuple-element", "while") or async_step(inst):
        return True
    if any(map(async_step, context.index.callers(parent))):
        return True
    if inst.opcode == "dynamic-update-slice":
        return not any(_buffers(operand.shape) for operand in inst.operands[1:])
    if inst.opcode == "call":
        return inst.attributes.frontend("_xla_stream_annotation") is not None
    return inst.opcode == "parameter" and parent is not context.module.entry


def _custom_call_error(inst: Instruction) -> str:
    role = role_of(inst)
    aliases = inst.attributes.output_to_operand_aliasing
    shapes = [*(operand.shape for operand in inst.operands), inst.shape]
    if not all(map(is_known, shapes)):
        return ""
    if role is Role.CREATE_BUFFER:
        if inst.operands or not isinstance(inst.shape, BufferShape):
            return "CreateBuffer takes nothing, and gives a buffer"
        return ""
    if role in (Role.PIN, Role.UNPIN):
        array, buffer = (shapes[0], shapes[-1]) if role is Role.PIN else (shapes[-1], shapes[0])
        if len(shapes) != 2 or not isinstance(array, ArrayShape) or not _same_bounds(BufferShape(array), buffer):
            return "Pin turns one array into a buffer of its shape, and Unpin does the reverse"
        return "" if len(aliases) == 1 else f"{custom_call_target(inst)} needs exactly one entry in {_ALIASING}"
    outputs = Counter(alias.output_index for alias in aliases)
    inputs = Counter((alias.parameter, alias.parameter_index) for alias in aliases)
    for index in _buffers(inst.shape):
        if outputs[index] != 1:
            return f"the buffer at {braced(index)} of the result must be in exactly one entry of {_ALIASING}"
    for number, operand in enumerate(inst.operands):
        for index in _buffers(operand.shape):
            if inputs[number, index] != 1:
                return f"the buffer at {braced(index)} of operand {number} must be in exactly one entry of {_ALIASING}"
    return ""


def _written_by(inst: Instruction, context: RuleContext) -> Iterator["TracedValue"]:
    """Each buffer among the operands, where it was last given a value. Only tuples are looked through."""
    from inspector.index.value_tracing import Through, TracedValue, Tracer  # few modules have buffers

    tracer = Tracer(context.index, Through.NOTHING, passes_on=lambda _: False)
    for operand in inst.operands:
        for index in _buffers(operand.shape):
            yield from tracer.origins(TracedValue(operand, index))


def _writes_buffers(inst: Instruction, computation: Computation, context: RuleContext) -> bool:
    if inst is computation.root and inst.opcode == "tuple":  # it hands them to the next iteration
        return any(caller.opcode == "while" for caller in context.index.callers(computation))
    return inst.opcode in _WRITERS


@module_rule("buffer", Level.ERROR, Phase.BUFFERS)
def buffer(context: RuleContext) -> Findings:
    """A buffer may pass only through custom calls, tuples, loops and dynamic-update-slice, with one writer at a time.

    `CreateBuffer` and `Pin` make one, and `Unpin` turns it back into an array. Any other custom call aliases each
    buffer that it takes to one that it gives.

    Example:
        made = b(f32[4]) custom-call(), custom_call_target="CreateBuffer"
        twin = b(f32[4]) copy(made)
    """
    compound = [shape for shape in context.shapes if not isinstance(shape, ArrayShape)]
    with_buffers = {shape.identity for shape in compound if _holds_a_buffer(shape)}
    for inst in context.valid_instructions("custom-call"):
        if not with_buffers and role_of(inst) not in (Role.CREATE_BUFFER, Role.PIN, Role.UNPIN):
            continue
        if error := _custom_call_error(inst):
            yield Finding(error, at=inst)
    if with_buffers:
        for computation in context.module.computations:
            yield from _use_errors(computation, with_buffers, context)


def _use_errors(computation: Computation, with_buffers: set[object], context: RuleContext) -> Findings:
    """`with_buffers` has the identities of the shapes that hold a buffer."""
    is_traceable = computation.in_order and context.invalid.isdisjoint(computation.instructions)
    writers: dict[TracedValue, Instruction] = {}
    for inst in computation.instructions:
        if inst in context.invalid or with_buffers.isdisjoint(one.shape.identity for one in (inst, *inst.operands)):
            continue
        if not _may_hold_buffers(inst, context):
            where = "a parameter of the entry" if inst.opcode == "parameter" else inst.opcode
            yield Finding(f"{where} cannot take or give a buffer", part=SHAPE, help="Unpin it first", at=inst)
        elif is_traceable and _writes_buffers(inst, computation, context):
            for source in _written_by(inst, context):
                first = writers.setdefault(source, inst)
                if first is not inst:
                    message = f"the buffer from {source.inst.name} is written by both {first.name} and {inst.name}"
                    yield Finding(
                        message,
                        part=NAME,
                        help="hand the first one's result to the second",
                        at=inst,
                        related=[("written here too", first)],
                    )
