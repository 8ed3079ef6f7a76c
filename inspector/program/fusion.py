"""Predicts which operations XLA will fuse into one kernel, and what each kernel then reads and writes.

Like XLA's priority fusion on a GPU, it copies a producer into all of its users if fewer bytes then move, and takes
the largest saving first. Like its multi-output fusion, it then joins elementwise kernels that share arrays.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

from inspector.index.module_index import cached
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape, is_known
from inspector.ir.traits import forwards_buffer
from inspector.program.ops import CONSTRAINT, ENTER_MANUAL, LEAVE_MANUAL, TAKE_TILE, Op, Program, Value

REARRANGING = frozenset({"reshape", "transpose", "bitcast-convert"})  # layout assignment makes most of them bitcasts
_RELABELLING = frozenset({CONSTRAINT, ENTER_MANUAL, LEAVE_MANUAL})
_READING_A_PART = frozenset({"slice", "dynamic-slice", "gather", TAKE_TILE})
_UPDATING = frozenset({"scatter", "dynamic-update-slice"})
_PRODUCERS = frozenset({*ELEMENTWISE, *_READING_A_PART, "broadcast", "iota", "pad", "concatenate", "reverse"})
_CONSUMERS = _PRODUCERS | _UPDATING | {"reduce", "reduce-window"}
_LAUNCH_BYTES = 1_000_000  # what could be read in the time that starting a kernel takes
_MOST_WRITTEN = 96  # XLA's limit on a kernel's operands and results
# XLA's cost model gives these over 400 cycles an element, and so it would rather store them than repeat them.
_COSTLY = frozenset({"tanh", "sine", "cosine", "power", "atan2"})
_COSTLY_BYTES = 24  # what could be read in that time
_NOTHING_FUSED: dict[Op, None] = {}  # shared, and never changed


@dataclass(slots=True, eq=False)
class Kernel:
    """An operation with the producers that are fused into it."""

    root: Op
    fused: dict[Op, None]  # a set in a stable order; a producer may be in several kernels
    reads: dict[Value, float]  # the bytes of each value that is in memory
    writes: tuple[Value, ...]  # the results of `root`, and then those of fused operations that are needed later
    size: int = 0  # of the first that it writes
    arithmetic: float = 0  # the time of its costly operations, as the bytes that could be read in it


class Fusion(NamedTuple):
    kernels: dict[Op, Kernel]  # by root, in the order that they run; parameters, loops and collectives have one too
    views: dict[Value, Value]  # each value that only presents another's memory, with that other
    last_readers: dict[Value, Op]  # the root of the last kernel that reads each value

    def is_normalization(self, kernel: Kernel) -> bool:
        """Returns whether it combines an array with that array's own row sums or maxima, as a softmax does."""
        size = _size(kernel.writes[0])
        return any(
            kernel.reads.get(array) == size
            for value in kernel.reads
            if (op := value.producer).kind == "reduce" and op in self.kernels
            for array in self.kernels[op].reads
        )


def shares_operand(op: Op) -> bool:
    """Returns whether its result is its operand's memory, fused or not."""
    return forwards_buffer(op.inst) and len(op.operands) == 1 if op.is_written else op.kind in _RELABELLING


def awaits_fusion(program: Program) -> bool:
    """Returns whether the program is from before XLA's fusion passes."""
    return not program.index.module.is_scheduled and all(op.kind != "fusion" for op in program.ops)


def _size(value: Value) -> int:
    shape = value.local_shape
    return shape.bytes if isinstance(shape, ArrayShape) and is_known(shape) else 0


def _only_rearranges(op: Op) -> bool:
    """Returns whether it needs no kernel of its own. XLA removes every copy within a memory space before it fuses."""
    if op.kind != "copy":
        return op.kind in REARRANGING
    shapes = [value.local_shape for value in (*op.operands, *op.results)]
    return len(shapes) == 2 and len({shape.memory_space for shape in shapes if isinstance(shape, ArrayShape)}) == 1


class _Readers(dict[Value, tuple[Kernel, ...] | dict[Kernel, None]]):
    """The kernels that read each value, in a stable order. Most have one, and a tuple is far smaller than a set."""

    def __missing__(self, value: Value) -> tuple[Kernel, ...]:
        return ()

    def add(self, value: Value, reader: Kernel) -> None:
        readers = self.get(value)
        if not readers:
            self[value] = (reader,)
        elif isinstance(readers, dict):
            readers[reader] = None
        elif readers[0] is not reader:
            self[value] = {readers[0]: None, reader: None}

    def remove(self, value: Value, reader: Kernel) -> None:
        readers = self[value]
        if isinstance(readers, dict):
            del readers[reader]
        else:
            self[value] = ()


class _Fuser:
    def __init__(self, program: Program) -> None:
        self._kernels: dict[Op, Kernel] = {}
        self._views: dict[Value, Value] = {}
        self._sizes: dict[object, int] = {}  # by a shape's identity
        self._readers = _Readers()
        regions = [program.entry, *(region for op in program.ops for region in op.regions)]
        returned = {value for region in regions for value in region.results}
        for op in reversed(program.ops):
            if op.operands and not returned.isdisjoint(op.results) and shares_operand(op):
                returned.add(op.operands[0])
        self._written = returned  # the values that must be in memory, whatever is saved by fusing them
        self._scattering: set[Kernel] = set()  # the additions that a scatter has taken over
        for op in program.ops:
            self._add(op)

    def _size(self, value: Value) -> int:
        size = self._sizes.get(value.local_shape.identity)
        if size is None:
            size = self._sizes[value.local_shape.identity] = _size(value)
        return size

    def _add(self, op: Op) -> None:
        views = self._views
        operands = [views.get(value, value) for value in op.operands]
        if shares_operand(op) or (_only_rearranges(op) and op.results[0] not in self._written):
            views[op.results[0]] = operands[0]
            return
        size = self._size(op.results[0]) if op.results else 0
        reads: dict[Value, float] = {value: self._size(value) for value in operands}
        if op.kind in _READING_A_PART:
            reads[operands[0]] = min(reads[operands[0]], size)
        kernel = self._kernels[op] = Kernel(op, _NOTHING_FUSED, reads, op.results, size)
        if op.kind in _COSTLY:
            kernel.arithmetic = _COSTLY_BYTES * op.results[0].local_elements
        for value in reads:
            self._readers.add(value, kernel)
        if op.kind not in _CONSUMERS and not _only_rearranges(op):
            self._written.update(operands)
        elif op.kind in _UPDATING:
            self._written.add(operands[0])

    def _saving(self, producer: Kernel) -> float:
        """Returns how many fewer bytes move if it is fused into all of its readers."""
        (value,) = producer.writes
        size = producer.size or 1
        own = producer.reads
        cost = sum(own.values()) + producer.arithmetic
        saving = _LAUNCH_BYTES + size + cost
        for reader in self._readers[value]:
            reads = reader.reads
            read = reads[value]
            share = read / size if read < size else 1
            saving += read - share * cost
            for operand in own if len(own) < len(reads) else reads:  # what the reader reads anyway costs no more
                if operand in own and operand in reads:
                    saving += min(own[operand] * share, reads[operand])
        return saving

    def _remove(self, kernel: Kernel) -> None:
        del self._kernels[kernel.root]
        for operand in kernel.reads:
            self._readers.remove(operand, kernel)

    def _copy(self, producer: Kernel, reader: Kernel, share: float) -> None:
        if reader.fused is _NOTHING_FUSED:
            reader.fused = {}
        reader.fused |= producer.fused
        reader.fused[producer.root] = None
        reader.arithmetic += share * producer.arithmetic
        reads = reader.reads
        for operand, count in producer.reads.items():
            part = count if share == 1 else count * share
            if part >= reads.get(operand, 0):
                reads[operand] = part
                self._readers.add(operand, reader)

    def _fuse(self, producer: Kernel) -> None:
        (value,) = producer.writes
        self._remove(producer)
        for reader in self._readers.pop(value, ()):
            self._copy(producer, reader, min(1, reader.reads.pop(value) / (producer.size or 1)))
        producer.fused = _NOTHING_FUSED  # the list of candidates keeps it until the end of the round
        producer.reads.clear()

    def _scatter_into_sum(self, add: Kernel) -> None:
        """XLA scatters into the other term rather than into zeros. It merges two scatters only if they are sparse."""
        scatters = [
            term.producer
            for term in add.reads
            if term.producer.kind == "scatter" and len(term.producer.results) == len(self._readers[term]) == 1
            if term not in self._written
        ]
        if not scatters or len(add.reads) != 2:
            return
        if len(scatters) == 2 and sum(_size(op.operands[-1]) for op in scatters) >= add.size:
            return
        scatter = self._kernels[scatters[-1]]
        self._written.update(add.reads, add.writes)
        target = next(iter(scatter.reads))
        if target.producer.kind == "broadcast":
            del scatter.reads[target]
            self._readers.remove(target, scatter)
            if not self._readers[target]:
                self._written.discard(target)
        self._fuse(scatter)
        self._scattering.add(add)

    def _fuse_by_priority(self) -> None:
        candidates = [
            kernel
            for op, kernel in self._kernels.items()
            if op.kind in _PRODUCERS and op.results[0] not in self._written and op.results[0] in self._readers
        ]
        # A saving changes as the neighbours fuse, so each is checked again at its turn, and the rest in a new round.
        while candidates:
            waiting = [(-self._saving(kernel), -number) for number, kernel in enumerate(candidates)]
            heapq.heapify(waiting)
            while waiting and waiting[0][0] < 0:
                _, number = heapq.heappop(waiting)
                saving = self._saving(candidates[-number])
                if waiting and saving < -waiting[0][0]:
                    heapq.heappush(waiting, (-saving, number))
                elif saving > 0:
                    self._fuse(candidates[-number])
            left = [kernel for kernel in candidates if kernel.root in self._kernels]
            candidates = left if len(left) < len(candidates) else []

    def _may_join(self, first: Kernel, second: Kernel) -> bool:
        return (
            first.root.kind in ELEMENTWISE
            and second.root.kind in ELEMENTWISE
            and first.root.region is second.root.region
            and self._scattering.isdisjoint((first, second))
            and len(first.writes) + len(second.writes) <= _MOST_WRITTEN
            and first.writes[0].local_elements == second.writes[0].local_elements
        )

    def _join(self, kernel: Kernel, host: Kernel) -> None:
        """The host also writes its results. What only the two of them read is no longer written."""
        self._remove(kernel)
        self._copy(kernel, host, 1)
        own, *others = *host.writes, *kernel.writes
        for value in host.reads.keys() & {own, *others}:
            del host.reads[value]
            self._readers.remove(value, host)
        host.writes = (own, *(value for value in others if self._readers[value] or value in self._written))

    def _join_to_readers(self, position: dict[Kernel, int]) -> None:
        for kernel in position:
            if kernel.root.kind in ELEMENTWISE:
                readers = (reader for value in kernel.writes for reader in self._readers[value])
                first = min(readers, key=position.__getitem__, default=None)
                if first and self._may_join(kernel, first):
                    self._join(kernel, first)

    def _join_siblings(self, position: dict[Kernel, int]) -> None:
        """A kernel joins an earlier one that already reads or writes every array that it reads."""
        for kernel in [kernel for op, kernel in self._kernels.items() if op.kind in ELEMENTWISE]:
            arrays = [value for value in kernel.reads if value.producer.kind != "constant"]
            whole = [value for value in arrays if value.local_elements == kernel.writes[0].local_elements > 1]
            for host in dict.fromkeys(reader for value in whole for reader in self._readers[value]):
                if position[host] < position[kernel] and self._may_join(host, kernel):
                    if all(value in host.reads or value in host.writes for value in arrays):
                        self._join(kernel, host)
                        break

    def fusion(self) -> Fusion:
        for add in [kernel for op, kernel in self._kernels.items() if op.kind == "add"]:
            self._scatter_into_sum(add)
        self._fuse_by_priority()
        position = {kernel: number for number, kernel in enumerate(self._kernels.values())}
        self._join_to_readers(position)
        self._join_siblings(position)
        last_readers = {value: op for op, kernel in self._kernels.items() for value in kernel.reads}
        return Fusion(self._kernels, self._views, last_readers)


@cached
def predicted_fusion(program: Program) -> Fusion:
    """Returns the kernels of a program that awaits fusion. A value that none of them writes is never in memory."""
    return _Fuser(program).fusion()
