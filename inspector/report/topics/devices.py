"""Who sends how much to whom, and what each device runs."""

from collections import Counter
from collections.abc import Mapping

from inspector.analysis.communication.collectives import bytes_between
from inspector.analysis.sharding.annotations import shapes_are_local
from inspector.ir.formatting import format_bytes, plural
from inspector.ir.shape import ceil_div
from inspector.partition.exchange import Transfer
from inspector.report.render.model import Bytes, Device, Line, Piece, Report, Row, Table, lazily
from inspector.report.topics.collectives import traffic_line
from inspector.report.topics.partition import fallback_table, moved_line
from inspector.session.document import Document

_SHADES = "·░▒▓█"
_MAX_CELLS = 32  # along a side; past it, a cell sums a block of devices


def is_per_device(document: Document) -> bool:
    """Whether the module does its own communicating, as against having shardings that imply some."""
    return shapes_are_local(document.module) or (bool(document.traffic.collectives) and all(
        array.sharding.is_tile_maximal or array.sharding.is_manual for _, array in document.sharded_arrays
    ))  # fmt: skip


def heat_map(sent: Mapping[tuple[int, int], int], devices: int, picked: int, room: int) -> list[Line]:
    block, cells = ceil_div(devices, _MAX_CELLS), Counter[tuple[int, int]]()
    for (source, target), size in sent.items():
        cells[source // block, target // block] += size
    side, most = range(ceil_div(devices, block)), max(cells.values(), default=0)
    has_figures = 12 * (devices + 1) <= room
    width = 12 if has_figures else max(3, len(str(devices - 1)) + 1)

    def cell(row: int, column: int) -> Piece:
        size = cells[row, column]
        heat = ceil_div(4 * size, most or 1)
        text = (
            f"{_SHADES[heat]} {format_bytes(size) if size else ''}"
            if has_figures
            else _SHADES[heat] * (width - 1 if size else 1)
        )
        return Piece(text.ljust(width), f"heat{heat}" if size else "faint", Device(row * block))

    scale = f"█ is up to {format_bytes(most)}" + f"; a cell sums {block} by {block} devices" * (block > 1)
    heading = [Piece("from \\ to  " + "".join(str(column * block).ljust(width) for column in side), "faint")]
    rows = (
        [
            Piece(f"{'▶' if row == picked // block else ' '}{row * block:>8}  ", "faint", Device(row * block)),
            *(cell(row, c) for c in side),
        ]
        for row in side
    )
    return [heading, *rows, [Piece(scale, "faint")]]


def _of_partitioned(document: Document, picked: int, width: int) -> Report:
    traffic = document.traffic
    sent, devices = bytes_between(traffic.collectives), traffic.mesh.devices.size
    peers = sorted(
        {target for source, target in sent if source == picked}
        | {source for source, target in sent if target == picked}
    )
    rows = lazily(
        peers,
        lambda peer: Row([peer, Bytes(sent.get((picked, peer), 0)), Bytes(sent.get((peer, picked), 0))], Device(peer)),
    )
    opening = f"{plural(devices, 'device')} run this one program: {traffic_line(traffic)}, round a ring of each group"
    table = Table(f"Device {picked}", [">peer", ">sends", ">receives"], rows, "It exchanges nothing with the others.")
    return Report([opening], [table], figure=heat_map(sent, devices, picked, width) if sent else ())


def devices_report(document: Document, picked: int = 0, width: int = 120) -> Report:
    if is_per_device(document):
        return _of_partitioned(document, picked, width)
    if not document.sharded_arrays:
        return Report(["The module has no sharding and no collective, so it runs on one device."], [])
    result, sent = document.partitioned, Counter[tuple[int, int]]()
    picked = min(picked, result.devices - 1)
    for transfer in result.transfers:
        sent[transfer.source, transfer.target] += transfer.bytes

    def row(t: Transfer) -> Row:
        what = f"{t.origin.site.instruction.name}{t.box} for {t.consumer.site.instruction.name}"
        return Row([t.channel, f"{t.source}→{t.target}", Bytes(t.bytes), t.purpose, what], t.consumer.site)

    own = [transfer for transfer in result.transfers if picked in (transfer.source, transfer.target)]
    program = lazily(
        result.programs[picked].split("\n")[1:-1], lambda line: Row([line.strip().partition(", metadata=")[0]])
    )
    return Report(
        [f"Partitioned by its shardings: {moved_line(result)}"],
        [
            fallback_table(result),
            Table(
                f"Transfers of device {picked}", [">channel", "devices", ">bytes", "purpose", "what"], lazily(own, row)
            ),
            Table(f"Program of device {picked}", [""], program),
        ],
        figure=heat_map(sent, result.devices, picked, width) if sent else (),
    )
