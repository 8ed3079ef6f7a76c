"""The boxes of a model graph, and which items each stands for."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.model.op_name import Phase
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.model_graph.flow import Communication
from inspector.analysis.outline.operations import grouped, matmul_arrays
from inspector.analysis.outline.parts import OTHER, Part
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.custom_calls import TOUCHES_NO_DATA, custom_call_target, role_of
from inspector.ir.module import Instruction

_MAX_MATMUL_BOXES = 20
_FEW_BOXES = 8
_LEAST_OPENED_SHARE = 0.25  # of the flops, once there are more than a few boxes
_TELLING = frozenset({"gather", "scatter", "sort", "topk", "fft", "cholesky", "triangular-solve", "reduce-window"})


class Kind(Enum):
    ARGUMENTS = auto()
    MATMULS = auto()
    COLLECTIVES = auto()
    SCALAR_COLLECTIVES = auto()
    LOOP = auto()  # that has no matmul
    LIGHT = auto()  # any other work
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
    items: list[Item] = field(default_factory=list)
    communications: list[Communication] = field(default_factory=list)
    arguments: list[Instruction] = field(default_factory=list)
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
    def bytes_sent(self) -> int:
        """A loop of unknown length counts once."""
        return sum(
            (one.bytes_sent or 0) * (1 if one.executions is None else one.executions) for one in self.communications
        )


class Unit(NamedTuple):
    """A part that is drawn closed."""

    part: Part
    name: str  # the scopes that lead to it from the innermost repeated part
    repeated: tuple[Part, ...]  # the loops and blocks around it, itself included
    is_outside: bool

    def clusters(self, phase: Phase | None) -> tuple[Cluster, ...]:
        in_pass = Phase.BACKWARD if phase is Phase.RECOMPUTE else phase
        return tuple(Cluster(part, in_pass) for part in self.repeated)


def _opened(root: Part, focus: Part, phases: dict[Item, Phase]) -> set[Part]:
    """The way to the focus, every loop, and then the heaviest parts while their matmuls fit."""

    def boxes(part: Part) -> int:
        return len({phases.get(item) for item in part.items() if item.matmul})

    opened = {part for part in root.walk() if focus in part.walk()}
    count = sum(map(boxes, focus.children))
    waiting = list(focus.children)
    while waiting:
        part = max(waiting, key=lambda one: (one.repeats != 1, one.flops, one.bytes_accessed))
        waiting.remove(part)
        more = sum(map(boxes, part.children)) - boxes(part)
        has_loop = any(inner.repeats != 1 and inner.flops * 10 > focus.flops for inner in part.walk())
        is_worth_opening = has_loop or count < _FEW_BOXES or part.flops >= _LEAST_OPENED_SHARE * focus.flops
        if (
            part.children
            and (part.flops or not focus.flops)
            and is_worth_opening
            and count + more <= _MAX_MATMUL_BOXES * (2 if has_loop else 1)
        ):
            opened.add(part)
            count += more
            waiting += part.children
    return opened


def units_of(root: Part, focus: Part, phases: dict[Item, Phase]) -> Iterator[Unit]:
    """Between them they hold every item once."""
    opened = _opened(root, focus, phases)
    inside = set(focus.walk())

    def below(parent: Part, names: tuple[str, ...], repeated: tuple[Part, ...]) -> Iterator[Unit]:
        for part in parent.children:
            path = (*names, part.name) if part.is_scope else names
            around = (*repeated, part) if part.repeats != 1 else repeated
            if part in opened and part.children:
                yield from below(part, () if part.repeats != 1 else path, around)
            else:
                yield Unit(part=part, name="/".join(path), repeated=around, is_outside=part not in inside)

    return below(root, (), ())


def telling_operation(index: ModuleIndex, inst: Instruction) -> str:
    """The opcode or target that says what it, or its fusion, is for. Empty for mere arithmetic and copying."""
    body = wrapped_computation(index.module, inst) if inst.opcode == "fusion" else None
    for one in body.instructions if body else [inst]:
        if one.opcode in _TELLING:
            return one.opcode
        if one.opcode == "custom-call" and role_of(one) not in TOUCHES_NO_DATA:
            return custom_call_target(one)
    return ""


def _sizes(item: Item) -> Hashable:
    """Tells a matmul from the others of its layer, and not from its like in another layer."""
    assert item.matmul
    return item if item.loops else tuple(array.dims for array in matmul_arrays(item.matmul.inst))


def work_boxes(index: ModuleIndex, unit: Unit, phases: dict[Item, Phase], is_focus: bool) -> Iterator[Box]:
    """The boxes that a unit may be drawn as, apart from its collectives."""

    def box(kind: Kind, name: str, items: list[Item]) -> Box:
        phase = phases.get(items[0])
        return Box(
            kind=kind,
            name=name,
            clusters=unit.clusters(phase),
            phase=phase,
            family=None if is_focus else (unit.part, kind, name, phase),
            items=items,
            is_outside=unit.is_outside,
        )

    is_whole = unit.part.is_scope and not is_focus
    working = (item for item in unit.part.items() if item.matmul or (item.bytes_accessed and not item.collective))
    by_phase = grouped(working, phases.get)
    for phase, items in by_phase.items():
        matmuls = [item for item in items if item.matmul]
        if is_whole and matmuls:
            yield box(Kind.MATMULS, unit.name, items)
            continue
        if is_whole and (phase or len(by_phase) == 1):  # what has no phase beside work that has one was hoisted
            yield box(Kind.LOOP if unit.part.repeats != 1 else Kind.LIGHT, unit.name, items)
            continue
        for alike in grouped(matmuls, _sizes).values():
            yield box(Kind.MATMULS, unit.name, alike)
        others = [item for item in items if not item.matmul]
        if others and not unit.part.flops and unit.repeated and not unit.repeated[-1].flops and not is_focus:
            yield box(Kind.LOOP, unit.name, others)
            continue
        for name, alike in grouped(others, lambda item: telling_operation(index, item.inst)).items():
            if name:
                yield box(Kind.LIGHT, f"{unit.name}/{name}".lstrip("/"), alike)
            elif is_focus:
                yield box(Kind.LIGHT, f"{unit.name}/{OTHER}".lstrip("/"), alike)
