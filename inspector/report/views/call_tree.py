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

_FEWEST_GROUPED = 3
_DEEPEST_INDENT = 6
_CONTROL = ("while", "call", "conditional")


class Node(NamedTuple):
    key: str  # a computation's name, or a group's; "" is the module's header
    label: str
    depth: int
    computation: Computation | None = None

    @property
    def is_group(self) -> bool:
        return self.computation is None and self.key != ""


class CallTree:
    """Each computation appears once, under the first that calls it."""

    def __init__(self, document: Document) -> None:
        module, self._children, self._parent = document.module, dict[str, list[Node]](), dict[str, str]()
        self._roots = [Node("", "module header", 0), Node(module.entry.name, module.entry.name, 0, module.entry)]
        placed, waiting = {module.entry}, [self._roots[1]]
        for node in waiting:
            kinds: dict[str, list[Computation]] = {"": []}
            for inst in document.index.calls[node.computation] if node.computation else ():
                kind = (
                    ""
                    if inst.opcode in _CONTROL
                    else "fusion"
                    if inst.opcode == "fusion"
                    else "async body"
                    if "calls" in inst.attributes
                    else "reducer"
                )
                kinds.setdefault(kind, []).extend(
                    callee for callee in dict.fromkeys(module.callees(inst)) if callee not in placed
                )
                placed.update(module.callees(inst))
            for kind, callees in kinds.items():
                label = plural(len(callees), kind, "async bodies" * (kind == "async body"))
                waiting += self._add(
                    self._add(node, [Node(f"{node.key}/{kind}", label, 0)])[0]
                    if kind and len(callees) >= _FEWEST_GROUPED
                    else node,
                    _nodes(callees),
                )
        if uncalled := [computation for computation in module.computations if computation not in placed]:
            self._roots.append(Node("/uncalled", f"{len(uncalled):,} not called", 0))
            self._add(self._roots[-1], _nodes(uncalled))
        self._badges: dict[str, Counter[Severity]] = {}
        for at, diagnostics in document.marks.items():
            holder = document.index.parent[at] if isinstance(at, Instruction) else at
            for key in (holder.name, *self.ancestors(holder.name)) if holder else ("",):
                self._badges.setdefault(key, Counter()).update(d.severity for d in diagnostics)

    def _add(self, parent: Node, children: list[Node]) -> list[Node]:
        children = [child._replace(depth=parent.depth + 1) for child in children]
        self._children.setdefault(parent.key, []).extend(children)
        self._parent.update((child.key, parent.key) for child in children if child.key != self._roots[1].key)
        return children

    def ancestors(self, key: str) -> list[str]:
        found: dict[str, None] = {}
        while key in self._parent and (key := self._parent[key]) not in found:
            found[key] = None
        return list(found)

    def has_children(self, key: str) -> bool:
        return bool(self._children.get(key))

    def visible(self, opened: Collection[str]) -> list[Node]:
        rows, waiting, entered = [], self._roots[::-1], set()
        while waiting:
            rows.append(node := waiting.pop())
            if node.key in opened and node.key not in entered:
                entered.add(node.key)
                waiting += self._children.get(node.key, [])[::-1]
        return rows

    def line(self, node: Node, is_open: bool, width: int) -> Line:
        """A badge counts the problems in the computation and in all that lie under it."""
        counts = self._badges.get(node.key, Counter())
        worst = next((severity for severity in (Severity.ERROR, Severity.WARNING) if counts[severity]), None)
        badge, size = (
            f" {SIGNS[worst]}{counts[worst]}" if worst else "",
            f" {len(node.computation.instructions):,}" if node.computation else "",
        )
        opening = " " * min(node.depth, _DEEPEST_INDENT) + (
            "  " if not self.has_children(node.key) else "▾ " if is_open else "▸ "
        )
        room = max(4, width - len(opening) - len(badge) - len(size))
        name = (
            node.label
            if len(node.label) <= room
            else shortened(node.label, room - room // 3) + node.label[-(room // 3) :]
        )
        return [
            Piece(opening, "faint"),
            Piece(name.ljust(room), "" if node.computation else "comment"),
            Piece(size, "faint"),
            Piece(badge, worst or ""),
        ]


def _nodes(computations: list[Computation]) -> list[Node]:
    return [Node(computation.name, computation.name, 0, computation) for computation in computations]
