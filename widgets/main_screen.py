"""The one screen. It owns the panes and the controllers, and joins each key to its command."""

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from inspector.files.dump_folder import SelectedFile
from inspector.views.table import Spot
from widgets.commands import BOUND, HANDLERS
from widgets.context import Context
from widgets.controllers.exporting import Exporting
from widgets.controllers.file_watch import FileWatch
from widgets.controllers.fixing import Fixing
from widgets.controllers.hardware import Hardware
from widgets.controllers.opening import Opening
from widgets.controllers.outlining import Outlining
from widgets.controllers.selection import Selection
from widgets.controllers.stages import Stages
from widgets.dialogs import Question
from widgets.key_queue import KeyQueue
from widgets.keys import at_once
from widgets.layout import Panes
from widgets.messages import ExportAsked, Selectable, TabNamed
from widgets.panes.bars import StatusBar
from widgets.prompt import LineInput, Prompt
from widgets.startup import Startup
from widgets.state import State
from widgets.workers import completed

_NEEDS_NO_MODULE = ("quit", "help", "theme")
_REDRAWING = ("present", "show_hints")


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = at_once({key: f"command({name!r})" for key, name in BOUND})

    def __init__(self, state: State, waiting_keys: KeyQueue, startup: Startup) -> None:
        super().__init__()
        self.state = state
        self.status = StatusBar(id="status")
        self.prompt = Prompt()
        self.panes = Panes(self, state, self.status)
        self.context = Context(self, state, self.panes, self.status, self.prompt, waiting_keys)
        self._startup = startup

    def compose(self) -> ComposeResult:
        yield from self.panes.compose()
        yield self.prompt
        yield self.status

    def on_mount(self) -> None:
        self.context[Fixing].start()
        self.context[FileWatch].start()
        self.context[Opening].start(self._startup)

    def catch_up(self) -> None:
        """Starts whatever the version that is shown still lacks."""
        if not self.prompt.is_open:
            self.context[Hardware].catch_up()
        self.context[Outlining].catch_up()

    def on_resize(self) -> None:
        self.panes.arrange()

    def on_paste(self, event: events.Paste) -> None:
        if not self.state.version or self.prompt.is_open:
            return
        if view := next((view for view in self.panes.views.values() if view.take_paste(event.text)), None):
            self.panes.show_view(view.TITLE, view.tab)
        else:
            self.status.say("only an out-of-memory message can be pasted here")

    def on_descendant_focus(self) -> None:
        self.panes.notice_focus()

    async def go_to(self, target: Selectable, is_jump: bool) -> None:
        if isinstance(target, SelectedFile):
            await self.context[Stages].open_file(target)
        elif isinstance(target, Spot) and isinstance(target.key, TabNamed):
            self.panes.show_view(self.panes.view.TITLE, target.key.name)
        else:
            self.context[Selection].select(target, is_jump)

    def notice_press(self, event: events.MouseDown) -> None:
        """A press of the mouse on a pane ends a message, as a key does."""
        if not self.status.region.contains_point(event.screen_offset):
            self.clear_message()

    def clear_message(self) -> None:
        """A message stays until the next key, or while the prompt is open."""
        if self.status.message and not self.prompt.is_open:
            self.status.say("")

    async def quit(self) -> None:
        if not isinstance(self.app.screen, Question):
            self.prompt.action_cancel()
            await self.action_command("quit")

    def take_text(self, text: str) -> bool:
        """Returns whether a line of input has the keys, and so has taken it."""
        focused = self.app.focused
        if isinstance(focused, LineInput):
            focused.insert_typed(text)
        return isinstance(focused, LineInput)

    def export(self, message: ExportAsked) -> None:
        self.context[Exporting].write(message.subject, message.draw, message.suffix)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.prompt.is_open:
            return False
        return self.state.version is not None or (action == "command" and parameters[0] in _NEEDS_NO_MODULE)

    async def run_command(self, name: str) -> None:
        """As its key would: nothing happens where the key is off."""
        if name in _REDRAWING or self.check_action("command", (name,)):
            await self.action_command(name)

    async def action_command(self, name: str) -> None:
        own = self.panes.own_command(name)
        await completed(own() if own else HANDLERS[name](self.context))
        if own:
            self.panes.present()
