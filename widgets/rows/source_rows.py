"""The rows of the source pane as they are drawn: a margin, and the highlighted text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inspector.base.formatting import shortened
from inspector.ir.module import Instruction, Site
from inspector.text.printer import one_line
from inspector.verify.diagnostics import Diagnostic
from inspector.views.highlighting import highlighted, with_opcode_in_view
from inspector.views.report import Line, Piece
from inspector.views.topics.problems import SIGNS
from widgets.rows.gutter import ADVICE_SIGN, Gutter, Overlay
from widgets.rows.listing import CallerName, Entry, Listing, Text
from widgets.rows.side import Side
from widgets.rows.wrapping import wrapped

_TRAILING_COMMENT = re.compile(r"[ \t]*+//[^\r\n]*+")
_MAX_SIGNATURE_LENGTH = 100
_MAX_INDENT = 8  # levels
_ROLE_OF_TEXT = {"signature": "keyword", "brace": "keyword", "comment": "comment", "header": ""}
_MAX_KEPT_ROWS = 1024


class SourceView(NamedTuple):
    """How the user has chosen to see the text."""

    is_folded: bool = True
    hides_plumbing: bool = False
    opened: Mapping[CallerName, bool] = {}  # the callers that were opened in place, or closed


class Look(NamedTuple):
    """How a listing is drawn."""

    is_folded: bool = True
    overlay: Overlay = Overlay()
    gutter: Gutter = Gutter()


class _Row(NamedTuple):
    margin: Line
    body: Line


class SourceRows(Sequence[Line]):
    """With `side`, these are one side of a diff, and blank where only the other side has a row."""

    def __init__(self, listing: Listing, look: Look, side: Side | None = None) -> None:
        self.listing = listing
        self.document = side.document if side else listing.document
        self._look = look
        self._side = side
        self._module = self.document.module
        self._text = self._module.source.text
        self._number_width = len(str(len(self._module.source.file_lines)))
        self._built: dict[int, _Row] = {}

    def _row(self, row: int) -> _Row:
        """`lru_cache` of a bound method would make a cycle, which keeps each draft of a large module alive."""
        if row not in self._built:
            if len(self._built) >= _MAX_KEPT_ROWS:
                self._built.clear()
            self._built[row] = self._build(row)
        return self._built[row]

    def _entry(self, row: int) -> Entry | None:
        entry = self.listing.entries[row]
        return self._side.own(entry) if self._side else entry

    def site_at(self, row: int) -> Site | None:
        entry = self._entry(row)
        return self.document.index.site(entry) if isinstance(entry, Instruction) else None

    def _line_number(self, entry: Entry) -> int:
        start = entry.span.start if isinstance(entry, Text) else self.document.index.offset(entry)
        return self._module.source.position(start).line

    def line_number(self, row: int) -> int:
        """Returns 0 for a blank row."""
        entry = self._entry(row)
        return self._line_number(entry) if entry else 0

    def row_of_line(self, line: int) -> int:
        return next((row for row in range(len(self)) if self.line_number(row) >= line), 0)

    def tint(self, row: int) -> str:
        """Returns the role of the row's background."""
        entry = self._entry(row)
        return self._side.tint(entry) if self._side and isinstance(entry, Instruction) else ""

    def _problems(self, entry: Entry) -> Sequence[Diagnostic]:
        marks = self.document.marks
        source = self._module.source
        if isinstance(entry, Instruction):
            return marks.get(entry, ())
        return [
            d
            for d in marks.get(entry.computation, ())
            if source.position(entry.span.start) <= d.start < source.end_position(entry.span)
        ]

    def _margin(self, entry: Entry) -> list[Piece]:
        look = self._look
        sign = overlay_sign = bar = Piece(" ", "faint")
        if isinstance(entry, Instruction):
            bar = look.gutter.weights.bar(entry)
            if entry in look.gutter.advice:
                sign = ADVICE_SIGN
            if entry in look.overlay.signs:
                overlay_sign = look.overlay.signs[entry]
            elif entry in self.document.on_cycles:
                overlay_sign = Piece("↻", "error")
        if problems := self._problems(entry):
            sign = Piece(SIGNS[problems[0].severity], problems[0].severity)
        return [sign, overlay_sign, Piece(f"{self._line_number(entry):>{self._number_width}} ", sign.role), bar]

    def _instruction_body(self, site: Site) -> Line:
        look = self._look
        changed = self._side.marked(site, look.is_folded) if self._side else None
        body = list(changed or highlighted(self._module, site, look.is_folded))
        if comment := _TRAILING_COMMENT.match(self._text, self._module.span_of(site).end):
            body.append(Piece(comment[0], "comment"))
        if look.overlay.dims_others and site.instruction not in look.overlay.signs:
            return [piece._replace(role="faint") for piece in body]
        return body

    def _text_body(self, entry: Text) -> Line:
        text = one_line(self._text[entry.span.start : entry.span.end])
        if self._look.is_folded and entry.kind == "signature":
            text = shortened(text, _MAX_SIGNATURE_LENGTH)
        return [Piece(text, _ROLE_OF_TEXT[entry.kind])]

    def _guides(self, row: int) -> Piece:
        return Piece(" │" * min(self.listing.depths[row], _MAX_INDENT), "dim")

    def _build(self, row: int) -> _Row:
        entry = self._entry(row)
        if entry is None:
            return _Row([], [])
        margin = [*self._margin(entry), self._guides(row)]
        if isinstance(entry, Text):
            return _Row(margin, self._text_body(entry))
        margin.append(Piece("▾" if self.listing.is_open(row) else " ", "keyword"))
        return _Row(margin, self._instruction_body(self.document.index.site(entry)))

    def squeezed(self, row: int, width: int) -> Line:
        """Returns the row as it is drawn on one line of that width."""
        line: Line = self[row]
        return with_opcode_in_view(line, width) if self._look.is_folded else line

    def wrapped(self, row: int, width: int, most_rows: int) -> list[Line]:
        margin, body = self._row(row)
        hanging = [Piece(" " * (self._number_width + 4)), self._guides(row), Piece("   ")]
        return wrapped(margin, body, hanging, width, most_rows)

    def __len__(self) -> int:
        return len(self.listing.entries)

    def __getitem__(self, row: Any) -> Any:
        margin, body = self._row(range(len(self))[row])
        return [*margin, *body]
