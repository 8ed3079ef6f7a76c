"""What an outline is made of: every instruction once, with its figures over the whole step."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from inspector.analysis.caveats import expected_traffic, has_forecast
from inspector.analysis.collectives.collectives import Collective, Traffic, traffic_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.measured import Charge, call_shares, charges
from inspector.analysis.cost.op_work import OpWork, device_work, matmul_runs, owner_of, whole_work
from inspector.analysis.cost.roofline import certain_runs, collective_seconds, roofline
from inspector.analysis.timing.prediction import Prediction, prediction_of
from inspector.index.module_index import ModuleIndex
from inspector.index.trip_count import trip_count
from inspector.ir.devices import Mesh
from inspector.ir.module import Computation, Instruction
from inspector.program.inline import inlined
from inspector.program.matmuls import Matmul, MatmulKind
from inspector.program.op_name import Phase, Scope
from inspector.program.ops import Call
from inspector.program.scopes import Context, Place, scopes_of

_MAX_ORDER_DEPTH = 8


class EnclosingLoop(NamedTuple):
    inst: Instruction
    scope: Scope
    trips: int | None


@dataclass(slots=True, eq=False)
class Item:
    """An instruction as one context reaches it, or a matmul or a collective that it holds."""

    inst: Instruction
    scope: Scope
    phase: Phase | None
    loops: tuple[EnclosingLoop, ...]  # outermost first
    call_order: tuple[int, ...]  # where the instructions that lead to its computation start
    context: Context = Context()
    instructions: int = 0  # itself and all that only it calls; 0 if another item has counted them
    holder: "Item | None" = None  # the fusion or wrapper, if that is another item
    matmul: Matmul | None = None
    collective: Collective | None = None
    matmul_flops: int = 0
    attention_flops: int = 0
    flops: int = 0  # the sum of those two
    bytes_accessed: int = 0
    fused_bytes: int = 0  # as `bytes_accessed`, but with perfect fusion if the module is not fused yet
    bytes_sent: int = 0  # by one device, with what the forecast adds for the instruction
    seconds: float = 0.0
    predicted_seconds: float = 0.0
    measured_seconds: float = 0.0

    @property
    def order(self) -> tuple[int, ...]:
        """A key that sorts items in the order that they run."""
        return self.holder.order if self.holder else (*self.call_order, self.inst.start)


def _holders(index: ModuleIndex) -> dict[Computation, Instruction]:
    """Returns, for each fused or applied computation, the first instruction outside those that leads to it."""
    called = call_shares(index)
    holders: dict[Computation, Instruction] = {}
    for computation in reversed(index.callees_first):
        if computation in called or computation in holders:
            for inst in index.calls[computation]:
                for callee in index.module.callees(inst):
                    if callee not in called:
                        holders.setdefault(callee, holders.get(computation, inst))
    return holders


class _Items:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._scopes = scopes_of(index)
        self._holders = _holders(index)
        # The calls of a computation that have one context share their items.
        self._by_context: dict[Computation, dict[Context, dict[Instruction, Item]]] = {}
        self._by_call: dict[Call, dict[Instruction, Item]] = {}
        self._held: dict[tuple[Item, Instruction], Item] = {}
        self._sizes: dict[int, int] = {}  # there are few distinct ones, so items share an object for each

    def add_instructions(self) -> None:
        index = self._index
        inside: Counter[Instruction] = Counter()
        for computation, holder in self._holders.items():
            inside[holder] += len(computation.instructions)
        paths: dict[Call, tuple[tuple[int, ...], tuple[EnclosingLoop, ...]]] = {}
        for call in inlined(index).calls:
            order, loops = paths[call.parent] if call.parent else ((), ())
            if call.caller:
                order = (*order, call.caller.start)[:_MAX_ORDER_DEPTH]
            if call.caller and call.caller.opcode == "while":
                loops += (EnclosingLoop(*call.context.loops[-1], trip_count(index, call.caller)),)
            paths[call] = order, loops
            is_first = call.computation not in self._by_context
            items = self._by_call[call] = self._by_context.setdefault(call.computation, {}).setdefault(call.context, {})
            context, place_in = call.context, self._scopes.place_in
            for inst in () if items else call.computation.instructions:
                scope, phase = place_in(context, inst)
                count = 1 + inside.get(inst, 0) if is_first else 0
                items[inst] = Item(inst, scope, phase, loops, order, context, count)

    def _item(self, inst: Instruction, call: Call) -> Item:
        if call not in self._by_call:  # a module with fusions is inlined anew for partitioning
            by_context = self._by_context[call.computation]
            self._by_call[call] = by_context.get(call.context) or next(iter(by_context.values()))
        return self._by_call[call][inst]

    def _held_by(self, holder: Item, inst: Instruction, place: Place) -> Item:
        if (holder, inst) not in self._held:
            self._held[holder, inst] = Item(
                inst=inst, scope=place.scope, phase=place.phase, loops=holder.loops, call_order=(), holder=holder
            )
        return self._held[holder, inst]

    def add_work(self, one: OpWork) -> None:
        item, times = self._item(one.op.inst, one.op.call), one.times
        accessed = item.bytes_accessed + one.work.bytes_accessed * times
        fused = item.fused_bytes + one.fused_bytes * times
        item.bytes_accessed = self._sizes.setdefault(accessed, accessed)
        item.fused_bytes = self._sizes.setdefault(fused, fused)
        largest = one.work.largest_matmul if one.work.matmuls else None
        for _, matmul, place, _ in matmul_runs([one]) if largest else ():
            owner = item if matmul is largest else self._held_by(item, matmul.inst, place)
            owner.matmul = matmul
            owner.flops += matmul.flops * times
            if matmul.kind is MatmulKind.ATTENTION:
                owner.attention_flops += matmul.flops * times
            else:
                owner.matmul_flops += matmul.flops * times

    def add_bounds(self, chip: Chip, traffic: Traffic) -> None:
        """Adds each operation's least time. `traffic` has the forecast's collectives, if there are any."""
        for op, bound in roofline(self._index, device_work(self._index), traffic, chip).by_op.items():
            self._item(*owner_of(op)).seconds += bound.seconds * certain_runs(op)

    def add_prediction(self, prediction: Prediction) -> None:
        for op, seconds in prediction.shares.items():
            self._item(*owner_of(op)).predicted_seconds += seconds

    def add_written(self, collective: Collective, chip: Chip | None, is_counted: bool) -> None:
        computation, inst = collective.site
        holder = self._holders.get(computation, inst)
        runs: Counter[Item] = Counter()
        for call in call_shares(self._index)[self._index.parent[holder]]:
            runs[self._item(holder, call)] += call.runs.times
        every_run = runs.total()
        seconds = (collective_seconds(self._index, chip, collective) or 0.0) if chip else 0.0
        for item, times in runs.items():
            if item.matmul or item.collective:
                place = self._scopes.place_in(item.context._replace(place=Place(item.scope, item.phase)), inst)
                item = self._held_by(item, inst, place)
            item.collective = collective
            if len(runs) == 1 and collective.scope and collective.scope != "/".join(item.scope):
                item.scope = tuple(collective.scope.split("/"))  # a combined one is in the scope that its parts share
            if every_run and is_counted:
                item.bytes_sent = (collective.bytes_sent or 0) * collective.runs.times * times // every_run
                item.seconds = max(item.seconds, seconds * times / every_run)

    def add_forecast(self, collective: Collective) -> None:
        assert collective.op
        self._item(*owner_of(collective.op)).bytes_sent += (collective.bytes_sent or 0) * collective.runs.times

    def add_charge(self, charge: Charge) -> None:
        self._item(charge.inst, charge.call).measured_seconds += charge.seconds

    def _unused(self) -> Iterator[Item]:
        for computation in self._index.module.computations:
            if computation not in self._by_context and computation not in self._holders:
                size = len(computation.instructions)
                yield Item(
                    inst=computation.root, scope=(), phase=None, loops=(), call_order=(1 << 62,), instructions=size
                )

    def all(self) -> list[Item]:
        by_contexts = (self._by_context.get(one, {}) for one in reversed(self._index.callees_first))
        own = (item for by_context in by_contexts for items in by_context.values() for item in items.values())
        return [*own, *self._held.values(), *self._unused()]


def items_of(index: ModuleIndex, mesh: Mesh | None, chip: Chip | None) -> list[Item]:
    """Returns the items of a module without errors. They have seconds only if there is a chip."""
    items = _Items(index)
    items.add_instructions()
    for one in whole_work(index):
        items.add_work(one)
    expected = expected_traffic(index, mesh)
    forecast = [one for one in expected.collectives if one.op]
    if chip:
        items.add_bounds(chip, expected._replace(collectives=forecast))
        items.add_prediction(prediction_of(index, chip, mesh))
    is_counted = not has_forecast(index)  # a forecast has the written collectives too, at the size of a device's tiles
    for collective in traffic_of(index, mesh).collectives:
        items.add_written(collective, chip, is_counted)
    for collective in forecast:
        items.add_forecast(collective)
    for charge in charges(index):
        items.add_charge(charge)
    return items.all()
