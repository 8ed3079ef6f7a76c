"""The instructions that a page mentions, and what it tells of each. The rest of the module stays out of it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from inspector.base.formatting import dot_separated, shortened
from inspector.ir.module import Frame, Site
from inspector.program.scopes import place_of
from inspector.render.html.paths import Paths, file_name
from inspector.session.document import Document
from inspector.session.python_lines import Lead, leads_of
from inspector.session.python_quotes import PythonQuotes, Quote
from inspector.text.frames import is_library
from inspector.views.highlighting import highlighted
from inspector.views.report import Fact, Line, Piece
from inspector.views.table import Subject, Target
from inspector.views.topics.collectives import cause_at
from inspector.views.topics.measured import instruction_time_text

_MAX_PIECE_LENGTH = 500  # characters of one shape, literal or attribute
_MAX_TEXT_LENGTH = 2000
_MAX_LEADS = 3
_MAX_CALLERS = 4


class PythonLine(NamedTuple):
    frame: Frame
    reason: str
    quote: Quote | None
    callers: Sequence[Frame]  # innermost first


class Mention(NamedTuple):
    name: str
    place: str
    text: Line
    facts: Sequence[Fact] = ()
    python: Sequence[PythonLine] = ()


def _abridged(line: Line, paths: Paths) -> Iterator[Piece]:
    """A page colours only the roles that help to find one's way."""
    room = _MAX_TEXT_LENGTH
    for piece in line:
        if room <= 0:
            yield Piece(" …")
            return
        text = shortened(paths.shortened_in(piece.text), _MAX_PIECE_LENGTH)
        room -= len(text)
        yield Piece(text, piece.role if piece.role in ("name", "shape", "opcode", "key", "error") else "")


def _facts(document: Document, site: Site) -> Iterator[Fact]:
    inst = site.instruction
    for mark in document.marks.get(inst, ()):
        yield Fact(mark.severity, f"{mark.message} ({mark.rule})")
    place = place_of(document.index, inst)
    if place.path or place.phase:
        yield Fact("scope", dot_separated(place.path, place.phase))
    if time := instruction_time_text(document, inst):
        yield Fact("time", time)
    if not document.verification.is_broken and (cause := cause_at(document, inst)):
        yield Fact("cause", f"{cause.kind}: {cause.text}")


class Mentions:
    """Hands out an anchor for each target. `documents` are those that a target may be in, the main one first."""

    def __init__(self, documents: Sequence[Document], paths: Paths, quotes: PythonQuotes | None) -> None:
        self.subjects: dict[str, Subject] = {}  # by anchor
        self._anchors: dict[Hashable, str] = {}
        self._documents = documents
        self._paths = paths
        self._quotes = quotes

    def link(self, subject: Subject) -> str:
        """Returns the address of a panel that opens on the subject."""
        key = subject.name, tuple(subject.figures), subject.source, subject.target, len(subject.members)
        anchor = self._anchors.setdefault(key, f"p{len(self._anchors)}")
        self.subjects.setdefault(anchor, subject)
        return f"#{anchor}"

    def anchor(self, target: Target) -> str:
        """Empty for a target that has no text."""
        if not isinstance(target, Site | int):
            return ""
        name = target.instruction.name if isinstance(target, Site) else f"Line {target:,}"
        return self.link(Subject(name, target=target))[1:]

    def link_at(self, offset: int) -> str:
        return f"#{self.anchor(self.site_at(offset))}"

    def site_at(self, offset: int) -> Site:
        """The instruction that starts there, in the main document."""
        module = self._documents[0].module
        starts = ((computation, offset - start) for computation, start in module.starts.items() if start <= offset)
        return next(
            Site(computation, inst)
            for computation, start in starts
            if start < computation.length
            for inst in computation.instructions
            if inst.start == start
        )

    def _document_of(self, site: Site) -> Document:
        return next(document for document in self._documents if site.computation in document.module.starts)

    def _python_line(self, document: Document, lead: Lead) -> PythonLine:
        """Files on this machine hold the present code, which an older module was not compiled from."""
        is_current = document is self._documents[0] or document is self._documents[0].earliest
        quote = self._quotes.quote(lead.frame, document.module.source.path) if self._quotes and is_current else None
        outer = lead.stack[lead.stack.index(lead.frame) + 1 :]
        callers = list(dict.fromkeys(frame for frame in outer if not is_library(frame)))
        return PythonLine(lead.frame, lead.reason, quote, callers[:_MAX_CALLERS])

    def python_lines(self, target: Target) -> list[PythonLine]:
        """The one to blame comes first."""
        if not isinstance(target, Site):
            return []
        document = self._document_of(target)
        return [self._python_line(document, lead) for lead in leads_of(document, target.instruction)[:_MAX_LEADS]]

    def describe(self, target: Site | int) -> Mention:
        if isinstance(target, int):
            document = self._documents[0]
            source = document.module.source
            text = self._paths.shortened_in(source.file_text[slice(*source.file_lines.span(target))])
            return Mention(f"Line {target:,}", file_name(source.path), [Piece(shortened(text, _MAX_TEXT_LENGTH))])
        document = self._document_of(target)
        place = f"In {target.computation.name}, at line {document.module.line_of(target):,}"
        if document is not self._documents[0]:
            place += f" of {file_name(document.module.source.path)}"
        return Mention(
            name=target.instruction.name,
            place=place,
            text=list(_abridged(highlighted(document.module, target, folded=False), self._paths)),
            facts=list(_facts(document, target)),
            python=self.python_lines(target),
        )
