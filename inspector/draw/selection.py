"""Which instructions to draw, when there is no room for all."""

from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from itertools import count

from inspector.ir.module import Instruction

_FAN = 6  # neighbours of one instruction that count as near; each further few count as a step farther


def nearest(
    seeds: Iterable[Instruction], neighbours: Callable[[Instruction], Iterable[Sequence[Instruction]]], most: int
) -> list[Instruction]:
    """The seeds and then what is nearest, without letting one tuple of a thousand operands fill the picture."""
    order, chosen = count(), dict[Instruction, None]()
    waiting = [(0, next(order), seed) for seed in seeds]
    while waiting and len(chosen) < most:
        distance, _, inst = heappop(waiting)
        if inst not in chosen:
            chosen[inst] = None
            for side in neighbours(inst):
                for position, other in enumerate(side[:most]):
                    heappush(waiting, (distance + 1 + 4 * (position // _FAN), next(order), other))
    return list(chosen)


def within(start: Instruction, step: Callable[[Instruction], Sequence[Instruction]], depth: int) -> set[Instruction]:
    found, frontier = {start}, {start}
    while frontier and (depth := depth - 1) >= 0:
        frontier = {other for inst in frontier for other in step(inst)} - found
        found |= frontier
    return found
