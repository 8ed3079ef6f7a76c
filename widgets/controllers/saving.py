"""Saving the edits, and asking about them before quitting."""

from textual.app import App

from inspector.ir.errors import HloError
from inspector.session.open_file import save
from widgets.bars import StatusBar
from widgets.dialogs import UnsavedEdits
from widgets.keys import Commands
from widgets.panes import Panes
from widgets.state import State


class Saving:
    def __init__(self, app: App[str], state: State, panes: Panes, status: StatusBar) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._status = status

    def commands(self) -> Commands:
        return {"save": self.save, "quit": self.quit}

    def save(self) -> None:
        state = self._state
        if not state.is_edited:
            self._status.say("there is no edit to save")
            return
        try:
            origin = save(state.document, state.origin)
        except (HloError, OSError) as error:
            self._status.complain(f"not saved: {error}")
            return
        state.mark_saved(state.snapshot, origin)
        self._panes.present()
        self._status.say(f"saved {origin.chosen.path}", "good")

    async def quit(self) -> None:
        if self._state.is_edited:
            await self._app.push_screen(UnsavedEdits(), self._answered)
        else:
            self._app.exit()

    def _answered(self, answer: str | None) -> None:
        if answer == "save":
            self.save()
            if not self._state.is_edited:
                self._app.exit()
        elif answer == "discard":
            self._app.exit()
