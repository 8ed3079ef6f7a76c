"""A step's memory as a curve and the states of a page: what is live at a few moments, and in their largest blocks."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from inspector.base.formatting import format_bytes, format_share, plural
from inspector.render.html.plot import Bar, Crumb, Tick, area_path, band, key_of
from inspector.session.document import Document
from inspector.views.blocks import BlockPath, Box, box_rows
from inspector.views.figures import MemoryPlot
from inspector.views.findings import findings_by_instruction, findings_of
from inspector.views.memory_chart import Grouping, MemoryChart, Moment
from inspector.views.report import Report
from inspector.views.table import Table
from inspector.views.topics.memory import memory_report
from inspector.views.topics.memory_tables import KIND_TITLES, alike_buffers, buffer_table

MAX_BOXES = 600  # of all the states together, beyond which no more blocks open
MAX_MOMENTS = 8
_BUFFERS_AS_A_BOX = 20  # in that budget, since a state's table takes time for each
_MAX_BUFFERS = 9_000  # of all the moments together, since each is sorted into its tree
_CURVE_COLUMNS = 200
_BAND_COLUMNS = 50
_BOX_COLUMNS = 120
_DEPTH = 4
_ROWS = 8  # of each table but the peak's
_OTHER_MOMENT = 0.25  # the weight of a block that is not the peak's, in choosing those that open
_MAX_TICKS = 5
_HEADROOM = 1.15  # for the peak's label
_MEANINGS = {str(kind): title for kind, title in KIND_TITLES.items()}
_MEANINGS |= {"recompute": "recomputed", "finding": "named by a finding"}


class Dot(NamedTuple):
    """A moment on the curve."""

    step: int
    left: float
    top: float


class Curve(NamedTuple):
    path: str
    columns: int
    ticks: list[Tick]
    capacity: Tick | None  # if the curve comes near it
    phases: list[Bar]
    peak: Dot
    zones: list[tuple[Bar, Dot]]  # each is the stretch of the curve that leads to a moment


class Inside(NamedTuple):
    """What is live at a moment, or in one of its blocks."""

    crumbs: list[Crumb]  # the last is its own
    up: str
    caption: str
    dot: Dot
    rows: list[list[Bar]]
    key: list[Bar]
    table: Table
    rest: str  # words on the buffers that the table leaves out


class MemoryPage(NamedTuple):
    report: Report
    curve: Curve | None = None
    insides: tuple[Inside, ...] = ()


def _moment_columns(plot: MemoryPlot, steps: list[int], count: int) -> list[int]:
    """Returns the peak's column, and the fullest near the middle of each other equal share of the curve."""
    peak, share = steps.index(plot.marked_step), len(steps) / count
    columns = {peak}
    for number in range(count):
        middle = range(int((number + 0.25) * share), int((number + 0.75) * share) + 1)
        column = max(middle, key=lambda at: plot.live_bytes[steps[at]])
        if number != int(peak / share) and abs(column - peak) >= share / 2 and plot.live_bytes[steps[column]]:
            columns.add(column)
    return sorted(columns)


def _moment_name(plot: MemoryPlot, step: int) -> str:
    return "The peak" if step == plot.marked_step else f"Step {step + 1:,} of {len(plot.schedule):,}"


def _state_id(plot: MemoryPlot, step: int, path: BlockPath = ()) -> str:
    return "-".join(map(str, ("memory", "peak" if step == plot.marked_step else step + 1, *path)))


def _curve(chart: MemoryChart, moments: int) -> Curve:
    plot, live = chart.plot, chart.plot.live_bytes
    spans = plot.spans(min(len(live), _CURVE_COLUMNS))
    steps = [plot.marked_step if plot.marked_step in span else plot.fullest_step(span) for span in spans]
    peak = live[plot.marked_step]
    most = _HEADROOM * peak

    def tick(size: int) -> Tick:
        return Tick(100 - 100 * size / most, format_bytes(size))

    dots = [
        Dot(steps[column], 100 * (column + 0.5) / len(steps), tick(live[steps[column]]).at)
        for column in _moment_columns(plot, steps, min(moments, len(steps)))
    ]
    edges = [0.0, *((one.left + other.left) / 2 for one, other in pairwise(dots)), 100.0]
    zones = [
        Bar(left, right - left, _moment_name(plot, step), format_bytes(live[step]), opens=_state_id(plot, step))
        for (step, _, _), (left, right) in zip(dots, pairwise(edges))
    ]
    return Curve(
        path=area_path([live[step] for step in steps], most),
        columns=len(steps),
        ticks=list(map(tick, range(0, peak + 1, 1 << (peak // _MAX_TICKS).bit_length()))),
        capacity=tick(chart.fit.capacity_bytes) if chart.fit and chart.fit.capacity_bytes < most else None,
        phases=band(plot.phases_of(plot.spans(min(len(live), _BAND_COLUMNS)))) if plot.phases else [],
        peak=next(dot for dot in dots if dot.step == plot.marked_step),
        zones=list(zip(zones, dots)),
    )


def _opened(moments: list[Moment]) -> dict[tuple[int, BlockPath], list[list[Box]]]:
    """Returns the boxes of each moment, and of as many of the largest blocks as the budget allows.

    Each is under its moment's position and its path. The first moment is the peak.
    """
    opened: dict[tuple[int, BlockPath], list[list[Box]]] = {}
    waiting: list[tuple[float, int, BlockPath]] = [(-float("inf"), at, ()) for at in range(len(moments))]
    room = MAX_BOXES
    while waiting:
        _, at, path = heappop(waiting)
        if path and room <= 0:
            break
        if (at, path) not in opened:
            rows = opened[at, path] = box_rows(moments[at].root, _BOX_COLUMNS, _DEPTH, path)
            buffers = len(Moment.contents_of(moments[at].root.at(path))) if path else 0
            room -= _ROWS + sum(map(len, rows)) + buffers // _BUFFERS_AS_A_BOX
            for box in (box for row in rows for box in row if box.block.children):
                heappush(waiting, (-box.block.size * (_OTHER_MOMENT if at else 1), at, box.path))
    return opened


def _caption(moment: Moment, path: BlockPath) -> str:
    block, plot = moment.root.at(path), moment.chart.plot
    held = f"{format_bytes(round(block.size))} in {plural(len(moment.contents_of(block)), 'buffer')}"
    if path:
        return f"{held}, {format_share(block.size / moment.root.size)} of what is live"
    return f"{held}, live while {plot.schedule[moment.step].instruction.name} runs"


def _insides(chart: MemoryChart, dots: list[Dot], at_peak: Table) -> Iterator[Inside]:
    document, plot = chart.document, chart.plot
    marks = findings_by_instruction(findings_of(document, document.advice))
    moments = [Moment(chart, dot.step, Grouping.KIND, marks) for dot in dots]
    opened = _opened(moments)

    def bar(at: int, box: Box) -> Bar:
        block, moment = box.block, moments[at]
        opens = _state_id(plot, moment.step, box.path) if (at, box.path) in opened else moment.subject(block)
        left, width = 100 * box.start / _BOX_COLUMNS, 100 * (box.end - box.start) / _BOX_COLUMNS
        return Bar(left, width, block.name, format_bytes(round(block.size)), block.meaning, opens, mark=block.mark)

    for (at, path), boxes in opened.items():
        moment = moments[at]
        names = [_moment_name(plot, moment.step), *moment.root.names_on(path)]
        crumbs = [
            Crumb(_state_id(plot, moment.step, path[:depth]), name)
            for depth, name in enumerate(names)
            if (at, path[:depth]) in opened
        ]
        table, rest = at_peak, ""
        if at or path:
            groups = alike_buffers(moment.contents_of(moment.root.at(path)))
            table = buffer_table(document, groups[:_ROWS], "")
            if others := [one.buffer.bytes for group in groups[_ROWS:] for one in group]:
                rest = f"The rest is {format_bytes(sum(others))}, in {plural(len(others), 'buffer')}."
        meanings = {box.block.meaning for row in boxes for box in row}
        yield Inside(
            crumbs=crumbs,
            up=crumbs[-2].id if path else _state_id(plot, plot.marked_step) if at else "",
            caption=_caption(moment, path),
            dot=dots[at],
            rows=[[bar(at, box) for box in row] for row in boxes],
            key=key_of({meaning: name for meaning, name in _MEANINGS.items() if meaning in meanings}),
            table=table,
            rest=rest,
        )


def memory_page(document: Document) -> MemoryPage:
    """Returns the memory report, from which the table of the peak has moved to the chart."""
    report = memory_report(document)._replace(figure=())
    at_peak = next((table for table in report.tables if table.is_main), None)
    if at_peak is None or not document.memory.spaces[0].peak_bytes:
        return MemoryPage(report)
    chart = MemoryChart(document)
    moments = min(MAX_MOMENTS, max(1, _MAX_BUFFERS // len(chart.estimate.spaces[0].live)))
    curve = _curve(chart, moments)
    dots = sorted((dot for _, dot in curve.zones), key=lambda dot: dot != curve.peak)
    others = [table for table in report.tables if table is not at_peak]
    return MemoryPage(report._replace(tables=others), curve, tuple(_insides(chart, dots, at_peak._replace(title=""))))
