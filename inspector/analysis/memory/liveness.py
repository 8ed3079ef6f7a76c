"""An estimate of the bytes that are live along a module's schedule, for one device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import accumulate

from inspector.analysis.memory.live_ranges import LiveRange, timeline_of
from inspector.analysis.memory.xla_figures import XlaMemory, spaces_within_main, xla_figures_of
from inspector.base.gc_policy import collector_paused
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.devices.backend import NARROWED, Backend, backend_of, why_predicted, widens_bf16
from inspector.index.header import unreadable_header
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Site
from inspector.ir.shape import ArrayShape, ShapeIndex, byte_size
from inspector.program.fusion import awaits_fusion
from inspector.program.op_name import Phase
from inspector.sharding.local_program import source_of
from inspector.sharding.obstacles import why_no_forecast
from inspector.text.metadata import source_line


class BufferKind(StrEnum):
    ARGUMENT = "argument"
    SAVED = "saved"  # by the forward pass, for the backward pass
    TEMPORARY = "temporary"
    OUTPUT = "output"


@dataclass(frozen=True)
class LiveBuffer:
    """An array that is in memory at the peak."""

    computation: str
    instruction: str
    index: ShapeIndex  # within the instruction's result
    shape: ArrayShape
    bytes: int  # with tile padding
    padding_bytes: int
    source: str | None
    # These take another analysis, so `memory_of` leaves them for `described_memory` to fill in.
    kind: BufferKind | None = None
    scope: str | None = None
    phase: Phase | None = None


@dataclass(frozen=True)
class MemorySpace:
    """The use of one kind of memory along the schedule, and what it holds at its peak."""

    space: int  # a layout's `S(n)`; 0 is the device's main memory
    peak_bytes: int
    at: Site
    live: list[LiveBuffer]  # at the peak, largest first
    live_bytes: Sequence[int] = field(repr=False)  # at each step of the schedule
    is_part_of_main: bool = False  # its buffers count in space 0 too

    @property
    def peak_step(self) -> int:
        return self.live_bytes.index(self.peak_bytes)


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory that one device needs, estimated from when each array is live."""

    spaces: list[MemorySpace]
    is_scheduled: bool  # if not, the order of the text stands in for a schedule
    is_complete: bool  # whether every size is known
    constant_bytes: int  # not among the live bytes
    schedule: Sequence[Site] = field(repr=False)  # with loops, calls and branches inlined once
    has_summarised_calls: bool = False  # too many to walk, so each repeats its callee's first in brief
    xla: XlaMemory | None = None  # exact, where the dump, the profile or JAX gives it
    caveats: tuple[str, ...] = ()  # what qualifies the estimate; whatever shows it shows these too


def _caveats(index: ModuleIndex) -> Iterator[str]:
    module = index.module
    timeline = timeline_of(index)
    if index.compiled:
        yield why_predicted(index)
    elif awaits_fusion(timeline.program):
        yield "it is rough: the module has no schedule or fusions, so the text's order and predicted fusions stand in"
    elif not module.is_scheduled:
        yield "it is rough: the module has no schedule, so the order of the text stands in for one"
    if awaits_partitioning(module) and (reason := why_no_forecast(index)):
        yield f"arrays may be split otherwise than is counted here: {reason}"
    if not timeline.is_complete:
        yield "some sizes are unknown and are left out"
    elif unreadable := unreadable_header(index, "num_partitions", "input_output_alias", "buffer_donor"):
        yield unreadable
    if timeline.program.first_calls:
        yield "there are too many calls to follow, so each is taken to need what the first of its callee did"
    if backend_of(index) is Backend.TPU:
        yield "on a TPU, XLA also reserves scratch memory that no array of the text shows, and may need far more"
    if index.own_types:
        yield NARROWED
    elif widens_bf16(index):
        yield "the module was compiled for the CPU, which widens bf16 to f32, so an accelerator needs less memory"


def live_buffer(index: ModuleIndex, buffer: LiveRange) -> LiveBuffer:
    """A buffer that partitioning added is named for the instruction whose result it holds."""
    op = buffer.op if buffer.op.is_written else source_of(buffer.value).producer
    frame = source_line(index.module, op.inst)
    return LiveBuffer(
        computation=op.call.computation.name,
        instruction=op.inst.name,
        index=buffer.index,
        shape=buffer.shape,
        bytes=buffer.bytes,
        padding_bytes=buffer.bytes - buffer.shape.bytes,
        source=str(frame) if frame else None,
    )


def _live_at(step: int, buffers: list[LiveRange]) -> list[LiveRange]:
    return sorted(
        (buffer for buffer in buffers if buffer.start <= step <= buffer.end), key=lambda buffer: -buffer.bytes
    )


def _space(index: ModuleIndex, number: int, buffers: list[LiveRange], schedule: list[Site]) -> MemorySpace:
    changes = [0] * (len(schedule) + 1)
    for buffer in buffers:
        changes[buffer.start] += buffer.bytes
        changes[buffer.end + 1] -= buffer.bytes
    live_bytes = list(accumulate(changes[:-1]))
    peak = live_bytes.index(max(live_bytes))
    return MemorySpace(
        space=number,
        peak_bytes=live_bytes[peak],
        at=schedule[peak],
        live=[live_buffer(index, buffer) for buffer in _live_at(peak, buffers)],
        live_bytes=live_bytes,
    )


@cached
def _ranges_by_space(index: ModuleIndex) -> tuple[dict[int, list[LiveRange]], list[int]]:
    """Returns the buffers of each space, and the spaces whose buffers are among those of space 0 too."""
    by_space: dict[int, list[LiveRange]] = {0: []}
    for buffer in timeline_of(index).ranges:
        by_space.setdefault(buffer.space, []).append(buffer)
    in_main = [number for number in spaces_within_main(index) if number in by_space]
    for number in in_main:
        by_space[0] += by_space[number]
    return by_space, in_main


def ranges_at(index: ModuleIndex, space: int, step: int) -> list[LiveRange]:
    """Returns the buffers that are live at a step of the schedule, largest first."""
    by_space, _ = _ranges_by_space(index)
    return _live_at(step, by_space[space])


@cached
@collector_paused()
def memory_of(index: ModuleIndex) -> MemoryEstimate:
    """Returns the estimate for a module without errors."""
    timeline = timeline_of(index)
    by_space, in_main = _ranges_by_space(index)
    schedule = [op.site for op in timeline.steps]
    return MemoryEstimate(
        spaces=[
            replace(_space(index, number, buffers, schedule), is_part_of_main=number in in_main)
            for number, buffers in sorted(by_space.items())
        ],
        is_scheduled=index.module.is_scheduled,
        is_complete=timeline.is_complete,
        constant_bytes=sum(byte_size(inst.shape) or 0 for inst in timeline.constants),
        schedule=schedule,
        has_summarised_calls=bool(timeline.program.first_calls),
        xla=xla_figures_of(index).memory,
        caveats=tuple(_caveats(index)),
    )
