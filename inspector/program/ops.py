"""A program, its operations and their values. Only the code that builds a program changes any of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from inspector.index.execution_counts import Runs
from inspector.index.module_index import ModuleIndex
from inspector.ir.attributes import NO_ATTRIBUTES
from inspector.ir.control_flow import CallKind
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.shape import ArrayShape, Shape, ShapeIndex, TupleShape, leaves
from inspector.ir.tiling import Axes, Tiling
from inspector.ir.traits import awaits_done
from inspector.program.op_name import Phase, Scope
from inspector.program.scopes import Context, Place, Scopes

# The kinds of operation that are no opcode. The first three handle one array each.
CONSTRAINT = "<constraint>"  # gives its operand the sharding that its instruction has
ENTER_MANUAL = "<enter manual>"  # each device of a manual region takes its slice of the operand; nothing moves
LEAVE_MANUAL = "<leave manual>"  # the devices' arrays become the slices of one array; nothing moves
REPEAT = "<repeat>"  # a call or a loop of computations that an earlier operation has opened; see `Program.first_calls`
TAKE_TILE = "<take tile>"  # each device keeps a smaller tile; to start a sum, all but the first keep zeros
HALO = "<halo>"  # a collective that brings each device the edges of its neighbours' tiles
REDUCE_COPIES = "<reduce copies>"  # a manual all-reduce of what every device has alike; as in XLA, nothing moves


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """An array, a token, or the handle of an asynchronous operation, which is the only kind with a tuple shape."""

    shape: Shape  # as the module writes it, and so of the whole array before partitioning
    local_shape: Shape  # what one device holds
    producer: "Op"
    index: ShapeIndex = ()  # within the result of the producer's instruction
    tiling: Tiling | None = None  # only a program that we have partitioned has one

    def __repr__(self) -> str:
        return f"<Value {self.producer.id}{list(self.index) or ''}>"

    @property
    def dims(self) -> tuple[int, ...]:
        """Those of the whole array. A token or a handle has none."""
        return self.shape.dims if isinstance(self.shape, ArrayShape) else ()

    @property
    def local_elements(self) -> int:
        """Those that one device holds. A token or a handle has none."""
        return self.local_shape.elements if isinstance(self.local_shape, ArrayShape) else 0


Tree: TypeAlias = Value | tuple["Tree", ...]  # the values of an instruction, nested as its shape is


def values_in(trees: Iterable[Tree]) -> tuple[Value, ...]:
    found: list[Value] = []
    for tree in trees:
        if isinstance(tree, Value):
            found.append(tree)
        else:
            found += values_in(tree)
    return tuple(found)


class Exchange(NamedTuple):
    """What a collective that partitioning adds sends. Its kind is that of its operation."""

    axes: Axes | None  # over the grid of its operand; None if it moves an array to another grid
    bytes_sent: int  # by the busiest device, in one execution
    total_bytes: int | None = None  # by all devices, where that does not follow from the tilings


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """One inlined copy of a computation."""

    computation: Computation
    caller: Instruction | None  # None for the entry
    parent: "Call | None"
    context: Context
    scopes: Scopes
    runs: Runs
    arguments: tuple[Value, ...] = ()
    trees: dict[Instruction, "Tree"] = field(default_factory=dict)  # of the inlined program

    is_resized: bool = False  # its values no longer have the shapes of its instructions

    @property
    def path(self) -> list[str]:
        """The names of the instructions that lead here. Where one runs several computations, each is named too."""
        names: list[str] = []
        call = self
        while call.caller and call.parent:
            is_one_of_several = len(call.caller.attributes.callees) > 1
            names.append(f"{call.caller.name}:{call.computation.name}" if is_one_of_several else call.caller.name)
            call = call.parent
        return names[::-1]


@dataclass(slots=True, eq=False, repr=False)
class Region:
    """The operations of the entry, a loop's condition or body, a branch, or what an asynchronous call or a fusion runs.

    They read values from outside directly. So a loop's parameters and results are only those arrays of its state that
    a trip may change, and a branch has no parameters.
    """

    kind: CallKind | None  # None for the entry
    owner: "Op | None"
    call: Call
    ops: list["Op"] = field(default_factory=list)  # in the order that they run
    parameters: tuple[Value, ...] = ()  # results of `parameter` operations
    arguments: tuple[Value, ...] = ()  # what the owner gives each parameter at first
    results: tuple[Value, ...] = ()  # of a loop's body or a branch, one for each result of the owner


@dataclass(slots=True, eq=False, repr=False)
class Op:
    inst: Instruction  # that it comes from or, if partitioning added it, that needs it
    kind: str  # the instruction's opcode, the opcode of an added collective, or one of the kinds above
    call: Call
    region: Region
    operands: tuple[Value, ...]  # with tuples split
    results: tuple[Value, ...] = ()
    regions: tuple[Region, ...] = ()  # a loop's condition and body, a conditional's branches, or an asynchronous body
    exchange: Exchange | None = None  # of a collective that partitioning added
    suffix: str = ""  # tells apart the operations that one instruction gives rise to

    def __repr__(self) -> str:
        return f"<Op {self.id} = {self.kind}>"

    @property
    def id(self) -> str:
        """The call path and the instruction's name, which are the same whenever the module is read."""
        return "/".join([*self.call.path, self.inst.name + self.suffix])

    @property
    def site(self) -> Site:
        return Site(self.call.computation, self.inst)

    @property
    def runs(self) -> Runs:
        return self.call.runs

    @property
    def place(self) -> Place:
        return self.call.scopes.place_in(self.call.context, self.inst)

    @property
    def scope(self) -> Scope:
        return self.place.scope

    @property
    def phase(self) -> Phase | None:
        return self.place.phase

    @property
    def is_written(self) -> bool:
        """Whether it does its instruction's own work. One that partitioning added, for one, does not."""
        return self.kind == self.inst.opcode and self.exchange is None

    @property
    def local_inst(self) -> Instruction:
        """The instruction with the shapes that one device sees, for what is worked out from shapes. It has no text."""
        inst = self.inst
        is_as_written = self.is_written and not self.call.is_resized
        if is_as_written and all(value.local_shape is value.shape for value in (*self.operands, *self.results)):
            return inst
        stand_ins = {
            value: Instruction(inst.name, "parameter", value.local_shape, (), NO_ATTRIBUTES, inst.start, 0)
            for value in self.operands
        }
        shapes = [value.local_shape for value in self.results]
        is_tuple = isinstance(inst.shape, TupleShape) and self.is_written and not awaits_done(inst)
        local = replace(
            inst,
            shape=TupleShape(tuple(shapes)) if is_tuple or len(shapes) != 1 else shapes[0],
            operands=tuple(stand_ins[value] for value in self.operands),
        )
        return local if self.is_written else replace(local, opcode=self.kind, attributes=NO_ATTRIBUTES)

    def values_of(self, operand: int) -> tuple[Value, ...]:
        """The values of the instruction's operand with that number: one, unless that is a tuple."""
        operands = self.inst.operands
        if len(operands) == len(self.operands):
            return self.operands[operand : operand + 1]
        counts = [1 if awaits_done(one) else sum(1 for _ in leaves(one.shape)) for one in operands[: operand + 1]]
        return self.operands[sum(counts[:-1]) : sum(counts)]


def ops_in(*regions: Region) -> Iterator[Op]:
    """Their operations in the order that they run, each after those of its own regions."""
    stack: list[tuple[Iterator[Op], Op | None]] = [(iter(region.ops), None) for region in reversed(regions)]
    while stack:
        for op in stack[-1][0]:
            if op.regions:
                stack.append((iter(()), op))
                stack += [(iter(region.ops), None) for region in reversed(op.regions)]
                break
            yield op
        else:
            if owner := stack.pop()[1]:
                yield owner


@dataclass(eq=False, repr=False)
class Program:
    index: ModuleIndex
    entry: Region
    calls: list[Call]  # each after its parent
    # If calls repeat too often to inline them all, each computation is inlined once, with the runs of all its calls.
    first_calls: dict[Computation, Call] = field(default_factory=dict)
    results: dict[object, object] = field(default_factory=dict)  # of the analyses that are `cached` on it

    @cached_property
    def ops(self) -> list[Op]:
        """Every operation in the order that they run, each after those of its regions."""
        return list(ops_in(self.entry))

    @cached_property
    def _users(self) -> dict[Value, Op | list[Op]]:
        """Most values have one user, and a list for each would take more memory than all the rest."""
        found: dict[Value, Op | list[Op]] = {}
        for op in self.ops:
            for value in op.operands:
                known = found.setdefault(value, op)
                if isinstance(known, list):
                    if known[-1] is not op:
                        known.append(op)
                elif known is not op:
                    found[value] = [known, op]
        return found

    def users(self, value: Value) -> list[Op]:
        """The operations that have it as an operand, once each. A region may also return it."""
        found = self._users.get(value, [])
        return found if isinstance(found, list) else [found]

    @cached_property
    def _by_instruction(self) -> dict[Instruction, list[Op]]:
        found: dict[Instruction, list[Op]] = {}
        for op in self.ops:
            found.setdefault(op.inst, []).append(op)
        return found

    def ops_of(self, inst: Instruction) -> list[Op]:
        """The operations that an instruction gives rise to, in every call. A tuple or a plain call gives none."""
        return self._by_instruction.get(inst, [])

    def array_of(self, inst: Instruction) -> Value | None:
        """The value that an instruction gives or passes on, in the first call of its computation. None for a tuple."""
        tree = next((call.trees[inst] for call in self.calls if inst in call.trees), None)
        return tree if isinstance(tree, Value) else None
