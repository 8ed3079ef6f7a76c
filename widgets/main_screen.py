"""The panes and their one selection."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from inspector.ir.formatting import printable
from inspector.ir.module import Site
from inspector.report.render.model import Device, Piece, Target
from inspector.report.render.panel_rows import wrapped
from inspector.report.views.source_rows import Overlay
from inspector.session.edits import same_place
from widgets.bars import hint_line, tab_line, title_line
from widgets.panels import PANELS
from widgets.panels.base import Panel
from widgets.panels.details import SideDetails
from widgets.prompt import Prompt
from widgets.row_list import Bar, piece_at
from widgets.snapshot import Snapshot
from widgets.source import SourcePane
from widgets.state import State
from widgets.tree import TreePane

_WIDE, _NARROW = 120, 70  # columns: from the first the details have a pane, and below the second the tree has none
_MAX_STATUS_LINES = 3
_MAX_REMEMBERED = 500
_SOURCE_HINTS = "1-9 panels  ⏎ follow  u users  ⌫ back  / search  n next  i edit  z unfold"


class _Tabs(Bar):
    async def on_click(self, event: events.Click) -> None:
        if (piece := piece_at(self.lines[0], event.x)) and piece.target is not None:
            await self.screen.run_action(f"panel_at({piece.target})")


class Workspace(Screen[None]):
    AUTO_FOCUS: ClassVar[str | None] = "#source"

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.trouble, self.message = state, "", list[Piece]()
        self.panels = {panel.TITLE.lower(): panel(state) for panel in PANELS}
        self.panel: Panel = self.panels["problems"]
        self.source, self.old_source, self.call_tree, self.details = (
            SourcePane(id="source"),
            SourcePane(id="old"),
            TreePane(),
            SideDetails(state),
        )
        self.title_bar, self.tabs, self.status, self.prompt = (
            Bar(id="title"),
            _Tabs(id="tabs"),
            Bar(id="status"),
            Prompt(),
        )
        self._upper, self._lower = Horizontal(id="upper"), Vertical(id="lower")
        self._zoomed: object = None
        self.old_source.can_focus = False

    def compose(self) -> ComposeResult:
        yield self.title_bar
        with self._upper:
            yield from (self.call_tree, self.old_source, self.source, self.details)
        with self._lower:
            yield from (self.tabs, *self.panels.values())
        yield from (self.prompt, self.status)

    def on_resize(self) -> None:
        self.arrange_panes()

    def on_descendant_focus(self) -> None:
        self.show_status()

    @property
    def is_comparing(self) -> bool:
        comparison = self.state.comparison
        return self.panel.id == "diff" and comparison is not None and comparison.new is self.state.document

    def arrange_panes(self) -> None:
        width, zoomed, is_comparing = self.size.width, self._zoomed, self.is_comparing
        wanted = {
            self.call_tree: width >= _NARROW and not is_comparing,
            self.old_source: is_comparing,
            self.source: True,
            self.details: width >= _WIDE and not is_comparing,
        }
        for pane, is_shown in wanted.items():
            pane.display = (
                is_shown
                if zoomed is None
                else pane is zoomed or (pane is self.old_source and is_comparing and zoomed is self.source)
            )
        for panel in self.panels.values():
            panel.display = panel is self.panel
        self._upper.display, self._lower.display = (
            not isinstance(zoomed, Panel) or zoomed is self.details,
            zoomed is None or zoomed in self.panels.values(),
        )
        self._upper.set_class(zoomed is not None, "zoomed")
        if self.focused and not all(node.display for node in self.focused.ancestors_with_self):
            self.set_focus(self.source if self._upper.display and self.source.display else self.panel)
        self.call_after_refresh(self.present)

    def present(self) -> None:
        """Brings every pane up to date with the state."""
        state = self.state
        self.tabs.show(tab_line([panel.TITLE for panel in self._offered()], self.panel.TITLE, self.size.width))
        self.show_status()
        if not state.version:
            return
        site, place = state.selected, state.header_line or state.selected
        self.title_bar.show(title_line(state, self.trouble, self.size.width))
        self.call_tree.present(state.version.tree, "" if state.header_line else site.computation.name)
        if self.is_comparing and state.comparison:
            both = state.comparison
            self.old_source.present(
                both.old,
                state.header_line or state.old_site or both.in_old(site),
                state.is_folded,
                both.old_overlay,
                "old: ",
            )
            self.source.present(state.document, place, state.is_folded, both.new_overlay, "new: ")
        else:
            self.source.present(state.document, place, state.is_folded, state.overlay)
        if self.details.display:
            self.details.border_title = Text(printable(f"%{site.instruction.name}"))
            self.details.present()
        self.panel.present()

    def _offered(self) -> list[Panel]:
        has_folder = self.state.origin.chosen.dumped is not None
        hidden = {"files": not has_folder, "passes": not has_folder, "diff": not self.state.baseline}
        return [panel for name, panel in self.panels.items() if panel is self.panel or not hidden.get(name)]

    def show_status(self) -> None:
        hints = self.focused.HINTS if isinstance(self.focused, Panel) else _SOURCE_HINTS
        lines = (
            wrapped([Piece(" "), *self.message], self.size.width)
            if self.message
            else [hint_line(hints, self.size.width)]
        )
        self.status.show(*lines[:_MAX_STATUS_LINES])

    def say(self, text: str, role: str = "") -> None:
        """It stays until the next key."""
        self.message = [Piece(text, role)] if text else []
        self.show_status()

    def complain(self, text: str) -> None:
        self.say(text, "error")

    def adopt(self, version: Snapshot, site: Site | None = None) -> None:
        """Shows another version of the module, with the selection where it was."""
        state, module = self.state, version.document.module
        state.site = site or (
            same_place(state.site, version.document) if state.site else Site(module.entry, module.entry.instructions[0])
        )
        state.version, state.overlay, state.draft, state.old_site = version, Overlay(), None, None
        if state.device is not None and state.device >= version.document.devices:
            state.device = None
        self.arrange_panes()
        self.present()

    def select(self, target: Target, is_jump: bool = True) -> None:
        state, here = self.state, self.state.header_line or self.state.site
        if isinstance(target, Device):
            state.device = target.number
        elif target is not None:
            if is_jump and target != here:
                state.earlier, state.later = [*state.earlier[-_MAX_REMEMBERED:], here], []
            state.header_line, state.old_site = target if isinstance(target, int) else None, None
            if isinstance(target, Site):
                self._select_site(target)
        self.present()

    def _select_site(self, site: Site) -> None:
        """It may be of the old side of a diff, or of a version that has been replaced."""
        state, comparison = self.state, self.state.comparison
        if site.instruction in state.document.index.parent:
            state.site = site
        elif comparison and self.is_comparing and site.instruction in comparison.old.index.parent:
            state.old_site, state.site = site, comparison.in_new(site)
        else:
            state.site = same_place(site, state.document)

    def show_panel(self, name: str, takes_focus: bool = False) -> None:
        takes_focus, self.panel = takes_focus or self.focused is self.panel, self.panels[name]
        if takes_focus:
            self._zoomed = self._zoomed and self.panel
        self.arrange_panes()
        if takes_focus:
            self.set_focus(self.panel)
        self.present()

    def action_panel_at(self, number: int) -> None:
        """Pressing a panel's number again gives the keys back to the source."""
        panel = self._offered()[number]
        if panel is self.focused and self._zoomed is None:
            self.set_focus(self.source)
        else:
            self.show_panel(str(panel.id), takes_focus=True)

    def action_turn_panel(self, steps: int) -> None:
        offered = self._offered()
        self.show_panel(str(offered[(offered.index(self.panel) + steps) % len(offered)].id))

    def action_zoom(self) -> None:
        self._zoomed = self.focused if self._zoomed is None else None
        self.arrange_panes()

    def unzoom(self) -> None:
        self._zoomed = None
        self.arrange_panes()
