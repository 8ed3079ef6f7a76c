"""What computed the value in a buffer: back through fusions, copies, casts, collectives and the filling of stacks."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from inspector.analysis.memory.argument_names import dotted, named_arguments
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import CallKind
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, TupleShape
from inspector.program.inline import inlined
from inspector.program.ops import Op, Program, Value
from inspector.program.trace import first_way_back, is_argument, moves_or_fuses

_UPDATE = "dynamic-update-slice"
_MOVING_ROLES = (Role.MOVE_TO_HOST, Role.MOVE_TO_DEVICE, Role.BOOKKEEPING)


class Origin(NamedTuple):
    value: Value  # an argument, or the result of the operation that computed it, which may be inside a fusion
    is_blank: bool = False  # the same constant throughout, or not yet written
    is_gathered: bool = False  # on the way
    is_transposed: bool = False  # likewise, by a transpose or by a copy into another layout
    next_trip: Value | None = None  # if it was read from a loop's state: what that is on later trips


def outside_fusions(op: Op) -> Op:
    """Returns the operation, or the outermost fusion that holds it."""
    while op.region.kind is CallKind.FUSION and op.region.owner:
        op = op.region.owner
    return op


def _have_equal_elements(first: Value, second: Value) -> bool:
    one, other = first.shape, second.shape
    return isinstance(one, ArrayShape) and isinstance(other, ArrayShape) and prod(one.dims) == prod(other.dims)


def passes_on(op: Op) -> bool:
    """Returns whether the operation is a fusion, or at most moves, casts or sums its operand over devices."""
    if op.kind == "broadcast":
        return _have_equal_elements(op.results[0], op.operands[0])
    return moves_or_fuses(op) or role_of(op.inst) in _MOVING_ROLES


def _gathers(op: Op) -> bool:
    return COLLECTIVE_KIND.get(op.kind) == "all-gather"


def _order_in_memory(shape: ArrayShape, dimensions: Sequence[int]) -> list[int]:
    return [dimensions[axis] for axis in shape.layout.minor_to_major if shape.dims[axis] > 1]


def _transposes(op: Op) -> bool:
    """Returns whether it puts the elements in another order in memory."""
    if op.kind not in ("transpose", "copy") or not op.is_written:
        return False
    source, result = op.operands[0].shape, op.results[0].shape
    if not isinstance(source, ArrayShape) or not isinstance(result, ArrayShape):
        return False
    dimensions = op.inst.attributes.dimensions if op.kind == "transpose" else range(result.rank)
    return _order_in_memory(source, range(source.rank)) != _order_in_memory(result, dimensions)


def _next_trip(value: Value) -> Value | None:
    region = value.producer.region
    if value.producer.kind == "parameter" and region.kind is CallKind.LOOP_BODY:
        return region.results[region.parameters.index(value)]
    return None


def copy_text(argument: str, *, is_gathered: bool, is_transposed: bool) -> str:
    """Returns what to call a copy of an argument."""
    if is_gathered:
        return f"gathered {argument}"
    return f"transpose of {argument}" if is_transposed else f"copy of {argument}"


def copied_argument(index: ModuleIndex, inst: Instruction) -> str:
    """Returns `copy_text` for a copy, a transpose or a fusion that only moves an argument, and otherwise nothing."""
    if inst.opcode not in ("copy", "transpose", "fusion") or index.parent[inst] in index.fused:
        return ""
    program = inlined(index)
    value = program.array_of(inst)
    chain = list(first_way_back(program, value, passes_on)) if value else []
    if not chain or not is_argument(chain[-1]) or any(map(_next_trip, chain)):
        return ""
    parameter = chain[-1].producer.inst
    own = [one.producer for one in chain if outside_fusions(one.producer).inst is inst]
    name = dotted(named_arguments(index).get(parameter, parameter.name))
    if not _have_equal_elements(chain[0], chain[-1]):
        name = f"gathered {name}" if any(_gathers(one.producer) for one in chain) else f"a slice of {name}"
    return copy_text(name, is_gathered=False, is_transposed=any(map(_transposes, own)))


class Origins:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._moves: dict[Value, Origin] = {}
        self._first_trips: dict[Value, Origin] = {}

    def _is_blank(self, op: Op) -> bool:
        if op.kind == "broadcast":
            return self._moved_from(op.operands[0]).is_blank
        return op.kind == "constant" or (not op.operands and role_of(op.inst) in (Role.BOOKKEEPING, Role.CREATE_BUFFER))

    def _moved_from(self, value: Value) -> Origin:
        """Returns where the moves that give the value on a loop's first trip begin."""
        chain = []
        for earlier in first_way_back(self._program, value, passes_on):
            if origin := self._moves.get(earlier):
                break
            chain.append(earlier)
        else:
            origin = Origin(chain[-1], self._is_blank(chain[-1].producer))
        for one in reversed(chain):
            gathers, transposes, next_trip = _gathers(one.producer), _transposes(one.producer), _next_trip(one)
            if gathers or transposes or next_trip:
                origin = origin._replace(
                    is_gathered=gathers or origin.is_gathered,
                    is_transposed=transposes or origin.is_transposed,
                    next_trip=next_trip or origin.next_trip,
                )
            if not isinstance(one.shape, TupleShape):  # where a handle leads depends on which of its results is meant
                self._moves[one] = origin
        return origin

    def _updated_argument(self, update: Op) -> Origin | None:
        """Returns the argument that an update writes a part of, as it does of a cache of keys."""
        origin = self._moved_from(update.operands[0])
        while origin.value.producer.kind == _UPDATE:
            origin = self._first_trips.get(origin.value) or self._moved_from(origin.value.producer.operands[0])
        return origin if origin.value.producer.kind == "parameter" else None

    def _addend(self, add: Op) -> Value | None:
        """Returns what an addition adds, if it gives a sum that a loop accumulates."""
        for total, addend in (add.operands, add.operands[::-1]):
            origin = self._moved_from(total)
            if origin.is_blank and origin.next_trip and not self._moved_from(addend).is_blank:
                return addend
        return None

    def on_first_trip(self, value: Value) -> Origin:
        """Returns what computed the value, or the part that was last written into it or added to it."""
        if value in self._first_trips:
            return self._first_trips[value]
        origin = self._moved_from(value)
        while True:
            op = origin.value.producer
            if op.kind == _UPDATE:
                earlier = self._updated_argument(op) or self._moved_from(op.operands[1])
            elif op.kind == "add" and op.call.context.loops and (addend := self._addend(op)):
                earlier = self._moved_from(addend)
            else:
                return self._first_trips.setdefault(value, origin)
            origin = earlier._replace(
                is_transposed=origin.is_transposed or earlier.is_transposed,
                is_gathered=origin.is_gathered or earlier.is_gathered,
                next_trip=origin.next_trip or earlier.next_trip,
            )

    def origin_of(self, value: Value) -> Origin:
        """Returns the origin that most trips of a loop see: the body's, unless that only updates a part."""
        first = self.on_first_trip(value)
        if first.next_trip:
            later = self.on_first_trip(first.next_trip)
            if first.is_blank or _have_equal_elements(later.value, first.next_trip):
                return later
        return first

    def is_stack(self, value: Value) -> bool:
        """Returns whether the value's own operation writes one index of its first dimension."""
        op = self._moved_from(value).value.producer
        if op.kind != _UPDATE or outside_fusions(op) is not value.producer:
            return False
        written, whole = op.operands[1].local_shape, value.local_shape
        if not isinstance(written, ArrayShape) or not isinstance(whole, ArrayShape):
            return False
        return bool(whole.dims) and written.dims == (1, *whole.dims[1:])
