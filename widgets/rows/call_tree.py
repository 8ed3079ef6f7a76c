"""The computations as a tree that follows calls, flattened to the rows that are open."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from inspector.base.formatting import plural, shortened
from inspector.base.frozen import FrozenDict
from inspector.index.module_index import ModuleIndex
from inspector.index.trip_count import trip_count
from inspector.ir.control_flow import loop_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import CONTROL_FLOW
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.report import Line, Piece
from inspector.views.topics.problems import SIGNS

TripCounts = Mapping[str, int]  # by the name of a loop's body

_NO_TRIPS: TripCounts = FrozenDict()
_MIN_GROUPED = 3
_MAX_INDENT = 6
_MIN_NAME_WIDTH = 6
_ROLES = {"call": "function", "fusion": "fusion", "reduce": "reducer", "sort": "comparator"}


class Node(NamedTuple):
    key: str  # a computation's name, or a group's; "" is the module's header
    label: str
    depth: int = 0
    computation: Computation | None = None
    role: str = ""  # what it is to its caller, unless its group says that

    @property
    def is_group(self) -> bool:
        return self.computation is None and self.key != ""


def _kind_of_callee(caller: Instruction) -> str:
    """Returns "" for control flow, whose computations are never grouped."""
    if caller.opcode in CONTROL_FLOW:
        return ""
    if caller.opcode == "fusion":
        return "fusion"
    return "async body" if "calls" in caller.attributes else "reducer"


def callee_role(caller: Instruction, callee: Computation) -> str:
    attributes = caller.attributes
    if caller.opcode == "while":
        return "while body" if callee.name == attributes.body else "while condition"
    if caller.opcode == "conditional":
        if callee.name in attributes.branch_computations:
            return f"branch {attributes.branch_computations.index(callee.name)}"
        return "true branch" if callee.name == attributes.true_computation else "false branch"
    if _kind_of_callee(caller) == "async body":
        return "async body"
    return _ROLES.get(caller.opcode, f"for {caller.opcode}")


def trip_counts(index: ModuleIndex) -> TripCounts:
    """Leaves out a body unless every loop that runs it is known to make the same number of trips."""
    counts: dict[str, set[int | None]] = {}
    for inst in index.instructions("while"):
        if loop := loop_of(index.module, inst):
            counts.setdefault(loop.body.name, set()).add(trip_count(index, inst))
    return {body: trips for body, (trips, *others) in counts.items() if trips is not None and not others}


def _group_label(kind: str, count: int) -> str:
    if kind == "async body":
        return plural(count, kind, "async bodies")
    return plural(count, kind)


class _Nodes:
    """Each computation appears once, under the first that calls it. A node is made only when its parent is open."""

    def __init__(self, document: Document) -> None:
        module = document.module
        self._entry = module.entry
        self.roots = [Node(key="", label="module header"), _node(module.entry, 0, "entry")]
        self.children: dict[str, list[Node | Computation]] = {}  # groups, and computations
        self._parent_keys: dict[str, str] = {}
        self._callers: dict[Computation, Instruction | None] = {module.entry: None}
        self._add_called(document)
        if uncalled := [computation for computation in module.computations if computation not in self._callers]:
            group = Node(key="/uncalled", label=f"{len(uncalled):,} not called")
            self.roots.append(group)
            self._add(group.key, uncalled)
        self.badges = self._count_problems(document)

    def _add_called(self, document: Document) -> None:
        """Adds the computations that the entry reaches, breadth first."""
        by_name, calls, callers = document.module.by_name, document.index.calls, self._callers
        waiting = [self._entry]
        for computation in filter(calls.get, waiting):
            by_kind: dict[str, list[Computation]] = {"": []}
            for caller in calls[computation]:
                of_kind = by_kind.setdefault(_kind_of_callee(caller), [])
                for name in caller.attributes.callees:
                    if (callee := by_name.get(name)) and callee not in callers:
                        callers[callee] = caller
                        of_kind.append(callee)
            for kind, callees in by_kind.items():
                key = computation.name
                if kind and len(callees) >= _MIN_GROUPED:
                    group = Node(key=f"{key}/{kind}", label=_group_label(kind, len(callees)))
                    self.children.setdefault(key, []).append(group)
                    self._parent_keys[group.key] = key
                    key = group.key
                if callees:
                    self._add(key, callees)
                    waiting += callees

    def under(self, parent: Node) -> list[Node]:
        nodes = []
        for child in self.children.get(parent.key, ()):
            if isinstance(child, Node):
                nodes.append(child._replace(depth=parent.depth + 1))
            else:
                caller = None if parent.is_group else self._callers.get(child)
                nodes.append(_node(child, parent.depth + 1, callee_role(caller, child) if caller else ""))
        return nodes

    def _count_problems(self, document: Document) -> dict[str, Counter[Severity]]:
        """Returns, by key, the problems in each node and in all that lie under it."""
        counts: dict[str, Counter[Severity]] = {}
        for marked, diagnostics in document.marks.items():
            computation = document.index.parent[marked] if isinstance(marked, Instruction) else marked
            keys = [computation.name, *self.ancestors(computation.name)] if computation else [""]
            for key in keys:
                counts.setdefault(key, Counter()).update(diagnostic.severity for diagnostic in diagnostics)
        return counts

    def _add(self, key: str, computations: list[Computation]) -> None:
        self.children.setdefault(key, []).extend(computations)
        for computation in computations:
            if computation.name != self._entry.name:
                self._parent_keys[computation.name] = key

    def ancestors(self, key: str) -> list[str]:
        found: dict[str, None] = {}
        while key in self._parent_keys and (key := self._parent_keys[key]) not in found:
            found[key] = None
        return list(found)


class CallTree:
    """It is built when first looked at, since an edit makes a new one and its tab is often hidden."""

    def __init__(self, document: Document) -> None:
        self._document = document

    @cached_property
    def _known_nodes(self) -> _Nodes:
        return _Nodes(self._document)

    def ancestors(self, key: str) -> list[str]:
        return self._known_nodes.ancestors(key)

    def has_children(self, key: str) -> bool:
        return bool(self._known_nodes.children.get(key))

    def visible(self, opened: Collection[str]) -> list[Node]:
        rows = []
        waiting = self._known_nodes.roots[::-1]
        entered = set()
        while waiting:
            node = waiting.pop()
            rows.append(node)
            if node.key in opened and node.key not in entered:
                entered.add(node.key)
                waiting += self._known_nodes.under(node)[::-1]
        return rows

    def line(self, node: Node, is_open: bool, width: int, trips: TripCounts = _NO_TRIPS) -> Line:
        counts = self._known_nodes.badges.get(node.key, Counter())
        worst = next((severity for severity in (Severity.ERROR, Severity.WARNING) if counts[severity]), None)
        badge = f" {SIGNS[worst]}{counts[worst]}" if worst else ""
        size = f" {len(node.computation.instructions):,}" if node.computation else ""
        arrow = " "
        if self.has_children(node.key):
            arrow = "▾" if is_open else "▸"
        opening = " " * min(node.depth, _MAX_INDENT) + f"{arrow} "
        room = max(4, width - len(opening) - len(badge) - len(size))
        role = ""
        repeats = ""
        if node.role:
            repeats = f" ×{trips[node.key]:,}" if node.key in trips else ""
            role = shortened(node.role, max(2, room - len(repeats)))
            room = max(0, room - len(role) - len(repeats))
            name = f" {_fitted(node.label, room - 1)}" if room > min(_MIN_NAME_WIDTH, len(node.label)) else ""
            name_role = "faint"
        else:
            name = _fitted(node.label, room)
            name_role = "" if node.computation else "comment"
        return [
            Piece(opening, "faint"),
            Piece(role),
            Piece(repeats, "opcode"),
            Piece(name.ljust(room), name_role),
            Piece(size, "faint"),
            Piece(badge, worst or ""),
        ]


def _fitted(name: str, width: int) -> str:
    """Keeps the end, since names often differ only there."""
    tail = width // 3
    return name if len(name) <= width else shortened(name, width - tail) + name[len(name) - tail :]


def _node(computation: Computation, depth: int, role: str) -> Node:
    return Node(key=computation.name, label=computation.name, depth=depth, computation=computation, role=role)
