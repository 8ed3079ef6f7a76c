"""What fills memory, and when."""

from inspector.analysis.caveats import memory_caveats
from inspector.analysis.memory.donation import argument_name
from inspector.analysis.memory.liveness import LiveBuffer, MemoryEstimate, MemorySpace
from inspector.analysis.model.sources import short_source
from inspector.ir.formatting import braced, format_bytes, sentence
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


def space_name(number: int, is_part_of_main: bool = False) -> str:
    name = "device memory" if is_part_of_main else _SPACE_NAMES.get(number, "memory space")
    return f"{name} S({number})" if number else name


def memory_plot(estimate: MemoryEstimate, marked_step: int | None = None) -> MemoryPlot:
    """Of the first memory space. The peak is marked, unless the schedule has the step that is given."""
    live_bytes = estimate.spaces[0].live_bytes
    if marked_step is None or marked_step >= len(live_bytes):
        marked_step = live_bytes.index(max(live_bytes))
    return MemoryPlot(schedule=estimate.schedule, live_bytes=live_bytes, marked_step=marked_step)


def peak_text(estimate: MemoryEstimate) -> str:
    """The peak of main memory, with all that is counted apart from it."""
    main, *others = (space for space in estimate.spaces if not space.is_part_of_main)
    named = [space for space in others if space.space in _SPACE_NAMES]
    apart = [f"{format_bytes(space.peak_bytes)} of {space_name(space.space)}" for space in named]
    if rest := sum(space.peak_bytes for space in others if space.space not in _SPACE_NAMES):
        apart.append(f"{format_bytes(rest)} in other spaces")
    if estimate.constant_bytes:
        apart.append(f"{format_bytes(estimate.constant_bytes)} of constants")
    text = f"{format_bytes(main.peak_bytes)} of device memory"
    return f"{text} (besides {', '.join(apart)})" if apart else text


def _data(space: MemorySpace) -> JsonObject:
    return {
        "space": space.space,
        "peak_bytes": space.peak_bytes,
        "part_of_main": space.is_part_of_main,
        "at": site_data(space.at),
        "live": [vars(buffer) | {"shape": str(buffer.shape)} for buffer in space.live],
    }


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
            short_source(document.index, buffer.source),
        ]
        return Row(cells, site)

    caveats = list(memory_caveats(document.index, estimate))
    return Report(
        lines=[f"Estimated peak for one device: {peak_text(estimate)}", *map(sentence, caveats)],
        tables=[
            Table(
                _COLUMNS,
                lazily(space.live, row),
                title=f"Live at the peak of {space_name(space.space, space.is_part_of_main)}",
            )
            for space in estimate.spaces
        ],
        data=lambda: {
            "estimate": True,
            "caveats": caveats,
            "scheduled": estimate.is_scheduled,
            "constant_bytes": estimate.constant_bytes,
            "spaces": list(map(_data, estimate.spaces)),
        },
        figure=memory_plot(estimate, marked_step),
    )
