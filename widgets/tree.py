"""The computation tree."""

from inspector.ir.module import Site
from inspector.report.render.model import lazily
from inspector.report.views.call_tree import CallTree, Node
from widgets.keys import at_once
from widgets.row_list import RowList


class TreePane(RowList):
    BORDER_TITLE = "Computations"
    BINDINGS = at_once({"space": "toggle_node"})

    always_shows_cursor = True
    _tree: CallTree | None = None
    _current: str | None = None

    def __init__(self) -> None:
        super().__init__()
        self._opened: set[str] = set()
        self._visible: list[Node] = []

    def present(self, tree: CallTree, key: str) -> None:
        """Opens the way down to the computation `key`."""
        if tree is not self._tree or key != self._current:
            needed = set(tree.ancestors(key) or [key])
            is_stale = tree is not self._tree or not (self.has_focus or needed <= self._opened)
            self._tree, self._current = tree, key
            if is_stale:
                self._opened |= needed
                self._rebuild()
            if self._visible[self.cursor].key != key:
                self.put_cursor(next((row for row, node in enumerate(self._visible) if node.key == key), self.cursor))

    def _rebuild(self) -> None:
        if tree := self._tree:
            self._visible = tree.visible(self._opened)
            self.show(
                lazily(
                    self._visible,
                    lambda node: tree.line(node, node.key in self._opened, self.scrollable_content_region.width),
                )
            )

    def moved(self) -> None:
        if self._visible:
            node = self._visible[self.cursor]
            if node.key != self._current and (node.computation or not node.key):
                self.lead_to(
                    Site(node.computation, node.computation.instructions[0]) if node.computation else 1, is_jump=False
                )

    def action_toggle_node(self) -> None:
        if self._visible:
            self._opened ^= {self._visible[self.cursor].key}
            self._rebuild()

    def action_sideways(self, steps: int) -> None:
        if not self._tree:
            return
        key = self._visible[self.cursor].key
        if self._tree.has_children(key) and (key in self._opened) != (steps > 0):
            self.action_toggle_node()
        elif steps < 0 and (above := self._tree.ancestors(key)):
            self.action_jump(next(row for row, node in enumerate(self._visible) if node.key == above[0]))

    def action_choose(self) -> None:
        if self._visible and not self._visible[self.cursor].computation and self._visible[self.cursor].key:
            self.action_toggle_node()
        else:
            self.screen.set_focus(self.screen.query_one("#source"))

    def on_click(self) -> None:  # type: ignore[override]
        self.call_next(self.action_toggle_node)  # once the list has put the cursor on the row
