"""What one step costs: in all, by part of the model, and by instruction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter

from inspector.analysis.caveats import expected_traffic, forecast_caveats, has_forecast
from inspector.analysis.collectives.collectives import Collective, Traffic, total_of, traffic_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.cost_caveats import assumptions, hardware_caveats, profile_caveats
from inspector.analysis.cost.measured import Charge, InstructionTime, StepTime, call_shares, charges, step_time_of
from inspector.analysis.cost.network import axes_name
from inspector.analysis.cost.op_work import OpWork, device_work, is_per_device, matmul_runs, owner_of, whole_work
from inspector.analysis.cost.operation_kinds import operation_kind
from inspector.analysis.cost.roofline import (
    Bound,
    Resource,
    Seconds,
    certain_runs,
    matmul_seconds,
    network_seconds,
    roofline,
)
from inspector.analysis.cost.work import NO_WORK, work_counter
from inspector.base.formatting import listed
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.execution_counts import computation_runs
from inspector.index.module_index import ModuleIndex
from inspector.index.trip_count import trip_count
from inspector.ir.devices import Mesh
from inspector.ir.element_types import F32
from inspector.ir.module import Instruction, Site
from inspector.ir.traits import awaits_done
from inspector.program.matmuls import Matmul, MatmulKind
from inspector.program.op_name import Phase
from inspector.program.ops import Op
from inspector.program.scopes import Place, place_of, scopes_of

_FLOPS_PER_BYTE = 300  # about what today's accelerators do in the time that one byte takes; it ranks without a chip


@dataclass
class CostTotal:
    """The figures of a part of the step, over all of its executions."""

    matmul_flops: int = 0
    attention_flops: int = 0
    other_flops: int = 0
    bytes_accessed: int = 0
    fused_bytes: int = 0  # as `bytes_accessed`, but with perfect fusion if the module is not fused yet
    seconds: float | None = None  # the sum of its instructions' bounds; None without a chip
    measured_seconds: float | None = None  # None without a profile
    predicted_seconds: float | None = None  # its share of the step's predicted time; None without a chip


@dataclass(frozen=True)
class TimeParts:
    """The parts of a step's predicted time, which add up to it."""

    compute: float  # in kernels that arithmetic limits
    memory: float  # in the other kernels, and waiting for copies within the device
    waiting: Mapping[str, float]  # for the collectives along each mesh axis, and for "host"; longest first


@dataclass(frozen=True, eq=False)
class PredictedTime:
    """One device's step. A loop of unknown length counts as one trip, and a conditional as its costliest branch."""

    seconds: float
    parts: TimeParts
    peak_seconds: float  # that its matmuls and attention would take at the chip's peak
    alone: Mapping[Op, float]  # one run of each operation, with nothing else running
    shares: Mapping[Op, float]  # what each adds to `seconds`; a transfer adds only the waits for it
    accuracy: str  # a sentence on how far to trust it

    @property
    def exposed(self) -> float:
        return sum(self.parts.waiting.values())

    @property
    def utilization(self) -> float:
        return self.peak_seconds / self.seconds if self.seconds else 0.0


@dataclass(frozen=True)
class Uncounted:
    """An instruction whose cost the figures leave out or may overstate, and why."""

    computation: str
    instruction: str
    reason: str
    site: Site = field(repr=False)


@dataclass(slots=True)
class InstructionCost:
    """The flops, bytes and time of one execution of an instruction."""

    computation: str
    instruction: str
    kind: str  # of operation
    executions: int | None  # None if a trip count is unknown
    conditional: bool  # in a branch, and counted as if that were taken
    matmul_flops: int
    attention_flops: int
    other_flops: int
    bytes_accessed: int
    fused_bytes: int
    bound: Resource | None  # None without a chip, or if its time on the network is not known
    bound_seconds: float | None
    source: str | None
    scope: str | None
    phase: Phase | None
    unknown: str | None  # why it does more than its figures say
    site: Site = field(repr=False)
    times: int = field(repr=False)  # `executions`, with each loop of unknown length taken once
    measured: InstructionTime | None = None
    predicted_seconds: float | None = None  # with nothing else running; None without a chip
    predicted_share: float = field(default=0.0, repr=False)  # the seconds that all its executions add to the step

    @property
    def measured_seconds(self) -> float:
        """Over the whole step."""
        return self.measured.step_seconds if self.measured else 0.0

    @property
    def comparable_bound(self) -> float | None:
        """The bound, unless the profile has only the moment that a start takes, and not its transfer."""
        if self.measured is None or self.unknown:
            return None
        is_only_launch = awaits_done(self.site.instruction) and not self.measured.transfer_seconds
        return None if is_only_launch and self.measured.seconds < (self.bound_seconds or 0) else self.bound_seconds

    @property
    def weight(self) -> float:
        """What instructions are ranked by, where nothing was measured."""
        if self.bound_seconds is not None:
            return (self.predicted_seconds or self.bound_seconds) * self.times
        return max((self.matmul_flops + self.attention_flops) / _FLOPS_PER_BYTE, self.fused_bytes) * self.times


@dataclass(frozen=True)
class AxisCost:
    """What one device sends along a set of mesh axes, and the least time that takes."""

    axes: str  # joined by commas, or "irregular" or "between slices"
    bytes_sent: int
    seconds: float | None


@dataclass(frozen=True)
class Cost:
    """The figures of one run on one device. If `per_device` is false, flops and bytes accessed are of whole arrays."""

    matmul_flops: int  # without fused attention
    attention_flops: int
    other_flops: int
    bytes_accessed: int
    fused_bytes: int
    bytes_sent: int | None  # by one device; before partitioning a forecast, or None if there is none
    per_device: bool
    at_least: bool  # something could not be counted
    at_most: bool  # every branch is counted as if it were taken
    chip: Chip | None
    seconds: Seconds
    unknown: list[Uncounted]
    by_phase: Mapping[str, CostTotal] = field(repr=False)
    by_scope: Mapping[str, CostTotal] = field(repr=False)  # without inner scopes; "" is outside all
    by_kind: Mapping[str, CostTotal] = field(repr=False)
    by_operand_type: Mapping[str, CostTotal] = field(repr=False)  # of matmuls alone, with their compute time
    by_axes: list[AxisCost] = field(repr=False)
    instructions: list[InstructionCost] = field(repr=False)  # costliest in total first
    measured: StepTime | None = None
    caveats: tuple[str, ...] = ()  # all that qualifies these figures
    predicted: TimeParts | None = None  # None without a chip
    utilization: float | None = None  # the share of the chip's peak that its matmuls and attention are predicted to use
    accuracy: str = ""  # how far to trust the prediction; it holds for any module, so it is no caveat to warn of


def _uncounted(index: ModuleIndex, traffic: Traffic) -> Iterator[tuple[Instruction, str]]:
    yield from [(op.inst, work.unknown) for op, work, _, _ in whole_work(index) if work.unknown]
    runs = computation_runs(index)
    for inst in index.instructions("while", "conditional"):
        if index.parent[inst] not in call_shares(index):
            continue
        if inst.opcode == "conditional":
            yield inst, "which branch runs is not known"
        elif trip_count(index, inst) is None:
            yield inst, "the trip count is not known"
        elif runs[index.parent[inst]].known and not all(runs[callee].known for callee in index.module.callees(inst)):
            yield inst, "how often its body runs in all is not known"
    for inst in (*traffic.unread, *(c.site.instruction for c in traffic.collectives if c.bytes_sent is None)):
        yield inst, "what it sends cannot be read"


def uncounted_of(index: ModuleIndex, mesh: Mesh | None = None) -> list[Uncounted]:
    """Returns the instructions whose cost is not known, in the order of the text."""
    reasons = dict(_uncounted(index, traffic_of(index, mesh)))
    return [
        Uncounted(computation=index.parent[inst].name, instruction=inst.name, reason=reason, site=index.site(inst))
        for inst, reason in sorted(reasons.items(), key=lambda item: index.offset(item[0]))
    ]


def _add_matmul(total: CostTotal, matmul: Matmul, times: int) -> None:
    if matmul.kind is MatmulKind.ATTENTION:
        total.attention_flops += matmul.flops * times
    else:
        total.matmul_flops += matmul.flops * times


def _add_seconds(total: CostTotal, seconds: float | None) -> None:
    if seconds is not None:
        total.seconds = (total.seconds or 0.0) + seconds


def summed(totals: Iterable[CostTotal]) -> CostTotal:
    whole = CostTotal()
    for total in totals:
        whole.matmul_flops += total.matmul_flops
        whole.attention_flops += total.attention_flops
        whole.other_flops += total.other_flops
        whole.bytes_accessed += total.bytes_accessed
        whole.fused_bytes += total.fused_bytes
        _add_seconds(whole, total.seconds)
        if total.measured_seconds is not None:
            whole.measured_seconds = (whole.measured_seconds or 0.0) + total.measured_seconds
        if total.predicted_seconds is not None:
            whole.predicted_seconds = (whole.predicted_seconds or 0.0) + total.predicted_seconds
    return whole


def _operand_type(matmul: Matmul) -> str:
    is_told = matmul.precision.startswith("dot_") or (matmul.element == F32 and matmul.precision != "default")
    return f"{matmul.element.name} {matmul.precision}" if is_told else matmul.element.name


class _Tally:
    """Adds up the operations' work, their least times and their measured times."""

    def __init__(self, index: ModuleIndex, chip: Chip | None) -> None:
        self._index = index
        self._chip = chip
        self._scopes = scopes_of(index)
        self._runs = computation_runs(index)
        self._path = cache(attrgetter("path"))  # so that rows share one string
        self.parts: defaultdict[tuple[Place, str], CostTotal] = defaultdict(self.nothing)  # by place and kind
        self.by_operand_type: defaultdict[str, CostTotal] = defaultdict(CostTotal)
        self.instructions: dict[Instruction, InstructionCost] = {}

    def nothing(self) -> CostTotal:
        has_profile = self._index.measured is not None
        zero = 0.0 if self._chip else None
        return CostTotal(seconds=zero, predicted_seconds=zero, measured_seconds=0.0 if has_profile else None)

    def add_work(self, one: OpWork) -> None:
        op, work, fused_bytes, copies = one
        inst, place, times = op.inst, op.place, one.times
        row = self.instructions.get(inst)
        if row is None:  # one that is reached in several ways keeps the place of the first
            row = self._new_row(inst, operation_kind(self._index, inst, work), place)
            row.other_flops, row.bytes_accessed, row.fused_bytes = work.other_flops, work.bytes_accessed, fused_bytes
            if copies != 1:
                row.other_flops *= copies
                row.bytes_accessed *= copies
                row.fused_bytes *= copies
            if work.matmuls:
                row.matmul_flops = work.matmul_flops * copies
                row.attention_flops = work.attention_flops * copies
            row.unknown = work.unknown or None
        total = self.parts[place, row.kind]
        total.other_flops += work.other_flops * times
        total.bytes_accessed += work.bytes_accessed * times
        total.fused_bytes += fused_bytes * times
        for run in matmul_runs([one]) if work.matmuls else ():
            _add_matmul(self.parts[run.place, row.kind], run.matmul, times)
            _add_matmul(self.by_operand_type[_operand_type(run.matmul)], run.matmul, times)

    def add_times(self, chip: Chip, works: list[OpWork], by_op: Mapping[Op, Bound], predicted: PredictedTime) -> None:
        """Gives each instruction the mean over its calls, with the collectives that partitioning adds for it."""
        index = self._index
        longest: dict[Instruction, float] = {}
        for op, (bound, resource) in by_op.items():
            inst, call = owner_of(op)
            place = self._scopes.place_in(call.context, inst)
            row = self.instructions.get(inst) or self._new_row(inst, "collective", place)
            added = predicted.shares.get(op, 0.0)
            total = self.parts[place, "collective" if op.exchange else row.kind]
            total.seconds = (total.seconds or 0.0) + bound * certain_runs(op)
            total.predicted_seconds = (total.predicted_seconds or 0.0) + added
            share = op.call.runs.times / row.times if row.times else 1 / len(call_shares(index)[index.parent[inst]])
            row.bound_seconds = (row.bound_seconds or 0.0) + bound * share
            row.predicted_seconds = (row.predicted_seconds or 0.0) + predicted.alone.get(op, 0.0) * share
            row.predicted_share += added
            if bound > longest.get(inst, 0.0):
                longest[inst], row.bound = bound, resource
        for run in matmul_runs(works):
            if (time := matmul_seconds(chip, run.matmul)) is not None:
                _add_seconds(self.by_operand_type[_operand_type(run.matmul)], time * certain_runs(run.op))

    def add_charge(self, charge: Charge) -> None:
        index = self._index
        kind = operation_kind(index, charge.inst, work_counter(index).of(charge.inst))
        total = self.parts[self._scopes.place_in(charge.call.context, charge.inst), kind]
        total.measured_seconds = (total.measured_seconds or 0.0) + charge.seconds

    def add_time(self, inst: Instruction, time: InstructionTime) -> None:
        """Gives even an instruction that does no work, such as a wait or a loop, a row for its measured time."""
        index = self._index
        if inst not in self.instructions and index.parent[inst] in self._runs:
            self._new_row(inst, operation_kind(index, inst, NO_WORK), place_of(index, inst))
        if inst in self.instructions:
            self.instructions[inst].measured = time

    def _new_row(self, inst: Instruction, kind: str, place: Place) -> InstructionCost:
        computation = self._index.parent[inst]
        runs = self._runs[computation]
        row = self.instructions[inst] = InstructionCost(
            computation=computation.name,
            instruction=inst.name,
            kind=kind,
            executions=runs.times if runs.known else None,
            conditional=runs.in_branch,
            matmul_flops=0,
            attention_flops=0,
            other_flops=0,
            bytes_accessed=0,
            fused_bytes=0,
            bound=None,
            bound_seconds=0.0 if self._chip else None,
            predicted_seconds=0.0 if self._chip else None,
            source=self._scopes.source(inst),
            scope=self._path(place),
            phase=place.phase,
            unknown=None,
            site=Site(computation, inst),
            times=runs.times,
        )
        return row

    def grouped(self, name_of: Callable[[Place, str], str]) -> dict[str, CostTotal]:
        groups: dict[str, list[CostTotal]] = {}
        for part, total in self.parts.items():
            groups.setdefault(name_of(*part), []).append(total)
        return {name: summed(totals) for name, totals in groups.items()}


def _by_axes(index: ModuleIndex, traffic: Traffic, chip: Chip | None) -> Iterator[AxisCost]:
    groups: dict[str, list[Collective]] = {}
    for collective in traffic.collectives:
        if collective.bytes_sent != 0:
            groups.setdefault(axes_name(collective), []).append(collective)
    for name, members in groups.items():
        seconds = network_seconds(index, chip, traffic, members) if chip else None
        yield AxisCost(name, total_of(members).bytes_sent, seconds)


def _missing_figures(cost: Cost, chip: Chip) -> Iterator[str]:
    if types := [name for name, total in cost.by_operand_type.items() if total.seconds is None]:
        yield f"{chip.name} has no peak for {listed(types)}, so the time of those matmuls is left out"
    if chip.memory_gb_per_second is None:
        yield f"{chip.name} has no figure for memory_gb_per_second"
    if cost.bytes_sent is not None and (axes := [axis.axes for axis in cost.by_axes if axis.seconds is None]):
        yield f"a size or a bandwidth is not known, so time is left out for {listed([f'({name})' for name in axes], 3)}"


def _caveats(index: ModuleIndex, cost: Cost) -> Iterator[str]:
    if not cost.per_device:
        yield "not partitioned yet: flops and bytes moved are of whole arrays, but traffic and times are one device's"
    if awaits_partitioning(index.module):
        yield from forecast_caveats(index)
    yield from hardware_caveats(index, cost.chip)
    yield from profile_caveats(index)
    yield from assumptions(index)
    if cost.at_most:
        yield "flops and bytes count every branch as taken, the predicted time counts the costliest, and the bound none"
    if names := [
        one.instruction for one in cost.unknown if one.site.instruction.opcode not in ("while", "conditional")
    ]:
        yield f"the cost of {listed(names, 3)} is not known, and is left out"
    if cost.chip:
        yield from _missing_figures(cost, cost.chip)


def cost_of(index: ModuleIndex, chip: Chip | None, mesh: Mesh | None, predicted: PredictedTime | None) -> Cost:
    """Returns the cost of a module without errors, given a prediction if there is a chip.

    Raises `HloError` if `mesh` does not fit it.
    """
    traffic = expected_traffic(index, mesh)
    per_device = is_per_device(index)
    is_traffic_known = per_device or has_forecast(index)
    tally = _Tally(index, chip)
    for one in whole_work(index):
        tally.add_work(one)
    seconds = Seconds()
    if chip and predicted:
        timed = traffic if is_traffic_known else traffic._replace(collectives=[])
        seconds, by_op = roofline(index, device_work(index), timed, chip)
        seconds = replace(seconds, predicted=predicted.seconds, exposed=predicted.exposed)
        tally.add_times(chip, device_work(index), by_op, predicted)
    step = step_time_of(index)
    if step:
        seconds = replace(seconds, measured=step.seconds if step.runs else None)
        for charge in charges(index):
            tally.add_charge(charge)
        for inst, time in step.instructions.items():
            tally.add_time(inst, time)
    whole = summed(tally.parts.values())
    unknown = uncounted_of(index, mesh)
    nothing = {str(phase): tally.nothing() for phase in Phase}
    cost = Cost(
        matmul_flops=whole.matmul_flops,
        attention_flops=whole.attention_flops,
        other_flops=whole.other_flops,
        bytes_accessed=whole.bytes_accessed,
        fused_bytes=whole.fused_bytes,
        bytes_sent=total_of(traffic.collectives).bytes_sent if is_traffic_known else None,
        per_device=per_device,
        at_least=any(one.site.instruction.opcode != "conditional" for one in unknown),
        at_most=any(one.site.instruction.opcode == "conditional" for one in unknown),
        chip=chip,
        seconds=seconds if is_traffic_known else replace(seconds, network=None),
        unknown=unknown,
        by_phase=nothing | tally.grouped(lambda place, _: str(place.phase or Phase.OTHER)),
        by_scope=tally.grouped(lambda place, _: place.path or ""),
        by_kind=tally.grouped(lambda _, kind: kind),
        by_operand_type=dict(tally.by_operand_type),
        by_axes=sorted(_by_axes(index, traffic, chip if is_traffic_known else None), key=lambda axis: -axis.bytes_sent),
        instructions=sorted(
            tally.instructions.values(),
            key=lambda one: (-one.measured_seconds, -one.weight, index.offset(one.site.instruction)),
        ),
        measured=step,
        predicted=predicted.parts if predicted else None,
        utilization=predicted.utilization if predicted else None,
        accuracy=predicted.accuracy if predicted else "",
    )
    return replace(cost, caveats=tuple(_caveats(index, cost)))
