"""Editing an instruction in place. A quick judgement answers each key, and the whole module's follows."""

from textual.timer import Timer

from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.report.render.model import Piece
from inspector.report.topics.problems import SIGNS, changed_problems
from inspector.report.views.source_rows import Overlay
from inspector.session.edits import EditCheck, check_edit, editable, same_place
from inspector.session.open_file import save
from widgets.files import Files
from widgets.prompt import Request
from widgets.snapshot import Snapshot

_MAX_UNDONE = 100
_SECONDS_PER_INSTRUCTION = 2e-6  # of pause before a whole check, so that a large module's does not slow the typing


class Editing(Files):
    _pause: Timer | None = None

    def _stop_checking(self) -> None:
        if self._pause:
            self._pause.stop()
        self.state.background.cancel("judge")
        self.state.background.cancel("document")

    def action_edit(self) -> None:
        state = self.state
        assert state.version
        base, site = state.version, state.selected
        span = base.document.module.span_of(site)
        original = editable(base.document.module.source.text[span.start : span.end])
        if state.header_line or original is None or self.is_loading:
            self.complain(
                "the file is being read" if self.is_loading else "this cannot be edited here; e opens your editor"
            )
            return

        def judged(judgement: EditCheck) -> None:
            state.draft = judgement
            if judgement.cycle:
                state.overlay = Overlay(dict.fromkeys(judgement.cycle, Piece("↻", "error")))
            self.present()
            self.say(
                f"{SIGNS[judgement.severity]} {judgement.message}"
                if judgement.message
                else "✓ the instruction is valid",
                judgement.severity if judgement.message else "good",
            )

        def checked(version: Snapshot) -> None:
            message, state.is_applying = self.message, False
            self.adopt(version, same_place(site, version.document, span.start))
            is_watching = self.prompt.request and self.panel.id in ("sharding", "graph")  # to see the edit's effect
            if version.document.verdict.count(Severity.ERROR) and not is_watching:
                self.show_panel("problems")
            if self.prompt.request:
                self.say(
                    f"{message[0].text if message else '✓'} · {changed_problems(base.document, version.document)}",
                    message[0].role if message else "",
                )
            else:
                self.say(f"edited: {changed_problems(base.document, version.document)}; ^S saves, U undoes")
                self.compare()

        def check(text: str) -> None:
            state.background.run(
                "document", lambda: base.with_text(span, text), checked, failed, holds_keys=state.is_applying
            )

        def failed(message: str) -> None:
            state.is_applying = False
            self.complain(message)

        def changed(text: str) -> None:
            self._stop_checking()
            state.background.run("judge", lambda: check_edit(base.document, site, text), judged, self.complain)
            self._pause = self.set_timer(
                0.03 + _SECONDS_PER_INSTRUCTION * base.document.module.instruction_count, lambda: check(text)
            )

        def cancelled() -> None:
            self._stop_checking()
            self.adopt(base, site)
            self.say("")

        def accepted(text: str) -> None:
            if text == original or not text.strip():
                cancelled()
                return
            self._stop_checking()
            state.undo, state.is_applying = [*state.undo[-_MAX_UNDONE:], (base, site)], True
            check(text)

        self.prompt.open(original, "", Request(changed, accepted, cancelled))
        self.say("Enter keeps the edit, and Esc drops it")

    def action_undo(self) -> None:
        if not self.state.undo:
            self.say("there is nothing to undo")
            return
        self._stop_checking()
        self.state.is_applying = False
        self.adopt(*self.state.undo.pop())
        self.say("undone")
        self.compare()

    def action_save(self) -> None:
        state = self.state
        if not state.is_edited:
            self.say("there is no edit to save")
            return
        try:
            state.origin, state.saved = save(state.document, state.origin), state.version
        except (HloError, OSError) as error:
            self.complain(f"not saved: {error}")
            return
        self._tried = state.origin.stamp
        self.present()
        self.say(f"saved {state.origin.chosen.path}", "good")
