"""A table as a page shows it: its rows flat and counted, and the largest open."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from inspector.views.table import (
    SHARE,
    TREE,
    Cell,
    Column,
    Row,
    Subject,
    Table,
    depth_first,
    filled_columns,
    name_column,
    open_largest,
    subject_of,
)

_ROWS_OPEN = 24  # that a tree starts with


class PageRow(NamedTuple):
    cells: Sequence[tuple[Column, Cell]]
    subject: Subject
    role: str
    depth: int
    has_children: bool
    is_open: bool
    notes: Sequence[str]


class PageTable(NamedTuple):
    title: str
    columns: Sequence[Column]
    rows: Sequence[PageRow]
    left_out: int  # rows
    empty: str

    @property
    def name_column(self) -> int:
        return name_column(self.columns)

    @property
    def has_verdicts(self) -> bool:
        return any(row.role in ("better", "worse") for row in self.rows)

    @property
    def is_tree(self) -> bool:
        return any(row.has_children for row in self.rows)


def _largest_share(table: Table, row: Row) -> float:
    shares = (cell for column, cell in zip(table.columns, row.cells) if column.kind is SHARE)
    return max((share for share in shares if isinstance(share, int | float)), default=0)


def page_table(table: Table, max_rows: int) -> PageTable:
    """Returns the first rows of the table, without the columns that hold nothing."""
    shown = list(islice(depth_first(table.rows), max_rows))
    count = len(table.rows)
    opened: set[int] = set()
    if any(column.kind is TREE for column in table.columns):
        count = sum(1 for _ in depth_first(table.rows))
        opened.update(
            map(id, open_largest(table.rows, attrgetter("children"), partial(_largest_share, table), _ROWS_OPEN))
        )
    kept = filled_columns(table, [row for _, row in shown])

    def page_row(depth: int, row: Row) -> PageRow:
        cells = [(table.columns[at], row.cells[at]) for at in kept]
        subject = subject_of(table.columns, row)
        return PageRow(
            cells, subject, row.role, depth, bool(row.children), table.is_totals or id(row) in opened, row.notes
        )

    rows = [page_row(depth, row) for depth, row in shown]
    return PageTable(table.title, [table.columns[at] for at in kept], rows, count - len(rows), table.empty)
