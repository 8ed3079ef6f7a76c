"""Channel ids, and who is on each."""

from collections.abc import Sequence
from typing import Any

from inspector.analysis.communication.channels import Channel, channels_of
from inspector.ir.formatting import braced, listed, plural
from inspector.ir.module import Site
from inspector.report.render.model import Cell, Report, Row, Table, lazily, site_data
from inspector.session.document import Document


def devices_text(pairs: Sequence[tuple[int, ...]] | None, groups: Sequence[tuple[int, ...]]) -> str:
    if pairs:
        return " ".join(f"{source}→{target}" for source, target in pairs[:8]) + f" … {len(pairs):,} pairs" * (
            len(pairs) > 8
        )
    shown = [braced(group if len(group) <= 8 else [*group[:3], "…", group[-1]]) for group in groups[:4]]
    return " ".join(shown) + f" … {len(groups):,} groups" * (len(groups) > 4)


def _members(channel: Channel) -> str:
    names = {
        opcode: [s.instruction.name for s in channel.instructions if s.instruction.opcode == opcode]
        for opcode in ("send", "recv")
    }
    if channel.kind != "send/recv":
        return listed([site.instruction.name for site in channel.instructions], 4)
    return " → ".join(
        listed(found, 3) or ("the host" if channel.is_host_transfer else f"no {opcode}")
        for opcode, found in names.items()
    )


def _data(channel: Channel) -> dict[str, Any]:
    members = [site_data(site) | {"opcode": site.instruction.opcode} for site in channel.instructions]
    return channel._asdict() | {"instructions": members, "shape": channel.shape and channel.shape.plain}


def channels_report(document: Document) -> Report:
    channels = channels_of(document.index)
    free, clashes = (
        max([0, *(channel.id for channel in channels)]) + 1,
        [channel for channel in channels if channel.clash],
    )
    role = "error" if document.verdict.profile == "strict" else "note"

    def row(channel: Channel) -> Row:
        ends = "host" if channel.is_host_transfer else devices_text(channel.pairs, channel.groups) or "not given"
        cells: list[Cell] = [
            "✖" * bool(channel.clash),
            channel.id,
            channel.kind,
            channel.shape.plain if channel.shape else None,
            ends,
            _members(channel),
        ]
        return Row(cells, channel.instructions[0], role if channel.clash else "")

    def clash_row(pair: tuple[Channel, Site]) -> Row:
        channel, site = pair
        return Row(
            [channel.id, site.instruction.name, site.instruction.opcode, f"the channel is used for {channel.clash}"],
            site,
            role,
        )

    clashing = [(channel, site) for channel in clashes for site in channel.instructions]
    return Report(
        [f"{plural(len(channels), 'channel')}, {plural(len(clashes), 'clash', 'clashes')}; the next free id is {free}"],
        [
            Table(
                "",
                ["", ">id", "kind", "shape", "devices", "instructions"],
                lazily(channels, row),
                "No instruction has a channel_id.",
            ),
            Table("Clashes", [">id", "instruction", "opcode", "why"], lazily(clashing, clash_row)),
        ],
        lambda: {"next_channel_id": free, "channels": list(map(_data, channels))},
    )
