"""Changing what the source pane shows of the text."""

from inspector.report.views.ascii_graph import dependence_overlay
from inspector.report.views.source_rows import Overlay
from widgets.keys import Commands, Key
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.state import State


class Reading:
    KEYS = (
        Key("z", "z", "fold", "Open or fold metadata, backend_config, layouts and long tuples"),
        Key("m", "m", "mark", "Mark: light up what the instruction depends on (↑) and its dependents (↓)"),
    )

    def __init__(self, state: State, panes: Panes, status: StatusBar) -> None:
        self._state = state
        self._panes = panes
        self._status = status

    def commands(self) -> Commands:
        return {"fold": self.toggle_fold, "mark": self.toggle_mark}

    def toggle_fold(self) -> None:
        view = self._state.source_view
        self._state.source_view = view._replace(is_folded=not view.is_folded)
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
