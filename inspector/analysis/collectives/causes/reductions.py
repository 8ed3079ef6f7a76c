"""The cause of an all-reduce or a reduce-scatter: whose partial results it adds up."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.analysis.collectives.cause import Cause, CauseKind
from inspector.analysis.collectives.causes.flow import (
    Producer,
    argument_behind,
    consumers_of,
    defined_operands,
    elements_of,
    is_pointwise,
    producer_of,
)
from inspector.analysis.collectives.causes.naming import (
    argument_text,
    axes_text,
    operation_text,
    primitive_of,
    source_of,
)
from inspector.analysis.collectives.causes.weights import names_a_weight
from inspector.analysis.collectives.collectives import Collective
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.custom_calls import Role, calls_python, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.program.matmuls import is_matmul
from inspector.program.op_name import Phase
from inspector.program.scopes import place_of

_MAX_STEPS = 48  # on either side of the collective
_SUMMING = ("reduce", "reduce-window", "select-and-scatter", "scatter", "gather", "custom-call")
_ASSEMBLING = ("concatenate", "dynamic-update-slice")


class _Fate(NamedTuple):
    """What becomes of a value by elementwise steps alone."""

    steps: list[Instruction]
    is_result: bool  # of the module, or else of the backward pass
    is_activation: bool  # the model goes on to compute with it


def summing_behind(index: ModuleIndex, operand: Instruction) -> Producer | None:
    """The nearest dot or reduction behind `operand`. XLA moves sums past additions and masks, and out of loops."""
    values = [operand]
    for value in values:
        producer = producer_of(index, value)
        inst = producer.inst
        if is_matmul(inst) or inst.opcode in _SUMMING:
            return producer
        earlier = list(producer.others)
        if inst.opcode == "select":
            earlier += defined_operands(index, inst)[1:]
        elif inst.opcode in ("add", "subtract", "negate", "multiply", "divide", *_ASSEMBLING):
            earlier += sorted(defined_operands(index, inst), key=elements_of, reverse=True)
        values += [one for one in earlier if one not in values][: _MAX_STEPS - len(values)]
    return None


def _updates(index: ModuleIndex, scatter: Instruction, value: Instruction) -> bool:
    """Whether `value` is what the scatter adds to, as when an embedding is also the last layer."""
    return any(value in producer_of(index, operand).chain for operand in defined_operands(index, scatter)[:1])


def _fate(index: ModuleIndex, result: Instruction) -> _Fate:
    steps = [result]
    is_result = False
    for value in steps:
        users = consumers_of(index, value)
        is_result = is_result or users.is_output
        for user in users.instructions:
            is_past_model = place_of(index, user).phase is Phase.OTHER
            is_result = is_result or is_past_model
            if is_matmul(user) and not is_past_model:
                return _Fate(steps, is_result=False, is_activation=True)
            passes_on = is_pointwise(user) and elements_of(user) <= elements_of(value)
            if passes_on or user.opcode in _ASSEMBLING or (user.opcode == "scatter" and _updates(index, user, value)):
                if user not in steps and len(steps) < _MAX_STEPS:
                    steps.append(user)
    return _Fate(steps, is_result=is_result, is_activation=False)


def _operand_producers(index: ModuleIndex, inst: Instruction) -> Iterator[Producer]:
    return (producer_of(index, operand) for operand in defined_operands(index, inst))


def _phase(index: ModuleIndex, summing: Instruction) -> Phase | None:
    """One that a pass left unnamed is in the backward pass if an operand is."""
    if primitive_of(summing):
        return place_of(index, summing).phase
    phases = {place_of(index, one.inst).phase for one in _operand_producers(index, summing)}
    if Phase.BACKWARD in phases:
        return Phase.BACKWARD
    return None if phases <= {None} else Phase.OTHER


def _gradient_steps(index: ModuleIndex, summing: Instruction, result: Instruction) -> list[Instruction]:
    """What updates an argument with `result`. Empty unless that is an argument's gradient."""
    phase = _phase(index, summing)
    if phase not in (Phase.BACKWARD, None):
        return []
    if phase is None:  # only its form can tell: a weight's gradient is a product of two activations
        uses_weight = any(argument_behind(index, one) for one in _operand_producers(index, summing))
        if elements_of(result) == 1 or (uses_weight and is_matmul(summing)):
            return []
    fate = _fate(index, result)
    if fate.is_activation or not fate.is_result:
        return []
    if phase is None and not any(_arguments_in(index, step) for step in fate.steps):
        return []
    return fate.steps


@cached
def _arguments_in(index: ModuleIndex, step: Instruction) -> tuple[Instruction, ...]:
    """Returns the entry's parameters that an elementwise step combines whole with its other operands."""
    if not is_pointwise(step):
        return ()
    whole = (one for one in _operand_producers(index, step) if elements_of(one.inst) == elements_of(step))
    return tuple(filter(None, (argument_behind(index, one) for one in whole)))


def _gradient_text(index: ModuleIndex, steps: list[Instruction], operation: str) -> str:
    """The optimizer's state has the name of its weight after a prefix, so the shortest name is the weight's."""
    names = [argument_text(index, one) for step in steps for one in _arguments_in(index, step)]
    names = [name for name in names if not name.startswith("argument ")]
    if weights := list(filter(names_a_weight, names)):
        return f"the gradient of {min(weights, key=len)}"
    return f"the gradient that updates {min(names, key=len)}" if names else f"the gradient from {operation}"


def reduction_cause(
    index: ModuleIndex, collective: Collective, operand: Instruction, result: Instruction, names_weight: bool = True
) -> Cause | None:
    """None if it finishes no sum. XLA also moves data by adding zeros to it. Naming a gradient's weight is slow."""
    inst = collective.site.instruction
    producer = summing_behind(index, operand)
    if producer is None:
        return None
    summing = producer.inst
    # The partitioner names a sum for its operation, but a combined one has the name of just one of its parts.
    own = [inst] if len(inst.operands) == 1 else []
    computing = [step for step in reversed(producer.chain) if step.opcode not in COLLECTIVE_KIND]
    source = source_of(index, *own, *computing)
    named = summing if primitive_of(summing) or not own or not primitive_of(inst) else inst
    operation = operation_text(index, named, source)
    axes = axes_text(collective)
    if calls_python(summing):
        text = f"{operation_text(index, summing)} runs on one device, whose result is then sent to all over {axes}"
        return Cause(kind=CauseKind.RESHARD, source=source_of(index, summing), text=text, culprit=summing)
    if steps := _gradient_steps(index, summing, result):
        gradient = _gradient_text(index, steps if names_weight else [], operation)
        text = f"{gradient} is summed over {axes}, whose devices share the argument"
        return Cause(kind=CauseKind.GRADIENT_SUM, source=source, text=text, culprit=summing)
    verb = "reads along" if summing.opcode == "gather" else "reduces"
    text = f"{operation} {verb} a dimension that is sharded over {axes}, so each device has a partial result"
    if summing.opcode == "custom-call" and role_of(summing) is Role.UNKNOWN:  # what it computes is not known
        text = f"the results of {operation} on each device are combined over {axes}"
    return Cause(kind=CauseKind.PARTIAL_SUM, source=source, text=text, culprit=summing)
