"""The panes: which are shown, which has the focus, and bringing them up to date with the state."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widget import Widget

from inspector.ir.formatting import printable
from widgets.panels import PANELS
from widgets.panels.base import Panel
from widgets.panels.details import SideDetails
from widgets.panes.bars import Bar, StatusBar, TabBar, Trail, tab_line, title_line
from widgets.panes.source import SourcePane, present_sources
from widgets.panes.tree import TreePane
from widgets.state import State

_MIN_WIDTH_FOR_DETAILS = 120
_MIN_WIDTH_FOR_TREE = 70
_HINTS_WHEN_EDITED = "^S save  A save as  U undo"


class Panes:
    def __init__(self, screen: Screen[None], state: State, status: StatusBar) -> None:
        self._screen = screen
        self._state = state
        self._status = status
        self.title_bar = Bar(id="title")
        self.trail = Trail()
        self.call_tree = TreePane()
        self.old_source = SourcePane(id="old")
        self.old_source.can_focus = False
        self.source = SourcePane(id="source")
        self.details = SideDetails(state)
        self.tabs = TabBar(id="tabs")
        self.panels = {panel.TITLE.lower(): panel(state) for panel in PANELS}
        self.panel: Panel = self.panels["problems"]  # the one in front
        self._upper = Horizontal(id="upper")
        self._lower = Vertical(id="lower")
        self._zoomed: Widget | None = None

    def compose(self) -> ComposeResult:
        yield self.title_bar
        yield self.trail
        with self._upper:
            yield from (self.call_tree, self.old_source, self.source, self.details)
        with self._lower:
            yield self.tabs
            yield from self.panels.values()

    @property
    def focused(self) -> Widget | None:
        return self._screen.focused

    @property
    def is_comparing(self) -> bool:
        comparison = self._state.comparison
        return self.panel.id == "diff" and comparison is not None and comparison.new is self._state.document

    def _upper_panes_shown(self) -> list[Widget]:
        if self.is_comparing and self._zoomed in (None, self.source):
            return [self.old_source, self.source]
        if self._zoomed is not None:
            return [self._zoomed]
        shown: list[Widget] = [self.source]
        if self._screen.size.width >= _MIN_WIDTH_FOR_TREE:
            shown.append(self.call_tree)
        if self._screen.size.width >= _MIN_WIDTH_FOR_DETAILS:
            shown.append(self.details)
        return shown

    def arrange(self) -> None:
        """Shows the panes that the width, the zoom and the panel in front call for."""
        shown = self._upper_panes_shown()
        for pane in (self.call_tree, self.old_source, self.source, self.details):
            pane.display = pane in shown
        for panel in self.panels.values():
            panel.display = panel is self.panel
        is_panel_zoomed = self._zoomed in self.panels.values()
        self._upper.display = not is_panel_zoomed
        self._lower.display = self._zoomed is None or is_panel_zoomed
        self._upper.set_class(self._zoomed is not None, "zoomed")
        if self.focused and not all(node.display for node in self.focused.ancestors_with_self):
            self._screen.set_focus(self.source if self._upper.display and self.source.display else self.panel)
        self._screen.call_after_refresh(self.present)

    def present(self) -> None:
        """Brings every pane up to date with the state."""
        state = self._state
        width = self._screen.size.width
        self.tabs.show(tab_line([panel.TITLE for panel in self._offered()], self.panel.TITLE, width))
        self.show_hints()
        if not state.version:
            return
        self.title_bar.show(title_line(state, width))
        self.call_tree.present(state.version.tree, "" if state.header_line else state.selected.computation.name)
        present_sources(state, self.source, self.old_source, self.is_comparing)
        if self.details.display:
            self.details.border_title = Text(printable(f"%{state.selected.instruction.name}"))
            self.details.present()
        self.panel.present()

    def show_hints(self) -> None:
        hints = self.focused.HINTS if isinstance(self.focused, Panel) else SourcePane.HINTS
        if self._state.is_edited:
            hints = f"{_HINTS_WHEN_EDITED}  {hints}"
        self._status.show_hints(hints)

    def _offered(self) -> list[Panel]:
        """Returns the panels that have a tab."""
        hidden = set()
        if self._state.origin.chosen.dumped is None:
            hidden |= {"files", "passes"}
        if not self._state.baseline:
            hidden.add("diff")
        return [panel for name, panel in self.panels.items() if panel is self.panel or name not in hidden]

    def show_panel(self, name: str, takes_focus: bool = False) -> None:
        takes_focus = takes_focus or self.focused is self.panel
        self.panel = self.panels[name]
        if takes_focus and self._zoomed is not None:
            self._zoomed = self.panel
        self.arrange()
        if takes_focus:
            self._screen.set_focus(self.panel)
        self.present()

    def show_tab(self, position: int) -> None:
        """Pressing a panel's number again gives the keys back to the source."""
        offered = self._offered()
        if position >= len(offered):  # it was clicked, and has gone since
            return
        if offered[position] is self.focused and self._zoomed is None:
            self.focus_source()
        else:
            self.show_panel(str(offered[position].id), takes_focus=True)

    def turn_panel(self, steps: int) -> None:
        offered = self._offered()
        position = (offered.index(self.panel) + steps) % len(offered)
        self.show_panel(str(offered[position].id))

    def focus_source(self) -> None:
        self._screen.set_focus(self.source)

    def focus_next(self) -> None:
        self._screen.focus_next()

    def focus_previous(self) -> None:
        self._screen.focus_previous()

    def toggle_zoom(self) -> None:
        self._zoomed = self.focused if self._zoomed is None else None
        self.arrange()

    def unzoom(self) -> None:
        self._zoomed = None
        self.arrange()
