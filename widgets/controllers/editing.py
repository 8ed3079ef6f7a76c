"""Editing in place. A quick check answers each key, and the whole module's follows."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.base.formatting import listed
from inspector.edit.completion import completion
from inspector.edit.edits import EditCheck, check_edit, check_insertion, editable, same_place
from inspector.edit.open_file import rescue
from inspector.edit.renaming import renamed
from inspector.edit.replacements import Change, Replacement
from inspector.edit.restructuring import inserted
from inspector.ir.module import Module, Site
from inspector.ir.source import Span
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.report import Piece
from inspector.views.topics.problems import SIGNS, changed_problems
from widgets.context import Controller, peer
from widgets.controllers.comparing import Comparing
from widgets.controllers.selection import Selection
from widgets.overview import is_quick
from widgets.prompt import Request
from widgets.rows.gutter import Overlay
from widgets.snapshot import Snapshot
from widgets.state import History

_MAX_UNDO_STEPS = 100
_MAX_COMPLETIONS_LISTED = 20
_SECONDS_UNTIL_PANES = 0.05  # after the findings of a draft, so that those are drawn first
_NOT_EDITABLE = "this cannot be edited here; e opens your editor"


class _Typing(NamedTuple):
    """An edit whose text is being typed."""

    base: Snapshot
    site: Site
    original: str
    change_for: Callable[[str], Change]  # raises HloError if the text will not do
    quick_check: Callable[[str], EditCheck] | None = None
    completion: Callable[[str], str] | None = None
    placeholder: str = ""
    is_draft_of_selection: bool = False  # so the panels can show it in the selection's place


class Editing(Controller):
    _selection = peer(Selection)
    _comparing = peer(Comparing)

    def edit(self) -> None:
        if self._state.header_line:
            self._edit_header()
        elif site := self._site_to_edit():
            self._edit_instruction(site)

    def _edit_instruction(self, site: Site) -> None:
        base = self._state.snapshot
        span = base.document.module.span_of(site)
        original = editable(base.text[span.start : span.end])
        if original is None:
            self._status.complain(_NOT_EDITABLE)
            return
        typing = _Typing(
            base=base,
            site=site,
            original=original,
            change_for=lambda text: Change(Replacement(span, text), "edited", span.start),
            quick_check=partial(check_edit, base.document, site),
            completion=partial(self._complete, base.document.module, site, False),
            is_draft_of_selection=True,
        )
        self._ask(typing, original)

    def _edit_header(self) -> None:
        base = self._state.snapshot
        module = base.document.module
        span = Span(module.span.start, module.header_end)
        original = editable(base.text[span.start : span.end])
        if not original:
            self._status.complain(_NOT_EDITABLE)
            return
        typing = _Typing(
            base=base,
            site=self._state.selected,
            original=original,
            change_for=lambda text: Change(Replacement(span, text), "edited the header"),
        )
        self._ask(typing, original)
        start = module.source.position(span.start)
        if problem := next((d for d in base.document.marks.get(None, ()) if d.line == start.line), None):
            self._prompt.cursor_position = problem.column - start.column

    def insert(self) -> None:
        if site := self._site_to_edit():
            document = self._state.document
            typing = _Typing(
                base=self._state.snapshot,
                site=site,
                original="",
                change_for=partial(inserted, document.module, site),
                quick_check=partial(check_insertion, document, site),
                completion=partial(self._complete, document.module, site, True),
                placeholder=f"name = shape opcode(operands), to go below {site.instruction.name}",
            )
            self._ask(typing, "")

    def rename(self) -> None:
        if site := self._site_to_edit():
            typing = _Typing(
                base=self._state.snapshot,
                site=site,
                original=site.instruction.name,
                change_for=partial(renamed, self._state.document.module, site),
                placeholder=f"a new name for {site.instruction.name}",
            )
            self._ask(typing, typing.original)

    def restructure(self, change_at: Callable[[Module, Site], Change]) -> None:
        if site := self._site_to_edit():
            try:
                self.make(change_at(self._state.document.module, site))
            except HloError as error:
                self._status.complain(str(error))

    def _site_to_edit(self) -> Site | None:
        """Returns None, and says why, if the cursor is not on an instruction of the open module."""
        state = self._state
        if state.header_line:
            self._status.complain("select an instruction first; i edits the header")
            return None
        if state.old_site:
            self._status.complain("only the new side can be edited, and this is on the old one")
            return None
        return state.selected

    def _ask(self, typing: _Typing, text: str) -> None:
        request = Request(
            changed=partial(self._preview, typing),
            accepted=partial(self._accept, typing),
            cancelled=partial(self._abandon, typing),
            completion=typing.completion,
        )
        self._put_typing_first(not is_quick(typing.base.document))
        self._prompt.open(text, typing.placeholder, request)
        keys = "Enter keeps the edit, and Esc drops it"
        self._status.say(f"{keys}; Tab completes" if typing.completion else keys)

    def _put_typing_first(self, is_first: bool) -> None:
        self._state.puts_typing_first = is_first
        self._state.background.hold_turns(is_first)

    def _complete(self, module: Module, site: Site, is_inserting: bool, typed: str) -> str:
        addition, candidates = completion(module, site, typed, is_inserting)
        if not addition:
            self._state.background.cancel("draft")  # its message would replace this one
            self._status.say(listed(candidates, _MAX_COMPLETIONS_LISTED) or "nothing completes this")
        return addition

    def replace_all(self, snapshot: Snapshot) -> None:
        """Takes a whole new text as one edit."""
        state = self._state
        before = state.snapshot
        self._remember(before, state.selected)
        self._selection.show_snapshot(snapshot)
        self._show_outcome(before, "edited")

    def undo(self) -> None:
        if self._retrace(self._state.undo, self._state.redo):
            self._status.say("undone; ^Y redoes it")
        else:
            self._status.say("there is nothing to undo")

    def redo(self) -> None:
        if self._retrace(self._state.redo, self._state.undo):
            self._status.say("redone")
        else:
            self._status.say("there is nothing to redo")

    def _retrace(self, source: History, destination: History) -> bool:
        """Returns whether there was a step to take."""
        if not source:
            return False
        destination.append((self._state.snapshot, self._state.selected))
        self._selection.show_snapshot(*source.pop())
        self._comparing.compare()
        return True

    def _remember(self, snapshot: Snapshot, site: Site) -> None:
        self._state.undo = [*self._state.undo[-_MAX_UNDO_STEPS:], (snapshot, site)]
        self._state.redo = []

    def _preview(self, typing: _Typing, text: str) -> None:
        self._stop_checking()
        if not text.strip():
            self._cancel(typing)
            return
        if typing.quick_check:
            check = partial(typing.quick_check, text)
            self._state.background.run("draft", check, partial(self._show_draft, typing, text), self._status.complain)
        else:
            self._check_draft(typing, text)

    def _check_draft(self, typing: _Typing, text: str) -> None:
        """Checks the whole module, unless the draft has been accepted or dropped since it was typed."""
        if not self._prompt.is_open or self._prompt.value != text:
            return
        try:
            change = typing.change_for(text)
        except HloError as error:
            self._selection.show_snapshot(typing.base, typing.site)
            self._status.complain(str(error))
            return
        if not typing.quick_check:
            self._status.say("")
        self._state.background.run(
            "document",
            work=partial(typing.base.edited, *change.replacement),
            done=partial(self._tell_findings, typing, change),
            failed=self._status.complain,
        )

    def _tell_findings(self, typing: _Typing, change: Change, document: Document) -> None:
        """The footer has them at once. The panes take longer, and for a large module they wait for a gap in typing."""
        changes = changed_problems(typing.base.document, document)
        if about_draft := self._status.message:
            self._status.say(f"{about_draft.text} · {changes}", about_draft.role)
        else:
            self._status.say(changes)

        def show(_: None = None) -> None:
            self._prepare(typing.base, typing.site, change, lambda: document)

        if self._state.puts_typing_first:
            self._state.background.run("gap", partial(time.sleep, _SECONDS_UNTIL_PANES), show, self._status.complain)
        else:
            show()

    def _accept(self, typing: _Typing, text: str) -> None:
        self._put_typing_first(False)
        if text == typing.original or not text.strip():
            self._cancel(typing)
            return
        try:
            self._commit(typing.base, typing.site, typing.change_for(text))
        except HloError as error:
            self._ask(typing, text)
            self._status.complain(str(error))

    def make(self, change: Change) -> None:
        self._commit(self._state.snapshot, self._state.selected, change)

    def _commit(self, base: Snapshot, site: Site, change: Change) -> None:
        """From here on the text is in the state, where a rescue finds it."""
        self._stop_checking()
        self._state.accepted = change.replacement.applied_to(base.text)
        self._prepare(base, site, change, partial(base.edited, *change.replacement))

    def _abandon(self, typing: _Typing) -> None:
        self._put_typing_first(False)
        self._cancel(typing)

    def _cancel(self, typing: _Typing) -> None:
        self._stop_checking()
        self._selection.show_snapshot(typing.base, typing.site)
        self._status.say("")

    def _stop_checking(self) -> None:
        for lane in ("draft", "gap", "document"):
            self._state.background.cancel(lane)

    def _show_draft(self, typing: _Typing, text: str, draft: EditCheck) -> None:
        if typing.is_draft_of_selection:
            self._state.draft = draft
        if draft.cycle:
            self._state.overlay = Overlay(dict.fromkeys(draft.cycle, Piece("↻", "error")))
        self._panes.present()
        if draft.message:
            self._status.say(f"{SIGNS[draft.severity]} {draft.message}", draft.severity)
        else:
            self._status.say("✓ the instruction is valid", "good")
        self._check_draft(typing, text)

    def _prepare(self, base: Snapshot, site: Site, change: Change, edited: Callable[[], Document]) -> None:
        def work() -> tuple[Snapshot, Site]:
            document = edited()
            return Snapshot.of(document), same_place(site, document, change.selects)

        self._state.background.run(
            "document",
            work=work,
            done=partial(self._show_edited, base, site, change),
            failed=partial(self._failed, base, site),
            holds_keys=self._state.accepted is not None,
        )

    def _failed(self, base: Snapshot, site: Site, message: str) -> None:
        """An accepted edit that cannot be shown goes to a file."""
        state = self._state
        if state.accepted is not None:
            message = f"{message}; the edit was not made, but its text is in {rescue(state.accepted, state.origin)}"
            state.accepted = None
            self._selection.show_snapshot(base, site)
        self._status.complain(message)

    def _show_edited(self, base: Snapshot, site: Site, change: Change, shown: tuple[Snapshot, Site]) -> None:
        self._selection.show_snapshot(*shown)
        if self._state.accepted is not None:
            self._state.accepted = None
            self._remember(base, site)
        self._show_outcome(base, change.summary)

    def _show_outcome(self, before: Snapshot, summary: str) -> None:
        document = self._state.document
        is_watching_tiles = self._prompt.is_open and self._panes.text.tab == "Sharding"
        if document.verification.count(Severity.ERROR) and not is_watching_tiles:
            self._panes.show_problems()
        if not self._prompt.is_open:
            self._status.say(f"{summary}: {changed_problems(before.document, document)}; ^S saves, u undoes")
            self._comparing.compare()
