"""The tilings under which one operation runs, given how its operands are sharded and how its results are to be."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from inspector.index.module_index import ModuleIndex
from inspector.ir.custom_calls import TOUCHES_NO_DATA, role_of
from inspector.ir.opcodes import COLLECTIVE_KIND, ELEMENTWISE
from inspector.ir.shape import ArrayShape
from inspector.ir.tiling import Tiling, union, unused_prefix
from inspector.ir.traits import awaits_done
from inspector.program.ops import ENTER_MANUAL, LEAVE_MANUAL, REPEAT, Op, Program
from inspector.sharding.grids import whole_tiling
from inspector.sharding.halos import Halo, halo_of
from inspector.sharding.manual import crossing_of
from inspector.sharding.plan import Plan
from inspector.sharding.row_indexing import with_shared_rows
from inspector.sharding.rules import Rule, partitions_itself, rule_of
from inspector.sharding.side_effects import with_side_effects
from inspector.sharding.splits import Held, combining_opcode, work_split


class Arrangement(NamedTuple):
    operands: Sequence[Tiling]
    results: Sequence[Tiling]
    halos: Sequence[Halo | None] = ()  # for each operand, if any has one
    fallback: str = ""  # why it cannot work on its operands as they are sharded


def runs_once(index: ModuleIndex, op: Op) -> bool:
    """Whether it has a side effect, so that of the devices that hold the same data only the first may run it."""
    if not op.is_written or op.inst not in with_side_effects(index):
        return False
    return op.kind not in COLLECTIVE_KIND or rule_of(index, op) is None


def _why_gathered(op: Op, rule: Rule, arrays: Sequence[Held], can_combine: bool) -> str:
    for factors, (shape, tiling) in zip(rule.operands, arrays):
        for dim, (parts, axes, size) in enumerate(zip(factors, tiling.dims, shape.dims)):
            if not axes or size == 1:
                continue
            if rule.reduced.intersection(parts) and not can_combine:
                return "its reducer is not one whose partial results can be combined"
            if op.kind not in ("sort", "concatenate") and rule.kept_whole.issuperset(parts):
                return f"there is no rule for sharding dimension {dim} of this {op.kind}"
    return ""


def _is_rotation(op: Op) -> bool:
    """Whether it joins two slices of one array, as `roll` does. XLA exchanges edges for no other concatenation."""
    if op.kind != "concatenate" or len(op.operands) != 2:
        return False
    first, second = (value.producer for value in op.operands)
    return first.kind == second.kind == "slice" and first.operands == second.operands


@lru_cache(maxsize=1 << 10)
def _without_halos(rule: Rule) -> Rule:
    return replace(rule, shifted=frozenset(), kept_whole=rule.shifted)


class Arranger:
    def __init__(self, program: Program, plan: Plan) -> None:
        self._program = program
        self._index = program.index
        self._plan = plan
        self._known: dict[Hashable, Arrangement] = {}

    def arranged(self, op: Op, held: Sequence[Tiling], wanted: Sequence[Tiling]) -> Arrangement:
        """`held` are the tilings of its operands, and `wanted` those that its results are to have."""
        if op.kind in (ENTER_MANUAL, LEAVE_MANUAL):
            return self._at_boundary(op, held[0], wanted[0])
        is_marker = not op.results and role_of(op.inst) in TOUCHES_NO_DATA
        if op.kind in ("parameter", REPEAT) or partitions_itself(op) or is_marker:
            return Arrangement(held, wanted)
        if runs_once(self._index, op) and op.kind != "rng":
            return self.whole(op, held, wanted, "it has a side effect, and runs on one device")
        rule = rule_of(self._index, op)
        if rule is None:
            return self.whole(op, held, wanted, f"there is no rule for this {op.kind}")
        if op.kind == "concatenate" and not _is_rotation(op):
            rule = _without_halos(rule)
        if op.kind in ("gather", "scatter"):
            rule = with_shared_rows(op, rule)
        can_combine = bool(rule.reduced) and combining_opcode(self._index.module, op) is not None
        is_rotated = op.kind == "slice" and any(map(_is_rotation, self._program.users(op.results[0])))
        key = (rule, can_combine, is_rotated, *held, *wanted)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = self._by_rule(op, rule, [*held, *wanted], can_combine, is_rotated)
        return known

    def whole(self, op: Op, held: Sequence[Tiling], wanted: Sequence[Tiling], reason: str = "") -> Arrangement:
        """Each device that runs the operation has all of every operand, and computes all of every result."""
        handles = [tiling for value, tiling in zip(op.operands, held) if awaits_done(value.producer.inst)]
        grids = {tiling.grid for tiling in handles or wanted}
        grid = grids.pop() if len(grids) == 1 else self._plan.grid
        if grid.size > 1:
            grid = self._plan.grid
        is_sharded = any(any(tiling.dims) for tiling in (*held, *(() if op.kind == "constant" else wanted)))
        return Arrangement(
            [whole_tiling(value.shape, grid, tiling.manual) for value, tiling in zip(op.operands, held)],
            [whole_tiling(value.shape, grid, tiling.manual) for value, tiling in zip(op.results, wanted)],
            fallback=reason if is_sharded else "",
        )

    def _at_boundary(self, op: Op, held: Tiling, wanted: Tiling) -> Arrangement:
        """The whole array is tiled so that each device's tile of it is that device's tile of the inner one."""
        crossing = crossing_of(self._plan, op)
        if crossing is None:
            return Arrangement([held], [wanted])
        rule, outer, slices = crossing
        inner = wanted if op.kind == ENTER_MANUAL else held
        sliced = union(*slices.values())
        free = tuple(unused_prefix(axes, sliced) if inner.grid == outer.grid else () for axes in inner.dims)
        split = slices | rule.split_of(tuple((dim,) for dim in range(len(free))), free)
        grids = [outer.grid if slices else self._plan.grid, self._plan.grid]
        if op.kind == LEAVE_MANUAL:
            grids.reverse()
        return Arrangement(
            [Tiling(rule.dims_under(rule.operands[0], split), grids[0], held.manual)],
            [Tiling(rule.dims_under(rule.results[0], split), grids[1], wanted.manual)],
        )

    def _by_rule(self, op: Op, rule: Rule, given: list[Tiling], can_combine: bool, is_rotated: bool) -> Arrangement:
        shapes = [value.shape for value in (*op.operands, *op.results) if isinstance(value.shape, ArrayShape)]
        count = len(op.operands)
        result = given[count]
        grid = result.grid
        if grid == self._plan.grid and not any(result.dims) and not result.manual:
            grid = next((one.grid for one in given if any(one.dims) and one.grid.size == grid.size), grid)
        arrays = tuple(
            Held(shape, tiling if tiling.grid == grid else whole_tiling(shape, grid, tiling.manual))
            for shape, tiling in zip(shapes, given)
        )
        split = work_split(op.kind, rule, arrays, can_combine)
        tilings = [Tiling(rule.dims_under(one, split), grid, held.manual) for one, held in zip(rule.arrays, given)]
        if result.tile and op.kind in ELEMENTWISE:
            tilings = [result if tiling.dims == result.dims else tiling for tiling in tilings]
        partial = union(*(split.get(factor, ()) for factor in rule.reduced))
        is_exact = is_rotated or op.kind != "slice"
        numbers = range(count if rule.shifted else 0)
        halos = [halo_of(op.inst, rule, shapes, tilings, number, is_exact) for number in numbers]
        return Arrangement(
            operands=tilings[:count],
            results=[tiling._replace(partial=partial) for tiling in tilings[count:]],
            halos=halos,
            fallback=_why_gathered(op, rule, [Held(*pair) for pair in zip(shapes, given)], can_combine),
        )
