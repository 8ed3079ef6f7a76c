"""Where devices meet: the k-th send with the k-th recv, and the k-th collective of each member of a group."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.devices.participants import device_groups, device_pairs, payload
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.replica_groups import Topology
from inspector.ir.shape_equality import same


class Arrival(NamedTuple):
    device: int
    inst: Instruction
    frame: int  # which run of its computation


@dataclass(eq=False)
class Meeting:
    """`seats` are the devices of a collective's group, or "send" and "recv"."""

    queue: Hashable
    seats: Sequence[Hashable]
    devices: Sequence[int]  # by seat; empty where only a channel id joins the two ends
    arrived: dict[Hashable, Arrival] = field(default_factory=dict)
    waiting: list[Callable[[], None]] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        return len(self.arrived) == len(self.seats)

    @property
    def absent(self) -> list[int]:
        return [device for seat, device in zip(self.seats, self.devices) if seat not in self.arrived]


_ENDS = ("send", "recv")
_Place = tuple[Hashable, Sequence[Hashable], Sequence[int], Hashable]  # queue, seats, devices, one's own seat


class Rendezvous:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._places: dict[tuple[str, str], dict[int, list[_Place]]] = {}
        self._queue_numbers: dict[Hashable, int] = {}
        self._visits: dict[tuple[Hashable, Hashable], int] = {}
        self.queues: dict[Hashable, list[Meeting]] = {}
        self.clashes: dict[tuple[Instruction, Instruction], tuple[Arrival, Arrival]] = {}  # met, with unlike shapes

    def arrive(self, arrival: Arrival, by_channel: bool) -> list[Meeting]:
        """`by_channel`: whether a transfer without pairs has its other end among the devices being run."""
        meetings = []
        for queue, seats, devices, seat in self._places_of(arrival.inst, arrival.device, by_channel):
            turn = self._visits[queue, seat] = self._visits.get((queue, seat), -1) + 1
            line = self.queues.setdefault(queue, [])
            if turn == len(line):
                line.append(Meeting(queue, seats, devices))
            meeting = line[turn]
            first = next(iter(meeting.arrived.values()), arrival)
            if first.inst is not arrival.inst and not same(payload(first.inst), payload(arrival.inst)):
                self.clashes.setdefault((first.inst, arrival.inst), (first, arrival))
            meeting.arrived[seat] = arrival
            meetings.append(meeting)
            while meeting.is_full and meeting.waiting:
                meeting.waiting.pop()()
        return meetings

    def _places_of(self, inst: Instruction, device: int, by_channel: bool) -> list[_Place]:
        key = inst.opcode, inst.attributes.cache_key
        if key not in self._places:
            self._places[key] = self._lay_out(inst)
        if -1 in self._places[key]:
            return [(("channel", inst.channel_id), _ENDS, (), inst.opcode)] if by_channel else []
        return self._places[key].get(device, [])

    def _lay_out(self, inst: Instruction) -> dict[int, list[_Place]]:
        """The places of each device, or the key -1 if the instruction names none."""
        places: dict[int, list[_Place]] = {}
        pairs, kind = device_pairs(inst, self._topology), COLLECTIVE_KIND.get(inst.opcode)
        if kind is None:
            for pair in pairs or ():
                places.setdefault(pair[_ENDS.index(inst.opcode)], []).append((pair, _ENDS, pair, inst.opcode))
            return places if pairs is not None else {-1: []}
        for group in device_groups(inst, self._topology) if pairs is None else pairs:
            members = sorted(set(group))
            queue = self._queue_numbers.setdefault(
                (kind, *(members if pairs is None else group)), len(self._queue_numbers)
            )
            for device in members:
                places.setdefault(device, []).append((queue, members, members, device))
        return places
