"""The operations on either side of a collective: what computed its operand, and what computes with its result."""

from typing import NamedTuple

from inspector.analysis.collectives.collectives import Collective
from inspector.index.devices.participants import collective_kind
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.origins import RealUsers, is_argument, origin_of, real_users
from inspector.index.value_tracing import TracedValue
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, element_count
from inspector.ir.traits import follows_start, is_elementwise

_MAX_HOPS = 8  # nested fusions, wrappers, or the steps of one quantisation; also ends a cycle
_QUANTISED_BITS = 8
_SCALING = frozenset({"multiply", "divide", "clamp", "maximum", "minimum", "round-nearest-even"})


class Producer(NamedTuple):
    chain: list[Instruction]  # from the value back through casts, slices and collectives, and into fusions
    others: list[Instruction]  # what computes it on a later trip, or in another branch

    @property
    def inst(self) -> Instruction:
        return self.chain[-1]


def elements_of(inst: Instruction) -> int:
    return element_count(inst.shape)


def dims_of(inst: Instruction) -> tuple[int, ...] | None:
    return inst.shape.dims if isinstance(inst.shape, ArrayShape) else None


def defined_operands(index: ModuleIndex, inst: Instruction) -> list[Instruction]:
    return [operand for operand in inst.operands if operand in index.parent]


def _inside(index: ModuleIndex, value: TracedValue) -> Instruction:
    """What a fusion's result is within the fusion. Any other value is itself."""
    body = wrapped_computation(index.module, value.inst) if value.inst.opcode == "fusion" else None
    if body is None:
        return value.inst
    if body.root.opcode == "tuple" and value.path:
        elements = defined_operands(index, body.root)[value.path[0] :]
        return elements[0] if elements else value.inst
    return body.root


def _joined_piece(index: ModuleIndex, inst: Instruction) -> Instruction | None:
    """The first piece, if `inst` puts together those of an all-to-all. The CPU backend sends them apart."""
    if inst.opcode == "concatenate":
        for piece in defined_operands(index, inst)[:1]:
            if any(value.inst.opcode == "all-to-all" for value in origin_of(index, piece).chain):
                return piece
    return None


@cached
def producer_of(index: ModuleIndex, value: Instruction) -> Producer:
    chain: list[Instruction] = []
    others: list[Instruction] = []
    for _ in range(_MAX_HOPS):
        origin = origin_of(index, value, through_moves=True)
        chain += [step.inst for step in origin.chain]
        others += [_inside(index, other) for other in origin.others]
        value = _joined_piece(index, chain[-1]) or _inside(index, origin.end)
        if value is chain[-1]:
            break
    return Producer(chain, others)


def _is_quantised(inst: Instruction) -> bool:
    return isinstance(inst.shape, ArrayShape) and inst.shape.element.bits <= _QUANTISED_BITS


@cached
def _scaled(index: ModuleIndex, inst: Instruction) -> Producer | None:
    """Returns the producer of the one operand that is not a scale or a bound, if there is just one."""
    size = elements_of(inst)
    producers = [producer_of(index, operand) for operand in defined_operands(index, inst)]
    whole = [one for one in producers if min(map(elements_of, one.chain)) >= size]
    return whole[0] if len(whole) == 1 else None


def argument_behind(index: ModuleIndex, producer: Producer) -> Instruction | None:
    """The entry's parameter that the value is a slice or a cast of. Quantising counts as a cast."""
    way: list[Instruction] = []
    for hop in range(_MAX_HOPS):
        way += producer.chain
        if is_argument(index, way[-1]) and all(is_argument(index, end) for end in producer.others):
            return way[-1] if not hop or any(map(_is_quantised, way)) else None
        scaled = _scaled(index, way[-1]) if way[-1].opcode in _SCALING else None
        if scaled is None:
            break
        producer = scaled
    return None


def result_of(index: ModuleIndex, collective: Collective) -> Instruction:
    """The instruction that holds its result, once it has finished."""
    holder = collective.copies[-1]
    for _ in range(_MAX_HOPS):
        computation = index.parent[holder]
        later = [user for user in index.users(holder) if follows_start(user) or role_of(user) is Role.END_COLLECTIVE]
        if holder is computation.root and len(index.callers(computation)) == 1:
            later += [caller for caller in index.callers(computation) if wrapped_computation(index.module, caller)]
        if not later:
            break
        holder = later[0]
    return holder


def parts_of(index: ModuleIndex, collective: Collective) -> list[tuple[Instruction, Instruction]]:
    """(operand, result) for each of the collectives that XLA has combined into this one."""
    inst = collective.site.instruction
    operands = defined_operands(index, inst)
    result = result_of(index, collective)
    if len(operands) < 2 or collective_kind(inst) not in ("all-gather", "all-reduce", "reduce-scatter"):
        return [(operand, result) for operand in operands[:1]]
    users = filter(index.is_well_formed, index.users(result))
    elements = {user.attributes.index: user for user in users if user.opcode == "get-tuple-element"}
    return [(operand, elements.get(number, result)) for number, operand in enumerate(operands)]


def consumers_of(index: ModuleIndex, value: Instruction) -> RealUsers:
    """What computes with it, inside fusions and past casts, slices and further collectives."""
    users = real_users(index, value, through_moves=True)
    for _ in range(_MAX_HOPS):
        if len(users.instructions) != 1 or not _joined_piece(index, users.instructions[0]):
            break
        users = real_users(index, users.instructions[0], through_moves=True)
    return users


def is_pointwise(inst: Instruction) -> bool:
    """Whether it works on an array that is sharded in any way."""
    return is_elementwise(inst) or inst.opcode in ("select", "clamp")
