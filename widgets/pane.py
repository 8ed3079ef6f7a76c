"""What every framed part of a view can do: have a title and hints, offer actions, and work in the background."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeVar

from rich.text import Text
from textual import events
from textual.geometry import Region

from inspector.base.formatting import printable
from inspector.render.terminal.panel_rows import wrapped
from inspector.views.report import Line, Piece
from widgets.dragging import Drag, drag_from
from widgets.messages import CommandChosen, ExportAsked, Said
from widgets.prompt import Prompt, Request
from widgets.row_list import RowList, piece_at
from widgets.state import State
from widgets.styles import colourless_style_of, is_dark, style_of

Result = TypeVar("Result")

_SECONDS_UNTIL_PROGRESS = 0.25
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TITLE_COLUMN = 3


class Action(NamedTuple):
    """What space lists. `run` may be asynchronous."""

    name: str
    run: Callable[[], object]


class Pane(RowList):
    TITLE: ClassVar[str]  # in lower case it is the pane's id, and its name for --panel
    TAKES_TURNS: ClassVar[bool] = False  # with the outline and the advice, if it needs the same costly analyses
    HINTS: ClassVar[str] = ""  # a key and what it does, with two spaces before the next

    _is_labelling = False

    def __init__(self, state: State, id: str | None = None) -> None:
        super().__init__(id=id or self.TITLE.lower().replace(" ", "-"))
        self.state = state
        self.progress = ""  # shown while it is being worked out
        self._wanted: Hashable = None
        self._shown: Hashable = None
        self._asked_at = 0.0
        self._notice_shown: tuple[str, str, object] = ("", "", None)  # with its rows
        self._drag: Drag | None = None
        self._tabs: Line = ()
        self._title: Line = ()
        self._notes: Line = ()
        self._is_labelled_dark: bool | None = None

    @staticmethod
    def is_empty_for(state: State) -> bool:
        """Whether it is known, at no cost, to have nothing to show of the open module."""
        return False

    def present(self) -> None:
        """Brings it up to date with the state. It is called at every change while it is shown, so must be cheap."""

    def hints(self) -> str:
        """Returns the footer's hints, the most useful first. A click on one presses its key."""
        return self.HINTS

    def actions(self) -> Sequence[Action]:
        """Returns what space lists ahead of the common actions."""
        return ()

    def own_commands(self) -> Mapping[str, Callable[[], object]]:
        """Returns what it does in place of the commands of these names, such as edit, fix, undo, back or export."""
        return {}

    def say(self, text: str, role: str = "") -> None:
        """Shows a message in the footer until the next key."""
        Said(text, role).send(self)

    def ask(self, value: str, placeholder: str, request: Request) -> None:
        self.screen.query_one(Prompt).open(value, placeholder, request)

    def export(self, subject: str, draw: Callable[[], bytes], suffix: str = "svg") -> None:
        """Calls `draw` in another thread, and writes the result to a new file that is named for the subject."""
        ExportAsked(subject, draw, suffix).send(self)

    def run_command(self, name: str) -> None:
        CommandChosen(name).send(self)

    def work_out(self, wanted: Hashable, work: Callable[[], Result], done: Callable[[Result], object]) -> None:
        """Runs `work` in another thread. A failure is shown in place of the result."""

        def deliver(result: Result) -> None:
            self._shown = wanted
            done(result)

        self._wanted = wanted
        self._asked_at = time.monotonic()
        kind = "whole" if self.TAKES_TURNS else "pane"
        self.state.background.run(f"{kind} {id(self)}", work, deliver, self._failed)

    def _failed(self, message: str) -> None:
        self._shown = self._wanted
        self.show_notice(message[0].upper() + message[1:], "error" if message.startswith("internal") else "")

    def show_notice(self, text: str, role: str = "faint") -> None:
        rows = wrapped([Piece(text, role)], max(10, self.size.width - 1))
        self._notice_shown = (text, role, rows)
        self.show(rows, 0)

    def show_progress(self) -> None:
        waited = time.monotonic() - self._asked_at
        if self._wanted != self._shown and waited > _SECONDS_UNTIL_PROGRESS:
            self.show_notice(f"{_SPINNER[int(waited * 10) % len(_SPINNER)]} Working it out…{self.progress}")

    def label(self, title: str | Line, notes: str | Line = ()) -> None:
        """Writes on the upper and the lower border. A click on a piece of the title goes to `title_clicked`."""
        title = [Piece(title)] if isinstance(title, str) else title
        notes = [Piece(notes, "faint")] if isinstance(notes, str) else notes
        self._write_borders(self._tabs, title, notes)

    def relabel(self) -> None:
        """Writes the borders again, if the theme has changed."""
        self.show_tabs(self._tabs)

    def show_tabs(self, tabs: Line) -> None:
        self._write_borders(tabs, self._title, self._notes)

    def _write_borders(self, tabs: Line, title: Line, notes: Line) -> None:
        dark = is_dark(self.app)
        if (tabs, title, notes, dark) == (self._tabs, self._title, self._notes, self._is_labelled_dark):
            return
        self._tabs, self._title, self._notes, self._is_labelled_dark = tabs, title, notes, dark
        style = colourless_style_of if self.app.no_color else partial(style_of, is_dark=dark)
        self._is_labelling = True
        self.border_title = Text.assemble(*((printable(one.text), style(one.role)) for one in self._upper_border))
        self.border_subtitle = Text(" · ").join(Text(printable(one.text), style(one.role)) for one in notes if one.text)
        self._is_labelling = False

    def refresh(self, *regions: Region, **flags: bool) -> Self:
        """A new label redraws only the borders, where Textual would redraw every line."""
        if self._is_labelling:
            width, height = self.outer_size
            regions = (Region(-1, -1, width, 1), Region(-1, height - 2, width, 1))  # from the content's corner
        return super().refresh(*regions, **flags)

    @property
    def _upper_border(self) -> Line:
        has_both = self._tabs and any(piece.text for piece in self._title)
        return [*self._tabs, Piece(" · " if has_both else ""), *self._title]

    def title_clicked(self, piece: Piece) -> None:
        """The piece has a target."""

    def on_mouse_down(self, event: events.MouseDown) -> None:
        piece = None
        if event.y == 0 and event.x >= _TITLE_COLUMN:
            piece = piece_at(self._upper_border, event.x - _TITLE_COLUMN)
        if piece and piece in self._tabs:
            self.lead_to(piece.target)
        elif piece and piece.target is not None:
            self.title_clicked(piece)
        elif drag := drag_from(self, event.screen_offset):
            self._drag = drag
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag:
            self._drag.move_to(event.screen_offset)

    def on_mouse_up(self) -> None:
        if self._drag:
            self._drag = None
            self.release_mouse()

    def on_resize(self) -> None:
        text, role, rows = self._notice_shown
        if rows is self.rows:
            self.show_notice(text, role)
        if self.state.version and self.is_on_screen:
            self.present()
