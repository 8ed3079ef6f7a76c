"""A pane that draws: its data is worked out in the background, and its lines are drawn again at each key."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from rich.cells import cell_len
from textual import events
from textual.geometry import Region, Size, Spacing

from inspector.views.report import Line
from inspector.views.table import Target
from widgets.messages import Selectable
from widgets.pane import Pane
from widgets.row_list import piece_at

Data = TypeVar("Data")

_MARGIN = Spacing(2, 6, 2, 6)  # kept in view around the cursor
_COLUMNS_PER_ROW = 3  # a step down is as far as this many across


class Picture(Pane, Generic[Data]):
    """A subclass gives `builder` and `draw`. The rest have defaults that move `chosen` among the pieces' targets."""

    draws_cursor = False
    data: Data | None = None
    chosen: Target = None  # the cursor, which `draw` marks
    _followed: Hashable = None
    _has_led = False

    def inputs(self) -> Hashable:
        """Returns what the data depends on besides the document."""
        return None

    def builder(self) -> Callable[[], Data]:
        """Returns a function for another thread to run, so read the state now and not in it."""
        raise NotImplementedError

    def draw(self, data: Data, width: int, height: int) -> Sequence[Line]:
        """Returns the lines. If they are more or longer than fit, they scroll."""
        raise NotImplementedError

    def follow(self, data: Data) -> None:
        """Puts the cursor on the shared selection. It is called before drawing, with new data or a new selection."""

    def move(self, across: int, down: int) -> None:
        """An arrow. By default it picks the nearest target that way."""
        regions = self.regions()
        here = regions.get(self.chosen)
        if here is None:
            self.jump(is_last=False)
            return

        def distance(other: Region) -> tuple[int, float]:
            gap_x = max(0, other.x - here.right + 1, here.x - other.right + 1)
            gap_y = max(0, other.y - here.bottom + 1, here.y - other.bottom + 1) * _COLUMNS_PER_ROW
            return (gap_x + 4 * gap_y if across else gap_y + gap_x), abs(other.x - here.x)

        onward = [
            target for target, other in regions.items() if (other.x - here.x) * across + (other.y - here.y) * down > 0
        ]
        if onward:
            self.pick(min(onward, key=lambda target: distance(regions[target])))

    def jump(self, is_last: bool) -> None:
        """g or G."""
        if targets := list(self.regions()):
            self.pick(targets[-1 if is_last else 0])

    def pick(self, target: Target) -> None:
        """Moves the cursor, and the selection too if the target is an instruction or a device."""
        self.chosen = target
        self.lead_to(target, is_jump=False)

    def click(self, target: Target, column: int, row: int) -> None:
        """The column and the row are those of the drawn lines."""
        if target is not None:
            self.pick(target)

    def open(self) -> None:
        """Enter or a double click."""

    def close(self) -> bool:
        """Backspace. Returns whether there was anything to close; if not, the selection goes back."""
        return False

    def wheel(self, steps: int, column: int) -> bool:
        """Returns whether it took the turn, which is positive downwards; if not, the lines scroll."""
        return False

    def regions(self) -> dict[Target, Region]:
        """Returns where each target is drawn."""
        found: dict[Target, Region] = {}
        for row, line in enumerate(self.rows):
            column = 0
            for piece in line:
                width = cell_len(piece.text)
                if piece.target is not None and width:
                    region = Region(column, row, width, 1)
                    found[piece.target] = found.get(piece.target, region).union(region)
                column += width
        return found

    def cursor_region(self) -> Region | None:
        """Returns what has to stay in view."""
        return self.regions().get(self.chosen) if self.chosen is not None else None

    def present(self) -> None:
        state = self.state
        wanted = (state.document, self.inputs())
        if wanted != self._wanted:
            self.work_out(wanted, self.builder(), self._built)
        if self.data is not None and self._shown == wanted:
            selection = (state.place, state.part and state.part.path, state.device, state.finding_number)
            if selection != self._followed:
                self._followed = selection
                self.follow(self.data)
            self.redraw()

    def _built(self, data: Data) -> None:
        self.data = data
        self._followed = None
        self.present()
        self.run_command("show_hints")

    def show_notice(self, text: str, role: str = "faint") -> None:
        self.data = None
        super().show_notice(text, role)

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if self.data is None or not width:
            return
        earlier = self.rows
        self.rows = list(self.draw(self.data, width, height))
        if self.show_vertical_scrollbar and len(self.rows) <= height:  # it is about to go, with no resize to say so
            width = self.size.width
            self.rows = list(self.draw(self.data, width, height))
        widest = max((sum(len(piece.text) for piece in line) for line in self.rows), default=0)
        self.virtual_size = Size(widest, len(self.rows))
        left, top = self.scroll_offset
        if (widest > width or len(self.rows) > height) and (region := self.cursor_region()):
            region = region.grow(_MARGIN)
            left = min(max(left, region.right - width), region.x)
            top = min(max(top, region.bottom - height), region.y)
        self.scroll_target_x = self.scroll_x = max(0, min(left, widest - width))
        self.scroll_target_y = self.scroll_y = max(0, min(top, len(self.rows) - height))
        top = self.scroll_offset.y
        changed = [row for row in range(top, top + height) if earlier[row : row + 1] != self.rows[row : row + 1]]
        if changed:
            self.refresh(*(Region(0, row - top, width, 1) for row in changed))

    def put_cursor(self, row: int) -> None:
        """It has no row for a cursor."""

    def _act(self, act: Callable[[], object]) -> None:
        """Does nothing until there is data. Afterwards the panes and the footer are brought up to date."""
        if self.data is not None:
            self._has_led = False
            act()
            if not self._has_led:  # a new selection does that by itself
                self.run_command("present")

    def lead_to(self, target: Selectable, is_jump: bool = True) -> None:
        self._has_led = True
        super().lead_to(target, is_jump)

    def action_move(self, rows: int) -> None:
        self._act(lambda: self.move(0, rows))

    def action_sideways(self, steps: int) -> None:
        self._act(lambda: self.move(steps, 0))

    def action_page(self, pages: int) -> None:
        self.scroll_relative(y=pages * (self.size.height - 2), animate=False, immediate=True)

    def action_jump(self, row: int) -> None:
        self._act(lambda: self.jump(is_last=row < 0))

    def action_choose(self) -> None:
        self._act(self.open)

    def go_back(self) -> bool:
        has_closed = self.data is not None and self.close()
        self.run_command("present")
        return has_closed

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        offset = event.get_content_offset(self)
        if offset is None:
            return
        column, row = offset + self.scroll_offset
        piece = piece_at(self.rows[row], column) if row < len(self.rows) else None
        if event.chain == 2:
            self._act(self.open)
        else:
            self._act(lambda: self.click(piece.target if piece else None, column, row))

    def _turn_wheel(self, event: events.MouseEvent, steps: int) -> None:
        if self.data is not None and self.wheel(steps, event.get_content_offset_capture(self).x + self.scroll_offset.x):
            event.prevent_default()
            event.stop()
            self.run_command("present")

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._turn_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._turn_wheel(event, -1)
