"""Why a tiled array takes more memory than its elements need."""

from typing import NamedTuple

from inspector.ir.shape import ArrayShape, ceil_div


class PaddedDimension(NamedTuple):
    dimension: int
    size: int
    padded_size: int

    def __str__(self) -> str:
        return f"dimension {self.dimension} is padded from {self.size:,} to {self.padded_size:,}"


def padded_dimensions(shape: ArrayShape) -> list[PaddedDimension]:
    """Those that the layout's tile rounds up, the most inflated first. Dimensions that the tile merges are left out."""
    layout = shape.layout
    if not layout.tiles or not layout.is_permutation:
        return []
    entries = layout.tiles[0][::-1]  # minor first, as the layout is
    found = []
    for position, (dimension, entry) in enumerate(zip(layout.minor_to_major, entries)):
        size = shape.dims[dimension]
        is_merged = min(entries[position : position + 2]) <= 0
        if not is_merged and size > 0 and size % entry:
            found.append(PaddedDimension(dimension, size, ceil_div(size, entry) * entry))
    return sorted(found, key=lambda padded: padded.padded_size / padded.size, reverse=True)


def explain_padding(shape: ArrayShape) -> str:
    """For example "dimension 2 is padded from 4 to 128". Empty if no dimension is to blame."""
    return " and ".join(map(str, padded_dimensions(shape)))
