"""What fills memory, and when."""

from collections.abc import Sequence
from typing import Any

from inspector.analysis.memory.donation import argument_name
from inspector.analysis.memory.liveness import LiveBuffer, MemoryEstimate, MemorySpace
from inspector.analysis.sharding.annotations import awaits_partitioning
from inspector.ir.formatting import braced, format_bytes
from inspector.report.render.model import Bytes, Cell, Line, Piece, Report, Row, Table, lazily, site_data
from inspector.session.document import Document, Unsound

_SPACE_NAMES = {0: "device memory", 1: "on-chip memory", 5: "host memory"}  # a TPU keeps scalars in S(6)
_BARS = " ▁▂▃▄▅▆▇█"
PLOT_MARGIN = 12


def space_name(number: int) -> str:
    return f"{_SPACE_NAMES.get(number, 'memory space')}{f' S({number})' if number else ''}"


def plot_steps(live_bytes: Sequence[int], width: int) -> list[int]:
    """For each column of a plot, the fullest of the steps that it covers."""
    count, columns = len(live_bytes), max(1, width - PLOT_MARGIN)
    spans = (
        range(column * count // columns, max(column * count // columns + 1, (column + 1) * count // columns))
        for column in range(columns)
    )
    return [max(span, key=live_bytes.__getitem__) for span in spans]


def plot(
    estimate: MemoryEstimate, space: MemorySpace, steps: list[int], height: int, column: int | None = None
) -> list[Line]:
    """A mark stands under `column`, or else under the peak."""
    sizes = [space.live_bytes[step] for step in steps]
    column = sizes.index(max(sizes)) if column is None else min(column, len(steps) - 1)
    lines: list[Line] = []
    for level in reversed(range(height)):
        label = format_bytes(space.peak_bytes) if level == height - 1 else "" if level else "0"
        eighths = (-(-size * 8 * height // max(1, space.peak_bytes)) - 8 * level for size in sizes)
        bars = (
            Piece(_BARS[max(0, min(8, n))], "warning" if at == column else "bar", estimate.schedule[steps[at]])
            for at, n in enumerate(eighths)
        )
        lines.append([Piece(f"{label:>{PLOT_MARGIN - 2}} │", "faint"), *bars])
    site, step = estimate.schedule[steps[column]], steps[column]
    text = f"{format_bytes(sizes[column])} at {site.instruction.name}, step {step + 1:,} of {len(estimate.schedule):,}"
    caption = (
        f"{text} ▲".rjust(PLOT_MARGIN + column + 1)
        if column > len(steps) // 2
        else " " * (PLOT_MARGIN + column) + f"▲ {text}"
    )
    return [*lines, [Piece(caption, "strong", site)]]


def _data(space: MemorySpace) -> dict[str, Any]:
    live = [vars(buffer) | {"shape": str(buffer.shape)} for buffer in space.live]
    return {"space": space.space, "peak_bytes": space.peak_bytes, "at": site_data(space.at), "live": live}


def _caveats(document: Document, estimate: MemoryEstimate) -> list[str]:
    caveats = [
        (
            not estimate.is_scheduled,
            "It is a rough one: the module has no schedule, so the order of the text stands in for it.",
        ),
        (
            awaits_partitioning(document.module),
            "Arrays count at the size of one tile where a sharding reaches them, and otherwise whole.",
        ),
        (not estimate.is_complete, "Some sizes are unknown and are left out."),
    ]
    return [text for holds, text in caveats if holds]


def memory_report(document: Document, width: int, height: int = 8, column: int | None = None) -> Report:
    try:
        estimate = document.memory
    except Unsound as error:
        return Report([f"{error}."], [], lambda: {"spaces": []})

    def row(buffer: LiveBuffer) -> Row:
        site = document.site_named(buffer.computation, buffer.instruction)
        name = argument_name(site.instruction) if site.instruction.opcode == "parameter" else buffer.instruction
        cells: list[Cell] = [
            name + (braced(buffer.index) if buffer.index else ""),
            site.instruction.opcode,
            buffer.shape.plain,
            Bytes(buffer.bytes),
        ]
        return Row([*cells, Bytes(buffer.padding_bytes), buffer.source or ""], site)

    peaks = [f"{format_bytes(space.peak_bytes)} of {space_name(space.space)}" for space in estimate.spaces]
    others = ", ".join([*peaks[1:], f"{format_bytes(estimate.constant_bytes)} of constants"])
    columns, main = ["buffer", "opcode", "shape", ">bytes", ">padding", "source"], estimate.spaces[0]
    return Report(
        [f"Estimated peak for one device: {peaks[0]} (besides {others})", *_caveats(document, estimate)],
        [
            Table(f"Live at the peak of {space_name(space.space)}", columns, lazily(space.live, row))
            for space in estimate.spaces
        ],
        lambda: {
            "estimate": True,
            "scheduled": estimate.is_scheduled,
            "constant_bytes": estimate.constant_bytes,
            "spaces": list(map(_data, estimate.spaces)),
        },
        plot(estimate, main, plot_steps(main.live_bytes, width), height, column),
    )
