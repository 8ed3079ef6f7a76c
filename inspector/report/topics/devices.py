"""Who sends how much to whom, and what each device runs."""

from collections import Counter

from inspector.analysis.communication.collectives import bytes_between
from inspector.analysis.sharding.annotations import shapes_are_local
from inspector.ir.formatting import plural
from inspector.partition.exchange import Transfer
from inspector.partition.forecast.traffic import bytes_moved
from inspector.partition.partitioner import Refusal
from inspector.report.render.columns import BYTES, COUNT, Cell, Column
from inspector.report.render.figures import DeviceMatrix
from inspector.report.render.model import (
    Device,
    Report,
    Row,
    Table,
    lazily,
)
from inspector.report.topics.collectives import traffic_line
from inspector.report.topics.forecast import forecast_report
from inspector.report.topics.partition import fallback_table, moved_line
from inspector.session.document import Document

_PEER_COLUMNS = (Column("peer", COUNT), Column("sends", BYTES), Column("receives", BYTES))
_TRANSFER_COLUMNS = (
    Column("channel", COUNT),
    Column("devices"),
    Column("bytes", BYTES),
    Column("purpose"),
    Column("what"),
)


def is_per_device(document: Document) -> bool:
    """Whether the module does its own communicating, as against having shardings that imply some."""
    if shapes_are_local(document.module):
        return True
    if not document.traffic.collectives:
        return False
    return all(array.sharding.is_tile_maximal or array.sharding.is_manual for _, array in document.sharded_arrays)


def _per_device_report(document: Document, device: int) -> Report:
    traffic = document.traffic
    sent = bytes_between(traffic.collectives)
    devices = traffic.mesh.devices.size
    targets = {target for source, target in sent if source == device}
    sources = {source for source, target in sent if target == device}

    def row(peer: int) -> Row:
        return Row([peer, sent.get((device, peer), 0), sent.get((peer, device), 0)], Device(peer))

    rows = lazily(sorted(targets | sources), row)
    return Report(
        lines=[
            f"{plural(devices, 'device')} run this one program: {traffic_line(traffic)}, around a ring of each group"
        ],
        figure=DeviceMatrix(devices=devices, bytes_sent=sent, selected_device=device) if sent else (),
        tables=[Table(_PEER_COLUMNS, rows, title=f"Device {device}", empty="It exchanges nothing with the others.")],
    )


def _transfer_row(transfer: Transfer) -> Row:
    what = f"{transfer.origin.site.instruction.name}{transfer.box} for {transfer.consumer.site.instruction.name}"
    cells: list[Cell] = [
        transfer.channel,
        f"{transfer.source}→{transfer.target}",
        transfer.bytes,
        transfer.purpose,
        what,
    ]
    return Row(cells, transfer.consumer.site)


def _program_row(line: str) -> Row:
    return Row([line.strip().partition(", metadata=")[0]])


def devices_report(document: Document, device: int = 0, unedited: Document | None = None) -> Report:
    if is_per_device(document):
        return _per_device_report(document, device)
    if not document.sharded_arrays:
        return Report(["The module has no sharding and no collective, so it runs on one device."])
    forecast = forecast_report(document, unedited=unedited)
    try:
        result = document.partitioned
    except Refusal as refusal:
        if not forecast.tables:
            raise
        return forecast._replace(lines=[*forecast.lines, f"The devices' programs are not written: {refusal}"])
    device = min(device, result.devices - 1)
    sent = Counter[tuple[int, int]]()
    for transfer in result.transfers:
        sent[transfer.source, transfer.target] += bytes_moved([transfer])
    transfers = [transfer for transfer in result.transfers if device in (transfer.source, transfer.target)]
    program = result.programs[device].split("\n")[1:-1]
    return Report(
        lines=[*forecast.lines, f"Partitioned by its shardings: {moved_line(result)}"],
        figure=DeviceMatrix(devices=result.devices, bytes_sent=sent, selected_device=device) if sent else (),
        tables=[
            *forecast.tables,
            fallback_table(result),
            Table(_TRANSFER_COLUMNS, lazily(transfers, _transfer_row), title=f"Transfers of device {device}"),
            Table([Column("")], lazily(program, _program_row), title=f"Program of device {device}"),
        ],
    )
