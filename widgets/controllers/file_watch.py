"""Watching the open file, and reading it again."""

from textual.message_pump import MessagePump

from inspector.ir.diagnostics import Severity
from inspector.loading.file_stamp import POLL_SECONDS, Stamp, stamp_of
from inspector.report.topics.problems import changed_problems
from widgets.bars import StatusBar
from widgets.controllers.comparing import Comparing
from widgets.controllers.opening import Opening
from widgets.keys import Commands
from widgets.panes import Panes
from widgets.prompt import Prompt
from widgets.snapshot import Snapshot
from widgets.state import State


class FileWatch:
    def __init__(
        self, state: State, panes: Panes, status: StatusBar, prompt: Prompt, opening: Opening, comparing: Comparing
    ) -> None:
        self._state = state
        self._panes = panes
        self._status = status
        self._prompt = prompt
        self._opening = opening
        self._comparing = comparing
        self._last_polled: Stamp = None

    def commands(self) -> Commands:
        return {"reload": self.reload}

    def start(self, timer_owner: MessagePump) -> None:
        timer_owner.set_interval(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        """A change counts once the file has stood still for one poll, so that a half-written one is left to finish."""
        state = self._state
        if state.origin.stamp is None or self._opening.is_loading:
            return
        stamp = stamp_of(state.origin.chosen.path)
        is_still = stamp == self._last_polled
        self._last_polled = stamp
        if not is_still or stamp == state.handled_stamp:
            return
        if stamp is None:
            state.handled_stamp = None
            self._warn("the file is gone; showing it as it was")
        elif state.is_edited or self._prompt.is_open:
            self._warn("changed on disk; R reads it and drops your edits")
        else:
            self.reload()

    def _warn(self, trouble: str) -> None:
        if trouble != self._state.file_trouble:
            self._state.file_trouble = trouble
            self._panes.present()

    def reload(self) -> None:
        state = self._state
        state.handled_stamp = stamp_of(state.origin.chosen.path)
        if state.origin.stamp is None:
            self._status.complain("there is no file to read again")
        else:
            self._opening.load_file(state.origin.chosen, self._reloaded)

    def _reloaded(self, before: Snapshot | None) -> None:
        document = self._state.document
        has_errors = document.verdict.count(Severity.ERROR) > 0
        if has_errors:
            self._panes.show_panel("problems")
        if before:
            self._status.say(
                f"reloaded: {changed_problems(before.document, document)}", "error" if has_errors else "good"
            )
        self._comparing.compare()
