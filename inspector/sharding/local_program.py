"""The program of one device: every value at the size of its tile, and the collectives that this takes as operations."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from inspector.base.gc_policy import collector_paused
from inspector.index.devices.annotations import awaits_partitioning, device_count
from inspector.index.devices.participants import ring_bytes
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trampoline import Walk, finish
from inspector.ir.control_flow import CallKind
from inspector.ir.module import Instruction
from inspector.ir.opcodes import ELEMENTWISE
from inspector.ir.shape import ArrayShape, Shape
from inspector.ir.sharding import Sharding
from inspector.ir.tiling import Tiling, size_of
from inspector.ir.traits import awaits_done
from inspector.program.inline import fully_inlined, inlined
from inspector.program.ops import CONSTRAINT, HALO, REDUCE_COPIES, TAKE_TILE, Call, Exchange, Op, Program, Region, Value
from inspector.sharding.accumulation import accumulations, keep_partial
from inspector.sharding.arrangement import Arrangement, Arranger, runs_once
from inspector.sharding.grids import sharding_from, whole_tiling
from inspector.sharding.halos import Halo
from inspector.sharding.manual import ManualAxes, is_among_one, uniform_reductions
from inspector.sharding.plan import Plan, plan_of
from inspector.sharding.propagation import constant_like, propagated
from inspector.sharding.reshard import Step, local_bytes, reduction_steps, reshard_steps
from inspector.sharding.side_effects import pipelined
from inspector.sharding.splits import combining_opcode

_SUMMING = ("dot", "convolution", "reduce", "scatter", "gather", "add")


@dataclass(eq=False)
class Partitioning:
    """A program, and what each device runs of it under a plan."""

    whole: Program
    plan: Plan
    local: Program
    manual: ManualAxes  # of the whole program's operations
    tilings: Mapping[Value, Tiling]  # of the whole program's values; a constant has that of its first user
    fallbacks: Mapping[Op, str]  # the local operations that cannot work on sharded operands, and why
    unsplit: set[Op]  # the local loops, branches and asynchronous calls that run on whole arrays, as they are written

    def tiling_of(self, value: Value) -> Tiling:
        """The tiling of one of the whole program's values."""
        return self.tilings.get(value) or whole_tiling(value.shape, self.plan.grid, self.manual.of_op(value.producer))


def tiling(value: Value) -> Tiling:
    """The tiling of a local program's value."""
    assert value.tiling
    return value.tiling


def source_of(value: Value) -> Value:
    """The value as it was computed, before the collectives and slices that partitioning added."""
    while value.producer.exchange or value.producer.kind == TAKE_TILE:
        value = value.producer.operands[value.producer.results.index(value)]
    return value


def is_halo(op: Op) -> bool:
    """Whether it brings an operand's edges, or the whole of a tile that has shifted, for one operation."""
    return (
        op.kind in (HALO, "collective-permute") and bool(op.exchange) and op.operands[0].tiling == op.results[0].tiling
    )


def _widens(op: Op) -> bool:
    if op.kind != "convert":
        return False
    before, after = op.operands[0].shape, op.results[0].shape
    return isinstance(before, ArrayShape) and isinstance(after, ArrayShape) and before.bytes < after.bytes


def _shrinks(op: Op, operand: Value) -> bool:
    """Whether it is a dot whose result is smaller than that operand."""
    shape, result = operand.shape, op.results[0].shape
    if op.kind != "dot" or not isinstance(shape, ArrayShape) or not isinstance(result, ArrayShape):
        return False
    return shape.elements > result.elements


def _untransposed(op: Op) -> Op:
    """Returns the dot that it transposes, which XLA makes one operation with it, or else the operation itself."""
    return op.operands[0].producer if op.kind == "transpose" and op.operands[0].producer.kind == "dot" else op


def _read_from_outside(region: Region) -> Iterable[Value]:
    read = [*(value for op in region.ops for value in op.operands), *region.results]
    return (value for value in read if value.producer.region is not region)


class _Localizer:
    def __init__(self, program: Program, plan: Plan) -> None:
        self._whole = program
        self._index = program.index
        self._plan = plan
        self._arranger = Arranger(program, plan)
        self._manual = ManualAxes(program, plan)
        self._constants = constant_like(program, plan)
        self._tilings, self._fixed_by = propagated(program, plan, self._manual, self._constants)
        self._uniform = uniform_reductions(program, plan, self._manual)
        self._returned = {value for op in program.ops for region in op.regions for value in region.results}
        self._returned.update(program.entry.results)
        self._regions: dict[Region, Region] = {}  # the local one of each
        self._unsplit: dict[Region, Tiling] = {}  # each with the tiling of a scalar in it
        self._made: dict[Value, Value] = {}  # the local one of each; it may still be partial
        self._on_demand: set[Op] = set()  # computed only when a user asks, under the tiling that it asks for
        self._fetched: dict[Region, dict[Hashable, Value]] = {}
        self._first_asked: dict[Value, Tiling] = {}
        self._counts: dict[tuple[Call, Instruction, str], int] = {}
        self._local_shapes: dict[tuple[object, Tiling], Shape] = {}  # by the identity of the whole shape
        self._fallbacks: dict[Op, str] = {}
        self._summed_as: dict[Value, ArrayShape] = {}  # the terms of a loop's sum, in whose type XLA all-reduces it

    def partitioning(self) -> Partitioning:
        whole = self._whole
        entry = finish(self._region(whole.entry, None, list(map(self._held, whole.entry.results))))
        return Partitioning(
            whole=whole,
            plan=self._plan,
            local=Program(self._index, entry, whole.calls, whole.first_calls),
            manual=self._manual,
            tilings=self._first_asked | self._tilings,
            fallbacks=self._fallbacks,
            unsplit={owner for region in self._unsplit if (owner := self._regions[region].owner)},
        )

    def _held(self, value: Value) -> Tiling:
        """The tiling that a value of the whole program has when no user asks for another."""
        scalar = self._unsplit.get(value.producer.region)
        if not scalar and (found := self._tilings.get(value)):
            return found
        return whole_tiling(value.shape, scalar.grid if scalar else self._plan.grid, self._manual.of_op(value.producer))

    def _new_op(self, origin: Op, kind: str, operands: Iterable[Value], exchange: Exchange | None = None) -> Op:
        """An operation for `origin`, which is not yet in its region. The first to do its own work has its id."""
        suffix = origin.suffix
        if exchange or kind != origin.kind:
            suffix += f"#{kind.strip('<>').replace(' ', '-')}"
        key = origin.call, origin.inst, suffix
        count = self._counts[key] = self._counts.get(key, 0) + 1
        if count > 1:
            suffix += f"#{count}"
        region = self._regions[origin.region]
        return Op(origin.inst, kind, origin.call, region, tuple(operands), exchange=exchange, suffix=suffix)

    def _local_shape(self, shape: Shape, tiling: Tiling) -> Shape:
        local = self._local_shapes.get((shape.identity, tiling))
        if local is None:
            local = self._local_shapes[shape.identity, tiling] = tiling.local_shape(shape)
        return local

    def _added(self, op: Op, likes: Iterable[Value], tilings: Iterable[Tiling]) -> tuple[Value, ...]:
        op.results = tuple(
            [
                Value(like.shape, self._local_shape(like.shape, one), op, like.index, one)
                for like, one in zip(likes, tilings)
            ]
        )
        op.region.ops.append(op)
        return op.results

    def _stepped(self, value: Value, steps: Iterable[Step], user: Op) -> Value:
        for kind, after, exchange in steps:
            (value,) = self._added(self._new_op(user, kind, [value], exchange), [value], [after])
        return value

    def _resharded(self, value: Value, wanted: Tiling, user: Op, is_summed: bool = False) -> Value:
        """A local value under another tiling. It keeps its own manual axes.

        It `is_summed` by a dot that gives less, in parts, as for a weight's gradient. XLA then reshards it anew.
        """
        held = tiling(value)
        if held == wanted or not isinstance(value.shape, ArrayShape):
            return value
        if held.partial:
            steps = reduction_steps(
                value.shape, held, wanted, may_scatter_in_part=user.kind in ("dot", "convolution", "add")
            )
            return self._resharded(self._stepped(value, steps, user), wanted, user)
        wanted = wanted._replace(manual=held.manual)
        fetched = self._fetched[user.region]
        key = value, wanted, is_summed
        if key not in fetched:
            steps = reshard_steps(value.shape, held, wanted) if held != wanted else ()
            fetched[key] = self._stepped(value, steps, user)
        return fetched[key]

    def _is_computed_anew(self, value: Value, wanted: Tiling, user: Op) -> bool:
        """Whether to reshard the operands of its producer instead. So XLA gathers before it widens or broadcasts."""
        op = value.producer
        if op in self._constants:
            return True
        grows = size_of(tuple(wanted.axes)) <= size_of(tuple(self._held(value).axes))
        return op.region is user.region and (op.kind == "broadcast" or grows)

    def _fetch(self, value: Value, wanted: Tiling, user: Op, is_summed: bool = False) -> Value:
        """The local value of one of the whole program's, under the tiling that `user` needs."""
        op = value.producer
        if op in self._on_demand:
            own = self._held(value)
            if self._is_computed_anew(value, wanted, user):
                own = wanted._replace(manual=own.manual)
            fetched = self._fetched[op.region]
            if (value, own) not in fetched:
                self._first_asked.setdefault(value, own)
                (fetched[value, own],) = (self._resharded(local, own, op) for local in self._computed(op, [own]))
            return self._resharded(fetched[value, own], wanted, user)
        if tiling(self._made[value]).partial:
            self._made[value] = self._resharded(self._made[value], self._held(value), op)
        return self._resharded(self._made[value], wanted, user, is_summed)

    def _with_halo(self, value: Value, halo: Halo | None, user: Op) -> Value:
        if halo is None or not isinstance(value.shape, ArrayShape):
            return value
        (extended,) = self._added(self._new_op(user, halo.kind, [value], halo.exchange), [value], [tiling(value)])
        extended.local_shape = replace(value.shape, dims=halo.local_dims)
        return extended

    def _arranged(self, op: Op, wanted: Sequence[Tiling]) -> Arrangement:
        held = list(map(self._held, op.operands))
        if op.region in self._unsplit:
            return self._arranger.whole(op, held, wanted)
        return self._arranger.arranged(op, held, wanted)

    def _to_blame(self, op: Op) -> Op:
        """The constraint that has given the operation's result its sharding, or else the operation."""
        constraint = self._fixed_by.get(op.results[0]) if op.results else None
        return constraint if constraint and constraint.region is op.region else op

    def _computed(self, op: Op, wanted: Sequence[Tiling]) -> tuple[Value, ...]:
        """The operation's local results, under the tilings that it runs with."""
        arrangement = self._arranged(op, wanted)
        user = self._to_blame(op) if op.kind in ELEMENTWISE or op.kind in ("reshape", "transpose") else op
        is_partial = bool(arrangement.results and arrangement.results[0].partial)
        operands = [
            self._fetch(value, one, user, is_partial and _shrinks(op, value))
            for value, one in zip(op.operands, arrangement.operands)
        ]
        if any(arrangement.halos):
            operands = [self._with_halo(value, halo, op) for value, halo in zip(operands, arrangement.halos)]
        local = self._new_op(op, REDUCE_COPIES if op in self._uniform else op.kind, operands)
        if arrangement.fallback:
            self._fallbacks[local] = arrangement.fallback
        return self._shared_out(op, self._added(local, op.results, arrangement.results))

    def _shared_out(self, op: Op, results: tuple[Value, ...]) -> tuple[Value, ...]:
        """The results on every device that is to hold them, where only the first of those has run the operation."""
        if op.region in self._unsplit or not runs_once(self._index, op):
            return results
        shared = []
        for value in results:
            held = tiling(value)
            if isinstance(value.shape, ArrayShape) and held.replicated and not awaits_done(op.inst):
                exchange = Exchange(held.replicated, local_bytes(value.shape, held))
                value = self._stepped(value, [Step("collective-broadcast", held, exchange)], op)
            shared.append(value)
        return tuple(shared)

    def _is_added_to_a_sum(self, op: Op, value: Value) -> bool:
        """Whether its partial results can wait for those of another sum, to share one collective with them."""
        users = self._whole.users(value)
        if len(users) != 1 or value in self._returned or combining_opcode(self._index.module, op) != "add":
            return False
        (user,) = users
        if user.kind == "transpose" and op.kind == "dot":  # as JAX writes a weight's gradient
            return user.region is op.region and self._is_added_to_a_sum(user, user.results[0])
        kinds = {_untransposed(operand.producer).kind for operand in user.operands}
        # XLA would scatter into the other sum, which therefore has to be finished first.
        are_sums = kinds.issubset(_SUMMING) and not ("scatter" in kinds and kinds - {"scatter", "add"})
        return user.kind == "add" and user.region is op.region and are_sums and len(set(user.operands)) == 2

    def _added_partially(self, op: Op) -> tuple[Value, ...] | None:
        """The sum of two partial results that are tiled alike, which is partial itself. None for any other operands."""
        terms = [self._made[value] for value in op.operands if value in self._made]
        if len(terms) != 2 or terms[0].tiling != terms[1].tiling or not tiling(terms[0]).partial:
            return None
        return self._added(self._new_op(op, op.kind, terms), op.results, [tiling(terms[0])])

    def _transposed_partially(self, op: Op) -> tuple[Value, ...] | None:
        """Returns the transpose of a partial result, which is partial itself, or None for any other operand."""
        term = self._made.get(op.operands[0])
        if term is None or not tiling(term).partial:
            return None
        dims = tuple(tiling(term).dims[dim] for dim in op.inst.attributes.dimensions)
        return self._added(self._new_op(op, op.kind, [term]), op.results, [tiling(term)._replace(dims=dims, tile=None)])

    def _reduced_together(self, op: Op, results: tuple[Value, ...]) -> tuple[Value, ...]:
        """One reducer takes all the results, as an argmax's does, and so one collective finishes them."""
        held = tiling(results[0])
        size = sum(value.local_shape.bytes for value in results if isinstance(value.local_shape, ArrayShape))
        exchange = Exchange(held.partial, ring_bytes("all-reduce", size, size_of(held.partial)))
        return self._added(
            self._new_op(op, "all-reduce", results, exchange), results, [held._replace(partial=())] * len(results)
        )

    def _lower(self, op: Op) -> None:
        wanted = list(map(self._held, op.results))
        if op.kind == CONSTRAINT or (op.is_written and is_among_one(self._index.module, op.inst)):
            self._made.update(zip(op.results, (self._fetch(*pair, op) for pair in zip(op.operands, wanted))))
            return
        partially = {"add": self._added_partially, "transpose": self._transposed_partially}.get(op.kind)
        results = (partially and partially(op)) or self._computed(op, wanted)
        if len(results) > 1 and tiling(results[0]).partial:
            results = self._reduced_together(op, results)
        for value, local, one in zip(op.results, results, wanted):
            stays = awaits_done(op.inst) or (tiling(local).partial and self._is_added_to_a_sum(op, value))
            user = op if tiling(local).partial else self._to_blame(op)
            self._made[value] = local if stays else self._resharded(local, one, user)

    def _is_on_demand(self, op: Op) -> bool:
        if op in self._constants:
            return op.kind != "constant"
        if op.kind != "broadcast" and not _widens(op):
            return False
        source = op.operands[0].producer  # a chain of them would be followed by recursion
        return bool(self._whole.users(op.results[0])) and (source not in self._on_demand or source in self._constants)

    def _stays_whole(self, op: Op) -> bool:
        if op.kind not in ("while", "conditional") or op.region in self._unsplit or op.inst in pipelined(self._index):
            return True
        annotations = [self._plan.annotations.get(value) for value in op.results]
        grids = {annotation.tiling.grid if annotation else self._plan.grid for annotation in annotations}
        return len(grids) == 1 and grids.pop().size < self._plan.grid.size

    def _region(self, region: Region, owner: Op | None, wanted: Sequence[Tiling]) -> Walk[Region]:
        """`wanted` are the tilings of its results, which its root asks for."""
        local = self._regions[region] = Region(region.kind, owner, region.call)
        self._fetched.setdefault(region, {})
        for op in region.ops:
            if op.regions:
                yield self._lower_with_regions(op)
            elif self._is_on_demand(op):
                self._on_demand.add(op)
            elif op.kind != "reshape" or op.results[0] in self._returned or self._whole.users(op.results[0]):
                self._lower(op)  # JAX leaves an unused reshape beside each output, which XLA removes
        root = Op(region.call.computation.root, "tuple", region.call, region, region.results)
        local.parameters = tuple(self._made[value] for value in region.parameters)
        local.results = tuple(self._fetch(value, one, root) for value, one in zip(region.results, wanted))
        return local

    def _lower_unsplit(self, op: Op, wanted: Sequence[Tiling]) -> Walk[tuple[Value, ...]]:
        arrangement = self._arranger.whole(
            op, list(map(self._held, op.operands)), wanted, f"this {op.kind} is not split"
        )
        operands = {value: self._fetch(value, one, op) for value, one in zip(op.operands, arrangement.operands)}
        local = self._new_op(op, op.kind, [operands[value] for value in op.operands])
        grid = next((one.grid for one in (*arrangement.results, *arrangement.operands)), self._plan.grid)
        for region in op.regions:
            self._unsplit[region] = Tiling((), grid)
            self._fetched[region] = self._fetched[op.region]
            inner = yield self._region(region, local, [whole_tiling(value.shape, grid) for value in region.results])
            inner.arguments = tuple(operands[value] for value in region.arguments)
            local.regions += (inner,)
        if arrangement.fallback:
            self._fallbacks[local] = arrangement.fallback
        return self._shared_out(op, self._added(local, op.results, arrangement.results))

    def _lower_split(self, op: Op, wanted: Sequence[Tiling]) -> Walk[tuple[Value, ...]]:
        """Every device runs the loop or the branch on its own tiles, and so each needs the predicate."""
        replicated = [Tiling((), self._plan.grid)]
        if op.kind == "while":
            given = [self._fetch(value, one, op) for value, one in zip(op.regions[0].arguments, wanted)]
        else:
            given = [self._fetch(op.operands[0], replicated[0], op)]
        local = self._new_op(op, op.kind, given)
        for region in op.regions:
            inner = yield self._region(region, local, replicated if region.kind is CallKind.LOOP_CONDITION else wanted)
            local.regions += (inner,)
        if op.kind == "while":
            for accumulation in list(accumulations(self._index.module, local)):
                keep_partial(local, accumulation)
                number = accumulation.number
                partial = tiling(local.regions[1].results[number])
                if isinstance(term := accumulation.all_reduce.operands[0].shape, ArrayShape):
                    self._summed_as[op.results[number]] = term
                given[number] = self._stepped(given[number], [Step(TAKE_TILE, partial)], op)
            local.operands = local.regions[0].arguments = local.regions[1].arguments = tuple(given)
            wanted = [one._replace(partial=tiling(value).partial) for one, value in zip(wanted, given)]
        local.operands += tuple(dict.fromkeys(value for one in local.regions for value in _read_from_outside(one)))
        return self._added(local, op.results, wanted)

    def _lower_with_regions(self, op: Op) -> Walk[None]:
        wanted = list(map(self._held, op.results))
        results = yield self._lower_unsplit(op, wanted) if self._stays_whole(op) else self._lower_split(op, wanted)
        for value, local, one in zip(op.results, results, wanted):
            if (summed := self._summed_as.get(value)) and isinstance(value.shape, ArrayShape):
                local = self._stepped(
                    local, reduction_steps(summed.with_dims(value.shape.dims), tiling(local), one, False), op
                )
            self._made[value] = self._resharded(local, one, op)


def partition(program: Program, plan: Plan) -> Partitioning:
    """What each device runs of the program under the plan."""
    with collector_paused():
        return _Localizer(program, plan).partitioning()


@cached
def partitioning_of(index: ModuleIndex) -> Partitioning:
    """A module without errors, partitioned as its own annotations say."""
    program = inlined(index) if inlined(index).first_calls else fully_inlined(index)
    return partition(program, plan_of(program, device_count(index.module)))


@cached
def program_of(index: ModuleIndex) -> Program:
    """What one device runs of a module without errors. One that awaits partitioning is partitioned as XLA would."""
    return partitioning_of(index).local if awaits_partitioning(index.module) else inlined(index)


def inferred_sharding(index: ModuleIndex, inst: Instruction) -> Sharding | None:
    """The sharding of the array that an instruction gives, in the first call of its computation. None for a tuple."""
    partitioning = partitioning_of(index)
    value = partitioning.whole.array_of(inst)
    return sharding_from(partitioning.tiling_of(value), partitioning.plan.grid.size) if value else None
