"""A timeline in Chrome's trace event format, which Perfetto opens."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.timing.schedule import nested
from inspector.analysis.timing.tasks import COMPUTE, MEMORY
from inspector.analysis.timing.timeline import Timeline, place_of_op
from inspector.program.ops import Op
from inspector.views.report import JsonObject
from inspector.views.step_lanes import lane_name

_MAX_SLICES = 200_000  # past this, loops show only their first trips
_WAITING, _LOOPS, _COPIES = "waiting", "trips left out", "copies"
_FIRST_TRACKS = (COMPUTE, lane_name(MEMORY), _WAITING)


class _Slice(NamedTuple):
    start: int  # in nanoseconds, which are what Perfetto keeps
    end: int
    track: str
    name: str
    op: Op


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def _most_trips(timeline: Timeline) -> int:
    """Returns how many trips of each loop can be written."""
    runs = [inner.run for inner in nested(timeline.run)]
    most = _MAX_SLICES
    while most > 1:
        copies = {id(timeline.run): 1}
        for run in runs:
            copies |= {id(one.run): copies[id(run)] * max(1, min(most, round(one.repeats))) for one in run.inner}
        if sum(copies[id(run)] * (1 + len(run.kernels + run.transfers + run.waits)) for run in runs) <= _MAX_SLICES:
            break
        most //= 2
    return most


def _slices(timeline: Timeline) -> Iterator[_Slice]:
    most = _most_trips(timeline)
    starts = {id(timeline.run): [0.0]}
    for run, _, _, is_hidden in nested(timeline.run):
        offsets = starts[id(run)]
        tracks = [(event, _COPIES if is_hidden else lane_name(event.lane)) for event in run.kernels]
        tracks += [(event, _COPIES if event.lane == MEMORY else lane_name(event.lane)) for event in run.transfers]
        tracks += [(event, _WAITING) for event in run.waits if not is_hidden]
        for (op, _, at, seconds, _), track in tracks:
            name = owner_of(op)[0].name
            if op.exchange:
                name = f"{op.kind} for {name}"
            for offset in offsets:
                yield _Slice(_nanoseconds(offset + at), _nanoseconds(offset + at + seconds), track, name, op)
        for inner, at, repeats, _ in run.inner:
            trips = max(1, round(repeats))
            each = inner.seconds * repeats / trips
            starts[id(inner)] = [offset + at + trip * each for offset in offsets for trip in range(min(most, trips))]
            for offset in offsets if trips > most and inner.region.owner else ():
                assert inner.region.owner
                start, end = (_nanoseconds(offset + at + trip * each) for trip in (most, trips))
                yield _Slice(start, end, _LOOPS, f"{trips - most:,} more trips", inner.region.owner)


def _threads(slices: list[_Slice]) -> Iterator[tuple[str, list[_Slice]]]:
    """Yields each track's slices, spread over as many threads as it takes for none to overlap."""
    tracks: defaultdict[str, list[list[_Slice]]] = defaultdict(list, {name: [] for name in _FIRST_TRACKS})
    for one in slices:
        thread = next((thread for thread in tracks[one.track] if thread[-1].end <= one.start), None)
        if thread is None:
            tracks[one.track].append([one])
        else:
            thread.append(one)
    return ((name, thread) for name, threads in tracks.items() for thread in threads)


def chrome_trace(timeline: Timeline, is_shown: Callable[[Op], bool]) -> str:
    """Returns the JSON text, which has every trip of each loop unless there are too many."""

    @cache
    def arguments(op: Op) -> JsonObject:
        place = place_of_op(op)
        known = {"scope": place.path, "phase": place.phase, "source": timeline.source_of(op)}
        return {"opcode": op.kind} | {key: value for key, value in known.items() if value}

    title = f"{timeline.index.module.name}, {'measured' if timeline.measured else 'predicted'}"
    events: list[JsonObject] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    slices = [one for one in _slices(timeline) if one.track == _LOOPS or is_shown(one.op)]
    slices.sort(key=lambda one: (one.start, one.end))
    for number, (name, thread) in enumerate(_threads(slices), 2):
        ids: JsonObject = {"pid": 1, "tid": number}
        events.append({"ph": "M", **ids, "name": "thread_name", "args": {"name": name}})
        events += [
            {"ph": "X", **ids, "name": one.name, "ts": one.start / 1e3, "dur": (one.end - one.start) / 1e3}
            | {"args": arguments(one.op)}
            for one in thread
        ]
    latest = None
    for one in slices:
        size = timeline.bytes_in_use.get(one.op, latest) if one.track in _FIRST_TRACKS else latest
        if size != latest:
            events.append(
                {"ph": "C", "pid": 1, "name": "memory in use", "ts": one.start / 1e3, "args": {"bytes": size}}
            )
            latest = size
    return json.dumps({"traceEvents": events}, separators=(",", ":")) + "\n"
