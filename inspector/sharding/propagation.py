"""Shardings for the values that have none, from those that do, in the order and by the priorities that Shardy has."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from inspector.ir.custom_calls import Role, role_of
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape
from inspector.ir.tiling import Axes, Dims, Tiling, common_prefix, size_of, starts_with, unused_prefix
from inspector.program.ops import CONSTRAINT, ENTER_MANUAL, LEAVE_MANUAL, REPEAT, Op, Program, Value, values_in
from inspector.sharding.grids import rank_of, whole_tiling
from inspector.sharding.manual import ManualAxes, crossing_of
from inspector.sharding.plan import Plan
from inspector.sharding.rules import Factor, Rule, identity_rule, rule_of

_CONSTANT_LIKE = frozenset({*ELEMENTWISE, "constant", "iota", "broadcast", "slice", "reshape", "transpose"})
_MAX_CONSTANT_DEPTH = 12  # of the operations that are computed again for each sharding that is asked for


class _Stage(IntEnum):
    """Each lets more operations have a say, once those before it have settled."""

    SINGLE_USES = 0  # operations that pass elements through, and are the only users of their operands
    PASSING = 1
    KEPT_FACTORS = 2  # every operation, along the factors that its result has
    ALL_FACTORS = 3
    BROADCASTS = 4  # which so far have only passed shardings backward


class _Say(NamedTuple):
    """What a link may do at some stage."""

    ignores_reduced: bool
    to_results: bool
    to_operands: bool


@cache
def _says(is_broadcast: bool, reduces: bool, passes_through: bool) -> list[_Say]:
    """Returns that of each stage."""
    return [
        _Say(
            ignores_reduced=reduces and stage < _Stage.ALL_FACTORS,
            to_results=not is_broadcast or stage is _Stage.BROADCASTS,
            to_operands=passes_through or stage >= _Stage.KEPT_FACTORS,
        )
        for stage in _Stage
    ]


class _Array:
    """What is known so far of a value's sharding. The values that a loop carries share one."""

    __slots__ = ("elements", "links", "open_dims", "tiling")

    def __init__(self, tiling: Tiling, open_dims: tuple[int, ...], elements: int) -> None:
        self.tiling = tiling
        self.open_dims = open_dims
        self.elements = elements
        self.links: list[_Link] = []


class _Link:
    """The arrays of one operation, or those that a loop or a branch hands on."""

    __slots__ = ("arrays", "first_stage", "is_elementwise", "is_waiting", "rule", "says", "settled_under")

    def __init__(self, kind: str, rule: Rule, arrays: list[_Array], first_stage: _Stage) -> None:
        self.is_elementwise = kind in ELEMENTWISE
        self.says = _says(kind == "broadcast", bool(rule.reduced), rule.passes_through)
        self.rule = rule
        self.arrays = arrays
        self.first_stage = first_stage
        self.is_waiting = False
        self.settled_under: _Say | None = None  # it was applied so, and none of its arrays has changed since


_State: TypeAlias = tuple[Dims, tuple[int, ...], Axes, int]  # an array's axes, open dimensions, manual axes and size


def _offers(splits: Sequence[dict[Factor, Axes]], ignored: frozenset[Factor]) -> dict[Factor, Axes]:
    """For each factor, the longest axes that agree with those of every array."""
    offers: dict[Factor, Axes] = {}
    disputed = set()
    for split in splits:
        for factor, axes in split.items():
            if not axes or factor in ignored:
                continue
            shared = common_prefix(axes, offers.get(factor, axes))
            if shared not in (axes, offers.get(factor)):
                offers[factor] = shared
                disputed.add(factor)
            elif factor not in disputed and size_of(axes) > size_of(offers.get(factor, ())):
                offers[factor] = axes
    return offers


@lru_cache(maxsize=1 << 16)
def _propagated(is_elementwise: bool, rule: Rule, states: tuple[_State, ...], say: _Say) -> tuple[Dims, ...]:
    """The dimensions of a link's arrays once they have taken what the others offer."""
    found = [dims for dims, *_ in states]
    splits = list(map(rule.split_of, rule.arrays, found))
    offers = _offers(splits, rule.reduced if say.ignores_reduced else frozenset())

    def priority(factor: Factor) -> tuple[int, ...]:
        """Where two factors want one axis, that of the larger array gets it."""
        sources = (n for n, split in enumerate(splits) if starts_with(split.get(factor, ()), offers[factor]))
        largest = min((-states[n][-1], n) for n in sources)
        return (-size_of(offers[factor]), *largest) if is_elementwise else largest

    first_result = len(rule.operands)
    takers: list[int] = []
    if say.to_results:
        takers += range(first_result, len(states))
    if say.to_operands:
        takers += range(first_result)
    for number in takers:
        factors, split = rule.arrays[number], splits[number]
        _, open_dims, manual, _ = states[number]
        dims = list(found[number])
        wanting = [factor for factor in offers.keys() & split.keys() if offers[factor] != split[factor]]
        for factor in sorted(wanting, key=priority) if open_dims else ():
            dim = next(dim for dim, parts in enumerate(factors) if factor in parts)
            offer = offers[factor]
            if is_elementwise and number < first_result:
                offer = common_prefix(offer, splits[-1].get(factor, ()))
            others = [axis for other, axes in enumerate(dims) if other != dim for axis in axes]
            others += [axis for other in factors[dim] if other != factor for axis in split[other]]
            offer = unused_prefix(offer, [*others, *manual])
            if dim in open_dims and offer != split[factor] and starts_with(offer, split[factor]):
                split[factor] = offer
                (axes,) = rule.dims_under(factors[dim : dim + 1], split)
                if starts_with(axes, dims[dim]):
                    dims[dim] = axes
        found[number] = tuple(dims)
    return tuple(found)


def constant_like(program: Program, plan: Plan) -> set[Op]:
    """The operations that compute from constants alone. Each user gets its own copy, so they tie no shardings."""
    depths: dict[Op, int] = {}
    for op in program.ops:
        if op.kind in _CONSTANT_LIKE and len(op.results) == 1 and op.results[0] not in plan.annotations:
            depth = 1 + max([depths.get(value.producer, _MAX_CONSTANT_DEPTH) for value in op.operands], default=0)
            if depth <= _MAX_CONSTANT_DEPTH and not op.inst.control_predecessors:
                depths[op] = depth
    return set(depths)


def handovers(op: Op) -> Iterator[tuple[list[Value], list[Value]]]:
    """For each array that a loop or a conditional gives, the values that become it, and the names that it has."""
    for number, result in enumerate(op.results):
        if op.kind == "conditional":
            yield [branch.results[number] for branch in op.regions], [result]
        elif op.kind == "while":
            condition, body = op.regions
            names = [result, condition.parameters[number], body.parameters[number]]
            yield [body.arguments[number], body.results[number]], names


class _Propagation:
    def __init__(self, program: Program, plan: Plan, manual: ManualAxes, constants: set[Op]) -> None:
        self._program = program
        self._plan = plan
        self._manual = manual
        self._constants = constants
        self._arrays: dict[Value, _Array] = {}
        self._links: list[_Link] = []
        self.fixed_by: dict[Value, Op] = {}
        self._uses: dict[Value, list[Op]] = defaultdict(list)

    def _new_array(self, value: Value) -> _Array:
        manual = self._manual.of_op(value.producer)
        elements = value.shape.elements if isinstance(value.shape, ArrayShape) else 0
        annotation = self._plan.annotations.get(value)
        if annotation is None:
            tiling = whole_tiling(value.shape, self._plan.grid, manual)
            return _Array(tiling, tuple(range(len(tiling.dims))), elements)
        tiling = annotation.tiling
        if manual:
            is_on_mesh = tiling.grid == self._plan.grid
            dims = tuple(unused_prefix(axes, manual) if is_on_mesh else () for axes in tiling.dims)
            tiling = Tiling(dims, self._plan.grid, manual)
        return _Array(tiling._replace(manual=manual), annotation.open_dims, elements)

    def _array(self, value: Value) -> _Array:
        array = self._arrays.get(value)
        if array is None:
            array = self._new_array(value)
            if value.producer not in self._constants:
                self._arrays[value] = array
        return array

    def _add(self, kind: str, rule: Rule, arrays: list[_Array], first_stage: _Stage) -> None:
        if any(rule.arrays):
            self._links.append(link := _Link(kind, rule, arrays, first_stage))
            for array in arrays:
                array.links.append(link)

    def _first_stage(self, op: Op, rule: Rule) -> _Stage:
        if not rule.passes_through and op.kind not in ("dynamic-slice", "dynamic-update-slice"):
            return _Stage.KEPT_FACTORS
        shared = (value for value in op.operands if value.producer not in self._constants and rank_of(value.shape))
        return _Stage.PASSING if any(len(self._uses[value]) > 1 for value in shared) else _Stage.SINGLE_USES

    def _fix_operand(self, constraint: Op) -> None:
        """A closed constraint also holds for its operand, unless another constraint on that says otherwise."""
        (operand,), own = constraint.operands, self._array(constraint.results[0])
        producer = operand.producer
        if own.open_dims or operand in self._plan.annotations or producer.regions or producer.kind == "parameter":
            return
        others = (self._array(user.results[0]) for user in self._uses[operand] if user.kind == CONSTRAINT)
        array = self._array(operand)
        if array.tiling.manual == own.tiling.manual and all(one.tiling == own.tiling for one in others):
            array.tiling, array.open_dims = own.tiling, ()
            self.fixed_by.setdefault(operand, constraint)

    def _inherit_grid(self, op: Op) -> None:
        """What is made only from values on one device stays there, and an elementwise result keeps old-style tiles."""
        tilings = [self._array(value).tiling for value in op.operands]
        placed = {one for one in tilings if any(one.dims) or one.grid != self._plan.grid}
        grids = {one.grid for one in placed}
        for value in op.results if len(grids) == 1 and not op.regions else ():
            array, tiling = self._array(value), next(iter(placed))
            if value in self._plan.annotations or array.tiling.manual or tiling.grid == self._plan.grid:
                continue
            if tiling.grid.size == 1:
                array.tiling, array.open_dims = whole_tiling(value.shape, tiling.grid), ()
            elif len(placed) == 1 and op.kind in ELEMENTWISE and len(tiling.dims) == len(array.tiling.dims):
                array.tiling, array.open_dims = tiling, ()

    def _link_to_first_call(self, op: Op) -> None:
        """A call that is not inlined is taken to be sharded as the one that is."""
        first = self._program.first_calls[self._program.index.module.callees(op.inst)[0]]
        for pair in zip(values_in([first.trees[first.computation.root]]), op.results):
            arrays = list(map(self._array, pair))
            self._add(op.kind, identity_rule(rank_of(pair[0].shape), 1, 1), arrays, _Stage.PASSING)

    def _link(self, op: Op) -> None:
        if op.regions:
            for given, (result, *_) in handovers(op):
                arrays = [self._array(value) for value in (*given, result)]
                self._add(op.kind, identity_rule(rank_of(result.shape), len(given), 1), arrays, _Stage.SINGLE_USES)
        elif op.kind == REPEAT and op.inst.opcode == "call":
            self._link_to_first_call(op)
        elif op.kind in (ENTER_MANUAL, LEAVE_MANUAL):
            if crossing := crossing_of(self._plan, op):
                before, after = self._array(op.operands[0]), self._array(op.results[0])
                own = _Array(crossing.outer, (), max(before.elements, after.elements) + 1)
                self._add(op.kind, crossing.rule, [before, own, after], _Stage.SINGLE_USES)
        elif rule := rule_of(self._program.index, op):
            if op.kind == CONSTRAINT and role_of(op.inst) is Role.SHARDING_CONSTRAINT:
                self._fix_operand(op)
            arrays = [self._array(value) for value in (*op.operands, *op.results)]
            self._add(op.kind, rule, arrays, self._first_stage(op, rule))

    def _changed_by(self, link: _Link, say: _Say) -> Iterator[_Array]:
        """Applies the link. Shardings pass only between arrays of one grid, and to those that have no sharding yet."""
        grids = [array.tiling.grid for array in link.arrays if any(array.tiling.dims)]
        if not grids:
            return
        states: list[_State] = []
        for array in link.arrays:
            dims, own_grid, manual, _, _ = array.tiling
            if own_grid == grids[0] or (own_grid == self._plan.grid and not any(dims) and not manual):
                states.append((dims, array.open_dims, manual, array.elements))
            else:
                states.append((((),) * len(dims), (), (), 0))
        found = _propagated(link.is_elementwise, link.rule, tuple(states), say)
        for array, (before, _, manual, _), dims in zip(link.arrays, states, found):
            if dims != before and array.tiling.dims == before:  # an array may be several of the operands
                array.tiling = Tiling(dims, grids[0], manual)
                yield array

    def _settle(self, stage: _Stage) -> None:
        """Links go in the program's order, so a loop's body has its say before what enters the loop does."""
        waiting = deque([link for link in self._links if link.first_stage <= stage])
        for link in waiting:
            link.is_waiting = True
        while waiting:
            link = waiting.popleft()
            link.is_waiting = False
            say = link.says[stage]
            if link.settled_under == say:
                continue
            link.settled_under = say
            for array in self._changed_by(link, say):
                for other in array.links:
                    other.settled_under = None
                    if not other.is_waiting and other.first_stage <= stage:
                        other.is_waiting = True
                        waiting.appendleft(other)

    def tilings(self) -> dict[Value, Tiling]:
        ops = [op for op in self._program.ops if op not in self._constants]
        for op in ops:
            for value in () if op.regions else op.operands:
                self._uses[value].append(op)
            for given, (result, *parameters) in handovers(op) if op.regions else ():
                for value in given:
                    self._uses[value].append(op)
                self._arrays.update(dict.fromkeys(parameters, self._array(result)))
        if any(annotation.tiling.grid != self._plan.grid for annotation in self._plan.annotations.values()):
            for op in ops:
                self._inherit_grid(op)
        for op in ops:
            self._link(op)
        for stage in _Stage:
            self._settle(stage)
        return {value: self._array(value).tiling for op in ops for value in op.results}


class Propagated(NamedTuple):
    tilings: dict[Value, Tiling]  # of every value but the constants; one that no sharding reaches is replicated
    fixed_by: dict[Value, Op]  # the values that have the sharding of a constraint on them, each with that constraint


def propagated(program: Program, plan: Plan, manual: ManualAxes, constants: set[Op]) -> Propagated:
    propagation = _Propagation(program, plan, manual, constants)
    return Propagated(propagation.tilings(), propagation.fixed_by)
