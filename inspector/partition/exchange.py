"""Where the tiles of a value are, and the one routine that brings any box of it to any device."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from inspector.analysis.devices.participants import PAIRS_KEY
from inspector.analysis.sharding.inlined_graph import Step
from inspector.ir.element_types import PRED, U32
from inspector.ir.formatting import braced
from inspector.ir.shape import TOKEN, ArrayShape, Shape, TupleShape
from inspector.partition.boxes import Box, box_text, common, contains, is_empty, sizes
from inspector.partition.text_builder import ComputationBuilder, Local

KIND_KEY = "hlo_inspect_transfer"  # a frontend attribute of each send and recv


class Purpose(StrEnum):
    HALO = "halo"
    RESHARD = "reshard"
    PARTIAL_SUM = "partial sum"
    GATHER = "gather"  # for an operator with no rule


class Transfer(NamedTuple):
    channel: int
    source: int
    target: int
    bytes: int
    purpose: Purpose
    box: str
    origin: Step  # that computed the data
    consumer: Step


class TilePlacement:
    """A value on the devices: a grid of boxes, each held by one or more of them."""

    def __init__(self, shape: Shape, origin: Step) -> None:
        self.shape, self.origin = shape, origin
        self.holders: dict[Box, dict[int, Local]] = {}
        self.at_hand: dict[int, list[tuple[Box, Local]]] = {}  # each device's own tile, then what it has fetched
        self._edges: list[list[int]] = []

    def hold(self, device: int, box: Box, local: Local) -> None:
        self.holders.setdefault(box, {})[device] = local
        self.at_hand.setdefault(device, []).append((box, local))

    def tiles_across(self, box: Box) -> list[list[tuple[int, int]]]:
        """For each dimension, the tiles' intervals that `box` reaches into."""
        self._edges = self._edges or [
            sorted({edge for tile in self.holders for edge in tile[axis]}) for axis in range(len(box))
        ]
        spans = (
            edges[bisect_right(edges, low) - 1 : bisect_left(edges, high) + 1]
            for edges, (low, high) in zip(self._edges, box)
        )
        return [list(zip(span, span[1:])) for span in spans]


def assemble(program: ComputationBuilder, spread: TilePlacement, box: Box, piece: Callable[[Box, Box], Local]) -> Local:
    """`piece` is given a tile and the part of it that is wanted."""
    across = spread.tiles_across(box)
    parts: Sequence[Local] = [piece(tile, tuple(map(common, tile, box))) for tile in product(*across)]
    for axis, intervals in reversed(list(enumerate(across))):
        count = len(intervals)
        parts = [program.joined(parts[start : start + count], axis) for start in range(0, len(parts), count)]
    return parts[0]


class Exchange:
    """Each device does its transfers in the order of their ids, so the lowest unfinished one can always go."""

    def __init__(self, programs: Sequence[ComputationBuilder], first_channel: int) -> None:
        self.programs = programs
        self.transfers: list[Transfer] = []
        self._first_channel = first_channel

    def fetch(self, spread: TilePlacement, box: Box, device: int, consumer: Step, purpose: Purpose) -> Local:
        program, shape = self.programs[device], spread.shape
        if isinstance(shape, ArrayShape) and is_empty(box):
            return program.filled(shape.with_dims(max(0, size) for size in sizes(box)))

        def at_hand(wanted: Box) -> Iterator[Local]:
            return (
                program.part(local, held, wanted)
                for held, local in spread.at_hand.get(device, ())
                if contains(held, wanted)
            )

        def piece(tile: Box, wanted: Box) -> Local:
            if local := next(at_hand(wanted), None):
                return local
            source = min(spread.holders[tile])
            data = self.programs[source].part(spread.holders[tile][source], tile, wanted)
            size = data.shape.bytes if isinstance(data.shape, ArrayShape) else 1
            channel = self._first_channel + len(self.transfers)
            return self._move(
                data, Transfer(channel, source, device, size, purpose, box_text(wanted), spread.origin, consumer)
            )

        known = next((local for held, local in spread.at_hand.get(device, ()) if held == box), None) or next(
            at_hand(box), None
        )
        local = known or assemble(program, spread, box, piece)
        if all(held != box for held, _ in spread.at_hand.setdefault(device, [])):
            spread.at_hand[device].append((box, local))
        return local

    def _move(self, data: Local, transfer: Transfer) -> Local:
        self.transfers.append(transfer)
        sender, receiver = self.programs[transfer.source], self.programs[transfer.target]
        is_token, token = data.shape is TOKEN, sender.chain or sender.token()
        if is_token:  # a token cannot be sent, but a message that waits for it can
            token, data = sender.token(token, data), sender.scalar(PRED, 1)
        channel = f", channel_id={transfer.channel}"
        pairs = braced([braced([transfer.source, transfer.target])])
        route = f'{channel}, frontend_attributes={{{PAIRS_KEY}={pairs},{KIND_KEY}="{transfer.purpose}"}}'
        handle = TupleShape((data.shape, ArrayShape(U32), TOKEN))
        sent = sender.add("send", handle, "send", [data, token], route)
        sender.chain = sender.add("send-done", TOKEN, "send-done", [sent], channel)
        asked = receiver.add("recv", handle, "recv", [receiver.chain or receiver.token()], route)
        arrived = receiver.add("recv-done", TupleShape((data.shape, TOKEN)), "recv-done", [asked], channel)
        receiver.chain = receiver.element(arrived, 1, "token")
        return receiver.chain if is_token else receiver.element(arrived, 0, transfer.purpose.replace(" ", "-"))
