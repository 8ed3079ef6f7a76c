"""A report as lines of text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import TextWrapper

from inspector.base.formatting import plural, printable
from inspector.render.terminal.ansi import Paint
from inspector.render.terminal.figure_lines import figure_lines
from inspector.render.terminal.table_layout import TableLayout, flat_rows
from inspector.views.figures import TileGrids
from inspector.views.report import Entry, Fact, Hint, Report
from inspector.views.table import Row, Table

_NARROWEST_ENTRY = 30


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


def _first_rows(table: Table, max_rows: int | None) -> Sequence[Row]:
    return table.rows if table.is_totals else table.rows[:max_rows]


def _table_lines(
    table: Table, layout: TableLayout, paint: Paint, hints: Mapping[Hint, str], max_rows: int | None
) -> Iterator[str]:
    if table.title:
        yield paint(printable(table.title), "strong")
    if not table.rows:
        yield printable(table.empty)
        return
    if heading := layout.heading():
        yield paint(heading, "faint")
    shown = _first_rows(table, max_rows)
    for row in shown:
        yield paint(layout.line(row), row.role)
        yield from (paint(line, "faint") for line in layout.note_lines(row))
    if len(shown) < len(table.rows):
        yield paint(_more(f"{len(table.rows) - len(shown):,} more", hints), "faint")


def _laid_out(tables: Sequence[Table], room: int | None, max_rows: int | None) -> Iterator[tuple[Table, TableLayout]]:
    """Yields each table, flattened, with its layout. Neighbours that begin with the same figures line up."""

    def layout_of(table: Table) -> TableLayout:
        return TableLayout(table.columns, _first_rows(table, max_rows), room if table.is_digest else None)

    flat = [table._replace(rows=flat_rows(table)) for table in tables if table.rows or table.empty]
    for _, run in groupby(flat, key=lambda table: table.columns[1:3]):
        pairs = [(table, layout_of(table)) for table in run]
        if all(table.is_digest and not table.title for table, _ in pairs):
            widest = max(layout.widths[0] for _, layout in pairs)
            for _, layout in pairs:
                layout.widths[0] = widest
        yield from pairs


def report_lines(
    report: Report,
    paint: Paint,
    *,
    width: int,
    hints: Mapping[Hint, str],
    max_rows: int | None = None,
    digest_width: int | None = None,
    wrapped_at: int | None = None,
) -> Iterator[str]:
    """Yields the lines. `width` is the room for a figure, and `hints` has the words for those that the caller offers.

    Digests are fitted to `digest_width`, and other tables keep every column.
    The opening sentences are `wrapped_at` a width.
    """
    opening = list(map(printable, report.lines))
    if wrapped_at:
        wrapper = TextWrapper(wrapped_at, break_long_words=False, break_on_hyphens=False)
        opening = [part for line in opening for part in wrapper.wrap(line) or [""]]
    opening += map(printable, fact_lines(report.facts))
    opening += [paint(hints[hint], "faint") for hint in report.hints if hint in hints]
    yield from opening

    figure = figure_lines(report.figure, width)
    if figure and opening:
        yield ""
    shown = figure[: 2 * max_rows] if max_rows is not None and isinstance(report.figure, TileGrids) else figure
    for line in shown:
        yield "".join(paint(printable(piece.text), piece.role) for piece in line).rstrip()
    if len(shown) < len(figure):
        yield paint(_more(plural(len(figure) - len(shown), "more line"), hints), "faint")

    for number, (table, layout) in enumerate(_laid_out(report.tables, digest_width, max_rows)):
        if number or opening or figure:
            yield ""
        yield from _table_lines(table, layout, paint, hints, max_rows)

    if report.entries_title:
        yield ""
        yield paint(report.entries_title, "strong")
    for entry in report.entries[:max_rows]:
        if not report.entries_title:
            yield ""
        yield from (paint(line, role) for line, role in entry_lines(entry, width))
    if max_rows is not None and len(report.entries) > max_rows:
        yield paint(_more(f"{len(report.entries) - max_rows:,} more", hints), "faint")

    for title, code in report.code:
        yield from ("", paint(printable(title), "strong"), *map(printable, code.splitlines()))
