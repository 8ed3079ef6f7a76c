"""A step's timeline as the states of a page: the whole step, and one trip of each of its longest loops."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import floor, log10, prod
from typing import NamedTuple

from inspector.analysis.timing.tasks import HOST
from inspector.base.errors import HloError
from inspector.base.formatting import format_bytes, format_seconds, format_share, plural
from inspector.program.op_name import Phase
from inspector.render.html.plot import Bar, Crumb, Tick, area_path, band, key_of
from inspector.session.document import Document
from inspector.views.figures import Lane, Repeat
from inspector.views.findings import findings_by_instruction, findings_of
from inspector.views.report import Report
from inspector.views.step_chart import DrawnStep, middle, repeat_words
from inspector.views.step_lanes import Drawn
from inspector.views.table import Subject, lazily
from inspector.views.topics.timeline import timeline_report

STEP_BARS = 180  # at most, in the whole step
_LOOP_BARS = 260  # in all its loops together
_MAX_LOOPS = 7  # that open
_MAX_DEPTH = 3  # of the loops that are marked in one state
_COLUMNS = (120, 96, 72, 56, 44, 32, 24, 12, 6, 3, 1)  # tried in turn; what is narrower than a column shares a bar
_FLIGHT_COLUMN = 6  # times as wide, since those transfers take none of the step's time
_BAND_COLUMNS = 72
_MAX_TICKS = 5
_LEAST_HEIGHT = 12
_MEANINGS = {"compute": "limited by compute", "memory": "limited by memory traffic", "network": "waiting"}


class LaneBars(NamedTuple):
    name: str
    figure: str
    bars: list[Bar]
    flights: list[Bar]  # transfers that run beside kernels


class Stretch(NamedTuple):
    """The step, or one trip of a loop."""

    crumbs: list[Crumb]  # the last is its own
    caption: str
    phases: list[Bar]
    loops: list[list[Bar]]  # by depth
    parts: list[Bar]
    lanes: list[LaneBars]
    in_use: str  # an SVG path
    most_in_use: str
    ticks: list[Tick]
    key: list[Bar]


class _Window(NamedTuple):
    repeat: Repeat
    times: int  # that it runs in a step
    axis: float  # the length that takes the chart's whole width

    def percent(self, start: float, end: float) -> tuple[float, float]:
        """Returns the left edge and the width."""
        start, end = max(start, self.repeat.start), min(end, self.repeat.end)
        return 100 * (start - self.repeat.start) / self.axis, 100 * (end - start) / self.axis


def _holds(outer: Repeat, inner: Repeat) -> bool:
    return outer.depth < inner.depth and outer.start <= (inner.start + inner.end) / 2 < outer.end


def _count(repeat: Repeat) -> str:
    return "×?" if repeat.times is None else f"×{repeat.times:,}"


def _ticks(seconds: float) -> list[Tick]:
    unit = 10.0 ** floor(log10(seconds / _MAX_TICKS))
    interval = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * _MAX_TICKS >= seconds)
    times = (interval * number for number in range(_MAX_TICKS))
    return [Tick(100 * at / seconds, format_seconds(at) if at else "0") for at in times if at < 0.92 * seconds]


def _gathered(track: Sequence[Drawn], start: float, column: float) -> list[list[Drawn]]:
    """Returns the members of each bar: one that is a column wide, or all the narrower ones in a column."""

    def place(one: Drawn) -> int:
        return int((middle(one) - start) / column)

    narrow = sorted((one for one in track if one.end - one.start < column), key=middle)
    wide = [[one] for one in track if one.end - one.start >= column]
    return sorted([*wide, *(list(group) for _, group in groupby(narrow, place))], key=lambda group: group[0].start)


def _lane_title(lane: Lane) -> str:
    if not lane.is_waiting:
        return lane.name
    return f"waiting for {'the host' if lane.name == HOST else lane.name}"


class _Chart:
    def __init__(self, step: DrawnStep, key: str, axis: float, shows_memory: bool) -> None:
        self._step, self._axis, self._shows_memory = step, axis, shows_memory
        self._whole = Repeat(0.0, step.figure.seconds, 1, "The step", depth=-1)
        longest = sorted(step.figure.repeats, key=lambda one: (one.start - one.end, one.depth))[:_MAX_LOOPS]
        self.ids = {one: f"{key}-{number}" for number, one in enumerate([self._whole, *sorted(longest)])}

    def _tracks(self, lane: Lane, repeat: Repeat) -> tuple[list[Drawn], list[Drawn]]:
        """Returns what takes the step's time, and the transfers that are not waited for from start to end."""
        critical, transfers = (
            [one for one in self._step.tracks[lane.name, is_critical] if repeat.start <= middle(one) < repeat.end]
            for is_critical in (True, False)
        )
        waited = {one.op: one.seconds for one in critical}
        return critical, [one for one in transfers if waited.get(one.op, 0) < 0.99 * one.seconds]

    def _bar(self, members: list[Drawn], lane: Lane, window: _Window) -> Bar:
        start, end = min(one.start for one in members), max(one.end for one in members)
        finding = next(filter(None, map(self._step.finding_on, members)), None)
        if len(members) == 1:
            subject, times = self._step.subject(members[0]), round(members[0].times / window.times)
            figure = format_seconds(members[0].seconds)
        else:
            members, times = sorted(members, key=lambda one: -one.seconds * one.times), 1
            noun = "transfer" if not members[0].is_critical else "wait" if lane.is_waiting else "kernel"
            figure = format_seconds(sum(one.seconds * one.times for one in members) / window.times)
            span = "in one trip" if window.repeat.depth >= 0 else "in a step"
            subject = Subject(
                plural(len(members), noun),
                [("time", f"{figure} {span}"), ("lane", _lane_title(lane))],
                members=lazily(members, self._step.subject),
                notes=[f"{finding.sign} A finding names one of them: {finding.rule}."] if finding else [],
            )
        busy = min(1.0, sum(one.end - one.start for one in members) / (end - start))
        return Bar(
            *window.percent(start, end),
            subject.name,
            figure,
            lane.meaning,
            subject,
            height=max(_LEAST_HEIGHT, 100 * busy),
            mark=finding.sign if finding else "",
            times=times,
        )

    def _lanes(self, lanes: list[Lane], window: _Window) -> Iterator[LaneBars]:
        tracks = [self._tracks(lane, window.repeat) for lane in lanes]
        most = STEP_BARS if window.repeat is self._whole else _LOOP_BARS / max(2, len(self.ids) - 1)
        for columns in _COLUMNS:
            start, column = window.repeat.start, window.axis / columns
            groups = [
                (_gathered(critical, start, column), _gathered(flights, start, _FLIGHT_COLUMN * column))
                for critical, flights in tracks
            ]
            if sum(len(track) for both in groups for track in both) <= most:
                break
        for lane, both in zip(lanes, groups):
            share = round(lane.seconds / (window.repeat.end - window.repeat.start), 9)
            figure = f"{format_seconds(lane.seconds / window.times)}, {format_share(share)}" if share else "none"
            bars, flights = ([self._bar(members, lane, window) for members in track] for track in both)
            yield LaneBars(_lane_title(lane), figure, bars, flights)

    def _loops(self, window: _Window) -> list[list[Bar]]:
        rows: list[list[Bar]] = [[] for _ in range(_MAX_DEPTH)]
        for one in self._step.figure.repeats:
            if _holds(window.repeat, one) and (depth := one.depth - window.repeat.depth - 1) < _MAX_DEPTH:
                left, width = window.percent(one.start, one.end)
                rows[depth].append(Bar(left, width, one.name, _count(one), opens=self.ids.get(one, "")))
        return list(filter(None, rows))

    def _caption(self, window: _Window, phase: str) -> str:
        repeat = window.repeat
        seconds = (repeat.end - repeat.start) / window.times
        if repeat is self._whole:
            return format_seconds(seconds)
        where = f" in the {phase} pass" if phase in (Phase.FORWARD, Phase.BACKWARD) else ""
        in_all = f", and {format_seconds(seconds * repeat.times)} in all" if repeat.times else ""
        return f"One of {repeat_words(repeat)}{where}: {format_seconds(seconds)} on average{in_all}"

    def stretch(self, repeat: Repeat) -> Stretch:
        path = [*sorted((one for one in self.ids if _holds(one, repeat)), key=lambda one: one.depth), repeat]
        length = repeat.end - repeat.start
        window = _Window(repeat, prod(one.times or 1 for one in path), self._axis if len(path) == 1 else length)
        figure, columns = self._step.figure, _BAND_COLUMNS
        if repeat is not self._whole:
            figure = figure.between(repeat.start, repeat.end)
        phases, width = figure.main_names(figure.phases, columns), 100 * length / window.axis
        in_use = figure.most_in_use(_COLUMNS[0]) if self._shows_memory else [0]
        lanes = list(self._lanes(figure.visible_lanes, window))
        meanings = {bar.meaning for lane in lanes for bar in lane.bars}
        return Stretch(
            crumbs=[Crumb(self.ids[one], one.name, "" if one is self._whole else _count(one)) for one in path],
            caption=self._caption(window, phases[-1]),
            phases=band(phases, width),
            loops=self._loops(window),
            parts=band(figure.main_names(figure.parts, columns), width),
            lanes=lanes,
            in_use=area_path(in_use, max(in_use)) if any(in_use) else "",
            most_in_use=format_bytes(max(in_use)),
            ticks=_ticks(window.axis / window.times),
            key=key_of({meaning: name for meaning, name in _MEANINGS.items() if meaning in meanings}),
        )


def stretches(step: DrawnStep, key: str, axis_seconds: float | None = None) -> list[Stretch]:
    """Returns the step and then its loops. One that is to be compared is given the axis, and shows no memory."""
    step.show_typical()
    chart = _Chart(step, key, axis_seconds or step.figure.seconds, shows_memory=axis_seconds is None)
    return list(map(chart.stretch, chart.ids))


class TimelinePage(NamedTuple):
    report: Report
    stretches: list[Stretch]


def timeline_page(document: Document) -> TimelinePage:
    """Raises `HloError` if the module has errors, or if there is neither a chip nor a profile."""
    report = timeline_report(document, has_figure=False)
    marks = findings_by_instruction(findings_of(document, document.advice))
    try:
        step = DrawnStep(document.timeline, document.outline.root, marks)
    except HloError:  # nothing takes time
        return TimelinePage(report, [])
    return TimelinePage(report, stretches(step, "timeline"))
