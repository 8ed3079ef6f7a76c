"""The events of one plane of a profile, with their names and stats looked up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from inspector.base.errors import InputError
from inspector.formats.profiles.columns import ABSENT, EventColumns, Integers
from inspector.formats.protos.schema import Message, message_class

_PROGRAM_TITLE = re.compile(r"(.*)\((-?[0-9]{1,20})\)")
_STATS_OF_A_KIND = ("hlo_op", "hlo_module", "program_id", "device_ordinal")
_MAX_PICOSECONDS = 1 << 62
_EVENTS_AT_ONCE = 3000  # decoded, they take many times their size in the file


class Kind(NamedTuple):
    """What the events that record the same thing have in common."""

    name: str
    display_name: str
    stats: dict[str, Any]


class Events(NamedTuple):
    """Those of one line. Each array has an element for each event."""

    kinds: list[Kind]
    kind_numbers: Integers
    starts: Integers  # in picoseconds, comparable within a line
    ends: Integers
    run_ids: Integers  # `ABSENT` for an event without one, and empty unless asked for


def program_id(number: object) -> str:
    """Ids use 64 bits, and are written both signed and unsigned."""
    return str(number % (1 << 64)) if isinstance(number, int) else str(number)


def name_and_id(title: str) -> tuple[str, str] | None:
    """Of `jit_f(12)`."""
    found = _PROGRAM_TITLE.fullmatch(title)
    return (found[1], program_id(int(found[2]))) if found else None


class Plane:
    """The ids of names hold only within a plane."""

    def __init__(self, message: Message) -> None:
        self.name: str = message.name
        self._stat_names = {entry.key: entry.value.name for entry in message.stat_metadata}
        self._stat_ids: defaultdict[str, list[int]] = defaultdict(list)
        for key, name in self._stat_names.items():
            self._stat_ids[name].append(key)
        self._kind_stat_ids = {key for name in _STATS_OF_A_KIND for key in self._stat_ids[name]}
        self._metadata = message.event_metadata
        self._positions = {entry.key: position for position, entry in enumerate(self._metadata)}
        self._kinds: dict[tuple[Any, ...], Kind] = {}

    def stats(self, stats: Iterable[Message]) -> dict[str, Any]:
        values = {}
        for stat in stats:
            if name := self._stat_names.get(stat.metadata_id):
                for described, value in stat.ListFields():
                    if described.name == "ref_value":
                        values[name] = self._stat_names.get(value, "")
                    elif described.name != "metadata_id":
                        values[name] = value
        return values

    def events(self, line: Message, on_read: Callable[[int], None], with_run_ids: bool = False) -> Events:
        """Returns the line's events, and tells `on_read` how many it has read, a few thousand at a time."""
        numbers: defaultdict[tuple[Any, ...], int] = defaultdict(count().__next__)
        kind_numbers, starts, ends = (np.empty(len(line.events), np.int64) for _ in range(3))
        run_ids = np.full(len(line.events) if with_run_ids else 0, ABSENT)
        try:
            for first in range(0, len(line.events), _EVENTS_AT_ONCE):
                batch = slice(first, first + _EVENTS_AT_ONCE)
                columns = EventColumns(line.events[batch])
                stats = (columns.stats(self._stat_ids[name]) for name in _STATS_OF_A_KIND)
                keys = zip(columns.metadata_ids.tolist(), *filter(None, stats))
                kind_numbers[batch] = np.fromiter(map(numbers.__getitem__, keys), np.int64)
                starts[batch], ends[batch] = self._times(columns)
                if with_run_ids:
                    run_ids[batch] = columns.integers(self._stat_ids["run_id"], run_ids[batch])
                on_read(len(columns.offsets))
            return Events([self._kind(key) for key in numbers], kind_numbers, starts, ends, run_ids)
        except DecodeError:
            raise InputError(f"the profile is damaged: an event of {self.name} cannot be read") from None

    def _times(self, columns: EventColumns) -> tuple[Integers, Integers]:
        """Returns the starts and the ends. A TPU's own clock is the exact one."""
        starts = columns.integers(self._stat_ids["device_offset_ps"], columns.offsets)
        durations = columns.integers(self._stat_ids["device_duration_ps"], columns.durations)
        if starts.min() <= -_MAX_PICOSECONDS or durations.min() < 0 or np.max((starts, durations)) >= _MAX_PICOSECONDS:
            raise InputError(f"the profile is damaged: an event of {self.name} has an impossible time")
        return starts, starts + durations

    def _kind(self, key: tuple[Any, ...]) -> Kind:
        """`key` is the id of an event's metadata, and then its stats, encoded."""
        if key not in self._kinds:
            position = self._positions.get(key[0])
            metadata = message_class("XEventMetadata")() if position is None else self._metadata[position].value
            shared = [stat for stat in metadata.stats[:] if stat.metadata_id in self._kind_stat_ids]
            own = [message_class("XStat").FromString(stat) for stat in key[1:] if stat]
            self._kinds[key] = Kind(metadata.name, metadata.display_name, self.stats(shared + own))
        return self._kinds[key]
