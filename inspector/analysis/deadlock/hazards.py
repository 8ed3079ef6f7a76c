"""Whether the devices that run a module can end up waiting for one another for ever."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from inspector.analysis.dataflow.trip_count import trip_count
from inspector.analysis.deadlock.divergence import Cause, branches, deciding_cause
from inspector.analysis.deadlock.simulation import DeviceProgram, Simulation, Undecided, Wait
from inspector.analysis.devices.participants import (
    communication,
    device_pairs,
    groups_of,
    implied_topology,
    is_device_transfer,
    payload,
    placed_on,
    written_pairs,
)
from inspector.analysis.graph.dependence import dependence_graph
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir import limits
from inspector.ir.formatting import id_ranges, shortened
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.replica_groups import Topology

_MAX_WAITS_SHOWN = 6


class Outcome(Enum):
    DEADLOCK = auto()
    RISK = auto()
    UNMATCHED = auto()
    UNDECIDED = auto()


class Hazard(NamedTuple):
    outcome: Outcome
    message: str
    inst: Instruction
    others: Sequence[tuple[str, Instruction]] = ()
    help: str = ""


def find_hazards(index: ModuleIndex) -> Iterator[Hazard]:
    """For a module with no errors, that every device runs."""
    talkers = communication(index)
    involved = sorted(index.transitive_callers(talkers), key=index.offset)
    running = set(index.transitive_callees([index.module.entry])) if talkers else set()
    involved = [inst for inst in involved if index.parent[inst] in running]
    causes = {inst: _cause(index, inst) for inst in involved if inst.opcode in ("while", "conditional")}
    placed = [device for device in map(placed_on, involved) if device is not None]
    if placed or any(Cause.DEVICE_ID in cause for cause in causes.values()) or any(map(_has_peers, involved)):
        topology = implied_topology(index.module.topology, talkers)
        topology = topology._replace(partitions=max(topology.partitions, max(placed, default=0) + 1))
        if topology.devices > limits.DEVICES_SIMULATED:
            yield _undecided(f"{topology.devices:,} devices are too many to follow", involved[0])
        else:
            yield from simulate([DeviceProgram(index)] * topology.devices, topology, involved[0], causes)
        return
    for control, cause in causes.items():  # otherwise every device runs the same collectives in the same order
        if cause and (control.opcode == "while" or _branches_differ(index, control)):
            yield _undecided(f"the devices may disagree on which way {control.name} goes, since data decides", control)
            return


def _has_peers(inst: Instruction) -> bool:
    return is_device_transfer(inst) and written_pairs(inst) is not None


def _cause(index: ModuleIndex, control: Instruction) -> Cause:
    if control.opcode == "while" and trip_count(index, control) is not None:
        return Cause.NONE
    return deciding_cause(index, control)


def _undecided(reason: str, inst: Instruction) -> Hazard:
    return Hazard(Outcome.UNDECIDED, f"deadlock is undecided: {reason}", inst)


def _branches_differ(index: ModuleIndex, conditional: Instruction) -> bool:
    def traffic(branch: Computation) -> list[object]:
        return [
            (COLLECTIVE_KIND.get(inst.opcode, inst.opcode), groups_of(inst), written_pairs(inst))
            for computation in index.transitive_callees([branch])
            for inst in computation.instructions
            if inst.opcode in COLLECTIVE_KIND or is_device_transfer(inst)
        ]

    return any(a != b for a, b in pairwise(map(traffic, branches(index, conditional))))


def simulate(
    programs: Sequence[DeviceProgram], topology: Topology, first: Instruction, causes: dict[Instruction, Cause]
) -> Iterator[Hazard]:
    most_steps = limits.SIMULATION_STEPS + 4 * sum(p.index.module.instruction_count for p in set(programs))
    try:
        # Whatever finishes without buffering finishes with it, so most modules need one run.
        run = Simulation(programs, topology, False, most_steps)
        unbuffered = waits = run.run()
        if any(wait.inst.opcode == "send-done" for wait in waits):
            run = Simulation(programs, topology, True, most_steps)
            waits = run.run()
    except Undecided as stop:
        control = stop.inst or first
        differ = (
            control.opcode != "conditional" or _branches_differ(programs[0].index, control)
            if control in causes
            else False
        )
        if differ and Cause.DEVICE_ID in causes[control]:
            message = f"which way {control.name} goes depends on the device id, and the ways communicate differently"
            yield Hazard(Outcome.RISK, message, control, help="every device of a group has to reach its collectives")
        else:
            yield _undecided(stop.reason, control)
        return

    for one, other in run.rendezvous.clashes.values():
        ours, theirs = (shortened(payload(arrival.inst).plain) for arrival in (other, one))
        message = (
            f"on device {other.device} this has {ours}, but meets {one.inst.name} on device {one.device}, with {theirs}"
        )
        yield Hazard(Outcome.UNMATCHED, message, other.inst, [("which is here", one.inst)])
    if waits:
        yield _stuck(programs, topology, run, waits)
    elif unmet := list(_unmet(run)):
        yield from unmet
    elif unbuffered:
        help = "post the recv before waiting for the send, on at least one device"
        yield _who_waits(Outcome.RISK, "unless sends are buffered, the devices deadlock", unbuffered, help)


def _unmet(run: Simulation) -> Iterator[Hazard]:
    told = set()
    for line in run.rendezvous.queues.values():
        for meeting in line:
            device, inst, _ = next(iter(meeting.arrived.values()))
            if not meeting.is_full and inst not in told:
                told.add(inst)
                peers = f"device {id_ranges(meeting.absent)}" if meeting.absent else "no device"
                verb = {"send": "receives it", "recv": "sends it"}.get(inst.opcode, "joins it")
                never = " never" if meeting.absent else ""
                yield Hazard(Outcome.UNMATCHED, f"device {device} starts {inst.name}, but {peers}{never} {verb}", inst)


def _stuck(programs: Sequence[DeviceProgram], topology: Topology, run: Simulation, waits: list[Wait]) -> Hazard:
    index = programs[0].index
    if len(set(programs)) == 1 and index.module.topology.devices == 1:
        sends = index.instructions("send")
        served: set[object] = {pair for send in sends for pair in device_pairs(send, topology) or ()}
        served |= {("channel", send.channel_id) for send in sends}
        for wait in waits:  # with no device count in the header, this may be the module of one device among several
            if wait.inst.opcode == "recv-done" and wait.meeting.queue not in served:
                message = f"device {wait.device} waits here, and nothing in this module sends to it"
                return Hazard(Outcome.UNMATCHED, message, wait.inst, help="if its peer has its own module, use --ranks")
    if any(_order_matters(programs[wait.device].index, run, wait) for wait in waits):
        help = "order the transfers with tokens or control-predecessors"
        return _who_waits(Outcome.RISK, "depending on the order that XLA picks, the devices deadlock", waits, help)
    help = "every device of a group must reach its collectives in one order, and every recv needs a send that can run"
    return _who_waits(Outcome.DEADLOCK, "the devices deadlock", waits, help)


def _order_matters(index: ModuleIndex, run: Simulation, wait: Wait) -> bool:
    """Whether what it waits for might have been the turn of an earlier operation that is not ordered with it."""
    line = run.rendezvous.queues.get(wait.meeting.queue, [])
    if index.module.is_scheduled or not line or not line[0].is_full:
        return False
    seat, last = next(item for item in wait.meeting.arrived.items() if item[1].device == wait.device)
    earlier = next(meeting for meeting in reversed(line) if meeting.is_full).arrived[seat]
    if earlier.frame != last.frame:
        return earlier.inst is not last.inst
    return not dependence_graph(index.parent[last.inst]).path_to_any(earlier.inst, [last.inst])


def _who_waits(outcome: Outcome, verdict: str, waits: list[Wait], help: str) -> Hazard:
    waits = [wait for wait in waits if wait.meeting.queue is not None] or waits
    alike: dict[tuple[Instruction, tuple[int, ...]], list[int]] = {}
    for wait in waits:
        alike.setdefault((wait.inst, tuple(wait.meeting.absent)), []).append(wait.device)
    stuck, sentences, others = {wait.device for wait in waits}, [], []
    for (inst, absent), devices in list(alike.items())[:_MAX_WAITS_SHOWN]:
        who = f"device {devices[0]} waits" if len(set(devices)) == 1 else f"devices {id_ranges(set(devices))} wait"
        whom = f"device{'s' * (len(absent) > 1)} {id_ranges(absent)}" if absent else f"channel {inst.channel_id}"
        gone = ", which never gets there" if len(absent) == 1 else ", which never get there"
        sentences.append(f"{who} at {inst.name} for {whom}{gone if absent and stuck.isdisjoint(absent) else ''}")
        others.append((f"{who} here for {whom}", inst))
    more = f"; and {len(alike) - len(sentences):,} more" if len(alike) > len(sentences) else ""
    elsewhere = [(label, inst) for label, inst in others if inst is not waits[0].inst]
    return Hazard(outcome, f"{verdict}: {'; '.join(sentences)}{more}", waits[0].inst, elsewhere, help)
