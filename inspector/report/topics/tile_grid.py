"""The grid of devices that one array is cut over, at any rank."""

from collections.abc import Sequence
from itertools import product
from math import prod

from inspector.analysis.sharding.annotations import ArraySharding, axes_by_dimension
from inspector.ir.devices import Mesh
from inspector.ir.formatting import id_ranges
from inspector.ir.sharding import Placement
from inspector.report.render.ansi import TILE_COLOURS
from inspector.report.render.model import Device, Lazy, Line, Piece

_SHADES = "▓▒░"  # so that neighbours differ without colour too


def tile_grid(array: ArraySharding, mesh: Mesh | None, picked: int | None = None) -> Sequence[Line]:
    """The last dimension that is cut runs across, and all the others down."""
    sharding, shape = array.sharding, array.shape
    if sharding.is_tile_maximal:
        devices = [sharding.unique_device()] if sharding.placement is Placement.MAXIMAL else range(array.devices)
        ids = id_ranges(devices) if len(devices) == 1 else f"0-{devices[-1]}"
        return [[Piece(f"▓ dev {ids}: the whole array ▓", "tile0", Device(devices[0]))]]
    if sharding.placement is not Placement.TILED or len(sharding.counts) != shape.rank:
        return []
    ids_, counts, axes, sizes = (
        sharding.order.ids(),
        sharding.counts,
        axes_by_dimension(sharding, mesh),
        sharding.tile_dims(shape),
    )
    cut, copies = [axis for axis, count in enumerate(counts) if count > 1], len(ids_) // prod(counts)
    across = cut.pop() if len(cut) > 1 or cut == [shape.rank - 1] else None
    columns, rows = 1 if across is None else counts[across], list(product(*(range(counts[axis]) for axis in cut)))

    def bounds(axis: int, step: int) -> tuple[int, int]:
        return min(step * sizes[axis], shape.dims[axis]), min((step + 1) * sizes[axis], shape.dims[axis])

    def label(axis: int, step: int) -> str:
        name = "·".join(map(str, axes[axis])) if axes and axes[axis] else f"dim{axis}"
        return "{}={} [{}:{}]".format(name, step, *bounds(axis, step))

    def holders(tile: int) -> Sequence[int]:
        return ids_[tile * copies : (tile + 1) * copies]

    margin = max(len("  ".join(map(label, cut, row))) for row in rows) + 2 * bool(cut)
    names = [f"dev {id_ranges(holders(tile), 4).replace(', ', ',')}" for tile in range(prod(counts))]
    headings = [] if across is None else [label(across, step) for step in range(columns)]
    width = max(*(len(name) + 4 for name in names), *map(len, headings), 14)

    def cell(row: int, column: int) -> Piece:
        steps, tile = [*zip(cut, rows[row]), *([] if across is None else [(across, column)])], row * columns + column
        is_empty = any(low == high for low, high in (bounds(*step) for step in steps))
        edges = "▶◀" if picked in holders(tile) else "∅∅" if is_empty else _SHADES[(row + column) % len(_SHADES)] * 2
        role = "faint" if is_empty else f"tile{(3 * row + column) % TILE_COLOURS}"
        return Piece(edges[0] + names[tile].center(width - 2) + edges[1], role, Device(holders(tile)[0]))

    def line(number: int) -> Line:
        if headings and not number:
            return [Piece(" " * margin + " ".join(heading.center(width) for heading in headings), "faint")]
        row = number - bool(headings)
        cells = (piece for column in range(columns) for piece in (cell(row, column), Piece(" ")))
        return [Piece("  ".join(map(label, cut, rows[row])).ljust(margin), "faint"), *cells]

    return Lazy(len(rows) + bool(headings), line)
