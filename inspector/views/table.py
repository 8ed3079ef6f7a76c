"""Tables as data. A cell holds a whole name or a number, and a renderer fits it to the room that it has."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, overload

from inspector.base.formatting import format_bytes, format_flops, format_seconds, format_share, printable, sentence
from inspector.ir.module import Site

Given = TypeVar("Given")
Item = TypeVar("Item")

Cell: TypeAlias = str | float | None  # a string is shown as it is in any column, and None reads "unknown"

LEAST_OPENED_SHARE = 0.04


class Lazy(Sequence[Item]):
    """A list whose items are made when they are looked at."""

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._length = length
        self._make = make

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, at: int) -> Item: ...

    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...

    def __getitem__(self, at: int | slice) -> Item | list[Item]:
        positions = range(self._length)
        if isinstance(at, slice):
            return [self._make(position) for position in positions[at]]
        return self._make(positions[at])


def lazily(items: Sequence[Given], make: Callable[[Given], Item]) -> Sequence[Item]:
    return Lazy(len(items), lambda at: make(items[at]))


class Deferred(Sequence[Item]):
    """A list that is made when it is first looked at."""

    def __init__(self, make: Callable[[], Sequence[Item]]) -> None:
        self._items = cache(make)

    def __len__(self) -> int:
        return len(self._items())

    def __getitem__(self, at: Any) -> Any:
        return self._items()[at]


@dataclass(frozen=True)
class Kind:
    name: str
    format_number: Callable[[float], str] = "{:,}".format
    is_numeric: bool = False  # and so aligned to the right


TEXT = Kind("text")
PROSE = Kind("prose")  # has to be read to the end, so a panel wraps it; only for a table's last column
TREE = Kind("tree")  # indented by the row's depth; a table whose rows have children needs one
COUNT = Kind("count", is_numeric=True)
BYTES = Kind("bytes", lambda size: format_bytes(round(size)), is_numeric=True)
FLOPS = Kind("flops", format_flops, is_numeric=True)
SECONDS = Kind("seconds", format_seconds, is_numeric=True)
SHARE = Kind("share", format_share, is_numeric=True)  # of 1


class Keep(Enum):
    """The part of a text that says most, and so stays when it is shortened."""

    START = auto()
    END = auto()
    BOTH_ENDS = auto()


class Column(NamedTuple):
    title: str
    kind: Kind = TEXT
    optional: int = 0  # unless 0, it may be left out for want of room, and the highest goes first
    keep: Keep | None = None  # with None it keeps both ends, and is never shortened as the last column
    has_bar: bool = False  # for the share that a reader compares rows by

    def text_of(self, cell: Cell) -> str:
        if cell is None:
            return "unknown"
        if isinstance(cell, str):
            return printable(cell)
        return self.kind.format_number(cell)


class Device(NamedTuple):
    number: int


class OtherFile(Protocol):
    """A file that a front end knows how to open."""

    @property
    def path(self) -> str: ...


class Spot(NamedTuple):
    """Something in a picture that only the picture knows, such as a box or a bar."""

    key: Hashable


# Where choosing something leads. A number is a line of the module's header.
Target: TypeAlias = Site | Device | Spot | OtherFile | int | None


class Subject(NamedTuple):
    """What a row, a box or a bar stands for, in the words and figures that it shows."""

    name: str
    figures: Sequence[tuple[str, str]] = ()  # each after its label
    source: str | None = None  # the Python line, as `file:line`, whole or shortened
    target: Target = None  # its instruction, or the one that tells most about its members
    members: Sequence["Subject"] = ()  # of a group, the largest first; a long list is made `lazily`
    notes: Sequence[str] = ()


class Row(NamedTuple):
    cells: Sequence[Cell]
    target: Target = None
    role: str = ""  # "error", "warning", "note", "good" or "faint"
    children: Sequence["Row"] = ()
    notes: Sequence[str] = ()  # phrases that go under the row
    members: Sequence[Subject] = ()  # of a row that stands for several things, the largest first
    source: str | None = None  # the Python line that it shows, unless a column titled "source" has it
    why: str = ""  # a sentence for which a table has no room


class Table(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Row]
    title: str = ""
    empty: str = ""  # why there is no row; with none, an empty table is left out
    is_digest: bool = False  # it is read rather than searched, so a command too fits it to a width
    is_main: bool = False  # a panel shows it straight after the report's answer
    is_totals: bool = False  # its rows are totals, which no limit cuts


def row_figures(columns: Sequence[Column], cells: Sequence[Cell]) -> list[tuple[str, str]]:
    """Returns the text of each cell that has any, after its column's title."""
    return [(column.title, column.text_of(cell)) for column, cell in zip(columns, cells) if cell != ""]


def name_column(columns: Sequence[Column]) -> int:
    """Returns the place of the one that says what a row is. Signs and line numbers may come before it."""
    naming = (at for at, column in enumerate(columns) if column.title and not column.kind.is_numeric)
    return next(naming, 0)


def subject_of(columns: Sequence[Column], row: Row) -> Subject:
    """Returns what the row shows. Its members are its children, if it has any."""
    texts = [(column.title, column.text_of(cell)) for column, cell in zip(columns, row.cells)]
    lines = [pair for pair in texts if pair[0].endswith("source") and pair[1].rpartition(":")[2].isdecimal()]
    _, name = texts.pop(name_column(columns))
    return Subject(
        name=name,
        figures=[pair for pair in texts if pair[1] and pair not in lines],
        source=row.source or next((text for _, text in lines), None),
        target=row.target,
        members=lazily(row.children, partial(subject_of, columns)) if row.children else row.members,
        notes=[*row.notes, sentence(row.why)] if row.why else row.notes,
    )


def subjects_of(table: Table) -> Sequence[Subject]:
    return lazily(table.rows, partial(subject_of, table.columns))


def tabulate(
    items: Sequence[Item],
    cells: Mapping[Column, Callable[[Item], Cell]],
    target: Callable[[Item], Target] = lambda item: None,
    role: Callable[[Item], str] = lambda item: "",
    *,
    title: str = "",
    empty: str = "",
    members: Callable[[Item], Sequence[Subject]] = lambda item: (),
) -> Table:
    """Returns a digest with a row for each item. A column that is blank throughout is left out."""
    values = {column: list(map(cell, items)) for column, cell in cells.items()}
    if items:
        values = {column: found for column, found in values.items() if any(cell != "" for cell in found)}
    rows = [
        Row(row, target(item), role(item), members=members(item)) for item, row in zip(items, zip(*values.values()))
    ]
    return Table(list(values), rows, title, empty, is_digest=True)


def group_by(
    items: Iterable[Item], key: Callable[[Item], Hashable], size: Callable[[Item], float] = lambda item: 0
) -> list[list[Item]]:
    """Returns the items in groups of equal key. The largest come first, among the groups and within each."""
    groups: dict[Hashable, list[Item]] = {}
    for item in sorted(items, key=size, reverse=True):
        groups.setdefault(key(item), []).append(item)
    return sorted(groups.values(), key=lambda group: sum(map(size, group)), reverse=True)


def filled_columns(table: Table, rows: Sequence[Row]) -> list[int]:
    """Returns the positions of the columns that hold something in these rows."""
    return [at for at in range(len(table.columns)) if any(row.cells[at] != "" for row in rows)]


def depth_first(
    rows: Sequence[Row], order: Callable[[Sequence[Row]], Sequence[Row]] = lambda rows: rows
) -> Iterator[tuple[int, Row]]:
    """Yields each row with its depth, and then its children. Siblings are put in `order`."""
    levels = [iter(order(rows))]
    while levels:
        row = next(levels[-1], None)
        if row is None:
            levels.pop()
        else:
            yield len(levels) - 1, row
            levels.append(iter(order(row.children)))


def open_largest(
    tops: Sequence[Item], children: Callable[[Item], Sequence[Item]], share: Callable[[Item], float], rows: int
) -> list[Item]:
    """Returns the nodes of a tree to open, largest first, so that `rows` rows show as much of the whole as they can."""
    opened = []
    waiting: list[tuple[float, int, Item]] = []
    ties = count()

    def offer(nodes: Sequence[Item]) -> None:
        for node in nodes:
            if (size := share(node)) >= LEAST_OPENED_SHARE:
                heappush(waiting, (-size, next(ties), node))

    offer(tops)
    room = rows - len(tops)
    while waiting:
        *_, node = heappop(waiting)
        inside = children(node)
        if 0 < len(inside) <= room:
            room -= len(inside)
            opened.append(node)
            offer(inside)
    return opened
