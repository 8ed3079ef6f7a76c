"""Where a value comes from: back through tuples, copies, calls, loops and branches to what computed it."""

from collections.abc import Callable, Iterator
from enum import Flag, auto
from functools import cache
from typing import NamedTuple

from inspector.base import limits
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import CallKind, calls_of, loop_of
from inspector.ir.custom_calls import MANUAL_BOUNDARIES, Role, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND, OPCODES
from inspector.ir.shape import ShapeIndex
from inspector.ir.traits import carries_handles, forwards, forwards_value

_MOVES = frozenset(
    "convert bitcast-convert reduce-precision reshape transpose reverse broadcast slice dynamic-slice pad".split()
)
_MOVING_STARTS = {opcode for opcode, row in OPCODES.items() if row.step == "start" and row.wraps in _MOVES}
_MOVING_OPCODES = {*_MOVES, *_MOVING_STARTS, *COLLECTIVE_KIND}
_KEEPING_OPCODES = {"copy-start", *(opcode for opcode, row in OPCODES.items() if row.forwards)}
_MOVING_ROLES = MANUAL_BOUNDARIES | {Role.MOVE_TO_HOST, Role.MOVE_TO_DEVICE}


def keeps_value(inst: Instruction) -> bool:
    """Returns whether the result is the operand again, perhaps in another place or layout."""
    return bool(forwards(inst)) if inst.opcode == "custom-call" else inst.opcode in _KEEPING_OPCODES


def moves_value(inst: Instruction) -> bool:
    """Returns whether the instruction only casts, rearranges, slices or communicates its operand."""
    return role_of(inst) in _MOVING_ROLES if inst.opcode == "custom-call" else inst.opcode in _MOVING_OPCODES


class TracedValue(NamedTuple):
    """An instruction's result, or the tuple element of it at `path`."""

    inst: Instruction
    path: ShapeIndex = ()
    entered: tuple[Instruction, ...] = ()  # the calls and fusions that led here, which their parameters lead back to

    def operand(self, number: int) -> "TracedValue":
        return TracedValue(self.inst.operands[number], (), self.entered)


class Through(Flag):
    """The edges between computations that a tracer crosses."""

    NOTHING = 0
    CALLS = auto()  # and fusions
    LOOP_BODIES = auto()
    LOOP_CONDITIONS = auto()
    BRANCHES = auto()
    EVERYTHING = CALLS | LOOP_BODIES | LOOP_CONDITIONS | BRANCHES


_EDGE_OF = {
    CallKind.CALL: Through.CALLS,
    CallKind.FUSION: Through.CALLS,
    CallKind.ASYNC: Through.CALLS,
    CallKind.LOOP_BODY: Through.LOOP_BODIES,
    CallKind.LOOP_CONDITION: Through.LOOP_CONDITIONS,
    CallKind.BRANCH: Through.BRANCHES,
}
_MAX_DEFINITION_STEPS = 200  # also ends a cycle


@cache
def _kinds_crossed(through: Through) -> frozenset[CallKind]:
    return frozenset(kind for kind, edge in _EDGE_OF.items() if edge in through)


class Tracer:
    """`passes_on` tells the instructions whose result counts as their operand."""

    def __init__(
        self, index: ModuleIndex, through: Through, passes_on: Callable[[Instruction], bool] = forwards_value
    ) -> None:
        self._index = index
        self._kinds = _kinds_crossed(through)
        self._passes_on = passes_on

    def sources(self, value: TracedValue) -> list[TracedValue]:
        """One step back: the values that it may be. Empty if it is computed here, or cannot be followed."""
        return self._steps_back(value) if self._index.is_well_formed(value.inst) else []

    def _steps_back(self, value: TracedValue) -> list[TracedValue]:
        inst, path, entered = value
        if inst.opcode == "get-tuple-element":
            if len(path) >= limits.NESTING:
                return []
            return [TracedValue(inst.operands[0], (inst.attributes.index, *path), entered)]
        if inst.opcode == "parameter":
            return self._arguments(value)
        passes_on = self._passes_on(inst)
        if inst.opcode == "tuple" or (passes_on and inst.opcode == "custom-call" and len(inst.operands) != 1):
            if path and 0 <= path[0] < len(inst.operands):
                return [TracedValue(inst.operands[path[0]], path[1:], entered)]
            return []
        if passes_on:
            return [TracedValue(inst.operands[0], path, entered)]
        return self._results(value) if inst.attributes.callees else []

    def _results(self, value: TracedValue) -> list[TracedValue]:
        inst, path, entered = value
        found = []
        for kind, callee, _ in calls_of(self._index.module, inst):
            if kind not in self._kinds or kind in (CallKind.LOOP_CONDITION, CallKind.ASYNC):
                continue
            if kind is CallKind.LOOP_BODY:  # it may run any number of times, none included
                found += [TracedValue(callee.root, path), TracedValue(inst.operands[0], path, entered)]
            elif inst not in entered:
                found.append(TracedValue(callee.root, path, (*entered, inst)))
        return found

    def _arguments(self, parameter: TracedValue) -> list[TracedValue]:
        inst, path, entered = parameter
        module = self._index.module
        computation = self._index.parent[inst]
        number = int(inst.literal)
        first_trip, later_trips = [], []
        for caller in entered[-1:] or self._index.callers(computation):
            for kind, callee, operands in calls_of(module, caller):
                if callee is not computation or kind not in self._kinds:
                    continue
                if loop := loop_of(module, caller):
                    first_trip.append(TracedValue(loop.initial_state, path))
                    later_trips.append(TracedValue(loop.body.root, path))
                elif number < len(arguments := caller.operands[operands]):
                    first_trip.append(TracedValue(arguments[number], path, entered[:-1]))
        return first_trip + later_trips

    def origins(self, value: TracedValue) -> Iterator[TracedValue]:
        """Every value without sources that it may be, depth first."""
        waiting = [value]
        seen = set()
        while waiting:
            value = waiting.pop()
            if value not in seen:
                seen.add(value)
                sources = self.sources(value)
                waiting += reversed(sources)
                if not sources:
                    yield value

    def definition(self, value: TracedValue) -> TracedValue | None:
        """The earliest value that it is certain to be. None if the way there is malformed or too long."""
        for _ in range(_MAX_DEFINITION_STEPS):
            if not self._index.is_well_formed(value.inst):
                return None
            if self._has_several_callers(value) or len(sources := self._steps_back(value)) != 1:
                return value
            value = sources[0]
        return None

    def _has_several_callers(self, value: TracedValue) -> bool:
        if value.inst.opcode != "parameter" or value.entered:
            return False
        return len(self._index.callers(self._index.parent[value.inst])) > 1


def handle_origins(index: ModuleIndex, handle: Instruction) -> Iterator[Instruction]:
    """Each start that the operand of a done may come from, by XLA's rules and in the order that XLA tries them."""
    for inst, path, _ in Tracer(index, Through.LOOP_BODIES, carries_handles).origins(TracedValue(handle)):
        if not path or inst.opcode not in OPCODES:
            yield inst
