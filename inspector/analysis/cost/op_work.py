"""The work of each operation of a program: on one device, or before partitioning on whole arrays."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inspector.analysis.collectives.forecast import origin_of
from inspector.analysis.cost.ideal_fusion import awaits_fusion, ideally_fused_bytes
from inspector.analysis.cost.work import NO_WORK, Work, work_counter
from inspector.index.devices.annotations import awaits_partitioning, device_count, is_manual_boundary
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Instruction
from inspector.ir.tiling import size_of
from inspector.program.inline import inlined
from inspector.program.matmuls import Matmul
from inspector.program.ops import Call, Op, Program
from inspector.program.scopes import Place
from inspector.sharding.local_program import program_of
from inspector.sharding.manual import ManualAxes
from inspector.sharding.plan import plan_of


class OpWork(NamedTuple):
    """An operation, and what one run of it does."""

    op: Op
    work: Work
    fused_bytes: int  # as `work.bytes_accessed`, but with perfect fusion if the module is not fused yet
    copies: int = 1  # in `whole_work`, the devices of a manual region that each run it on their own part

    @property
    def times(self) -> int:
        """The factor that turns its work into that of a whole step."""
        return self.op.call.runs.times * self.copies


class MatmulRun(NamedTuple):
    op: Op  # the matmul, or the fusion that holds it
    matmul: Matmul
    place: Place
    times: int  # in a whole step

    @property
    def flops(self) -> int:
        return self.matmul.flops * self.times


def work_by_op(program: Program) -> list[OpWork]:
    """Returns the operations that do any work on a device, in the order that they run."""
    counter = work_counter(program.index)
    works = {op: work for op in program.ops if (work := counter.of_op(op)) is not NO_WORK}
    if not awaits_fusion(program.index):
        return [OpWork(op, work, work.bytes_accessed) for op, work in works.items()]
    fused = ideally_fused_bytes(program, works, counter.size)
    return [OpWork(op, work, fused.get(op, 0)) for op, work in works.items()]


@cached
def device_work(index: ModuleIndex) -> list[OpWork]:
    """Returns the work of one device, for a module without errors."""
    return work_by_op(program_of(index)) if awaits_partitioning(index.module) or index.compiled else whole_work(index)


def is_per_device(index: ModuleIndex) -> bool:
    """Returns whether `whole_work` is one device's, as it is for a compiled module and for what stands in for one."""
    return index.compiled is not None or not awaits_partitioning(index.module)


@cached
def whole_work(index: ModuleIndex) -> list[OpWork]:
    """Returns the work of what the text has. It is on whole arrays unless `is_per_device`."""
    if index.compiled:  # it shows what the compiled module will do, and so with fusion
        written = (one for one in device_work(index) if one.op.is_written)
        return [one._replace(work=one.work._replace(bytes_accessed=one.fused_bytes)) for one in written]
    program = inlined(index)
    works = work_by_op(program)
    if not awaits_partitioning(index.module) or not any(map(is_manual_boundary, index.instructions("custom-call"))):
        return works
    manual = ManualAxes(program, plan_of(program, device_count(index.module)))
    return [one._replace(copies=size_of(manual.of_op(one.op))) for one in works]


def owner_of(op: Op) -> tuple[Instruction, Call]:
    """Returns the instruction, outside any fusion, that an operation of a device's program counts towards.

    A collective that an output's sharding or a loop's state needs has no place, and counts towards what it moves.
    """
    if op.exchange and op.place == Place() and (origin := origin_of(op)).place != Place():
        op = origin
    inst, call = op.inst, op.call
    while call.caller and call.parent and call.caller.opcode == "fusion":
        inst, call = call.caller, call.parent
    return inst, call


def matmul_runs(works: Iterable[OpWork]) -> Iterator[MatmulRun]:
    """Yields each matmul with its own place, since a fusion may hold matmuls of several scopes and phases."""
    for one in works:
        op, matmuls = one.op, one.work.matmuls
        if len(matmuls) == 1:
            yield MatmulRun(op, matmuls[0], op.place, one.times)
        elif matmuls:
            context = op.call.context._replace(place=op.place)
            for matmul in matmuls:
                yield MatmulRun(op, matmul, op.call.scopes.place_in(context, matmul.inst), one.times)
