"""Offering the selection's evident fix, and applying it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from inspector.edit.fixes import Candidate, first_fix
from inspector.edit.replacements import Change
from inspector.ir.module import Site
from inspector.session.document import Document
from inspector.verify.diagnostics import Diagnostic
from inspector.views.findings import findings_by_instruction
from widgets.context import Controller, peer
from widgets.controllers.editing import Editing
from widgets.state import Place
from widgets.views.devices import DevicesView

if TYPE_CHECKING:
    from inspector.advice.registry import Advice

# Trying a fix checks the whole module, so it is done at intervals and not for each row that the cursor passes.
POLL_SECONDS = 0.15


class _Search(NamedTuple):
    document: Document
    place: Place
    fix: Candidate | None


def _diagnostics_at(document: Document, place: Place) -> list[Diagnostic]:
    """A computation's own diagnostics lead to its first instruction."""
    if not isinstance(place, Site):
        return document.marks.get(None, [])
    own = document.marks.get(place.instruction, [])
    if place.instruction is place.computation.instructions[0]:
        return own + document.marks.get(place.computation, [])
    return own


class Fixing(Controller):
    _editing = peer(Editing)
    _last: _Search | None = None

    def start(self) -> None:
        self._screen.set_interval(POLL_SECONDS, self._poll)

    def apply(self) -> None:
        """Tries the advice on the selection or else the chosen advice, unless the selection has a diagnostic."""
        state = self._state
        finding = state.finding
        if finding is None or finding.place != state.place:
            finding = findings_by_instruction(state.findings).get(state.selected.instruction, finding)
        is_faulty = self._panes.view is self._panes.text and _diagnostics_at(state.document, state.place)
        if finding and finding.advice and not is_faulty:
            self._try(finding.advice)
        elif search := self._finished_search():
            self._apply(search)
        else:
            self._search(self._apply, holds_keys=True)

    def _try(self, advice: "Advice") -> None:
        view = self._panes.views[DevicesView.TITLE]
        assert isinstance(view, DevicesView)
        if advice.change:
            self._panes.show_view(view.TITLE, "Shardings")
        view.try_fix(advice)

    def _apply(self, search: _Search) -> None:
        if search.document is not self._state.document:
            self._status.complain("not fixed: the module has just changed")
        elif search.fix:
            self._editing.make(Change(search.fix.replacement, f"applied the fix ({search.fix.action})"))
        elif _diagnostics_at(search.document, search.place):
            self._status.say("this has no evident fix; i edits it")
        else:
            self._status.say("there is nothing to fix here; n goes to the next finding")

    def _finished_search(self) -> _Search | None:
        """Returns the last one, if it was for what is selected now."""
        last = self._last
        if last and last.document is self._state.document and last.place == self._state.place:
            return last
        return None

    def _search(self, done: Callable[[_Search], None], holds_keys: bool) -> None:
        document = self._state.document
        place = self._state.place

        def work() -> _Search:
            return _Search(document, place, first_fix(document, _diagnostics_at(document, place)))

        def fail(message: str) -> None:
            self._keep(_Search(document, place, None))
            self._status.complain(message)

        # The edits' lane, so that an edit replaces the search.
        self._state.background.run("document", work, done, fail, holds_keys)

    def _keep(self, search: _Search) -> None:
        self._last = search

    def _poll(self) -> None:
        state = self._state
        if state.version is None or self._prompt.is_open or state.background.is_running("document"):
            self._status.offer_fix("")
            return
        search = self._finished_search()
        self._status.offer_fix(search.fix.action if search and search.fix else "")
        if search is None and _diagnostics_at(state.document, state.place):
            self._search(self._keep, holds_keys=False)
