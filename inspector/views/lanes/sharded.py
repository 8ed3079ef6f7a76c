"""The lanes of a module with shardings, with the transfers that the partitioner wrote for it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from inspector.base.formatting import format_bytes, listed
from inspector.index.devices.participants import placed_on
from inspector.index.module_index import ModuleIndex
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.ranges import sizes
from inspector.ir.shape import ArrayShape
from inspector.partition.exchange import Purpose, Transfer, bytes_moved, tiles_of
from inspector.partition.partitioner import Partitioned
from inspector.program.ops import Op, Region
from inspector.program.sources import short_source_of
from inspector.views.graph.cards import Tone
from inspector.views.lanes.cells import At, Cell, Group, Lane, Lanes, Link, LinkKind
from inspector.views.lanes.folding import (
    PLUMBING,
    Importance,
    Item,
    Row,
    choose_lanes,
    devices_text,
    fold,
    folding_notes,
    heading_cell,
    loop_heading,
    matmul_in,
    rows_allowed,
    stretch_cell,
    times_text,
)


class _Side(Enum):
    SEND = auto()
    RECEIVE = auto()
    BOTH = auto()  # within groups whose members all send to one another


class _Exchange(NamedTuple):
    transfers: list[Transfer]
    side: _Side


_Item: TypeAlias = Item[Op | _Exchange]


def _peers(transfers: Sequence[Transfer]) -> dict[int, set[int]]:
    """Each sender is mapped to itself and all that it sends to."""
    peers: dict[int, set[int]] = {}
    for transfer in transfers:
        peers.setdefault(transfer.source, {transfer.source}).add(transfer.target)
    return peers


def _is_within_groups(transfers: Sequence[Transfer]) -> bool:
    """Whether arrows would be a tangle that a line for each group says better."""
    peers = _peers(transfers)
    is_closed = all(peers.get(peer) == group for group in peers.values() for peer in group)
    is_halo = any(transfer.purpose is Purpose.HALO for transfer in transfers)
    return is_closed and len(peers) > 2 and not is_halo


def _items(index: ModuleIndex, result: Partitioned) -> list[_Item]:
    exchanges: defaultdict[Op, list[Transfer]] = defaultdict(list)
    for transfer in result.transfers:
        exchanges[transfer.consumer].append(transfer)
    items: list[_Item] = []

    def add_exchange(op: Op, regions: tuple[int, ...]) -> None:
        transfers = exchanges[op]
        for side in [_Side.BOTH] if _is_within_groups(transfers) else [_Side.SEND, _Side.RECEIVE]:
            item: _Item = Item(
                subject=_Exchange(transfers, side),
                inst=op.inst,
                regions=regions,
                importance=Importance.TRAFFIC,
                weight=bytes_moved(transfers),
                exchange=id(transfers),
            )
            items.append(item)

    def add_regions(op: Op, regions: tuple[int, ...]) -> None:
        parts = [(f"branch {number}", [region]) for number, region in enumerate(op.regions)]
        if op.kind == "while":
            parts = [(loop_heading(index, op.inst), list(op.regions))]
        for heading, members in parts:
            inside = (*regions, len(items))
            items.append(Item(op, op.inst, inside, heading=heading))
            for region in members:
                add_ops(region, inside)

    def add_ops(region: Region, regions: tuple[int, ...]) -> None:
        for op in region.ops:
            if op in exchanges:
                add_exchange(op, regions)
            if op.regions and op not in result.partitioning.unsplit:
                add_regions(op, regions)
            elif op.is_written and op.kind not in PLUMBING and op.kind not in COLLECTIVE_KIND:
                importance = Importance.MATMUL if matmul_in(index, op.inst) else Importance.LOCAL
                items.append(Item(op, op.inst, regions, importance=importance))

    add_ops(result.partitioning.local.entry, ())
    return items


def _tile_shapes(op: Op, device: int) -> list[str]:
    """The list is empty if the device has no part in the operation."""
    tiles = ((value.shape, tiles_of(value).get(device)) for value in op.results)
    return [
        (shape.with_dims(sizes(ranges)) if isinstance(shape, ArrayShape) else shape).plain
        for shape, ranges in tiles
        if ranges is not None
    ]


def _own_transfers(exchange: _Exchange, device: int) -> list[Transfer]:
    if exchange.side is _Side.RECEIVE:
        return [transfer for transfer in exchange.transfers if transfer.target == device]
    return [transfer for transfer in exchange.transfers if transfer.source == device]


def _takes_part(item: _Item, device: int) -> bool:
    if isinstance(item.subject, _Exchange):
        return bool(_own_transfers(item.subject, device))
    return bool(item.heading or _tile_shapes(item.subject, device))


def _exchange_cell(exchange: _Exchange, device: int) -> Cell:
    own = _own_transfers(exchange, device)
    consumer = own[0].consumer.site.instruction
    what = COLLECTIVE_KIND.get(consumer.opcode) or " and ".join(sorted({transfer.purpose for transfer in own}))
    amount = format_bytes(sum(transfer.bytes for transfer in own)) + times_text(own[0].executions)
    if exchange.side is _Side.RECEIVE:
        sources = devices_text({transfer.source for transfer in own})
        if consumer.opcode not in COLLECTIVE_KIND:
            what += f" for {consumer.name}"
        return Cell("recv", [what, f"{amount} from {sources}"], Tone.TRAFFIC)
    arrays = listed(list(dict.fromkeys(transfer.origin.site.instruction.name for transfer in own)), 2)
    sent = f"{amount} to {devices_text({transfer.target for transfer in own})}"
    if exchange.side is _Side.BOTH:
        return Cell(what, [f"of {arrays}", sent], Tone.TRAFFIC)
    index_ranges = own[0].box if len(own) == 1 and consumer.opcode not in COLLECTIVE_KIND else ""
    return Cell("send", [f"{what} of {arrays}", index_ranges, sent], Tone.TRAFFIC)


def _cell(index: ModuleIndex, row: Row[Op | _Exchange], device: int) -> Cell | None:
    own = [item for item in row.items if _takes_part(item, device)]
    if not own:
        return None
    if row.is_folded:
        return stretch_cell(index, own)
    item = own[0]
    if isinstance(item.subject, _Exchange):
        return _exchange_cell(item.subject, device)
    if item.heading:
        return heading_cell(item)
    inst = item.inst
    what = f"{inst.opcode} {listed(_tile_shapes(item.subject, device), 2)}"
    tone = Tone.COMPUTE if matmul_in(index, inst) else Tone.PLAIN
    return Cell(inst.name, [what, short_source_of(index, inst)], tone)


def _links(transfers: Sequence[Transfer], row: int, lanes: dict[int, Lane]) -> Iterator[Link]:
    sent = Counter[tuple[int, int, LinkKind]]()
    for transfer in transfers:
        if transfer.source in lanes and transfer.target in lanes:
            kind = LinkKind.HALO if transfer.purpose is Purpose.HALO else LinkKind.DATA
            sent[transfer.source, transfer.target, kind] += transfer.bytes
    for (source, target, kind), size in sent.items():
        yield Link(source=At(row, source), target=At(row + 1, target), kind=kind, bytes=size)


def _groups(transfers: Sequence[Transfer], row: int, lanes: dict[int, Lane]) -> Iterator[Group]:
    peers = _peers(transfers)
    for members in sorted({tuple(sorted(peers[device] & lanes.keys())) for device in lanes if device in peers}):
        yield Group(row, members, sum(transfer.bytes for transfer in transfers if transfer.source == members[0]))


def _lanes(result: Partitioned, items: Sequence[_Item], focus: int | None) -> tuple[dict[int, Lane], list[str]]:
    amounts = [Counter[Hashable]() for _ in range(result.devices)]
    sent_to: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for transfer in result.transfers:
        amounts[transfer.source]["sends", id(transfer.consumer)] += transfer.bytes
        amounts[transfer.target]["receives", id(transfer.consumer)] += transfer.bytes
        sent_to[transfer.source][transfer.target] += transfer.bytes
    for item in items:
        if (device := placed_on(item.inst)) is not None and device < result.devices:
            amounts[device]["runs", item.inst] += 1
    peers = {device: [peer for peer, _ in sent.most_common()] for device, sent in sent_to.items()}
    return choose_lanes([frozenset(role.items()) for role in amounts], peers, [] if focus is None else [focus])


def sharded_lanes(index: ModuleIndex, result: Partitioned, focus: int | None, max_nodes: int) -> Lanes:
    items = _items(index, result)
    lanes, notes = _lanes(result, items, focus)
    rows = fold(items, rows_allowed(max_nodes, len(lanes)))
    picture = Lanes(lanes=lanes, cells={}, links=[], groups=[], notes=notes + folding_notes(rows))
    for number, row in enumerate(rows):
        for device in lanes:
            if cell := _cell(index, row, device):
                picture.cells[At(number, device)] = cell._replace(
                    regions=row.regions, site=index.site(row.items[0].inst)
                )
        subject = row.items[0].subject
        if isinstance(subject, _Exchange) and not row.is_folded:
            if subject.side is _Side.BOTH:
                picture.groups.extend(_groups(subject.transfers, number, lanes))
            elif subject.side is _Side.SEND:
                picture.links.extend(_links(subject.transfers, number, lanes))
    return picture
