"""Changing how the module is shown, and never the module or the selected instruction."""

from functools import partial

from textual.app import App

from inspector.report.views.source_rows import Overlay
from widgets.controllers.searching import Searching
from widgets.keys import Commands, Key, panel_command, tab_command
from widgets.panels import PANELS
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.prompt import Prompt, Request
from widgets.state import State
from widgets.styles import DARK_THEME, LIGHT_THEME

_LETTERS = {panel.KEY: panel.TITLE for panel in PANELS if not panel.KEY.isdecimal()}


class Viewing:
    KEYS = (
        Key("", "1-9 0", "", "Show a panel and focus it; again, return to the source"),
        Key("", " ".join(_LETTERS), "", f"Show {', '.join(_LETTERS.values())}"),
        Key("full_stop", ".", "next_panel", "Next panel"),
        Key("comma", ",", "previous_panel", "Previous panel"),
        Key("s", "s", "sort", "Sort the panel's table by the next column"),
        Key("S", "S", "reverse_sort", "Reverse the sorting"),
        Key("f", "f", "filter", "Filter the panel's rows"),
        Key("plus,F", "+ F", "zoom", "Let the pane fill the screen, or put it back"),
        Key("minus", "-", "hide_pane", "Hide the pane"),
        Key("left_curly_bracket", "{", "shrink_pane", "Shrink the pane"),
        Key("right_curly_bracket", "}", "grow_pane", "Grow the pane"),
        Key("equals_sign", "=", "restore_panes", "Bring back every pane, at its own size"),
        Key("t", "t", "theme", "Switch between the dark and the light theme"),
        Key("escape", "Esc", "clear", "Clear the search, the scope, the mark, the filter, the device and the zoom"),
    )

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
            **{panel_command(panel.KEY): partial(panes.visit_panel, name) for name, panel in panes.panels.items()},
            "hide_pane": panes.hide_focused,
            "shrink_pane": partial(panes.resize_focused, -1),
            "grow_pane": partial(panes.resize_focused, 1),
            "restore_panes": panes.restore,
            "next_panel": partial(panes.turn_panel, 1),
            "previous_panel": partial(panes.turn_panel, -1),
            "next_pane": panes.focus_next,
            "previous_pane": panes.focus_previous,
            "focus_source": panes.focus_source,
            "zoom": panes.toggle_zoom,
            "sort": self.sort_by_next_column,
            "reverse_sort": self.reverse_sort,
            "filter": self.ask_for_filter,
            "clear": self.clear,
            "theme": self.toggle_theme,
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

    def clear(self) -> None:
        self._searching.end()
        self._state.overlay = Overlay()
        self._state.device = None
        self._state.scope = None
        self._state.scope_path = None
        self._filter("")
        self._panes.unzoom()

    def toggle_theme(self) -> None:
        self._app.theme = LIGHT_THEME.name if self._app.current_theme.dark else DARK_THEME.name
