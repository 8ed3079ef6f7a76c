"""A module as one straight list of steps over arrays: calls inlined, and tuples taken apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from inspector.analysis.dataflow.trip_count import trip_count
from inspector.analysis.devices.participants import groups_of, mode_of
from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.graph.trampoline import Walk, finish, is_call_tree, require_inlinable
from inspector.analysis.sharding.annotations import sharding_of
from inspector.analysis.sharding.dim_sharding import DimSharding
from inspector.ir.control_flow import CallKind, wrapped_computation
from inspector.ir.custom_calls import ANNOTATIONS, role_of
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.shape import ArrayShape, Shape, TupleShape
from inspector.ir.sharding import Placement, Sharding
from inspector.ir.traits import awaits_done, forwards_value

SAME = "<same>"  # the kind of a step that only gives a value another sharding
ENTER_MANUAL = "<enter manual>"  # each instance of a manual region takes its slice of the operand; nothing moves
LEAVE_MANUAL = "<leave manual>"  # the instances' arrays become the slices of one array; nothing moves
_INLINED = (CallKind.CALL, CallKind.FUSION)


@dataclass(eq=False)
class Value:
    """An array, a token, or the handle of an asynchronous operation.

    A manual region runs once for each position along its manual axes, and `manual` gives the instance that each device
    belongs to. There `shape` is that of one instance's array, and `sharding` is over all the devices with the manual
    axes written as replicated, though each instance has its own data. So it is `{replicated}` if all axes are manual.
    """

    shape: Shape
    sharding: Sharding | None = None
    is_annotated: bool = False
    manual: DimSharding | None = None


Tree: TypeAlias = Value | tuple["Tree", ...]


def values_in(tree: Tree) -> Iterator[Value]:
    if isinstance(tree, Value):
        yield tree
    else:
        for element in tree:
            yield from values_in(element)


class Step(NamedTuple):
    """One operation. A collective in a manual region is a step of its opcode, among the instruction's own groups.

    A step with `regions` moves nothing itself: its operands, its result and its regions' parameters and results are
    sharded alike, and `SAME` steps make them so. A loop's state holds only what changes. Its regions read the rest
    straight from the steps before the loop, and whatever they need of such a value is fetched where it is made. So a
    fetch runs as often as the step, or the region's parameter, that gives the operand.
    """

    site: Site
    kind: str  # the opcode, `SAME`, `ENTER_MANUAL` or `LEAVE_MANUAL`
    operands: tuple[Tree, ...]
    result: Tree
    regions: tuple["Flat", ...] = ()  # a loop's condition and body, or a conditional's branches


class Flat(NamedTuple):
    steps: list[Step]
    result: Tree
    parameters: tuple[Tree, ...] = ()  # of a region; the entry's are steps


def region_executions(index: ModuleIndex, step: Step, executions: int | None) -> list[int | None]:
    """How often each region runs if the step runs that often. None if unknown. A branch counts as always taken."""
    if step.kind != "while" or not step.regions or executions == 0:
        return [executions] * len(step.regions)
    trips = trip_count(index, step.site.instruction)
    if trips is None or executions is None:
        return [None, 0 if trips == 0 else None]
    return [executions * (trips + 1), executions * trips]


def steps_with_executions(
    index: ModuleIndex, flat: Flat, executions: int | None = 1
) -> Iterator[tuple[Step, int | None]]:
    """Every step, after those of its regions, with how often it runs. None if a trip count is unknown."""
    for step in flat.steps:
        for region, count in zip(step.regions, region_executions(index, step, executions)):
            yield from steps_with_executions(index, region, count)
        yield step, executions


def changes_nothing(module: Module, inst: Instruction) -> bool:
    """An annotation, or a collective that each device does alone."""
    if inst.opcode in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all"):
        return module.topology.group_size(groups_of(inst), mode_of(inst)) == 1
    return inst.opcode == "domain" or (role_of(inst) in ANNOTATIONS and len(inst.operands) == 1)


def _fresh(shape: Shape, shardings: Iterator[Sharding | None]) -> Tree:
    if isinstance(shape, TupleShape):
        return tuple(_fresh(element, shardings) for element in shape.elements)
    sharding = next(shardings, None)
    return Value(shape, sharding, sharding is not None)


class _Flattener:
    def __init__(self, index: ModuleIndex, inline_once: bool) -> None:
        self._module = index.module
        self._malformed = index.malformed
        self._inline_once = inline_once
        self._inlined: set[Computation] = set()
        self.steps: list[Step] = []

    def _annotations(self, inst: Instruction) -> list[Sharding | None]:
        sharding = sharding_of(self._module, inst)
        parts = [part for *_, part in sharding.for_leaves(inst.shape)] if sharding else []
        return [None if part.placement is Placement.UNKNOWN else part for part in parts]

    def _annotated(self, site: Site, tree: Tree, shardings: Iterator[Sharding | None]) -> Tree:
        if not isinstance(tree, Value):
            return tuple(self._annotated(site, element, shardings) for element in tree)
        sharding = next(shardings, None)
        if sharding is None or not isinstance(tree.shape, ArrayShape):
            return tree
        result = Value(tree.shape, sharding, is_annotated=True)
        self.steps.append(Step(site=site, kind=SAME, operands=(tree,), result=result))
        return result

    def _is_transparent(self, inst: Instruction, operands: tuple[Tree, ...]) -> bool:
        """Whether its result can stand for its operands. A copy of an array stays, since it may change the layout."""
        if inst.opcode == "copy":
            return isinstance(operands[0], tuple)
        return (forwards_value(inst) and len(operands) == 1) or changes_nothing(self._module, inst)

    def _callee_to_inline(self, inst: Instruction) -> Computation | None:
        callee = wrapped_computation(self._module, inst)
        if callee is None or awaits_done(inst) or (self._inline_once and callee in self._inlined):
            return None
        self._inlined.add(callee)
        return callee

    def _computed(self, site: Site, operands: tuple[Tree, ...], shardings: list[Sharding | None]) -> Tree:
        inst = site.instruction
        if awaits_done(inst):
            result: Tree = Value(inst.shape, next(iter(shardings), None))
        else:
            result = _fresh(inst.shape, iter(shardings))
        self.steps.append(Step(site=site, kind=inst.opcode, operands=operands, result=result))
        return result

    def walk(
        self, computation: Computation, arguments: tuple[Tree, ...] | None, placed: Sharding | None = None
    ) -> Walk[Tree]:
        """`placed` is the one device that a call puts all of its computation on."""
        trees: dict[Instruction, Tree] = {}
        for inst in execution_order(computation):
            site = Site(computation, inst)
            shardings = self._annotations(inst)
            operands = tuple([trees[operand] for operand in inst.operands])
            if inst.opcode == "parameter" and arguments is not None:
                tree = arguments[int(inst.literal)]
            elif inst in self._malformed:
                trees[inst] = self._computed(site, operands, shardings)
                continue
            elif inst.opcode == "get-tuple-element" and isinstance(operands[0], tuple):
                tree = operands[0][inst.attributes.index]
            elif inst.opcode == "tuple":
                tree = operands
            elif self._is_transparent(inst, operands):
                tree = operands[0] if len(operands) == 1 else operands
            elif callee := self._callee_to_inline(inst):
                on_one = len(set(shardings)) == 1 and shardings[0] and shardings[0].placement is Placement.MAXIMAL
                tree = yield self.walk(callee, operands, shardings[0] if on_one else placed)
            else:
                if placed and not shardings:
                    shardings = [part for *_, part in placed.for_leaves(inst.shape)]
                trees[inst] = self._computed(site, operands, shardings)
                continue
            trees[inst] = self._annotated(site, tree, iter(shardings)) if shardings else tree
        return trees[computation.root]


def flatten(index: ModuleIndex, *, may_skip_repeats: bool = False) -> Flat:
    """For a module without errors. With `may_skip_repeats`, a call tree keeps all but each first call as one step."""
    inline_once = may_skip_repeats and is_call_tree(index, _INLINED)
    if not inline_once:
        require_inlinable(index, _INLINED)
    flattener = _Flattener(index, inline_once)
    result = finish(flattener.walk(index.module.entry, None))
    return Flat(flattener.steps, result)
