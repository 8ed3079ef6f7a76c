"""The bytes that a program which is not fused yet would move if every chain of cheap operations were one kernel."""

from collections import Counter
from collections.abc import Callable, Mapping

from inspector.analysis.cost.bytes_accessed import updates_of
from inspector.analysis.cost.work import Work
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import CallKind
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, Shape
from inspector.ir.traits import forwards_value
from inspector.program.ops import REPEAT, Op, Program, Region, Value

# Whatever reads one of these can read its operand 0 in its place.
_VIEWS = frozenset("bitcast bitcast-convert broadcast convert dynamic-slice gather reshape slice transpose".split())


def awaits_fusion(index: ModuleIndex) -> bool:
    return not index.module.is_scheduled and not index.fused


def _is_kernel(op: Op, work: Work) -> bool:
    return bool(work.matmuls or op.exchange) or op.kind == "custom-call" or op.kind in COLLECTIVE_KIND


def _is_view(op: Op) -> bool:
    """Returns whether it only reads its first operand another way, as a constraint or the taking of a tile does."""
    if op.exchange or not op.operands or len(op.results) != 1 or not isinstance(op.results[0].shape, ArrayShape):
        return False
    return (op.kind in _VIEWS or forwards_value(op.inst)) if op.is_written else op.kind != REPEAT


class _Counter:
    def __init__(self, program: Program, works: Mapping[Op, Work], size: Callable[[Shape], int]) -> None:
        self._works = works
        self._size_of_shape = size
        self._views = set(filter(_is_view, program.ops))
        self._origins: dict[Value, tuple[Value, int]] = {}
        self.bytes: Counter[Op] = Counter()

    def _size(self, value: Value) -> int:
        return self._size_of_shape(value.local_shape)

    def _origin(self, value: Value) -> tuple[Value, int]:
        """Returns what it is a view of, and the fewest bytes that it has on the way from there."""
        views = []
        while value not in self._origins and value.producer in self._views:
            views.append(value)
            value = value.producer.operands[0]
        origin, size = self._origins.get(value) or (value, self._size(value))
        for view in reversed(views):
            size = min(size, self._size(view))
            self._origins[view] = origin, size
        return origin, size

    def add_kernels(self) -> None:
        for op, work in self._works.items():
            if _is_kernel(op, work):
                saved = sum(self._size(one) - self._origin(one)[1] for one in set(op.operands))
                self.bytes[op] = max(0, work.bytes_accessed - saved)

    def add_inputs_and_outputs(self, region: Region) -> None:
        """Adds one read of each input and one write of each output, unless a kernel already does that."""
        kernels = {op for op in region.ops if op in self.bytes}
        read = {self._origin(operand)[0] for kernel in kernels for operand in kernel.operands}
        for op in region.ops:
            if op in self._works and op not in self._views:
                for operand in op.operands[len(updates_of(op.inst)) :]:
                    source = operand.producer
                    if source in self._views or source.kind == "parameter" or source.region is not region:
                        self._read(op, operand, read)
        for output in dict.fromkeys(region.results):
            origin = self._origin(output)[0].producer
            if origin in kernels:
                continue
            if origin.region is region and origin.is_written and (updates := updates_of(origin.local_inst)):
                self.bytes[origin] = sum(self._size_of_shape(update.shape) for _, update in updates)
            elif writer := self._writer(output, region):
                self.bytes[writer] += self._size(output)
                self._read(writer, output, read)

    def _writer(self, output: Value, region: Region) -> Op | None:
        """Returns the last operation that does any work on an output, if that is in the region."""
        op = output.producer
        while op not in self._works and op in self._views:
            op = op.operands[0].producer
        return op if op in self._works and op.region is region else None

    def _read(self, reader: Op, value: Value, read: set[Value]) -> None:
        origin, size = self._origin(value)
        if origin not in read and (origin.producer.kind == "parameter" or origin.producer.region is not reader.region):
            read.add(origin)
            self.bytes[reader] += size


def ideally_fused_bytes(program: Program, works: Mapping[Op, Work], size: Callable[[Shape], int]) -> Mapping[Op, int]:
    """Returns what crosses to or from a matmul, a library call, a collective, a parameter or a result, in one run."""
    counter = _Counter(program, works, size)
    counter.add_kernels()
    counter.add_inputs_and_outputs(program.entry)
    for op in program.ops:
        for region in op.regions:
            if region.kind is CallKind.LOOP_BODY:
                counter.add_inputs_and_outputs(region)
    return counter.bytes
