"""Which of a module's inputs are reused for outputs, and which could be."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import StrEnum
from functools import cache, partial
from itertools import islice, product
from typing import NamedTuple

from inspector.analysis.memory.alias_checks import effective_aliases
from inspector.analysis.memory.alias_config import entry_shapes
from inspector.base.formatting import braced
from inspector.index.dependence import execution_order
from inspector.ir.aliases import Alias, AliasKind
from inspector.ir.module import Instruction, Module
from inspector.ir.shape import ArrayShape, ShapeIndex, arrays, byte_size, leaves
from inspector.text.metadata import metadata_of

_MAX_TRACED = 4096  # parameters whose dependents are worked out, at one bit each
_MAX_TRIED = 63  # inputs of an output's size, in looking for one that feeds it


class Donation(StrEnum):
    """Whether an input is donated, and whether an output can take its memory."""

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
    return metadata_of(parameter).op_name or parameter.name


def _feeds(module: Module, candidates: list[Input]) -> Callable[[Iterable[Input], ShapeIndex], Iterator[Input]]:
    """Returns what picks, from some inputs, those that an output is computed from."""
    entry = module.entry
    traced = list(dict.fromkeys(candidate.parameter for candidate in candidates))[:_MAX_TRACED]
    bits = {number: 1 << bit for bit, number in enumerate(traced)}
    sources: dict[Instruction, int] = {}
    for inst in execution_order(entry):
        mask = bits.get(int(inst.literal), 0) if inst.opcode == "parameter" else 0
        for operand in inst.operands:
            mask |= sources.get(operand, 0)
        sources[inst] = mask

    def feeds(inputs: Iterable[Input], output: ShapeIndex) -> Iterator[Input]:
        producer = entry.root
        if output and producer.opcode == "tuple" and output[0] < len(producer.operands):
            producer = producer.operands[output[0]]
        mask = sources.get(producer, 0)
        return (one for one in (inputs if mask else ()) if mask & bits.get(one.parameter, 0))

    return feeds


def _matches(module: Module, free: list[Input], outputs: dict[ShapeIndex, ArrayShape]) -> dict[Input, ShapeIndex]:
    """Pairs equal sizes within a memory space: donors first, then equal shapes, then an output's own sources."""
    matched: dict[Input, ShapeIndex] = {}
    feeds = cache(partial(_feeds, module, free))  # it walks the whole entry, and is seldom needed
    keys: list[Callable[[ArrayShape], Hashable]] = [
        lambda array: (array.memory_space, array.element, array.dims),
        lambda array: (array.memory_space, array.bytes),
    ]
    for status, key, must_feed in product((Donation.UNUSED, Donation.KEPT), keys, (True, False)):
        waiting: defaultdict[Hashable, deque[Input]] = defaultdict(deque)
        for one in free:
            if one.status is status and one not in matched:
                waiting[key(one.shape)].append(one)
        for index, array in list(outputs.items()):
            alike = waiting[key(array)]
            fitting = feeds()(islice(alike, _MAX_TRIED), index) if must_feed and alike else iter(alike)
            if chosen := next(fitting, None):
                alike.remove(chosen)
                matched[chosen] = index
                del outputs[index]
    return matched


def _inputs(module: Module) -> list[Input]:
    """As the header has them, with no output matched to those that it does not alias."""
    donors = set(module.donors)
    aliases = {(alias.parameter, alias.parameter_index): alias for alias in effective_aliases(module.aliases)}
    names = {int(parameter.literal): argument_name(parameter) for parameter in module.entry.parameters}
    inputs = []
    for number, shape in enumerate(entry_shapes(module).parameters):
        for index, array in arrays(shape):
            one = Input(
                name=names.get(number, f"parameter {number}") + (braced(index) if index else ""),
                parameter=number,
                parameter_index=index,
                shape=array,
                bytes=byte_size(array),
                status=Donation.UNUSED if (number, index) in donors else Donation.KEPT,
            )
            if alias := aliases.get((number, index)):
                one = one._replace(status=Donation.ALIASED, output_index=alias.output_index, kind=alias.kind)
            inputs.append(one)
    return inputs


def donation_audit(module: Module) -> list[Input]:
    """Every input array. A fit is a hint: only the caller knows whether it still needs the input."""
    results = list(arrays(entry_shapes(module).result))
    inputs = _inputs(module)
    if any(array.dynamic for _, array in results):
        return inputs
    taken = {alias.output_index for alias in module.aliases}
    outputs = {index: array for index, array in results if index not in taken and byte_size(array)}
    free = [one for one in inputs if one.status is not Donation.ALIASED and one.bytes and not one.shape.dynamic]
    matched = _matches(module, free, outputs) if outputs and free else {}
    fitted = {Donation.UNUSED: Donation.OFFERED, Donation.KEPT: Donation.MISSED}
    return [
        one._replace(status=fitted[one.status], output_index=matched[one]) if one in matched else one for one in inputs
    ]


def donations_of(module: Module, more: Iterable[Alias] = ()) -> dict[int, int]:
    """Returns the position of the result that takes each donated input, by the input's, with tuples split."""
    aliases = [*module.aliases, *more]
    if module.donors:
        offered = (one for one in donation_audit(module) if one.status is Donation.OFFERED)
        aliases += [Alias(one.output_index or (), one.parameter, one.parameter_index) for one in offered]
    entry = module.entry
    ends = ((int(one.literal), index) for one in entry.parameters for index, _ in leaves(one.shape))
    inputs = {end: position for position, end in enumerate(sorted(ends))}
    outputs = {index: position for position, (index, _) in enumerate(leaves(entry.root.shape))}
    return {
        inputs[alias.parameter, alias.parameter_index]: outputs[alias.output_index]
        for alias in aliases
        if (alias.parameter, alias.parameter_index) in inputs and alias.output_index in outputs
    }
