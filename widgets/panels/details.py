"""The selected instruction, explained."""

from collections.abc import Callable, Hashable

from inspector.report.render.model import Report
from inspector.report.render.panel_rows import wrapped
from inspector.report.topics.instruction import detail_lines
from widgets.panels.base import Panel


class Details(Panel):
    TITLE = "Details"
    HINTS = "⏎ follow"

    def inputs(self) -> Hashable:
        return self.state.site

    def builder(self) -> Callable[[], Report]:
        document, site, width = self.state.document, self.state.selected, self.size.width - 1
        self._is_new = True
        return lambda: Report(
            [], [], figure=[part for line in detail_lines(document, site) for part in wrapped(line, width)]
        )

    def first_row(self, page: object) -> int:
        return 0

    def moved(self) -> None:
        """Its rows are links from the selection, which stays until one is chosen."""


class SideDetails(Details):
    """The same, in a pane of its own where the terminal is wide enough."""

    TITLE = "Side"
