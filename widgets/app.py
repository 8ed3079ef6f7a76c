"""The app: it hands keys, results and the panes' messages to its one screen, in order.

It draws its first frame before it imports that screen, which brings all the views and analyses with it.
"""

import threading
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from textual import events

from inspector.files.dump_folder import SelectedFile
from inspector.session.document import LoadOptions
from widgets.key_queue import KeyDone, KeyQueue, Typed
from widgets.startup import FirstScreen, Startup
from widgets.themed_app import ThemedApp
from widgets.workers import Background, Finished

if TYPE_CHECKING:
    from widgets.main_screen import MainScreen
    from widgets.messages import CommandChosen, ExportAsked, KeyImplied, Said, TargetChosen
    from widgets.state import State


def _text_of(event: Typed) -> str | None:
    if isinstance(event, events.Paste):
        return event.text
    return event.character if event.is_printable else None


class Inspector(ThemedApp):
    """It exits with a message if the module cannot be read at all."""

    def __init__(self, file: SelectedFile, options: LoadOptions, startup: Startup) -> None:
        super().__init__()
        self.background = Background(self)
        self.waiting_keys = KeyQueue(self.background)
        self._file = file
        self._options = options
        self._startup = startup
        self._is_drawn = threading.Event()

    @cached_property
    def state(self) -> "State":
        from inspector.edit.open_file import FileState
        from widgets.state import State

        return State(background=self.background, load_options=self._options, origin=FileState(self._file))

    @cached_property
    def main(self) -> "MainScreen":
        from widgets.main_screen import MainScreen

        return MainScreen(self.state, self.waiting_keys, self._startup)

    @property
    def _is_starting(self) -> bool:
        return isinstance(self.screen, FirstScreen)

    def get_default_screen(self) -> FirstScreen:
        return FirstScreen(self._file.path)

    def on_mount(self) -> None:
        def import_screen() -> None:
            self._is_drawn.wait()
            import_module("widgets.main_screen")

        self.background.run("start", import_screen, lambda _: self.push_screen(self.main), self.exit, holds_keys=True)

    def on_ready(self) -> None:
        self._is_drawn.set()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, Typed) and not event.is_forwarded:
            self.waiting_keys.add(event)
            await self._take_next_key()
            return
        if isinstance(event, events.MouseDown) and not event.is_forwarded and not self._is_starting:
            self.state.opened_at = None
            self.main.notice_press(event)
        await super().on_event(event)

    async def on_key_done(self) -> None:
        self.waiting_keys.key_done()
        self.call_after_refresh(self.background.hold_panes, False)
        self.main.catch_up()
        await self._take_next_key()

    async def on_finished(self, finished: Finished) -> None:
        if self.is_running:  # a job may end while the screens are being closed
            await self.background.deliver(finished)
            if not self._is_starting:
                self.main.catch_up()
                await self._take_next_key()

    async def on_key_implied(self, message: "KeyImplied") -> None:
        self.waiting_keys.add_first(events.Key(message.key, None))
        await self._take_next_key()

    def on_export_asked(self, message: "ExportAsked") -> None:
        self.main.export(message)

    def on_said(self, message: "Said") -> None:
        self.main.status.say(message.text, message.role)

    def on_rows_shown(self) -> None:
        self.main.panes.arrange()

    async def on_target_chosen(self, message: "TargetChosen") -> None:
        await self.main.go_to(message.target, message.is_jump)

    async def on_command_chosen(self, message: "CommandChosen") -> None:
        await self.main.run_command(message.name)
        self.main.catch_up()

    async def _take_next_key(self) -> None:
        if self._is_starting:
            if self.waiting_keys.has_interrupt:
                self.exit()
            return
        if self.state.has_quit:
            return
        event = self.waiting_keys.take()
        if event is None:
            return
        self.background.hold_panes(True)
        self.main.clear_message()
        self.state.opened_at = None
        text = _text_of(event)
        if not (text and self.main.take_text(text)):
            await super().on_event(event)
        self.post_message(KeyDone())

    async def action_quit(self) -> None:
        await self.main.quit()
