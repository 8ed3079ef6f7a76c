"""Follows a value of a program back to what computed it, or on to what computes with it.

A search always crosses loops, branches and asynchronous operations. Its `through` says which other operations it
passes: `keeps`, `moves`, or any other test. It goes inside a fusion for which `through` holds.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from inspector.index.trip_count import trip_count
from inspector.index.value_tracing import keeps_value, moves_value
from inspector.ir.control_flow import CallKind
from inspector.ir.custom_calls import COLLECTIVE_MARKERS, Role, custom_call_target, role_of
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.traits import awaits_done, follows_start
from inspector.program.inline import fused_body
from inspector.program.ops import CONSTRAINT, REPEAT, Op, Program, Region, Value, ops_in

Through: TypeAlias = Callable[[Op], bool]
_Part: TypeAlias = tuple[Value, int]  # of a handle, the number says which result of its done is meant; otherwise 0


def is_fusion(op: Op) -> bool:
    return op.kind in ("fusion", "fusion-start")


def is_argument(value: Value) -> bool:
    return value.producer.kind == "parameter" and value.producer.region.owner is None


def owners_of(op: Op) -> Iterator[Op]:
    """Yields the loops, conditionals, asynchronous calls and fusions around an operation, innermost first."""
    while op.region.owner:
        op = op.region.owner
        yield op


def loop_around(op: Op) -> Op | None:
    return next((owner for owner in owners_of(op) if owner.kind == "while"), None)


def ops_of(program: Program, inst: Instruction) -> list[Op]:
    """Returns the operations of an instruction in every call. One inside a fusion is found by opening that."""
    if found := program.ops_of(inst):
        return found
    index = program.index
    computation = index.parent[inst]
    callers = index.callers(computation) if computation in index.fused else ()
    bodies = (fused_body(index, op) for caller in callers for op in ops_of(program, caller) if is_fusion(op))
    return [op for op in ops_in(*bodies) if op.inst is inst]


def keeps(op: Op) -> bool:
    """Returns whether the result is the operand again, perhaps in another place or layout."""
    return keeps_value(op.inst) if op.is_written else op.kind == CONSTRAINT


def moves(op: Op) -> bool:
    """Returns whether the operation at most casts, rearranges, slices or communicates its operand."""
    if not op.is_written:
        return op.kind != REPEAT
    return keeps_value(op.inst) or moves_value(op.inst) or _joins_slices(op) or role_of(op.inst) in COLLECTIVE_MARKERS


def moves_or_fuses(op: Op) -> bool:
    return is_fusion(op) or moves(op)


def _joins_slices(op: Op) -> bool:
    """A TPU prefetches an array in slices, and joins them."""
    return custom_call_target(op.inst) == "ConcatBitcast"


def _is_handle(value: Value) -> bool:
    return value.producer.is_written and awaits_done(value.producer.inst)


def _carried(op: Op, result: int) -> Sequence[Value]:
    """Returns the operands that a result is made of. An index or a padding value is none of them."""
    if not op.is_written:
        return op.operands
    if op.kind == "dynamic-update-slice":
        return op.operands[1::-1]
    role = role_of(op.inst)
    if role in COLLECTIVE_MARKERS:
        collectives = [value for value in op.operands if value.producer.kind in COLLECTIVE_KIND]
        if role is Role.END_COLLECTIVE:
            return collectives[result : result + 1]
        return [] if result else [value.producer.operands[0] for value in collectives]  # its state begins so
    if len(op.results) > 1 or keeps_value(op.inst) or moves_value(op.inst):
        return op.operands[result : result + 1]
    return op.operands


def _body_of(program: Program, op: Op, through: Through) -> Region | None:
    """Returns what an asynchronous call runs, or a fusion that the search goes into."""
    if is_fusion(op):
        return fused_body(program.index, op) if through(op) else None
    return op.regions[0] if op.regions and op.regions[0].kind is CallKind.ASYNC else None


def _earlier(program: Program, part: _Part, through: Through) -> list[_Part]:
    value, number = part
    op = value.producer
    if op.kind == "parameter":
        region = op.region
        if region.owner is None:
            return []
        position = region.parameters.index(value)
        is_loop = region.owner.kind == "while"
        later_trips = [(region.owner.regions[1].results[position], number)] if is_loop else []
        return [(region.arguments[position], number), *later_trips]
    position = op.results.index(value)
    if op.kind == "while":
        body, trips = op.regions[1], trip_count(program.index, op.inst)
        found = [(body.results[position], number), (body.arguments[position], number)]
        return found if trips is None else found[:1] if trips else found[1:]
    if op.kind == "conditional":
        return [(branch.results[position], number) for branch in op.regions]
    if _is_handle(value):
        position = number
    if op.is_written and follows_start(op.inst):
        return [(op.operands[0], position)]
    if region_inside := _body_of(program, op, through):
        return [(result, 0) for result in region_inside.results[position : position + 1]]
    return [(operand, 0) for operand in _carried(op, position)] if through(op) else []


def sources(program: Program, value: Value, through: Through = keeps) -> list[Value]:
    """Returns the values one step back, a loop's first trip first. There are none if the value is computed here."""
    return [source for source, _ in _earlier(program, (value, 0), through)]


def first_way_back(program: Program, value: Value, through: Through = keeps) -> Iterator[Value]:
    """Yields the value and each that it comes from in turn, on a loop's first trip and in the first branch."""
    parts = [(value, 0)]
    while parts:
        yield parts[0][0]
        parts = _earlier(program, parts[0], through)


def _way(last: _Part | None, reached_from: dict[_Part, _Part | None]) -> list[Value]:
    found = []
    while last:
        found.append(last[0])
        last = reached_from[last]
    return found[::-1]


class Origins(NamedTuple):
    ends: list[Value]  # where the ways back end; the first is that of a loop's first trip and of the first branch
    passed: list[Value]  # on any of the ways, with the ends


def back(program: Program, value: Value, through: Through = keeps) -> Origins:
    """Returns the values that this one may come from, which are arguments or results of operations not passed."""
    passed: dict[_Part, None] = {}
    waiting = [(value, 0)]
    ends = []
    while waiting:
        part = waiting.pop()
        if part not in passed:
            passed[part] = None
            earlier = _earlier(program, part, through)
            waiting += reversed(earlier)
            if not earlier:
                ends.append(part[0])
    return Origins(ends, [one for one, _ in passed])


class _Edges:
    """The users and the returns of a program's values, and of those in the fusions that a search has opened."""

    def __init__(self, entry: Region) -> None:
        self.fused_users: dict[Value, list[Op]] = {}
        self.returns: dict[Value, list[tuple[Region, int]]] = {}
        self._opened: set[Region] = set()
        self._add_returns(entry)

    def _add_returns(self, outermost: Region) -> None:
        for region in (outermost, *(region for op in ops_in(outermost) for region in op.regions)):
            for position, value in enumerate(region.results):
                self.returns.setdefault(value, []).append((region, position))

    def open(self, body: Region) -> None:
        if body.kind is CallKind.FUSION and body not in self._opened:
            self._opened.add(body)
            self._add_returns(body)
            for op in ops_in(body):
                for value in dict.fromkeys(op.operands):
                    self.fused_users.setdefault(value, []).append(op)


_EDGES: WeakKeyDictionary[Program, _Edges] = WeakKeyDictionary()


def _entering(region: Region, part: _Part, inside: Sequence[Value]) -> list[_Part]:
    return [(value, part[1]) for argument, value in zip(region.arguments, inside) if argument is part[0]]


def _later(program: Program, part: _Part, user: Op, through: Through) -> list[_Part] | None:
    """Returns what a value becomes in one of its users, or None if the user computes with it."""
    value, number = part
    if user.kind == "while":
        found = [one for region in user.regions for one in _entering(region, part, region.parameters)]
        if not trip_count(program.index, user.inst):  # it may not run at all
            found += _entering(user.regions[1], part, user.results)
        return found
    if user.kind == "conditional":  # its branches read their operands directly
        return None if value is user.operands[0] else []
    if user.is_written and follows_start(user.inst):
        if awaits_done(user.inst):
            return [(user.results[0], number)]
        return [(result, 0) for result in user.results[number : number + 1]]
    if body := _body_of(program, user, through):
        _EDGES[program].open(body)
        return _entering(body, part, body.parameters)
    if not user.results or not through(user):
        return None
    if _is_handle(user.results[0]):
        count = len(user.operands) if user.kind in COLLECTIVE_KIND else 1
        return [(user.results[0], n) for n in range(count) if value in _carried(user, n)] or None
    found = [(result, 0) for n, result in enumerate(user.results) if value in _carried(user, n)]
    return found if found or role_of(user.inst) in COLLECTIVE_MARKERS else None


def _returned(region: Region, position: int, number: int) -> Iterator[_Part]:
    """Yields what a region's result becomes outside it, and on a loop's next trip."""
    owner = region.owner
    if owner is None or region.kind is CallKind.LOOP_CONDITION:
        return
    yield (owner.results[0], position) if awaits_done(owner.inst) else (owner.results[position], number)
    if region.kind is CallKind.LOOP_BODY:
        yield from ((one.parameters[position], number) for one in owner.regions)


class Uses(NamedTuple):
    ops: list[Op]  # that compute with the value, nearest first
    is_output: bool  # of the program
    read_as: dict[Op, _Part]
    reached_from: dict[_Part, _Part | None]

    def chain_to(self, user: Op) -> list[Value]:
        """Returns the values from the one that was asked about to the operand of one of `ops`."""
        return _way(self.read_as[user], self.reached_from)


def forward(program: Program, value: Value, through: Through = keeps) -> Uses:
    """Returns the operations that the value reaches and that the search does not pass."""
    return _forward(program, (value, 0), through, None)


def forward_from(program: Program, op: Op, result: int, through: Through = keeps, until: Through | None = None) -> Uses:
    """Returns the uses of an operation's result with that number. Those of a start are the results of its done.

    The search ends early at a user for which `until` holds.
    """
    if not op.results or (result >= len(op.results) and not _is_handle(op.results[0])):
        return Uses([], False, {}, {})  # a ragged all-to-all, for one, has more operands than results
    first = (op.results[0], result) if _is_handle(op.results[0]) else (op.results[result], 0)
    return _forward(program, first, through, until)


def _forward(program: Program, first: _Part, through: Through, until: Through | None) -> Uses:
    edges = _EDGES.get(program) or _EDGES.setdefault(program, _Edges(program.entry))
    for fusion in filter(is_fusion, owners_of(first[0].producer)):  # the search may start inside one
        edges.open(fused_body(program.index, fusion))
    parts = [first]
    reached_from: dict[_Part, _Part | None] = {parts[0]: None}
    read_as: dict[Op, _Part] = {}
    is_output = False
    for part in parts:
        following: list[_Part] = []
        for user in program.users(part[0]) or edges.fused_users.get(part[0], []):
            becomes = _later(program, part, user, through)
            if becomes is None:
                read_as.setdefault(user, part)
                if until and until(user):
                    return Uses(list(read_as), is_output, read_as, reached_from)
            else:
                following += becomes
        for region, position in edges.returns.get(part[0], ()):
            is_output = is_output or region is program.entry
            following += _returned(region, position, part[1])
        for one in following:
            if one not in reached_from:
                reached_from[one] = part
                parts.append(one)
    return Uses(list(read_as), is_output, read_as, reached_from)
