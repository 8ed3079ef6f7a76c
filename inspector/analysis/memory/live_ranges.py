"""When each buffer is live along a module's schedule, with loops, calls and branches inlined once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.graph.trampoline import Walk, finish, require_inlinable
from inspector.analysis.memory.buffer_reuse import overwrites
from inspector.analysis.sharding.annotations import device_count, shapes_are_local, sharding_of
from inspector.analysis.sharding.propagation import propagated_shardings
from inspector.ir.aliases import Alias, Donor
from inspector.ir.control_flow import Call, CallKind, calls_of
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.opcodes import ASYNC_HANDLE, HANDLE_LAYOUT, START_OF
from inspector.ir.shape import ArrayShape, Shape, ShapeIndex, TupleShape, is_known
from inspector.ir.sharding import Sharding
from inspector.ir.traits import async_step, follows_start, forwards_buffer

_INLINED = (CallKind.CALL, CallKind.LOOP_CONDITION, CallKind.LOOP_BODY, CallKind.BRANCH)


@dataclass(eq=False, slots=True)
class LiveRange:
    inst: Instruction
    index: ShapeIndex
    shape: ArrayShape
    bytes: int
    start: int
    end: int  # both included
    is_kept: bool = False  # the caller's, and so never overwritten


class Timeline(NamedTuple):
    schedule: list[Site]
    ranges: list[LiveRange]
    constants: set[Instruction]
    is_complete: bool  # whether every size is known


_Tree: TypeAlias = LiveRange | tuple["_Tree", ...] | None  # the buffers of a value, nested as its shape is


def _ranges_in(tree: _Tree) -> Iterator[LiveRange]:
    if isinstance(tree, LiveRange):
        yield tree
    elif tree:
        for element in tree:
            yield from _ranges_in(element)


def _part(tree: _Tree, index: ShapeIndex) -> _Tree:
    for position in index:
        tree = tree[position] if isinstance(tree, tuple) and 0 <= position < len(tree) else None
    return tree


class _Walker:
    """`shardings` is None where the shapes are already those of one device."""

    def __init__(self, module: Module, shardings: Mapping[Instruction, Sharding] | None) -> None:
        self._module = module
        self._shardings = shardings
        self._padded_bytes: dict[int, tuple[int, ArrayShape]] = {}  # holding a shape keeps its id valid
        self._schedule: list[Site] = []
        self._ranges: list[LiveRange] = []
        self._handovers: list[tuple[LiveRange, LiveRange]] = []  # an operand, and a result that may take its place
        self._constants: set[Instruction] = set()
        self._parameters: dict[int, _Tree] = {}
        self._is_complete = True

    def run(self) -> Timeline:
        self._settle(finish(self._walk(self._module.entry, None)))
        return Timeline(
            schedule=self._schedule, ranges=self._ranges, constants=self._constants, is_complete=self._is_complete
        )

    def _per_device(self, inst: Instruction, index: ShapeIndex, shape: ArrayShape) -> ArrayShape:
        if self._shardings is None:
            return shape
        sharding = self._shardings.get(inst) or sharding_of(self._module, inst)
        if sharding and sharding.is_tuple:
            sharding = next((part for at, _, part in sharding.for_leaves(inst.shape) if at == index), None)
        if sharding and len(sharding.counts) == shape.rank:
            return replace(shape, dims=sharding.tile_dims(shape))
        return shape

    def _allocate(self, inst: Instruction, shape: Shape, index: ShapeIndex = ()) -> _Tree:
        if isinstance(shape, TupleShape):
            return tuple([self._allocate(inst, element, (*index, n)) for n, element in enumerate(shape.elements)])
        if not is_known(shape):
            self._is_complete = False
            return None
        if not isinstance(shape, ArrayShape):
            return None
        shape = self._per_device(inst, index, shape)
        if id(shape) not in self._padded_bytes:
            self._padded_bytes[id(shape)] = shape.padded_bytes, shape
        now = len(self._schedule)
        buffer = LiveRange(
            inst=inst, index=index, shape=shape, bytes=self._padded_bytes[id(shape)][0], start=now, end=now
        )
        self._ranges.append(buffer)
        return buffer

    def _use(self, tree: _Tree) -> None:
        for buffer in _ranges_in(tree):
            buffer.end = len(self._schedule)

    def _result_of(self, inst: Instruction, operands: tuple[_Tree, ...]) -> _Tree:
        """The handle of a start refers to the operands, which so stay live until the done."""
        layout = ASYNC_HANDLE if async_step(inst) == "start" else HANDLE_LAYOUT.get(inst.opcode)
        if layout is None or layout.operands is None:
            return self._allocate(inst, inst.shape)
        parts = inst.shape.elements if isinstance(inst.shape, TupleShape) else ()
        return tuple(
            operands if n == layout.operands else self._allocate(inst, part, (n,)) for n, part in enumerate(parts)
        )

    def _computed(self, inst: Instruction, operands: tuple[_Tree, ...]) -> _Tree:
        self._use(operands)
        if async_step(inst) == "update" or inst.opcode == "recv-done":
            return operands[0]
        if follows_start(inst):
            return _part(operands[0], HANDLE_LAYOUT.get(START_OF.get(inst.opcode, ""), ASYNC_HANDLE).result)
        result = self._result_of(inst, operands)
        for overwrite in overwrites(self._module, inst):
            old = _part(operands, (overwrite.operand, *overwrite.operand_index))
            new = _part(result, overwrite.output_index)
            if isinstance(old, LiveRange) and isinstance(new, LiveRange) and old is not new:
                if not overwrite.needs_same_shape or new.shape in (old.shape, inst.operands[overwrite.operand].shape):
                    self._handovers.append((old, new))
        return result

    def _called(self, inst: Instruction, calls: list[Call], operands: tuple[_Tree, ...]) -> Walk[_Tree]:
        if inst.opcode == "conditional":
            self._use(operands[0])
        result = None
        for call in calls:
            result = yield self._walk(call.callee, operands[call.operands])
            self._use(result)
        return result

    def _inlined_calls(self, inst: Instruction) -> list[Call]:
        if not inst.attributes.callees:
            return []
        return [call for call in calls_of(self._module, inst) if call.kind in _INLINED]

    def _walk(self, computation: Computation, arguments: tuple[_Tree, ...] | None) -> Walk[_Tree]:
        trees: dict[Instruction, _Tree] = {}
        for inst in execution_order(computation):
            opcode = inst.opcode
            operands = tuple([trees[operand] for operand in inst.operands])
            tree: _Tree = None
            if opcode == "parameter" and arguments is None:
                tree = self._parameters[int(inst.literal)] = self._allocate(inst, inst.shape)
            elif opcode == "parameter" and arguments is not None:
                tree = arguments[int(inst.literal)]
            elif opcode == "constant":
                self._constants.add(inst)
            elif opcode == "get-tuple-element":
                tree = _part(operands[0], (inst.attributes.index,))
            elif opcode == "tuple":
                tree = operands
            elif forwards_buffer(inst) or (opcode == "copy" and isinstance(inst.shape, TupleShape)):
                tree = operands[0]
            elif calls := self._inlined_calls(inst):
                tree = yield self._called(inst, calls, operands)
            else:
                tree = self._computed(inst, operands)
            trees[inst] = tree
            self._schedule.append(Site(computation, inst))
        return trees[computation.root]

    def _input(self, entry: Alias | Donor) -> _Tree:
        return _part(self._parameters.get(entry.parameter), entry.parameter_index)

    def _settle(self, result: _Tree) -> None:
        """Parameters are there from the start and outputs to the end. An overwritten value ends a step early."""
        last = len(self._schedule) - 1
        self._use(result)
        aliased = [(self._input(alias), _part(result, alias.output_index)) for alias in self._module.aliases]
        donated = {old for old, _ in aliased} | set(map(self._input, self._module.donors))
        for buffer in _ranges_in(tuple(self._parameters.values())):
            buffer.start = 0
            if buffer not in donated:
                buffer.is_kept = True
                buffer.end = last + 1
        # The compiler lets a kernel write an aliased output over its input only where it knows that to be safe.
        trusted = [
            (old, new)
            for old, new in aliased
            if isinstance(old, LiveRange)
            and isinstance(new, LiveRange)
            and new.inst.opcode in ("fusion", "custom-call")
        ]
        taken = set()
        for old, new in (*trusted, *self._handovers):
            if old is not new and new not in taken and old.end == new.start and not old.is_kept:
                if old.shape.memory_space == new.shape.memory_space:
                    old.end -= 1
                    taken.add(new)
        for buffer in self._ranges:
            buffer.end = min(buffer.end, last)


def timeline_of(index: ModuleIndex) -> Timeline:
    """For a module without errors."""
    module = index.module
    require_inlinable(index, _INLINED)
    is_global = not shapes_are_local(module) and device_count(module) > 1
    return _Walker(module, propagated_shardings(index) if is_global else None).run()
