"""What fetching slices of an array moves, counted a dimension at a time and not a transfer at a time."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from inspector.ir.shape import ArrayShape, Shape
from inspector.partition.boxes import IndexRanges, Interval, common, contains, is_empty, volume
from inspector.partition.forecast.coordinates import Coordinates

Request: TypeAlias = tuple[int, IndexRanges]  # a device, and the slice that it needs
Holders: TypeAlias = Mapping[IndexRanges, Iterable[int]]


@dataclass
class Movement:
    """What some fetches move, and the traits by which that is named."""

    received: Counter[int] = field(default_factory=Counter)  # bytes, by device
    wanted: dict[int, IndexRanges] = field(default_factory=dict)  # by device, with those that receive nothing
    crossed: int = 0  # the receivers' mesh coordinates that the holders of a needed tile do not share
    is_regular: bool = True  # the holders of each tile lie along mesh axes
    joins_tiles: bool = False  # a device needs the full extent of several tiles along a dimension
    grows: bool = False  # a device needs more than the largest tile
    extends_own: bool = False  # a device has some of what it needs

    def add(self, other: "Movement") -> None:
        self.received.update(other.received)
        self.wanted.update(other.wanted)
        self.crossed |= other.crossed
        self.is_regular &= other.is_regular
        self.joins_tiles |= other.joins_tiles
        self.grows |= other.grows
        self.extends_own |= other.extends_own


class _Span(NamedTuple):
    """An interval of one dimension, against the tiles that it reaches into."""

    edges: list[int]  # of its pieces
    shared: int  # the mesh coordinates at which each of those tiles has a holder
    whole_tiles: int


class TileGrid:
    def __init__(self, shape: Shape, holders: Holders, coordinates: Coordinates) -> None:
        self._shape = shape
        self._holders = holders
        self._coordinates = coordinates
        self._spans: dict[tuple[int, Interval], _Span] = {}

    @cached_property
    def _own(self) -> dict[int, list[IndexRanges]]:
        own: dict[int, list[IndexRanges]] = {}
        for tile, devices in self._holders.items():
            for device in devices:
                own.setdefault(device, []).append(tile)
        return own

    @cached_property
    def _masks(self) -> dict[IndexRanges, int]:
        return {tile: self._coordinates.of_all(devices) for tile, devices in self._holders.items()}

    @cached_property
    def _interval_masks(self) -> list[dict[int, int]]:
        """For each dimension, the coordinates of the holders of the tiles that start at each index."""
        masks: list[dict[int, int]] = [{} for _ in next(iter(self._holders))]
        for tile, mask in self._masks.items():
            for by_start, (low, _) in zip(masks, tile):
                by_start[low] = by_start.get(low, 0) | mask
        return masks

    @cached_property
    def _edges(self) -> list[list[int]]:
        return [sorted({edge for interval in intervals for edge in interval}) for intervals in zip(*self._holders)]

    @cached_property
    def _is_regular(self) -> bool:
        count = self._coordinates.count
        return all(count(self._masks[tile]) == len(set(devices)) for tile, devices in self._holders.items())

    @cached_property
    def _largest_tile(self) -> int:
        return max(map(volume, self._holders))

    def _span(self, axis: int, interval: Interval) -> _Span:
        if (axis, interval) not in self._spans:
            low, high = interval
            edges = self._edges[axis]
            reached = edges[bisect_right(edges, low) - 1 : bisect_left(edges, high) + 1]
            shared = -1
            for start in reached[:-1]:
                shared &= self._interval_masks[axis].get(start, -1)
            whole_tiles = len(reached) - 1 - (reached[0] < low) - (reached[-1] > high)
            self._spans[axis, interval] = _Span([low, *reached[1:-1], high], shared, whole_tiles)
        return self._spans[axis, interval]

    def _bytes(self, elements: int) -> int:
        """A token goes as a message of one byte."""
        return self._shape.with_dims((elements,)).bytes if isinstance(self._shape, ArrayShape) else 1

    def _lacking_bytes(self, spans: Sequence[_Span], held: Sequence[IndexRanges]) -> int:
        """As in `Exchange.fetch`, the piece of a tile is sent unless one slice at hand has all of it."""
        pieces = {((1 << len(held)) - 1, 1): 1}  # how many, by the slices that may contain them and their elements
        for axis, span in enumerate(spans):
            following: dict[tuple[int, int], int] = {}
            for (covering, length), times in _pieces_along(span.edges, [ranges[axis] for ranges in held]).items():
                for (candidates, elements), count in pieces.items():
                    key = candidates & covering, elements * length
                    following[key] = following.get(key, 0) + count * times
            pieces = following
        return sum(count * self._bytes(elements) for (candidates, elements), count in pieces.items() if not candidates)

    def fetch(self, requests: Iterable[Request], fetched: dict[int, tuple[IndexRanges, ...]]) -> Movement:
        """What those requests move. `fetched` has each device's earlier slices, and gains the new ones."""
        movement = Movement()
        for device, ranges in requests:
            movement.wanted[device] = ranges
            own = self._own.get(device, [])
            held = [*own, *fetched.get(device, ())]
            if any(contains(slice_, ranges) for slice_ in held):
                continue
            spans = [self._span(axis, interval) for axis, interval in enumerate(ranges)]
            if not (lacking := self._lacking_bytes(spans, held)):
                continue
            fetched[device] = (*fetched.get(device, ()), ranges)
            movement.received[device] += lacking
            for shared in [span.shared for span in spans] or self._masks.values():
                movement.crossed |= self._coordinates.of_device[device] & ~shared
            movement.is_regular = self._is_regular
            movement.joins_tiles |= any(span.whole_tiles > 1 for span in spans)
            movement.grows |= volume(ranges) > self._largest_tile
            movement.extends_own |= any(not is_empty(tuple(map(common, tile, ranges))) for tile in own)
        return movement


def _pieces_along(edges: list[int], held: Sequence[Interval]) -> dict[tuple[int, int], int]:
    """How many pieces there are, by the mask of the held intervals that contain them and by their length."""
    covered = [(bisect_left(edges, low), bisect_right(edges, high) - 1) for low, high in held]
    last = len(edges) - 1
    bounds = sorted({0, last, *(min(max(bound, 0), last) for pair in covered for bound in pair)})
    pieces: dict[tuple[int, int], int] = {}
    for first, limit in zip(bounds, bounds[1:]):
        covering = sum(1 << number for number, (low, high) in enumerate(covered) if low <= first and limit <= high)
        for length, count in Counter(map(int.__sub__, edges[first + 1 : limit + 1], edges[first:limit])).items():
            pieces[covering, length] = pieces.get((covering, length), 0) + count
    return pieces
