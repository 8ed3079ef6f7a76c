"""A report as the rows of a panel, filtered and sorted."""

import textwrap
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from inspector.base.formatting import shortened
from inspector.render.terminal.figure_lines import figure_lines
from inspector.render.terminal.table_layout import TableLayout, flat_rows
from inspector.render.terminal.text import entry_lines
from inspector.views.report import Entry, Hint, Line, Piece, Report
from inspector.views.table import PROSE, Cell, Column, Lazy, Row, Table, lazily

_MAX_WRAPPED = 500


class Arrangement(NamedTuple):
    text: str = ""  # that a row has to hold
    column: str = ""  # the title of the one to sort by
    is_reversed: bool = False  # unless so, numbers descend and words ascend
    is_fitted: bool = True  # to the width, at the cost of some columns


def sortable_columns(report: Report) -> list[str]:
    """Those of the longest table first."""
    tables = sorted(
        (table for part in (report, *report.below) for table in part.tables), key=lambda table: -len(table.rows)
    )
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
        return wanted in " ".join([*map(Column.text_of, table.columns, row.cells), *row.notes]).lower()

    def order(rows: Sequence[Row]) -> Sequence[Row]:
        if sorted_by is None:
            return rows
        return sorted(rows, key=lambda row: _sort_key(row.cells[sorted_by]), reverse=how.is_reversed)

    if sorted_by is not None:
        arrow = "↑" if how.is_reversed else "↓"
        columns[sorted_by] = columns[sorted_by]._replace(title=how.column + arrow, optional=0)
    return table._replace(
        columns=columns,
        rows=flat_rows(table, order, matches if wanted else None),
        empty=f"No row holds {how.text}" if wanted and table.rows else table.empty,
    )


class _Block(NamedTuple):
    lines: Sequence[Line]
    heading: Line | None = None  # of the table whose rows these are
    is_narrowed: bool = False


_GAP = _Block([[]])


def _table_blocks(table: Table, width: int, is_fitted: bool) -> list[_Block]:
    is_wrapped = table.columns[-1].kind is PROSE and len(table.rows) <= _MAX_WRAPPED
    layout = TableLayout(table.columns, table.rows, width if is_fitted and not is_wrapped else None)

    def line(row: Row) -> Line:
        return [Piece(layout.line(row), row.role, row.target)]

    def noted_lines(row: Row) -> list[Line]:
        return [line(row), *([Piece(note, "faint", row.target)] for note in layout.note_lines(row))]

    def wrapped_lines(row: Row) -> list[Line]:
        prose = table.columns[-1].text_of(row.cells[-1]).rstrip()
        parts = wrapped([Piece(layout.line(row).removesuffix(prose), row.role), Piece(prose, row.role)], width)
        return [[piece._replace(target=row.target) for piece in part] for part in parts]

    opening = wrapped([Piece(table.title, "strong")], width) if table.title else []
    if not table.rows:
        return [_Block([*opening, *wrapped([Piece(table.empty)], width)])]
    heading = None
    if titles := layout.heading():
        heading = [Piece(titles, "heading")]
        opening.append(heading)
    lines = lazily(table.rows, line)
    if is_wrapped or layout.has_notes:
        lines_of = wrapped_lines if is_wrapped else noted_lines
        lines = [part for row in table.rows for part in lines_of(row)]
    return [_Block(opening), _Block(lines, heading, layout.is_narrowed)]


def _entry_block(entry: Entry, width: int) -> _Block:
    return _Block([[Piece(text, role, entry.target)] for text, role in entry_lines(entry, width)])


def _opening_block(report: Report, hints: Mapping[Hint, str], width: int) -> _Block:
    lines: list[Line] = [[Piece(text)] for text in report.lines]
    label_width = max((len(fact.label) for fact in report.facts), default=0)
    lines += [[Piece(f"{fact.label:<{label_width}}  ", "key"), Piece(fact.text)] for fact in report.facts]
    lines += [[Piece(hints[hint], "faint")] for hint in report.hints if hint in hints]
    return _Block([part for line in lines for part in wrapped(line, width)])


def _blocks(report: Report, how: Arrangement, hints: Mapping[Hint, str], width: int) -> list[_Block]:
    """Its tables are arranged already. The first follows with no gap, since a panel has few rows."""
    blocks = [_opening_block(report, hints, width), _Block(figure_lines(report.figure, width))]
    for number, table in enumerate(report.tables):
        if number:
            blocks.append(_GAP)
        blocks += _table_blocks(table, width, how.is_fitted)
    entries = [entry for entry in report.entries if how.text.lower() in f"{entry.heading} {entry.text}".lower()]
    if entries and report.tables:
        blocks.append(_GAP)
    if entries and report.entries_title:
        blocks.append(_Block([[Piece(report.entries_title, "strong")]]))
    blocks += [_entry_block(entry, width) for entry in entries]
    return [block for block in blocks if block.lines]


def _answer_first(report: Report, width: int) -> Report:
    """Returns the report in the order of a panel, which has few rows. A star on the answer refers to the caveats."""
    if not report.answer:
        return report
    first, *others = report.answer
    notes = [f"* {line}" if line in report.caveats else line for line in report.lines if line not in report.answer]
    main = [table for table in report.tables if table.is_main]
    if len(main) == 1:  # the answer says what it is, and a title would take a row
        main = [main[0]._replace(title="")]
    facts = [fact._replace(label="  *") if fact.text in report.caveats else fact for fact in report.facts]
    below = [
        Report(list(filter(None, notes)), facts=facts, hints=report.hints),
        Report(tables=[table for table in report.tables if not table.is_main]),
    ]
    lines = [f"{first.removesuffix('.')} *" if report.caveats else first, *(shortened(line, width) for line in others)]
    return Report(
        lines, main, figure=report.figure, entries=report.entries, entries_title=report.entries_title, below=below
    )


def _arranged_parts(report: Report, how: Arrangement) -> list[Report]:
    """A filter leaves out the tables with no match. If none has one, the first stays to say so."""
    parts = [report, *report.below]
    tables = [[_arranged(table, how) for table in part.tables if table.rows or table.empty] for part in parts]
    if how.text:
        matching = [[table for table in own if table.rows] for own in tables]
        if not any(matching):
            matching[0] = [table for own in tables for table in own][:1]
        tables = matching
    return [part._replace(tables=own) for part, own in zip(parts, tables)]


def _line_of(blocks: list[_Block], starts: list[int], row: int) -> Line:
    """As a method it would make a cycle, which keeps the report's module alive after its page has gone."""
    at = bisect_right(starts, row) - 1
    return blocks[at].lines[row - starts[at]]


class Page(Lazy[Line]):
    """`hints` has the caller's words for those that it can act on."""

    def __init__(self, report: Report, how: Arrangement, width: int, hints: Mapping[Hint, str] | None = None) -> None:
        self.report = _answer_first(report, width)
        self._blocks: list[_Block] = []
        for part in _arranged_parts(self.report, how):
            blocks = _blocks(part, how, hints or {}, width)
            if blocks and self._blocks:
                self._blocks.append(_GAP)
            self._blocks += blocks
        self._starts = list(accumulate((len(block.lines) for block in self._blocks), initial=0))
        super().__init__(self._starts[-1], partial(_line_of, self._blocks, self._starts))

    def heading_over(self, row: int) -> Line | None:
        """The titles of the columns, if the row is one of a table's."""
        return self._blocks[bisect_right(self._starts, row) - 1].heading if 0 <= row < len(self) else None

    @property
    def is_narrowed(self) -> bool:
        return any(block.is_narrowed for block in self._blocks)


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
