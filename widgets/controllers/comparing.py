"""Comparing the open module with the baseline."""

from inspector.report.views.side_by_side import Comparison
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.state import State


class Comparing:
    def __init__(self, state: State, panes: Panes, status: StatusBar) -> None:
        self._state = state
        self._panes = panes
        self._status = status

    def compare(self) -> None:
        """Does nothing without a baseline."""
        state = self._state
        old, new = state.baseline, state.document
        if not old:
            return

        def show(comparison: Comparison) -> None:
            state.comparison = comparison
            self._panes.arrange()

        state.background.run("compare", lambda: Comparison(old, new), show, self._status.complain)
