"""The line at the bottom that text is typed into: for a search, a filter or an edit."""

from collections.abc import Callable
from typing import NamedTuple

from textual.widget import Widget
from textual.widgets import Input


class Request(NamedTuple):
    changed: Callable[[str], None]
    accepted: Callable[[str], None]
    cancelled: Callable[[], None]


class Prompt(Input):
    BINDINGS = [("escape,ctrl+c", "cancel"), ("tab,shift+tab", "stay")]

    request: Request | None = None
    _return_to: Widget | None = None

    def __init__(self) -> None:
        super().__init__(compact=True, select_on_focus=False)
        self.cursor_blink = False

    def open(self, value: str, placeholder: str, request: Request) -> None:
        with self.prevent(Input.Changed):
            self.value, self.placeholder = value, placeholder
        self.request, self._return_to, self.display, self.cursor_position = (
            request,
            self.screen.focused,
            True,
            len(value),
        )
        self.screen.set_focus(self)

    def _close(self) -> Request | None:
        request, self.request = self.request, None
        if request:
            self.screen.set_focus(self._return_to)
            self.display = False
        return request

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.request:
            self.request.changed(event.value)

    async def action_submit(self) -> None:
        if request := self._close():
            request.accepted(self.value)

    def action_cancel(self) -> None:
        if request := self._close():
            request.cancelled()

    def action_stay(self) -> None:
        """The focus stays until the text is accepted or dropped."""

    def on_blur(self) -> None:
        if self.app.app_focus:  # a click elsewhere, and not the terminal going to the back
            self.action_cancel()
