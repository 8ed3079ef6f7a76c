"""A report as the rows of a panel, filtered and sorted."""

import textwrap
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from inspector.report.render.model import Cell, Line, Piece, Report, Row, Table, cell_text, lazily

_PROSE = ("message", "fault")  # last columns that are wrapped, as they have to be read to the end
_MAX_WRAPPED = 500


class Arrangement(NamedTuple):
    text: str = ""  # that a row has to hold
    column: str = ""  # the title of the one to sort by
    is_reversed: bool = False  # unless so, numbers descend and words ascend


def sortable_columns(report: Report) -> list[str]:
    """Those of the longest table first."""
    tables = sorted(report.tables, key=lambda table: -len(table.rows))
    return [
        title
        for title in dict.fromkeys(title.lstrip(">") for table in tables if table.rows for title in table.columns)
        if title
    ]


def _order(cell: Cell) -> tuple[int, Any]:
    return (0, -cell) if isinstance(cell, int) else (1, cell) if cell else (2, "")


def _arranged(table: Table, how: Arrangement) -> Table:
    rows, titles = table.rows, [title.lstrip(">") for title in table.columns]
    if wanted := how.text.lower():
        rows = [row for row in rows if wanted in " ".join(map(cell_text, row.cells)).lower()]
    if how.column and how.column in titles:
        at = titles.index(how.column)
        rows = sorted(rows, key=lambda row: _order(row.cells[at]), reverse=how.is_reversed)
        table = table._replace(
            columns=[title + "↓↑"[how.is_reversed] * (n == at) for n, title in enumerate(table.columns)]
        )
    return table._replace(rows=rows, empty=f"No row holds {how.text}" if wanted and table.rows else table.empty)


def _blocks(table: Table, width: int) -> list[Sequence[Line]]:
    widths, title = table.widths(), [[Piece(table.title, "strong")]] * bool(table.title)

    def line(row: Row) -> Line:
        return [Piece(table.line(row.cells, widths), row.role, row.target)]

    def broken(row: Row) -> list[Line]:
        whole, last = table.line(row.cells, widths), cell_text(row.cells[-1]).rstrip()
        parts = wrapped([Piece(whole.removesuffix(last), row.role), Piece(last, row.role)], width)
        return [[piece._replace(target=row.target) for piece in part] for part in parts]

    if not table.rows:
        return [title, wrapped([Piece(table.empty)], width)]
    heading, is_prose = table.heading(widths), table.columns[-1].startswith(_PROSE) and len(table.rows) <= _MAX_WRAPPED
    lines = [part for row in table.rows for part in broken(row)] if is_prose else lazily(table.rows, line)
    return [title, [[Piece(heading, "heading")]] * bool(heading), lines]


class Page(Sequence[Line]):
    def __init__(self, report: Report, how: Arrangement, width: int) -> None:
        self.report = report
        self._blocks: list[Sequence[Line]] = [
            [part for text in report.lines for part in wrapped([Piece(text)], width)],
            report.figure,
        ]
        tables = [_arranged(table, how) for table in report.tables if table.rows or table.empty]
        for table in [table for table in tables if table.rows or not how.text] or tables[-1:]:
            self._blocks += [[[]] * any(self._blocks), *_blocks(table, width)]
        self._starts = list(accumulate(map(len, self._blocks), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: Any) -> Any:
        block = bisect_right(self._starts, range(len(self))[row]) - 1
        return self._blocks[block][row - self._starts[block]]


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
