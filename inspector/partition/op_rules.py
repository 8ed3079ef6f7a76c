"""How a device computes one box of a result: which box of each operand it needs, and what it does with them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from math import prod
from typing import Any, TypeAlias

from inspector.analysis.sharding.dim_mapping import Links, reshape_groups
from inspector.analysis.sharding.inlined_graph import SAME, Step, values_in
from inspector.ir.attributes import Attribute
from inspector.ir.element_types import ELEMENT_TYPES, Kind
from inspector.ir.formatting import braced
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, ceil_div
from inspector.ir.window import Padding, Range, WindowDimension, spatial_dimensions, window_text
from inspector.partition.boxes import Box, Interval, common, halo, is_empty, sizes, whole, with_interval
from inspector.partition.text_builder import ComputationBuilder, Local
from inspector.text.printer import value_text

_NOT_CARRIED = frozenset({"control-predecessors", "origin", "parameter_replication"})


def is_sharding(attribute: Attribute) -> bool:
    return attribute.key == "sharding" or (attribute.key == "frontend_attributes" and "xla.sdy." in attribute.text)


def carried_attributes(inst: Instruction, changed: Mapping[str, str] = {}) -> str:
    """Those that still hold for one device's part of `inst`."""
    kept = (a for a in inst.attributes.written if a.key not in _NOT_CARRIED and not is_sharding(a))
    return "".join(f", {key}={text}" for key, text in {**{a.key: value_text(a, inst) for a in kept}, **changed}.items())


class Job:
    """One device's part of one step. `summed` narrows the dimensions that are summed over."""

    def __init__(
        self,
        step: Step,
        links: Links,
        box: Box,
        program: ComputationBuilder,
        fetch: Callable[[int, Box], Local],
        summed: Mapping[Hashable, Interval],
    ) -> None:
        self.inst, self.box, self.program, self.fetch = step.site.instruction, box, program, fetch
        self.kind, self._links, self._summed = step.kind, links, summed
        *self.operands, result = (
            v.shape for v in values_in((step.operands, step.result)) if isinstance(v.shape, ArrayShape)
        )
        self.dims, self.shape = result.dims, result.with_dims(sizes(box))

    def __getitem__(self, key: str) -> Any:
        return self.inst.attributes.get(key, ())

    def linked_box(self, number: int) -> Box:
        """Of an operand: the result's range where the dimensions go together, and all of the others."""
        ranges: dict[Hashable, Interval] = {**dict(enumerate(self.box)), **self._summed}
        labels = [*self._links.operands[number], *[None] * self.operands[number].rank]
        return tuple(ranges.get(label, interval) for label, interval in zip(labels, whole(self.operands[number].dims)))

    def linked(self) -> list[Local]:
        return [self.fetch(number, self.linked_box(number)) for number in range(len(self.operands))]

    def compute(self, operands: Iterable[Local], **changed: str) -> Local:
        return self.program.add(self.inst.name, self.shape, self.kind, operands, carried_attributes(self.inst, changed))


def _same(job: Job) -> Local:
    return job.linked()[0]


def _as_written(job: Job) -> Local:
    return job.compute(job.linked())


def _broadcast(job: Job) -> Local:
    """A dimension of size 1 may be stretched."""
    box = tuple((0, 1) if size == 1 else interval for size, interval in zip(job.operands[0].dims, job.linked_box(0)))
    return job.compute([job.fetch(0, box)])


def _iota(job: Job) -> Local:
    offset, add = job.box[job["iota_dimension"]][0], job.program.add
    if not offset:
        return job.compute([])
    counting = job.shape.with_element(ELEMENT_TYPES["s64"])  # the offset may not fit the element type
    steps = add("iota", counting, "iota", [], f", iota_dimension={job['iota_dimension']}")
    shifted = add(
        "shifted", counting, "add", [steps, job.program.filled(counting, job.program.scalar(counting.element, offset))]
    )
    if job.shape.element.kind is Kind.COMPLEX:
        shifted = add("real", job.shape.with_element(job.shape.element.real_component), "convert", [shifted])
    return add(job.inst.name, job.shape, "convert", [shifted])


def _reverse(job: Job) -> Local:
    box = job.box
    for axis in job["dimensions"]:
        box = with_interval(box, axis, (job.dims[axis] - box[axis][1], job.dims[axis] - box[axis][0]))
    return job.compute([job.fetch(0, box)])


def _slice(job: Job) -> Local:
    needed = tuple(
        (r.start + low * r.stride, r.start + (high - 1) * r.stride + 1) for r, (low, high) in zip(job["slice"], job.box)
    )
    ranges = (Range(0, size, r.stride) for size, r in zip(sizes(needed), job["slice"]))
    return job.compute([job.fetch(0, needed)], slice=braced(ranges))


def _concatenate(job: Job) -> Local:
    (axis,), start, parts = job["dimensions"], 0, []
    for number, operand in enumerate(job.operands):
        low, high = common(job.box[axis], (start, start + operand.dims[axis]))
        if low < high:
            parts.append(job.fetch(number, with_interval(job.box, axis, (low - start, high - start))))
        start += operand.dims[axis]
    return job.compute(parts)


def _windowed(
    job: Job, windows: Iterable[WindowDimension], inputs: Iterable[int], outputs: Iterable[int]
) -> tuple[Box, list[WindowDimension]]:
    box, local = job.linked_box(0), []
    for window, axis, output in zip(windows, inputs, outputs):
        needed, narrowed = halo(window, job.operands[0].dims[axis], job.box[output])
        box = with_interval(box, axis, needed)
        local.append(narrowed)
    return box, local


def _pad(job: Job) -> Local:
    axes = range(job.shape.rank)
    windows = (WindowDimension(1, 1, low, high, interior + 1) for low, high, interior in job["padding"])
    (box, local), filler = _windowed(job, windows, axes, axes), job.fetch(1, ())
    if is_empty(box):
        return job.program.filled(job.shape, filler)
    padding = "x".join(str(Padding(w.low, w.high, w.base_dilation - 1)) for w in local)
    return job.compute([job.fetch(0, box), filler], padding=padding)


def _reduce_window(job: Job) -> Local:
    axes = range(job.shape.rank)
    (box, local), initial = _windowed(job, job["window"], axes, axes), job.fetch(1, ())
    if is_empty(box):
        return job.program.filled(job.shape, initial)
    return job.compute([job.fetch(0, box), initial], window=window_text(local))


def _convolution(job: Job) -> Local:
    labels = job["dim_labels"]
    box, local = _windowed(job, job["window"], spatial_dimensions(labels.input), spatial_dimensions(labels.output))
    if is_empty(box):
        return job.program.filled(job.shape)
    return job.compute(
        [job.fetch(0, box), job.fetch(1, job.linked_box(1))], **({"window": window_text(local)} if local else {})
    )


def _reshape(job: Job) -> Local:
    """Within a run of dimensions, a range of the first is a range of the run's elements."""
    source, box, wanted, held = job.operands[0].dims, whole(job.operands[0].dims), [], []
    for ins, outs in reshape_groups(source, job.dims):
        step_in, step_out = prod(source[axis] for axis in ins[1:]), prod(job.dims[axis] for axis in outs[1:])
        low, high = (edge * step_out for edge in job.box[outs[0]])
        box = with_interval(box, ins[0], (low // step_in, ceil_div(high, step_in)))
        wanted.append((low, high))
        held.append((box[ins[0]][0] * step_in, box[ins[0]][1] * step_in))
    operand = job.fetch(0, box)
    if held != wanted:
        runs = job.program.add("runs", operand.array.with_dims(sizes(tuple(held))), "reshape", [operand])
        operand = job.program.part(runs, tuple(held), tuple(wanted))
    return job.program.add(job.inst.name, job.shape, "reshape", [operand], carried_attributes(job.inst))


def _gather(job: Job) -> Local:
    operands = job.linked()
    return job.compute(operands, slice_sizes=braced(map(min, job["slice_sizes"], operands[0].array.dims)))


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
