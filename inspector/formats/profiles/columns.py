"""Decodes many events in one call to protobuf, as an array for each field.

Messages that are joined end to end decode as one, in which a repeated field collects the values of them all.
A message may lack a field, so a separator follows each, which adds a mark to every column.
"""

from typing import TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from inspector.formats.protos.schema import Message, message_class

Integers: TypeAlias = NDArray[np.int64]

ABSENT = -0x7A3C_91E5_D04B_62F7  # the mark: no time is this low, and an id or a hash is so once in 2**64
_AFTER_EVENT = message_class("XEvent")(
    metadata_id=ABSENT, offset_ps=ABSENT, duration_ps=ABSENT, stats=[{"metadata_id": ABSENT}]
).SerializeToString()
_AFTER_STAT = message_class("XStat")(uint64_value=ABSENT % (1 << 64), int64_value=ABSENT).SerializeToString()


def _values(column: Message, count: int, default: int | Integers = 0) -> Integers:
    """Returns the field's value in each of `count` messages."""
    values = np.asarray(column, np.int64)
    marks = np.flatnonzero(values == ABSENT)
    if len(marks) != count:  # a message that is cut off runs on into its separator
        raise DecodeError
    values = values[marks - 1]
    return np.where(values == ABSENT, default, values)


class EventColumns:
    """The fields and the stats of encoded `XEvent`s. Raises `DecodeError`."""

    def __init__(self, events: list[bytes]) -> None:
        joined = message_class("XEventColumns").FromString(_AFTER_EVENT.join([*events, b""]))
        self.metadata_ids = _values(joined.metadata_id, len(events))
        self.offsets = _values(joined.offset_ps, len(events))
        self.durations = _values(joined.duration_ps, len(events))
        self._stats = message_class("XEventStats").FromString(b"".join(events)).stats
        ids = np.asarray(joined.stats.metadata_id, np.int64)
        if len(ids) != len(self._stats) + len(events):  # an id of 0, which is rare, is not written
            each = (message_class("XEvent").FromString(event + _AFTER_EVENT) for event in events)
            ids = np.array([stat.metadata_id for event in each for stat in event.stats])
        is_mark = ids == ABSENT
        if np.count_nonzero(is_mark) != len(events):
            raise DecodeError
        self._stat_ids = ids[~is_mark]
        self._event_of_stat = np.cumsum(is_mark)[~is_mark]

    def _with_id(self, ids: list[int]) -> tuple[Integers, list[bytes]]:
        """Returns the numbers of the events that have a stat with one of these ids, and those stats."""
        chosen = np.flatnonzero(np.isin(self._stat_ids, ids))
        return self._event_of_stat[chosen], list(map(self._stats.__getitem__, chosen.data))

    def stats(self, ids: list[int]) -> list[bytes | None]:
        """Returns each event's encoded stat with one of these ids, or an empty list if no event has one."""
        events, stats = self._with_id(ids)
        if not stats:
            return []
        by_event = np.empty(len(self.offsets), object)
        by_event[events] = np.fromiter(stats, object, len(stats))
        return list(by_event.tolist())

    def integers(self, ids: list[int], defaults: Integers) -> Integers:
        """Returns the value of each event's stat with one of these ids, which is `ABSENT` if it is no integer."""
        events, stats = self._with_id(ids)
        joined = message_class("XStatColumns").FromString(_AFTER_STAT.join([*stats, b""]))
        values = defaults.copy()
        values[events] = _values(joined.uint64_value, len(stats), _values(joined.int64_value, len(stats), ABSENT))
        return values
