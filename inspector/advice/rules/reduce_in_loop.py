"""Sums over devices that a loop finishes on every trip, only to add them up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.traffic import large_traffic, over_axes, saving_without
from inspector.analysis.caveats import expected_traffic
from inspector.analysis.collectives.causes import CauseKind, cause_of
from inspector.analysis.collectives.collectives import Collective, step_bytes
from inspector.analysis.collectives.forecast import device_ops
from inspector.base.formatting import format_bytes
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.trip_count import trip_count
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, byte_size
from inspector.program.op_name import Phase
from inspector.program.ops import TAKE_TILE, Op, Program, Value
from inspector.program.sources import short_source
from inspector.program.trace import first_way_back, forward_from, loop_around, moves_or_fuses, owners_of
from inspector.sharding.local_program import program_of
from inspector.sharding.obstacles import why_no_forecast
from inspector.sharding.splits import combining_opcode

_LINEAR = ("add", "subtract", "negate", "dynamic-update-slice", "concatenate")
_SCALING = ("multiply", "divide")
_SHRINKING = ("dynamic-slice", TAKE_TILE)  # what follows is a shard, whose sum over devices cannot wait


class _Accumulated(NamedTuple):
    """One of the arrays of an all-reduce, which a loop only adds up."""

    collective: Collective
    reduction: Op
    loop: Op
    scaling: Op | None  # between the all-reduce and the total
    share: float  # of the collective's traffic
    widening: float  # how many times as large an element of the total is

    @property
    def is_nested(self) -> bool:
        return loop_around(self.reduction) is not self.loop


def _is_scalar(program: Program, value: Value) -> bool:
    passed = first_way_back(program, value, moves_or_fuses)
    return any(isinstance(one.shape, ArrayShape) and one.shape.elements == 1 for one in passed)


def _bits(value: Value) -> int:
    return value.shape.element.bits if isinstance(value.shape, ArrayShape) else 1


def _is_sum(context: AdviceContext, reduction: Op) -> bool:
    module = context.index.module
    if reduction.exchange:
        return combining_opcode(module, reduction.operands[0].producer) == "add"
    return any(reducer.root.opcode == "add" for reducer in module.callees(reduction.inst))


def _accumulated(program: Program, collective: Collective, reduction: Op) -> Iterator[_Accumulated]:
    def is_linear(op: Op) -> bool:
        if op.kind in _SCALING:
            return any(_is_scalar(program, value) for value in op.operands[op.kind == "divide" :])
        return op.kind in _LINEAR or (moves_or_fuses(op) and op.kind not in (*_SHRINKING, *COLLECTIVE_KIND))

    loops = [owner for owner in owners_of(reduction) if owner.kind == "while"]
    sizes = [byte_size(value.local_shape) or 0 for value in reduction.operands]
    for number, term in enumerate(reduction.operands):
        uses = forward_from(program, reduction, number, is_linear)
        reached = dict.fromkeys(value for value, _ in uses.reached_from)
        ops = [value.producer for value in reached]
        # The total comes round again, so both operands of its addition are reached.
        additions = [op for op in ops if op.kind == "add" and all(value in reached for value in op.operands)]
        for loop in reversed(loops):
            totals = [value for value in loop.regions[1].parameters if value in reached]
            if totals and loop in map(loop_around, additions) and not any(loop in owners_of(op) for op in uses.ops):
                scaling = next((op for op in ops if op.kind in _SCALING and loop in owners_of(op)), None)
                share = sizes[number] / (sum(sizes) or 1)
                yield _Accumulated(collective, reduction, loop, scaling, share, _bits(totals[0]) / _bits(term))
                break


def _stays_in_loop(context: AdviceContext, one: _Accumulated) -> bool:
    """Returns False for a plain sum that only the CPU backend leaves there, or that XLA may yet move."""
    index = context.index
    is_final = not awaits_partitioning(index.module) and index.module.is_scheduled
    return bool(one.scaling) or one.is_nested or (is_final and backend_of(index) in (Backend.GPU, Backend.TPU))


def _help(context: AdviceContext, first: _Accumulated) -> str:
    local = "add up each device's own terms inside jax.shard_map, and call jax.lax.psum once after the loop"
    is_written = not first.collective.op or not first.collective.op.exchange
    if is_written and cause_of(context.index, first.reduction.inst, context.mesh).kind is CauseKind.EXPLICIT:
        return "add up each device's own terms, and move the psum or pmean to after the loop"
    if first.is_nested:
        return f"{local}; XLA does not move a sum out of an inner loop, such as a scan over layers, by itself"
    if first.scaling:
        line = context.source(first.scaling.inst)
        at = f" at {short_source(context.index, line)}" if line else ""
        return (
            f"add up the plain terms and scale the total after the loop, not each term{at}: XLA moves the all-reduce"
            " of total + grad out of a loop, but not that of total + grad / n"
        )
    return local


def _advice(context: AdviceContext, sums: list[_Accumulated], trips: int) -> Advice | None:
    shares: dict[int, float] = defaultdict(float)
    for one in sums:
        shares[id(one.collective)] += one.share * max(0.0, 1 - one.widening / trips)
    collectives = list({id(one.collective): one.collective for one in sums}.values())
    saved = round(sum(shares[id(one)] * step_bytes(one) for one in collectives))
    if saved < large_traffic(context):
        return None
    first = sums[0]
    line = context.source(first.loop.inst)
    where = f" at {short_source(context.index, line)}" if line else ""
    each = round(sum(one.share * step_bytes(one.collective) for one in sums) / first.loop.runs.times / trips)
    what = "gradients" if first.collective.phase is Phase.BACKWARD else "partial sums"
    saves = saving_without(context, [(one, shares[id(one)]) for one in collectives])
    return Advice(
        message=f"the loop{where} all-reduces {what} {over_axes(context, first.collective)} on each of its {trips:,}"
        f" trips ({format_bytes(each)} sent each time), although it only adds them up",
        help=_help(context, first),
        instructions=list(dict.fromkeys(one.site.instruction for one in collectives)),
        source=line,
        bytes=saved,
        seconds=saves.seconds,
        saves=saves,
        explains=[one.site.instruction for one in collectives],
    )


@advice_rule("reduce-in-loop")
def reduce_in_loop(context: AdviceContext) -> Verdicts:
    """A loop that adds up gradients should all-reduce their total once, and not each microbatch's.

    XLA moves the all-reduce of `total + grad` out of the loop. It leaves that of `total + grad / n`, and that of a
    gradient which an inner scan computes. A reduce-scatter is not reported, since it keeps the total sharded.

    Example:
        HloModule m, is_scheduled=true, num_partitions=4
        plus {
          a = f32[] parameter(0)
          b = f32[] parameter(1)
          ROOT sum = f32[] add(a, b)
        }
        more {
          state = (s32[], f32[1024,1024], f32[1024,1024]) parameter(0)
          i = s32[] get-tuple-element(state), index=0
          n = s32[] constant(8)
          ROOT less = pred[] compare(i, n), direction=LT
        }
        microbatch {
          state = (s32[], f32[1024,1024], f32[1024,1024]) parameter(0)
          i = s32[] get-tuple-element(state), index=0
          x = f32[1024,1024] get-tuple-element(state), index=1
          total = f32[1024,1024] get-tuple-element(state), index=2
          own = f32[1024,1024] tanh(x)
          grad = f32[1024,1024] all-reduce(own), channel_id=1, replica_groups={{0,1,2,3}}, use_global_device_ids=true,
            to_apply=plus
          n = f32[] constant(8)
          ns = f32[1024,1024] broadcast(n), dimensions={}
          part = f32[1024,1024] divide(grad, ns)
          sum = f32[1024,1024] add(total, part)
          one = s32[] constant(1)
          next = s32[] add(i, one)
          ROOT out = (s32[], f32[1024,1024], f32[1024,1024]) tuple(next, own, sum)
        }
        ENTRY main {
          x = f32[1024,1024] parameter(0)
          total = f32[1024,1024] parameter(1)
          zero = s32[] constant(0)
          state = (s32[], f32[1024,1024], f32[1024,1024]) tuple(zero, x, total)
          ROOT loop = (s32[], f32[1024,1024], f32[1024,1024]) while(state), condition=more, body=microbatch
        }
    """
    index = context.index
    if index.instructions("while") and context.may_gain_collectives and why_no_forecast(index):
        yield Unchecked.NOT_COMPILED
    by_loop: dict[Op, list[_Accumulated]] = defaultdict(list)
    for one in expected_traffic(index, context.mesh).collectives if index.instructions("while") else ():
        if one.opcode == "all-reduce" and one.executions != 1 and (one.bytes_sent or 0) >= SMALL_BYTES // 64:
            for op in device_ops(index, one)[:1]:
                if _is_sum(context, op):
                    for found in _accumulated(program_of(index), one, op):
                        if _stays_in_loop(context, found):
                            by_loop[found.loop].append(found)
    for loop, sums in by_loop.items():
        sums.sort(key=lambda one: one.share * step_bytes(one.collective), reverse=True)
        if (trips := trip_count(index, loop.inst)) is None:
            yield Unchecked.UNKNOWN_TRIPS
        elif trips > 1 and (advice := _advice(context, sums, trips)):
            yield advice
