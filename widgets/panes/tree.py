"""The computation tree."""

from inspector.ir.module import Site
from inspector.report.render.model import Line, lazily
from inspector.report.views.call_tree import CallTree, Node
from widgets.keys import at_once
from widgets.messages import CommandChosen
from widgets.row_list import RowList

_FIRST_HEADER_LINE = 1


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
        if tree is self._tree and key == self._current:
            return
        needed = set(tree.ancestors(key) or [key])
        is_stale = tree is not self._tree or not (self.has_focus or needed <= self._opened)
        self._tree = tree
        self._current = key
        if is_stale:
            self._opened |= needed
            self._rebuild()
        if self._visible[self.cursor].key != key:
            self.put_cursor(self._row_of(key))

    def _row_of(self, key: str) -> int:
        """Returns the cursor's row if the node is not visible."""
        return next((row for row, node in enumerate(self._visible) if node.key == key), self.cursor)

    def _rebuild(self) -> None:
        tree = self._tree
        if not tree:
            return

        def line(node: Node) -> Line:
            return tree.line(node, node.key in self._opened, self.scrollable_content_region.width)

        self._visible = tree.visible(self._opened)
        self.show(lazily(self._visible, line))

    def moved(self) -> None:
        if not self._visible:
            return
        node = self._visible[self.cursor]
        if node.key == self._current or node.is_group:
            return
        if node.computation:
            self.lead_to(Site(node.computation, node.computation.instructions[0]), is_jump=False)
        else:
            self.lead_to(_FIRST_HEADER_LINE, is_jump=False)

    def action_toggle_node(self) -> None:
        if self._visible:
            self._opened ^= {self._visible[self.cursor].key}
            self._rebuild()

    def action_sideways(self, steps: int) -> None:
        if not self._tree:
            return
        key = self._visible[self.cursor].key
        wants_open = steps > 0
        if self._tree.has_children(key) and (key in self._opened) != wants_open:
            self.action_toggle_node()
        elif steps < 0 and (above := self._tree.ancestors(key)):
            self.action_jump(self._row_of(above[0]))

    def action_choose(self) -> None:
        if self._visible and self._visible[self.cursor].is_group:
            self.action_toggle_node()
        else:
            CommandChosen("focus_source").send(self)

    def on_click(self) -> None:  # type: ignore[override]
        self.call_next(self.action_toggle_node)  # once the list has put the cursor on the row
