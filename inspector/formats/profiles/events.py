"""Adds up the events that one host recorded, by program and instruction."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.formats.artifacts import Device
from inspector.formats.profiles.columns import ABSENT, Integers
from inspector.formats.profiles.planes import Events, Kind, Plane, name_and_id, program_id
from inspector.formats.protos.schema import Message
from inspector.text.parser import Progress

_DEVICE_PLANE = re.compile(r"/device:(TPU|GPU):[0-9]+(?: \(.*\))?")
_INSTRUCTION_LINES = {"TPU": re.compile("XLA Ops"), "GPU": re.compile("Stream.*"), "CPU": re.compile(".*")}


@dataclass(slots=True)
class Tally:
    """Of one instruction."""

    self_ps: int = 0
    overlapped_ps: float = 0  # during which a GPU ran other kernels too
    surplus_ps: float = 0  # its share of the time that adding up such kernels counts more than once
    launches: Counter[str] = field(default_factory=Counter)  # by kernel
    transfer_ps: int = 0
    transfers: int = 0

    def add(self, other: "Tally") -> None:
        self.self_ps += other.self_ps
        self.overlapped_ps += other.overlapped_ps
        self.surplus_ps += other.surplus_ps
        self.launches += other.launches
        self.transfer_ps += other.transfer_ps
        self.transfers += other.transfers


@dataclass
class Program:
    name: str = ""
    devices: set[object] = field(default_factory=set)
    runs: defaultdict[object, set[int]] = field(default_factory=lambda: defaultdict(set))  # ids or starts, by device
    run_ps: int = 0
    instructions: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    @property
    def self_ps(self) -> int:
        return sum(tally.self_ps for tally in self.instructions.values())

    def add(self, other: "Program") -> None:
        """The same program on another host."""
        self.devices |= other.devices
        self.runs |= other.runs
        self.run_ps += other.run_ps
        for name, tally in other.instructions.items():
            self.instructions[name].add(tally)


class _Spans(NamedTuple):
    """When instructions ran, on one clock. Each array has an element for each execution."""

    tallies: list[Tally | None]  # by kind
    kind_numbers: Integers
    starts: Integers
    ends: Integers


def _sums(kind_numbers: Integers, amounts: NDArray[Any], kinds: int) -> list[float]:
    """Returns the total of the amounts for each kind."""
    return list(np.bincount(kind_numbers, amounts, kinds).tolist())


def _counts_and_times(events: Events) -> Iterator[tuple[Kind, int, int]]:
    """Returns each kind, how many events it has, and how long they took together."""
    times = _sums(events.kind_numbers, events.ends - events.starts, len(events.kinds))
    return zip(events.kinds, np.bincount(events.kind_numbers).tolist(), map(round, times))


def _add_run_ids(runs_by_kind: dict[int, set[int]], kind_numbers: Integers, run_ids: Integers) -> None:
    """Adds the id of each event's run to the set of its kind."""
    known = run_ids != ABSENT
    for number, run_id in zip(kind_numbers[known].data, run_ids[known].data):
        runs_by_kind[number].add(run_id)


def _crowding(streams: list[_Spans], shifts_ps: list[float]) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Returns the moments at which a kernel starts or ends, and how many kernels run until each."""
    starts = (spans.starts + shift for spans, shift in zip(streams, shifts_ps))
    ends = (spans.ends + shift for spans, shift in zip(streams, shifts_ps))
    moments = np.concatenate([[], *starts, *ends])
    is_start = np.argsort(moments, kind="stable") < len(moments) // 2  # a stable sort is quick on ordered stretches
    moments.sort(kind="stable")
    steps = np.where(is_start, np.int32(1), np.int32(-1))
    return moments, np.cumsum(steps, dtype=np.int32) - steps


def _measure_overlap(streams: list[_Spans], shifts_ps: list[float]) -> None:
    """For a GPU's streams, whose kernels may run at the same time."""
    moments, running = _crowding(streams, shifts_ps)
    crowded = np.diff(moments, prepend=0) * (running > 1)
    surplus = np.cumsum(crowded - crowded / np.maximum(running, 1))
    overlapped = np.cumsum(crowded, out=crowded)
    for spans, shift in zip(streams, shifts_ps):
        first, last = (np.searchsorted(moments, times + shift) for times in (spans.starts, spans.ends))
        sums = (_sums(spans.kind_numbers, one[last] - one[first], len(spans.tallies)) for one in (overlapped, surplus))
        for tally, overlapped_ps, surplus_ps in zip(spans.tallies, *sums):
            if tally:
                tally.overlapped_ps += overlapped_ps
                tally.surplus_ps += surplus_ps


def _subtract_nested(spans: _Spans) -> None:
    """For one line, where a loop or a call encloses what it runs."""
    order = np.lexsort((-spans.ends, spans.starts))
    ends = spans.ends[order]
    takes_part = np.zeros(len(ends), bool)
    takes_part[:-1] = ends[:-1] >= ends[1:]  # it encloses the next
    takes_part[1:] |= np.maximum.accumulate(ends)[:-1] >= ends[1:]  # it is enclosed
    order = order[takes_part]
    nested_ps = [0] * len(spans.tallies)
    enclosing: list[tuple[int, int]] = []
    for number, start, end in zip(spans.kind_numbers[order].data, spans.starts[order].data, spans.ends[order].data):
        while enclosing and enclosing[-1][1] < end:
            enclosing.pop()
        if enclosing:
            nested_ps[enclosing[-1][0]] += end - start
        enclosing.append((number, end))
    for tally, picoseconds in zip(spans.tallies, nested_ps):
        if tally:
            tally.self_ps -= picoseconds


def _device(platform: str, stats: dict[str, Any]) -> Device:
    if platform != "GPU" or "device_vendor" not in stats:
        return Device(platform=platform, kind=str(stats.get("device_type_string", "")))
    numbers = {name: value for name, value in stats.items() if isinstance(value, int)}
    return Device(
        platform=platform,
        kind=f"{stats['device_vendor']} {numbers.get('compute_cap_major', 0)}.{numbers.get('compute_cap_minor', 0)}",
        name="".join(filter(str.isprintable, str(stats.get("gpu_device_name", "")))),
        cores=numbers.get("core_count", 0),
        memory_bytes=numbers.get("memory_size", 0),
    )


def _instruction_in(line_of_hlo: str) -> str:
    return line_of_hlo.partition(" ")[0].removeprefix("%")


class Recording:
    """The programs that ran on the host numbered `host`, by id."""

    def __init__(self, space: Message, host: int, progress: Progress = None) -> None:
        self.programs: defaultdict[str, Program] = defaultdict(Program)
        self.device = Device(platform="CPU")
        self.unattributed = Tally()
        self._host = host
        self._progress = progress
        self._events_read = 0
        # Beside an accelerator, the host's events with an instruction's name are only its launches.
        planes = [plane for plane in space.planes if _DEVICE_PLANE.fullmatch(plane.name)]
        planes = planes or [plane for plane in space.planes if plane.name.startswith("/host:CPU")]
        self._event_count = sum(len(line.events) for plane in planes for line in plane.lines)
        for message in planes:
            self._add_plane(message)

    def _on_read(self, events: int) -> None:
        self._events_read += events
        if self._progress:
            self._progress(self._events_read / self._event_count)

    def _add_plane(self, message: Message) -> None:
        plane = Plane(message)
        accelerator = _DEVICE_PLANE.fullmatch(plane.name)
        platform = accelerator[1] if accelerator else "CPU"
        if not self.device.kind:  # only some planes describe their device
            self.device = _device(platform, plane.stats(message.stats))
        lines = [line for line in message.lines if _INSTRUCTION_LINES[platform].fullmatch(line.name)]
        if platform == "GPU":
            earliest_ns = min((line.timestamp_ns for line in lines), default=0)
            streams = [self._add_instructions(plane, line, platform) for line in lines]
            _measure_overlap(streams, [(line.timestamp_ns - earliest_ns) * 1e3 for line in lines])
            return
        for line in lines:
            _subtract_nested(self._add_instructions(plane, line, platform))
        for line in message.lines:
            if platform == "TPU" and line.name == "XLA Modules":
                self._add_runs(plane, line)
            elif platform == "TPU" and line.name == "Async XLA Ops":
                self._add_transfers(plane, line)

    def _add_runs(self, plane: Plane, line: Message) -> None:
        events = plane.events(line, self._on_read)
        runs_by_kind: defaultdict[int, set[int]] = defaultdict(set)
        for number, (kind, _, picoseconds) in enumerate(_counts_and_times(events)):
            if named := name_and_id(kind.name):
                program = self.programs[named[1]]
                program.name = named[0]
                program.run_ps += picoseconds
                runs_by_kind[number] = program.runs[self._host, plane.name]
        _add_run_ids(runs_by_kind, events.kind_numbers, events.starts)

    def _add_transfers(self, plane: Plane, line: Message) -> None:
        for kind, count, picoseconds in _counts_and_times(plane.events(line, self._on_read)):
            if "program_id" in kind.stats:
                tally = self.programs[program_id(kind.stats["program_id"])].instructions[_instruction_in(kind.name)]
                tally.transfer_ps += picoseconds
                tally.transfers += count

    def _add_instructions(self, plane: Plane, line: Message, platform: str) -> _Spans:
        events = plane.events(line, self._on_read, with_run_ids=platform == "CPU")
        tallies: list[Tally | None] = []
        runs_by_kind: defaultdict[int, set[int]] = defaultdict(set)
        for number, (kind, count, picoseconds) in enumerate(_counts_and_times(events)):
            stats = kind.stats
            name = (kind.display_name or _instruction_in(kind.name)) if platform == "TPU" else stats.get("hlo_op")
            if name and "program_id" in stats:
                program = self.programs[program_id(stats["program_id"])]
                program.name = program.name or str(stats.get("hlo_module", ""))
                device = self._host, plane.name, stats.get("device_ordinal")
                program.devices.add(device)
                runs_by_kind[number] = program.runs[device]
                tally = program.instructions[str(name)]
                tally.launches[kind.name if platform == "GPU" else ""] += count
            elif platform == "CPU":  # Python's calls and the runtime's own
                tallies.append(None)
                continue
            else:
                tally = self.unattributed
            tally.self_ps += picoseconds
            tallies.append(tally)
        if platform != "CPU":
            return _Spans(tallies, events.kind_numbers, events.starts, events.ends)
        counted = np.array([tally is not None for tally in tallies], bool)[events.kind_numbers]
        _add_run_ids(runs_by_kind, events.kind_numbers[counted], events.run_ids[counted])
        return _Spans(tallies, events.kind_numbers[counted], events.starts[counted], events.ends[counted])
