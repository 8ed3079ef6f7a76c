"""Running the app so that neither an exception nor a signal takes unsaved edits with it."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

from inspector.base.errors import HloError
from inspector.edit.open_file import rescue
from widgets.app import Inspector
from widgets.signals import handling


class _Rescuer:
    def __init__(self, app: Inspector) -> None:
        self._app = app
        self._rescued: str | None = None
        self._notes: list[str] = []

    def write_edits(self) -> None:
        state = self._app.state
        text = state.unsaved_text
        if text is None or text == self._rescued or state.has_quit:
            return
        try:
            self._notes.append(f"your unsaved edits are in {rescue(text, state.origin)}")
            self._rescued = text
        except HloError as error:
            self._notes.append(str(error))

    def finish(self) -> None:
        self.write_edits()
        kept = self._app.state.editor_copies.clean_up()
        self._notes += [f"what you wrote in the editor is in {path}" for path in kept]
        with suppress(OSError):  # the terminal may be gone
            for note in self._notes:
                print(f"hlo-inspect: {note}", file=sys.__stderr__, flush=True)


def run_with_rescue(app: Inspector) -> str | None:
    """Returns what `app.run` does. A signal to end is passed on once the edits are safe and the terminal restored."""
    rescuer = _Rescuer(app)
    received = []

    def on_signal(number: int) -> None:
        received.append(number)
        rescuer.write_edits()  # at once, since SIGKILL may follow
        if os.isatty(0):
            with suppress(RuntimeError):  # the app has not started, or has ended
                asyncio.get_running_loop().call_soon_threadsafe(app.exit)
        else:  # Textual would block forever on writing to a terminal that has hung up
            rescuer.finish()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    try:
        with handling((signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT), on_signal):
            try:
                return app.run()
            finally:
                rescuer.finish()
    finally:
        if received:
            signal.raise_signal(received[0])
