"""The computations as a tree that follows calls, flattened to the rows that are open."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from inspector.ir.diagnostics import Severity
from inspector.ir.formatting import plural, shortened
from inspector.ir.module import Computation, Instruction
from inspector.report.render.model import Line, Piece
from inspector.report.topics.problems import SIGNS
from inspector.session.document import Document

_MIN_GROUPED = 3
_MAX_INDENT = 6
_CONTROL = ("while", "call", "conditional")


class Node(NamedTuple):
    key: str  # a computation's name, or a group's; "" is the module's header
    label: str
    depth: int = 0
    computation: Computation | None = None

    @property
    def is_group(self) -> bool:
        return self.computation is None and self.key != ""


def _kind_of_callee(caller: Instruction) -> str:
    """Returns "" for control flow, whose computations are never grouped."""
    if caller.opcode in _CONTROL:
        return ""
    if caller.opcode == "fusion":
        return "fusion"
    return "async body" if "calls" in caller.attributes else "reducer"


def _group_label(kind: str, count: int) -> str:
    if kind == "async body":
        return plural(count, kind, "async bodies")
    return plural(count, kind)


class CallTree:
    """Each computation appears once, under the first that calls it."""

    def __init__(self, document: Document) -> None:
        module = document.module
        self._children: dict[str, list[Node]] = {}
        self._parent: dict[str, str] = {}
        self._entry = _node(module.entry)
        self._roots = [Node(key="", label="module header"), self._entry]
        placed = self._add_called(document)
        if uncalled := [computation for computation in module.computations if computation not in placed]:
            group = Node(key="/uncalled", label=f"{len(uncalled):,} not called")
            self._roots.append(group)
            self._add(group, [_node(computation) for computation in uncalled])
        self._badges = self._count_problems(document)

    def _add_called(self, document: Document) -> set[Computation]:
        """Returns the computations that the entry reaches, having added them breadth first."""
        module = document.module
        placed = {module.entry}
        waiting = [self._entry]
        for node in waiting:
            assert node.computation
            by_kind: dict[str, list[Node]] = {"": []}
            for caller in document.index.calls[node.computation]:
                of_kind = by_kind.setdefault(_kind_of_callee(caller), [])
                for callee in module.callees(caller):
                    if callee not in placed:
                        placed.add(callee)
                        of_kind.append(_node(callee))
            for kind, callees in by_kind.items():
                parent = node
                if kind and len(callees) >= _MIN_GROUPED:
                    [parent] = self._add(node, [Node(key=f"{node.key}/{kind}", label=_group_label(kind, len(callees)))])
                waiting += self._add(parent, callees)
        return placed

    def _count_problems(self, document: Document) -> dict[str, Counter[Severity]]:
        """Returns, by key, the problems in each node and in all that lie under it."""
        counts: dict[str, Counter[Severity]] = {}
        for marked, diagnostics in document.marks.items():
            computation = document.index.parent[marked] if isinstance(marked, Instruction) else marked
            keys = [computation.name, *self.ancestors(computation.name)] if computation else [""]
            for key in keys:
                counts.setdefault(key, Counter()).update(diagnostic.severity for diagnostic in diagnostics)
        return counts

    def _add(self, parent: Node, children: list[Node]) -> list[Node]:
        """Returns the children, with their depth."""
        children = [child._replace(depth=parent.depth + 1) for child in children]
        self._children.setdefault(parent.key, []).extend(children)
        self._parent.update((child.key, parent.key) for child in children if child.key != self._entry.key)
        return children

    def ancestors(self, key: str) -> list[str]:
        found: dict[str, None] = {}
        while key in self._parent and (key := self._parent[key]) not in found:
            found[key] = None
        return list(found)

    def has_children(self, key: str) -> bool:
        return bool(self._children.get(key))

    def visible(self, opened: Collection[str]) -> list[Node]:
        rows = []
        waiting = self._roots[::-1]
        entered = set()
        while waiting:
            node = waiting.pop()
            rows.append(node)
            if node.key in opened and node.key not in entered:
                entered.add(node.key)
                waiting += self._children.get(node.key, [])[::-1]
        return rows

    def line(self, node: Node, is_open: bool, width: int) -> Line:
        counts = self._badges.get(node.key, Counter())
        worst = next((severity for severity in (Severity.ERROR, Severity.WARNING) if counts[severity]), None)
        badge = f" {SIGNS[worst]}{counts[worst]}" if worst else ""
        size = f" {len(node.computation.instructions):,}" if node.computation else ""
        arrow = " "
        if self.has_children(node.key):
            arrow = "▾" if is_open else "▸"
        opening = " " * min(node.depth, _MAX_INDENT) + f"{arrow} "
        room = max(4, width - len(opening) - len(badge) - len(size))
        name = node.label
        if len(name) > room:  # names often differ only at the end
            tail = room // 3
            name = shortened(name, room - tail) + name[-tail:]
        return [
            Piece(opening, "faint"),
            Piece(name.ljust(room), "" if node.computation else "comment"),
            Piece(size, "faint"),
            Piece(badge, worst or ""),
        ]


def _node(computation: Computation) -> Node:
    return Node(key=computation.name, label=computation.name, computation=computation)
