"""A buffer's live range, and the buffers that make up a value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, ShapeIndex


@dataclass(eq=False, slots=True)
class LiveRange:
    inst: Instruction
    index: ShapeIndex
    shape: ArrayShape
    bytes: int
    space: int
    start: int
    end: int  # both included
    is_kept: bool = False  # the caller's, and so never overwritten

    @property
    def is_offloaded(self) -> bool:
        """Whether it was moved to the host before layouts could say so."""
        return self.space != self.shape.memory_space


Buffers: TypeAlias = LiveRange | tuple["Buffers", ...] | None  # of a value, nested as its shape is


def ranges_in(buffers: Buffers) -> Iterator[LiveRange]:
    if isinstance(buffers, LiveRange):
        yield buffers
    elif buffers:
        for element in buffers:
            yield from ranges_in(element)


def part_of(buffers: Buffers, index: ShapeIndex) -> Buffers:
    for position in index:
        buffers = buffers[position] if isinstance(buffers, tuple) and 0 <= position < len(buffers) else None
    return buffers


def paired(first: Buffers, second: Buffers) -> Iterator[tuple[LiveRange, LiveRange]]:
    """The buffers that are at the same index of two values."""
    if isinstance(first, LiveRange) and isinstance(second, LiveRange):
        yield first, second
    elif isinstance(first, tuple) and isinstance(second, tuple):
        for elements in zip(first, second):
            yield from paired(*elements)


def live_at_peak(ranges: Sequence[LiveRange]) -> list[LiveRange]:
    """Those that are live at the first step where together they hold the most."""
    changes: Counter[int] = Counter()
    for buffer in ranges:
        changes[buffer.start] += buffer.bytes
        changes[buffer.end + 1] -= buffer.bytes
    peak = most = total = 0
    for step in sorted(changes):
        total += changes[step]
        if total > most:
            peak, most = step, total
    return [buffer for buffer in ranges if buffer.start <= peak <= buffer.end]
