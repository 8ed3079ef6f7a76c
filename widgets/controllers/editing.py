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
from widgets.bars import StatusBar
from widgets.controllers.comparing import Comparing
from widgets.controllers.opening import Opening
from widgets.controllers.selection import Selection
from widgets.keys import Commands
from widgets.panes import Panes
from widgets.prompt import Prompt, Request
from widgets.snapshot import Snapshot
from widgets.state import State

_MAX_UNDO_STEPS = 100
# The pause before the whole module is checked grows with it, so that a large one does not slow the typing.
_MIN_PAUSE_SECONDS = 0.03
_PAUSE_SECONDS_PER_INSTRUCTION = 2e-6
_PANELS_THAT_SHOW_AN_EDIT = ("sharding", "graph")


class _Edit(NamedTuple):
    """Some text that is being replaced."""

    base: Snapshot
    site: Site
    span: Span
    original: str


class Editing:
    def __init__(
        self,
        timer_owner: MessagePump,
        state: State,
        panes: Panes,
        status: StatusBar,
        prompt: Prompt,
        selection: Selection,
        opening: Opening,
        comparing: Comparing,
    ) -> None:
        self._timer_owner = timer_owner
        self._state = state
        self._panes = panes
        self._status = status
        self._prompt = prompt
        self._selection = selection
        self._opening = opening
        self._comparing = comparing
        self._pause: Timer | None = None

    def commands(self) -> Commands:
        return {"edit": self.edit_instruction, "undo": self.undo}

    def edit_instruction(self) -> None:
        state = self._state
        if self._opening.is_loading:
            self._status.complain("the file is being read")
            return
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

    def undo(self) -> None:
        state = self._state
        if not state.undo:
            self._status.say("there is nothing to undo")
            return
        self._stop_checking()
        state.is_applying = False
        snapshot, site = state.undo.pop()
        self._selection.show_snapshot(snapshot, site)
        self._status.say("undone")
        self._comparing.compare()

    def _preview(self, edit: _Edit, text: str) -> None:
        document = edit.base.document
        self._stop_checking()
        self._state.background.run(
            "draft", lambda: check_edit(document, edit.site, text), self._show_draft, self._status.complain
        )
        seconds = _MIN_PAUSE_SECONDS + _PAUSE_SECONDS_PER_INSTRUCTION * document.module.instruction_count
        self._pause = self._timer_owner.set_timer(seconds, lambda: self._check_module(edit, text))

    def _apply(self, edit: _Edit, text: str) -> None:
        if text == edit.original or not text.strip():
            self._cancel(edit)
            return
        state = self._state
        self._stop_checking()
        state.undo = [*state.undo[-_MAX_UNDO_STEPS:], (edit.base, edit.site)]
        state.is_applying = True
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
            failed=self._failed,
            holds_keys=self._state.is_applying,
        )

    def _failed(self, message: str) -> None:
        self._state.is_applying = False
        self._status.complain(message)

    def _show_edited(self, edit: _Edit, snapshot: Snapshot) -> None:
        document = snapshot.document
        self._state.is_applying = False
        self._selection.show_snapshot(snapshot, same_place(edit.site, document, edit.span.start))
        is_watching_panel = self._prompt.is_open and self._panes.panel.id in _PANELS_THAT_SHOW_AN_EDIT
        if document.verdict.count(Severity.ERROR) and not is_watching_panel:
            self._panes.show_panel("problems")
        changes = changed_problems(edit.base.document, document)
        if self._prompt.is_open:
            about_draft = self._status.message or Piece("✓")
            self._status.say(f"{about_draft.text} · {changes}", about_draft.role)
        else:
            self._status.say(f"edited: {changes}; ^S saves, U undoes")
            self._comparing.compare()
