"""A view as the output of a notebook's cell.

An output shares its page with the notebook, so it has no id, style sheet or script. Its colours are mixed with the
page's own ink, to suit any theme, and it still reads where a viewer strips its styles.
"""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inspector.base.formatting import plural, printable
from inspector.render.html.paths import Paths
from inspector.render.palette import INKS
from inspector.render.terminal.figure_lines import figure_lines
from inspector.render.terminal.table_layout import flat_rows
from inspector.views.report import Hint, Line, Piece, Report
from inspector.views.table import TREE, Column, Row, Table, filled_columns

_ROWS = 10
_TREE_ROWS = 30  # a tree comes fitted to a screen, and its last rows matter as much as its first
_ENTRIES = 5
_TABLES_OPEN = 2
_FIGURE_WIDTH = 100
_LEAST_SCALE = 0.8  # at which a graph can still be read
_HINTS = {
    Hint.AXES_CAN_BE_NAMED: 'mesh={"NAME": SIZE, ...} names the axes.',
    Hint.CHIP_CAN_BE_CHOSEN: 'chip="h100", or another, predicts the time of a step.',
    Hint.CHIP_GIVES_SECONDS: 'chip="h100", or another, also gives the seconds at stake.',
}


class _ShortTable(NamedTuple):
    whole: Table
    columns: Sequence[tuple[int, Column]]  # those that hold something, each with its position
    rows: Sequence[Row]
    left_out: int


def _short(table: Table) -> _ShortTable:
    rows = flat_rows(table)
    is_long = table.is_totals or any(column.kind is TREE for column in table.columns)
    shown = rows[: _TREE_ROWS if is_long else _ROWS]
    columns = [(at, table.columns[at]) for at in filled_columns(table, shown)]
    return _ShortTable(table, columns, shown, len(rows) - len(shown))


def _style_of(role: str) -> str:
    if role in ("faint", "dim"):
        return "opacity:.7"
    ink = INKS[role].on_light if role in INKS else ""
    colour = re.search(r"(?<!on )#\w{6}", ink)
    return f"color:color-mix(in srgb,{colour[0]} 65%,currentColor)" if colour else ""


def _runs(line: Line) -> list[Piece]:
    """Returns the line with one piece for each run of a role, since a plot has a piece for each character."""
    return [Piece("".join(one.text for one in run), role) for role, run in groupby(line, lambda piece: piece.role)]


@cache
def _templates() -> Environment:
    loader = PackageLoader("inspector.render.html")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def report_fragment(report: Report, paths: Paths, attachment: str = "") -> str:
    """Returns the report's first rows, with its lesser tables folded. `attachment` is markup to follow its lines."""
    tables = [_short(table) for table in report.tables if table.rows or table.empty]
    opened = [table for table in tables if table.whole.is_main] or tables[:_TABLES_OPEN]
    return (
        _templates()
        .get_template("notebook.html.j2")
        .render(
            report=report,
            attachment=Markup(attachment),
            figure=list(map(_runs, figure_lines(report.figure, _FIGURE_WIDTH))),
            hints=[_HINTS[hint] for hint in report.hints if hint in _HINTS],
            opened=opened,
            folded=[table for table in tables if not any(table is one for one in opened)],
            max_entries=_ENTRIES,
            text=lambda value: printable(paths.shortened_in(value)),
            style_of=_style_of,
            plural=plural,
        )
    )


def svg_with_short_paths(svg: bytes, paths: Paths) -> str:
    """Returns Graphviz's picture without its comments, and with the paths of its texts and tooltips shortened."""
    ElementTree.register_namespace("", "http://www.w3.org/2000/svg")
    ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.text = element.text and paths.shortened_in(element.text)
        element.attrib = {name: paths.shortened_in(value) for name, value in element.attrib.items()}
    return ElementTree.tostring(root, encoding="unicode")


def image(svg: str, description: str) -> str:
    """Returns the picture as an image, which keeps its ids to itself, in a box that scrolls if it is large."""
    width = float(ElementTree.fromstring(svg).attrib["viewBox"].split()[2])
    markup = Markup(
        '<div style="overflow:auto;max-height:72em"><img alt="{}" src="data:image/svg+xml;base64,{}" width="{:.0f}"'
        ' style="max-width:100%;min-width:{:.0f}px;margin:0;border-radius:4px"></div>'
    )
    return markup.format(description, b64encode(svg.encode()).decode(), width, _LEAST_SCALE * width)


def frame(page: str, title: str, fallback: str) -> str:
    """Returns a whole page in a sandbox, and below it the markup of `fallback` for viewers that strip frames."""
    markup = Markup(
        '<iframe title="{}" sandbox="allow-scripts" srcdoc="{}"'
        ' style="width:100%;height:720px;border:1px solid #8886;border-radius:4px;box-sizing:border-box"></iframe>'
        '<details><summary style="cursor:pointer;opacity:.7">Summary, for viewers that do not show the page</summary>'
        "{}</details>"
    )
    return markup.format(title, page, Markup(fallback))
