"""The form that every answer takes: tables for people, and the same facts as data for programs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from inspector.ir.formatting import format_bytes, printable, shortened
from inspector.ir.module import Site
from inspector.loading.dump_folder import SelectedFile
from inspector.report.render.ansi import Paint

Given = TypeVar("Given")
Item = TypeVar("Item")

_WIDEST_CELL = 64
_ROWS_MEASURED = 500


class Bytes(int):
    """A cell that reads as KiB or GiB, and sorts as a number."""


Cell: TypeAlias = str | int | None  # None reads "unknown"


def size_cell(count: int | None) -> Cell:
    return None if count is None else Bytes(count)


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell)
    return format_bytes(cell) if cell is None or isinstance(cell, Bytes) else f"{cell:,}"


class Lazy(Sequence[Item]):
    """A list whose items are made when they are looked at."""

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._length, self._make = length, make

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        chosen = range(self._length)[at]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)


def lazily(items: Sequence[Given], make: Callable[[Given], Item]) -> Sequence[Item]:
    return Lazy(len(items), lambda at: make(items[at]))


class Device(NamedTuple):
    number: int


# Where choosing something leads. A number is a line of the module's header.
Target: TypeAlias = Site | Device | SelectedFile | int | None


class Piece(NamedTuple):
    text: str
    role: str = ""
    target: Target = None


Line: TypeAlias = Sequence[Piece]


class Row(NamedTuple):
    cells: Sequence[Cell]
    target: Target = None
    role: str = ""  # "error", "warning", "note" or "faint"


class Table(NamedTuple):
    """A title that starts with `>` marks a column of numbers."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    empty: str = ""  # why there is no row; with none, an empty table is left out

    def widths(self) -> list[int]:
        """Of a long table, the first rows and a spread of the others are measured."""
        sample = [*self.rows[:_ROWS_MEASURED], *self.rows[_ROWS_MEASURED :: len(self.rows) // _ROWS_MEASURED + 1]]
        return [
            min(_WIDEST_CELL, max([len(title.lstrip(">")), *(len(cell_text(row.cells[column])) for row in sample)]))
            for column, title in enumerate(self.columns)
        ]

    def line(self, cells: Sequence[Cell], widths: Sequence[int]) -> str:
        """The last cell is never cut."""
        texts = [shortened(cell_text(cell), _WIDEST_CELL) for cell in cells[:-1]] + [cell_text(cells[-1])]
        aligned = zip(texts, self.columns, widths)
        return "  ".join(
            text.rjust(width) if title[:1] == ">" else text.ljust(width) for text, title, width in aligned
        ).rstrip()

    def heading(self, widths: Sequence[int]) -> str:
        return self.line([title.lstrip(">") for title in self.columns], widths)


class Report(NamedTuple):
    lines: Sequence[str]  # what to know first
    tables: Sequence[Table]
    data: Callable[[], dict[str, Any]] = dict  # built only if JSON is asked for
    figure: Sequence[Line] = ()  # between the lines and the tables


def site_data(site: Site) -> dict[str, Any]:
    return {"computation": site.computation.name, "instruction": site.instruction.name}


def report_lines(report: Report, paint: Paint, most_rows: int | None = None) -> Iterator[str]:
    yield from map(printable, report.lines)
    if report.figure and report.lines:
        yield ""
    for line in report.figure[: most_rows and 2 * most_rows]:
        yield "".join(paint(printable(piece.text), piece.role) for piece in line).rstrip()
    if most_rows and len(report.figure) > 2 * most_rows:
        yield paint("… and more; --all shows the rest", "faint")
    for number, table in enumerate(table for table in report.tables if table.rows or table.empty):
        if number or report.lines or report.figure:
            yield ""
        if table.title:
            yield paint(printable(table.title), "strong")
        if not table.rows:
            yield printable(table.empty)
            continue
        shown = table._replace(rows=table.rows[:most_rows])
        widths = shown.widths()
        if heading := shown.heading(widths):
            yield paint(heading, "faint")
        yield from (paint(shown.line(row.cells, widths), row.role) for row in shown.rows)
        if len(shown.rows) < len(table.rows):
            yield paint(f"… and {len(table.rows) - len(shown.rows):,} more; --all lists them", "faint")
