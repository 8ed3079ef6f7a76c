"""The slices of one value that one device has, indexed so that finding one does not scan them all."""

from inspector.partition.boxes import IndexRanges, contains
from inspector.partition.text_builder import Local

_PerAxis = tuple[int, ...]


def _block(ranges: IndexRanges, levels: _PerAxis) -> _PerAxis:
    return tuple(low >> level for (low, _), level in zip(ranges, levels))


class HeldSlices:
    """Each slice is filed under the smallest aligned block around it, whose sides are `2 ** level` long."""

    def __init__(self) -> None:
        self.locals: dict[IndexRanges, Local] = {}  # the device's own tile, then what it has fetched
        self._blocks: dict[_PerAxis, dict[_PerAxis, list[tuple[int, IndexRanges]]]] = {}

    def add(self, ranges: IndexRanges, local: Local) -> None:
        levels = tuple((low ^ (high - 1)).bit_length() for low, high in ranges)
        block = self._blocks.setdefault(levels, {}).setdefault(_block(ranges, levels), [])
        block.append((len(self.locals), ranges))
        self.locals.setdefault(ranges, local)

    def around(self, wanted: IndexRanges) -> IndexRanges | None:
        """The earliest slice that contains `wanted`, or None."""
        found = [
            (number, ranges)
            for levels, blocks in self._blocks.items()
            for number, ranges in blocks.get(_block(wanted, levels), ())
            if contains(ranges, wanted)
        ]
        return min(found)[1] if found else None
