"""A program as nodes with parents: the outline's parts, and the operations in them with their dataflow.

No node is ever merged away or changed. Which groups are open is a set of ids that the caller keeps.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import NamedTuple

from inspector.analysis.collectives.collectives import Collective, Traffic
from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import braced
from inspector.base.gc_policy import collector_paused
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, distinct_arrays
from inspector.program.ops import Call, Op, Program, Value
from inspector.program.scopes import Context

ARGUMENTS = "<arguments>"  # the id of the group that holds them


@dataclass(eq=False, repr=False)
class Group:
    """A part of the outline, which has its figures, or else the arguments."""

    id: str  # the part's path
    parent: "Group | None"
    part: Part | None
    children: list["Group | Node"] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """An operation, or one array of a parameter or a conditional, whose arrays have nothing to do with each other."""

    op: Op
    parent: Group
    value: Value | None  # its largest result
    size: int  # of that on one device, in bytes
    inputs: Sequence["Node"]
    carried: Sequence["Node"] = ()  # inputs from the trip before
    item: Item | None = None  # has its figures; for what partitioning added, those of the instruction that needs it
    collective: Collective | None = None
    is_matmul: bool = False
    suffix: str = ""  # tells apart the nodes of one operation

    @property
    def id(self) -> str:
        """The operation's id, marked so that it differs from every part's path."""
        return f"%{self.op.id}{self.suffix}"


class Graph(NamedTuple):
    program: Program
    root: Part
    groups: dict[str, Group]  # by id, parents first
    nodes: list[Node]  # each after its inputs
    arguments: Sequence[Node]
    results: Sequence[Node]  # that the program returns


def upstream(ends: Iterable[Node]) -> set[Node]:
    """The result has the nodes and their ancestors."""
    found = set(ends)
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        for source in (*node.inputs, *node.carried) if node.carried else node.inputs:
            if source not in found:
                found.add(source)
                waiting.append(source)
    return found


def downstream(nodes: Sequence[Node], starts: Callable[[Node], bool]) -> set[Node]:
    """The result has the nodes that `starts` accepts, and what depends on them within a trip of each loop."""
    found: set[Node] = set()
    for node in nodes:
        if not found.isdisjoint(node.inputs) or starts(node):
            found.add(node)
    return found


def latest(nodes: Sequence[Node], counts: Callable[[Node], bool]) -> dict[Node, Node | None]:
    """Each node is mapped to the end of the longest chain of counted nodes among itself and its ancestors."""
    lengths: dict[Node, int] = {}
    ends: dict[Node, Node | None] = {}
    for node in nodes:
        length, end = 0, None
        for source in node.inputs:
            if lengths[source] > length:
                length, end = lengths[source], ends[source]
        lengths[node], ends[node] = (length + 1, node) if counts(node) else (length, end)
    return ends


def local_size(value: Value) -> int:
    """The result is the bytes of its largest array on one device."""
    shape = value.local_shape
    return (
        shape.bytes if isinstance(shape, ArrayShape) else max((one.bytes for one in distinct_arrays(shape)), default=0)
    )


class _Dataflow:
    """Makes a program's nodes, each with its part, its figures and its collective."""

    def __init__(self, program: Program, groups: Mapping[str, Group], forecast: Traffic | None) -> None:
        self.nodes: list[Node] = []
        self._root = groups[""]
        self._sources: dict[Value, Sequence[Node]] = {}
        self._program = program
        self._forecast = None if forecast is None else {one.op: one for one in forecast.collectives}
        leaves = [(group, group.part) for group in groups.values() if group.part and not group.part.children]
        self._leaf_of = {item: group for group, part in leaves for item in part.items()}
        self._items: dict[Context, dict[Instruction, Item]] = {}
        self._held: dict[Item, list[Item]] = {}
        # A context is slow to hash in nested loops, and the items of one call share theirs.
        by_identity: dict[int, dict[Instruction, Item]] = {}
        for item in self._leaf_of:
            if item.holder:
                self._held.setdefault(item.holder.holder or item.holder, []).append(item)
                continue
            if id(item.context) not in by_identity:
                by_identity[id(item.context)] = self._items.setdefault(item.context, {})
            by_identity[id(item.context)][item.inst] = item
        self._items_in: Callable[[Call], Mapping[Instruction, Item]] = cache(
            lambda call: self._items.get(call.context, {})
        )

    def _items_of(self, op: Op) -> Sequence[Item]:
        """The result has its own item and those of the other matmuls and collectives that it holds."""
        inst, call = owner_of(op)
        own = self._items_in(call).get(inst)
        items = [own, *self._held.get(own, ())] if own else []
        if inst is not op.inst:
            return [item for item in items if item.matmul and item.matmul.inst is op.inst] or items[:1]
        return items if op.is_written else items[:1]

    def _written(self, op: Op, collective: Collective | None) -> Collective | None:
        """The record counts the runs of all calls, and a node stands for one call."""
        if collective is None or len(self._program.ops_of(op.inst)) == 1:
            return collective
        return replace(collective, runs=op.runs, executions=op.runs.times if op.runs.known else None)

    def _nodes_of(self, op: Op, operands: Sequence[Value]) -> Sequence[Node]:
        nodes: list[Node] = []
        for item in self._items_of(op):
            node = self._add(op, op.results, operands)
            node.parent, node.item = self._leaf_of[item], item
            if item.matmul and op.is_written:
                node.is_matmul = op.inst in (item.matmul.inst, (item.holder or item).inst)
            node.suffix = f"#{item.inst.name}" if nodes else ""
            if self._forecast is None:
                node.collective = self._written(op, item.collective)
            nodes.append(node)
        nodes = nodes or [self._add(op, op.results, operands)]
        if self._forecast:
            nodes[0].collective = self._forecast.get(op)
        return tuple(nodes)

    def inputs(self, values: Iterable[Value]) -> Sequence[Node]:
        sources = [self._sources[value] for value in values if value in self._sources]
        return sources[0] if len(sources) == 1 else tuple(chain.from_iterable(sources))

    def _add(self, op: Op, results: Sequence[Value], operands: Iterable[Value]) -> Node:
        value = results[0] if len(results) == 1 else max(results, key=local_size, default=None)
        self.nodes.append(Node(op, self._root, value, local_size(value) if value else 0, self.inputs(operands)))
        return self.nodes[-1]

    def _add_array(self, op: Op, value: Value, operands: Iterable[Value]) -> None:
        node = self._add(op, [value], operands)
        node.suffix = braced(value.index) if value.index else ""
        self._sources[value] = (node,)
        for item in self._items_of(op)[:1]:
            node.parent = self._leaf_of[item]

    def add(self, op: Op) -> None:
        """Adds an operation. Those of its regions must have been added."""
        region = op.region
        if op.kind == "parameter":
            given = dict(zip(region.parameters, region.arguments))
            for value in op.results:
                self._add_array(op, value, [given[value]] if value in given else [])
        elif op.kind == "while" and op.regions:
            body = op.regions[-1]
            for parameter, following in zip(body.parameters, body.results):
                self._sources[parameter][0].carried = self.inputs([following])
            self._sources.update((value, self.inputs([last])) for value, last in zip(op.results, body.results))
        elif op.kind == "conditional" and op.regions:
            for value, *returned in zip(op.results, *(branch.results for branch in op.regions)):
                self._add_array(op, value, [*returned, op.operands[0]])
        else:
            operands = op.regions[-1].results if op.regions else op.operands
            self._sources.update(dict.fromkeys(op.results, self._nodes_of(op, operands)))


def _groups(part: Part, parent: Group | None) -> Iterator[Group]:
    group = Group(part.path, parent, part)
    yield group
    for child in part.children:
        yield from _groups(child, group)


def graph_of(program: Program, root: Part, forecast: Traffic | None = None) -> Graph:
    """The result has a program's operations under its outline. A program that we partitioned comes with `forecast`."""
    groups = {group.id: group for group in _groups(root, None)}
    groups[ARGUMENTS] = Group(ARGUMENTS, groups[""], None)
    dataflow = _Dataflow(program, groups, forecast)
    with collector_paused():
        for op in program.ops:
            dataflow.add(op)
    arguments = dataflow.inputs(program.entry.parameters)
    for node in arguments:
        node.parent = groups[ARGUMENTS]
    members: list[Group | Node] = [*groups.values(), *dataflow.nodes]
    for member in members:
        if member.parent:
            member.parent.children.append(member)
    return Graph(program, root, groups, dataflow.nodes, arguments, dataflow.inputs(program.entry.results))
