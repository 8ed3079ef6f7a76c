"""The one screen. It owns the panes and the controllers, and joins each key to its command."""

from textual.app import ComposeResult
from textual.screen import Screen

from inspector.loading.dump_folder import SelectedFile
from inspector.report.render.model import Target
from widgets import keys
from widgets.controllers.comparing import Comparing
from widgets.controllers.editing import Editing
from widgets.controllers.exporting import Exporting
from widgets.controllers.external_editor import ExternalEditor
from widgets.controllers.file_watch import FileWatch
from widgets.controllers.hardware import Hardware
from widgets.controllers.navigation import Navigation
from widgets.controllers.opening import Opening, Startup
from widgets.controllers.outlining import Outlining
from widgets.controllers.palette import Palette
from widgets.controllers.reading import Reading
from widgets.controllers.saving import Saving
from widgets.controllers.searching import Searching
from widgets.controllers.selection import Selection
from widgets.controllers.stages import Stages
from widgets.controllers.viewing import Viewing
from widgets.panels import PANELS
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.prompt import Prompt
from widgets.state import State
from widgets.workers import completed

KEYS = {
    "Moving about": [*Navigation.KEYS, *Selection.KEYS, *Searching.KEYS, *Stages.KEYS, *Palette.KEYS],
    "Looking": [*Outlining.KEYS, *Viewing.KEYS, *Reading.KEYS, *Hardware.KEYS],
    "Editing": [*Editing.KEYS, *ExternalEditor.KEYS],
    "Files": [*FileWatch.KEYS, *Exporting.KEYS, *Saving.KEYS],
}
COMMAND_OF_KEYS = keys.commands_by_key(KEYS, [panel.KEY for panel in PANELS])
_NEEDS_NO_MODULE = ("quit", "help", "theme")


class MainScreen(Screen[None]):
    AUTO_FOCUS = "#source"
    BINDINGS = keys.at_once({key: f"command({name!r})" for key, name in COMMAND_OF_KEYS.items()})

    def __init__(self, state: State, startup: Startup) -> None:
        super().__init__()
        self.state = state
        self.status = status = StatusBar(id="status")
        self.prompt = prompt = Prompt()
        self.panes = panes = Panes(self, state, status)

        self.selection = selection = Selection(state, panes, status)
        comparing = Comparing(state, panes, status)
        searching = Searching(state, status, prompt, selection)
        self._outlining = Outlining(state, panes, status, prompt, selection)
        self._hardware = Hardware(state, status, prompt, selection, comparing)
        self.opening = Opening(self.app, state, panes, status, selection, comparing, startup)
        saving = Saving(self.app, state, panes, status, prompt, self.opening, comparing)
        editing = Editing(self, state, panes, status, prompt, selection, comparing)
        self.file_watch = FileWatch(self.app, state, panes, status, prompt, self.opening, comparing, saving)
        self.stages = Stages(state, panes, status, selection, self.opening, saving)
        controllers = (
            selection,
            searching,
            saving,
            editing,
            self._outlining,
            self._hardware,
            self.stages,
            self.file_watch,
            Navigation(self.app, state, panes, status, selection, searching),
            Palette(self.app, state, panes, selection, KEYS, self.run_command),
            Viewing(self.app, state, panes, status, prompt, searching),
            Reading(state, panes, status),
            ExternalEditor(self.app, state, status, editing),
            Exporting(self.app, state, panes, status),
        )
        self.commands = {name: run for controller in controllers for name, run in controller.commands().items()}

    def compose(self) -> ComposeResult:
        yield from self.panes.compose()
        yield self.prompt
        yield self.status

    def start(self) -> None:
        self.file_watch.start(self)
        self.opening.start(self)

    def catch_up(self) -> None:
        """Starts whatever the version that is shown still lacks."""
        if not self.prompt.is_open:
            self._hardware.catch_up()
        self._outlining.catch_up()

    def on_resize(self) -> None:
        self.panes.arrange()

    def on_descendant_focus(self) -> None:
        self.panes.show_hints()

    async def go_to(self, target: Target, is_jump: bool) -> None:
        if isinstance(target, SelectedFile):
            await self.stages.open_file(target)
        else:
            self.selection.select(target, is_jump)

    def clear_message(self) -> None:
        """A message stays until the next key, or while the prompt is open."""
        if self.status.message and not self.prompt.is_open:
            self.status.say("")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.prompt.is_open:
            return False
        return self.state.version is not None or (action == "command" and parameters[0] in _NEEDS_NO_MODULE)

    async def run_command(self, name: str) -> None:
        """As its key would: nothing happens where the key is off."""
        if self.check_action("command", (name,)):
            await self.action_command(name)

    async def action_command(self, name: str) -> None:
        await completed(self.commands[name]())
