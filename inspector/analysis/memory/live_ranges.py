"""When each buffer is live as a program runs, with each loop and branch taken once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, TypeAlias

from inspector.analysis.memory.buffer_reuse import Overwrites
from inspector.analysis.memory.donation import donations_of
from inspector.analysis.memory.scheduling import scheduled, transposed_stacks
from inspector.base.gc_policy import collector_paused
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trampoline import Walk, finish
from inspector.ir.control_flow import CallKind
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import ASYNC_HANDLE, ELEMENTWISE, HANDLE_LAYOUT, Family
from inspector.ir.shape import HOST_MEMORY, ArrayShape, BufferShape, Shape, ShapeIndex, is_known, leaves
from inspector.ir.traits import AWAITING_DONE, FOLLOWING_START, async_step, awaits_done, family_of, result_index
from inspector.program.dilation import dilated_input
from inspector.program.fusion import REARRANGING, Fusion, awaits_fusion, predicted_fusion, shares_operand
from inspector.program.ops import REDUCE_COPIES, REPEAT, Op, Program, Region, Value
from inspector.sharding.local_program import program_of


@dataclass(eq=False, slots=True)
class LiveRange:
    op: Op  # that writes it
    value: Value  # of an asynchronous operation, the one that its done gives
    index: ShapeIndex  # within the result of the operation's instruction
    shape: ArrayShape
    bytes: int
    space: int
    start: int
    end: int  # both included
    is_kept: bool = False  # the caller's, and so never overwritten
    reads: list[int] = field(default_factory=list)  # the steps that read it


class _Handle(NamedTuple):
    """The memory of an asynchronous operation that is under way."""

    held: list[LiveRange]  # until its done
    results: list["_Memory"]  # that its done gives


_Memory: TypeAlias = LiveRange | _Handle | None  # of a value; a constant, a token and a fused value have none


@dataclass(eq=False)
class Timeline:
    program: Program
    steps: list[Op] = field(default_factory=list)  # a loop, a conditional or a call follows each of its regions
    ranges: list[LiveRange] = field(default_factory=list)
    updates: dict[LiveRange, LiveRange] = field(default_factory=dict)  # the result that updates each in place
    carried: dict[LiveRange, LiveRange] = field(default_factory=dict)  # what a loop's body replaces each with
    outputs: dict[LiveRange, LiveRange | None] = field(default_factory=dict)  # with the donated input that each takes
    constants: set[Instruction] = field(default_factory=set)
    is_complete: bool = True  # whether every size is known


def live_at_peak(ranges: Sequence[LiveRange]) -> list[LiveRange]:
    """Returns those that are live at the first step where together they hold the most."""
    changes: defaultdict[int, int] = defaultdict(int)
    for buffer in ranges:
        changes[buffer.start] += buffer.bytes
        changes[buffer.end + 1] -= buffer.bytes
    peak = most = total = 0
    for step in sorted(changes):
        total += changes[step]
        if total > most:
            peak, most = step, total
    return [buffer for buffer in ranges if buffer.start <= peak <= buffer.end]


def _is_offloaded(buffer: LiveRange) -> bool:
    """Returns whether it was moved to the host before layouts could say so."""
    return buffer.space != buffer.shape.memory_space


def _stored_as(shape: Shape) -> tuple[ArrayShape, int, int] | None:
    """Returns its array, with the bytes and the space that it takes, or None if it takes no known memory."""
    array = shape.array if isinstance(shape, BufferShape) else shape
    if not isinstance(array, ArrayShape) or not is_known(array):
        return None
    return array, array.padded_bytes, array.memory_space


class _HandleParts(NamedTuple):
    holds_operands: bool
    own: list[tuple[ShapeIndex, Shape, bool]]  # what the start allocates, and whether its done gives that


def _parts_of_handle(start: Instruction, shape: Shape) -> _HandleParts:
    layout = ASYNC_HANDLE if async_step(start) == "start" else HANDLE_LAYOUT.get(start.opcode)
    operands_at, at = layout.operands if layout else None, result_index(start)
    own = [(index, leaf, index[: len(at)] == at) for index, leaf in leaves(shape) if index[:1] != (operands_at,)]
    return _HandleParts(operands_at is not None, own)


class _Walker:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._overwrites = Overwrites(program.index)
        self._fusion = predicted_fusion(program) if awaits_fusion(program) else None
        kernels = self._fusion.kernels.values() if self._fusion else ()
        self._side_results = {value.producer for one in kernels for value in one.writes[len(one.root.results) :]}
        self._stacks = transposed_stacks(self._fusion) if self._fusion else {}
        self._transposed: dict[Value, LiveRange | None] = {}
        self._timeline = Timeline(program)
        self._steps, self._ranges = self._timeline.steps, self._timeline.ranges
        self._memory: dict[Value, _Memory] = {}
        self._stored: dict[object, tuple[ArrayShape, int, int] | None] = {}  # by a shape's identity
        self._handle_parts: dict[tuple[str, object], _HandleParts] = {}  # by the opcode and the shape's identity
        self._handovers: list[tuple[LiveRange, LiveRange]] = []  # an operand, and a result that may take its place
        self._through_views: list[tuple[LiveRange, LiveRange]] = []  # the same, past a bitcast or a tuple
        self._first_peaks: dict[Computation, tuple[bool, list[LiveRange]]] = {}
        self._has_offloaded = False

    def timeline(self, donated: Mapping[int, int]) -> Timeline:
        entry = self._program.entry
        finish(self._walk(entry))
        root = entry.call.computation.root
        if not self._steps or self._steps[-1].inst is not root:
            self._steps.append(Op(root, "tuple", entry.call, entry, entry.results))
        self._timeline.outputs = dict.fromkeys(self._keep(entry.results))
        aliased: list[tuple[LiveRange, LiveRange]] = []
        for parameter, result in donated.items():
            old = self._buffers(entry.parameters[parameter : parameter + 1])
            aliased += zip(old, self._buffers(entry.results[result : result + 1]))
        self._timeline.outputs.update((new, old) for old, new in aliased)
        self._settle(aliased)
        return self._timeline

    def _buffers(self, values: Iterable[Value]) -> list[LiveRange]:
        found = []
        for value in values:
            memory = self._memory.get(value)
            if isinstance(memory, LiveRange):
                found.append(memory)
            elif memory:
                found += memory.held
        return found

    def _keep(self, values: Iterable[Value]) -> list[LiveRange]:
        """Keeps their buffers live until this step, and returns them."""
        buffers = self._buffers(values)
        for buffer in buffers:
            buffer.end = len(self._steps)
        return buffers

    def _read(self, values: Iterable[Value]) -> None:
        now = len(self._steps)
        for buffer in self._buffers(values):
            buffer.end = now
            buffer.reads.append(now)

    def _allocate(self, value: Value, shape: Shape, index: ShapeIndex) -> LiveRange | None:
        if shape.identity not in self._stored:
            self._timeline.is_complete &= is_known(shape)
            self._stored[shape.identity] = _stored_as(shape)
        if (stored := self._stored[shape.identity]) is None:
            return None
        array, size, space = stored
        now = len(self._steps)
        buffer = LiveRange(value.producer, value, index, array, size, space, now, now, False, [])
        self._ranges.append(buffer)
        return buffer

    def _allocate_results(self, op: Op) -> dict[ShapeIndex, LiveRange | None]:
        made = {}
        for value in op.results:
            made[value.index] = self._memory[value] = self._allocate(value, value.local_shape, value.index)
        return made

    def _allocate_once(self, op: Op) -> None:
        if op.results[0] not in self._memory:
            self._allocate_results(op)

    def _operand(self, op: Op, number: int, index: ShapeIndex) -> _Memory:
        if not 0 <= number < len(op.inst.operands):
            return None
        shape, values = op.inst.operands[number].shape, op.values_of(number)
        if isinstance(shape, ArrayShape) and values:
            return None if index else self._memory.get(values[0])
        for (at, _), value in zip(leaves(shape), values):
            if at == index:
                return self._memory.get(value)
        return None

    def _note_overwrites(self, op: Op, made: Mapping[ShapeIndex, LiveRange | None]) -> None:
        if op.kind == REDUCE_COPIES or (op.exchange and op.kind == "all-reduce"):
            for old, result in zip(op.operands, op.results):
                self._handovers += zip(self._buffers([old]), self._buffers([result]))
        elif self._fusion and (op.kind in ELEMENTWISE or op.kind in REARRANGING):
            kernel = self._fusion.kernels[op]
            if not self._fusion.is_normalization(kernel):  # which Triton compiles, and never in place
                pairs = product(self._buffers(kernel.reads), self._buffers(kernel.writes))
                self._handovers += [pair for pair in pairs if _are_alike(*pair)]
        elif op.is_written:
            for output_index, operand, operand_index, is_update in self._overwrites.of(op.inst):
                new = made.get(output_index)
                target = new and self._operand(op, operand, operand_index)
                if not new or not isinstance(target, LiveRange):
                    continue
                if is_update:
                    self._handovers.append((target, new))
                    self._timeline.updates.setdefault(target, new)
                elif new.bytes == target.bytes:
                    is_direct = target.op.inst is op.inst.operands[operand]
                    (self._handovers if is_direct else self._through_views).append((target, new))

    def _note_offloading(self, op: Op) -> None:
        """What is moved to the host stays there while it is only rearranged, and so does a stack of such values."""
        moved = []
        if op.kind == "custom-call" and role_of(op.inst) is Role.MOVE_TO_HOST:
            self._has_offloaded = True
            moved = self._buffers(op.results)
        elif self._has_offloaded and family_of(op.inst) is Family.MOVEMENT:
            if any(map(_is_offloaded, self._buffers(op.operands[:2]))):
                stack = op.operands[:1] if op.kind == "dynamic-update-slice" else ()
                moved = self._buffers((*op.results, *stack))
        for buffer in moved:
            buffer.space = HOST_MEMORY

    def _not_overwritten(self, buffers: list[LiveRange], first_handover: int) -> list[LiveRange]:
        if first_handover == len(self._handovers):
            return buffers
        overwritten = {old for old, _ in self._handovers[first_handover:]}
        return [buffer for buffer in buffers if buffer not in overwritten]

    def _start(self, op: Op) -> None:
        """A start keeps its operands live until its done, but for those that its results have taken over."""
        (handle,) = op.results
        key = op.inst.opcode, handle.local_shape.identity
        if key not in self._handle_parts:
            self._handle_parts[key] = _parts_of_handle(op.inst, handle.local_shape)
        holds_operands, parts = self._handle_parts[key]
        made, held = {}, []
        results: list[_Memory] = []
        for index, shape, is_result in parts:
            buffer = made[index] = self._allocate(handle, shape, index)
            if buffer:
                held.append(buffer)
            if is_result:
                results.append(buffer)
        first_handover = len(self._handovers)
        self._note_overwrites(op, made)
        operands = self._not_overwritten(self._buffers(op.operands), first_handover) if holds_operands else []
        self._memory[handle] = _Handle(operands + held, results)

    def _continue(self, op: Op) -> None:
        """An update passes the handle on, and a done gives the results."""
        handle = self._memory.get(op.operands[0])
        if awaits_done(op.inst):
            self._memory[op.results[0]] = handle
            return
        for value, memory in zip(op.results, handle.results if isinstance(handle, _Handle) else [handle]):
            self._memory[value] = memory
            if isinstance(memory, LiveRange) and awaits_done(memory.value.producer.inst):
                memory.value = value

    def _first_peak(self, callee: Computation) -> tuple[bool, list[LiveRange]]:
        """Returns whether its first call still needed an argument at its peak, and its own buffers there."""
        if callee not in self._first_peaks:
            inside = {self._program.first_calls[callee]}
            for call in self._program.calls:
                if call.parent in inside:
                    inside.add(call)
            steps = {step for step, op in enumerate(self._steps) if op.call in inside}
            used = [one for one in self._ranges if one.start in steps or not steps.isdisjoint(one.reads)]
            live = live_at_peak(used)
            own = [buffer for buffer in live if buffer.start in steps]
            self._first_peaks[callee] = len(own) < len(live), own
        return self._first_peaks[callee]

    def _repeat(self, op: Op) -> None:
        """It reads its arguments, holds what the first call of each callee held at its peak, and then returns."""
        self._read(op.operands)
        self._steps.append(op)
        for callee in self._program.index.module.callees(op.inst):
            needs_arguments, own = self._first_peak(callee)
            if needs_arguments:
                self._keep(op.operands)
            now = len(self._steps)
            self._ranges += [replace(buffer, start=now, end=now, reads=[]) for buffer in own]
            self._steps.append(op)
        if awaits_done(op.inst):
            self._start(op)
        else:
            self._allocate_results(op)

    def _compute(self, op: Op) -> None:
        if not self._fusion:
            self._read(op.operands)
        elif kernel := self._fusion.kernels.get(op):
            self._read(kernel.reads)
            for value in kernel.writes[len(op.results) :]:
                self._allocate_once(value.producer)
                for buffer in self._keep([value]):
                    buffer.start = buffer.end
            if dilated := dilated_input(op):
                self._allocate(op.results[0], dilated, ())
        else:
            if op in self._side_results:  # which a view may present before its kernel writes them
                self._allocate_once(op)
            return
        if op.kind in FOLLOWING_START and op.is_written and op.operands:
            self._continue(op)
        elif op.kind in AWAITING_DONE and op.is_written:
            self._start(op)
        else:
            self._note_overwrites(op, self._allocate_results(op))
            self._note_offloading(op)

    def _copy_for_loop(self, op: Op, fusion: Fusion) -> list[_Memory]:
        """Returns the memory of its state at first. XLA copies what is also needed elsewhere, or in another layout."""
        uses = Counter(fusion.views.get(value, value) for value in op.operands)
        for stack in uses:
            if stack in self._stacks and stack not in self._transposed:
                self._transposed[stack] = self._allocate(self._stacks[stack], stack.local_shape, ())
        state: list[_Memory] = []
        for given, result in zip(op.regions[-1].arguments, op.results):
            value = fusion.views.get(given, given)
            uses[value] -= 1
            memory = self._memory.get(value)
            if isinstance(memory, LiveRange) and (uses[value] > 0 or fusion.last_readers[value] is not op):
                self._keep([value])
                memory = self._allocate(result, result.local_shape, result.index)
            state.append(memory)
        return state

    def _run_regions(self, op: Op) -> Walk[None]:
        first_range, first_handover = len(self._ranges), len(self._handovers)
        if op.kind == "conditional":
            self._keep(op.operands[:1])
        state = self._copy_for_loop(op, self._fusion) if self._fusion and op.kind == "while" else None
        for number, region in enumerate(op.regions):
            if number:
                self._steps.append(op)
            self._memory.update(zip(region.parameters, state or map(self._memory.get, region.arguments)))
            yield self._walk(region)
            self._keep(region.results)
        last = op.regions[-1]
        results = [self._memory.get(value) for value in last.results]
        if awaits_done(op.inst):
            # It runs beside whatever comes before its done, so the most that it needs is needed until then.
            held = [*self._buffers(op.operands), *live_at_peak(self._ranges[first_range:])]
            held = self._not_overwritten(held, first_handover) + self._buffers(last.results)
            self._memory[op.results[0]] = _Handle(held, results)
            return
        self._memory.update(zip(op.results, results))
        if last.kind is CallKind.LOOP_BODY:
            self._keep(Counter(op.operands) - Counter(last.arguments))  # every trip reads what the loop does not change
            for buffer in filter(None, map(self._transposed.get, op.operands)):
                buffer.end = len(self._steps)
            for old, new in zip(map(self._memory.get, last.parameters), results):
                if isinstance(old, LiveRange) and isinstance(new, LiveRange) and old is not new:
                    self._timeline.carried.setdefault(old, new)

    def _walk(self, region: Region) -> Walk[None]:
        views = self._fusion.views if self._fusion else {}
        for op in scheduled(region, self._fusion) if self._fusion and not region.owner else region.ops:
            if op.kind == "parameter":
                if region.owner is None:
                    self._allocate_results(op)
            elif op.kind == "constant":
                self._timeline.constants.add(op.inst)
            elif op.regions:
                yield self._run_regions(op)
            elif op.kind == REPEAT:
                self._repeat(op)
            elif op.results and (op.results[0] in views or shares_operand(op)):
                self._memory[op.results[0]] = self._memory.get(op.operands[0])
            else:
                self._compute(op)
            self._steps.append(op)

    def _settle(self, aliased: list[tuple[LiveRange, LiveRange]]) -> None:
        """Parameters are there from the start and outputs to the end. An overwritten value ends a step early."""
        timeline = self._timeline
        last = len(self._steps) - 1
        donated = {old for old, _ in aliased}
        for buffer in self._buffers(self._program.entry.parameters):
            buffer.start = 0
            if buffer not in donated:
                buffer.is_kept = True
                buffer.end = last + 1
        # The compiler lets a kernel write an aliased output over its input only where it knows that to be safe.
        trusted = [(old, new) for old, new in aliased if new.op.kind in ("fusion", "custom-call")]
        # XLA's heap of temporaries reuses only a direct operand. What lies outside the heap is not so limited.
        outside_heap = [
            (old, new)
            for old, new in self._through_views
            if old in donated or new in timeline.outputs or timeline.carried.get(old) is new
        ]
        taken = set()
        for old, new in (*trusted, *self._handovers, *outside_heap):
            if old is not new and new not in taken and old.end == new.start and not old.is_kept:
                if old.space == new.space:
                    old.end -= 1
                    taken.add(new)
        timeline.updates = {old: new for old, new in timeline.updates.items() if old.end < new.start}
        for buffer in self._ranges:
            if buffer.end > last:
                buffer.end = last


def _are_alike(first: LiveRange, second: LiveRange) -> bool:
    return first.bytes == second.bytes and first.shape.element.bits == second.shape.element.bits


def live_ranges(program: Program, donated: Mapping[int, int]) -> Timeline:
    """Returns the buffers of one device's program, with fusion predicted if it has not happened yet.

    `donated` maps a position among the entry's parameters to that of the result which takes its memory.
    """
    with collector_paused():
        return _Walker(program).timeline(donated)


@cached
def timeline_of(index: ModuleIndex) -> Timeline:
    """Returns the buffers of a module without errors."""
    return live_ranges(program_of(index), donations_of(index.module))
