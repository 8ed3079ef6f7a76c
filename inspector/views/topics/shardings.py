"""Shardings: all of a module's, one instruction's tiles, or all that one device holds."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import pairwise
from math import prod
from pathlib import PurePath

from inspector.analysis.memory.donation import argument_name
from inspector.analysis.outline.parts import Part
from inspector.base.errors import HloError
from inspector.base.formatting import braced, format_bytes, id_ranges, listed, plural
from inspector.index.devices.annotations import partitioned_reason, sharding_of
from inspector.index.devices.sharded_arrays import ArraySharding, array_shardings, axes_by_dimension, partition_spec
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction, Site
from inspector.ir.ranges import box_text
from inspector.ir.sharding import Placement, Sharding, Tile
from inspector.session.document import Document
from inspector.views.figures import ArrayTiles, TileAxis, TileGrid, TileGrids, WholeArray
from inspector.views.report import Hint, JsonObject, Report
from inspector.views.table import BYTES, COUNT, Cell, Column, Device, Row, Table, lazily
from inspector.views.topics.narrowing import narrowed

_MAX_GRIDS = 8  # for the arrays of one tuple
_ARRAY_COLUMNS = (
    Column("array"),
    Column("whole"),
    Column("per device", optional=1),
    Column("bytes", BYTES),
    Column("spec"),
    Column("sharding"),
)
_TILE_COLUMNS = (Column("holds"), Column("shape"), Column("bytes", BYTES), Column(""))


def tiles_of(array: ArraySharding, mesh: Mesh | None) -> TileGrid | WholeArray | str:
    """Where the array's tiles are, or why it has none."""
    sharding = array.sharding
    if sharding.placement is Placement.MAXIMAL:
        device = sharding.unique_device()
        return WholeArray(range(device, device + 1))
    if sharding.is_tile_maximal:
        return WholeArray(range(array.devices))
    if sharding.placement is Placement.TILED:
        if len(sharding.counts) != array.shape.rank:
            return "The sharding does not have the array's rank, so it gives no tiles."
        return _grid(array, mesh)
    if sharding.is_manual:
        return "Each device has a value of its own here, so there are no tiles."
    return "The sharding is left to the compiler."


def _grid(array: ArraySharding, mesh: Mesh | None) -> TileGrid:
    """The last sharded dimension runs across, unless it is the only one and others follow it."""
    counts = array.sharding.counts
    mesh_axes = axes_by_dimension(array.sharding, mesh)
    tile_dims = array.sharding.tile_dims(array.shape)

    def axis(dim: int) -> TileAxis:
        names = list(map(str, mesh_axes[dim])) if mesh_axes else []
        edges = [min(step * tile_dims[dim], array.shape.dims[dim]) for step in range(counts[dim] + 1)]
        return TileAxis(dimension=dim, mesh_axes=names, ranges=list(pairwise(edges)))

    sharded = [dim for dim, count in enumerate(counts) if count > 1]
    across = None
    if len(sharded) > 1 or sharded == [array.shape.rank - 1]:
        across = axis(sharded.pop())
    ids = array.sharding.order.ids()
    copies = len(ids) // prod(counts)
    holders = [ids[tile * copies : (tile + 1) * copies] for tile in range(prod(counts))]
    return TileGrid(down=[axis(dim) for dim in sharded], across=across, holders=holders)


def _shapes_line(document: Document) -> str:
    if document.load_options.shapes:
        why = "as you asked"
    else:
        why = f"since {partitioned_reason(document.module) or 'nothing shows that the module has been partitioned'}"
    if document.shapes_are_local:
        return f"Printed shapes are read as one device's, {why}. A whole array is smaller if its last tile was padded."
    return f"Printed shapes are read as whole arrays, {why}."


def _unreadable_lines(instructions: Iterable[Instruction]) -> list[str]:
    written = (inst for inst in instructions if "sharding=" in inst.attributes.cache_key)  # far quicker to tell
    names = [inst.name for inst in written if "sharding" in inst.attributes.unreadable]
    return [f"The sharding of {listed(names, 3)} cannot be read, and is left out."] if names else []


def _name(site: Site, array: ArraySharding) -> str:
    if array.index:
        return array.instruction + braced(array.index)
    if site.instruction.opcode == "parameter":
        return argument_name(site.instruction)
    return array.instruction


def _tile_bytes(array: ArraySharding, tile: Tile) -> int:
    return array.shape.with_dims(tile.dims).bytes


def _tile_cells(array: ArraySharding, tile: Tile) -> list[str | int]:
    size = _tile_bytes(array, tile)
    note = ""
    if size != array.local_shape.bytes:
        note = f"{'uneven' if size else 'empty'}, padded to {format_bytes(array.local_shape.bytes)}"
    return [box_text(tuple(zip(tile.offset, tile.limit))), array.shape.with_dims(tile.dims).plain, size, note]


def _data(document: Document, array: ArraySharding, tiles: Sequence[Tile] | None = None) -> JsonObject:
    data: JsonObject = {
        "computation": array.computation,
        "instruction": array.instruction,
        "index": array.index,
        "sharding": str(array.sharding),
        "partition_spec": partition_spec(array.sharding, document.mesh, array.open_dims),
        "global_shape": array.shape.plain,
        "local_shape": array.local_shape.plain,
    }
    if tiles is not None:
        data["tiles"] = [tile._asdict() | {"bytes": _tile_bytes(array, tile)} for tile in tiles]
    return data


def _common_data(document: Document) -> JsonObject:
    mesh = document.mesh and {axis.name: axis.size for axis in document.mesh.axes}
    return {"shapes": "local" if document.shapes_are_local else "global", "devices": document.devices, "mesh": mesh}


def _require_device(document: Document, device: int) -> None:
    if not 0 <= device < document.devices:
        raise HloError(f"there is no device {device}: the module has {plural(document.devices, 'device')}")


def _leading_into(document: Document, earliest: Document, table: Table) -> Table:
    """Returns the first stage's table with only its arguments as links, which lead to the document's own."""
    own, earlier = document.module.entry, earliest.module.entry
    pairs = zip(earlier.parameters, own.parameters) if len(earlier.parameters) == len(own.parameters) else ()
    sites: dict[object, Site] = {Site(earlier, before): Site(own, after) for before, after in pairs}
    return table._replace(rows=lazily(table.rows, lambda row: row._replace(target=sites.get(row.target))))


def _from_earliest(document: Document, report_of: Callable[[Document], Report]) -> Report | None:
    """Some compilers drop every sharding, and then the stage that they were given has the answer."""
    if document.sharded_arrays or not (earliest := document.earliest) or not earliest.sharded_arrays:
        return None
    report = report_of(earliest)
    path = earliest.module.source.path
    caveat = f"This stage has lost its shardings, so these are from {PurePath(path).name}."
    return report._replace(
        lines=[caveat, *report.lines],
        tables=[_leading_into(document, earliest, table) for table in report.tables],
        data=lambda: (
            report.data() | {"read_from": path, "caveats": [caveat, *_unreadable_lines(earliest.index.parent)]}
        ),
    )


def shardings_report(document: Document) -> Report:
    if earlier := _from_earliest(document, shardings_report):
        return earlier

    @cache
    def spec(sharding: Sharding, names: object, open_dims: tuple[int, ...]) -> str:
        return partition_spec(sharding, document.mesh, open_dims) or ""

    def row(pair: tuple[Site, ArraySharding]) -> Row:
        site, array = pair
        sizes: list[Cell] = [array.shape.plain, array.local_shape.plain, array.local_shape.bytes]
        return Row(
            [
                _name(site, array),
                *sizes,
                spec(array.sharding, array.sharding.named, array.open_dims),
                str(array.sharding),
            ],
            site,
        )

    arrays = document.sharded_arrays
    opening = f"{plural(len(arrays), 'sharded array')} on {plural(document.devices, 'device')}"
    if document.mesh:
        opening += f", mesh {document.mesh}"
    unreadable = _unreadable_lines(document.index.parent)
    return Report(
        lines=[opening, _shapes_line(document), *unreadable] if arrays else unreadable,
        tables=[
            Table(_ARRAY_COLUMNS, lazily(arrays, row), empty="" if unreadable else "No instruction has a sharding.")
        ],
        data=lambda: (
            _common_data(document)
            | {"shardings": [_data(document, array) for _, array in arrays], "caveats": unreadable}
        ),
    )


def _tile_of(array: ArraySharding, device: int) -> Tile | None:
    try:
        return array.sharding.tile(array.shape, device)
    except HloError:
        return None


def device_report(document: Document, device: int) -> Report:
    if earlier := _from_earliest(document, partial(device_report, device=device)):
        return earlier
    _require_device(document, device)
    held = [(site, array, tile) for site, array in document.sharded_arrays if (tile := _tile_of(array, device))]
    size = sum(
        _tile_bytes(array, tile)
        for site, array, tile in held
        if site.instruction.opcode == "parameter" and site.computation is document.module.entry
    )

    def row(entry: tuple[Site, ArraySharding, Tile]) -> Row:
        site, array, tile = entry
        return Row([_name(site, array), array.shape.plain, *_tile_cells(array, tile)], site)

    return Report(
        lines=[
            f"Device {device} holds a part of {plural(len(held), 'sharded array')};"
            f" the entry's parameters take {format_bytes(size)} of it",
            _shapes_line(document),
        ],
        tables=[Table([Column("array"), Column("whole"), *_TILE_COLUMNS], lazily(held, row))],
        data=lambda: (
            _common_data(document) | {"shardings": [_data(document, array, [tile]) for _, array, tile in held]}
        ),
    )


def _tiles_table(array: ArraySharding, tiles: list[Tile], device: int | None) -> Table:
    copies: dict[object, list[int]] = {}
    if array.sharding.subgroups:
        for tile in tiles:
            copies.setdefault(tile[1:], []).append(tile.device)

    def row(tile: Tile) -> Row:
        *cells, note = _tile_cells(array, tile)
        shared = f"also on {id_ranges(set(copies[tile[1:]]) - {tile.device})}" if copies and 0 not in tile.dims else ""
        return Row([tile.device, *cells, "; ".join(filter(None, (str(note), shared)))], Device(tile.device))

    title = f"Element {braced(array.index)}" if array.index else ""
    return Table([Column("device", COUNT), *_TILE_COLUMNS], lazily(_held_by(device, tiles), row), title=title)


def _held_by(device: int | None, tiles: list[Tile]) -> list[Tile]:
    return [tile for tile in tiles if device in (None, tile.device)]


def _array_tiles(document: Document, site: Site, array: ArraySharding, is_inferred: bool) -> ArrayTiles:
    name = _name(site, array)
    if is_inferred:
        name += " (inferred)"
    facts = [
        f"{array.shape.plain} whole",
        f"{array.local_shape.plain} per device",
        format_bytes(array.local_shape.bytes),
    ]
    if spec := partition_spec(array.sharding, document.mesh, array.open_dims):
        facts.append(spec)
    return ArrayTiles(name=name, site=site, facts=[*facts, str(array.sharding)], tiles=tiles_of(array, document.mesh))


def _earliest_parameter(document: Document, site: Site) -> Site | None:
    """The same argument of the program in the stage that the compiler was given."""
    entry = document.module.entry
    if site.computation is not entry or site.instruction.opcode != "parameter" or document.sharded_arrays:
        return None
    earlier = document.earliest.module.entry if document.earliest else None
    if earlier is None or len(earlier.parameters) != len(entry.parameters):
        return None
    return Site(earlier, earlier.parameters[entry.parameters.index(site.instruction)])


def tiles_report(document: Document, site: Site, device: int | None = None, inferred: Sharding | None = None) -> Report:
    sharding = sharding_of(document.module, site.instruction) or inferred
    if device is not None:
        _require_device(document, device)
    arrays = array_shardings(site, sharding, document.shapes_are_local, document.devices) if sharding else []

    def data() -> JsonObject:
        shardings = [_data(document, array, _held_by(device, array.tiles())) for array in arrays]
        return _common_data(document) | {"shardings": shardings}

    if not arrays and (earlier := _earliest_parameter(document, site)):
        if report := _from_earliest(document, partial(tiles_report, site=earlier, device=device)):
            return report
    if not arrays:
        return Report(
            _unreadable_lines([site.instruction]) or [f"{site.instruction.name} has no sharded array."], data=data
        )
    shown = arrays[:_MAX_GRIDS]
    notes = []
    hints = []
    if len(shown) < len(arrays):
        notes.append(f"… and {len(arrays) - len(shown):,} more arrays")
        hints.append(Hint.MORE_TILES)
    figure = TileGrids(
        arrays=[_array_tiles(document, site, array, is_inferred=sharding is inferred) for array in shown],
        selected_device=device,
        notes=[*notes, _shapes_line(document)],
    )
    tables = [_tiles_table(array, array.tiles(), device) for array in shown]
    return Report(figure=figure, tables=tables, hints=hints, data=data)


def sharding_view(document: Document, site: Site, device: int | None, part: Part | None = None) -> Report:
    """For a panel: the instruction's tiles, if it has any, above all the arrays or all that one device holds."""
    inferred = None
    if not sharding_of(document.module, site.instruction):
        inferred = document.inferred_sharding(site.instruction)
    if device is not None and device >= document.devices:
        device = None
    own = tiles_report(document, site, device, inferred)
    others = shardings_report(document) if device is None else device_report(document, device)
    if document.sharded_arrays:
        others = narrowed(others, part)
    elif others.lines and part:  # the rows are another stage's, whose instructions are in no part of this one
        others = others._replace(lines=[f"Whole module: {others.lines[0]}"])
    listing = others.tables[0]._replace(title=others.lines[0] if others.lines else "")
    if others.lines and not listing.rows:
        listing = listing._replace(empty="No array.")
    return Report(lines=own.lines if others.lines else [], figure=own.figure, tables=[*own.tables, listing])
