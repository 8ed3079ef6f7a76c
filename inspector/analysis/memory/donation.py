"""Which of a module's inputs are reused for outputs, and which could be."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from enum import StrEnum
from typing import NamedTuple

from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.memory.alias_checks import effective_aliases
from inspector.analysis.memory.alias_config import entry_shapes
from inspector.ir.aliases import AliasKind
from inspector.ir.formatting import braced
from inspector.ir.module import Instruction, Module
from inspector.ir.shape import ArrayShape, ShapeIndex, arrays, byte_size
from inspector.text.metadata import metadata

_MAX_TRACED = 4096  # parameters whose dependents are worked out, at one bit each


class Donation(StrEnum):
    ALIASED = "aliased"
    OFFERED = "donated, and an output fits"
    UNUSED = "donated, but unused"
    MISSED = "not donated, but an output fits"
    KEPT = "not donated"


class Input(NamedTuple):
    """One array among the entry's parameters."""

    name: str  # the user's own, where `op_name` has it
    parameter: int
    parameter_index: ShapeIndex
    shape: ArrayShape
    bytes: int | None
    status: Donation = Donation.KEPT
    output_index: ShapeIndex | None = None  # that it is aliased to, or that fits it
    kind: AliasKind | None = None


def argument_name(parameter: Instruction) -> str:
    return str(metadata(parameter).get("op_name") or parameter.name)


def _feeds(module: Module, candidates: list[Input]) -> Callable[[Input, ShapeIndex], bool]:
    """A test of whether an output is computed from an input."""
    entry = module.entry
    bits = {number: 1 << bit for bit, number in enumerate(list({c.parameter: None for c in candidates})[:_MAX_TRACED])}
    sources: dict[Instruction, int] = {}
    for inst in execution_order(entry) if bits else ():
        mask = bits.get(int(inst.literal), 0) if inst.opcode == "parameter" else 0
        for operand in inst.operands:
            mask |= sources.get(operand, 0)
        sources[inst] = mask

    def feeds(one: Input, output: ShapeIndex) -> bool:
        producer = entry.root.operands[output[0] : output[0] + 1] if output and entry.root.opcode == "tuple" else ()
        return bool(sources.get((*producer, entry.root)[0], 0) & bits.get(one.parameter, 0))

    return feeds


def _matches(module: Module, free: list[Input], outputs: dict[ShapeIndex, ArrayShape]) -> dict[Input, ShapeIndex]:
    """Pairs equal sizes within a memory space: donors first, then equal shapes, then an output's own sources."""
    matched: dict[Input, ShapeIndex] = {}
    feeds = _feeds(module, free)
    keys: list[Callable[[ArrayShape], Hashable]] = [
        lambda a: (a.memory_space, a.element, a.dims),
        lambda a: (a.memory_space, a.bytes),
    ]
    for status, key, traced in (
        (s, k, t) for s in (Donation.UNUSED, Donation.KEPT) for k in keys for t in (True, False)
    ):
        waiting = defaultdict(list)
        for one in reversed(free):
            if one.status is status and one not in matched:
                waiting[key(one.shape)].append(one)
        for index, array in list(outputs.items()):
            line = waiting[key(array)]
            nearest = range(len(line) - 1, max(-1, len(line) - 64), -1)
            if (at := next((n for n in nearest if not traced or feeds(line[n], index)), None)) is not None:
                matched[line.pop(at)] = index
                del outputs[index]
    return matched


def donation_audit(module: Module) -> list[Input]:
    """Every input array. A fit is a hint: only the caller knows whether it still needs the input."""
    program, donors = entry_shapes(module), set(module.donors)
    aliases = {alias[1:3]: alias for alias in effective_aliases(module.aliases)}
    names = {int(parameter.literal): argument_name(parameter) for parameter in module.entry.parameters}
    inputs = []
    for number, shape in enumerate(program.parameters):
        for index, array in arrays(shape):
            name = names.get(number, f"parameter {number}") + (braced(index) if index else "")
            one = Input(
                name,
                number,
                index,
                array,
                byte_size(array),
                Donation.UNUSED if (number, index) in donors else Donation.KEPT,
            )
            if alias := aliases.get((number, index)):
                one = one._replace(status=Donation.ALIASED, output_index=alias.output_index, kind=alias.kind)
            inputs.append(one)
    taken = {alias.output_index for alias in aliases.values()}
    outputs = {index: array for index, array in arrays(program.result) if index not in taken and byte_size(array)}
    if any(array.dynamic for _, array in arrays(program.result)):
        outputs = {}
    free = [one for one in inputs if one.status is not Donation.ALIASED and one.bytes and not one.shape.dynamic]
    matched = _matches(module, free, outputs) if outputs else {}
    fitted = {Donation.UNUSED: Donation.OFFERED, Donation.KEPT: Donation.MISSED}
    return [
        one._replace(status=fitted[one.status], output_index=matched[one]) if one in matched else one for one in inputs
    ]
