"""The lines around the panes: the header, the views and the footer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from inspector.base.formatting import plural, shortened
from inspector.files.dump_folder import INPUT_STAGE
from inspector.files.read import display_name
from inspector.render.terminal.panel_rows import wrapped
from inspector.verify.diagnostics import Severity
from inspector.views.findings import ADVICE_SIGN
from inspector.views.report import Line, Piece
from inspector.views.table import Spot
from inspector.views.topics.problems import SIGNS
from widgets.ascii_terminal import spelled
from widgets.keys import textual_name
from widgets.messages import CommandChosen, KeyImplied
from widgets.prompt import Prompt
from widgets.row_list import piece_at, strip_of
from widgets.state import State

_MAX_STATUS_LINES = 3
_ALWAYS_HINTED = ("space actions", "? help")


class _Key(NamedTuple):
    name: str


class Bar(Widget):
    """A line or a few. A piece that has a command's name or a key for its target is a button."""

    lines: tuple[Line, ...] = ((),)

    def show(self, *lines: Line) -> None:
        if lines != self.lines:
            self.lines = lines
            self.styles.height = len(lines)
            self.refresh()

    def render_line(self, y: int) -> Strip:
        return strip_of(self.lines[y] if y < len(self.lines) else (), self, self.rich_style, 0, self.size.width)

    def on_click(self, event: events.Click) -> None:
        piece = piece_at(self.lines[min(event.y, len(self.lines) - 1)], event.x)
        button = piece.target.key if piece and isinstance(piece.target, Spot) else "clear_message"
        (KeyImplied(button.name) if isinstance(button, _Key) else CommandChosen(str(button))).send(self)


class Trail(Bar):
    """One line above the source, which takes no room until it has something to say."""

    def show(self, *lines: Line) -> None:
        super().show(*lines)
        self.display = True

    def hide(self) -> None:
        self.display = False


class StatusBar(Bar):
    """Shows a message, or else the keys of the pane that has the focus."""

    message: Piece | None = None
    _hints = ""
    _width = 0
    _fix = ""  # its hint, which stays beside a message

    def say(self, text: str, role: str = "") -> None:
        self.message = Piece(text, role) if text else None
        self._redraw()

    def complain(self, text: str) -> None:
        self.say(text, "error")

    def show_hints(self, hints: str) -> None:
        if (hints, self.screen.size.width) != (self._hints, self._width):
            self._hints = hints
            self._redraw()

    def offer_fix(self, action: str) -> None:
        hint = f"f {action}" if action else ""
        if hint != self._fix:
            self._fix = hint
            self._redraw()

    def _redraw(self) -> None:
        width = self._width = self.screen.size.width
        if not self.message:
            self.show(hint_line(f"{self._fix}  {self._hints}", width, keeps_tab=not self._fix))
            return
        line = [Piece(" "), self.message, Piece(" "), *_hint_pieces([self._fix] if self._fix else [])]
        always = _hint_pieces(_ALWAYS_HINTED)
        if _length(line) + _length(always) < width and not self.screen.query_one(Prompt).is_open:
            self.show(_spread(line, always, width))
        else:
            self.show(*wrapped(line, width)[:_MAX_STATUS_LINES])


def _length(line: Line) -> int:
    return sum(len(piece.text) for piece in line)


def _spread(left: Line, right: Line, width: int) -> Line:
    return [*left, Piece(" " * max(1, width - _length(left) - _length(right))), *right]


def _menu(text: str, command: str, role: str = "") -> Piece:
    return Piece(f"{text} ▾", role, Spot(command))


def _stage_text(state: State) -> str:
    file = state.origin.chosen
    if not file.dumped:
        return Path(display_name(file.path)).name
    if file.path == file.dumped.final.path and file.dumped.has_optimized_stage:
        return "compiled"
    return "before compiling" if file.stage_name == INPUT_STAGE else file.stage_name


def _menus(state: State) -> list[tuple[int, Piece]]:
    """Returns each with its rank: short of room, the highest go first."""
    document = state.document
    chip = document.chip
    chip_text = "no chip"
    if chip:
        chip_text = chip.name if chip.is_target or not document.load_options.chip else f"as if on {chip.name}"
    mesh = (
        " × ".join(f"{axis.name}={axis.size}" for axis in document.mesh.axes if axis.size > 1) or "one device"
        if document.mesh
        else plural(document.total_devices, "device")
    )
    return [
        (0, _menu(shortened(document.module.name, 28), "module", "strong")),
        (3, _menu(shortened(mesh, 40), "mesh")),
        (2, _menu(chip_text, "chip")),
        (1, _menu(shortened(_stage_text(state), 40), "stage")),
    ]


def _verdict(state: State) -> Line:
    verdict = state.document.verification
    errors = verdict.count(Severity.ERROR)
    others = len(state.findings) - errors
    pieces = [Piece(f"{SIGNS[Severity.ERROR]} {plural(errors, 'error')}", "error")]
    if not errors:
        pieces = [Piece("not verified", "warning") if verdict.is_broken else Piece("✓ verifies", "good")]
    if others:
        pieces.append(Piece(f"  {ADVICE_SIGN} {plural(others, 'finding')}", "warning"))
    return [*(piece._replace(target=Spot("findings")) for piece in pieces), Piece(" ")]


def header_line(state: State, width: int) -> Line:
    right = _verdict(state)
    menus = _menus(state)
    while len(menus) > 1 and sum(len(piece.text) + 3 for _, piece in menus) - 1 + _length(right) > width:
        menus.remove(max(menus, key=lambda menu: menu[0]))
    left: list[Piece] = []
    for _, piece in menus:
        left += [Piece(" · " if left else " ", "faint"), piece]
    return _spread(left, right, width)


def _condition(state: State) -> list[Piece]:
    """Returns what is not as usual, and then the step's time. The most pressing comes first."""
    headline = state.overview.headline if state.overview else None
    pieces = [
        Piece(state.file_trouble, "error"),
        Piece("edited" if state.is_edited else "", "warning"),
        Piece(f"in {shortened(state.scope.part.name, 24)}" if state.scope else "", "link", Spot("clear")),
        Piece(headline.time if headline else "", "strong"),
        Piece(headline.basis if headline else "", "faint"),
        Piece(f"{plural(state.unchecked_rules, 'rule')} not checked" if state.unchecked_rules else "", "faint"),
    ]
    return [piece._replace(text=f" {piece.text} ") for piece in pieces if piece.text]


def views_line(titles: Sequence[str], current: str, state: State, width: int) -> Line:
    left = []
    for number, title in enumerate(titles, 1):
        button = Spot(title.lower())
        if title == current:
            left.append(Piece(f" {number} {title} ", "tab", button))
        else:
            left += [Piece(f" {number}", "opcode", button), Piece(f" {title} ", "", button)]
    right = _condition(state)
    while _length(left) + _length(right) >= width and len(right) > bool(state.file_trouble):
        right.pop()
    return _spread(left, right, width)


def _hint_pieces(hints: Sequence[str]) -> Line:
    line = []
    for hint in hints:
        key, _, text = hint.partition(" ")
        button = Spot(_Key(textual_name(key)))
        line += [Piece(f" {spelled(key)}", "opcode", button), Piece(f" {text} ", "faint", button)]
    return line


def hint_line(hints: str, width: int, keeps_tab: bool) -> Line:
    """Returns as many as fit of the hints, which two spaces separate. A key's first hint is the one that counts."""
    by_key: dict[str, str] = {}
    for hint in filter(None, hints.split("  ")):
        by_key.setdefault(hint.partition(" ")[0], hint)
    shown = list(by_key.values())
    right = _hint_pieces(_ALWAYS_HINTED)
    while shown and _length(_hint_pieces(shown)) + _length(right) >= width:
        shown.pop(
            -2 if keeps_tab and shown[-1].startswith("Tab ") and len(shown) > 1 else -1
        )  # Tab is the way to all the rest
    return _spread(_hint_pieces(shown), right, width)
