"""The frame: which view is shown, which pane has the keys, and bringing them up to date with the state."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen

from widgets.dragging import DRAGGED
from widgets.pane import Action, Pane
from widgets.panels.details import Details
from widgets.panes.bars import Bar, StatusBar, Trail, header_line, views_line
from widgets.state import State
from widgets.views import VIEWS
from widgets.views.base import View, panes_in
from widgets.views.text import TextView

_HINTS_WHEN_EDITED = "^S save  u undo"
_PICTURES = {"cycle": ("Graph", "2 see the loop"), "deadlock": ("Devices", "5 see the lanes")}  # by the rule
_BARS = 3  # the header, the views and the footer
_CARD_WIDTHS = (34, 56)


class Panes:
    def __init__(self, screen: Screen[None], state: State, status: StatusBar) -> None:
        self._screen = screen
        self._state = state
        self._status = status
        self.title_bar = Bar(id="title")
        self._views_bar = Bar(id="views")
        self.trail = Trail()
        self.views: dict[str, View] = {view.TITLE: view(state) for view in VIEWS}
        self.view = self.views["Overview"]
        self.card = Details(state)
        self._body = Horizontal(*self.views.values(), self.card, id="body")
        self._wants_card: bool | None = None  # None leaves it to the view and the screen's width

    def compose(self) -> ComposeResult:
        yield self.title_bar
        yield self._views_bar
        yield self.trail
        for view in self.views.values():
            view.display = view is self.view
        self._body.visible = False  # until there is a module, since empty panes take as long to draw
        yield self._body

    @property
    def text(self) -> TextView:
        view = self.views["Text"]
        assert isinstance(view, TextView)
        return view

    @property
    def focused(self) -> Pane:
        """The pane that has the keys, or that gets them back when the prompt closes."""
        if self.card.has_focus:
            return self.card
        last = self.view.last_focused
        panes = self.view.panes or panes_in(self.view.tabs[self.view.tab])  # none is shown while the app closes
        return last if last and last in panes else next((pane for pane in panes if pane.can_focus), panes[0])

    @property
    def shown(self) -> list[Pane]:
        return [*self.view.panes, self.card] if self.card.display else self.view.panes

    @property
    def is_comparing(self) -> bool:
        return self.view is self.text and self.text.is_comparing

    def arrange(self) -> None:
        """Shows and sizes the panes for the screen and their content."""
        width, height = self._screen.size
        if self._state.version and not self._body.visible:
            self._body.visible = True
        has_room = width >= self.view.MIN_WIDTH_FOR_CARD and not self.is_comparing
        self.card.display = has_room if self._wants_card is None else self._wants_card
        narrowest, widest = _CARD_WIDTHS
        card_width = max(narrowest, min(widest, width // 4)) if has_room else min(widest, width // 2)
        if not self.card.has_class(DRAGGED):
            self.card.styles.width = card_width
        for view in self.views.values():
            view.display = view is self.view
        self.view.fit(width - card_width * self.card.display, height - _BARS)
        focused = self._screen.focused
        if focused is None or (isinstance(focused, Pane) and focused not in self.shown):
            self._screen.set_focus(None)
            self._screen.set_focus(self.focused, scroll_visible=False)
        self._screen.call_after_refresh(self.present)

    def present(self) -> None:
        """Brings every pane that is shown up to date with the state."""
        state = self._state
        width = self._screen.size.width
        self._views_bar.show(views_line(list(self.views), self.view.TITLE, state, width))
        if state.version:
            self.title_bar.show(header_line(state, width))
            self.view.present()
            if self.card.display and not state.puts_typing_first:
                self.card.present()
        self.show_hints()

    def show_hints(self) -> None:
        state = self._state
        if not state.version:
            self._status.show_hints("")
            return
        hints = [_HINTS_WHEN_EDITED if state.is_edited else ""]
        if self.view is self.text:
            hints.append(self._finding_hint())
        hints.append(self.focused.hints())
        if len(self._stops()) > 1:
            hints.append(f"Tab {self._name_of(*self._next_stop(1))}")
        if self.view.TITLE != "Devices":
            hints.append(self._finding_hint())
        if state.findings:
            hints.append("n next finding")
        hints.append("d hide details" if self.card.display else "d details")
        self._status.show_hints("  ".join(filter(None, hints)))

    def _finding_hint(self) -> str:
        """Returns the way on from the finding at the selection: to its picture, or to its fix."""
        finding = self._state.finding
        if finding is None or finding.place != self._state.place:
            return ""
        if finding.advice and finding.advice.change:
            return "f try the fix"
        view, hint = _PICTURES.get(finding.rule, ("", ""))
        return "" if view == self.view.TITLE else hint

    def _name_of(self, tab: str, pane: Pane) -> str:
        return (pane.TITLE if tab == self.view.tab or pane not in panes_in(self.view.tabs[tab]) else tab).lower()

    def own_command(self, name: str) -> Callable[[], object] | None:
        """Returns what the focused pane, or else the view, does in place of a command."""
        if not self._state.version:
            return None
        return self.focused.own_commands().get(name) or self.view.own_commands().get(name)

    def actions(self) -> list[Action]:
        return [*self.focused.actions(), *self.view.actions()]

    def notice_focus(self) -> None:
        """A click gives a pane the keys too. Nothing is resized then, so that its rows stay under the pointer."""
        focused = self._screen.focused
        if isinstance(focused, Pane) and focused in self.view.panes:
            self.view.last_focused = focused
        self.show_hints()

    def show_view(self, title: str, tab: str | None = None, pane: Pane | None = None) -> None:
        """Gives the keys to `pane`, or else to the tab's first, or else to the one that had them last."""
        view = self.views[title]
        if view is not self.view and self._state.version:
            view.entered()
        self.view = view
        if tab:
            view.tab = tab
            pane = pane or next((pane for name, pane in view.stops() if pane in panes_in(view.tabs[tab])), None)
        if pane is not self.card:
            view.last_focused = pane or view.last_focused
        self.arrange()
        self._screen.set_focus(None)
        self._screen.set_focus(pane or self.focused, scroll_visible=False)
        self.present()

    def show_panel(self, name: str) -> None:
        """Opens the view and the tab that hold what --panel calls `name`."""
        if name == "details":
            self._wants_card = True
            self.focus_source()
            return
        view = next(view for view in self.views.values() if name in view.PANELS)
        if view is self.text:
            self.show_view(view.TITLE, view.PANELS[name], self.text.source)
        else:
            self.show_view(view.TITLE, view.PANELS[name])

    def show_problems(self) -> None:
        """Brings them to the front of the Text view, and leaves the keys where they are."""
        self.text.tab = "Problems"
        self.arrange()
        self.present()

    def focus_source(self) -> None:
        self.show_view("Text", pane=self.text.source)

    def _stops(self) -> list[tuple[str, Pane]]:
        stops = self.view.stops()
        return [*stops, (stops[0][0], self.card)] if self.card.display else stops

    def _next_stop(self, steps: int) -> tuple[str, Pane]:
        stops = self._stops()
        focused = self.focused
        position = next((at for at, (_, pane) in enumerate(stops) if pane is focused), 0)
        tab, pane = stops[(position + steps) % len(stops)]
        return (self.view.tab if pane is self.card else tab), pane

    def turn(self, steps: int) -> None:
        self.show_view(self.view.TITLE, *self._next_stop(steps))

    def toggle_card(self) -> None:
        self._wants_card = not self.card.display
        self.arrange()
        self.present()

    def reset_card(self) -> None:
        self._wants_card = None
        self.arrange()
