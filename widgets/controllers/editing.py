"""Editing an instruction in place. A quick check answers each key, and the whole module's follows."""

from functools import partial
from typing import NamedTuple

from textual.message_pump import MessagePump
from textual.timer import Timer

from inspector.ir.diagnostics import Severity
from inspector.ir.module import Site
from inspector.ir.source import Span
from inspector.report.render.model import Piece
from inspector.report.topics.problems import SIGNS, changed_problems
from inspector.report.views.source_rows import Overlay
from inspector.session.edits import EditCheck, check_edit, editable, same_place
from inspector.session.open_file import rescue
from widgets.controllers.comparing import Comparing
from widgets.controllers.selection import Selection
from widgets.keys import Commands, Key
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.prompt import Prompt, Request
from widgets.snapshot import Snapshot
from widgets.state import History, State

_MAX_UNDO_STEPS = 100
# The pause before the whole module is checked grows with it, so that a large one does not slow the typing.
_MIN_PAUSE_SECONDS = 0.03
_PAUSE_SECONDS_PER_INSTRUCTION = 2e-6
_PANELS_THAT_SHOW_AN_EDIT = ("sharding", "devices", "graph", "collectives")


class _Edit(NamedTuple):
    """Some text that is being replaced."""

    base: Snapshot
    site: Site
    span: Span
    original: str


class Editing:
    KEYS = (
        Key("i", "i", "edit", "Edit the instruction in place; Enter keeps the edit and Esc drops it"),
        Key("U,ctrl+z", "U ^Z", "undo", "Undo an edit"),
        Key("ctrl+y,ctrl+r", "^Y ^R", "redo", "Redo an edit"),
    )

    def __init__(
        self,
        timer_owner: MessagePump,
        state: State,
        panes: Panes,
        status: StatusBar,
        prompt: Prompt,
        selection: Selection,
        comparing: Comparing,
    ) -> None:
        self._timer_owner = timer_owner
        self._state = state
        self._panes = panes
        self._status = status
        self._prompt = prompt
        self._selection = selection
        self._comparing = comparing
        self._pause: Timer | None = None

    def commands(self) -> Commands:
        return {"edit": self.edit_instruction, "undo": self.undo, "redo": self.redo}

    def edit_instruction(self) -> None:
        state = self._state
        module = state.document.module
        span = module.span_of(state.selected)
        original = editable(module.source.text[span.start : span.end])
        if state.header_line or original is None:
            self._status.complain("this cannot be edited here; e opens your editor")
            return
        edit = _Edit(base=state.snapshot, site=state.selected, span=span, original=original)
        request = Request(
            changed=partial(self._preview, edit),
            accepted=partial(self._apply, edit),
            cancelled=partial(self._cancel, edit),
        )
        self._prompt.open(original, "", request)
        self._status.say("Enter keeps the edit, and Esc drops it")

    def replace_all(self, snapshot: Snapshot) -> None:
        """Takes a whole new text as one edit."""
        state = self._state
        before = state.snapshot
        self._remember(before, state.selected)
        self._selection.show_snapshot(snapshot)
        self._show_outcome(before)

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

    def _preview(self, edit: _Edit, text: str) -> None:
        document = edit.base.document
        self._stop_checking()
        self._state.background.run(
            "draft", lambda: check_edit(document, edit.site, text), self._show_draft, self._status.complain
        )
        seconds = _MIN_PAUSE_SECONDS + _PAUSE_SECONDS_PER_INSTRUCTION * document.module.instruction_count
        self._pause = self._timer_owner.set_timer(seconds, lambda: self._check_draft(edit, text))

    def _check_draft(self, edit: _Edit, text: str) -> None:
        """A timer that has fired cannot be stopped, so the draft may have been accepted or dropped since."""
        if self._prompt.is_open and self._prompt.value == text:
            self._check_module(edit, text)

    def _apply(self, edit: _Edit, text: str) -> None:
        if text == edit.original or not text.strip():
            self._cancel(edit)
            return
        state = self._state
        self._stop_checking()
        before = edit.base.text
        state.accepted = before[: edit.span.start] + text + before[edit.span.end :]
        self._check_module(edit, text)

    def _cancel(self, edit: _Edit) -> None:
        self._stop_checking()
        self._selection.show_snapshot(edit.base, edit.site)
        self._status.say("")

    def _stop_checking(self) -> None:
        if self._pause:
            self._pause.stop()
        self._state.background.cancel("draft")
        self._state.background.cancel("document")

    def _show_draft(self, draft: EditCheck) -> None:
        self._state.draft = draft
        if draft.cycle:
            self._state.overlay = Overlay(dict.fromkeys(draft.cycle, Piece("↻", "error")))
        self._panes.present()
        if draft.message:
            self._status.say(f"{SIGNS[draft.severity]} {draft.message}", draft.severity)
        else:
            self._status.say("✓ the instruction is valid", "good")

    def _check_module(self, edit: _Edit, text: str) -> None:
        self._state.background.run(
            "document",
            work=lambda: edit.base.with_text(edit.span, text),
            done=partial(self._show_edited, edit),
            failed=partial(self._failed, edit),
            holds_keys=self._state.accepted is not None,
        )

    def _failed(self, edit: _Edit, message: str) -> None:
        """An accepted edit that cannot be shown goes to a file."""
        state = self._state
        if state.accepted is not None:
            message = f"{message}; the edit was not made, but its text is in {rescue(state.accepted, state.origin)}"
            state.accepted = None
            self._selection.show_snapshot(edit.base, edit.site)
        self._status.complain(message)

    def _show_edited(self, edit: _Edit, snapshot: Snapshot) -> None:
        self._selection.show_snapshot(snapshot, same_place(edit.site, snapshot.document, edit.span.start))
        if self._state.accepted is not None:
            self._state.accepted = None
            self._remember(edit.base, edit.site)
        self._show_outcome(edit.base)

    def _show_outcome(self, before: Snapshot) -> None:
        document = self._state.document
        is_watching_panel = self._prompt.is_open and self._panes.panel.id in _PANELS_THAT_SHOW_AN_EDIT
        if document.verdict.count(Severity.ERROR) and not is_watching_panel:
            self._panes.show_panel("problems")
        changes = changed_problems(before.document, document)
        if self._prompt.is_open:
            about_draft = self._status.message or Piece("✓")
            self._status.say(f"{about_draft.text} · {changes}", about_draft.role)
        else:
            self._status.say(f"edited: {changes}; ^S saves, U undoes")
            self._comparing.compare()
