"""The panels that a page's rows, boxes and bars open. The rest of the module stays out of the page."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, zip_longest
from typing import NamedTuple

from inspector.analysis.collectives.cause import CauseKind
from inspector.base.formatting import dot_separated, sentence, shortened
from inspector.ir.module import Frame, Site
from inspector.program.scopes import place_of
from inspector.program.sources import short_source, source_files
from inspector.render.html.paths import Paths, file_name
from inspector.session.document import Document
from inspector.session.python_lines import Lead, blamed_lead, leads_of
from inspector.session.python_quotes import PythonQuotes, Quote
from inspector.text.frames import is_library
from inspector.views.highlighting import highlighted
from inspector.views.report import Entry, Fact, Line, Piece
from inspector.views.table import Subject, Target
from inspector.views.topics.collectives import cause_at
from inspector.views.topics.measured import instruction_time_text

_MAX_PIECE_LENGTH = 500  # characters of one shape, literal or attribute
_MAX_TEXT_LENGTH = 2000
_MAX_LEADS = 3
_MAX_CALLERS = 6
_MEMBER_COLUMNS = 2
# How many members all panels together list, and how many of those open a panel of their own, at each depth.
_MEMBER_BUDGETS = ((8000, 500), (2000, 50), (300, 0))


class PythonLine(NamedTuple):
    frame: Frame
    place: str  # as tables show it
    reason: str
    quote: Quote | None
    callers: tuple[Frame, ...]  # innermost first


class Mention(NamedTuple):
    place: str
    text: Line
    facts: Sequence[Fact] = ()


class Member(NamedTuple):
    name: str
    figures: Sequence[str]
    source: str
    link: str  # empty past the page's budget


class Panel(NamedTuple):
    subject: Subject
    line: PythonLine | None  # the subject's own
    member_columns: Sequence[str]
    members: Sequence[Member]  # the first of them
    instruction: str  # the target's name, if it has text
    other_lines: Sequence[PythonLine]  # of the instruction


def _abridged(line: Line, paths: Paths) -> Iterator[Piece]:
    """A page colours only the roles that help to find one's way."""
    room = _MAX_TEXT_LENGTH
    for piece in (piece for piece in line if piece.text):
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
        yield Fact("one run", time)
    if not document.verification.is_broken and (cause := cause_at(document, inst)):
        yield Fact("cause", f"{cause.kind}: {cause.text}")


def _fair_share(lengths: Sequence[int], budget: int) -> int:
    """Returns how many items each list may keep, so that the short ones are whole and all fit the budget."""
    return bisect_right(range(1, budget + 1), budget, key=lambda most: sum(min(most, one) for one in lengths))


def _unwrapped(subject: Subject) -> Subject:
    """Returns the subject with its only member made one with it. A group stays as it is."""
    while len(subject.members) == 1:
        only, labels = subject.members[0], dict(subject.figures)
        figures = [*subject.figures, *(pair for pair in only.figures if pair[0] not in labels)]
        subject = subject._replace(figures=figures, target=subject.target or only.target, members=only.members)
    return subject


def _key(subject: Subject) -> tuple[object, ...]:
    first = next((member.name for member in subject.members), None)
    return subject.name, *subject.figures, *subject.notes, subject.source, subject.target, len(subject.members), first


class Mentions:
    """Hands out an address for each subject. `documents` are those that a target may be in, the main one first."""

    def __init__(
        self, documents: Sequence[Document], paths: Paths, quotes: PythonQuotes | None, prefix: str, share: float
    ) -> None:
        self._prefix = prefix
        self._share = share  # of the budgets
        self._subjects: list[Subject] = []
        self._links: dict[tuple[object, ...], str] = {}
        self._documents = documents
        self._paths = paths
        self._quotes = quotes
        self._leads = cache(leads_of)
        self._whole_source = cache(self._find_source)

    def link(self, subject: Subject) -> str:
        """Returns the address of a panel that opens on the subject, or nothing if there is no more to tell of it."""
        if not subject.members and not isinstance(subject.target, Site | int):
            return ""
        if (key := _key(subject)) not in self._links:
            self._links[key] = f"#{self._prefix}p{len(self._subjects)}"
            self._subjects.append(subject)
        return self._links[key]

    def entry_link(self, entry: Entry) -> str:
        return self.link(Subject(entry.heading, (), entry.source, entry.target, entry.members, [sentence(entry.text)]))

    def panels(self) -> Iterator[tuple[str, Callable[[], Panel]]]:
        """Yields each panel's id and what builds it."""
        done = 0
        for rows, links in _MEMBER_BUDGETS:
            subjects = list(map(_unwrapped, self._subjects[done:]))
            most = max(1, _fair_share([len(one.members) for one in subjects if one.members], int(rows * self._share)))
            lists = [one.members[:most] for one in subjects]
            self._link_members(lists, int(links * self._share))
            for subject, listed in zip(subjects, lists):
                yield f"{self._prefix}p{done}", partial(self._panel, subject, listed)
                done += 1

    def _link_members(self, lists: Sequence[Sequence[Subject]], budget: int) -> None:
        """Adds that many panels: for members that are groups themselves, and then for the first of each list."""
        members = filter(None, chain.from_iterable(zip_longest(*filter(None, lists))))
        limit = len(self._subjects) + budget
        for member in sorted(members, key=lambda member: len(member.members) < 2):
            if len(self._subjects) < limit:
                self.link(member)

    def _document_of(self, target: Target) -> Document:
        if not isinstance(target, Site):
            return self._documents[0]
        return next(document for document in self._documents if target.computation in document.module.starts)

    def _python_line(self, document: Document, lead: Lead) -> PythonLine:
        """Files on this machine hold the present code, which an older module was not compiled from."""
        is_current = document is self._documents[0] or document is self._documents[0].earliest
        quote = self._quotes.quote(lead.frame, document.module.source.path) if self._quotes and is_current else None
        callers = [frame for frame in lead.callers if not is_library(frame)]
        place = short_source(document.index, str(lead.frame))
        is_told = lead.is_own or lead.reason.partition(":")[0] in list(CauseKind)  # among the instruction's facts
        return PythonLine(lead.frame, place, "" if is_told else lead.reason, quote, tuple(callers[:_MAX_CALLERS]))

    def _find_source(self, document: Document, source: str) -> str:
        """Returns the line with the whole path of its file, which a table may have shortened."""
        line = source.rpartition(":")[2]
        indexes = filter(None, (document.index, document.index.earliest))
        lines = (f"{file}:{line}" for index in indexes for file in sorted(source_files(index)))
        return next((one for one in lines if source in (one, short_source(document.index, one))), source)

    def _leads_of(self, document: Document, target: Target) -> list[Lead]:
        return self._leads(document, target.instruction)[:_MAX_LEADS] if isinstance(target, Site) else []

    def python_line(self, source: str | None, target: Target) -> PythonLine | None:
        """Returns that line, with its callers if the target came from there."""
        if not source or not self._documents:
            return None
        document = self._document_of(target)
        source = self._whole_source(document, source)
        lead = next((lead for lead in self._leads_of(document, target) if str(lead.frame) == source), None)
        suspect = target.instruction if isinstance(target, Site) else None
        return self._python_line(document, lead or blamed_lead(document, "", source, [suspect]))

    def _member(self, member: Subject, columns: Sequence[str]) -> Member:
        figures = dict(reversed(member.figures))
        source = member.source and short_source(self._document_of(member.target).index, member.source)
        link = self._links.get(_key(member), "")
        return Member(member.name, [figures.get(column, "") for column in columns], source or "", link)

    def _panel(self, subject: Subject, listed: Sequence[Subject]) -> Panel:
        target = subject.target
        labels = dict.fromkeys(label for member in listed for label, _ in member.figures)
        columns = list(labels)[:_MEMBER_COLUMNS]
        members = [self._member(member, columns) for member in listed]
        line = self.python_line(subject.source, target)
        if not isinstance(target, Site | int):
            return Panel(subject, line, columns, members, "", ())
        document = self._document_of(target)
        leads = (lead for lead in self._leads_of(document, target) if not line or lead.frame != line.frame)
        others = [self._python_line(document, lead) for lead in leads]
        name = target.instruction.name if isinstance(target, Site) else f"line {target:,}"
        return Panel(subject, line, columns, members, name, others)

    def describe(self, target: Site | int) -> Mention:
        if isinstance(target, int):
            document = self._documents[0]
            source = document.module.source
            text = self._paths.shortened_in(source.file_text[slice(*source.file_lines.span(target))])
            return Mention(file_name(source.path), [Piece(shortened(text, _MAX_TEXT_LENGTH))])
        document = self._document_of(target)
        place = f"In {target.computation.name}, at line {document.module.line_of(target):,}"
        if document is not self._documents[0]:
            place += f" of {file_name(document.module.source.path)}"
        return Mention(
            place=place,
            text=list(_abridged(highlighted(document.module, target, folded=False), self._paths)),
            facts=list(_facts(document, target)),
        )
