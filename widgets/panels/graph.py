"""The selected instruction between its operands and its users, to be walked by keyboard."""

from collections.abc import Callable, Hashable

from inspector.ir.module import Site
from inspector.report.render.model import Report
from inspector.report.views.ascii_graph import Neighbourhood, neighbourhood
from widgets.keys import at_once
from widgets.panels.base import Panel


class Graph(Panel):
    TITLE = "Graph"
    HINTS = "← operand  → user  ↑↓ which  x export"
    BINDINGS = at_once({"space": "round_cycle"})

    _drawn: Neighbourhood | None = None

    def inputs(self) -> Hashable:
        return self.state.site

    def builder(self) -> Callable[[], Report]:
        document, site, width = self.state.document, self.state.selected, self.size.width - 1
        self._is_new = True

        def build() -> Report:
            self._drawn = neighbourhood(document, site, width)
            return Report([], [], figure=self._drawn.lines)

        return build

    def first_row(self, page: object) -> int:
        return self._drawn.first_row if self._drawn else 0

    def moved(self) -> None:
        """Up and down only choose which neighbour left or right goes to."""

    def _current(self) -> Neighbourhood | None:
        """Keys may come faster than drawings."""
        is_stale = not self._drawn or self._drawn.site != self.state.site
        return (
            neighbourhood(self.state.document, self.state.selected, self.size.width)
            if is_stale and self.state.site
            else self._drawn
        )

    def action_sideways(self, steps: int) -> None:
        if (drawn := self._current()) and (sites := drawn.users if steps > 0 else drawn.operands):
            row = self.cursor - drawn.first_row if drawn is self._drawn else 0
            self.lead_to(sites[max(0, min(row, len(sites) - 1))])

    def action_round_cycle(self) -> None:
        if (drawn := self._current()) and (cycle := drawn.cycle):
            self.lead_to(
                Site(drawn.site.computation, cycle[(cycle.index(drawn.site.instruction) + 1) % len(cycle)]),
                is_jump=False,
            )
