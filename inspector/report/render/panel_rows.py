"""A report as the rows of a panel, filtered and sorted."""

import textwrap
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from inspector.report.render.columns import PROSE, Cell, Column
from inspector.report.render.figure_lines import figure_lines
from inspector.report.render.model import Entry, Lazy, Line, Piece, Report, Row, Table, lazily
from inspector.report.render.nested_rows import flat_rows
from inspector.report.render.text import TableLayout, entry_lines, fact_lines

_MAX_WRAPPED = 500


class Arrangement(NamedTuple):
    text: str = ""  # that a row has to hold
    column: str = ""  # the title of the one to sort by
    is_reversed: bool = False  # unless so, numbers descend and words ascend


def sortable_columns(report: Report) -> list[str]:
    """Those of the longest table first."""
    tables = sorted(report.tables, key=lambda table: -len(table.rows))
    titles = [column.title for table in tables if table.rows for column in table.columns if column.title]
    return list(dict.fromkeys(titles))


def _sort_key(cell: Cell) -> tuple[int, float, str]:
    """Numbers, largest first; then words; then what is blank or unknown."""
    if isinstance(cell, int | float):
        return 0, -cell, ""
    if cell:
        return 1, 0, cell
    return 2, 0, ""


def _arranged(table: Table, how: Arrangement) -> Table:
    """The table with flat rows, and an arrow on the column that they are sorted by."""
    wanted = how.text.lower()
    columns = list(table.columns)
    sorted_by = next((at for at, column in enumerate(columns) if how.column and column.title == how.column), None)

    def matches(row: Row) -> bool:
        return wanted in " ".join(map(Column.text_of, table.columns, row.cells)).lower()

    def order(rows: Sequence[Row]) -> Sequence[Row]:
        if sorted_by is None:
            return rows
        return sorted(rows, key=lambda row: _sort_key(row.cells[sorted_by]), reverse=how.is_reversed)

    if sorted_by is not None:
        arrow = "↑" if how.is_reversed else "↓"
        columns[sorted_by] = columns[sorted_by]._replace(title=how.column + arrow)
    return table._replace(
        columns=columns,
        rows=flat_rows(table, order, matches if wanted else None),
        empty=f"No row holds {how.text}" if wanted and table.rows else table.empty,
    )


def _table_blocks(table: Table, width: int) -> list[Sequence[Line]]:
    layout = TableLayout(table.columns, table.rows)

    def line(row: Row) -> Line:
        return [Piece(layout.line(row), row.role, row.target)]

    def wrapped_lines(row: Row) -> list[Line]:
        prose = table.columns[-1].text_of(row.cells[-1]).rstrip()
        parts = wrapped([Piece(layout.line(row).removesuffix(prose), row.role), Piece(prose, row.role)], width)
        return [[piece._replace(target=row.target) for piece in part] for part in parts]

    opening: list[Line] = []
    if table.title:
        opening.append([Piece(table.title, "strong")])
    if not table.rows:
        return [opening, wrapped([Piece(table.empty)], width)]
    if heading := layout.heading():
        opening.append([Piece(heading, "heading")])
    if table.columns[-1].kind is PROSE and len(table.rows) <= _MAX_WRAPPED:
        return [opening, [part for row in table.rows for part in wrapped_lines(row)]]
    return [opening, lazily(table.rows, line)]


def _entry_block(entry: Entry, width: int) -> list[Line]:
    return [[Piece(text, role, entry.target)] for text, role in entry_lines(entry, width)]


class Page(Lazy[Line]):
    def __init__(self, report: Report, how: Arrangement, width: int) -> None:
        self.report = report
        texts = [*report.lines, *fact_lines(report.facts)]
        blocks: list[Sequence[Line]] = [
            [part for text in texts for part in wrapped([Piece(text)], width)],
            figure_lines(report.figure, width),
        ]
        tables = [_arranged(table, how) for table in report.tables if table.rows or table.empty]
        if how.text:  # if nothing matches, one table stays to say so
            tables = [table for table in tables if table.rows] or tables[-1:]
        for table in tables:
            if any(blocks):
                blocks.append([[]])
            blocks += _table_blocks(table, width)
        entries = [entry for entry in report.entries if how.text.lower() in f"{entry.heading} {entry.text}".lower()]
        if entries and report.entries_title:
            blocks.append([[], [Piece(report.entries_title, "strong")]])
        blocks += [_entry_block(entry, width) for entry in entries]
        starts = list(accumulate(map(len, blocks), initial=0))

        def line(row: int) -> Line:
            block = bisect_right(starts, row) - 1
            return blocks[block][row - starts[block]]

        super().__init__(starts[-1], line)


def wrapped(line: Line, width: int) -> list[Line]:
    """Only the last piece is broken, and a line with a link is left whole."""
    indent = sum(len(piece.text) for piece in line[:-1])
    if not line or indent + len(line[-1].text) <= width or width < 10 or any(piece.target for piece in line):
        return [line]
    if 5 * indent > 3 * width:
        return [line[:-1], *wrapped([Piece(" "), line[-1]._replace(text=line[-1].text.lstrip(" ·"))], width)]
    first, *rest = textwrap.wrap(line[-1].text, width - indent, subsequent_indent=" ", break_on_hyphens=False) or [""]
    return [
        [*line[:-1], line[-1]._replace(text=first)],
        *([Piece(" " * indent), line[-1]._replace(text=part)] for part in rest),
    ]
