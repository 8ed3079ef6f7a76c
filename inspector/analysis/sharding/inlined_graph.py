"""A module as one straight list of steps over arrays: calls inlined, and tuples taken apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from inspector.analysis.devices.participants import groups_of, mode_of
from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.graph.trampoline import Walk, finish, is_call_tree, require_inlinable
from inspector.analysis.sharding.annotations import sharding_of
from inspector.ir.control_flow import CallKind, wrapped_computation
from inspector.ir.custom_calls import ANNOTATIONS, role_of
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.shape import ArrayShape, Shape, TupleShape
from inspector.ir.sharding import Placement, Sharding
from inspector.ir.traits import awaits_done, forwards_value

SAME = "<same>"  # the kind of a step that only gives a value another sharding
_INLINED = (CallKind.CALL, CallKind.FUSION)


@dataclass(eq=False)
class Value:
    """An array, a token, or the handle of an asynchronous operation."""

    shape: Shape
    sharding: Sharding | None = None
    is_annotated: bool = False


Tree: TypeAlias = Value | tuple["Tree", ...]


def values_in(tree: Tree) -> Iterator[Value]:
    if isinstance(tree, Value):
        yield tree
    else:
        for element in tree:
            yield from values_in(element)


class Step(NamedTuple):
    site: Site
    kind: str  # the opcode, or `SAME`
    operands: tuple[Tree, ...]
    result: Tree


class Flat(NamedTuple):
    steps: list[Step]
    result: Tree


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
