"""Draws a flow on the terminal's grid of cells: blocks in ranks, wires between them, and frames around them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from inspector.base.formatting import format_share, printable
from inspector.render.terminal.flow_layout import Slot, laid_out, length_of
from inspector.render.terminal.table_layout import share_bar
from inspector.views.graph.flow import Block, Flow, Wire
from inspector.views.report import Line, Piece
from inspector.views.table import Spot

UP, DOWN, LEFT, RIGHT = 1, 2, 4, 8
# Each is indexed by the sum of a cell's arms.
LIGHT = " │││─╯╮┤─╰╭├─┴┬┼"
_HEAVY = " ┃┃┃━┛┓┫━┗┏┣━┻┳╋"
DOUBLE = " ║║║═╝╗╣═╚╔╠═╩╦╬"
_FIRST, _ALL_BUT_TEXT = itemgetter(0), attrgetter("role", "owner", "ends")
_KEEP_COLOURS = ("share", "tile", "edge")  # the roles that the cursor leaves as they are
_LEAST_BAR = 0.025  # a thinner one looks like a wire
_BAR_WIDTH = 10  # of a share of 1
_HEAVY_SHARE = 0.5  # of the largest wire's bytes

Point = tuple[int, int]  # a row and a column


class Place(NamedTuple):
    """Where a block, or the title of a frame, is."""

    row: int
    column: int
    width: int
    height: int = 1


class Cell(NamedTuple):
    text: str = " "
    role: str = ""
    owner: str | None = None  # the block or the frame that it names
    ends: frozenset[str] = frozenset()  # of the wires that run through it


class Drawing(NamedTuple):
    rows: Sequence[Sequence[Cell]]
    places: Mapping[str, Place]  # in reading order
    flow: Flow

    @property
    def width(self) -> int:
        return len(self.rows[0]) if self.rows else 0


@dataclass
class _Net:
    """What one source's wires join in the gap between two ranks."""

    above: set[int] = field(default_factory=set)  # columns
    below: set[int] = field(default_factory=set)
    track: int = 0  # the row of the gap that it runs along

    @property
    def span(self) -> range:
        return range(min(self.above | self.below), max(self.above | self.below) + 1)


def _port(slot: Slot, toward: int, taken: set[int]) -> int:
    """The column is the slot's nearest to `toward` that is free, and if possible has no wire beside it."""
    columns = range(slot.left, slot.left + slot.width)
    if toward in columns and toward not in taken:
        return toward
    inset = min(slot.width // 4, 3)
    aim = max(columns[inset], min(toward, columns[-1 - inset]))
    return min(columns, key=lambda at: (at in taken, not taken.isdisjoint((at - 1, at + 1)), abs(at - aim)))


def _assign_tracks(nets: Iterable[_Net]) -> int:
    """Puts each bent net below those that it overlaps, in the order that crosses least, and returns the rows needed."""

    def order(net: _Net) -> tuple[bool, bool, int]:
        start = min(net.above or net.below)
        goes_right = net.span[-1] > start
        return not net.above, not goes_right, -start if goes_right else start

    placed: list[_Net] = []
    for net in sorted((net for net in nets if len(net.span) > 1), key=order):
        overlapped = (one for one in placed if one.span[0] <= net.span.stop and net.span[0] <= one.span.stop)
        net.track = max((one.track + 1 for one in overlapped), default=0)
        placed.append(net)
    return max((net.track + 1 for net in placed), default=0)


def _gaps(route: Sequence[Slot]) -> Iterator[tuple[int, Slot, Slot]]:
    """Yields each step of a route with its gap, which has the number of the rank below."""
    is_upward = route[-1].rank <= route[0].rank
    for start, end in pairwise(route):
        yield end.rank + (is_upward and end.block is None), start, end


class _Canvas:
    def __init__(self, flow: Flow, room: int) -> None:
        self._flow = flow
        self._slots, self._routes, self._sides = laid_out(flow, room)
        self._ranks = range(max((slot.rank + 1 for slot in self._slots), default=0))
        self._entries: dict[tuple[Slot, Slot], int] = {}  # where a route enters its target
        self._nets: dict[int, dict[str, _Net]] = {}  # by gap and source
        self._gap_rows: dict[int, int] = {}
        self._rank_rows: dict[int, int] = {}
        self._frame_rows: dict[str, list[int]] = {}  # of the top and the bottom, inner frames first
        self._upright: set[Point] = set()  # where a wire runs up or down
        self.cells: dict[Point, Cell] = {}
        self.places: dict[str, Place] = {}

    def find_nets(self) -> None:
        steps = [(*step, wire) for wire, route in self._routes.items() for step in _gaps(route)]
        for gap, group in groupby(sorted(steps, key=lambda step: step[0]), key=lambda step: step[0]):
            crossing = [step[1:] for step in group]
            nets = self._nets[gap] = {wire.source: _Net() for _, _, wire in crossing}
            for start, end, wire in crossing:
                net = nets[wire.source]
                net.above.update(slot.middle for slot in (start, end) if slot.rank < gap)
                net.below.update(slot.middle for slot in (start, end) if slot.rank >= gap and not slot.block)
            for start, end, wire in sorted(crossing, key=lambda step: abs(step[0].middle - step[1].middle)):
                if end.block:
                    net = nets[wire.source]
                    taken = {at for other in nets.values() if other is not net for at in other.above | other.below}
                    self._entries[start, end] = _port(end, start.middle, taken)
                    net.below.add(self._entries[start, end])

    def find_rows(self) -> None:
        """Each gap has the bottoms of the frames that end, then the tracks, then the tops of those that begin."""
        blocks = [(slot.rank, slot.block) for slot in self._slots if slot.block]
        frames = {rank: block.frames for rank, block in blocks}
        entered = {route[-1].rank for route in self._routes.values() if route[-1].rank <= route[0].rank}
        tops: dict[str, int] = {}
        row = 0
        for gap in range(len(self._ranks) + 1):
            before, after = frames.get(gap - 1, ()), frames.get(gap, ())
            for frame in reversed([frame for frame in before if frame not in after]):
                self._frame_rows[frame] = [tops[frame], row]
                row += 1
            self._gap_rows[gap] = row
            tracks = _assign_tracks(self._nets.get(gap, {}).values())
            row += max(tracks, before == after and 0 < gap < len(self._ranks))
            for frame in (frame for frame in after if frame not in before):
                tops[frame] = row
                row += 1
            self._rank_rows[gap] = row = row + (gap in entered)  # for the head of an arrow
            row += max((len(block.lines) for rank, block in blocks if rank == gap), default=0)

    def _corners(self, wire: Wire) -> Iterator[Point]:
        route = self._routes[wire]
        source, target = route[0], route[-1]
        assert source.block
        yield self._rank_rows[source.rank] + len(source.block.lines) - 1, source.middle
        for gap, start, end in _gaps(route):
            row = self._gap_rows[gap] + self._nets[gap][wire.source].track
            column = self._entries.get((start, end), end.middle)
            if column != start.middle:
                yield from ((row, start.middle), (row, column))
        yield self._rank_rows[target.rank], self._entries[route[-2], target]

    def draw_wires(self) -> None:
        """Where the wires of two sources cross, only the upright one shows, so that a junction is always one."""
        sizes = [wire.size for wire in self._routes]
        heavy = max(_HEAVY_SHARE * max(sizes, default=0), 2 * min(sizes, default=0), 1)
        arms: dict[Point, dict[str, int]] = {}
        through: dict[Point, list[Wire]] = {}
        for wire in self._routes:
            for start, end in pairwise(self._corners(wire)):
                (top, left), (bottom, right) = sorted((start, end))
                points = [(row, at) for row in range(top, bottom + 1) for at in range(left, right + 1)]
                for pair in pairwise(points):
                    for point, arm in zip(pair, (DOWN, UP) if left == right else (RIGHT, LEFT)):
                        by_source = arms.setdefault(point, {})
                        by_source[wire.source] = by_source.get(wire.source, 0) | arm
                        through.setdefault(point, []).append(wire)
        for point, by_source in arms.items():
            source = max(by_source, key=lambda source: by_source[source] & (UP | DOWN))
            wires = [wire for wire in through[point] if wire.source == source]
            glyphs, role = (_HEAVY if any(wire.size >= heavy for wire in wires) else LIGHT), "key"
            if any(wire.is_on_cycle for wire in wires):
                glyphs, role = DOUBLE, "error"
            ends = frozenset({source, *(wire.target for wire in wires)})
            self.cells[point] = Cell(glyphs[by_source[source]], role, None, ends)
            if by_source[source] & (UP | DOWN):
                self._upright.add(point)
        for route in self._routes.values():
            if route[-1].rank <= route[0].rank:
                head = self._rank_rows[route[-1].rank] - 1, self._entries[route[-2], route[-1]]
                side = self._rank_rows[route[1].rank], route[1].middle
                self.cells |= {head: self.cells[head]._replace(text="▼"), side: self.cells[side]._replace(text="▲")}

    def _write(self, row: int, column: int, line: Line, owner: str | None) -> None:
        cells = (Cell(letter, piece.role, owner) for piece in line for letter in printable(piece.text))
        self.cells.update(((row, at), cell) for at, cell in enumerate(cells, column))

    def draw_blocks(self) -> None:
        for slot in self._slots:
            if block := slot.block:
                top = self._rank_rows[slot.rank]
                self.places[block.id] = Place(top, slot.left, slot.width, len(block.lines))
                for row, line in enumerate(block.lines, top):
                    self._write(row, slot.left, [Piece(" " * slot.width)], block.id)
                    self._write(row, slot.left, line, block.id)

    def draw_frames(self) -> None:
        """A frame grows until its sides are clear of wires, and its title covers as few of them as it can."""
        sides: dict[str, tuple[int, int]] = {}
        for frame, (top, bottom) in self._frame_rows.items():
            inner = [sides[one] for one in sides if top < self._frame_rows[one][0] < bottom]
            left = min([self._sides[frame][0], *(side - 2 for side, _ in inner)])
            right = max([self._sides[frame][-1], *(side + 2 for _, side in inner)])
            title = [Piece(" "), *self._flow.titles[frame], Piece(" ")]
            width = length_of(title)
            blocked = {column for row, column in self._upright if top <= row <= bottom}
            crossed = {column for row, column in self._upright if row == top}
            starts = range(left + 2, max(left + 3, right - width))
            start = min(starts, key=lambda at: len(crossed.intersection(range(at - 1, at + width + 1))))
            while left in blocked:
                left -= 1
            while right in blocked:
                right += 1
            sides[frame] = left, right
            outline = {(row, at): "╌" for row in (top, bottom) for at in range(left, right)}
            outline |= {(row, at): "┊" for row in range(top, bottom) for at in (left, right)}
            outline |= {(top, left): "╭", (top, right): "╮", (bottom, left): "╰", (bottom, right): "╯"}
            for point, glyph in outline.items():
                self.cells.setdefault(point, Cell(glyph, "dim"))
            self._write(top, start, title, frame)
            self.places[frame] = Place(top, start + 1, width - 2)

    def draw_labels(self) -> None:
        """A wire's label goes beside it, just below its source, if those cells are empty."""
        for wire, route in self._routes.items():
            row, column = self.places[wire.source].row + self.places[wire.source].height, route[0].middle
            if wire.label and not any((row, column + at) in self.cells for at in range(1, len(wire.label) + 3)):
                self._write(row, column + 2, [Piece(wire.label, "faint")], None)


def _with_bar(block: Block) -> Block:
    if not block.share:
        return block
    bar = f" {share_bar(block.share, _BAR_WIDTH).rstrip()}" if block.share >= _LEAST_BAR else ""
    added = [Piece(bar, f"share bar_{block.meaning}"), Piece(f" {format_share(block.share)}", "share faint")]
    return block._replace(lines=[[*block.lines[0], *added], *block.lines[1:]])


def drawn(flow: Flow, room: int) -> Drawing:
    """The drawing is about `room` columns wide if the flow allows. It takes tens of milliseconds to make."""
    canvas = _Canvas(flow._replace(blocks=list(map(_with_bar, flow.blocks))), room)
    canvas.find_nets()
    canvas.find_rows()
    canvas.draw_wires()
    canvas.draw_blocks()
    canvas.draw_frames()
    canvas.draw_labels()
    cells, blank = canvas.cells, Cell()
    columns = range(min((at for _, at in cells), default=0), max((at + 1 for _, at in cells), default=0))
    height = max((row + 1 for row, _ in cells), default=0)
    in_order = sorted(canvas.places.items(), key=lambda pair: pair[1])
    return Drawing(
        [[cells.get((row, at), blank) for at in columns] for row in range(height)],
        {name: place._replace(column=place.column - columns.start) for name, place in in_order},
        flow,
    )


def flow_lines(drawing: Drawing, window: Place, chosen: str | None = None) -> list[Line]:
    """The lines show a part of the drawing, with the chosen block and its wires lit. A block's spot has its id."""

    @cache
    def look(role: str, owner: str | None, ends: frozenset[str]) -> tuple[str, Spot | None]:
        if chosen and owner == chosen and not role.startswith(_KEEP_COLOURS):
            return "fill_chosen", Spot(chosen)
        is_lit = chosen in ends and role != "error"
        return "link" if is_lit else role, Spot(owner) if owner else None

    lines: list[Line] = []
    for row in range(window.row, window.row + window.height):
        cells = drawing.rows[row] if 0 <= row < len(drawing.rows) else ()
        shown = [*[Cell()] * -window.column, *cells[max(0, window.column) : max(0, window.column + window.width)]]
        runs = [(look(*kind), "".join(map(_FIRST, run))) for kind, run in groupby(shown[: window.width], _ALL_BUT_TEXT)]
        lines.append([Piece("".join([text for _, text in run]), *key) for key, run in groupby(runs, _FIRST)])
    return lines


def in_view(drawing: Drawing, window: Place, chosen: str | None) -> Place:
    """The window is moved as little as shows the chosen block with some of its surroundings."""
    if chosen is None or chosen not in drawing.places:
        return window

    def moved(start: int, size: int, low: int, length: int, whole: int) -> int:
        margin = max(0, min(size // 5, (size - length) // 2))
        return min(max(start, min(whole, low + length + margin) - size), max(0, low - margin))

    place = drawing.places[chosen]
    return window._replace(
        row=moved(window.row, window.height, place.row, place.height, len(drawing.rows)),
        column=moved(window.column, window.width, place.column, place.width, drawing.width),
    )


def neighbour(drawing: Drawing, chosen: str, across: int, down: int) -> str:
    """Up and down lead along the shortest wire. Left and right, and a step with no wire, go in reading order."""
    places, wires = drawing.places, drawing.flow.wires
    here = places[chosen]

    def distance(name: str) -> tuple[int, int]:
        place = places[name]
        return abs(place.row - here.row), abs(2 * (place.column - here.column) + place.width - here.width)

    joined = [wire.target for wire in wires if wire.source == chosen and down > 0]
    joined += [wire.source for wire in wires if wire.target == chosen and down < 0]
    if across:
        order = list(places)
        return order[max(0, min(order.index(chosen) + across, len(order) - 1))]
    beyond = [name for name, place in places.items() if (place.row - here.row) * down > 0]
    return min(joined or beyond or [chosen], key=distance)
