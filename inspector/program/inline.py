"""Turns a module into a program: calls are inlined, tuples are split, and loops and branches become regions."""

from collections.abc import Iterator

from inspector.base.formatting import braced
from inspector.base.gc_policy import collector_paused
from inspector.index.dependence import execution_order
from inspector.index.devices.annotations import shapes_are_local
from inspector.index.execution_counts import Runs, computation_runs, runs_per_call
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trampoline import Walk, finish, is_call_tree, require_inlinable
from inspector.ir.control_flow import CallKind, calls_of
from inspector.ir.custom_calls import ANNOTATIONS, ENTERS_MANUAL, MANUAL_BOUNDARIES, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.shape import ArrayShape, Shape, TupleShape, leaves
from inspector.ir.traits import AWAITING_DONE
from inspector.program.ops import (
    CONSTRAINT,
    ENTER_MANUAL,
    LEAVE_MANUAL,
    REPEAT,
    Call,
    Op,
    Program,
    Region,
    Tree,
    Value,
    ops_in,
    values_in,
)
from inspector.program.scopes import Context, scopes_of

_OPENED = (CallKind.CALL, CallKind.ASYNC, CallKind.LOOP_CONDITION, CallKind.LOOP_BODY, CallKind.BRANCH)
_CALLERS = frozenset({"call", "while", "conditional", "async-start", "call-start"})
_PLUMBING = frozenset({"parameter", "tuple", "get-tuple-element", "opt-barrier", "domain", "copy", "custom-call"})


def _nested_as(shape: Shape, values: Iterator[Value]) -> Tree:
    if isinstance(shape, TupleShape):
        return tuple([_nested_as(element, values) for element in shape.elements])
    return next(values)


def _nested_like(tree: Tree, values: Iterator[Value]) -> Tree:
    return next(values) if isinstance(tree, Value) else tuple([_nested_like(element, values) for element in tree])


def _copied(tree: Tree, producer: Op, index: tuple[int, ...] = ()) -> Tree:
    """Returns new values of the same shapes."""
    if isinstance(tree, Value):
        return Value(tree.shape, tree.shape, producer, index)
    return tuple([_copied(element, producer, (*index, position)) for position, element in enumerate(tree)])


def indexed(tree: Tree, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Value]]:
    if isinstance(tree, Value):
        yield index, tree
    else:
        for position, element in enumerate(tree):
            yield from indexed(element, (*index, position))


def _operands_of(inst: Instruction, trees: dict[Instruction, Tree]) -> tuple[Value, ...]:
    """Returns their values. A lone one shares the tuple of its producer's results, which saves memory."""
    operands = inst.operands
    if len(operands) == 1 and isinstance(value := trees[operands[0]], Value):
        return value.producer.results if value.producer.results == (value,) else (value,)
    return values_in(map(trees.__getitem__, operands))


def _has_sharding(inst: Instruction) -> bool:
    attributes = inst.attributes
    return "sharding" in attributes or (
        "frontend_attributes" in attributes and bool(attributes.frontend("xla.sdy.sharding"))
    )


class _Inliner:
    def __init__(self, index: ModuleIndex, opens_fusions: bool = False, summarises: bool = False) -> None:
        self._index = index
        self._scopes = scopes_of(index)
        self._special = _PLUMBING | _CALLERS | ({"fusion"} if opens_fusions else set())
        self._keeps_shardings = not shapes_are_local(index.module)
        self._summarises = summarises
        self._first_calls: dict[Computation, Call] = {}
        self._calls: list[Call] = []
        self._unchanged: dict[Value, Value] = {}  # a part of a loop's state that no trip changes, and its first value

    def program(self) -> Program:
        entry = self._index.module.entry
        call = Call(entry, caller=None, parent=None, context=Context(), scopes=self._scopes, runs=Runs())
        self._calls.append(call)
        region = Region(kind=None, owner=None, call=call)
        region.results = values_in([finish(self._walk(call, region, None))])
        parameters = (op for op in region.ops if op.kind == "parameter")
        region.parameters = values_in(op.results for op in sorted(parameters, key=lambda op: int(op.inst.literal)))
        self._read_unchanged_from_outside(region)
        return Program(self._index, region, self._calls, self._first_calls)

    def fused(self, fusion: Op) -> Region:
        (body,) = self._index.module.callees(fusion.inst)
        context = fusion.call.context._replace(place=fusion.place)
        call = Call(body, fusion.inst, parent=fusion.call, context=context, scopes=self._scopes, runs=fusion.runs)
        values = [fusion.values_of(number) for number in range(len(fusion.inst.operands))]
        arguments = [
            one[0] if len(one) == 1 and one[0].shape is operand.shape else _nested_as(operand.shape, iter(one))
            for operand, one in zip(fusion.inst.operands, values)
        ]
        region = finish(self._region(fusion, CallKind.FUSION, call, arguments))
        self._read_unchanged_from_outside(region)
        return region

    def _resolved(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        if self._unchanged.keys().isdisjoint(values):
            return values
        return values_in(map(self._resolved_tree, values))

    def _resolved_tree(self, tree: Tree) -> Tree:
        if not isinstance(tree, Value):
            return tuple(map(self._resolved_tree, tree))
        while tree in self._unchanged:
            tree = self._unchanged[tree]
        return tree

    def _read_unchanged_from_outside(self, outermost: Region) -> None:
        if not self._unchanged:
            return
        for op in ops_in(outermost):
            op.operands = self._resolved(op.operands)
            for region in op.regions:
                region.arguments = self._resolved(region.arguments)
                region.results = self._resolved(region.results)
        for call in self._calls:
            call.arguments = self._resolved(call.arguments)
            if call.context.loops:
                call.trees = {inst: self._resolved_tree(tree) for inst, tree in call.trees.items()}

    def _call(self, parent: Call, inst: Instruction, kind: CallKind, callee: Computation) -> Call:
        call = Call(
            callee,
            caller=inst,
            parent=parent,
            context=self._scopes.entered(parent.context, inst, kind),
            scopes=self._scopes,
            runs=parent.runs.nested(runs_per_call(self._index, inst, kind)),
        )
        if self._summarises:
            call.runs = computation_runs(self._index)[callee]
            self._first_calls[callee] = call
        self._calls.append(call)
        return call

    def _with_results(self, op: Op) -> Tree:
        """Gives the operation the results of its instruction, and puts it in its region."""
        shape = op.inst.shape
        op.region.ops.append(op)
        if not isinstance(shape, TupleShape) or op.inst.opcode in AWAITING_DONE:
            value = Value(shape, shape, op)
            op.results = (value,)
            return value
        op.results = tuple([Value(leaf, leaf, op, index) for index, leaf in leaves(shape)])
        is_flat = TupleShape not in map(type, shape.elements)
        return op.results if is_flat else _nested_as(shape, iter(op.results))

    def _on_one_array(self, op: Op, shape: Shape, index: tuple[int, ...]) -> Value:
        if index or op.inst.opcode == "parameter":
            op.suffix = braced(index)
        op.results = (Value(shape, shape, op, index),)
        op.region.ops.append(op)
        return op.results[0]

    def _constrained(self, inst: Instruction, call: Call, region: Region, tree: Tree) -> Tree:
        values = [
            self._on_one_array(Op(inst, CONSTRAINT, call, region, (value,)), value.shape, index)
            if isinstance(value.shape, ArrayShape)
            else value
            for index, value in indexed(tree)
        ]
        return _nested_like(tree, iter(values))

    def _crossed(self, op: Op) -> Tree:
        """The arrays on the other side of a manual region's boundary."""
        inst = op.inst
        shapes = list(leaves(inst.shape))
        if len(shapes) != len(op.operands):
            return self._with_results(op)
        kind = ENTER_MANUAL if role_of(inst) in ENTERS_MANUAL else LEAVE_MANUAL
        values = [
            self._on_one_array(Op(inst, kind, op.call, op.region, (value,)), shape, index)
            for value, (index, shape) in zip(op.operands, shapes)
        ]
        return _nested_as(inst.shape, iter(values))

    def _region(self, owner: Op, kind: CallKind, call: Call, arguments: list[Tree]) -> Walk[Region]:
        region = Region(kind, owner, call)
        call.arguments = values_in(arguments)
        if kind is not CallKind.BRANCH:
            trees = []
            for inst, argument in zip(call.computation.parameters, arguments):
                op = Op(inst, "parameter", call, region, ())
                region.ops.append(op)
                trees.append(_copied(argument, op))
                op.results = values_in(trees[-1:])
            region.arguments = call.arguments if len(trees) == len(arguments) else values_in(arguments[: len(trees)])
            region.parameters = values_in(trees)
            arguments = trees
        region.results = values_in([(yield self._walk(call, region, arguments))])
        return region

    def _is_passed_on(self, value: Value, parameter: Value) -> bool:
        while value is not parameter:
            if value in self._unchanged:
                value = self._unchanged[value]
            elif value.producer.kind == CONSTRAINT:
                value = value.producer.operands[0]
            else:
                return False
        return True

    def _loop(self, op: Op, state: Tree) -> Tree:
        """Leaves in the loop's state only what changes."""
        condition, body = op.regions
        if not len(body.results) == len(body.parameters) == len(condition.parameters):
            return self._with_results(op)
        final = list(op.operands)
        changing = []
        for number, (index, initial) in enumerate(indexed(state)):
            if not self._is_passed_on(body.results[number], body.parameters[number]):
                changing.append(number)
                final[number] = Value(initial.shape, initial.shape, op, index)
                continue
            if self._keeps_shardings and _has_sharding(op.inst) and isinstance(initial.shape, ArrayShape):
                constraint = Op(op.inst, CONSTRAINT, op.call, op.region, (initial,))
                final[number] = self._on_one_array(constraint, initial.shape, index)
            self._unchanged[condition.parameters[number]] = self._unchanged[body.parameters[number]] = final[number]
        op.operands = tuple([op.operands[n] if value.producer is op else value for n, value in enumerate(final)])
        op.results = tuple([final[number] for number in changing])
        body.results = tuple([body.results[number] for number in changing])
        for region in op.regions:
            region.arguments = tuple([op.operands[number] for number in changing])
            region.parameters = region.ops[0].results = tuple([region.parameters[number] for number in changing])
        op.region.ops.append(op)
        return _nested_like(state, iter(final))

    def _called(self, op: Op, operands: list[Tree]) -> Walk[Tree]:
        inst = op.inst
        calls = calls_of(self._index.module, inst)
        if not calls or any(call.kind is CallKind.APPLIED for call in calls):
            return self._with_results(op)
        if all(call.callee in self._first_calls for call in calls):
            op.kind = REPEAT
            return self._with_results(op)
        if inst.opcode in ("call", "fusion"):
            call = self._call(op.call, inst, calls[0].kind, calls[0].callee)
            call.arguments = op.operands
            tree: Tree = yield self._walk(call, op.region, operands)
            is_annotated = self._keeps_shardings and _has_sharding(inst)
            return self._constrained(inst, op.call, op.region, tree) if is_annotated else tree
        opened: set[Computation] = set(self._first_calls.keys() & {call.callee for call in calls})
        for kind, callee, taken in calls:
            call = self._call(op.call, inst, kind, callee)
            if callee in opened:  # branches that share a computation run it once between them
                call.runs = call.runs._replace(times=0)
            opened.add(callee)
            op.regions += ((yield self._region(op, kind, call, operands[taken])),)
        return self._loop(op, operands[0]) if inst.opcode == "while" else self._with_results(op)

    def _passed_on(
        self, inst: Instruction, trees: dict[Instruction, Tree], arguments: list[Tree] | None
    ) -> Tree | None:
        """What the instruction stands for, if it only hands over values that there are already."""
        opcode = inst.opcode
        if opcode == "tuple":
            return tuple([trees[operand] for operand in inst.operands])
        if opcode == "parameter":
            number = int(inst.literal)
            return arguments[number] if arguments is not None and number < len(arguments) else None
        if len(inst.operands) != 1:
            return None
        operand = trees[inst.operands[0]]
        if opcode == "get-tuple-element":
            number = inst.attributes.index
            return operand[number] if isinstance(operand, tuple) and 0 <= number < len(operand) else None
        if opcode == "copy":  # that of an array stays, since it takes time and memory
            return operand if isinstance(operand, tuple) else None
        return operand if opcode in ("opt-barrier", "domain") or role_of(inst) in ANNOTATIONS else None

    def _walk(self, call: Call, region: Region, arguments: list[Tree] | None) -> Walk[Tree]:
        trees, special, is_well_formed = call.trees, self._special, self._index.is_well_formed
        for inst in execution_order(call.computation):
            opcode = inst.opcode
            is_special = opcode in special and (opcode == "tuple" or is_well_formed(inst))
            if is_special and (tree := self._passed_on(inst, trees, arguments)) is not None:
                if self._keeps_shardings and (opcode == "custom-call" or _has_sharding(inst)):
                    tree = self._constrained(inst, call, region, tree)
                trees[inst] = tree
                continue
            op = Op(inst, opcode, call, region, _operands_of(inst, trees))
            if is_special and opcode not in _PLUMBING:
                trees[inst] = yield self._called(op, [trees[operand] for operand in inst.operands])
            elif is_special and role_of(inst) in MANUAL_BOUNDARIES:
                trees[inst] = self._crossed(op)
            else:
                trees[inst] = self._with_results(op)
        return trees[call.computation.root]


@cached
def inlined(index: ModuleIndex) -> Program:
    """The program of a module without errors, with the shapes that its text has. A fusion is one operation."""
    with collector_paused():
        return _Inliner(index, summarises=is_call_tree(index, _OPENED)).program()


@cached
def fully_inlined(index: ModuleIndex) -> Program:
    """As `inlined`, but with every call and fusion inlined. Raises `LimitError` if that is too much."""
    if not index.fused and not is_call_tree(index, _OPENED):
        return inlined(index)
    require_inlinable(index, (*_OPENED, CallKind.FUSION))
    with collector_paused():
        return _Inliner(index, opens_fusions=True).program()


@cached
def fused_body(index: ModuleIndex, fusion: Op) -> Region:
    """What a fusion computes. The region's owner is the fusion, although it is not among the fusion's `regions`."""
    return _Inliner(index).fused(fusion)
