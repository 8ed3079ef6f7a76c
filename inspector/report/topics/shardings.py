"""Shardings: all of a module's, one instruction's tiles, or all that one device holds."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from inspector.analysis.memory.donation import argument_name
from inspector.analysis.sharding.annotations import (
    ArraySharding,
    array_shardings,
    partition_spec,
    sharding_of,
    why_local,
)
from inspector.ir.errors import HloError
from inspector.ir.formatting import braced, format_bytes, id_ranges, plural
from inspector.ir.module import Site
from inspector.ir.sharding import Placement, Sharding, Tile
from inspector.partition.boxes import box_text
from inspector.report.render.model import Bytes, Cell, Device, Line, Piece, Report, Row, Table, lazily
from inspector.report.topics.tile_grid import tile_grid
from inspector.session.document import Document

_MAX_GRIDS = 8  # for the arrays of one tuple


def _reading_line(document: Document) -> str:
    if document.load_options.shapes:
        why = "as --shapes says"
    else:
        why = f"since {why_local(document.module) or 'nothing shows that the module has been partitioned'}"
    if document.shapes_are_local:
        return f"Printed shapes are read as one device's, {why}. A whole array is smaller if its last tile was padded."
    return f"Printed shapes are read as whole arrays, {why}."


def _name(site: Site, array: ArraySharding) -> str:
    return (
        argument_name(site.instruction)
        if site.instruction.opcode == "parameter" and not array.index
        else array.instruction + (braced(array.index) if array.index else "")
    )


def _tile_bytes(array: ArraySharding, tile: Tile) -> Bytes:
    return Bytes(array.shape.with_dims(tile.dims).bytes)


def _tile_cells(array: ArraySharding, tile: Tile) -> list[str | int]:
    size, allocated = _tile_bytes(array, tile), array.local_shape.bytes
    note = "" if size == allocated else f"{'uneven' if size else 'empty'}, padded to {format_bytes(allocated)}"
    return [box_text(tuple(zip(tile.offset, tile.limit))), array.shape.with_dims(tile.dims).plain, size, note]


def _data(document: Document, array: ArraySharding, tiles: Sequence[Tile] | None = None) -> dict[str, Any]:
    data = {
        "computation": array.computation,
        "instruction": array.instruction,
        "index": array.index,
        "sharding": str(array.sharding),
        "partition_spec": partition_spec(array.sharding, document.mesh),
        "global_shape": array.shape.plain,
        "local_shape": array.local_shape.plain,
    }
    return (
        data
        if tiles is None
        else data | {"tiles": [tile._asdict() | {"bytes": _tile_bytes(array, tile)} for tile in tiles]}
    )


def _common_data(document: Document) -> dict[str, Any]:
    mesh = document.mesh and {axis.name: axis.size for axis in document.mesh.axes}
    return {"shapes": "local" if document.shapes_are_local else "global", "devices": document.devices, "mesh": mesh}


def _require_device(document: Document, device: int) -> None:
    if not 0 <= device < document.devices:
        raise HloError(f"there is no device {device}: the module has {plural(document.devices, 'device')}")


def shardings_report(document: Document) -> Report:
    @cache
    def spec(sharding: Sharding, names: object) -> str:
        return partition_spec(sharding, document.mesh) or ""

    def row(pair: tuple[Site, ArraySharding]) -> Row:
        site, array = pair
        sizes: list[Cell] = [array.shape.plain, array.local_shape.plain, Bytes(array.local_shape.bytes)]
        return Row([_name(site, array), *sizes, spec(array.sharding, array.sharding.named), str(array.sharding)], site)

    arrays = document.sharded_arrays
    opening = f"{plural(len(arrays), 'sharded array')} on {plural(document.devices, 'device')}" + (
        f", mesh {document.mesh}" if document.mesh else ""
    )
    columns = ["array", "whole", "per device", ">bytes", "spec", "sharding"]
    return Report(
        [opening, _reading_line(document)] if arrays else [],
        [Table("", columns, lazily(arrays, row), "No instruction has a sharding.")],
        lambda: _common_data(document) | {"shardings": [_data(document, array) for _, array in arrays]},
    )


def _tile_of(array: ArraySharding, device: int) -> Tile | None:
    try:
        return array.sharding.tile(array.shape, device)
    except HloError:
        return None


def device_report(document: Document, device: int) -> Report:
    _require_device(document, device)
    held = [(site, array, tile) for site, array in document.sharded_arrays if (tile := _tile_of(array, device))]
    size = sum(
        _tile_bytes(array, tile)
        for site, array, tile in held
        if site.instruction.opcode == "parameter" and site.computation is document.module.entry
    )
    rows = lazily(
        held, lambda one: Row([_name(one[0], one[1]), one[1].shape.plain, *_tile_cells(one[1], one[2])], one[0])
    )
    return Report(
        [
            f"Device {device} holds a part of {plural(len(held), 'sharded array')};"
            f" the entry's parameters take {format_bytes(size)} of it",
            _reading_line(document),
        ],
        [Table("", ["array", "whole", "holds", "shape", ">bytes", ""], rows)],
        lambda: _common_data(document) | {"shardings": [_data(document, array, [tile]) for _, array, tile in held]},
    )


def _tiles_table(array: ArraySharding, tiles: list[Tile], device: int | None) -> Table:
    copies: dict[object, list[int]] = {}
    for tile in tiles if array.sharding.subgroups else ():
        copies.setdefault(tile[1:], []).append(tile.device)

    def row(tile: Tile) -> Row:
        *cells, note = _tile_cells(array, tile)
        shared = f"also on {id_ranges(set(copies[tile[1:]]) - {tile.device})}" if copies and 0 not in tile.dims else ""
        return Row([tile.device, *cells, "; ".join(filter(None, (str(note), shared)))], Device(tile.device))

    title = f"Element {braced(array.index)}" if array.index else ""
    return Table(
        title,
        [">device", "holds", "shape", ">bytes", ""],
        lazily([t for t in tiles if device in (None, t.device)], row),
    )


def _why_no_tiles(array: ArraySharding) -> str:
    if array.sharding.placement is Placement.TILED:
        return "The sharding does not have the array's rank, so it gives no tiles."
    return (
        "Each device has a value of its own here, so there are no tiles."
        if array.sharding.is_manual
        else "The sharding is left to the compiler."
    )


def tiles_report(document: Document, site: Site, device: int | None = None, inferred: Sharding | None = None) -> Report:
    sharding = sharding_of(document.module, site.instruction) or inferred
    if device is not None:
        _require_device(document, device)
    arrays = array_shardings(site, sharding, document.shapes_are_local, document.devices) if sharding else []
    tiles = lazily(arrays, ArraySharding.tiles)
    figure: list[Line] = []
    for array in arrays[:_MAX_GRIDS]:
        facts = [
            f"{array.shape.plain} whole",
            f"{array.local_shape.plain} per device",
            format_bytes(array.local_shape.bytes),
            partition_spec(array.sharding, document.mesh),
        ]
        told = f"  {' · '.join(filter(None, facts))} · {array.sharding}"
        figure += [
            [Piece(_name(site, array) + " (inferred)" * (sharding is inferred), "strong", site), Piece(told)],
            *(tile_grid(array, document.mesh, device) or [[Piece(_why_no_tiles(array))]]),
        ]
    figure += [[Piece(f"… and {len(arrays) - _MAX_GRIDS:,} more arrays, whose tiles --format json lists", "faint")]] * (
        len(arrays) > _MAX_GRIDS
    )
    figure += [[Piece(_reading_line(document), "faint")]] if arrays else []
    return Report(
        [] if arrays else [f"{site.instruction.name} has no sharded array."],
        [_tiles_table(array, its, device) for array, its in zip(arrays[:_MAX_GRIDS], tiles)],
        lambda: (
            _common_data(document)
            | {
                "shardings": [
                    _data(document, a, [t for t in its if device in (None, t.device)]) for a, its in zip(arrays, tiles)
                ]
            }
        ),
        figure,
    )


def sharding_view(document: Document, site: Site, device: int | None) -> Report:
    """For a panel: the instruction's tiles, if it has any, above all the arrays or all that one device holds."""
    inferred = (
        None if sharding_of(document.module, site.instruction) else document.inferred_shardings.get(site.instruction)
    )
    device = device if device is not None and device < document.devices else None
    own, others = (
        tiles_report(document, site, device, inferred),
        shardings_report(document) if device is None else device_report(document, device),
    )
    listing = others.tables[0]._replace(title=others.lines[0] if others.lines else "")
    return Report(own.lines if others.lines else [], [*own.tables, listing], figure=own.figure)
