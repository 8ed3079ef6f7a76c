"""The app, and its one screen with every action bound."""

from collections import deque
from collections.abc import Callable

from textual import events
from textual.app import App
from textual.theme import Theme

from inspector.loading.dump_folder import SelectedFile
from inspector.report.render.model import Piece
from inspector.session.document import Document, LoadOptions
from inspector.session.open_file import FileState
from inspector.text.parser import Progress
from widgets import keys
from widgets.dialogs import Sheet
from widgets.files import Loaded
from widgets.outside import Outside
from widgets.prompt import LineInput
from widgets.state import State
from widgets.workers import Background, Finished

_THEMES = (
    Theme(
        "night", "#82aaff", foreground="#d3d8e6", background="#15181f", surface="#15181f", panel="#232836", dark=True
    ),
    Theme("day", "#1f55c4", foreground="#1f2430", background="#fcfcfd", surface="#fcfcfd", panel="#e6e9f0", dark=False),
)
_NEEDS_NO_MODULE = ("leave", "help", "theme")


class Main(Outside):
    BINDINGS = keys.at_once(
        {key.keys: key.action for key in keys.ACTIONS}
        | {str((number + 1) % 10): f"panel_at({number})" for number in range(10)}
        | {"tab": "turn_pane(1)", "shift+tab": "turn_pane(-1)"}
    )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.prompt.request and (self.state.version is not None or action in _NEEDS_NO_MODULE)

    def action_turn_pane(self, steps: int) -> None:
        self.focus_next() if steps > 0 else self.focus_previous()

    def action_help(self) -> None:
        self.app.push_screen(Sheet("Keys (Esc closes)", keys.help_lines(), ["question_mark", "q"]))

    def action_theme(self) -> None:
        self.app.theme = _THEMES[self.app.current_theme.dark].name

    def action_leave(self) -> None:
        def answered(key: str | None) -> None:
            if key == "s":
                self.action_save()
            if key == "y" or (key == "s" and not self.state.is_edited):
                self.app.exit()

        if self.state.is_edited:
            question = [
                [Piece(" There are unsaved edits. Quit?")],
                [Piece(" s save and quit   y quit and lose them   n stay", "opcode")],
            ]
            self.app.push_screen(Sheet("Unsaved edits", question, "syn"), answered)
        else:
            self.app.exit()


class Inspector(App[str]):
    """It exits with a message if the module cannot be read at all."""

    CSS_PATH = "app.tcss"
    TITLE = "hlo-inspect"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        chosen: SelectedFile,
        reading: LoadOptions,
        read: Callable[[Progress], Loaded],
        panel: str | None = None,
        baseline: Callable[[], Document] | None = None,
    ) -> None:
        super().__init__()
        self.state = State(Background(self), reading, FileState(chosen))
        self._read, self._panel, self._baseline = read, panel, baseline
        self._held = deque[events.Key | events.Paste]()  # typed ahead of a key that is still being carried out
        for theme in _THEMES:
            self.register_theme(theme)
        self.theme = _THEMES[0].name

    def get_default_screen(self) -> Main:
        self.main = Main(self.state)
        self.main.first_panel, self.main.read_baseline = self._panel, self._baseline
        return self.main

    def on_mount(self) -> None:
        self.main.start_watching()
        self.main.load(self._read, self.main.opened)

    async def on_finished(self, finished: Finished) -> None:
        with self.main._context():  # timers that the result sets belong to the screen
            self.state.background.deliver(finished)
        while self._held and not self.state.background.holds_keys:
            await self._take(self._held.popleft())

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            self._held.clear()
            await self._take(event)
        elif self._held or self.state.background.holds_keys:
            self._held.append(event)
        else:
            await self._take(event)

    async def _take(self, event: events.Key | events.Paste) -> None:
        if self.main.message and not self.main.prompt.request:
            self.main.say("")
        typed = event.text if isinstance(event, events.Paste) else event.character if event.is_printable else None
        if typed and isinstance(self.focused, LineInput):
            self.focused.insert_typed(typed)
        else:
            await super().on_event(event)

    async def action_quit(self) -> None:
        self.main.action_leave()
