"""What a rule of advice is given: the module, and the measures that all rules share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from inspector.advice.saving import Saving
from inspector.analysis.collectives.collectives import Collective, Traffic, traffic_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.op_work import device_work
from inspector.analysis.cost.roofline import collective_seconds
from inspector.analysis.memory.liveness import memory_of
from inspector.analysis.timing.prediction import prediction_of
from inspector.base.errors import HloError
from inspector.index.devices.annotations import awaits_partitioning, is_first_stage
from inspector.index.execution_counts import computation_runs
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays, byte_size
from inspector.planning.change import Change
from inspector.planning.outcome import Outcome, Predictor, predictor_for
from inspector.program.inline import inlined
from inspector.program.trace import forward_from, keeps, moves_or_fuses, ops_of
from inspector.text.metadata import source_line

SMALL_BYTES = 1 << 20  # less than this at stake is never worth a change, however small the module
_MOST_PREDICTIONS = 12  # for one module, since each partitions and times the whole of it
_LARGE_PEAK_BYTES = 10 << 30  # where the chip's memory is not known


@dataclass
class AdviceContext:
    index: ModuleIndex  # of a module without errors
    chip: Chip | None = None
    mesh: Mesh | None = None  # the user's own, if given
    explained: frozenset[Instruction] = frozenset()  # by advice on causes, which generic advice leaves alone
    _savings: dict[str, Saving | None] = field(default_factory=dict, init=False)  # by the change, as text

    @cached_property
    def first_stage(self) -> ModuleIndex | None:
        """The module as it was lowered, which may be `index` itself, or None if there is only a compiled one."""
        first = self.index.earliest or self.index
        return first if is_first_stage(first.module) else None

    @cached_property
    def predictor(self) -> Predictor | None:
        """What `what-if` would use. It is slow to make, so a rule asks for it only once it has a candidate."""
        if self.first_stage is None:
            return None
        try:
            return predictor_for(self.first_stage, self.chip, self.index if self.index.module.is_scheduled else None)
        except HloError:
            return None

    def _as_compiled(self, now: Outcome, fixed: Outcome) -> Outcome:
        """XLA may repeat less work under a bad plan than is forecast, and a fix saves only what it does repeat."""
        compiled = self.index.compiled or self.index
        if compiled is self.first_stage or fixed.matmul_flops >= now.matmul_flops:
            return now
        flops = sum(one.work.matmul_flops * one.times for one in device_work(compiled))
        return replace(now, matmul_flops=flops) if fixed.matmul_flops <= flops < now.matmul_flops else now

    def saving_of(self, change: Change) -> Saving | None:
        """Returns what `what-if` predicts the change to save, or None if it cannot. Each is predicted only once."""
        key = repr(change)
        if key not in self._savings and len(self._savings) < _MOST_PREDICTIONS and self.predictor:
            try:
                now, fixed = self.predictor.outcome(Change()), self.predictor.outcome(change)
                self._savings[key] = Saving.between(self._as_compiled(now, fixed), fixed)
            except HloError:
                self._savings[key] = None
        return self._savings.get(key)

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory that one device needs, by XLA's own total if there is one."""
        if not self.index.module.is_scheduled and self.predictor:
            return self.predictor.outcome(Change()).needed_bytes
        estimate = memory_of(self.index)
        return estimate.xla.total_bytes if estimate.xla else estimate.spaces[0].peak_bytes

    @property
    def is_short_of_memory(self) -> bool:
        """Whether a fix that trades time for memory is worth offering."""
        capacity = self.chip and self.chip.memory_bytes
        return self.peak_bytes > (capacity / 2 if capacity else _LARGE_PEAK_BYTES)

    @property
    def no_seconds(self) -> float | None:
        """The time that a fix saves if it leaves the step as fast as it was."""
        return 0.0 if self.chip else None

    @cached_property
    def seconds_by_instruction(self) -> Mapping[Instruction, float]:
        """What each adds to the predicted step, over all its runs. It is empty without a chip."""
        found: dict[Instruction, float] = {}
        for op, seconds in prediction_of(self.index, self.chip, self.mesh).shares.items() if self.chip else ():
            found[op.inst] = found.get(op.inst, 0.0) + seconds
        return found

    def step_seconds(self, instructions: Iterable[Instruction]) -> float | None:
        """Returns how much of the predicted step goes to running them or waiting for them, or None without a chip."""
        if self.chip is None:
            return None
        return sum(self.seconds_by_instruction.get(inst, 0.0) for inst in dict.fromkeys(instructions))

    @property
    def traffic(self) -> Traffic:
        return traffic_of(self.index, self.mesh)

    @cached_property
    def argument_bytes(self) -> int:
        shapes = (parameter.shape for parameter in self.index.module.entry.parameters)
        return sum(byte_size(array) or 0 for shape in shapes for _, array in arrays(shape))

    @cached_property
    def may_gain_collectives(self) -> bool:
        """Whether the module is yet to be partitioned, and has an array that is large enough to matter."""
        module = self.index.module
        instructions = (inst for computation in module.computations for inst in computation.instructions)
        return awaits_partitioning(module) and any((byte_size(inst.shape) or 0) >= SMALL_BYTES for inst in instructions)

    def times(self, inst: Instruction) -> int:
        """How often it runs in one step, with each loop of unknown length taken once."""
        runs = computation_runs(self.index).get(self.index.parent[inst])
        return runs.times if runs else 0

    def source(self, inst: Instruction) -> str | None:
        frame = source_line(self.index.module, inst)
        return str(frame) if frame else None

    def reader_source(self, inst: Instruction) -> str | None:
        """Returns the line of the nearest operation that reads the result, for what the compiler made without one."""
        program = inlined(self.index)
        ops = ops_of(program, inst)
        uses = (forward_from(program, op, 0, through) for through in (moves_or_fuses, keeps) for op in ops)
        return next(filter(None, (self.source(user.inst) for one in uses for user in one.ops)), None)

    def memory_seconds(self, bytes_accessed: int) -> float | None:
        if self.chip and self.chip.memory_bytes_per_second:
            return bytes_accessed / self.chip.memory_bytes_per_second
        return None

    def network_seconds(self, collectives: Iterable[Collective]) -> float | None:
        """Over the whole step. None without a chip, or if the time of one is not known."""
        if self.chip is None:
            return None
        total = 0.0
        for collective in collectives:
            seconds = collective_seconds(self.index, self.chip, collective)
            if seconds is None:
                return None
            total += seconds
        return total


@cached
def context_of(index: ModuleIndex, chip: Chip | None, mesh: Mesh | None) -> AdviceContext:
    return AdviceContext(index, chip, mesh)
