"""What fills memory, and when."""

from collections.abc import Iterator

from inspector.analysis.memory.donation import argument_name
from inspector.analysis.memory.liveness import LiveBuffer, MemoryEstimate, MemorySpace
from inspector.analysis.sharding.annotations import awaits_partitioning
from inspector.ir.formatting import braced, format_bytes
from inspector.report.render.columns import BYTES, Cell, Column
from inspector.report.render.figures import MemoryPlot
from inspector.report.render.model import (
    JsonObject,
    Report,
    Row,
    Table,
    lazily,
    site_data,
)
from inspector.session.document import Document, Unsound

_SPACE_NAMES = {0: "device memory", 1: "on-chip memory", 5: "host memory"}  # a TPU keeps scalars in S(6)
_COLUMNS = (
    Column("buffer"),
    Column("opcode"),
    Column("shape"),
    Column("bytes", BYTES),
    Column("padding", BYTES),
    Column("source"),
)


def space_name(number: int) -> str:
    name = _SPACE_NAMES.get(number, "memory space")
    return f"{name} S({number})" if number else name


def memory_plot(estimate: MemoryEstimate, marked_step: int | None = None) -> MemoryPlot:
    """Of the first memory space. The peak is marked, unless the schedule has the step that is given."""
    live_bytes = estimate.spaces[0].live_bytes
    if marked_step is None or marked_step >= len(live_bytes):
        marked_step = live_bytes.index(max(live_bytes))
    return MemoryPlot(schedule=estimate.schedule, live_bytes=live_bytes, marked_step=marked_step)


def _data(space: MemorySpace) -> JsonObject:
    live = [vars(buffer) | {"shape": str(buffer.shape)} for buffer in space.live]
    return {"space": space.space, "peak_bytes": space.peak_bytes, "at": site_data(space.at), "live": live}


def _caveats(document: Document, estimate: MemoryEstimate) -> Iterator[str]:
    if not estimate.is_scheduled:
        yield "It is a rough one: the module has no schedule, so the order of the text stands in for it."
    if awaits_partitioning(document.module):
        yield "Arrays count at the size of one tile where a sharding reaches them, and otherwise whole."
    if not estimate.is_complete:
        yield "Some sizes are unknown and are left out."


def memory_report(document: Document, marked_step: int | None = None) -> Report:
    try:
        estimate = document.memory
    except Unsound as error:
        return Report([f"{error}."], data=lambda: {"spaces": []})

    def row(buffer: LiveBuffer) -> Row:
        site = document.site_named(buffer.computation, buffer.instruction)
        name = argument_name(site.instruction) if site.instruction.opcode == "parameter" else buffer.instruction
        cells: list[Cell] = [
            name + (braced(buffer.index) if buffer.index else ""),
            site.instruction.opcode,
            buffer.shape.plain,
            buffer.bytes,
            buffer.padding_bytes,
            buffer.source or "",
        ]
        return Row(cells, site)

    peaks = [f"{format_bytes(space.peak_bytes)} of {space_name(space.space)}" for space in estimate.spaces]
    others = ", ".join([*peaks[1:], f"{format_bytes(estimate.constant_bytes)} of constants"])
    return Report(
        lines=[f"Estimated peak for one device: {peaks[0]} (besides {others})", *_caveats(document, estimate)],
        tables=[
            Table(_COLUMNS, lazily(space.live, row), title=f"Live at the peak of {space_name(space.space)}")
            for space in estimate.spaces
        ],
        data=lambda: {
            "estimate": True,
            "scheduled": estimate.is_scheduled,
            "constant_bytes": estimate.constant_bytes,
            "spaces": list(map(_data, estimate.spaces)),
        },
        figure=memory_plot(estimate, marked_step),
    )
