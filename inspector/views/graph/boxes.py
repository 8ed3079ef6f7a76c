"""The boxes that a graph is drawn as, and which nodes each stands for."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile
from math import prod
from typing import NamedTuple

from inspector.analysis.collectives.collectives import Collective
from inspector.analysis.memory.argument_names import argument_group, dotted
from inspector.analysis.outline.items import EnclosingLoop, Item
from inspector.analysis.outline.operations import grouped, matmul_arrays
from inspector.analysis.outline.parts import Part
from inspector.index.module_index import ModuleIndex
from inspector.index.value_tracing import keeps_value, moves_value
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.custom_calls import TOUCHES_NO_DATA, custom_call_target, role_of
from inspector.ir.element_types import Kind as ElementKind
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays
from inspector.ir.traits import follows_start
from inspector.program.op_name import Phase
from inspector.views.graph.nodes import Graph, Node

SCALARS_BYTES = 64  # at most
MAX_MATMUL_BOXES = 20
_MAX_CLUSTERED = 10  # the boxes of any other loop say that they are in it
_MAX_UNMERGED = 48  # collectives of a family, since merging by their edges takes cubic time and leaves only a few
_MAX_ARGUMENT_BOXES = 6
_MAX_OPEN_ARGUMENT_BOXES = 10
_TELLING = frozenset({"gather", "scatter", "sort", "topk", "fft", "cholesky", "triangular-solve", "reduce-window"})
_ASSEMBLING = frozenset("parameter constant iota tuple get-tuple-element broadcast concatenate pad".split())
_LONGEST_NAME = 34  # characters


class Kind(Enum):
    ARGUMENTS = auto()
    MATMULS = auto()
    COLLECTIVES = auto()
    SCALAR_COLLECTIVES = auto()
    LOOP = auto()  # that has no matmul
    LIGHT = auto()  # any other work of a closed part
    STRETCH = auto()  # an open part's work between matmuls and collectives
    UPDATE = auto()  # of the weights
    RESULTS = auto()


class Cluster(NamedTuple):
    """One pass through a loop or a repeated block."""

    part: Part
    phase: Phase | None


@dataclass(eq=False, kw_only=True)
class Box:
    kind: Kind
    name: str  # empty if it has none of the user's, and goes by what it holds
    clusters: tuple[Cluster, ...] = ()  # outermost first
    phase: Phase | None = None
    family: Hashable = None  # boxes of one family may be merged
    nodes: list[Node] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)  # the figures of its nodes
    copies: int = 1  # how many unrolled layers it stands for
    is_outside: bool = False  # of the part that was asked for

    @property
    def flops(self) -> int:
        """The items of a forecast collective are those that need it, and their flops are in another box."""
        return sum(item.flops for item in self.items) if self.kind is Kind.MATMULS else 0

    @property
    def bytes_accessed(self) -> int:
        return sum(item.bytes_accessed for item in self.items)

    @property
    def communicates(self) -> bool:
        return self.kind in (Kind.COLLECTIVES, Kind.SCALAR_COLLECTIVES)

    @property
    def collectives(self) -> list[Collective]:
        return [node.collective for node in self.nodes if node.collective] if self.communicates else []


class Unit(NamedTuple):
    """A closed part, or a leaf."""

    part: Part
    name: str  # the scopes that lead to it from the innermost repeated part
    repeated: tuple[Part, ...]  # the loops and blocks around it, itself included
    is_open: bool
    is_outside: bool

    @property
    def copies(self) -> int:
        return prod(part.copies for part in self.repeated)

    def clusters(self, phase: Phase | None) -> tuple[Cluster, ...]:
        in_pass = Phase.BACKWARD if phase is Phase.RECOMPUTE else phase
        return tuple(Cluster(part, in_pass) for part in self.repeated)


def units_of(root: Part, focus: Part, opened: Collection[str]) -> Iterator[Unit]:
    """The units hold every item once between them."""
    inside = set(focus.walk())
    repeating = [part for part in root.walk() if part.repeats != 1 and (part in inside or part.path in opened)]
    clustered = sorted(repeating, key=lambda part: (-part.flops, -part.bytes_accessed))[:_MAX_CLUSTERED]

    def below(parent: Part, names: tuple[str, ...], repeated: tuple[Part, ...]) -> Iterator[Unit]:
        for part in parent.children:
            is_open = part.path in opened
            path = (*names, part.name) if part.is_scope else names
            if part.children and not part.is_scope and part.repeats == 1 and not is_open:
                path = (*names, part.name.partition(" ")[2])  # its count is of both passes
            around = (*repeated, part) if part in clustered else repeated
            if is_open and part.children:
                yield from below(part, () if part in clustered else path, around)
            else:
                yield Unit(part, "/".join(path), around, is_open=is_open, is_outside=part not in inside)

    return below(root, (), ())


def _inside(index: ModuleIndex, inst: Instruction) -> Sequence[Instruction]:
    body = wrapped_computation(index.module, inst) if inst.opcode == "fusion" else None
    return body.instructions if body else [inst]


def telling_operation(index: ModuleIndex, inst: Instruction) -> str:
    """The result is the opcode or target that says what it, or its fusion, is for. Mere arithmetic has none."""
    for one in _inside(index, inst):
        if one.opcode in _TELLING:
            return one.opcode
        if one.opcode == "custom-call" and role_of(one) not in TOUCHES_NO_DATA:
            return custom_call_target(one)
    return ""


def computing(index: ModuleIndex, inst: Instruction) -> Iterator[Instruction]:
    """The result has the instruction, or those of its fusion, without any that only move data."""
    for one in _inside(index, inst):
        only_moves = keeps_value(one) or moves_value(one) or follows_start(one) or one.opcode == "dynamic-update-slice"
        if not only_moves and one.opcode not in _ASSEMBLING:
            yield one


def _sizes(item: Item, is_unrolled: bool) -> Hashable:
    """The key tells a matmul from the others of its layer, and not from its like in another layer."""
    assert item.matmul
    return tuple(array.dims for array in matmul_arrays(item.matmul.inst)) if is_unrolled else item


def _loops_around(items: Iterable[Item]) -> set[EnclosingLoop]:
    nests = {id(item.loops): item.loops for item in items}  # the items of one call share theirs
    return set().union(*nests.values())


class _Work(NamedTuple):
    kind: Kind
    name: str
    items: list[Item]


class WorkBoxes:
    """Makes the boxes that units may be drawn as, apart from their collectives."""

    def __init__(
        self, graph: Graph, focus: Part, phases: Mapping[Item, Phase], after: Mapping[Node, Node | None]
    ) -> None:
        """`after` has the matmul or the collective that each node follows."""
        self._index = graph.program.index
        self._focus = focus
        self._has_matmuls = graph.root.flops > 0
        self._phases = phases
        self._after = {node.item: end for node, end in after.items() if node.op.is_written}
        self._matmul_loops = _loops_around(item for item in graph.root.items() if item.matmul)
        sending = (node.item for node in graph.nodes if node.collective and node.item)
        self._main_loops = self._matmul_loops | _loops_around(sending)

    def _plain_loop(self, item: Item) -> EnclosingLoop | None:
        """The result is the outermost loop around it that has no matmul."""
        plain = list(takewhile(lambda loop: loop not in self._matmul_loops, reversed(item.loops)))
        return plain[-1] if plain else None

    def _whole(self, unit: Unit, items: list[Item]) -> Iterator[_Work]:
        if any(item.matmul for item in items):
            yield _Work(Kind.MATMULS, unit.name, items)
        else:
            yield _Work(Kind.LOOP if any(map(self._plain_loop, items)) else Kind.LIGHT, unit.name, items)

    def _stretches(self, unit: Unit, items: list[Item]) -> Iterator[_Work]:
        """A side loop, or what only finishes a matmul's work, gets no box unless its part was asked for."""
        computed = (item for item in items if any(computing(self._index, item.inst)))
        for end, stretch in grouped(computed, lambda item: self._after.get(item) if unit.copies == 1 else None).items():
            is_telling = any(telling_operation(self._index, item.inst) for item in stretch)
            is_aside = self._has_matmuls and not any(self._main_loops.issuperset(item.loops) for item in stretch)
            if is_telling or unit.part is self._focus or not (is_aside or (end and end.is_matmul)):
                yield _Work(Kind.STRETCH, unit.name, stretch)

    def _in_detail(self, unit: Unit, items: list[Item]) -> Iterator[_Work]:
        matmuls = [item for item in items if item.matmul]
        is_unrolled = unit.copies > 1 or len(matmuls) > MAX_MATMUL_BOXES
        for group in grouped(matmuls, lambda item: _sizes(item, is_unrolled)).values():
            yield _Work(Kind.MATMULS, unit.name, group)
        light = [item for item in items if not item.matmul]
        if unit.is_open:
            yield from self._stretches(unit, light)
            return
        for loop, others in grouped(light, self._plain_loop).items():
            if loop:
                yield _Work(Kind.LOOP, unit.name, others)
            else:
                by_name = grouped(others, lambda item: telling_operation(self._index, item.inst))
                named = ((f"{unit.name}/{name}".lstrip("/"), group) for name, group in by_name.items() if name)
                yield from (_Work(Kind.LIGHT, name, group) for name, group in named)

    def of(self, unit: Unit) -> Iterator[Box]:
        part = unit.part
        is_whole = not unit.is_open and (part.is_scope or bool(part.children and unit.name))
        working = (item for item in part.items() if item.matmul or (item.bytes_accessed and not item.collective))
        by_phase = grouped(working, self._phases.get)
        for phase, items in by_phase.items():
            is_hoisted = phase is None and len(by_phase) > 1
            split = self._whole if is_whole and not is_hoisted else self._in_detail
            for kind, name, members in split(unit, items):
                if is_hoisted and kind in (Kind.LIGHT, Kind.STRETCH) and unit.repeated:
                    continue  # it would be a third cluster, of no pass
                yield Box(
                    kind=kind,
                    name=name,
                    clusters=unit.clusters(phase),
                    phase=phase,
                    family=None if unit.is_open else (part, kind, name, phase),
                    items=members,
                    copies=unit.copies,
                    is_outside=unit.is_outside,
                )


def route_key(collective: Collective) -> Hashable:
    """The key is equal for the collectives that one box can stand for."""
    route = collective.route
    groups = None if collective.axes else tuple(route.groups)
    return collective.opcode, collective.axes, groups, tuple(route.pairs or ()), collective.between_slices


def _collective_box(collective: Collective, unit: Unit, phase: Phase | None, is_training: bool) -> Box:
    """The box is empty. A training step's sums of scalars, for its loss and its norms, are apart from the flow."""
    box = Box(kind=Kind.COLLECTIVES, name="", clusters=unit.clusters(phase), phase=phase, is_outside=unit.is_outside)
    if collective.executions == 1 and unit.copies == 1:  # it was hoisted out of its scope's loop
        box.clusters = ()
    if is_training and collective.bytes_sent is not None and collective.bytes_sent <= SCALARS_BYTES:
        box = Box(kind=Kind.SCALAR_COLLECTIVES, name="", is_outside=unit.is_outside)
    box.family = box.kind, box.clusters, box.phase, route_key(collective), unit.is_outside
    return box


def collective_boxes(
    units: Sequence[Unit], phases: Mapping[Item, Phase], after: Mapping[Node, Box | None]
) -> list[Box]:
    """Those of one kind and route share a box if they are in one closed part and are `after` the same matmuls."""
    unit_of = {item: unit for unit in units for item in unit.part.items()}
    boxes: dict[Hashable, Box] = {}
    families: dict[Hashable, list[Box]] = {}
    for node, matmuls in after.items():
        if not (node.collective and node.item):
            continue
        unit = unit_of[node.item]
        if matmuls and unit.copies > 1 and not unit.repeated[-1].is_scope and matmuls.copies == 1:
            unit = unit._replace(repeated=unit.repeated[:-1])  # only its size made it seem one of the block's
        new = _collective_box(node.collective, unit, phases.get(node.item), is_training=bool(phases))
        family = families.setdefault(new.family, [])
        stands_alone = unit.is_open and unit.copies == 1 and new.kind is Kind.COLLECTIVES
        key = node if stands_alone else (new.family, unit.part, matmuls)
        if key not in boxes and len(family) < _MAX_UNMERGED:
            boxes[key] = new
            family.append(new)
        box = boxes.get(key, family[-1])
        box.nodes.append(node)
        box.items.append(node.item)
        if stands_alone and len(family) <= MAX_MATMUL_BOXES:
            new.family = None
    return list(boxes.values())


def _with_the_rest_together(boxes: list[Box], most: int) -> list[Box]:
    if len(boxes) <= most:
        return boxes
    boxes.sort(key=lambda box: -sum(node.size for node in box.nodes))
    rest = [node for box in boxes[most - 1 :] for node in box.nodes]
    return [*boxes[: most - 1], Box(kind=Kind.ARGUMENTS, name="other arguments", nodes=rest)]


def argument_boxes(arguments: Sequence[Node], names: Mapping[Instruction, str], feeding: Collection[Node]) -> list[Box]:
    """They go by the user's names, or else by their type. Those that are not `feeding` a matmul share a box."""
    groups: dict[Hashable, Box] = {}
    for node in arguments:
        name = dotted(argument_group(names.get(node.op.inst, "")))
        is_integer = all(array.element.kind in ElementKind.INTEGER for _, array in arrays(node.op.inst.shape))
        key = (name, is_integer and not name) if node in feeding or not feeding else None
        groups.setdefault(key, Box(kind=Kind.ARGUMENTS, name=name)).nodes.append(node)
    if unread := groups.get(None):
        roots = (re.sub(r"\[.*", "", dotted(argument_group(names.get(node.op.inst, "")))) for node in unread.nodes)
        listed_roots = ", ".join(filter(None, dict.fromkeys(roots)))
        unread.name = listed_roots if 0 < len(listed_roots) <= _LONGEST_NAME else "other arguments"
    return _with_the_rest_together(list(groups.values()), _MAX_ARGUMENT_BOXES)


def open_argument_boxes(graph: Graph, names: Mapping[Instruction, str], box_of: Mapping[Node, Box]) -> list[Box]:
    """Arguments share a box only if their names begin alike and the same box is the first to read them."""
    first_reader: dict[Node, tuple[int, Box]] = {}
    for position, node in reversed(list(enumerate(graph.nodes))):
        if reader := (position, box_of[node]) if node in box_of else first_reader.get(node):
            for source in node.inputs:
                if source not in first_reader or reader[0] < first_reader[source][0]:
                    first_reader[source] = reader
    groups: dict[Hashable, Box] = {}
    for node in graph.arguments:
        stem = re.split(r"[.\[0-9]", names.get(node.op.inst, ""))[0]
        key = (first_reader[node][1], stem, node.value and node.value.tiling) if node in first_reader else None
        groups.setdefault(key, Box(kind=Kind.ARGUMENTS, name="")).nodes.append(node)
    return _with_the_rest_together(list(groups.values()), _MAX_OPEN_ARGUMENT_BOXES)
