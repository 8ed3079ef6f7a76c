"""When a step computes, moves memory and waits."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from operator import attrgetter

from inspector.analysis.caveats import forecast_caveats
from inspector.analysis.cost.cost import TimeParts
from inspector.analysis.cost.cost_caveats import assumptions, hardware_caveats, profile_caveats
from inspector.analysis.outline.parts import Part
from inspector.analysis.timing.prediction import prediction_of
from inspector.analysis.timing.tasks import HOST
from inspector.analysis.timing.timeline import TimelineEvent, parts_of, source_of_op, transfer_kind
from inspector.base.formatting import format_seconds, format_share, sentence
from inspector.ir.shape import arrays
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.report import Hint, JsonObject, Report
from inspector.views.step_lanes import lane_name, part_paths, step_lanes
from inspector.views.table import COUNT, SECONDS, SHARE, Cell, Column, Keep, Row, Subject, Table, group_by, lazily
from inspector.views.topics.step_time import step_headline, time_parts

_MOST = 0.5
_MAX_WAITS = 5
_MIN_WAIT_SHARE = 0.005
_EVENT_KEYS = "computation instruction lane start seconds repeats source scope phase".split()


def shown_in(document: Document, part: Part | None) -> Callable[[Op], bool]:
    """Returns a function that tells whether an operation belongs to the part."""
    if part is None or part is document.outline.root:
        return lambda op: True
    path_of = part_paths(document.outline.root)
    return lambda op: part in path_of(op)


def _limit_line(parts: TimeParts, subject: str) -> str:
    """Returns a sentence on what takes most of the time, in which all waiting counts together."""
    waits = time_parts(TimeParts(0.0, 0.0, parts.waiting))
    waiting = "waiting"
    if waits:
        waiting = waits[0][0] if len(waits) == 1 else waits[0][0].replace("waiting", "waiting, most of all", 1)
    named = [(parts.compute, "compute"), (parts.memory, "memory traffic"), (sum(parts.waiting.values()), waiting)]
    total = sum(seconds for seconds, _ in named)
    shares = [(seconds / total, name) for seconds, name in sorted(named, reverse=True) if seconds]
    if shares[0][0] > _MOST:
        return f"{subject} is limited by {shares[0][1]}: {format_share(shares[0][0])} of its time."
    listed = "; ".join(f"{format_share(share)} {name}" for share, name in shares)
    return f"{subject} has no single limit: {listed}."


def timeline_caveats(document: Document) -> Iterator[str]:
    """Yields what qualifies the times."""
    index, timeline = document.index, document.timeline
    if timeline.measured:
        yield from profile_caveats(index)
        gap = timeline.seconds - timeline.run.seconds
        if gap > 0 and not timeline.is_complete:
            yield f"{format_seconds(gap)} of it is not drawn, since it was recorded under no instruction's name"
        elif not timeline.is_complete:
            yield f"kernels that ran side by side are drawn one after another, which adds {format_seconds(-gap)}"
        return
    assert document.chip
    if document.awaits_partitioning:
        if not index.compiled:
            yield "not partitioned yet: this is a forecast of one device's program"
        yield from forecast_caveats(index)
    yield from hardware_caveats(index, document.chip)
    yield from assumptions(index)
    left_out = prediction_of(index, document.chip, document.load_options.mesh).left_out
    if left_out and "trip count" not in left_out:  # the assumptions have said that
        yield f"the step takes longer than this: {left_out}"


def _line(document: Document, wait: TimelineEvent) -> str | None:
    if source := wait.source:
        return source
    from inspector.advice.context import AdviceContext

    return AdviceContext(document.index).reader_source(wait.op.inst)


def _where(document: Document, group: list[TimelineEvent]) -> str:
    """Returns the line, the scope and the phase of alike waits, or their shape if they have no line or scope."""
    first = group[0]
    start = short_source(document.index, _line(document, first))
    if not start and not first.scope:
        start = next((array.plain for _, array in arrays(first.op.inst.shape)), "")
    phase = "" if first.phase in (None, Phase.OTHER) else str(first.phase)
    return " ".join(filter(None, (start, folded_name([one.scope or "" for one in group]), phase)))


def _waits_table(document: Document, waits: list[TimelineEvent], seconds: float, limit: int | None) -> Table:
    def alike(one: TimelineEvent) -> object:
        source = source_of_op(document.index, one.op)  # a cause is looked for only in the rows that are shown
        place = source, without_numbers(one.scope or ""), one.phase
        sizes = None if source or one.scope else one.op.inst.shape
        return one.lane, transfer_kind(document.index, one.op), place, sizes

    def waited(one: TimelineEvent) -> float:
        return one.seconds * one.repeats

    def member(one: TimelineEvent) -> Subject:
        figures = [("waited", format_seconds(waited(one))), ("times", f"{one.repeats:,}")]
        site = document.site_named(one.computation, one.instruction)
        return Subject(one.instruction, figures, _line(document, one), site)

    groups = [sorted(group, key=waited, reverse=True) for group in group_by(waits, alike)]
    groups.sort(key=lambda group: -sum(map(waited, group)))
    if limit is None:
        groups = [group for group in groups[:_MAX_WAITS] if sum(map(waited, group)) >= _MIN_WAIT_SHARE * seconds]
    rows = []
    for group in groups:
        first, total = group[0], sum(map(waited, group))
        times, kind = sum(one.repeats for one in group), transfer_kind(document.index, first.op)
        cells: list[Cell] = [
            kind,
            lane_name(first.lane),
            times,
            total,
            total / seconds,
            first.instruction,
            _where(document, group),
        ]
        longest = member(first)
        rows.append(Row(cells, longest.target, members=lazily(group, member), source=longest.source))
    columns = [
        Column("for"),
        Column("lane"),
        Column("times", COUNT, optional=1),
        Column("waited", SECONDS),
        Column("share", SHARE, optional=2),
        Column("instruction", optional=3, keep=Keep.START),
        Column("where", keep=Keep.BOTH_ENDS),
    ]
    return Table(columns, rows, "Longest waits, alike ones together" if rows else "", is_digest=True, is_main=True)


def _events_data(events: list[TimelineEvent]) -> list[JsonObject]:
    return [dict(zip(_EVENT_KEYS, values)) for values in map(attrgetter(*_EVENT_KEYS), events)]


def timeline_report(
    document: Document, part: Part | None = None, limit: int | None = None, has_figure: bool = True
) -> Report:
    """Returns the step's lanes, or one part's. Raises `HloError` with errors, or with neither a chip nor a profile."""
    timeline, is_shown = document.timeline, shown_in(document, part)
    parts = parts_of(share for share in timeline.shares() if is_shown(share[0]))
    seconds = parts.compute + parts.memory + sum(parts.waiting.values())
    waits = [wait for wait in timeline.waits if is_shown(wait.op)]
    headline = step_headline(document)
    assert headline
    answer = [f"{headline.sentence}."]
    if part:
        answer.append(f"{part.path} takes {format_seconds(seconds)} of it, and is drawn without the rest.")
    if seconds:
        answer.append(_limit_line(parts, "This part" if part else "It"))
    note = document.chip.note if document.chip and not timeline.measured else ""
    caveats = list(dict.fromkeys(filter(None, (note, *timeline_caveats(document)))))
    is_unnamed = document.mesh is None and bool(parts.waiting.keys() - {HOST})
    return Report(
        lines=[*answer, *map(sentence, caveats)],
        answer=answer,
        caveats=list(map(sentence, caveats)),
        figure=step_lanes(timeline, document.outline.root, is_shown if part else None)
        if seconds and has_figure
        else (),
        hints=[Hint.AXES_CAN_BE_NAMED] if is_unnamed else [],
        tables=[_waits_table(document, waits, seconds, limit)],
        data=lambda: {
            "seconds": timeline.seconds,
            "measured": timeline.measured,
            "chip": document.chip and document.chip.name,
            "scope": part and part.path,
            "parts": asdict(parts),
            "caveats": caveats,
            "events": _events_data([event for event in timeline.events if is_shown(event.op)]),
            "waits": _events_data(waits),
        },
    )
