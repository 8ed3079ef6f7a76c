"""The Memory view: the curve, the boxes of what is live at its cursor, and the buffers in the chosen box."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from textual.containers import Vertical

from inspector.files.read import is_out_of_memory_text
from inspector.formats.out_of_memory import OutOfMemory, read_out_of_memory
from inspector.render.terminal.icicle import Icicle
from inspector.render.terminal.memory_lines import CurveLines
from inspector.render.terminal.words import words_in
from inspector.views.blocks import BlockPath, Box
from inspector.views.findings import findings_by_instruction
from inspector.views.memory_chart import Grouping, MemoryChart, Moment
from inspector.views.report import Line, Piece, Report
from inspector.views.table import BYTES, Keep, Spot, Target
from inspector.views.topics.memory import memory_report
from inspector.views.topics.out_of_memory import listed_blocks, out_of_memory_report
from inspector.views.topics.remedies import with_remedies
from widgets.dragging import DRAGGED
from widgets.messages import RowsShown, Selectable
from widgets.pane import Action, Pane
from widgets.panels.base import Panel
from widgets.panels.tables import Aliases
from widgets.picture import Picture
from widgets.state import State
from widgets.views.base import View

_WORDS_ROWS = 2
_MAX_DEPTH = 6
_bytes_text = BYTES.format_number
_IN_USE, _PASTED = "In use", "Out of memory"


@dataclass
class _Cursor:
    """What the panes share."""

    chart: MemoryChart | None = None
    step: int = 0
    moment: Moment | None = None
    listed: BlockPath = ()  # the block whose buffers come first in the table
    led_to: Selectable = None  # the last selection that was made here, which needs no following


class _Linked(Pane):
    def __init__(self, state: State, shared: _Cursor) -> None:
        super().__init__(state)
        self.shared = shared

    @staticmethod
    def is_empty_for(state: State) -> bool:
        return state.document.verification.is_broken

    def lead_to(self, target: Selectable, is_jump: bool = True) -> None:
        self.shared.led_to = target
        super().lead_to(target, is_jump)


class Curve(_Linked, Picture[MemoryChart]):
    TITLE = "Curve"
    HINTS = "← → another moment"

    _lines: CurveLines | None = None
    _drawn_for: Hashable = None
    _is_untouched = True

    def hints(self) -> str:
        return self.HINTS + ("  ⌫ the peak" if self.data and self.shared.step != self.data.plot.marked_step else "")

    def builder(self) -> Callable[[], MemoryChart]:
        return partial(MemoryChart, self.state.document)

    def follow(self, data: MemoryChart) -> None:
        state, shared = self.state, self.shared
        is_new = shared.chart is not data
        if is_new:
            shared.chart, shared.step, shared.led_to = data, data.plot.marked_step, None
            RowsShown().send(self)
        # It stays at the peak while the selection is still one that the UI made on opening.
        opening = (state.overview.costliest_site, *(one.place for one in state.findings[:1])) if state.overview else ()
        self._is_untouched = (is_new or self._is_untouched) and (not opening or state.site in opening)
        if state.site != shared.led_to and not self._is_untouched:
            shared.step = data.step_for(state.selected.instruction, shared.step)

    def draw(self, data: MemoryChart, width: int, height: int) -> Sequence[Line]:
        self.label(data.headline, data.notes)
        if self._lines is None or self._drawn_for != (data, width, len(self.state.findings)):
            self._drawn_for = data, width, len(self.state.findings)
            marked = findings_by_instruction(self.state.findings)
            self._lines = CurveLines(data.plot, width, marked, data.fit.capacity_bytes if data.fit else None)
        return self._lines.lines(height, self.shared.step)

    def _go(self, step: int) -> None:
        if self.data:
            self.shared.step, self.shared.listed = step, ()
            self.lead_to(self.data.plot.schedule[step], is_jump=False)

    def move(self, across: int, down: int) -> None:
        if across and self._lines:
            self._go(self._lines.step_beside(self.shared.step, across))
        elif down > 0:
            self.open()

    def jump(self, is_last: bool) -> None:
        if self.data:
            self._go(len(self.data.plot.schedule) - 1 if is_last else 0)

    def click(self, target: Target, column: int, row: int) -> None:
        if self._lines:
            self._go(self._lines.step_at(column))

    def wheel(self, steps: int, column: int) -> bool:
        self.move(steps, 0)
        return True

    def open(self) -> None:
        self.screen.set_focus(self.screen.query_one(Boxes))

    def close(self) -> bool:
        if not self.data or self.shared.step == self.data.plot.marked_step:
            return False
        self._go(self.data.plot.marked_step)
        return True


class Boxes(_Linked, Picture[Moment]):
    TITLE = "Boxes"
    HINTS = "arrows move  ⏎ zoom in  ⌫ zoom out"

    _grouping = Grouping.KIND
    _icicle: Icicle | None = None
    _tall = 1
    _drawn: tuple[Hashable, Sequence[Line]] = None, ()
    # Names outlast a change of moment, as positions do not.
    _chosen: Sequence[str] = ()
    _zoom: Sequence[str] = ()

    def inputs(self) -> Hashable:
        return self.shared.chart, self.shared.step, self._grouping, len(self.state.findings)

    def builder(self) -> Callable[[], Moment]:
        assert self.shared.chart
        marks = findings_by_instruction(self.state.findings)
        return partial(Moment, self.shared.chart, self.shared.step, self._grouping, marks)

    def present(self) -> None:
        if self.shared.chart and self.shared.chart.document is self.state.document:
            super().present()

    def follow(self, data: Moment) -> None:
        if self.shared.moment is not data:
            self.shared.moment, self.shared.listed = data, ()
            self.run_command("present")
        if self.state.site != self.shared.led_to and (path := data.path_to(self.state.selected.instruction)):
            self._chosen, self._zoom, self.shared.listed = data.root.names_on(path), (), ()

    def _paths(self, data: Moment) -> tuple[BlockPath, BlockPath]:
        """Returns those of the block that fills the width, and of the chosen one."""
        zoom = data.root.path_named(self._zoom)
        return zoom if data.root.at(zoom).children else zoom[:-1], data.root.path_named(self._chosen)

    def draw(self, data: Moment, width: int, height: int) -> Sequence[Line]:
        wanted = data, width, height, self._paths(data), self.has_focus, self.app.theme
        if wanted != self._drawn[0]:  # it is asked several times for each key
            self._drawn = wanted, self._lines(data, width, height)
        return self._drawn[1]

    def _lines(self, data: Moment, width: int, height: int) -> Sequence[Line]:
        zoom, chosen = self._paths(data)
        room = max(1, height - _WORDS_ROWS)
        self._tall = 2 if room >= 8 else 1
        self._icicle = Icicle(data.root, width, min(_MAX_DEPTH, room // self._tall), zoom)
        box = self._icicle.nearest(chosen)
        within = "".join(f" › {name}" for name in data.root.names_on(zoom))
        self.label([Piece(f"{data.title} · "), Piece(f"by {data.grouping} ▾", "link", Spot("grouping")), Piece(within)])
        if box is None:
            return [[Piece("Nothing is live.", "faint")]]
        is_marked = self.has_focus or bool(chosen)
        lines = self._icicle.lines(_bytes_text, box.path if is_marked else None, self._tall)
        said = data.explanation(box.path) if is_marked else data.explanation(data.largest, "Largest: ")
        words = words_in(said, width, height - len(lines), Keep.END)
        gap: list[Line] = [[]] * (height - len(lines) > len(words) + 1)
        return [*lines, *gap, *words]

    def on_focus(self) -> None:
        self.redraw()

    def _box(self) -> Box | None:
        return self._icicle.nearest(self._paths(self.data)[1]) if self._icicle and self.data else None

    def _choose(self, box: Box | None) -> None:
        if box and self.data:
            self._chosen, self.shared.listed = self.data.root.names_on(box.path), box.path
            self.lead_to(self.data.site_of(box.block), is_jump=False)

    def move(self, across: int, down: int) -> None:
        here = self._box()
        if box := here and self._icicle and self._icicle.moved(here.path, across, down):
            self._choose(box)
        elif down < 0 and not self.close():
            self.screen.set_focus(self.screen.query_one(Curve))
        elif down > 0:
            self._choose(here)
            self.screen.set_focus(self.screen.query_one(Buffers))

    def jump(self, is_last: bool) -> None:
        if self._icicle and self._icicle.rows:
            self._choose(self._icicle.rows[0][-1 if is_last else 0])

    def click(self, target: Target, column: int, row: int) -> None:
        self._choose(self._icicle.box_at(column, row // self._tall) if self._icicle else None)

    def open(self) -> None:
        if (box := self._box()) and self.data:
            inner = Box((*box.path, 0), box.block.children[0], 0, 0) if box.block.children else box
            self._zoom = self.data.root.names_on(inner.path[:-1])
            self._choose(inner)

    def close(self) -> bool:
        if not self.data or not (zoom := self._paths(self.data)[0]):
            return False
        self._zoom = self.data.root.names_on(zoom[:-1])
        self._choose(Box(zoom, self.data.root.at(zoom), 0, 0))
        return True

    def wheel(self, steps: int, column: int) -> bool:
        if steps > 0:
            self.close()
        elif self._icicle:
            self._choose(self._icicle.box_at(column, 0))
            self.open()
        return True

    def regroup(self, grouping: Grouping) -> None:
        """The selected buffer stays chosen."""
        self._grouping, self._chosen, self._zoom = grouping, (), ()
        self.shared.led_to = None
        self.run_command("present")

    def title_clicked(self, piece: Piece) -> None:
        groupings = list(Grouping)
        self.regroup(groupings[(groupings.index(self._grouping) + 1) % len(groupings)])


class Buffers(_Linked, Panel):
    TITLE = "Buffers"

    def inputs(self) -> Hashable:
        return self.shared.moment, self.shared.listed

    def builder(self) -> Callable[[], Report]:
        moment, path = self.shared.moment, self.shared.listed
        assert moment
        self._is_new = True
        self.label(f"Buffers, first those in {' › '.join(moment.root.names_on(path))}" if path else "Buffers")
        return partial(moment.buffers, path, 20 if self.size.width > 130 else 14)

    def present(self) -> None:
        if self.shared.moment and self.shared.moment.chart.document is self.state.document:
            super().present()

    def action_move(self, rows: int) -> None:
        if rows == -1 and self.cursor <= 1:
            self.screen.set_focus(self.screen.query_one(Boxes))
        else:
            super().action_move(rows)


class Remedies(Panel):
    TITLE = "Remedies"
    TAKES_TURNS = True

    def builder(self) -> Callable[[], Report]:
        self.label([Piece("✖ What would make it fit", "error")])
        return partial(with_remedies, Report(), self.state.document)


class Peak(Panel):
    """The peak in tables, with XLA's own figures and the other memory spaces."""

    TITLE = "Peak"

    @staticmethod
    def is_empty_for(state: State) -> bool:
        return state.document.verification.is_broken

    def builder(self) -> Callable[[], Report]:
        document, part = self.state.document, self.part
        return lambda: memory_report(document, part)._replace(figure=())


def drawn_report(error: OutOfMemory, width: int) -> Report:
    """Returns the error's report, with boxes of the buffers that it lists."""
    boxes = Icicle(listed_blocks(error), width, _MAX_DEPTH).lines(_bytes_text)
    return out_of_memory_report(error)._replace(figure=boxes)


class Pasted(Panel):
    TITLE = _PASTED
    HINTS = "↑↓ scroll"

    text = ""

    def inputs(self) -> Hashable:
        return self.text

    def builder(self) -> Callable[[], Report]:
        text, width = self.text, self.size.width - 1
        return lambda: drawn_report(read_out_of_memory(text), width)


class MemoryView(View):
    TITLE = "Memory"
    PANELS = {"memory": _IN_USE}
    MIN_WIDTH_FOR_CARD = 240

    def __init__(self, state: State) -> None:
        self._shared = shared = _Cursor()
        self._curve, self._boxes, self._buffers = Curve(state, shared), Boxes(state, shared), Buffers(state, shared)
        self._remedies, self._pasted = Remedies(state), Pasted(state)
        self._stack: list[Pane] = [self._curve, self._boxes, self._buffers, self._remedies]
        in_use = Vertical(*self._stack)
        super().__init__(
            state, {_IN_USE: in_use, "Peak": Peak(state), "Aliases": Aliases(state), _PASTED: self._pasted}
        )

    @property
    def panes(self) -> list[Pane]:
        """The stack's are known before it is mounted, which may be after a small module has opened."""
        return [pane for pane in self._stack if pane.display] if self.tab == _IN_USE else super().panes

    def offered(self) -> list[str]:
        return [tab for tab in self.tabs if tab != _PASTED or self._pasted.text]

    def take_paste(self, text: str) -> bool:
        if not is_out_of_memory_text(text):
            return False
        self._pasted.text, self.tab = text, _PASTED
        return True

    def fit(self, width: int, height: int) -> None:
        super().fit(width, height)
        chart = self._shared.chart
        is_known = chart is not None and self.state.version is not None and chart.document is self.state.document
        self._boxes.display = is_known
        self._remedies.display = bool(is_known and chart and chart.is_too_large)
        self._remedies.styles.height = remedies = (
            min(self._remedies.most_rows + 2, height // 4) * self._remedies.display
        )
        height -= remedies
        self._buffers.display = is_known and height >= 20
        if not self._curve.has_class(DRAGGED):
            self._curve.styles.height = max(7, height * 3 // 10) if is_known else "1fr"
        if not self._boxes.has_class(DRAGGED):
            self._boxes.styles.height = max(8, min(17, height * 2 // 5)) if self._buffers.display else "1fr"

    def actions(self) -> Sequence[Action]:
        regrouping = [Action(f"Group memory by {one}", partial(self._boxes.regroup, one)) for one in Grouping]
        return [*regrouping, Action("Go to the peak of memory", self._curve.go_back)]
