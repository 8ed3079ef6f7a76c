"""How a device computes one slice of a result: which slice of each operand it needs, and what it does with them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from math import prod
from typing import TypeAlias

from inspector.analysis.sharding.dim_mapping import Links, reshape_groups
from inspector.analysis.sharding.inlined_graph import SAME, Step, values_in
from inspector.ir.attributes import Attribute, Attributes
from inspector.ir.element_types import ELEMENT_TYPES, Kind
from inspector.ir.formatting import braced
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, ceil_div
from inspector.ir.window import Padding, Range, WindowDimension, spatial_dimensions, window_text
from inspector.partition.boxes import IndexRanges, Interval, common, halo, is_empty, sizes, whole, with_interval
from inspector.partition.text_builder import ComputationBuilder, Local
from inspector.text.printer import value_text

_NOT_CARRIED = frozenset({"control-predecessors", "origin", "parameter_replication"})


def is_sharding(attribute: Attribute) -> bool:
    return attribute.key == "sharding" or (attribute.key == "frontend_attributes" and "xla.sdy." in attribute.text)


def carried_attributes(inst: Instruction, changed: Mapping[str, str] = {}) -> str:
    """The text of the attributes that still hold for one device's part of `inst`."""
    kept = (a for a in inst.attributes.written if a.key not in _NOT_CARRIED and not is_sharding(a))
    return "".join(f", {key}={text}" for key, text in {**{a.key: value_text(a, inst) for a in kept}, **changed}.items())


class Job:
    """One device's part of one step. `summed` narrows the dimensions that are summed over."""

    def __init__(
        self,
        *,
        step: Step,
        links: Links,
        ranges: IndexRanges,
        program: ComputationBuilder,
        fetch: Callable[[int, IndexRanges], Local],
        summed: Mapping[Hashable, Interval],
    ) -> None:
        self.inst = step.site.instruction
        self.kind = step.kind
        self.ranges = ranges
        self.program = program
        self.fetch = fetch
        self._links = links
        self._summed = summed
        *self.operands, result = (
            v.shape for v in values_in((step.operands, step.result)) if isinstance(v.shape, ArrayShape)
        )
        self.dims = result.dims
        self.shape = result.with_dims(sizes(ranges))

    @property
    def attributes(self) -> Attributes:
        return self.inst.attributes

    def linked_ranges(self, number: int) -> IndexRanges:
        """The slice of an operand: the result's range where the dimensions go together, and all of the others."""
        by_label: dict[Hashable, Interval] = {**dict(enumerate(self.ranges)), **self._summed}
        labels = [*self._links.operands[number], *[None] * self.operands[number].rank]
        return tuple(
            by_label.get(label, interval) for label, interval in zip(labels, whole(self.operands[number].dims))
        )

    def linked(self) -> list[Local]:
        return [self.fetch(number, self.linked_ranges(number)) for number in range(len(self.operands))]

    def compute(self, operands: Iterable[Local], **changed: str) -> Local:
        return self.program.add(self.inst.name, self.shape, self.kind, operands, carried_attributes(self.inst, changed))


def _same(job: Job) -> Local:
    return job.linked()[0]


def _as_written(job: Job) -> Local:
    return job.compute(job.linked())


def _broadcast(job: Job) -> Local:
    """A dimension of size 1 may be stretched."""
    ranges = tuple(
        (0, 1) if size == 1 else interval for size, interval in zip(job.operands[0].dims, job.linked_ranges(0))
    )
    return job.compute([job.fetch(0, ranges)])


def _iota(job: Job) -> Local:
    offset = job.ranges[job.attributes.iota_dimension][0]
    add = job.program.add
    if not offset:
        return job.compute([])
    counting = job.shape.with_element(ELEMENT_TYPES["s64"])  # the offset may not fit the element type
    steps = add("iota", counting, "iota", [], f", iota_dimension={job.attributes.iota_dimension}")
    shifted = add(
        "shifted", counting, "add", [steps, job.program.filled(counting, job.program.scalar(counting.element, offset))]
    )
    if job.shape.element.kind is Kind.COMPLEX:
        shifted = add("real", job.shape.with_element(job.shape.element.real_component), "convert", [shifted])
    return add(job.inst.name, job.shape, "convert", [shifted])


def _reverse(job: Job) -> Local:
    ranges = job.ranges
    for axis in job.attributes.dimensions:
        ranges = with_interval(ranges, axis, (job.dims[axis] - ranges[axis][1], job.dims[axis] - ranges[axis][0]))
    return job.compute([job.fetch(0, ranges)])


def _slice(job: Job) -> Local:
    needed = tuple(
        (r.start + low * r.stride, r.start + (high - 1) * r.stride + 1)
        for r, (low, high) in zip(job.attributes.slice, job.ranges)
    )
    strided = (Range(0, size, r.stride) for size, r in zip(sizes(needed), job.attributes.slice))
    return job.compute([job.fetch(0, needed)], slice=braced(strided))


def _concatenate(job: Job) -> Local:
    (axis,) = job.attributes.dimensions
    start = 0
    parts = []
    for number, operand in enumerate(job.operands):
        low, high = common(job.ranges[axis], (start, start + operand.dims[axis]))
        if low < high:
            parts.append(job.fetch(number, with_interval(job.ranges, axis, (low - start, high - start))))
        start += operand.dims[axis]
    return job.compute(parts)


def _windowed(
    job: Job, windows: Iterable[WindowDimension], inputs: Iterable[int], outputs: Iterable[int]
) -> tuple[IndexRanges, list[WindowDimension]]:
    ranges = job.linked_ranges(0)
    local = []
    for window, axis, output in zip(windows, inputs, outputs):
        needed, narrowed = halo(window, job.operands[0].dims[axis], job.ranges[output])
        ranges = with_interval(ranges, axis, needed)
        local.append(narrowed)
    return ranges, local


def _pad(job: Job) -> Local:
    axes = range(job.shape.rank)
    windows = (
        WindowDimension(size=1, low=low, high=high, base_dilation=interior + 1)
        for low, high, interior in job.attributes.padding
    )
    ranges, local = _windowed(job, windows, axes, axes)
    filler = job.fetch(1, ())
    if is_empty(ranges):
        return job.program.filled(job.shape, filler)
    padding = "x".join(str(Padding(w.low, w.high, w.base_dilation - 1)) for w in local)
    return job.compute([job.fetch(0, ranges), filler], padding=padding)


def _reduce_window(job: Job) -> Local:
    axes = range(job.shape.rank)
    ranges, local = _windowed(job, job.attributes.window, axes, axes)
    initial = job.fetch(1, ())
    if is_empty(ranges):
        return job.program.filled(job.shape, initial)
    return job.compute([job.fetch(0, ranges), initial], window=window_text(local))


def _convolution(job: Job) -> Local:
    labels = job.attributes.dim_labels
    ranges, local = _windowed(
        job, job.attributes.window, spatial_dimensions(labels.input), spatial_dimensions(labels.output)
    )
    if is_empty(ranges):
        return job.program.filled(job.shape)
    operands = [job.fetch(0, ranges), job.fetch(1, job.linked_ranges(1))]
    if not local:
        return job.compute(operands)
    return job.compute(operands, window=window_text(local))


def _reshape(job: Job) -> Local:
    """Within a run of dimensions, a range of the first is a range of the run's elements."""
    source = job.operands[0].dims
    ranges = whole(source)
    wanted, held = [], []
    for ins, outs in reshape_groups(source, job.dims):
        step_in, step_out = prod(source[axis] for axis in ins[1:]), prod(job.dims[axis] for axis in outs[1:])
        low, high = (edge * step_out for edge in job.ranges[outs[0]])
        ranges = with_interval(ranges, ins[0], (low // step_in, ceil_div(high, step_in)))
        wanted.append((low, high))
        held.append((ranges[ins[0]][0] * step_in, ranges[ins[0]][1] * step_in))
    operand = job.fetch(0, ranges)
    if held != wanted:
        runs = job.program.add("runs", operand.array.with_dims(sizes(tuple(held))), "reshape", [operand])
        operand = job.program.part(runs, tuple(held), tuple(wanted))
    return job.program.add(job.inst.name, job.shape, "reshape", [operand], carried_attributes(job.inst))


def _gather(job: Job) -> Local:
    operands = job.linked()
    written = [size for size in job.attributes.slice_sizes if isinstance(size, int)]
    return job.compute(operands, slice_sizes=braced(map(min, written, operands[0].array.dims)))


_Rule: TypeAlias = Callable[[Job], Local]
_RULES: dict[str, _Rule] = {
    SAME: _same,
    "broadcast": _broadcast,
    "iota": _iota,
    "reverse": _reverse,
    "slice": _slice,
    "concatenate": _concatenate,
    "pad": _pad,
    "reduce-window": _reduce_window,
    "convolution": _convolution,
    "reshape": _reshape,
    "gather": _gather,
}


def compute(job: Job) -> Local:
    return _RULES.get(job.kind, _as_written)(job)
