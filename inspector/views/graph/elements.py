"""A module as a tree that opens from its passes and parts down to the instructions in a fusion."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from inspector.analysis.memory.argument_names import dotted, named_arguments
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.operations import grouped
from inspector.analysis.outline.parts import OTHER, Part
from inspector.base.formatting import plural
from inspector.index.alike import first_alike
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.shape import ArrayShape, Shape, byte_size, ceil_div
from inspector.ir.traits import follows_start
from inspector.program.matmuls import is_matmul
from inspector.program.op_name import Phase
from inspector.session.document import Document
from inspector.views.graph.boxes import SCALARS_BYTES, computing
from inspector.views.graph.captions import over, repeats_text
from inspector.views.graph.computation import FoldedGraph
from inspector.views.graph.diagram import model_graph
from inspector.views.graph.nodes import ARGUMENTS, Graph, Group, Node, upstream
from inspector.views.report import Piece

FORWARD, BACKWARD = "forward:", "backward:"  # the ids of the passes
MATMULS = ("compute", "recompute")  # the meanings of those, and of what holds one

_MAX_CHILDREN = 22
_MAX_LOOSE = 4  # instructions of an unnamed part, which then stand in its place
_MAX_UNFOLDED = 24  # instructions of a computation whose constants are shown
_NOTICED_SHARE = 0.01  # a cast or a copy that takes this much is shown
_AFTER_PASSES = "update"


@dataclass(slots=True, eq=False)
class Step:
    """An instruction in the dataflow. Its inputs lead through those that are hidden."""

    position: int  # in the order that they run
    site: Site
    shape: Shape | None
    inputs: Mapping["Step", int]  # with the bytes that arrive
    operands: Sequence[Mapping["Step", int]] = ()  # the same for each operand, if that is known


@dataclass(eq=False, repr=False, kw_only=True)
class Element:
    """A pass, a part, a run of neighbours, or an instruction, which stands for its like in every unrolled layer."""

    id: str
    name: str
    site: Site  # the instruction, or the costliest of those that it holds
    steps: list[Step]
    position: int
    meaning: str = "plain"  # one of the palette's
    remark: str = ""
    share: float = 0.0
    part: Part | None = None
    is_instruction: bool = False
    is_glue: bool = False  # light work between the parts, which wires pass through while it is closed
    joined: Sequence["Element"] = ()  # neighbours that it stands for while there is no room for them
    parent: "Element | None" = None
    inside: Callable[[], list["Element"]] | None = None

    @cached_property
    def children(self) -> list["Element"]:
        children = _in_runs(self.inside()) if self.inside else []
        for child in children:
            child.parent = self
        return children

    @property
    def path(self) -> list["Element"]:
        """The elements that lead to it, itself included, without the root."""
        return [*self.parent.path, self] if self.parent else []


def holding(id: str, name: str, members: list[Element]) -> Element:
    """The element opens into `members`. It stands where its first matmul does, or else its costliest member."""
    members = sorted(members, key=lambda one: one.position)
    costliest = max(members, key=lambda one: one.share)
    first = next((one for one in members if one.meaning in MATMULS), costliest)
    return Element(
        id=id,
        name=name,
        site=costliest.site,
        steps=[step for one in members for step in one.steps],
        position=first.position,
        meaning=first.meaning,
        share=sum(one.share for one in members),
        inside=lambda: members,
    )


def _in_runs(members: list[Element]) -> list[Element]:
    """Neighbours are put together if there are too many to show."""
    if len(members) <= _MAX_CHILDREN:
        return members
    length = max(_MAX_CHILDREN // 2, ceil_div(len(members), _MAX_CHILDREN))
    runs = [members[start : start + length] for start in range(0, len(members), length)]
    return [
        holding(f"{run[0].id}+{len(run)}", f"{max(run, key=lambda one: one.share).name} +{len(run) - 1:,}", run)
        if len(run) > 1
        else run[0]
        for run in runs
    ]


def _merged(sources: Sequence[Mapping[Step, int]]) -> Mapping[Step, int]:
    return sources[0] if len(sources) == 1 else {step: size for source in sources for step, size in source.items()}


@dataclass
class Tree:
    """With `by_parts` it starts from the parts of a module without errors, and otherwise from the entry."""

    document: Document
    by_parts: bool
    marks: Mapping[Instruction, Piece]  # the signs of instructions, which are then never hidden
    notes: list[str] = field(default_factory=list)  # what a reader has to know of it
    holders: dict[Instruction, list[Element]] = field(default_factory=dict)  # of the instructions made so far

    @cached_property
    def root(self) -> Element:
        module, index = self.document.module, self.document.index
        if self.by_parts:
            return holding("", module.name, self._model.passes())
        uncalled = [one for one in module.computations if one is not module.entry and not index.callers(one)]
        members = self._instructions(module.entry, "", None)
        members += (holding(one.name, one.name, self._instructions(one, one.name, None)) for one in uncalled)
        return holding("", module.name, members)

    @cached_property
    def _model(self) -> "_Model":
        return _Model(self)

    def of_nodes(self, id: str, nodes: Sequence[Node]) -> Element | None:
        """The element holds just those nodes, in their parts. It is None if all of them are hidden."""
        members = self._model.members(id, nodes)
        while len(members) == 1 and not members[0].is_instruction and members[0].inside:
            members = members[0].inside()
        return holding(id, "", members) if members else None

    def instruction(self, id: str, site: Site, steps: list[Step]) -> Element:
        inst = site.instruction
        element = Element(
            id=id, name=inst.name, site=site, steps=steps, position=steps[0].position, is_instruction=True
        )
        if self.document.module.callees(inst) and (inst.opcode == "fusion" or not self.by_parts):
            element.inside = partial(self._called, element)
        return element

    def _called(self, caller: Element) -> list[Element]:
        callees = dict.fromkeys(self.document.module.callees(caller.site.instruction))
        if len(callees) == 1:
            return self._instructions(next(iter(callees)), caller.id, caller)
        ids = {f"{caller.id}:{callee.name}": callee for callee in callees}
        return [holding(id, callee.name, self._instructions(callee, id, caller)) for id, callee in ids.items()]

    def _instructions(self, computation: Computation, prefix: str, caller: Element | None) -> list[Element]:
        """The parameters of a fusion give way to what it is given. Those of anything else take all its inputs."""
        index = self.document.index
        is_small = not self.by_parts and len(computation.instructions) <= _MAX_UNFOLDED
        graph = FoldedGraph(
            index, computation, computation.instructions if is_small else {*self.marks, *self.document.on_cycles}
        )
        outer = caller.steps[0] if caller else Step(0, Site(computation, computation.root), None, {})
        numbered = enumerate(graph.nodes, outer.position)
        steps = {inst: Step(position, Site(computation, inst), inst.shape, {}) for position, inst in numbered}
        leaving = {inst: {step: byte_size(inst.shape) or 0} for inst, step in steps.items()}
        given: dict[Instruction, Mapping[Step, int]] = {}
        if self.by_parts and len(outer.operands) == len(computation.parameters):
            pairs = zip(sorted(computation.parameters, key=lambda inst: int(inst.literal)), outer.operands)
            given = {inst: found for inst, found in pairs if found and inst is not computation.root}
        elements = []
        for inst, step in steps.items():
            sources = [given.get(one) or leaving.get(one, {}) for one in graph.inputs(inst)]
            step.inputs = outer.inputs if inst.opcode == "parameter" and not given else _merged(sources)
            if inst not in given:
                elements.append(self.instruction(f"{prefix}%{inst.name}", step.site, [step]))
                elements[-1].meaning = "compute" if index.is_well_formed(inst) and is_matmul(inst) else "plain"
                self.holders.setdefault(inst, []).append(elements[-1])
        return elements

    def find_part(self, part: Part) -> list[Element]:
        """The elements show the part, once for each pass. If it has none of its own, they hold its costliest work."""
        found = self.find(part.site.instruction)
        return [one for element in found for one in element.path if one.part is part] or found

    @cached_property
    def signs(self) -> dict[Element, Piece]:
        """Each element that holds a marked instruction has the sign of the first."""
        marks = reversed(list(self.marks.items()))
        return {one: sign for inst, sign in marks for found in self.find(inst) for one in found.path}

    def _near(self, inst: Instruction) -> list[Element]:
        candidates = (inst, *self.document.index.users(inst))
        return next((self.holders[one] for one in candidates if one in self.holders), [])

    def find(self, inst: Instruction) -> list[Element]:
        """The elements show the instruction, once for each call. For a hidden one, they are what is nearest."""
        index, nearest = self.document.index, [inst]
        _opened_fully(self.root)
        while not self._near(nearest[-1]):
            callers = [one for one in index.callers(index.parent[nearest[-1]]) if one not in nearest]
            if not callers:
                return []
            nearest.append(callers[0])
        found: list[Element] = []
        for one in reversed(nearest):
            for element in found[:1]:
                _opened_fully(element)
            found = self._near(one) or found
        return found


def _opened_fully(element: Element) -> None:
    """Gives everything down to the nearest instructions its parent."""
    if "children" not in vars(element):
        for child in element.children:
            if not child.is_instruction:
                _opened_fully(child)


def measure_of(root: Part) -> tuple[str, Callable[[Item | Part], float]]:
    if root.measured_seconds:
        return "measured time", lambda one: one.measured_seconds or 0.0
    if root.predicted_seconds:
        return "predicted time", lambda one: one.predicted_seconds or 0.0
    return ("flops", lambda one: one.flops) if root.flops else ("bytes moved", lambda one: one.bytes_accessed)


def _pass_names(graph: Graph, phases: Mapping[Item, Phase]) -> dict[Node, str]:
    """Work that is named for no pass goes with the first pass that waits for it."""
    if not phases:
        return {}
    matmuls = {node: phases[node.item] for node in graph.nodes if node.is_matmul and node.item and node.item in phases}
    forward = upstream(node for node, phase in matmuls.items() if phase is Phase.FORWARD)
    backward = upstream(matmuls)
    names = {}
    for node in graph.nodes:
        if phase := phases.get(node.item) if node.item else None:
            names[node] = "forward" if phase is Phase.FORWARD else "backward"
        else:
            names[node] = "forward" if node in forward else "backward" if node in backward else _AFTER_PASSES
    return names


def _by_group(nodes: Sequence[Node]) -> dict[Group, list[Node]]:
    """Every group that holds any of the nodes, at any depth, is mapped to those directly in it."""
    found = grouped(nodes, lambda node: node.parent)
    for group in list(found):
        while group.parent and group.parent not in found:
            group = group.parent
            found[group] = []
    return found


class _Model:
    """Makes the elements of a program's passes and parts."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        graph, passes, forecast, _ = model_graph(tree.document)
        self._graph, self._phases = graph, passes.phases
        self._names = named_arguments(tree.document.index)
        self._computes: dict[Hashable, bool] = {}
        measure, cost = measure_of(graph.root)
        tree.notes = [f"shares of {measure}", "main wires", "casts hidden", *(["⇄ forecast"] if forecast else [])]
        by_claim = sorted(graph.nodes, key=lambda node: (not node.op.is_written, node.collective is None))
        owners = {node.item: node for node in reversed(by_claim) if node.item}
        self._shares = {node: cost(item) / (cost(graph.root) or 1) for item, node in owners.items()}
        self._steps: dict[Node, Step] = {}
        self._stand_ins: dict[Instruction, Step] = {}  # for hidden instructions
        self._elements: dict[Step, Element] = {}
        self._trace()

    def _is_shown(self, node: Node, ends: Collection[Node]) -> bool:
        inst = node.op.inst
        if node.collective or node.is_matmul or (node.parent is self._graph.groups[ARGUMENTS]):
            return True
        if not node.item or follows_start(inst) or node.op.kind == "parameter":
            return False
        if inst in self._tree.marks or self._shares.get(node, 0) >= _NOTICED_SHARE:
            return True
        return node.op.is_written and (node.size > SCALARS_BYTES or node in ends) and self._does_compute(inst)

    def _does_compute(self, inst: Instruction) -> bool:
        index = self._tree.document.index
        key = first_alike(index).get(index.module.callees(inst)[0], inst) if inst.opcode == "fusion" else inst
        if key not in self._computes:
            self._computes[key] = any(computing(index, inst))
        return self._computes[key]

    def _trace(self) -> None:
        ends = set(self._graph.results)
        leaving: dict[Node, Mapping[Step, int]] = {}
        for position, node in enumerate(self._graph.nodes):
            sources = [leaving[source] for source in node.inputs]
            inputs = _merged(sources)
            if self._is_shown(node, ends):
                shape = node.value.local_shape if node.value else None
                self._steps[node] = Step(position, node.op.site, shape, inputs, sources)
                leaving[node] = {self._steps[node]: node.size}
                continue
            leaving[node] = inputs
            if inputs:
                largest = max(inputs, key=inputs.__getitem__)
                self._stand_ins.setdefault(node.op.inst, largest)
                if len(inputs) > _MAX_CHILDREN or inputs[largest] > node.size:
                    leaving[node] = {step: min(size, node.size) for step, size in list(inputs.items())[-_MAX_CHILDREN:]}
            if follows_start(node.op.inst) and node.inputs and node in self._shares:
                self._shares[node.inputs[0]] = self._shares.get(node.inputs[0], 0) + self._shares.pop(node)

    def _instruction(self, nodes: list[Node]) -> Element:
        first = nodes[0]
        element = self._tree.instruction(first.id, first.op.site, [self._steps[node] for node in nodes])
        element.share = sum(self._shares.get(node, 0) for node in nodes)
        if first.collective:
            element.meaning, element.remark = "network", over(first.collective).removeprefix("over ")
            if first.op.exchange:
                element.name, element.inside = first.op.kind.strip("<>"), None
        elif first.is_matmul:
            element.meaning = "recompute" if first.op.phase is Phase.RECOMPUTE else "compute"
        elif first.parent is self._graph.groups[ARGUMENTS]:
            element.meaning, element.name = "argument", dotted(self._names.get(first.op.inst, "")) or element.name
        for node in nodes:
            self._elements[self._steps[node]] = element
            self._tree.holders.setdefault(node.op.inst, []).append(element)
        return element

    def _alike(self, nodes: list[Node], copies: int) -> Iterator[list[Node]]:
        """Yields the nodes that stand in the same place of each unrolled layer."""

        def key(node: Node) -> Hashable:
            shape = node.value and node.value.local_shape
            dims = shape.plain if isinstance(shape, ArrayShape) else node.size
            return node.op.kind, node.op.phase, dims, len(node.inputs), node.is_matmul

        for alike in grouped(nodes, key).values():
            each = max(1, round(len(alike) / copies))
            yield from (alike[start::each] for start in range(each))

    def _members(self, group: Group, name: str, nodes: Mapping[Group, list[Node]], copies: int) -> list[Element]:
        """The elements are those inside a group, in the pass with that name."""
        shown = [node for node in nodes.get(group, ()) if node in self._steps]
        members = [self._instruction(alike) for alike in self._alike(shown, copies)]
        for child in group.children:
            if isinstance(child, Group) and child.part and child in nodes:
                members += self._part(child, child.part, name, nodes, copies * child.part.copies)
        return members

    def _part(
        self, group: Group, part: Part, name: str, nodes: Mapping[Group, list[Node]], copies: int
    ) -> list[Element]:
        """A part with one member, or an unnamed one with few, gives way to its members."""
        members = self._members(group, name, nodes, copies)
        if part.repeats == 1 and not part.is_scope and len(members) <= _MAX_LOOSE or not members:
            return members
        if part.repeats == 1 and len(members) == 1:
            only = members[0]
            if only.is_instruction:
                if only.meaning != "network":
                    only.name, only.remark = part.name, only.site.instruction.name
            elif only.part and only.part.is_scope:
                only.name = f"{part.name}/{only.name.removeprefix(f'{part.name}.')}"
            else:
                only.name, only.part = part.name, part
            return members
        element = holding(f"{name}:{part.path}", part.name, members)
        element.part, element.is_glue = part, part.name == OTHER
        element.remark = repeats_text(part.repeats) if part.repeats != 1 else ""
        element.share = self._share_of(group, nodes)
        return [element]

    def _share_of(self, group: Group, nodes: Mapping[Group, list[Node]]) -> float:
        inner = (
            self._share_of(child, nodes) for child in group.children if isinstance(child, Group) and child in nodes
        )
        return sum(self._shares.get(node, 0) for node in nodes.get(group, ())) + sum(inner)

    def members(self, name: str, nodes: Sequence[Node]) -> list[Element]:
        """The elements show the nodes, and the ids of their parts begin with `name`."""
        return self._members(self._graph.groups[""], name, _by_group(nodes), 1)

    def passes(self) -> list[Element]:
        graph, top = self._graph, self._graph.groups[""]
        elements = []
        names = _pass_names(graph, self._phases)
        for name, nodes in grouped(graph.nodes, lambda node: names.get(node, "")).items():
            members = self.members(name, nodes)
            if name and members:
                members = [holding(f"{name}:", name, members)]
                members[0].share = self._share_of(top, _by_group(nodes))
            elements += members
        if arguments := [self._instruction([node]) for node in graph.arguments]:
            elements.append(holding(ARGUMENTS, plural(len(arguments), "argument"), arguments))
        for inst, step in self._stand_ins.items():
            self._tree.holders.setdefault(inst, [self._elements[step]])
        return elements
