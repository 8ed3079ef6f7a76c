"""Whether devices may take different ways through a branch or a loop."""

from enum import Flag, auto

from inspector.analysis.dataflow.constant_folding import is_small_integer
from inspector.analysis.dataflow.value_tracing import Through, TracedValue, Tracer
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.control_flow import loop_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import Family
from inspector.ir.shape import TupleShape, subshape
from inspector.ir.traits import family_of


class Cause(Flag):
    """What a value is computed from, besides constants."""

    NONE = 0
    DEVICE_ID = auto()
    DATA = auto()


def _inputs(index: ModuleIndex, tracer: Tracer, value: TracedValue) -> list[TracedValue] | Cause:
    """The values that it is computed from, or its cause if the search ends here."""
    inst = value.inst
    if not index.is_well_formed(inst):
        return Cause.DATA
    if inst.opcode in ("partition-id", "replica-id"):
        return Cause.DEVICE_ID
    if inst.opcode in ("constant", "iota"):
        return Cause.NONE
    shape = subshape(inst.shape, value.path)
    if shape is None or not (isinstance(shape, TupleShape) or is_small_integer(shape)):
        return Cause.DATA
    # Forgetting which call led here keeps the search linear.
    if sources := [TracedValue(source.inst, source.path) for source in tracer.sources(value)]:
        if inst.opcode == "conditional":
            sources.append(value.operand(0))
        return sources
    if family_of(inst) in (Family.COMMUNICATION, Family.SOURCE, Family.CALL):
        return Cause.DATA
    return list(map(TracedValue, inst.operands))


def deciding_cause(index: ModuleIndex, control: Instruction) -> Cause:
    """What the predicate of a well-formed conditional or while is computed from."""
    tracer = Tracer(index, Through.EVERYTHING)
    loop = loop_of(index.module, control)
    waiting = [TracedValue(loop.condition.root if loop else control.operands[0])]
    seen = set(waiting)
    cause = Cause.NONE
    while waiting:
        inputs = _inputs(index, tracer, waiting.pop())
        if isinstance(inputs, Cause):
            cause |= inputs
        else:
            waiting += [value for value in inputs if value not in seen]
            seen.update(inputs)
    return cause
