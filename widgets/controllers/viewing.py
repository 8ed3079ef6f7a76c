"""Changing how the module is shown, and never the module or the selected instruction."""

from functools import partial

from textual.app import App

from inspector.report.views.ascii_graph import dependence_overlay
from inspector.report.views.source_rows import Overlay
from widgets.controllers.searching import Searching
from widgets.dialogs import Help
from widgets.keys import Commands, tab_command
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.prompt import Prompt, Request
from widgets.state import State
from widgets.styles import DARK_THEME, LIGHT_THEME


class Viewing:
    def __init__(
        self, app: App[str], state: State, panes: Panes, status: StatusBar, prompt: Prompt, searching: Searching
    ) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._status = status
        self._prompt = prompt
        self._searching = searching

    def commands(self) -> Commands:
        panes = self._panes
        return {
            **{tab_command(position): partial(panes.show_tab, position) for position in range(len(panes.panels))},
            "next_panel": partial(panes.turn_panel, 1),
            "previous_panel": partial(panes.turn_panel, -1),
            "next_pane": panes.focus_next,
            "previous_pane": panes.focus_previous,
            "focus_source": panes.focus_source,
            "zoom": panes.toggle_zoom,
            "sort": self.sort_by_next_column,
            "reverse_sort": self.reverse_sort,
            "filter": self.ask_for_filter,
            "fold": self.toggle_fold,
            "mark": self.toggle_mark,
            "clear": self.clear,
            "theme": self.toggle_theme,
            "help": self.show_help,
        }

    def sort_by_next_column(self) -> None:
        self._panes.panel.sort_by_next_column()
        self._say_order()

    def reverse_sort(self) -> None:
        self._panes.panel.reverse_sort()
        self._say_order()

    def _say_order(self) -> None:
        column = self._panes.panel.arrangement.column
        self._status.say(f"sorted by {column}" if column else "in the first order")

    def ask_for_filter(self) -> None:
        panel = self._panes.panel
        request = Request(changed=self._filter, accepted=self._filter, cancelled=lambda: self._filter(""))
        self._prompt.open(panel.arrangement.text, f"filter the rows of {panel.TITLE}", request)

    def _filter(self, text: str) -> None:
        panel = self._panes.panel
        panel.arrangement = panel.arrangement._replace(text=text)
        self._panes.present()

    def toggle_fold(self) -> None:
        self._state.is_folded = not self._state.is_folded
        self._panes.present()

    def toggle_mark(self) -> None:
        state = self._state
        document = state.document
        site = state.selected

        def show(marked: tuple[Overlay, str]) -> None:
            if document is state.document:
                state.overlay, counts = marked
                self._panes.present()
                self._status.say(counts)

        sign = state.overlay.signs.get(site.instruction)
        if sign and sign.role == "strong":
            show((Overlay(), ""))
        else:
            state.background.run("mark", lambda: dependence_overlay(site), show, self._status.complain)

    def clear(self) -> None:
        self._searching.end()
        self._state.overlay = Overlay()
        self._state.device = None
        self._filter("")
        self._panes.unzoom()

    def toggle_theme(self) -> None:
        self._app.theme = LIGHT_THEME.name if self._app.current_theme.dark else DARK_THEME.name

    async def show_help(self) -> None:
        await self._app.push_screen(Help())
