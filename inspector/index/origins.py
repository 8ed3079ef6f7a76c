"""Where an instruction's value comes from and where it goes, by the instructions that the text has.

These searches work on a module with errors and name each tuple on the way, as `show`, the UI and the causes of
collectives need. An analysis of a valid module uses `program/trace.py`.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from inspector.base import limits
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trip_count import trip_count
from inspector.index.value_tracing import Through, TracedValue, Tracer, keeps_value, moves_value
from inspector.ir.control_flow import CallKind, calls_of, loop_of, wrapped_computation
from inspector.ir.custom_calls import Role, custom_call_target, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import TupleShape
from inspector.ir.traits import awaits_done, follows_start

_MAX_STEPS_BACK = 2000
_MAX_STEPS_ON = 20_000  # looks at a user, so that a wide loop state counts for its width
_FEW_OPERANDS = 64
_FUSIONS = ("fusion", "fusion-start")
_ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "divide", "sqrt", "select", "dot", "constant"}
)  # need no search


class Origin(NamedTuple):
    chain: list[TracedValue]  # from the value itself back; in a loop, the way of the first trip
    others: list[TracedValue]  # what else it may come from: on a later trip, in another branch, from another caller
    is_complete: bool = True  # False if the search gave up, so that the chain may stop short and others be missing

    @property
    def end(self) -> TracedValue:
        return self.chain[-1]

    @property
    def is_certain(self) -> bool:
        return self.is_complete and not self.others


class _OriginTracer(Tracer):
    """Also follows asynchronous operations. At a start, a path is within the result that its done gives."""

    def __init__(self, index: ModuleIndex, through_moves: bool) -> None:
        super().__init__(index, Through.EVERYTHING, keeps_value)
        self._through_moves = through_moves

    def _steps_back(self, value: TracedValue) -> list[TracedValue]:
        inst, path, entered = value
        index = self._index
        if inst.opcode == "parameter":
            return self._arguments(value)
        if follows_start(inst):
            return [TracedValue(operand, path, entered) for operand in inst.operands[:1]]
        if inst.opcode == "get-tuple-element" and awaits_done(inst.operands[0]):
            return []  # a part of a handle, and not of the result
        if awaits_done(inst) and inst not in entered and (wrapped := wrapped_computation(index.module, inst)):
            return [TracedValue(wrapped.root, path, (*entered, inst))]
        if self._through_moves and inst.operands and (moved := self._moved(value)):
            return moved
        sources = super()._steps_back(value)
        if inst.opcode == "while" and (trips := trip_count(index, inst)) is not None:
            return sources[:1] if trips else sources[1:]
        return sources

    @staticmethod
    def _moved(value: TracedValue) -> list[TracedValue]:
        inst, path, entered = value
        if moves_value(inst):
            if not path or isinstance(inst.operands[0].shape, TupleShape):
                is_whole_tuple = not path and isinstance(inst.shape, TupleShape) and not awaits_done(inst)
                return [] if is_whole_tuple else [TracedValue(inst.operands[0], path, entered)]
            return [TracedValue(operand, path[1:], entered) for operand in inst.operands[path[0] : path[0] + 1]]
        if custom_call_target(inst) == "ConcatBitcast":  # a TPU prefetches an array in slices, and joins them
            return [value.operand(number) for number in range(len(inst.operands))]
        collectives = [operand for operand in inst.operands if operand.opcode in COLLECTIVE_KIND]
        if role_of(inst) is Role.END_COLLECTIVE:
            return [TracedValue(collective, path, entered) for collective in collectives]
        if role_of(inst) is Role.BEGIN_COLLECTIVE and path == (0,):  # its state begins with the operand
            return [TracedValue(one.operands[0], (), entered) for one in collectives if len(one.operands) == 1]
        return []


def is_argument(index: ModuleIndex, inst: Instruction) -> bool:
    """Returns whether it is a parameter of the entry."""
    return inst.opcode == "parameter" and index.parent[inst] is index.module.entry


def _chain_to(end: TracedValue, reached_from: dict[TracedValue, TracedValue | None]) -> list[TracedValue]:
    """What is computed inside a fusion counts as computed by the fusion."""
    chain: list[TracedValue] = []
    value: TracedValue | None = end
    while value:
        if chain or not value.entered or all(caller.opcode not in _FUSIONS for caller in value.entered):
            chain.append(value)
        value = reached_from[value]
    return chain[::-1]


def origin_of(index: ModuleIndex, inst: Instruction, *, through_moves: bool = False) -> Origin:
    """Returns the way back through tuples, copies, calls, loops and fusions, and on request past `moves_value`."""
    first = TracedValue(inst)
    if inst.opcode in _ARITHMETIC:
        return Origin([first], [])
    tracer, defined = _OriginTracer(index, through_moves), index.parent
    reached_from: dict[TracedValue, TracedValue | None] = {}
    waiting: list[tuple[TracedValue, TracedValue | None]] = [(first, None)]
    chains = []
    while waiting and len(reached_from) < _MAX_STEPS_BACK:
        value, later = waiting.pop()
        if value in reached_from:
            continue
        reached_from[value] = later
        count = len(waiting)
        for source in reversed(tracer.sources(value)):
            if source.inst in defined:
                waiting.append((source, value))
        if len(waiting) == count:
            chains.append(_chain_to(value, reached_from))
    if not chains:  # the way is too long, or is a cycle
        return Origin([first], [], is_complete=False)
    if len(chains) == 1:
        return Origin(chains[0], [], not waiting)
    ends = {(chain[-1].inst, chain[-1].path): chain[-1] for chain in chains}
    return Origin(chains[0], list(ends.values())[1:], is_complete=not waiting)


class RealUsers(NamedTuple):
    instructions: list[Instruction]  # nearest first
    is_output: bool  # of the module
    is_complete: bool  # False if the search gave up
    reached_from: Mapping[TracedValue | Instruction, TracedValue]  # of each user, and each value on the way to one

    def chain_from(self, user: Instruction) -> list[Instruction]:
        """The way back from one of `instructions` to the value that was asked about."""
        chain = [user]
        value = self.reached_from.get(user)
        while value:
            chain.append(value.inst)
            value = self.reached_from.get(value)
        return chain


@cached
def _operand_numbers(index: ModuleIndex, user: Instruction) -> dict[Instruction, list[int]]:
    """Returns where each operand stands, so that a step's tuple of results is not searched once for each of them."""
    numbers: dict[Instruction, list[int]] = {}
    for number, operand in enumerate(user.operands):
        numbers.setdefault(operand, []).append(number)
    return numbers


class _Search:
    def __init__(self, index: ModuleIndex, through_moves: bool) -> None:
        self._index = index
        self._through_moves = through_moves

    def into(self, value: TracedValue, user: Instruction) -> list[TracedValue] | None:
        """What `value` becomes in `user`. None if `user` computes with it."""
        inst, path, entered = value
        if user.opcode in _ARITHMETIC or not self._index.is_well_formed(user) or len(path) >= limits.NESTING:
            return None
        if len(user.operands) > _FEW_OPERANDS:
            numbers = _operand_numbers(self._index, user)[inst]
        else:
            numbers = [number for number, operand in enumerate(user.operands) if operand is inst]
        if user.opcode == "get-tuple-element":
            is_selected = not path or path[0] == user.attributes.index
            return [TracedValue(user, path[1:], entered)] if is_selected else []
        if user.opcode == "tuple":
            return [TracedValue(user, (number, *path), entered) for number in numbers]
        if follows_start(user) or keeps_value(user):
            return [TracedValue(user, path, entered)] if 0 in numbers else []
        if self._through_moves and moves_value(user):
            if len(user.operands) > 1 and isinstance(user.shape, TupleShape):
                return [TracedValue(user, (number, *path), entered) for number in numbers]
            return [TracedValue(user, path, entered)] if numbers == [0] else None
        return self._parameters(value, user, numbers)

    def _parameters(self, value: TracedValue, caller: Instruction, numbers: list[int]) -> list[TracedValue] | None:
        calls = calls_of(self._index.module, caller)
        if not calls or caller in value.entered or (caller.opcode == "conditional" and 0 in numbers):
            return None
        found = []
        for kind, callee, operands in calls:
            if kind is CallKind.APPLIED or (kind is CallKind.FUSION and not self._through_moves):
                return None
            taken = range(len(caller.operands))[operands][: len(callee.parameters)]
            for number in numbers:
                if number in taken:
                    parameter = callee.parameters[taken.index(number)]
                    found.append(TracedValue(parameter, value.path, (*value.entered, caller)))
        if caller.opcode == "while" and not trip_count(self._index, caller):  # it may not run at all
            found.append(value._replace(inst=caller))
        return found

    def out_of(self, root: TracedValue) -> Iterator[TracedValue]:
        """What the root of a computation becomes in its callers, and on a loop's next trip."""
        module = self._index.module
        computation = self._index.parent[root.inst]
        outside = root.entered[:-1]
        for caller in root.entered[-1:] or self._index.callers(computation):
            kinds = {call.kind for call in calls_of(module, caller) if call.callee is computation}
            if kinds - {CallKind.APPLIED, CallKind.LOOP_CONDITION}:
                yield TracedValue(caller, root.path, outside)
            if CallKind.LOOP_BODY in kinds and (loop := loop_of(module, caller)):
                for parameter in (*loop.body.parameters, *loop.condition.parameters):
                    yield TracedValue(parameter, root.path, (*outside, caller))


def real_users(index: ModuleIndex, inst: Instruction, *, through_moves: bool = False) -> RealUsers:
    """Returns what computes with the value. With `through_moves`, it looks into fusions and past `moves_value`."""
    search = _Search(index, through_moves)
    values = [TracedValue(inst)]
    reached_from: dict[TracedValue | Instruction, TracedValue] = {}
    found: list[Instruction] = []
    is_output = False
    steps = 0
    for value in values:
        if steps > _MAX_STEPS_ON:
            return RealUsers(instructions=found, is_output=is_output, is_complete=False, reached_from=reached_from)
        following: list[TracedValue] = []
        for user in index.users(value.inst):
            steps += 1
            is_part_of_handle = awaits_done(value.inst) and user.opcode == "get-tuple-element"
            becomes = None if is_part_of_handle else search.into(value, user)
            if becomes is not None:
                following += becomes
            elif user not in reached_from:
                reached_from[user] = value
                found.append(user)
        if value.inst is index.parent[value.inst].root:
            is_output = is_output or value.inst is index.module.entry.root
            following += search.out_of(value)
        for one in following:
            if one not in reached_from and one != values[0]:
                reached_from[one] = value
                values.append(one)
    return RealUsers(instructions=found, is_output=is_output, is_complete=True, reached_from=reached_from)
