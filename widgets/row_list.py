"""Any number of rows for the cost of the visible ones. Text is drawn as it is, never read as markup."""

from collections.abc import Sequence
from functools import lru_cache, partial

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from inspector.base.formatting import printable
from inspector.views.report import Line, Piece
from inspector.views.table import Target
from widgets.keys import at_once
from widgets.messages import Selectable, TargetChosen
from widgets.styles import colourless_style_of, is_dark, style_of

_SIDEWAYS = 16  # columns that one key scrolls


def strip_of(line: Line, widget: Widget, base: Style, left: int, width: int) -> Strip:
    """Returns the part of `line` from column `left`, ending in an ellipsis if there is more."""
    app = widget.app
    return _strip(tuple([piece[:2] for piece in line]), None if app.no_color else is_dark(app), base, left, width)


@lru_cache(maxsize=512)  # a scroll draws nearly the same lines again
def _strip(line: tuple[tuple[str, str], ...], dark: bool | None, base: Style, left: int, width: int) -> Strip:
    """`dark` is None without colour. Clipping comes before styling, since a line may be very long."""
    style = colourless_style_of if dark is None else partial(style_of, is_dark=dark)
    segments = []
    used = 0
    is_clipped = False
    for text, role in line:
        max_cells = len(text) if text.isascii() else 2 * len(text)
        if used + max_cells <= left:
            left -= cell_len(text)
            continue
        room = max(0, left + width - used)
        segments.append(Segment(printable(text[:room]), base + style(role)))
        used += len(text)
        if len(text) > room and not text[room:].isspace():
            is_clipped = True
            break
    strip = Strip(segments)
    end = left + width
    if width and (is_clipped or strip.crop(end).text.strip()):
        ellipsis = Segment("…", base + style("faint"))
        return Strip([*strip.crop_extend(left, end - 1, base), ellipsis], width)
    return strip.crop_extend(left, end, base)


def target_of(line: Line) -> Target:
    return next((piece.target for piece in line if piece.target is not None), None)


def piece_at(line: Line, column: int) -> Piece | None:
    for piece in line:
        column -= cell_len(piece.text)
        if column < 0:
            return piece
    return None


class RowList(ScrollView, can_focus=True):
    BINDINGS = at_once(
        {
            "down,j": "move(1)",
            "up,k": "move(-1)",
            "pagedown,ctrl+d,ctrl+f": "page(1)",
            "pageup,ctrl+u,ctrl+b": "page(-1)",
            "home,g": "jump(0)",
            "end,G": "jump(-1)",
            "left,h": "sideways(-1)",
            "right,l": "sideways(1)",
            "enter": "choose",
        }
    )
    COMPONENT_CLASSES = {"row-list--cursor"}

    rows: Sequence[Line] = ()
    cursor = 0
    _plain_style = Style.null()
    _line_width = 0
    draws_cursor = True
    always_shows_cursor = False
    heading_rows = 0  # at the top of `rows`, which the cursor does not go to

    def show(self, rows: Sequence[Line], cursor: int | None = None) -> None:
        self.rows = rows
        self._allow_scroll_to(self.scroll_offset.x)
        self.put_cursor(self.cursor if cursor is None else cursor)
        self.refresh()

    def _allow_scroll_to(self, left: int) -> None:
        """The widest row is not known, so the list claims just the width that this column needs."""
        self.virtual_size = Size(left + self.size.width if left else 1, len(self.rows))

    def show_text(self, text: str, role: str = "faint") -> None:
        self.show([[Piece(line, role)] for line in text.split("\n")], 0)

    def put_cursor(self, row: int) -> None:
        earlier = self.cursor
        self.cursor = max(0, min(max(row, self.heading_rows), len(self.rows) - 1))
        top = self.scroll_offset.y
        height = self.scrollable_content_region.height
        margin = min(2, max(0, height - 3) // 2)
        if abs(self.cursor - earlier) > height and not top <= self.cursor < top + height:
            top = self.cursor - height // 2
        top = max(top, self.cursor + margin + 1 - height)
        top = min(top, self.cursor - margin, len(self.rows) - height)
        top = max(top, 0)
        if top != self.scroll_offset.y and height:
            self.scroll_target_y = self.scroll_y = top
        self.refresh(*(Region(0, y - top, self.size.width, 1) for y in (earlier, self.cursor)))

    def lead_to(self, target: Selectable, is_jump: bool = True) -> None:
        """Selects an instruction, a part, a finding or a device. Only a jump is remembered for going back."""
        TargetChosen(target, is_jump).send(self)

    def moved(self) -> None:
        """The user has moved the cursor."""

    def action_move(self, rows: int) -> None:
        self.put_cursor(self.cursor + rows)
        self.moved()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def action_jump(self, row: int) -> None:
        self.action_move(row % max(1, len(self.rows)) - self.cursor)

    def action_sideways(self, steps: int) -> None:
        top = self.scroll_offset.y
        visible = range(top, min(top + self.size.height, len(self.rows)))
        widest = max((sum(len(piece.text) for piece in self.rows[row]) for row in visible), default=1)
        left = max(0, min(self.scroll_offset.x + steps * _SIDEWAYS, widest - self.size.width + 2))
        self._allow_scroll_to(left)
        self.scroll_target_x = self.scroll_x = left

    def action_choose(self) -> None:
        if self.rows and (target := target_of(self.rows[self.cursor])) is not None:
            self.lead_to(target)

    def go_back(self) -> bool:
        """Returns whether Backspace had anything to close here."""
        return False

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or (row := offset.y + self.scroll_offset.y) >= len(self.rows):
            return
        piece = piece_at(self.line_at(offset.y), offset.x + self.scroll_offset.x)
        self.action_move(row - self.cursor)
        if piece and piece.target is not None:
            self.lead_to(piece.target)

    def on_resize(self) -> None:
        self.put_cursor(self.cursor)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def _cursor_style(self) -> Style:
        if self.app.no_color:
            return Style(reverse=True) if self.has_focus else Style(bold=True, underline=True)
        return Style(bgcolor=self.get_component_rich_style("row-list--cursor").bgcolor)

    def line_at(self, y: int) -> Line:
        """Returns what is drawn on that line of the widget, which has a row."""
        return self.rows[self.scroll_offset.y + y]

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Our styles have no ANSI colours to convert, and looking for them takes a fifth of a frame."""
        return [one for one in super().get_line_filters() if not isinstance(one, ANSIToTruecolor)]

    def render_lines(self, crop: Region) -> list[Strip]:
        """The style and the width are slow to ask for, so that is done once for all the lines."""
        self._plain_style = self.rich_style
        self._line_width = self.scrollable_content_region.width  # a scrollbar would cover the ellipsis
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        base = self._plain_style
        width = self._line_width
        if top + y >= len(self.rows):
            return Strip.blank(width, base)
        if self.draws_cursor and top + y == self.cursor and (self.has_focus or self.always_shows_cursor):
            base += self._cursor_style()
        try:
            line = self.line_at(y)
        except Exception as error:  # rows are made as they are drawn, and one that fails must not end the app
            line = [Piece(f"internal error: {type(error).__name__}: {error}", "error")]
        return strip_of(line, self, base, left, width)
