"""The panels about other versions of the module: a folder's files, its passes, and a diff."""

from collections.abc import Callable, Hashable

from inspector.render.terminal.panel_rows import Page
from inspector.views.report import Report
from inspector.views.topics.diff import diff_report
from inspector.views.topics.diff_sides import Side
from inspector.views.topics.passes import modules_report, passes_report, steps_of
from widgets.panels.base import Panel
from widgets.row_list import target_of


class _Stages(Panel):
    _shown_path = ""

    def first_row(self, page: Page) -> int:
        """That of the file that is open."""
        selected = self.state.origin.chosen
        return next((row for row in range(len(page)) if target_of(page[row]) == selected), 0)

    def present(self) -> None:
        self._is_new |= self._shown_path != self.state.origin.chosen.path
        self._shown_path = self.state.origin.chosen.path
        super().present()


class Files(_Stages):
    TITLE = "Files"
    HINTS = "⏎ open"

    def builder(self) -> Callable[[], Report]:
        selected = self.state.origin.chosen
        return lambda: modules_report(selected)


class Passes(_Stages):
    TITLE = "Passes"
    HINTS = "⏎ open  ] next pass  [ previous"

    def builder(self) -> Callable[[], Report]:
        selected = self.state.origin.chosen
        if not selected.dumped:
            return lambda: Report(["Open a dump folder to see what each pass did."])
        return lambda: passes_report(selected, steps_of(selected, self._count))

    def _count(self, done: int, total: int) -> None:
        self.progress = f" {done} of {total} files"


class Diff(Panel):
    TITLE = "Diff"
    HINTS = "n next change  N previous  ⏎ go to"

    def inputs(self) -> Hashable:
        return self.state.comparison, self.state.baseline

    def builder(self) -> Callable[[], Report]:
        comparison = self.state.comparison
        waiting = (
            "Comparing…"
            if self.state.baseline
            else "Nothing to compare with: run `hlo-inspect diff OLD NEW --ui`, or step through a dump folder."
        )
        if not comparison:
            return lambda: Report([waiting])

        def changes_first() -> Report:
            report = diff_report(Side(comparison.old), Side(comparison.new), comparison.diff, folds_fusions=True)
            return report._replace(tables=report.tables[::-1])

        return changes_first
