"""What every panel does: it builds its report in the background, and shows a failure in place of it."""

import time
from collections.abc import Callable, Hashable
from typing import ClassVar

from inspector.ir.module import Site
from inspector.report.render.model import Piece, Report
from inspector.report.render.panel_rows import Arrangement, Page, sortable_columns, wrapped
from widgets.row_list import RowList, target_of
from widgets.state import State

_SECONDS_UNTIL_PROGRESS = 0.25
_ROWS_SEARCHED = 12  # for the first one that leads somewhere


class Panel(RowList):
    TITLE: ClassVar[str]
    HINTS: ClassVar[str] = "⏎ go to  s sort  f filter"

    def __init__(self, state: State) -> None:
        super().__init__(id=self.TITLE.lower())
        self.state, self.arrangement = state, Arrangement()
        self._wanted: Hashable = None
        self._shown: Hashable = None
        self._is_new, self._asked_at, self.progress = True, 0.0, ""

    def inputs(self) -> Hashable:
        """What the report depends on besides the document."""
        return None

    def builder(self) -> Callable[[], Report]:
        """Reads the state now. What it returns runs in another thread."""
        raise NotImplementedError

    def present(self) -> None:
        wanted = self.state.document, self.inputs(), self.arrangement, (width := self.size.width - 1)
        if wanted == self._wanted or width < 0:  # it is asked again once it has a size
            return
        self._wanted, build, how = wanted, self.builder(), self.arrangement
        self.state.background.run(f"panel {self.id}", lambda: Page(build(), how, width), self._built, self._failed)
        self._asked_at = time.monotonic()

    def show_progress(self) -> None:
        waited = time.monotonic() - self._asked_at
        if self._wanted != self._shown and waited > _SECONDS_UNTIL_PROGRESS:
            self._is_new = True
            self.show_text(f"{'⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'[int(waited * 10) % 10]} Working out {self.TITLE.lower()}…{self.progress}")

    def on_blur(self) -> None:
        self.scroll_target_x = self.scroll_x = 0

    def on_resize(self) -> None:
        if self.state.version and self.display:
            self.present()

    def _built(self, page: Page) -> None:
        self._shown, self.rows = self._wanted, page
        self.show(page, self.first_row(page) if self._is_new else None)
        self._is_new = False

    def _failed(self, message: str) -> None:
        self._shown, self._is_new = self._wanted, True
        self.show(
            wrapped(
                [Piece(message[0].upper() + message[1:], "error" * message.startswith("internal"))], self.size.width - 1
            ),
            0,
        )

    def first_row(self, page: Page) -> int:
        return next(
            (
                row
                for row in range(min(len(page), _ROWS_SEARCHED, self.size.height - 2))
                if target_of(page[row]) is not None
            ),
            0,
        )

    def moved(self) -> None:
        if self.rows and isinstance(target := target_of(self.rows[self.cursor]), Site | int):
            self.lead_to(target, is_jump=False)

    def sort(self, is_reversing: bool) -> None:
        how, columns = (
            self.arrangement,
            [*(sortable_columns(self.rows.report) if isinstance(self.rows, Page) else ()), ""],
        )
        following = columns[(columns.index(how.column) + 1) % len(columns)] if how.column in columns else ""
        self.arrangement = (
            how._replace(is_reversed=not how.is_reversed)
            if is_reversing
            else how._replace(column=following, is_reversed=False)
        )
        self.present()
