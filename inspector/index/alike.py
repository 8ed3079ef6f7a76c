"""Keys that alike instructions and fused computations share, so that what follows from them is worked out once."""

from collections.abc import Hashable

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Computation, Instruction

_CUSTOM_CALLS = ("custom-call", "custom-call-start")  # their config says what they compute; any other only tunes


def form_of(inst: Instruction) -> tuple[Hashable, ...]:
    """Returns its opcode, shapes and attributes, and which operands repeat. Metadata and callees are left out."""
    operands, attributes = inst.operands, inst.attributes
    config = inst.opcode in _CUSTOM_CALLS and attributes.backend_config
    if len(operands) == 1:
        return inst.opcode, inst.shape.identity, attributes.cache_key, config, operands[0].shape.identity
    given: list[Hashable] = [operand.shape.identity for operand in operands]
    if len(set(operands)) < len(operands):
        given += map({operand: number for number, operand in enumerate(operands)}.get, operands)
    return inst.opcode, inst.shape.identity, attributes.cache_key, config, *given


@cached
def first_alike(index: ModuleIndex) -> dict[Computation, Computation]:
    """Returns, for each fused computation and callees first, the first that is equal but for names and metadata.

    The two have matching instructions at each position. What those apply, as a reduction does, is not compared.
    """
    firsts: dict[Hashable, Computation] = {}
    found: dict[Computation, Computation] = {}
    for body in filter(index.fused.__contains__, index.callees_first):
        # A TPU tells the steps of a collective by their names.
        key: list[Hashable] = [body.name.partition(".")[0] if body.in_order else body]
        positions: dict[Instruction, int] = {}
        for inst in body.instructions:
            positions[inst] = len(positions)
            key += inst.opcode, inst.shape.identity, inst.literal, inst.attributes.cache_key
            if inst.opcode in _CUSTOM_CALLS:
                key.append(inst.attributes.backend_config)
            for operand in inst.operands:
                key.append(positions.get(operand))
        for inst in index.calls[body]:
            key += map(found.get, index.module.callees(inst))
        key.append(positions[body.root])
        found[body] = firsts.setdefault(tuple(key), body)
    return found
