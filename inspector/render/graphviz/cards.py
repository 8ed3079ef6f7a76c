"""The nodes, clusters and edges that every picture is made of. All text is escaped here."""

import html
from collections.abc import Callable, Iterable, Sequence
from math import sqrt
from typing import NamedTuple

import graphviz

from inspector.base.formatting import printable, shortened
from inspector.program.alike_names import beginning
from inspector.render.palette import EDGE, FAINT, INK, SHARED, Colours
from inspector.views.graph.cards import Card

_BAR_POINTS = 64
FONT = "Helvetica"
_TOOLTIP_WIDTH = 4000  # characters; only a large literal or an embedded kernel is longer
_THINNEST, _THICKEST = 0.8, 5.0


class Page(NamedTuple):
    """The HTML page that a picture is drawn for. Its cards are narrow, so that it can be read without zooming."""

    link: Callable[[Card], str]  # returns the id that a card leads to
    opens: Callable[[Card], bool]  # whether that is the card's inside
    notes: list[str]  # are added as the picture is drawn

    def rest(self, card: Card) -> str:
        return f"{card.rest} ▸".lstrip() if self.opens(card) else card.rest


def escaped(text: object, width: int = 60) -> str:
    """The result is safe inside an HTML label, where a backslash would start one of Graphviz's own escapes."""
    return html.escape(printable(beginning(str(text), width))).replace("\\", "\\\\") or " "


def tooltip(text: str) -> str:
    """The result is safe as a tooltip, in which Graphviz reads entities once and backslashes twice."""
    plain = printable(shortened(text, _TOOLTIP_WIDTH))
    safe: str = graphviz.nohtml(plain.replace("&", "&amp;").replace("\\", "\\" * 4))
    return safe


def swatch(text: str, ink: str = INK) -> str:
    """The markup is one entry of a legend."""
    return f'<td><font point-size="10" color="{ink}">{escaped(text)}</font></td>'


def new_graph(
    title: str,
    notes: Iterable[str],
    legend: Sequence[str],
    headline: Sequence[str] = (),
    page: Page | None = None,
    **attributes: str,
) -> graphviz.Digraph:
    """A page has the title and the headline already, and sets the notes as its own text."""
    rows = []
    if page:
        page.notes.extend(notes)
    else:
        rows.append(f'<font point-size="16"><b>{escaped(title, 120)}</b></font>')
        rows += [f'<font point-size="12" color="{INK}">{escaped(line, 200)}</font>' for line in headline]
        rows += [f'<font point-size="11" color="{FAINT}">{escaped(note, 200)}</font>' for note in notes]
    if legend:
        rows.append(f'<table border="0" cellspacing="4" cellpadding="3"><tr>{"".join(legend)}</tr></table>')
    heading = f'<<table border="0">{"".join(f"<tr><td>{row}</td></tr>" for row in rows)}</table>>' if rows else ""
    return graphviz.Digraph(
        "hlo",
        graph_attr={
            "label": heading,
            "labelloc": "t",
            "fontname": FONT,
            "bgcolor": "white",
            "pad": "0.1" if page else "0.25",
            "nodesep": "0.12" if page else "0.25",
            "ranksep": "0.3",
            **attributes,
        },
        node_attr={
            "shape": "box",
            "style": "filled,rounded",
            "fontname": FONT,
            "fontsize": "11",
            "color": FAINT,
            "fontcolor": INK,
            "margin": "0.12,0.05",
        },
        edge_attr={"color": EDGE, "fontcolor": FAINT, "fontname": FONT, "fontsize": "9", "arrowsize": "0.7"},
    )


def _title(name: str, rest: str, width: int) -> str:
    bold = f"<b>{escaped(name, width)}</b>"
    return f"{bold} {escaped(rest, width)}" if rest else bold


def small(text: str, width: int = 60, ink: str = FAINT) -> str:
    return f'<font point-size="9" color="{ink}">{escaped(text, width)}</font>'


def card_style(
    name: str,
    rest: str = "",
    details: Iterable[str] = (),
    *,
    colours: Colours,
    aside: str = "",
    below: str = "",
    width: int = 60,
) -> dict[str, str]:
    """The node has `name` in bold and `rest` above small `details`, with the markup `aside` and `below`."""
    lines = [_title(name, rest, width), *(small(detail, width) for detail in details if detail)]
    rows = "".join(f'<tr><td align="left">{line}</td></tr>' for line in filter(None, [*lines, below]))
    cells = f'<td><table border="0" cellspacing="0" cellpadding="1">{rows}</table></td>'
    if aside:
        cells += f"<td>{aside}</td>"
    return {
        "label": f'<<table border="0" cellspacing="0" cellpadding="2"><tr>{cells}</tr></table>>',
        "fillcolor": colours.fill,
        "color": colours.border,
        "penwidth": str(colours.weight),
        "margin": "0.07,0.03",
    }


def leading_to(card: Card, page: Page | None) -> dict[str, str]:
    """The attributes make a node a link on the page. The SVG keeps them as a class, which `inline_svgs` reads."""
    return {"class": f"to-{page.link(card)}"} if page and card.site else {}


def cluster_style(name: str, rest: str = "", *, colours: Colours) -> dict[str, str]:
    return {
        "label": f"<{_title(name, rest, 70)}>",
        "labeljust": "l",
        "fontsize": "12",
        "style": "filled,rounded",
        "fillcolor": colours.fill,
        "color": colours.border,
    }


def share_bar(share: float, caption: str, colours: Colours, is_flat: bool = False) -> str:
    """The markup has the caption under the bar or, if flat, beside it."""
    length = _BAR_POINTS // 2 if is_flat else _BAR_POINTS
    filled = min(length, max(1, round(share * length)))
    parts = ((filled, colours.border), (length - filled, SHARED))
    cells = "".join(
        f'<td width="{points}" height="7" fixedsize="true" bgcolor="{fill}"></td>' for points, fill in parts if points
    )
    size = f'width="{length}" height="7" fixedsize="true" align="left"'
    bar = f'<table border="0" cellspacing="0" cellpadding="0" {size}><tr>{cells}</tr></table>'
    rows = f'<td align="left">{bar}</td>{"" if is_flat else "</tr><tr>"}<td align="right">{small(caption)}</td>'
    return f'<table border="0" cellspacing="0" cellpadding="1"><tr>{rows}</tr></table>'


def pen_width(size: int, largest: int) -> str:
    """The width is that of an edge that carries `size` bytes. A square root keeps small ones apart from each other."""
    return f"{_THINNEST + (_THICKEST - _THINNEST) * sqrt(size / max(1, size, largest)):.1f}"
