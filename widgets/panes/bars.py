"""The lines around the panes: the title, the tabs and the status."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from inspector.ir.diagnostics import Severity
from inspector.ir.formatting import plural, shortened
from inspector.loading.read import display_name
from inspector.report.render.model import Line, Piece
from inspector.report.render.panel_rows import wrapped
from inspector.report.topics.problems import problem_tally
from widgets.ascii_terminal import spelled
from widgets.keys import NUMBERED_TABS, tab_command, tab_key
from widgets.messages import CommandChosen
from widgets.row_list import piece_at, strip_of
from widgets.state import State

_PROGRESS_WIDTH = 24
_MAX_STATUS_LINES = 3
_COMMON_HINTS = ("/ search", "n next", "x export", "e editor", "^P find")


class Bar(Widget):
    """A line or a few."""

    lines: tuple[Line, ...] = ((),)

    def show(self, *lines: Line) -> None:
        if lines != self.lines:
            self.lines = lines
            self.styles.height = len(lines)
            self.refresh()

    def render_line(self, y: int) -> Strip:
        return strip_of(self.lines[y] if y < len(self.lines) else (), self, self.rich_style, 0, self.size.width)


class Trail(Bar):
    """One line above the source, which takes no room until it has something to say."""

    def show(self, *lines: Line) -> None:
        super().show(*lines)
        self.display = True

    def hide(self) -> None:
        self.display = False


class TabBar(Bar):
    def on_click(self, event: events.Click) -> None:
        piece = piece_at(self.lines[0], event.x)
        if piece and isinstance(piece.target, int):
            CommandChosen(tab_command(piece.target)).send(self)


class StatusBar(Bar):
    """Shows a message, or else the keys of the pane that has the focus."""

    message: Piece | None = None
    _hints = ""

    def say(self, text: str, role: str = "") -> None:
        self.message = Piece(text, role) if text else None
        self._redraw()

    def complain(self, text: str) -> None:
        self.say(text, "error")

    def show_hints(self, hints: str) -> None:
        self._hints = hints
        self._redraw()

    def _redraw(self) -> None:
        width = self.screen.size.width
        if self.message:
            self.show(*wrapped([Piece(" "), self.message], width)[:_MAX_STATUS_LINES])
        else:
            self.show(hint_line(self._hints, width))


def _length(line: Line) -> int:
    return sum(len(piece.text) for piece in line)


def progress_line(path: str, share: float) -> Line:
    filled = round(share * _PROGRESS_WIDTH)
    doing = "verifying" if share >= 0.999 else "reading"
    return [
        Piece(" " + "█" * filled, "bar"),
        Piece("░" * (_PROGRESS_WIDTH - filled), "faint"),
        Piece(f" {share:4.0%} {doing} {Path(path).name}"),
    ]


def _module_summary(state: State, width: int) -> Line:
    document = state.document
    line = [Piece(f" {shortened(document.module.name, 28)}", "strong"), Piece(" · ")]
    needs_room = state.file_trouble or state.origin.chosen.dumped or state.is_edited
    if width > 110 or not needs_room:
        devices = plural(document.total_devices, "device")
        line.append(Piece(f"{devices} · {plural(document.module.instruction_count, 'instruction')} · "))
    worst = next((severity for severity in Severity if document.verdict.count(severity)), "good")
    line += [Piece(problem_tally(document), worst), Piece(f" · {document.verdict.profile}", "faint")]
    if state.is_edited:
        line.append(Piece(" · edited", "warning"))
    return line


def _file_status(state: State, room: int) -> Piece:
    file = state.origin.chosen
    text = file.stage_name if file.dumped else Path(display_name(file.path)).name
    if state.file_trouble:
        text = state.file_trouble
    elif state.origin.stamp and len(f"watching {text}") <= room:
        text = f"watching {text}"
    return Piece(shortened(text, max(2, room)) + " ", "error" if state.file_trouble else "faint")


def title_line(state: State, width: int) -> Line:
    left = _module_summary(state, width)
    right = _file_status(state, room=width - _length(left) - 3)
    gap = width - _length(left) - len(right.text)
    return [*left, Piece(" " * gap), right] if gap > 0 else left


def tab_line(titles: Sequence[str], current: str, width: int) -> Line:
    """Returns the tabs, each with its position as its target. Short of room, it drops the keys, then the first tabs."""
    is_roomy = sum(len(title) + 4 for title in titles[:NUMBERED_TABS]) <= width
    tabs = []
    for position, title in enumerate(titles):
        label = f"{tab_key(position)} {title}" if is_roomy and position < NUMBERED_TABS else title
        role = "tab" if title == current else ""
        tabs.append([Piece(" "), Piece(label, role, position), Piece(" " if is_roomy else "")])
    first = 0
    in_front = titles.index(current)
    while first < in_front and sum(map(_length, tabs[first : in_front + 2])) > width - 2:
        first += 1
    pieces = [piece for tab in tabs[first:] for piece in tab]
    fitting = sum(end <= width - 2 for end in accumulate(len(piece.text) for piece in pieces))
    line = pieces[:fitting]
    if first:
        line.insert(0, Piece("‹", "faint"))
    if fitting < len(pieces) - 1:
        line.append(Piece("›", "faint"))
    return line


def hint_line(own: str, width: int) -> Line:
    """Returns as many as fit of a pane's `own` hints, which two spaces separate, and then of the common ones."""
    hints = spelled(own).split("  ")
    hints += [hint for hint in _COMMON_HINTS if hint not in hints and f"{hint[0]} " not in own]
    always = ["? help", "q quit"]
    while hints and len("  ".join(hints + always)) + 1 > width:
        hints.pop()
    line = []
    for hint in hints + always:
        key, _, text = hint.partition(" ")
        line += [Piece(f" {key}", "opcode"), Piece(f" {text} ", "faint")]
    return line
