"""What opens over the panes: a list to pick from, and a page to read."""

from collections.abc import Callable, Sequence
from inspect import isawaitable
from typing import Any, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from inspector.ir.formatting import printable
from inspector.report.render.model import Line, Piece, lazily
from inspector.report.render.panel_rows import wrapped
from inspector.session.search import fuzzy
from widgets.keys import at_once
from widgets.prompt import LineInput
from widgets.row_list import RowList
from widgets.workers import Background, Finished

_MAX_OFFERED = 5000
_MAX_MATCHED_AT_ONCE = 3000  # more names than this are matched in the background


class Choice(NamedTuple):
    detail: str
    take: Callable[[], Any]


class _Choices(RowList, can_focus=False):
    always_shows_cursor = True

    def on_click(self) -> None:  # type: ignore[override]
        self.call_next(self.screen.run_action, "take")


class Picker(ModalScreen[None]):
    """Typing narrows the names down, and Enter takes one."""

    BINDINGS = at_once(
        {
            "escape": "dismiss",
            "enter": "take",
            "down,ctrl+n,tab": "move(1)",
            "up,ctrl+p,shift+tab": "move(-1)",
            "pagedown": "move(10)",
            "pageup": "move(-10)",
        }
    )

    def __init__(self, title: str, names: Sequence[str], choice: Callable[[int], Choice]) -> None:
        super().__init__()
        self._title, self._names, self._choice = title, names, choice
        self._list, self._offered, self._query = _Choices(), list[int](), ""
        self._input = LineInput("type to narrow down")
        self.background = Background(self)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = Text(printable(self._title))
            yield self._input
            yield self._list

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self._offer(("", fuzzy("", self._names, _MAX_OFFERED)))

    def _offer(self, found: tuple[str, list[int]]) -> None:
        self._query, self._offered = found
        rows = lazily(
            self._offered, lambda at: [Piece(f" {self._names[at]}"), Piece(f"  {self._choice(at).detail}", "faint")]
        )
        self._list.show(rows or [[Piece(" Nothing matches.", "faint")]], 0)

    def _match(self, query: str) -> tuple[str, list[int]]:
        return query, fuzzy(query, self._names, _MAX_OFFERED)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if len(self._names) > _MAX_MATCHED_AT_ONCE:
            self.background.run("match", lambda: self._match(event.value), self._offer, self._list.show_text)
        else:
            self._catch_up()

    def _catch_up(self) -> None:
        self.background.cancel("match")
        if self._input.value != self._query:
            self._offer(self._match(self._input.value))

    def on_finished(self, finished: Finished) -> None:
        finished.stop()
        self.background.deliver(finished)

    def action_move(self, rows: int) -> None:
        self._catch_up()
        self._list.action_move(rows)

    async def action_take(self) -> None:
        self._catch_up()
        if self._offered and self.is_current:
            choice = self._choice(self._offered[self._list.cursor])
            self.dismiss()
            if isawaitable(taken := choice.take()):
                await taken


class Sheet(ModalScreen[str]):
    """Closes on Escape or on any key of `answers`, which it gives."""

    def __init__(self, title: str, lines: Sequence[Line], answers: Sequence[str]) -> None:
        super().__init__()
        self._title, self._lines = title, lines
        for key in (*answers, "escape"):
            self._bindings.bind(key, f"answer({key!r})", priority=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.styles.max_height = Text(self._title), len(self._lines) + 2
            yield RowList()

    def on_mount(self) -> None:
        self.query_one(RowList).show(
            [part for line in self._lines for part in wrapped(line, min(self.app.size.width, 96) - 3)]
        )

    def action_answer(self, key: str) -> None:
        if self.is_current:
            self.dismiss(key)
