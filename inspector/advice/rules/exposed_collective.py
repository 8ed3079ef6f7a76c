"""Collectives that a device waits for although it has other work to do."""

from collections import defaultdict
from collections.abc import Iterator

from inspector.advice.context import AdviceContext
from inspector.advice.overlap_flags import gpu_help, tpu_help
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.advice.traffic import costliest_first, large_traffic, over_axes, unless_repeated
from inspector.analysis.collectives.collectives import Collective, step_bytes
from inspector.analysis.collectives.overlap import is_marked
from inspector.analysis.cost.work import NO_WORK, work_of
from inspector.base.formatting import format_bytes, plural
from inspector.index.dependence import execution_order
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import CONTROL_FLOW
from inspector.ir.traits import awaits_done

_SHORT_BYTES = 8 << 20  # sending less takes about as long as a launch, so schedulers rightly leave it in line
_MOST_CHECKED = 512  # of one computation's collectives, since each takes a bit for every instruction


def _is_exposed(collective: Collective) -> bool:
    overlap = collective.overlap
    return overlap is not None and not overlap.instructions and (collective.bytes_sent or 0) >= _SHORT_BYTES


def _scheduled(index: ModuleIndex, inst: Instruction) -> Instruction:
    """The fusion or asynchronous wrapper around it, or else itself."""
    while (callers := index.callers(index.parent[inst])) and callers[0].opcode not in CONTROL_FLOW:
        inst = callers[0]
    return inst


def _is_asynchronous(index: ModuleIndex, inst: Instruction) -> bool:
    scheduled = _scheduled(index, inst)
    return awaits_done(inst) or awaits_done(scheduled) or is_marked(index, scheduled)


def _ordered_with(computation: Computation, bits: dict[Instruction, int]) -> dict[Instruction, int]:
    """For each instruction, the bits of those that have to run before it or after it."""
    order = execution_order(computation)
    before: dict[Instruction, int] = defaultdict(int, bits)
    after: dict[Instruction, int] = defaultdict(int, bits)
    for inst in order:
        for earlier in inst.inputs:
            before[inst] |= before[earlier]
    for inst in reversed(order):
        for earlier in inst.inputs:
            after[earlier] |= after[inst]
    return {inst: before[inst] | after[inst] for inst in order}


def _hideable(
    index: ModuleIndex, computation: Computation, collectives: list[Collective]
) -> Iterator[tuple[Collective, Iterator[Instruction]]]:
    """Yields those beside which a matmul or an operation on as many bytes could run, with all that could."""
    bits: dict[Instruction, int] = defaultdict(int)
    for number, collective in enumerate(collectives):
        bits[_scheduled(index, collective.site.instruction)] |= 1 << number
    works = work_of(index)
    computing = [
        (inst, ordered)
        for inst, ordered in _ordered_with(computation, bits).items()
        if (work := works.get(inst, NO_WORK)).bytes_accessed >= _SHORT_BYTES // 8 and (work.matmuls or work.other_flops)
        if inst not in bits
    ]

    def free_of(number: int) -> Iterator[Instruction]:
        return (inst for inst, ordered in computing if not ordered >> number & 1)

    for number, collective in enumerate(collectives):
        sent = collective.bytes_sent or 0
        if any(works[inst].matmuls or works[inst].bytes_accessed >= sent for inst in free_of(number)):
            yield collective, free_of(number)


def _hidden_seconds(context: AdviceContext, hideable: list[tuple[Collective, Iterator[Instruction]]]) -> float | None:
    """Returns the most that overlap saves: each wait, for as long as work that hides no other could fill it."""
    if context.chip is None:
        return None
    spare = dict(context.seconds_by_instruction)
    total = 0.0
    for collective, free in hideable:
        wait = waited = spare.pop(_scheduled(context.index, collective.site.instruction), 0.0)
        for inst in free:
            if not wait:
                break
            used = min(wait, spare.get(inst, 0.0))
            spare[inst] = spare.get(inst, 0.0) - used
            wait -= used
        total += waited - wait
    return total


@advice_rule("exposed-collective")
def exposed_collective(context: AdviceContext) -> Verdicts:
    """A large collective should run beside other work, on a backend that can overlap the two.

    It is reported if the schedule of a GPU or TPU module puts nothing between its start and its end, although the
    same computation has a matmul or another large operation that neither needs it nor feeds it. One that everything
    waits for, such as the all-reduce between two layers under tensor parallelism, is not.

    Example:
        HloModule m, is_scheduled=true, num_partitions=4
        ENTRY main {
          w = f32[1024,4096] parameter(0)
          x = f32[4096,4096] parameter(1)
          start = (f32[1024,4096], f32[4096,4096]) all-gather-start(w), dimensions={0}, channel_id=1,
            replica_groups={{0,1,2,3}}, use_global_device_ids=true, backend_config={"operation_queue_id":"0"}
          whole = f32[4096,4096] all-gather-done(start)
          h = f32[4096,4096] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
          ROOT y = f32[4096,4096] dot(h, whole), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        }
    """
    index = context.index
    if not index.module.is_scheduled:
        is_large = any((one.bytes_sent or 0) >= _SHORT_BYTES for one in context.traffic.collectives)
        if (is_large or context.may_gain_collectives) and backend_of(index) is not Backend.CPU:
            yield Unchecked.NOT_COMPILED
        return
    by_computation: dict[Computation, list[Collective]] = defaultdict(list)
    unexplained = (one for one in context.traffic.collectives if one.site.instruction not in context.explained)
    for collective in costliest_first(filter(_is_exposed, unexplained)):
        by_computation[index.parent[_scheduled(index, collective.site.instruction)]].append(collective)
    if not by_computation or (backend := backend_of(index)) is Backend.CPU:
        return
    if any(len(collectives) > _MOST_CHECKED for collectives in by_computation.values()):
        yield Unchecked.TOO_MANY
    hideable = [
        one
        for computation, collectives in by_computation.items()
        for one in _hideable(index, computation, collectives[:_MOST_CHECKED])
    ]
    exposed = costliest_first(collective for collective, _ in hideable)
    total = sum(map(step_bytes, exposed))
    if total < large_traffic(context):
        yield from unless_repeated(exposed)
        return
    if backend is None:
        yield Unchecked.UNKNOWN_BACKEND
        return
    first = exposed[0]
    blocking = [one for one in exposed if not _is_asynchronous(index, one.site.instruction)]
    message = (
        f"nothing runs during the {first.opcode} of {format_bytes(first.result_bytes)} {over_axes(context, first)},"
        " although there is work that does not depend on it"
    )
    if len(exposed) > 1:
        message += f", and the same goes for {plural(len(exposed) - 1, 'other collective')}"
    yield Advice(
        message=message,
        help=gpu_help(context, exposed) if backend is Backend.GPU else tpu_help(context, blocking),
        instructions=[one.site.instruction for one in exposed],
        source=first.source,
        bytes=total,
        seconds=context.network_seconds(exposed),
        saves=Saving(seconds=_hidden_seconds(context, hideable), bytes_sent=0, matmul_flops=0),
        is_generic=True,
    )
