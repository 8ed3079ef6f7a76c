"""The predicted time of a step on one device, and where it goes."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace

from inspector.analysis.caveats import expected_traffic, has_forecast
from inspector.analysis.collectives.collectives import Traffic
from inspector.analysis.cost.chip import Chip, Rates
from inspector.analysis.cost.cost import Cost, PredictedTime, TimeParts, cost_of
from inspector.analysis.cost.op_work import OpWork, device_work, work_by_op
from inspector.analysis.cost.roofline import matmul_seconds
from inspector.analysis.memory.donation import donations_of
from inspector.analysis.timing.schedule import Run, nested, run_of
from inspector.analysis.timing.tasks import COMPUTE, MEMORY, Tasks
from inspector.base.gc_policy import collector_paused
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.program.fusion import awaits_fusion
from inspector.program.ops import Op, Program
from inspector.sharding.local_program import program_of


@dataclass(frozen=True, eq=False)
class Prediction(PredictedTime):
    """A step's predicted time, with the events that make it up."""

    run: Run  # of the entry, with each loop's body once
    left_out: str  # why the step takes longer than this, or empty


def _left_out(program: Program, works: list[OpWork], traffic: Traffic, chip: Chip, tasks: Tasks) -> str:
    if tasks.untimed or traffic.unread:
        return "the size of a collective or the bandwidth of its links is not known"
    if not chip.memory_gb_per_second:
        return f"{chip.name} has no figure for memory_gb_per_second"
    for one in works:
        if one.work.unknown:
            return one.work.unknown
        if one.work.matmuls and any(matmul_seconds(chip, matmul) is None for matmul in one.work.matmuls):
            return f"{chip.name} has no peak for the type of some matmuls"
    return "" if all(call.runs.known for call in program.calls) else "a trip count is not known"


def _accuracy(name: str, rates: Rates) -> str:
    if not rates.measured:
        return f"nothing was measured for {name}, so its time is predicted from the efficiencies of {rates.like}"
    return f"predictions were within 10% of two real steps; for {name}, they rest on measurements of {rates.measured}"


def predict(
    program: Program,
    traffic: Traffic,
    chip: Chip,
    works: list[OpWork] | None = None,
    donated: Container[int] | None = None,
) -> Prediction:
    """Returns the time of one device's program on a chip that has rates.

    `works` is its `work_by_op`, and `donated` has the positions of the donated parameters, if not the module's own.
    """
    assert chip.rates
    with collector_paused():
        works = work_by_op(program) if works is None else works
        if donated is None:
            donated = donations_of(program.index.module) if awaits_fusion(program) else ()
        kept = {value for position, value in enumerate(program.entry.parameters) if position not in donated}
        tasks = Tasks(program, works, traffic, chip, chip.rates, kept)
        entry = run_of(program, tasks)
    parts: defaultdict[str, float] = defaultdict(float)
    waiting: defaultdict[str, float] = defaultdict(float)
    shares: defaultdict[Op, float] = defaultdict(float)
    peak_seconds = 0.0
    for run, _, repeats, is_hidden in nested(entry):
        if is_hidden:
            continue
        for op, lane, _, seconds, _ in run.kernels:
            parts[lane] += seconds * repeats
            shares[op] += seconds * repeats
            peak_seconds += tasks.kernels[op].peak_seconds * op.runs.times
        for op, lane, _, seconds, _ in run.waits:
            (parts if lane == MEMORY else waiting)[lane] += seconds * repeats
            shares[op] += seconds * repeats
    alone = {op: kernel.seconds for op, kernel in tasks.kernels.items()}
    for op, transfer in tasks.transfers.items():
        alone[op] = max(transfer.time.seconds, transfer.memory_seconds, alone.get(op, 0.0))
    return Prediction(
        seconds=entry.seconds,
        parts=TimeParts(parts[COMPUTE], parts[MEMORY], dict(sorted(waiting.items(), key=lambda item: -item[1]))),
        peak_seconds=peak_seconds,
        alone=alone,
        shares=dict(shares),
        accuracy=_accuracy(chip.name, chip.rates),
        run=entry,
        left_out=_left_out(program, works, traffic, chip, tasks),
    )


@cached
@collector_paused()
def prediction_of(index: ModuleIndex, chip: Chip, mesh: Mesh | None = None) -> Prediction:
    """Returns the prediction for a module without errors. Raises `HloError` if `mesh` does not fit it."""
    traffic = expected_traffic(index, mesh)
    if awaits_partitioning(index.module) and not has_forecast(index):
        rough = predict(program_of(index), traffic._replace(collectives=[]), chip, device_work(index))
        return replace(rough, left_out="the module's collectives cannot be forecast")
    return predict(program_of(index), traffic, chip, device_work(index))


@cached
@collector_paused()
def timed_cost(index: ModuleIndex, chip: Chip | None, mesh: Mesh | None) -> Cost:
    """Returns the cost of a module without errors, with its predicted time if there is a chip."""
    return cost_of(index, chip, mesh, prediction_of(index, chip, mesh) if chip else None)
