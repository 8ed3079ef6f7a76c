"""How many times a loop runs."""

from typing import NamedTuple

from inspector.analysis.dataflow.constant_folding import COMPARISONS, evaluate_integers, is_small_integer, wrapped
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, ShapeIndex, ceil_div
from inspector.text.metadata import backend_config

_MAX_STEPS = 200  # a counter is a few copies and fusions from its constant; this also ends cycles
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}


class _Value(NamedTuple):
    inst: Instruction
    path: ShapeIndex = ()
    calls: tuple[Instruction, ...] = ()  # the fusions and calls entered on the way to it

    def operand(self, number: int) -> "_Value":
        return _Value(self.inst.operands[number], (), self.calls)


def _defined(index: ModuleIndex, value: _Value) -> _Value | None:
    """Where `value` is really computed, past copies, tuples, fusions and calls."""
    inst, path, calls = value
    for _ in range(_MAX_STEPS):
        if not index.is_well_formed(inst):
            return None
        if inst.opcode in ("copy", "opt-barrier") or (inst.opcode == "bitcast" and not path):
            inst = inst.operands[0]
        elif inst.opcode == "get-tuple-element":
            inst, path = inst.operands[0], (inst.attributes["index"], *path)
        elif inst.opcode == "tuple" and path and 0 <= path[0] < len(inst.operands):
            inst, path = inst.operands[path[0]], path[1:]
        elif inst.opcode in ("fusion", "call") and (callees := index.module.callees(inst)):
            inst, calls = callees[0].root, (*calls, inst)
        elif inst.opcode == "parameter":
            callers = calls[-1:] or index.callers(index.parent[inst])
            if len(callers) != 1 or callers[0].opcode not in ("fusion", "call"):
                return _Value(inst, path, calls)
            if int(inst.literal) >= len(callers[0].operands):
                return None
            inst, calls = callers[0].operands[int(inst.literal)], calls[:-1]
        else:
            return _Value(inst, path, calls)
    return None


class _Loop:
    def __init__(self, index: ModuleIndex, loop: Instruction, condition: Instruction, body: Instruction) -> None:
        self._index, self._loop, self._condition, self._body = index, loop, condition, body

    def _state_path(self, value: _Value) -> ShapeIndex | None:
        found = _defined(self._index, value)
        if not found or found.inst.opcode != "parameter":
            return None
        return found.path if self._index.parent[found.inst].root in (self._condition, self._body) else None

    def _constant(self, value: _Value) -> int | None:
        """A constant, or a part of the state that starts as one and is handed round unchanged."""
        path = self._state_path(value)
        if path is not None and self._state_path(_Value(self._body, path)) == path:
            value = _Value(self._loop.operands[0], path)
        found = _defined(self._index, value)
        values = evaluate_integers(found.inst, ()) if found and found.inst.opcode == "constant" else None
        return values[0] if values and len(values) == 1 else None

    def _step(self, path: ShapeIndex) -> int | None:
        update = _defined(self._index, _Value(self._body, path))
        if update and update.inst.opcode in ("add", "subtract"):
            for side in (0, 1) if update.inst.opcode == "add" else (0,):
                step = self._constant(update.operand(1 - side))
                if step is not None and self._state_path(update.operand(side)) == path:
                    return step if update.inst.opcode == "add" else -step
        return None

    def count(self) -> int | None:
        test = _defined(self._index, _Value(self._condition))
        if not test or test.inst.opcode != "compare" or test.inst.attributes["direction"] not in _MIRRORED:
            return None
        written = test.inst.attributes["direction"]
        for side, direction in enumerate((written, _MIRRORED[written])):
            path, limit = self._state_path(test.operand(side)), self._constant(test.operand(1 - side))
            counter = test.inst.operands[side].shape
            if path is not None and limit is not None and isinstance(counter, ArrayShape) and is_small_integer(counter):
                start, step = self._constant(_Value(self._loop.operands[0], path)), self._step(path)
                if start is not None and step:
                    count = _steps_until(start, step, direction, limit)
                    last = start + step * (count or 0)
                    return count if wrapped(last, counter.element) == last else None
        return None


def _steps_until(start: int, step: int, direction: str, limit: int) -> int | None:
    holds = COMPARISONS[direction]
    arrival = max(0, ceil_div(limit - start, step))
    return next((n for n in (0, arrival, arrival + 1) if not holds(start + n * step, limit)), None)


def trip_count(index: ModuleIndex, loop: Instruction) -> int | None:
    """From `known_trip_count`, or from a counter that steps between constants. None if unknown."""
    known = backend_config(loop).get("known_trip_count")
    if isinstance(known, dict):
        text = str(known.get("n", 0))  # JSON from a proto leaves a zero out
        if text.isdecimal() and len(text) < 20:
            return int(text)
    condition, body = (index.module.callee(loop, key) for key in ("condition", "body"))
    if not condition or not body or not loop.operands:
        return None
    return _Loop(index, loop, condition.root, body.root).count()
