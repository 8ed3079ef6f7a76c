"""The two tabs of the left pane: the model's outline, and the computations."""

from collections.abc import Callable, Sequence

from textual import events

from inspector.ir.module import Instruction, Site
from inspector.render.terminal.panel_rows import wrapped
from inspector.views.report import Line, Piece
from inspector.views.table import Lazy
from widgets.messages import CommandChosen
from widgets.pane import Pane
from widgets.rows.call_tree import CallTree, Node, TripCounts
from widgets.rows.model_tree import Branch, ModelTree
from widgets.state import State

_FIRST_HEADER_LINE = 1
_MEASURE_NAMES = {"measured": "measured time", "moved": "bytes moved", "sent": "bytes sent"}


class FoldingPane(Pane):
    """Rows that have keys, some of which open to show more rows."""

    always_shows_cursor = True
    heading_rows = 1

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._opened: set[str] = set()
        self._keys: list[str] = []  # of the rows, with an empty one for the heading

    def _rebuild(self) -> None:
        raise NotImplementedError

    def _has_children(self, key: str) -> bool:
        raise NotImplementedError

    def _ancestors(self, key: str) -> list[str]:
        raise NotImplementedError

    def _show_under(self, heading: Callable[[], Line], keys: Sequence[str], line: Callable[[int], Line]) -> None:
        self._keys = ["", *keys]
        self.show(Lazy(len(self._keys), lambda row: line(row - 1) if row else heading()))

    def line_at(self, y: int) -> Line:
        """The heading stays at the top."""
        return self.rows[0] if y == 0 and self._keys and self.scroll_offset.y != self.cursor else super().line_at(y)

    def _row_of(self, *keys: str) -> int:
        """Returns the row of the first that is visible, or else the cursor's."""
        return next((self._keys.index(key) for key in keys if key in self._keys), self.cursor)

    def action_toggle_node(self) -> None:
        if self._keys:
            self._opened ^= {self._keys[self.cursor]}
            self._rebuild()

    def action_sideways(self, steps: int) -> None:
        if not self._keys:
            return
        key = self._keys[self.cursor]
        wants_open = steps > 0
        if self._has_children(key) and (key in self._opened) != wants_open:
            self.action_toggle_node()
        elif steps < 0 and (above := self._ancestors(key)):
            self.action_jump(self._row_of(above[0]))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and 0 < offset.y < len(self.rows):
            self.call_next(self.action_toggle_node)  # once the list has put the cursor on the row


class TreePane(FoldingPane):
    TITLE = "Computations"
    HINTS = "⏎ read  → open  ← fold"

    _tree: CallTree | None = None
    _current: str | None = None

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._visible: list[Node] = []
        self._trips: TripCounts = {}

    def present(self) -> None:
        """Opens the way down to the selected computation."""
        state = self.state
        if state.puts_typing_first:
            return
        tree = state.snapshot.tree
        key = "" if state.header_line else state.selected.computation.name
        trips = state.overview.trips if state.overview else {}
        self.label(self.TITLE)
        if trips != self._trips:
            self._trips = trips
            self.refresh()
        if tree is self._tree and key == self._current:
            return
        needed = set(tree.ancestors(key) or [key])
        is_stale = tree is not self._tree or not (self.has_focus or needed <= self._opened)
        self._tree = tree
        self._current = key
        if is_stale:
            self._opened |= needed
            self._rebuild()
        if self._keys[self.cursor] != key:
            self.put_cursor(self._row_of(key))

    def _has_children(self, key: str) -> bool:
        return self._tree is not None and self._tree.has_children(key)

    def _ancestors(self, key: str) -> list[str]:
        return self._tree.ancestors(key) if self._tree else []

    def _rebuild(self) -> None:
        tree = self._tree
        if not tree:
            return

        def line(position: int) -> Line:
            node = self._visible[position]
            return tree.line(node, node.key in self._opened, self.scrollable_content_region.width, self._trips)

        def heading() -> Line:
            return [Piece("  name" + "instructions".rjust(self.scrollable_content_region.width - 6), "heading")]

        self._visible = tree.visible(self._opened)
        self._show_under(heading, [node.key for node in self._visible], line)

    def moved(self) -> None:
        if not self._visible:
            return
        node = self._visible[self.cursor - 1]
        if node.key == self._current or node.is_group:
            return
        if node.computation:
            self.lead_to(Site(node.computation, node.computation.instructions[0]), is_jump=False)
        else:
            self.lead_to(_FIRST_HEADER_LINE, is_jump=False)

    def action_choose(self) -> None:
        if self._visible and self._visible[self.cursor - 1].is_group:
            self.action_toggle_node()
        else:
            CommandChosen("focus_source").send(self)


class ModelPane(FoldingPane):
    TITLE = "Model"
    HINTS = "⏎ narrow to it  → open  ← fold  Esc widen"

    _tree: ModelTree | None = None
    _notice = ""
    _left_at = ""  # the cursor's key when a notice took the tree's place
    _chosen: str | None = None
    _followed: Instruction | None = None
    _label_width = 0

    @property
    def branch(self) -> Branch | None:
        """The one at the cursor."""
        return self._tree.by_key[self._keys[self.cursor]] if self._tree and self._keys else None

    def show_notice(self, text: str, role: str = "faint") -> None:
        if self.branch:
            self._left_at = self.branch.key
        self._tree = None
        self._keys = []
        self._notice = text
        self._rebuild()

    def show_tree(self, tree: ModelTree, rows: int) -> None:
        """What was open stays open. If there is none of that, it opens the heaviest parts that fit in `rows`."""
        self._tree = tree
        self._followed = None
        is_new = self._opened.isdisjoint(tree.by_key)
        if is_new:
            self._opened = tree.heaviest_that_fit(rows)
        self._rebuild()
        self.put_cursor(self._row_of(self._left_at))

    def present(self) -> None:
        """Marks the part that the text is narrowed to, and puts the cursor on the one that holds the selection."""
        state = self.state
        selected, chosen = state.selected.instruction, state.scope_path
        if not state.overview:
            self.show_notice(state.why_no_overview or "Working out the outline…")
        elif state.overview.tree is not self._tree and self.size.height:
            self.show_tree(state.overview.tree, self.size.height - 1)
        if chosen != self._chosen:
            self._chosen = chosen
            self.refresh()
        if self._tree and selected is not self._followed and not self.has_focus:
            holding = self._tree.keys_holding(selected)
            self.put_cursor(self._row_of(chosen) if chosen and chosen in holding else self._row_of(*holding))
        self._followed = selected

    def _has_children(self, key: str) -> bool:
        return self._tree is not None and bool(self._tree.by_key[key].children)

    def _ancestors(self, key: str) -> list[str]:
        return self._tree.ancestors(key) if self._tree else []

    def _rebuild(self) -> None:
        tree = self._tree
        if not tree:
            self.label("")
            self.show(wrapped([Piece(self._notice, "faint")], max(10, self.size.width)), 0)
            return

        def line(position: int) -> Line:
            branch = visible[position]
            return tree.line(
                branch,
                is_open=branch.key in self._opened,
                is_chosen=branch.key == self._chosen,
                label_width=self._label_width,
                width=self.scrollable_content_region.width,
            )

        visible = tree.visible(self._opened)
        self._label_width = max((branch.label_width for branch in visible), default=0)
        heading = tree.heading(self._label_width, self.scrollable_content_region.width)
        self._show_under(lambda: heading, [branch.key for branch in visible], line)
        _, measures = tree.columns(self._label_width, self.scrollable_content_region.width)
        names = ", ".join(_MEASURE_NAMES.get(measure, measure) for measure in measures)
        self.label("", f"share of {names}" if names else "")

    def on_resize(self) -> None:
        self._rebuild()

    def moved(self) -> None:
        if self._tree and self.branch:
            if self.branch.part:
                self.lead_to(self.branch.part, is_jump=False)
            self.say(self._tree.description(self.branch))

    def action_choose(self) -> None:
        if self.branch and self.branch.part:
            self._opened.add(self.branch.key)
            self._rebuild()
            self.lead_to(self.branch.part)
            self.run_command("narrow")
        else:
            self.action_toggle_node()
