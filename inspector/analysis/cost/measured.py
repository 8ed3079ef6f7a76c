"""A profile's times, for one run of the module on one device."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.formats.artifacts import Measured, Timing
from inspector.index.execution_counts import computation_runs
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.traits import awaits_done, follows_start
from inspector.program.inline import inlined
from inspector.program.ops import Call


@dataclass(frozen=True, kw_only=True)
class InstructionTime:
    """An instruction's measured self time, which leaves out the instructions that it calls."""

    seconds: float  # of one execution on one device
    step_seconds: float  # of all its executions in one run
    total_seconds: float  # over the whole profile
    transfer_seconds: float | None  # of one execution, from this start to its done


@dataclass(frozen=True, kw_only=True)
class StepTime:
    """The mean of the recorded runs, on one device."""

    devices: int
    runs: int | None  # summed over devices; if None, the figures are of the whole profile on one device
    seconds: float  # during which an instruction ran
    self_seconds: float  # the sum of the instructions' times, which is more if a GPU ran several at once
    exposed_seconds: float  # in collectives and in waits for transfers, while nothing else ran
    overlapped_seconds: float | None  # of transfers while other instructions ran, summed; None if not recorded
    between_seconds: float | None  # within a run but in no instruction; None if not recorded
    unmatched_seconds: float  # under names that the module does not have
    unattributed_seconds: float  # over the whole profile, in events that name no instruction or module
    instructions: Mapping[Instruction, InstructionTime] = field(repr=False)


class Charge(NamedTuple):
    """Time of one step, and the place in the model that it is added to."""

    inst: Instruction
    call: Call
    seconds: float


def _expected_executions(index: ModuleIndex, inst: Instruction) -> int:
    """In one run; 0 if that is not certain."""
    runs = computation_runs(index).get(index.parent[inst])
    return runs.times if runs and runs.known and not runs.in_branch else 0


def _runs_by_kernels(index: ModuleIndex, timings: Mapping[Instruction, Timing]) -> int | None:
    """An execution may launch a kernel several times, so the rarest tells."""
    counts = ((timing.executions, _expected_executions(index, inst)) for inst, timing in timings.items())
    return min((max(1, round(seen / expected)) for seen, expected in counts if expected), default=None)


def _is_transfer(inst: Instruction) -> bool:
    return inst.opcode in COLLECTIVE_KIND or awaits_done(inst) or follows_start(inst)


def start_of(inst: Instruction) -> Instruction:
    """Any other instruction than an update or a done is its own start."""
    while follows_start(inst) and inst.operands and awaits_done(inst.operands[0]):
        inst = inst.operands[0]
    return inst


def _overlapped_seconds(measured: Measured, timings: Mapping[Instruction, Timing]) -> float | None:
    """Over the whole profile. A TPU records whole transfers, perhaps on one device only, and the waits for them."""
    if measured.device.platform == "GPU":
        return sum(timing.overlapped_seconds for inst, timing in timings.items() if _is_transfer(inst))
    starts = {inst: timing for inst, timing in timings.items() if timing.transfers}
    if not starts:
        return None
    spans = sum(timing.transfer_seconds / timing.transfers * timing.executions for timing in starts.values())
    waits = sum(timing.self_seconds for inst, timing in timings.items() if start_of(inst) in starts)
    return max(0.0, spans - waits)


@cached
def step_time_of(index: ModuleIndex) -> StepTime | None:
    """For a module without errors. None without a profile."""
    measured = index.measured
    if measured is None:
        return None
    named = {inst.name: inst for _, inst in index.module.sites() if inst.name in measured.instructions}
    timings = {inst: measured.instructions[name] for name, inst in named.items()}
    runs = measured.runs or _runs_by_kernels(index, timings)
    steps = runs or measured.devices
    times = {}
    for inst, timing in timings.items():
        executions = timing.executions
        expected = _expected_executions(index, inst) * (runs or 0)
        if measured.device.platform == "GPU" and expected and executions % expected == 0:
            executions = expected
        times[inst] = InstructionTime(
            seconds=timing.self_seconds / executions,
            step_seconds=timing.self_seconds / steps,
            total_seconds=timing.self_seconds,
            transfer_seconds=timing.transfer_seconds / timing.transfers if timing.transfers else None,
        )
    exposed = sum(one.self_seconds - one.overlapped_seconds for inst, one in timings.items() if _is_transfer(inst))
    overlapped = _overlapped_seconds(measured, timings)
    unmatched = sum(timing.self_seconds for name, timing in measured.instructions.items() if name not in named)
    return StepTime(
        devices=measured.devices,
        runs=runs,
        seconds=measured.busy_seconds / steps,
        self_seconds=sum(timing.self_seconds for timing in measured.instructions.values()) / steps,
        exposed_seconds=exposed / steps,
        overlapped_seconds=None if overlapped is None else overlapped / steps,
        between_seconds=None if measured.between_seconds is None else measured.between_seconds / steps,
        unmatched_seconds=unmatched / steps,
        unattributed_seconds=measured.unattributed_seconds,
        instructions=times,
    )


@cached
def call_shares(index: ModuleIndex) -> dict[Computation, dict[Call, float]]:
    """Returns the calls of each computation that runs outside any fusion, each with its share of the runs."""
    weights: dict[Computation, dict[Call, int]] = {}
    for call in inlined(index).calls:
        weights.setdefault(call.computation, {})[call] = max(1, call.runs.times)
    totals = {computation: sum(calls.values()) for computation, calls in weights.items()}
    return {one: {call: weight / totals[one] for call, weight in calls.items()} for one, calls in weights.items()}


def holder_of(index: ModuleIndex, inst: Instruction) -> Instruction:
    """Returns the instruction that holds one that is fused or applied, or else the instruction."""
    while index.parent[inst] not in call_shares(index) and (callers := index.callers(index.parent[inst])):
        inst = callers[0]
    return inst


@cached
def charges(index: ModuleIndex) -> list[Charge]:
    """Returns the profile's times by call. A computation's callers, which it cannot tell apart, share by runs."""
    step = step_time_of(index)
    found = []
    for recorded, time in step.instructions.items() if step else ():
        inst = start_of(holder_of(index, recorded))
        shares = call_shares(index).get(index.parent[inst], {})
        found += [Charge(inst, call, time.step_seconds * share) for call, share in shares.items()]
    return found


def measured_seconds(index: ModuleIndex, instructions: Iterable[Instruction]) -> float | None:
    """Of one step, with their waits and all that they call. None if none of them was recorded."""
    if index.measured is None:
        return None
    wanted = {start_of(holder_of(index, inst)) for inst in instructions}
    called = set(index.transitive_callees([callee for inst in wanted for callee in index.module.callees(inst)]))
    times = [one.seconds for one in charges(index) if one.inst in wanted or index.parent[one.inst] in called]
    return sum(times) if times else None
