"""The rows of the source pane: one computation with its comments, or the module's header."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from inspector.ir.diagnostics import Diagnostic
from inspector.ir.formatting import shortened
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.source import Span
from inspector.report.render.model import Line, Piece
from inspector.report.topics.problems import SIGNS
from inspector.report.views.highlighting import highlighted
from inspector.session.document import Document
from inspector.text.printer import one_line

_COMMENT_LINE = re.compile(r"^([ \t]*+//[^\r\n]*+)", re.MULTILINE)
_ANY_LINE = re.compile(r"^([ \t]*+\S[^\r\n]*+)", re.MULTILINE)  # for text that could not be read
_TRAILING_COMMENT = re.compile(r"[ \t]*+//[^\r\n]*+")
_HEADER_PART = re.compile(r"[^\r\n]{1,4000}?(?:(?=, [a-z_]++=[{0-9tf])|(?=[\r\n])|\Z)|[^\r\n]{4000}")
_MAX_SIGNATURE_LENGTH = 100


class Overlay(NamedTuple):
    """What is laid over the text besides the verifier's marks."""

    signs: Mapping[Instruction, Piece] = {}  # in the gutter
    dims_others: bool = False


class SourceView(NamedTuple):
    """How the user has chosen to see the text."""

    is_folded: bool = True


class _Text(NamedTuple):
    span: Span
    role: str


class SourceRows(Sequence[Line]):
    def __init__(self, document: Document, computation: Computation | None, folded: bool, overlay: Overlay) -> None:
        self.document = document
        self.computation = computation
        self._folded = folded
        self._overlay = overlay
        self._module = document.module
        self._text = document.module.source.text
        self._entries = list(self._of_computation(computation) if computation else self._of_header())
        self._number_width = len(str(len(self._module.source.file_lines)))
        self._line = lru_cache(maxsize=1024)(self._build)

    def _comments(self, start: int, end: int, pattern: re.Pattern[str] = _COMMENT_LINE) -> Iterator[_Text]:
        return (_Text(Span(*found.span(1)), "comment") for found in pattern.finditer(self._text, start, end))

    def _of_header(self) -> Iterator[Instruction | _Text]:
        start = self._module.span.start
        end = min(self._module.starts.values())
        if "HloModule" not in self._text[:start]:
            yield from self._comments(0, start)
        parts = [_Text(Span(*found.span()), "") for found in _HEADER_PART.finditer(self._text, start, end)]
        yield from parts or [_Text(Span(start, start), "")]

    def _of_computation(self, computation: Computation) -> Iterator[Instruction | _Text]:
        text = self._text
        start = self._module.starts[computation]
        end = start + computation.length
        yield from self._comments(max(text.rfind("\n\n", 0, start), text.rfind("\n}", 0, start), 0), start)
        yield _Text(Span(start, start + computation.header_end), "keyword")
        closing = text.rfind("}", start + computation.instructions[-1].end, end)
        if computation.fully_parsed and text.find("//", start, end) < 0:
            yield from computation.instructions
        else:
            at = start + computation.header_end
            between = _COMMENT_LINE if computation.fully_parsed else _ANY_LINE
            for inst in computation.instructions:
                yield from self._comments(at, start + inst.start, between)
                yield inst
                at = max(at, start + inst.end)
            yield from self._comments(at, end if closing < 0 else closing, between)
        if closing >= 0:
            yield _Text(Span(closing, end), "keyword")

    @cached_property
    def _row_of(self) -> dict[object, int]:
        return dict(zip(self._entries, range(len(self._entries))))

    def row_of(self, place: Instruction | int) -> int:
        """Returns the row of an instruction, or of a line of the header."""
        if isinstance(place, Instruction):
            return self._row_of.get(place, 0)
        return next((row for row in range(len(self)) if self.line_number(row) >= place), 0)

    def site_at(self, row: int) -> Site | None:
        entry = self._entries[row]
        return Site(self.computation, entry) if self.computation and isinstance(entry, Instruction) else None

    def _span(self, row: int) -> Span:
        entry = self._entries[row]
        return entry.span if isinstance(entry, _Text) else self._module.span_of(self.document.index.site(entry))

    def line_number(self, row: int) -> int:
        return self._module.source.position(self._span(row).start).line

    def _problems(self, row: int) -> Sequence[Diagnostic]:
        entry = self._entries[row]
        marks = self.document.marks
        source = self._module.source
        if isinstance(entry, Instruction):
            return marks.get(entry, ())
        return [
            d
            for d in marks.get(self.computation, ())
            if source.position(entry.span.start) <= d.start < source.end_position(entry.span)
        ]

    def _instruction_pieces(self, site: Site) -> tuple[Piece, Line]:
        """Returns the overlay's sign for the gutter, and the text."""
        inst = site.instruction
        signs = self._overlay.signs
        comment = _TRAILING_COMMENT.match(self._text, self._module.span_of(site).end)
        body = [
            Piece("  "),
            *highlighted(self._module, site, self._folded),
            Piece(comment[0] if comment else "", "comment"),
        ]
        if self._overlay.dims_others and inst not in signs:
            body = [piece._replace(role="faint") for piece in body]
        return signs.get(inst) or Piece("↻" if inst in self.document.on_cycles else " ", "error"), body

    def _text_pieces(self, entry: _Text) -> Line:
        text = one_line(self._text[entry.span.start : entry.span.end])
        if self._folded and entry.role == "keyword":
            text = shortened(text, _MAX_SIGNATURE_LENGTH)
        return [Piece(text, entry.role)]

    def _build(self, row: int) -> Line:
        entry = self._entries[row]
        problems = self._problems(row)
        sign = Piece(SIGNS[problems[0].severity], problems[0].severity) if problems else Piece(" ", "faint")
        if isinstance(entry, _Text):
            overlay_sign = Piece(" ")
            body = self._text_pieces(entry)
        else:
            overlay_sign, body = self._instruction_pieces(self.document.index.site(entry))
        return [sign, overlay_sign, Piece(f"{self.line_number(row):>{self._number_width}} ", sign.role), *body]

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, row: Any) -> Any:
        return self._line(range(len(self))[row])
