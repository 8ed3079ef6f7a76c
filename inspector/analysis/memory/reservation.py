"""How much XLA reserves for a program, which can be more than is ever live."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf
from operator import itemgetter
from typing import NamedTuple

from inspector.analysis.memory.live_ranges import LiveRange, Timeline, live_at_peak, live_ranges, timeline_of
from inspector.analysis.memory.xla_figures import spaces_within_main
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.shape import ArrayShape, byte_size
from inspector.program.ops import Program

_MOST_PACKED = 500  # of the largest temporaries; the rest are taken to fit in the gaps
_MARGIN = 1.2  # on the temporaries of a compiled module, which XLA's have been seen to exceed by up to 9%
_USABLE = 0.8  # of a GPU's memory, as XLA's scheduler has it
_SLOP = 0.95  # of what arguments and outputs leave of that; the default of xla_gpu_memory_limit_slop_factor
_LEAST_KEPT = 0.75  # of the temporaries; recomputation has been seen to save up to a quarter of them


class Reservation(NamedTuple):
    """What XLA allocates in one device's main memory, in the terms of its own memory analysis."""

    argument_bytes: int
    output_bytes: int
    alias_bytes: int  # of the outputs that take a donated argument's memory
    temp_bytes: int
    constant_bytes: int

    @property
    def total_bytes(self) -> int:
        return self.argument_bytes + self.output_bytes - self.alias_bytes + self.temp_bytes + self.constant_bytes

    def after_recomputation(self, capacity: int) -> "Reservation":
        """Returns what is left once XLA has recomputed values to get under its limit on a GPU with that much memory.

        It is this reservation if that is under the limit. Otherwise it is a hope: XLA recomputes no library call.
        """
        limit = _SLOP * (_USABLE * capacity - (self.total_bytes - self.temp_bytes))
        return self._replace(temp_bytes=min(self.temp_bytes, int(max(limit, _LEAST_KEPT * self.temp_bytes))))


class Span(NamedTuple):
    """Memory at one address, from one step of the schedule to another."""

    bytes: int
    start: int
    end: int  # both included
    buffers: list[LiveRange]  # each is the last one updated in place, or on a loop's next trip

    @property
    def shape(self) -> ArrayShape:
        return self.buffers[0].shape

    @property
    def is_argument(self) -> bool:
        return self.buffers[0].op.kind == "parameter"


def _spans(timeline: Timeline, ranges: list[LiveRange]) -> Iterator[Span]:
    linked = defaultdict(list)
    for old, new in (*timeline.updates.items(), *timeline.carried.items()):
        if not old.is_kept:
            linked[old].append(new)
            linked[new].append(old)
    seen = set()
    for first in ranges:
        if first not in linked:
            yield Span(first.bytes, first.start, first.end, [first])
        elif first not in seen:
            seen.add(first)
            buffers = [first]
            for buffer in buffers:
                found = [one for one in dict.fromkeys(linked[buffer]) if one not in seen]
                seen.update(found)
                buffers += found
            start, end = min(one.start for one in buffers), max(one.end for one in buffers)
            yield Span(max(one.bytes for one in buffers), start, end, buffers)


class _Bookings:
    """When each of some outputs is in use. It is a segment tree over the steps, with a bit for each output."""

    def __init__(self, steps: int) -> None:
        self._first_leaf = steps
        self._throughout = [0] * (2 * steps)  # those booked for every step under a node
        self._from_within = [0] * (2 * steps)  # those with a booking that starts under it

    def _covering(self, span: Span) -> list[int]:
        nodes = []
        low, high = self._first_leaf + span.start, self._first_leaf + span.end + 1
        while low < high:
            if low % 2:
                nodes.append(low)
            if high % 2:
                nodes.append(high - 1)
            low, high = (low + 1) // 2, high // 2
        return nodes

    def book(self, output: int, span: Span) -> None:
        for node in self._covering(span):
            self._throughout[node] |= output
        node = self._first_leaf + span.start
        while node and not self._from_within[node] & output:
            self._from_within[node] |= output
            node //= 2

    def during(self, span: Span) -> int:
        busy = 0
        for node in self._covering(span):
            busy |= self._from_within[node]
        node = self._first_leaf + span.start
        while node:
            busy |= self._throughout[node]
            node //= 2
        return busy


def _not_lent(temporaries: list[Span], outputs: list[tuple[int, list[Span]]], steps: int) -> Iterator[Span]:
    """Yields the temporaries that no output has room for. Each takes the smallest that is idle for its whole life.

    An output is given as its size and its own uses.
    """
    least = min((span.bytes for span in temporaries), default=inf)
    outputs = sorted((output for output in outputs if output[0] >= least), key=itemgetter(0))
    sizes = [size for size, _ in outputs]
    bookings = _Bookings(steps)
    for number, (_, uses) in enumerate(outputs):
        for span in uses:
            bookings.book(1 << number, span)
    for span in temporaries:
        large_enough = (1 << len(sizes)) - (1 << bisect_left(sizes, span.bytes))
        if idle := large_enough and large_enough & ~bookings.during(span):
            bookings.book(idle & -idle, span)  # the lowest bit
        else:
            yield span


def _heap_bytes(spans: list[Span]) -> int:
    """Returns the size of a heap in which each span, largest first, takes the smallest gap that it fits."""
    placed: list[tuple[int, int, int, int]] = []  # the addresses and the steps at which each starts and ends
    for size, start, end, _ in spans[:_MOST_PACKED]:
        gaps, free = [], 0
        for low, high, first, last in placed:
            if first <= end and start <= last:
                if low - free >= size:
                    gaps.append((low - free, free))
                if high > free:
                    free = high
        offset = min(gaps)[1] if gaps else free
        insort(placed, (offset, offset + size, start, end))
    live = live_at_peak([span.buffers[0] for span in spans])
    return max([sum(buffer.bytes for buffer in live), *(high for _, high, _, _ in placed)])


def _main_spaces(timeline: Timeline) -> tuple[int, ...]:
    return 0, *spaces_within_main(timeline.program.index)


def main_memory_spans(timeline: Timeline) -> list[Span]:
    spaces = _main_spaces(timeline)
    return list(_spans(timeline, [one for one in timeline.ranges if one.space in spaces]))


def _reservation(timeline: Timeline) -> Reservation:
    spaces, spans = _main_spaces(timeline), main_memory_spans(timeline)
    span_of = {buffer: span for span in spans for buffer in span.buffers}
    arguments = {buffer for buffer in span_of if buffer.op.kind == "parameter" and buffer.space in spaces}
    outputs = {new: old for new, old in timeline.outputs.items() if new.space in spaces}
    lenders = [(new.bytes, [span_of[one] for one in (new, old) if one in span_of]) for new, old in outputs.items()]
    passed_through = arguments if timeline.program.index.module.is_scheduled else set()  # or XLA will copy them
    lasting = arguments | outputs.keys()
    temporaries = [span for span in spans if lasting.isdisjoint(span.buffers)]
    temporaries.sort(key=lambda span: -span.bytes)
    return Reservation(
        argument_bytes=sum(buffer.bytes for buffer in arguments),
        output_bytes=sum(buffer.bytes for buffer in outputs),
        alias_bytes=sum(new.bytes for new, old in outputs.items() if old or new in passed_through),
        temp_bytes=_heap_bytes(list(_not_lent(temporaries, lenders, len(timeline.steps)))),
        constant_bytes=sum(byte_size(inst.shape) or 0 for inst in timeline.constants),
    )


def predicted_reservation(program: Program, donated: Mapping[int, int]) -> Reservation:
    """Returns what XLA is expected to reserve. `donated` is as for `live_ranges`.

    Arguments and outputs are reserved for the whole step. An output is lent to one temporary at a time, until it is
    written, and the other temporaries are packed into a heap.
    """
    return _reservation(live_ranges(program, donated))


@cached
def reservation_of(index: ModuleIndex) -> Reservation:
    """Returns `predicted_reservation` for a module without errors, as it is."""
    return _reservation(timeline_of(index))


def most_reserved_bytes(index: ModuleIndex) -> int:
    """Returns a cautious total for the main memory of a module without errors."""
    reservation = reservation_of(index)
    return reservation.total_bytes + int((_MARGIN - 1) * reservation.temp_bytes)
