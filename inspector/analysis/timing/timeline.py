"""One device's step as events on lanes, with measured times if there is a profile and predicted ones otherwise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import isclose

from inspector.analysis.collectives.causes.explain import cause_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.cost import TimeParts
from inspector.analysis.cost.measured import step_time_of
from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.memory.live_ranges import timeline_of as buffers_of
from inspector.analysis.memory.liveness import memory_of
from inspector.analysis.timing.prediction import prediction_of
from inspector.analysis.timing.recorded import recorded_run
from inspector.analysis.timing.schedule import Event, Run, nested
from inspector.analysis.timing.tasks import COMPUTE, MEMORY
from inspector.base.errors import HloError
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.control_flow import CallKind
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.program.op_name import Phase
from inspector.program.ops import HALO, Op
from inspector.program.scopes import Place, scopes_of


@dataclass(frozen=True, slots=True)
class TimelineEvent:
    """A kernel, a transfer, or a wait for a transfer."""

    computation: str
    instruction: str
    lane: str  # "compute", "memory", "host", or the mesh axes of a collective
    start: float  # of its first run, in seconds
    seconds: float  # of one run
    repeats: int
    scope: str | None
    phase: Phase | None
    op: Op = field(repr=False)
    timeline: "Timeline" = field(repr=False, compare=False)

    @property
    def source(self) -> str | None:
        """Its Python line, which for a collective is that of its cause."""
        return self.timeline.source_of(self.op)


def place_of_op(op: Op) -> Place:
    inst, call = owner_of(op)
    return call.scopes.place_in(call.context, inst)


def source_of_op(index: ModuleIndex, op: Op) -> str | None:
    return scopes_of(index).source(owner_of(op)[0])


def instructions_in(index: ModuleIndex, op: Op) -> list[Instruction]:
    """Returns the operation's instruction, and those that it holds if it is a fusion or an asynchronous call."""
    callees = index.transitive_callees(index.module.callees(op.inst))
    return [op.inst, *(inst for callee in callees for inst in callee.instructions)]


def transfer_kind(index: ModuleIndex, op: Op) -> str:
    """Returns a word for a transfer, such as "all-gather" or "copy"."""
    opcodes = [inst.opcode for inst in instructions_in(index, op)] if op.is_written else [op.kind]
    if kind := next((COLLECTIVE_KIND[opcode] for opcode in opcodes if opcode in COLLECTIVE_KIND), None):
        return kind
    return "halo exchange" if op.kind == HALO else "copy"


def _shares(entry: Run) -> Iterator[tuple[Op, str, float]]:
    for run, _, repeats, is_hidden in nested(entry):
        for event in () if is_hidden else run.kernels + run.waits:
            yield event.op, event.lane, event.seconds * repeats


@dataclass(frozen=True, eq=False)
class Timeline:
    """A loop's body is listed once, at its first trip."""

    seconds: float
    measured: bool
    run: Run = field(repr=False)
    index: ModuleIndex = field(repr=False)
    mesh: Mesh | None = field(default=None, repr=False)

    def source_of(self, op: Op) -> str | None:
        """Returns the operation's Python line. A collective has that of its cause, which takes time to find."""
        cause = cause_of(self.index, op.inst, self.mesh) if op.is_written else None
        return (cause and cause.source) or source_of_op(self.index, op)

    @cached_property
    def events(self) -> list[TimelineEvent]:
        """The kernels and the transfers, by start."""
        return self._described(
            (event, start, repeats)
            for run, start, repeats, _ in nested(self.run)
            for event in run.kernels + run.transfers
        )

    @cached_property
    def waits(self) -> list[TimelineEvent]:
        """The times when no kernel runs, by start. Each names the transfer that is waited for."""
        return self._described(
            (event, start, repeats)
            for run, start, repeats, is_hidden in nested(self.run)
            if not is_hidden
            for event in run.waits
        )

    @cached_property
    def parts(self) -> TimeParts:
        return parts_of(self.shares())

    @property
    def is_complete(self) -> bool:
        """Whether the events add up to `seconds`. A profile may have unnamed kernels, or some that ran side by side."""
        return isclose(self.run.seconds, self.seconds, rel_tol=0.01)

    def shares(self) -> Iterator[tuple[Op, str, float]]:
        """Yields the operation and the lane of each kernel and each wait, with the seconds that it adds to the step."""
        return _shares(self.run)

    def _described(self, placed: Iterable[tuple[Event, float, float]]) -> list[TimelineEvent]:
        found = []
        for event, offset, repeats in placed:
            inst, call = owner_of(event.op)
            place = place_of_op(event.op)
            found.append(
                TimelineEvent(
                    computation=call.computation.name,
                    instruction=inst.name,
                    lane=event.lane,
                    start=offset + event.start,
                    seconds=event.seconds,
                    repeats=max(1, round(repeats)),
                    scope=place.path,
                    phase=place.phase,
                    op=event.op,
                    timeline=self,
                )
            )
        return sorted(found, key=lambda event: event.start)

    @cached_property
    def bytes_in_use(self) -> dict[Op, int]:
        """The most bytes that are estimated to be live during each kernel and each wait.

        The estimate follows the order of the text. In another order, it stays at the first kernel yet to run.
        """
        live = memory_of(self.index).spaces[0].live_bytes
        steps = {op: step for step, op in enumerate(buffers_of(self.index).steps)}
        timed = [
            (start + event.start, is_kernel, event.op)
            for run, start, _, is_hidden in nested(self.run)
            for is_kernel, events in ((True, run.kernels), (False, run.waits))
            for event in (() if is_hidden else events)
        ]
        timed.sort(key=lambda one: one[0])
        pending = (steps.get(op, len(live)) if is_kernel else len(live) for _, is_kernel, op in reversed(timed))
        found: dict[Op, int] = {}
        reached = 0
        for (_, is_kernel, op), step in zip(timed, reversed(list(accumulate(pending, min)))):
            end = step + 1 if is_kernel else step
            found[op] = max(live[reached:end], default=live[max(0, reached - 1)])
            reached = min(len(live), max(reached, end)) if is_kernel else reached
        return found


def parts_of(shares: Iterable[tuple[Op, str, float]]) -> TimeParts:
    by_lane: defaultdict[str, float] = defaultdict(float)
    for _, lane, seconds in shares:
        by_lane[lane] += seconds
    compute, memory = by_lane.pop(COMPUTE, 0.0), by_lane.pop(MEMORY, 0.0)
    return TimeParts(compute, memory, dict(sorted(by_lane.items(), key=lambda item: -item[1])))


@cached
def timeline_of(index: ModuleIndex, chip: Chip | None, mesh: Mesh | None) -> Timeline:
    """Returns the timeline of a module without errors. Raises `HloError` if there is neither a chip nor a profile."""
    if step := step_time_of(index):
        return Timeline(step.seconds, True, recorded_run(index, step, mesh), index, mesh)
    if chip is None:
        raise HloError("a timeline needs a chip, such as h100, to predict times for, or a profile to take them from")
    prediction = prediction_of(index, chip, mesh)
    return Timeline(prediction.seconds, False, prediction.run, index, mesh)


def added_seconds(run: Run) -> dict[Instruction, float]:
    """Returns what each instruction adds to the step. An asynchronous call has the time of all that it runs."""
    found: defaultdict[Instruction, float] = defaultdict(float)
    for op, _, seconds in _shares(run):
        while op.region.kind is CallKind.ASYNC and op.region.owner:
            op = op.region.owner
        found[owner_of(op)[0]] += seconds
    return dict(found)
