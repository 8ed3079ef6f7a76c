"""An estimate of the bytes that are live along a module's schedule, for one device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TypeAlias

from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.graph.trampoline import Walk, finish, require_inlinable
from inspector.analysis.memory.buffer_reuse import overwrites
from inspector.analysis.sharding.annotations import device_count, shapes_are_local, sharding_of
from inspector.analysis.sharding.inlined_graph import ANNOTATIONS
from inspector.analysis.sharding.propagation import propagated_shardings
from inspector.ir.custom_calls import custom_call_target
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.shape import ArrayShape, Shape, ShapeIndex, TupleShape, byte_size, is_known
from inspector.ir.sharding import Sharding
from inspector.ir.traits import async_step
from inspector.text.metadata import source_line

_INLINED = ("while", "call", "conditional")
_FORWARDING = frozenset({"bitcast", "opt-barrier", "add-dependency", "domain"})
_HOLDS_OPERAND_AT = {"all-gather-start": 0, "collective-permute-start": 0, "send": 0, "copy-start": 1}
_RESULT_AT = {"all-gather-done": (1,), "collective-permute-done": (1,), "copy-done": (0,), "all-reduce-done": ()}


@dataclass(eq=False, slots=True)
class LiveRange:
    inst: Instruction
    index: ShapeIndex
    shape: ArrayShape
    bytes: int
    start: int
    end: int  # both included
    is_kept: bool = False  # the caller's, and so never overwritten


_Tree: TypeAlias = LiveRange | tuple["_Tree", ...] | None


@dataclass(frozen=True)
class LiveBuffer:
    computation: str
    instruction: str
    index: ShapeIndex  # within the instruction's result
    shape: ArrayShape
    bytes: int  # with tile padding
    padding_bytes: int
    source: str | None


@dataclass(frozen=True)
class MemorySpace:
    space: int  # a layout's `S(n)`; 0 is the device's main memory
    peak_bytes: int
    at: Site
    live: list[LiveBuffer]  # at the peak, largest first
    live_bytes: Sequence[int] = field(repr=False)  # at each step of the schedule


@dataclass(frozen=True)
class MemoryEstimate:
    spaces: list[MemorySpace]
    is_scheduled: bool  # if not, the order of the text stands in for a schedule
    is_complete: bool  # whether every size is known
    constant_bytes: int  # not among the live bytes
    schedule: Sequence[Site] = field(repr=False)  # with loops, calls and branches inlined once


def _lives_in(tree: _Tree) -> Iterator[LiveRange]:
    if isinstance(tree, LiveRange):
        yield tree
    elif tree:
        for element in tree:
            yield from _lives_in(element)


def _part(tree: _Tree, index: ShapeIndex) -> _Tree:
    for position in index:
        tree = tree[position] if isinstance(tree, tuple) and 0 <= position < len(tree) else None
    return tree


class _Timeline:
    def __init__(self, module: Module, shardings: Mapping[Instruction, Sharding] | None) -> None:
        self._module, self._shardings = module, shardings
        self._bytes: dict[int, tuple[int, ArrayShape]] = {}
        self.schedule: list[Site] = []
        self.lives: list[LiveRange] = []
        self.handovers: list[tuple[LiveRange, LiveRange]] = []  # an operand, and a result that may take its place
        self.constants: set[Instruction] = set()
        self.is_complete = True
        self.parameters: dict[int, _Tree] = {}

    def _per_device(self, inst: Instruction, index: ShapeIndex, shape: ArrayShape) -> ArrayShape:
        sharding = self._shardings is not None and (self._shardings.get(inst) or sharding_of(self._module, inst))
        if sharding and sharding.is_tuple:
            sharding = next((part for at, _, part in sharding.for_leaves(inst.shape) if at == index), None)
        return (
            replace(shape, dims=sharding.tile_dims(shape)) if sharding and len(sharding.counts) == shape.rank else shape
        )

    def _allocate(self, inst: Instruction, shape: Shape, index: ShapeIndex = ()) -> _Tree:
        if isinstance(shape, TupleShape):
            return tuple([self._allocate(inst, element, (*index, n)) for n, element in enumerate(shape.elements)])
        if not is_known(shape):
            self.is_complete = False
        if not is_known(shape) or not isinstance(shape, ArrayShape):
            return None
        shape = self._per_device(inst, index, shape)
        if id(shape) not in self._bytes:
            self._bytes[id(shape)] = shape.padded_bytes, shape
        now = len(self.schedule)
        self.lives.append(LiveRange(inst, index, shape, self._bytes[id(shape)][0], now, now))
        return self.lives[-1]

    def use(self, tree: _Tree) -> None:
        for life in _lives_in(tree):
            life.end = len(self.schedule)

    def _started(self, inst: Instruction, operands: tuple[_Tree, ...], held_at: int) -> _Tree:
        parts = inst.shape.elements if isinstance(inst.shape, TupleShape) else ()
        return tuple(operands if n == held_at else self._allocate(inst, part, (n,)) for n, part in enumerate(parts))

    def _computed(self, inst: Instruction, operands: tuple[_Tree, ...]) -> _Tree:
        opcode, step = inst.opcode, async_step(inst)
        self.use(operands)
        if opcode in _RESULT_AT or step == "done":
            return _part(operands[0], _RESULT_AT.get(opcode, (1,)))
        if step == "update" or opcode == "recv-done":
            return operands[0]
        if opcode in _HOLDS_OPERAND_AT or step == "start":
            result = self._started(inst, operands, _HOLDS_OPERAND_AT.get(opcode, 0))
        else:
            result = self._allocate(inst, inst.shape)
        for overwrite in overwrites(self._module, inst):
            old, new = (
                _part(operands, (overwrite.operand, *overwrite.operand_index)),
                _part(result, overwrite.output_index),
            )
            if isinstance(old, LiveRange) and isinstance(new, LiveRange) and old is not new:
                if (
                    not overwrite.needs_same_shape
                    or inst.operands[overwrite.operand].shape == new.shape
                    or old.shape == new.shape
                ):
                    self.handovers.append((old, new))
        return result

    def _called(self, inst: Instruction, operands: tuple[_Tree, ...]) -> Walk[_Tree]:
        module, result = self._module, None
        calls: list[tuple[str, tuple[_Tree, ...]]]
        if inst.opcode == "conditional":
            self.use(operands[0])
            pair = [inst.attributes.get(f"{side}_computation") for side in ("true", "false")]
            calls = [
                (name, (given,)) for name, given in zip(inst.attributes.get("branch_computations", pair), operands[1:])
            ]
        else:
            calls = [
                (inst.attributes[key], operands)
                for key in (("condition", "body") if inst.opcode == "while" else ("to_apply",))
            ]
        for name, arguments in calls:
            result = yield self.walk(module.by_name[name], arguments)
            self.use(result)
        return result

    def walk(self, computation: Computation, arguments: tuple[_Tree, ...] | None) -> Walk[_Tree]:
        trees: dict[Instruction, _Tree] = {}
        for inst in execution_order(computation):
            opcode, operands, tree = inst.opcode, tuple([trees[operand] for operand in inst.operands]), None
            if opcode == "parameter":
                if arguments is None:
                    self.parameters[int(inst.literal)] = self._allocate(inst, inst.shape)
                tree = (self.parameters if arguments is None else arguments)[int(inst.literal)]
            elif opcode == "constant":
                self.constants.add(inst)
            elif opcode == "get-tuple-element":
                tree = _part(operands[0], (inst.attributes["index"],))
            elif opcode == "tuple":
                tree = operands
            elif (
                opcode in _FORWARDING
                or custom_call_target(inst) in ANNOTATIONS
                or (opcode == "copy" and isinstance(inst.shape, TupleShape))
            ):
                tree = operands[0] if operands else None
            elif opcode in _INLINED:
                tree = yield self._called(inst, operands)
            else:
                tree = self._computed(inst, operands)
            trees[inst] = tree
            self.schedule.append(Site(computation, inst))
        return trees[computation.root]


def _settle(module: Module, timeline: _Timeline, result: _Tree) -> None:
    """Parameters are there from the start and outputs to the end. An overwritten value ends a step early."""
    last = len(timeline.schedule) - 1
    timeline.use(result)
    reused = [
        (_part(timeline.parameters.get(a.parameter), a.parameter_index), _part(result, a.output_index))
        for a in module.aliases
    ]
    donated = {old for old, _ in reused} | {
        _part(timeline.parameters.get(d.parameter), d.parameter_index) for d in module.donors
    }
    for life in _lives_in(tuple(timeline.parameters.values())):
        life.start, life.is_kept = 0, life not in donated
        life.end = last + 1 if life.is_kept else life.end
    taken = set()
    # The compiler lets a kernel write an aliased output over its input only where it knows that to be safe.
    trusted = (
        pair for pair in reused if isinstance(pair[1], LiveRange) and pair[1].inst.opcode in ("fusion", "custom-call")
    )
    for old, new in (*trusted, *timeline.handovers):
        if isinstance(old, LiveRange) and isinstance(new, LiveRange) and old is not new and new not in taken:
            if old.end == new.start and not old.is_kept and old.shape.memory_space == new.shape.memory_space:
                old.end -= 1
                taken.add(new)
    for life in timeline.lives:
        life.end = min(life.end, last)


def _space(index: ModuleIndex, number: int, lives: list[LiveRange], schedule: list[Site]) -> MemorySpace:
    changes = [0] * (len(schedule) + 1)
    for life in lives:
        changes[life.start] += life.bytes
        changes[life.end + 1] -= life.bytes
    live_bytes = list(accumulate(changes[:-1]))
    peak = live_bytes.index(max(live_bytes))
    live = []
    for life in sorted((life for life in lives if life.start <= peak <= life.end), key=lambda life: -life.bytes):
        frame, names = source_line(index.module, life.inst), (index.parent[life.inst].name, life.inst.name)
        live.append(
            LiveBuffer(
                *names, life.index, life.shape, life.bytes, life.bytes - life.shape.bytes, str(frame) if frame else None
            )
        )
    return MemorySpace(number, live_bytes[peak], schedule[peak], live, live_bytes)


def memory_of(index: ModuleIndex) -> MemoryEstimate:
    """For a module without errors."""
    module = index.module
    require_inlinable(index, _INLINED)
    is_global = not shapes_are_local(module) and device_count(module) > 1
    timeline = _Timeline(module, propagated_shardings(index) if is_global else None)
    _settle(module, timeline, finish(timeline.walk(module.entry, None)))
    by_space: dict[int, list[LiveRange]] = {0: []}
    for life in timeline.lives:
        by_space.setdefault(life.shape.memory_space, []).append(life)
    spaces = [_space(index, number, lives, timeline.schedule) for number, lives in sorted(by_space.items())]
    constant_bytes = sum(byte_size(inst.shape) or 0 for inst in timeline.constants)
    return MemoryEstimate(spaces, module.is_scheduled, timeline.is_complete, constant_bytes, timeline.schedule)
