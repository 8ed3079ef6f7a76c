"""A report as lines of text."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import TextWrapper

from inspector.ir.formatting import printable, shortened
from inspector.report.render.ansi import Paint
from inspector.report.render.columns import Column
from inspector.report.render.figure_lines import figure_lines
from inspector.report.render.model import Entry, Fact, Hint, Report, Row, Table
from inspector.report.render.nested_rows import flat_rows

_MAX_CELL_WIDTH = 64
_ROWS_MEASURED = 500
_NARROWEST_ENTRY = 30


class TableLayout:
    """Aligns flat rows. Of a long table, the first rows and a spread of the others are measured."""

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row]) -> None:
        sample = [*rows[:_ROWS_MEASURED], *rows[_ROWS_MEASURED :: len(rows) // _ROWS_MEASURED + 1]]
        self._columns = columns
        self._widths = [
            min(_MAX_CELL_WIDTH, max([len(column.title), *(len(column.text_of(row.cells[at])) for row in sample)]))
            for at, column in enumerate(columns)
        ]

    def line(self, row: Row) -> str:
        """The last cell is never shortened."""
        assert not row.children, "a table with nested rows needs a TREE column"
        *texts, last = map(Column.text_of, self._columns, row.cells)
        texts = [*(shortened(text, _MAX_CELL_WIDTH) for text in texts), last]
        return "  ".join(
            text.rjust(width) if column.kind.is_numeric else text.ljust(width)
            for text, column, width in zip(texts, self._columns, self._widths)
        ).rstrip()

    def heading(self) -> str:
        return self.line(Row([column.title for column in self._columns]))


def fact_lines(facts: Sequence[Fact]) -> list[str]:
    width = max((len(fact.label) for fact in facts), default=0)
    return [f"{fact.label:<{width}}  {fact.text}" for fact in facts]


def entry_lines(entry: Entry, width: int) -> Iterator[tuple[str, str]]:
    """Each line with its role."""
    yield printable(entry.heading), "warning"
    wrapper = TextWrapper(max(width, _NARROWEST_ENTRY), break_long_words=False, break_on_hyphens=False)
    for label, text in [("", entry.text), *entry.details]:
        wrapper.initial_indent = f"  {label}: " if label else "  "
        wrapper.subsequent_indent = " " * len(wrapper.initial_indent)
        yield from ((line, "") for line in wrapper.wrap(printable(text)))


def _more(what: str, hints: Mapping[Hint, str]) -> str:
    if Hint.MORE_ROWS in hints:
        return f"… and {what}; {hints[Hint.MORE_ROWS]}"
    return f"… and {what}"


def _table_lines(table: Table, paint: Paint, hints: Mapping[Hint, str], max_rows: int | None) -> Iterator[str]:
    if table.title:
        yield paint(printable(table.title), "strong")
    if not table.rows:
        yield printable(table.empty)
        return
    rows = flat_rows(table)
    shown = rows[:max_rows]
    layout = TableLayout(table.columns, shown)
    if heading := layout.heading():
        yield paint(heading, "faint")
    for row in shown:
        yield paint(layout.line(row), row.role)
    if len(shown) < len(rows):
        yield paint(_more(f"{len(rows) - len(shown):,} more", hints), "faint")


def report_lines(
    report: Report, paint: Paint, *, width: int, hints: Mapping[Hint, str], max_rows: int | None = None
) -> Iterator[str]:
    """`width` is the room for a figure. `hints` has the caller's words for those that it can act on."""
    opening = [printable(line) for line in (*report.lines, *fact_lines(report.facts))]
    opening += [paint(hints[hint], "faint") for hint in report.hints if hint in hints]
    yield from opening

    figure = figure_lines(report.figure, width)
    if figure and opening:
        yield ""
    shown = figure if max_rows is None else figure[: 2 * max_rows]
    for line in shown:
        yield "".join(paint(printable(piece.text), piece.role) for piece in line).rstrip()
    if len(shown) < len(figure):
        yield paint(_more("more", hints), "faint")

    for number, table in enumerate(table for table in report.tables if table.rows or table.empty):
        if number or opening or figure:
            yield ""
        yield from _table_lines(table, paint, hints, max_rows)

    if report.entries_title:
        yield ""
        yield paint(report.entries_title, "strong")
    for entry in report.entries:
        if not report.entries_title:
            yield ""
        yield from (paint(line, role) for line, role in entry_lines(entry, width))
