"""The lanes of modules whose communication is written out: one that every device runs, or one for each rank."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from inspector.analysis.deadlock.outcomes import Blocked
from inspector.analysis.deadlock.trace import Trace, trace_of
from inspector.base.formatting import format_bytes
from inspector.index.devices.participants import collective_kind, is_device_transfer, payload, placed_on
from inspector.ir.module import Instruction
from inspector.ir.replica_groups import Topology
from inspector.ir.shape import brief, byte_size
from inspector.program.sources import short_source_of
from inspector.session.document import Document
from inspector.views.graph.cards import Tone
from inspector.views.lanes.cells import At, Cell, Group, Lane, Lanes, Link, LinkKind
from inspector.views.lanes.events import Event, Occurrence, Schedule
from inspector.views.lanes.folding import (
    Importance,
    Row,
    choose_lanes,
    devices_text,
    fold,
    folding_notes,
    heading_cell,
    matmul_in,
    operation_text,
    rows_allowed,
    stretch_cell,
    times_text,
)

_POINT_TO_POINT = ("send", "recv", "collective-permute")
_MAX_WAITS_DRAWN = 3  # for one device; its cell names all that it waits for


class _Runner(NamedTuple):
    """A device with a lane, or a host that stands for several."""

    number: int
    noun: str
    is_host: bool
    schedule: Schedule
    events: list[Event]  # that it runs
    blocked: dict[Instruction, Sequence[int]]  # with whom it waits for
    unreached: set[Event]

    def partners(self, event: Event) -> tuple[int, ...] | None:
        return None if self.is_host else self.schedule.partners(event, self.number)


def _kind(event: Event) -> str:
    """The kind is that of the communication that it begins or ends, and is empty for local work."""
    return collective_kind(event.subject.start) if event.subject.start else ""


def _size(event: Event) -> int | None:
    return byte_size(payload(event.subject.start or event.inst))


def _begins_collective(event: Event) -> bool:
    return event.inst is event.subject.start and _kind(event) not in _POINT_TO_POINT


def _bytes_sent(runner: _Runner, event: Event) -> int | None:
    """The bytes are those of a collective, and None if the module by itself does not tell the size of the group."""
    collective = runner.schedule.collectives.get(event.inst)
    group = runner.partners(event)
    if collective is None or (group is not None and len(group) != collective.group_size):
        return None
    return collective.bytes_sent


def _traffic_details(runner: _Runner, event: Event, start: Instruction) -> list[str]:
    collective = runner.schedule.collectives.get(start)
    times = times_text(collective.executions) if collective and not collective.conditional else ""
    partners = runner.partners(event)
    whom = devices_text(partners, runner.noun) if partners else ""
    what = brief(payload(start))
    if not event.inst.name.startswith(event.inst.opcode):
        what = f"{event.inst.opcode} {what}"
    if _kind(event) in _POINT_TO_POINT:
        way = "from" if event.subject.receives else "to"
        route = f"{way} {whom}" if whom else f"on channel {start.channel_id or 0}"
        return [what, f"{format_bytes(_size(event))}{times} {route}"]
    if event.inst is not start:
        return [what]
    if collective and collective.axes and runner.schedule.document.traffic.is_named:
        whom = f"{', '.join(collective.axes)}: {whom}" if whom else ", ".join(collective.axes)
    sent = _bytes_sent(runner, event)
    return [what, f"over {whom}" if whom else "", "" if sent is None else f"sends {format_bytes(sent)}{times}"]


def _event_cell(runner: _Runner, event: Event) -> Cell:
    if event.heading:
        return heading_cell(event)
    document, inst = runner.schedule.document, event.inst
    if event.subject.start:
        details = _traffic_details(runner, event, event.subject.start)
        tone = Tone.TRAFFIC
    else:
        details = [f"{operation_text(document.index, inst)} {brief(inst.shape)}"]
        tone = Tone.COMPUTE if matmul_in(document.index, inst) else Tone.PLAIN
    line = f"line {document.module.line_of(document.index.site(inst))}"
    if inst in runner.blocked and event.importance is Importance.ERROR:
        absent = runner.blocked[inst]
        whom = devices_text(absent, runner.noun) if absent else f"channel {inst.channel_id}"
        return Cell(inst.name, [details[0], f"blocked here, at {line}", f"waits for {whom}"], Tone.ERROR)
    if event in runner.unreached:
        is_looped = any(caller.opcode == "while" for caller in event.subject.callers)  # an earlier trip may have run it
        return Cell(inst.name, [*details[:2], f"{'held up' if is_looped else 'not reached'}, at {line}"], tone)
    if inst in document.faulty and document.marks[inst][0].rule != "deadlock":
        return Cell(inst.name, [*details[:2], f"error: {document.marks[inst][0].rule}, at {line}"], Tone.ERROR)
    return Cell(inst.name, [*filter(None, [*details, short_source_of(document.index, inst)])][:3], tone)


def _in_step(rows: dict[int, list[Row[Occurrence]]]) -> Iterator[dict[int, Row[Occurrence]]]:
    """The rows of different schedules are put side by side, with the n-th communication of each at one height."""
    queues = {device: deque(own) for device, own in rows.items()}
    while heads := {device: queue[0] for device, queue in queues.items() if queue}:
        local = {device: row for device, row in heads.items() if row.is_folded or not row.items[0].subject.start}
        yield {device: queues[device].popleft() for device in local or heads}


def _table(runners: dict[int, _Runner], max_nodes: int) -> list[dict[int, Row[Occurrence]]]:
    """The result has each row of the picture, by device."""
    schedules = {runner.schedule for runner in runners.values()}
    room = allowed = rows_allowed(max_nodes, len(runners))
    while True:
        folded = {schedule: fold(schedule.events, room) for schedule in schedules}
        table = list(_in_step({device: folded[runner.schedule] for device, runner in runners.items()}))
        if len(table) <= allowed or room == 1:
            return table
        room = max(1, room * 3 // 4)


def _groups(runners: dict[int, _Runner], table: list[dict[int, Row[Occurrence]]]) -> Iterator[Group]:
    for number, rows in enumerate(table):
        members: defaultdict[Hashable, list[tuple[_Runner, Event]]] = defaultdict(list)
        for device, row in rows.items():
            runner, event = runners[device], row.items[0]
            if row.is_folded or not _begins_collective(event) or event not in runner.events:
                continue
            if event not in runner.unreached and event.inst not in runner.blocked:
                members[_kind(event), payload(event.inst).plain, runner.partners(event)].append((runner, event))
        for group in members.values():
            size = _bytes_sent(*group[0]) or _size(group[0][1]) or 0
            yield Group(number, tuple(runner.number for runner, _ in group), size)


def _arrival(receiver: _Runner, start: Instruction, sent: Event) -> Event | None:
    """The event is where the data of a recv or a permute is there to use."""
    ends = [event for event in receiver.events if event.subject.start is start and event.subject.receives]
    at_same_call = [event for event in ends if event.subject.callers == sent.subject.callers]
    return (at_same_call or ends)[-1] if ends else None


def _receiving_starts(sender: _Runner, sent: Event, receiver: _Runner, trace: Trace) -> list[Instruction]:
    """The result has the recvs or the permute of `receiver` that `sent` meets."""
    partners = sender.partners(sent)
    if sender.is_host or (partners is not None and receiver.number not in partners):
        return []
    if _kind(sent) == "collective-permute":
        if sender.schedule is receiver.schedule:
            return [sent.inst]
        ours, theirs = (
            [e.subject.start for e in one.events if _kind(e) == _kind(sent) and one.partners(e) == (other.number,)]
            for one, other in ((sender, receiver), (receiver, sender))
        )
        return [start for own, start in zip(ours, theirs) if start and own is sent.inst][:1]
    if trace.transfers:
        ends = (sender.number, sent.inst, receiver.number)
        met = (recv.inst for send, recv in trace.transfers if (send.device, send.inst, recv.device) == ends)
        return list(dict.fromkeys(met))
    return [
        event.inst
        for event in receiver.events
        if event.inst.opcode == "recv"
        and event.inst.channel_id == sent.inst.channel_id
        and (partners is not None or sender.schedule is not receiver.schedule or placed_on(event.inst) is not None)
        and receiver.partners(event) in (None, (sender.number,))
    ]


def _data_links(
    runners: dict[int, _Runner], drawn: Sequence[tuple[int, Event]], places: dict[tuple[int, Event], At], trace: Trace
) -> Iterator[Link]:
    for device, sent in drawn:
        sender = runners[device]
        is_sending = sent.inst is sent.subject.start and _kind(sent) in _POINT_TO_POINT and not sent.subject.receives
        if not is_sending or sent in sender.unreached:
            continue
        for receiver in (runner for runner in runners.values() if runner is not sender):
            for start in _receiving_starts(sender, sent, receiver, trace):
                arrival = _arrival(receiver, start, sent)
                if arrival and arrival not in receiver.unreached and arrival.inst not in receiver.blocked:
                    target = places[receiver.number, arrival]
                    yield Link(source=places[device, sent], target=target, kind=LinkKind.DATA, bytes=_size(sent) or 0)


def _awaited(waiter: _Runner, stop: Event, absent: _Runner) -> Event | None:
    """The event is what the absent device would have to reach, or else where it is blocked itself."""
    wanted = {"send": "recv", "recv": "send"}.get(_kind(stop), _kind(stop))
    for event in absent.events:
        if event in absent.unreached and event.inst is event.subject.start and _kind(event) == wanted:
            partners = absent.partners(event)
            is_same_size = _size(event) == _size(stop)
            if is_same_size and (partners is None or waiter.number in partners):
                return event
    return next((event for event in absent.events if event.inst in absent.blocked), None)


def _waits(runners: dict[int, _Runner]) -> Iterator[tuple[int, Event, int, Event | None]]:
    """The result has each blocked device and its event, with a device that it waits for and any event there."""
    for device, waiter in runners.items():
        for stop in waiter.events:
            if stop.importance is Importance.ERROR:
                absent = [other for other in waiter.blocked.get(stop.inst, ()) if other in runners and other != device]
                for other in sorted(absent, key=lambda other: abs(other - device))[:_MAX_WAITS_DRAWN]:
                    yield device, stop, other, _awaited(waiter, stop, runners[other])


def _telling_events(schedule: Schedule) -> list[Event]:
    """The result has one event for each way in which its devices can differ."""
    ways = {}
    for event in schedule.events:
        start = event.subject.start
        route = (start.opcode, start.attributes.cache_key, event.subject.receives) if start else None
        ways[route, event.subject.branches, placed_on(event.inst)] = event
    return list(ways.values())


def _lanes(
    schedules: Sequence[Schedule], blocked: Sequence[Blocked], focus: int | None, noun: str
) -> tuple[dict[int, Lane], list[str]]:
    telling = {schedule: _telling_events(schedule) for schedule in set(schedules)}
    stops = {one.device: one.inst.name for one in blocked}
    roles = []
    peers = {}
    for device, schedule in enumerate(schedules):
        own = [event for event in telling[schedule] if schedule.runs_on(event, device)]
        roles.append((stops.get(device), *((event.inst.name, _size(event), event.subject.receives) for event in own)))
        near = (peer for event in own for peer in (schedule.partners(event, device) or ())[:4] if peer != device)
        peers[device] = [peer for peer in dict.fromkeys(near) if peer < len(schedules)]
    first = [] if focus is None else [focus]
    for one in blocked[:2]:
        first += [one.device, *one.absent[:1]]
    return choose_lanes(roles, peers, [device for device in first if device < len(schedules)], noun)


def _runners(
    documents: Sequence[Document], topology: Topology, trace: Trace, blocked: Sequence[Blocked], focus: int | None
) -> tuple[dict[int, _Runner], dict[int, Lane], list[str]]:
    noun = "rank" if len(set(documents)) > 1 else "device"
    is_host = len(documents) != topology.devices
    by_document = {
        document: Schedule(
            document, topology, trace, {one.inst for one in blocked if one.inst in document.index.parent}
        )
        for document in set(documents)
    }
    schedules = [by_document[document] for document in documents]
    lanes, notes = _lanes(schedules, blocked, focus, noun)
    runners = {}
    for device in lanes:
        schedule = schedules[device]
        stops = {one.inst: one.absent for one in blocked if one.device == device}
        runners[device] = _Runner(
            number=device,
            noun=noun,
            is_host=is_host,
            schedule=schedule,
            events=[event for event in schedule.events if is_host or schedule.runs_on(event, device)],
            blocked=stops,
            unreached=schedule.unreached(stops),
        )
    return runners, lanes, notes


def _trace(documents: Sequence[Document], topology: Topology) -> Trace:
    """The trace is empty where it would tell nothing that the text does not."""
    indexes = {document.index for document in documents}
    has_transfers = any(is_device_transfer(inst) for index in indexes for inst in index.instructions("send"))
    has_branches = any("conditional" in index.by_opcode for index in indexes)
    if len(documents) == topology.devices and (has_transfers or has_branches):
        return trace_of([document.index for document in documents], topology)
    return Trace(set(), [])


def written_lanes(
    documents: Sequence[Document], topology: Topology, blocked: Sequence[Blocked], focus: int | None, max_nodes: int
) -> Lanes:
    """`documents` has one for each device, or if they are fewer, for each host."""
    trace = _trace(documents, topology)
    runners, lanes, notes = _runners(documents, topology, trace, blocked, focus)
    waits = list(_waits(runners))
    for *_, awaited in waits:
        if awaited:
            awaited.importance = Importance.ERROR
    table = _table(runners, max_nodes)
    cells: dict[At, Cell] = {}
    places: dict[tuple[int, Event], At] = {}
    drawn = []
    for device, runner in runners.items():
        runs = set(runner.events)
        for number, row in ((number, rows[device]) for number, rows in enumerate(table) if device in rows):
            own = [event for event in row.items if event in runs]
            if not own:
                continue
            places |= {(device, event): At(number, device) for event in own}
            if row.is_folded:
                cell = stretch_cell(runner.schedule.document.index, own)
            else:
                cell = _event_cell(runner, own[0])
                drawn.append((device, own[0]))
            is_reached = cell.tone is Tone.ERROR or not runner.unreached.issuperset(own)
            site = runner.schedule.document.index.site(own[0].inst)
            cells[At(number, device)] = cell._replace(regions=row.regions, is_reached=is_reached, site=site)
    links = list(_data_links(runners, drawn, places, trace))
    for device, stop, other, awaited in waits:
        target = places[other, awaited] if awaited else At(len(table), other)
        cells.setdefault(target, Cell("never joins", [f"{stop.inst.name} has no match here"]))
        links.append(Link(places[device, stop], target, LinkKind.WAIT))
    notes += folding_notes(row for rows in table for row in rows.values())
    groups = list(_groups(runners, table))
    return Lanes(lanes=lanes, cells=cells, links=list(dict.fromkeys(links)), groups=groups, notes=notes)
