"""Runs the operations of one region against a clock, in the module's order or in the one that XLA would choose."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from inspector.analysis.timing.tasks import COMPUTE, MEMORY, Tasks, Transfer, is_sync
from inspector.analysis.timing.transfers import TransferTime
from inspector.ir.control_flow import CallKind
from inspector.ir.traits import awaits_done
from inspector.program.ops import Op, Program, Region

_COMBINED_BYTES = 30 << 20  # XLA's default threshold for joining collectives


class Event(NamedTuple):
    op: Op
    lane: str  # "compute", "memory", "host", or the mesh axes of a collective
    start: float  # of its first run
    seconds: float  # of one run
    repeats: float = 1


class Inner(NamedTuple):
    """A region within another's run."""

    run: "Run"
    start: float
    repeats: float
    is_hidden: bool = False  # it runs beside the other's kernels, and only a wait for it takes the step's time


@dataclass(slots=True)
class Run:
    """One run of a region. Its events start from 0."""

    region: Region
    seconds: float = 0.0
    kernels: list[Event] = field(default_factory=list)
    transfers: list[Event] = field(default_factory=list)
    waits: list[Event] = field(default_factory=list)  # each has the operation and the lane that are waited for
    inner: list[Inner] = field(default_factory=list)
    links: set[Hashable] = field(default_factory=set)  # that it or its inner regions use


@dataclass(slots=True)
class _Flight:
    transfer: Transfer
    end: float  # on its links
    memory_asked: float  # by all transfers up to and including it


class _Clock:
    """Kernels run one after another. Transfers run beside them, and get the memory bandwidth that they leave."""

    def __init__(self, region: Region, tasks: Tasks, runs: Mapping[Region, Run]) -> None:
        self.now = 0.0
        self._run = Run(region)
        self._tasks = tasks
        self._runs = runs
        self._times = max(1, region.call.runs.times)
        self._flights: list[_Flight] = []
        self._latest: dict[Hashable, _Flight] = {}  # on each link
        self._memory_free = 0.0
        self._memory_asked = 0.0

    def free_at(self, transfer: Transfer) -> float:
        free = 0.0
        for link in transfer.links:
            if link in self._latest and self._latest[link].end > free:
                free = self._latest[link].end
        return free

    def _weight(self, op: Op) -> float:
        """Returns 1, unless calls repeat so often that the program has one operation for all of their runs."""
        times = op.call.runs.times
        return times / self._times if times > self._times else 1

    def send(self, transfer: Transfer, earliest: float, is_combined: bool = False) -> _Flight:
        weight = self._weight(transfer.op)
        start = max(earliest, self.free_at(transfer))
        memory = transfer.memory_seconds * weight
        seconds = max(memory, (transfer.time.sending if is_combined else transfer.time.seconds) * weight)
        self._memory_free = max(self._memory_free, earliest) + memory
        self._memory_asked += memory
        flight = _Flight(transfer, start + seconds, self._memory_asked)
        self._flights.append(flight)
        for link in transfer.links:
            self._latest[link] = flight
        self._run.transfers.append(Event(transfer.op, transfer.lane, start, seconds))
        return flight

    def _wait_until(self, end: float, op: Op, lane: str) -> None:
        if end > self.now:
            self._run.waits.append(Event(op, lane, self.now, end - self.now))
            self.now = end

    def wait(self, flight: _Flight) -> None:
        transfer = flight.transfer
        self._wait_until(flight.end, transfer.op, transfer.lane)
        self._wait_until(self._memory_free - (self._memory_asked - flight.memory_asked), transfer.op, MEMORY)

    def _enter(self, region: Region) -> None:
        run, repeats = self._runs[region], region.call.runs.times / self._times
        for link in run.links & self._latest.keys() if repeats else ():
            self.wait(self._latest[link])
        self._run.inner.append(Inner(run, self.now, repeats))
        self._run.links |= run.links
        self._memory_free = max(self._memory_free, self.now) + run.seconds * repeats * bool(run.kernels)
        self.now += run.seconds * repeats

    def _send_region(self, op: Op) -> _Flight | None:
        """Starts an asynchronous call beside the kernels, unless it needs the matrix units as they do."""
        run = self._runs[op.regions[0]]
        events = run.transfers or run.kernels
        if not events or run.inner or any(self._tasks.kernels[event.op].peak_seconds for event in run.kernels):
            return None
        longest = max(events, key=lambda event: event.seconds)
        memory = sum(self._tasks.kernels[event.op].memory_seconds for event in run.kernels)
        memory += sum(self._tasks.transfers[event.op].memory_seconds for event in run.transfers)
        blocks = is_sync(op.inst) or is_sync(longest.op.inst)
        lane = longest.lane if run.transfers else MEMORY
        flight = self.send(
            Transfer(longest.op, lane, tuple(run.links), TransferTime(0, run.seconds), memory, blocks), self.now
        )
        whole = self._run.transfers.pop()  # its own events stand for it
        self._run.inner.append(Inner(run, whole.start, self._weight(longest.op), is_hidden=True))
        return flight

    def _open(self, op: Op) -> _Flight | None:
        regions = op.regions
        if regions[0].kind is CallKind.ASYNC and (flight := self._send_region(op)):
            return flight
        if regions[0].kind is CallKind.BRANCH:
            regions = (max(regions, key=lambda region: self._runs[region].seconds * region.call.runs.times),)
        for region in regions:
            self._enter(region)
        return None

    def execute(self, op: Op) -> _Flight | None:
        """Runs an operation now, and returns the transfer that it leaves running."""
        flight = self._open(op) if op.regions else None
        if transfer := self._tasks.transfers.get(op):
            flight = self.send(transfer, self.now)
        if kernel := self._tasks.kernels.get(op):
            weight = self._weight(op)
            self._run.kernels.append(
                Event(op, COMPUTE if kernel.is_compute else MEMORY, self.now, kernel.seconds * weight)
            )
            self._memory_free = max(self._memory_free, self.now) + kernel.memory_seconds * weight
            self.now += kernel.seconds * weight
        if flight and flight.transfer.blocks:
            self.wait(flight)
            return None
        return flight

    def finished(self) -> Run:
        for flight in self._flights:
            self.wait(flight)
        self._run.seconds = self.now
        self._run.links.update(self._latest)
        return self._run


def _run_in_order(region: Region, clock: _Clock) -> None:
    started: dict[Op, _Flight] = {}  # by the operation whose result stands for it
    ending: dict[Op, _Flight] = {}
    for op in region.ops:
        for value in op.operands if started else ():
            if flight := started.pop(value.producer, None):
                if awaits_done(op.inst):  # an update
                    started[op] = flight
                else:
                    clock.wait(flight)
        if op in ending:
            clock.wait(ending[op])
        if flight := clock.execute(op):
            if flight.transfer.ends_at:
                ending[flight.transfer.ends_at] = flight
            else:
                started[op] = flight


class _Scheduler:
    """Starts each transfer once its operands and its links allow, and meanwhile runs the first kernel that is ready."""

    def __init__(self, region: Region, clock: _Clock, tasks: Tasks, needs: Mapping[Op, set[Op]]) -> None:
        self._ops = region.ops
        self._clock = clock
        self._transfers = tasks.transfers
        self._missing = [len(needs.get(op, ())) for op in region.ops]
        self._users: defaultdict[Op, list[int]] = defaultdict(list)
        for number, op in enumerate(region.ops):
            for needed in needs.get(op, ()):
                self._users[needed].append(number)
        self._ready: list[int] = []  # these three are heaps
        self._queues: defaultdict[Hashable, list[int]] = defaultdict(list)  # of transfers, by their links
        self._flying: list[tuple[float, int, _Flight]] = []
        self._queued: defaultdict[Hashable, dict[int, float]] = defaultdict(dict)  # since when, by what they can join
        self._least: dict[Hashable, float] = {}  # none of those is smaller
        for number, count in enumerate(self._missing):
            if not count:
                self._make_ready(number, 0.0)

    def _make_ready(self, number: int, time: float) -> None:
        transfer = self._transfers.get(self._ops[number])
        if transfer and not transfer.blocks and self._ops[number].kind != "fusion":
            heapq.heappush(self._queues[transfer.links], number)
            self._queued[transfer.combines_with][number] = time
            self._least[transfer.combines_with] = min(transfer.size, self._least.get(transfer.combines_with, inf))
        else:
            heapq.heappush(self._ready, number)

    def _release(self, number: int, time: float) -> None:
        for user in self._users.get(self._ops[number], ()):
            self._missing[user] -= 1
            if not self._missing[user]:
                self._make_ready(user, time)

    def _send(self, number: int) -> None:
        """Starts a queued transfer, and with it the small ones that the compiler would join to it."""
        transfer = self._transfers[self._ops[number]]
        alike = self._queued[transfer.combines_with]
        flight = self._clock.send(transfer, alike.pop(number))
        is_small = transfer.combines_with and transfer.size < _COMBINED_BYTES
        joined = self._joining(transfer, flight.end - transfer.time.seconds) if is_small else []
        for other in joined:
            flight = self._clock.send(self._transfers[self._ops[other]], alike.pop(other), is_combined=True)
        for one in (number, *joined):
            heapq.heappush(self._flying, (flight.end, one, flight))

    def _joining(self, transfer: Transfer, start: float) -> list[int]:
        """Returns the queued transfers that are ready in time and fit beside it."""
        room, least = _COMBINED_BYTES - transfer.size, self._least[transfer.combines_with]
        joined: list[int] = []
        least_left = inf
        for other, since in self._queued[transfer.combines_with].items():
            if room < least:
                return joined
            size = self._transfers[self._ops[other]].size
            if since <= start + transfer.time.latency and size <= room:
                room -= size
                joined.append(other)
            else:
                least_left = min(least_left, size)
        self._least[transfer.combines_with] = least_left
        return joined

    def _catch_up(self) -> None:
        """Starts and ends the transfers that could do so while the last kernel ran."""
        clock = self._clock
        while True:
            for queue in self._queues.values():
                while queue:
                    transfer = self._transfers[self._ops[queue[0]]]
                    if queue[0] not in self._queued[transfer.combines_with]:
                        heapq.heappop(queue)
                    elif clock.free_at(transfer) <= min(clock.now, self._flying[0][0] if self._flying else clock.now):
                        self._send(heapq.heappop(queue))
                    else:
                        break
            if not self._flying or self._flying[0][0] > clock.now:
                return
            end, number, _ = heapq.heappop(self._flying)
            self._release(number, end)

    def run(self) -> None:
        clock = self._clock
        self._catch_up()
        while self._ready or self._flying:
            if not self._ready:
                clock.wait(self._flying[0][2])
                self._catch_up()
                continue
            number, before = heapq.heappop(self._ready), clock.now
            if flight := clock.execute(self._ops[number]):
                heapq.heappush(self._flying, (flight.end, number, flight))
                continue
            if clock.now > before:
                self._catch_up()
            self._release(number, clock.now)
            self._catch_up()


def _needs(program: Program) -> dict[Op, set[Op]]:
    """Returns the operations of its own region whose results each needs, for itself or for the regions within it."""
    needs: defaultdict[Op, set[Op]] = defaultdict(set)
    for op in program.ops:
        values = op.operands
        for region in op.regions:
            values += tuple(value for value in region.results if value.producer.region is not region)
        for value in values:
            user: Op | None = op
            while user and user.region is not value.producer.region:
                user = user.region.owner
            if user and user is not value.producer:
                needs[user].add(value.producer)
    return needs


def run_of(program: Program, tasks: Tasks) -> Run:
    """Returns one run of the entry."""
    is_in_order = tasks.keeps_schedule or not tasks.transfers
    needs = {} if is_in_order else _needs(program)
    runs: dict[Region, Run] = {}
    for region in [*(region for op in program.ops for region in op.regions), program.entry]:
        clock = _Clock(region, tasks, runs)
        if is_in_order:
            _run_in_order(region, clock)
        else:
            _Scheduler(region, clock, tasks, needs).run()
        runs[region] = clock.finished()
    return runs[program.entry]


def nested(entry: Run) -> Iterator[Inner]:
    """Yields the entry and each region that runs, with its start and its repeats in the whole step."""
    waiting = [Inner(entry, 0.0, 1)]
    while waiting:
        outer = waiting.pop()
        yield outer
        waiting += [
            Inner(run, outer.start + start, outer.repeats * repeats, outer.is_hidden or is_hidden)
            for run, start, repeats, is_hidden in outer.run.inner
            if repeats
        ]
