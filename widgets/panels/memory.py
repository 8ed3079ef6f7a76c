"""Live bytes along the schedule. Moving along the plot moves the selection."""

from collections.abc import Callable, Hashable

from inspector.report.render.model import Report
from inspector.report.topics.memory import memory_report, plot_steps
from widgets.panels.base import Panel


class Memory(Panel):
    TITLE = "Memory"
    HINTS = "← → along the plot  ⏎ go to  s sort  f filter"

    _column: int | None = None  # None is the peak

    def inputs(self) -> Hashable:
        return self.size.height, self._column

    def builder(self) -> Callable[[], Report]:
        document, (width, height), column = self.state.document, self.size, self._column
        return lambda: memory_report(document, width - 1, max(2, min(10, height // 2 - 1)), column)

    def first_row(self, page: object) -> int:
        return 0

    def moved(self) -> None:
        if self.rows and len(self.rows[self.cursor]) == 1:  # a row of the plot has a piece for each column
            super().moved()

    def action_sideways(self, steps: int) -> None:
        if not self.state.version or "memory" not in vars(self.state.document):
            return
        estimate = self.state.document.memory
        live = estimate.spaces[0].live_bytes
        columns = plot_steps(live, self.size.width - 1)
        at = (
            max(range(len(columns)), key=lambda n: live[columns[n]])
            if self._column is None
            else min(self._column, len(columns) - 1)
        )
        onward = range(at + steps, len(columns) if steps > 0 else -1, steps)
        self._column = next((n for n in onward if columns[n] != columns[at]), at)
        self.lead_to(estimate.schedule[columns[self._column]], is_jump=False)
