"""Channel ids, and who is on each."""

from collections.abc import Sequence

from inspector.analysis.collectives.channels import Channel, channels_of
from inspector.base.formatting import braced, listed, plural
from inspector.ir.module import Site
from inspector.session.document import Document
from inspector.views.report import JsonObject, Report, site_data
from inspector.views.table import COUNT, Cell, Column, Row, Table, lazily

_COLUMNS = (
    Column(""),
    Column("id", COUNT),
    Column("kind"),
    Column("shape", optional=1),
    Column("devices"),
    Column("instructions"),
)
_CLASH_COLUMNS = (Column("id", COUNT), Column("instruction"), Column("opcode"), Column("why"))


def devices_text(pairs: Sequence[tuple[int, ...]] | None, groups: Sequence[tuple[int, ...]]) -> str:
    if pairs:
        words = [f"{source}→{target}" for source, target in pairs[:8]]
        if len(pairs) > 8:
            words.append(f"… {len(pairs):,} pairs")
    else:
        words = [braced(group if len(group) <= 8 else [*group[:3], "…", group[-1]]) for group in groups[:4]]
        if len(groups) > 4:
            words.append(f"… {len(groups):,} groups")
    return " ".join(words)


def _members(channel: Channel) -> str:
    def end(opcode: str) -> str:
        if names := [site.instruction.name for site in channel.instructions if site.instruction.opcode == opcode]:
            return listed(names, 3)
        return "the host" if channel.is_host_transfer else f"no {opcode}"

    if channel.kind == "send/recv":
        return f"{end('send')} → {end('recv')}"
    return listed([site.instruction.name for site in channel.instructions], 4)


def _data(channel: Channel) -> JsonObject:
    members = [site_data(site) | {"opcode": site.instruction.opcode} for site in channel.instructions]
    return channel._asdict() | {"instructions": members, "shape": channel.shape and channel.shape.plain}


def channels_report(document: Document) -> Report:
    channels = channels_of(document.index)
    next_id = max([0, *(channel.id for channel in channels)]) + 1
    clashes = [channel for channel in channels if channel.clash]
    role = "error" if document.verification.profile == "strict" else "note"

    def row(channel: Channel) -> Row:
        ends = "host" if channel.is_host_transfer else devices_text(channel.pairs, channel.groups) or "not given"
        cells: list[Cell] = [
            "✖" if channel.clash else "",
            channel.id,
            channel.kind,
            channel.shape.plain if channel.shape else None,
            ends,
            _members(channel),
        ]
        return Row(cells, channel.instructions[0], role if channel.clash else "")

    def clash_row(pair: tuple[Channel, Site]) -> Row:
        channel, site = pair
        inst = site.instruction
        return Row([channel.id, inst.name, inst.opcode, f"the channel is used for {channel.clash}"], site, role)

    clashing = [(channel, site) for channel in clashes for site in channel.instructions]
    counts = f"{plural(len(channels), 'channel')}, {plural(len(clashes), 'clash', 'clashes')}"
    return Report(
        lines=[f"{counts}; the next free id is {next_id}"],
        tables=[
            Table(_COLUMNS, lazily(channels, row), empty="No instruction has a channel_id."),
            Table(_CLASH_COLUMNS, lazily(clashing, clash_row), title="Clashes"),
        ],
        data=lambda: {"next_channel_id": next_id, "channels": list(map(_data, channels))},
    )
