"""Operations that cannot run on a sharded array, and so gather a large one."""

import re
from collections import defaultdict
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.traffic import (
    RESHARDING,
    costliest_first,
    forecast_reshards,
    large_traffic,
    least_forecast_bytes,
    over_axes,
    saving_without,
    spec_of,
    unless_repeated,
)
from inspector.analysis.collectives.causes import CauseKind, cause_of
from inspector.analysis.collectives.causes.flow import elements_of
from inspector.analysis.collectives.collectives import Collective, step_bytes
from inspector.base.formatting import format_bytes
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.origins import real_users
from inspector.ir.custom_calls import Role, custom_call_target, role_of
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays, byte_size
from inspector.program.op_name import parse_op_name
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.program.trace import first_way_back, forward_from, keeps, moves
from inspector.sharding.local_program import partitioning_of, program_of
from inspector.sharding.rules import rule_of
from inspector.text.metadata import metadata_of


class _Operation(NamedTuple):
    name: str
    help: str
    is_certain: bool = True  # False if it is also what a model does with a weight that FSDP gathers anyway


_LOCALLY = "shard the array along dimensions that it does not work along, and call it inside jax.shard_map"
_TOP_K = _Operation(
    "top-k", "take the top k of each shard inside jax.shard_map, then gather those candidates and take their top k"
)
_SORT = _Operation("sort", f"{_LOCALLY}; if only the first few are needed, take each shard's top_k there instead")
_FFT = _Operation("FFT", _LOCALLY)
_LINEAR_ALGEBRA = _Operation("matrix decomposition or solve", _LOCALLY)
_CUMULATIVE = _Operation("cumulative reduction", _LOCALLY)
_INDEXING = _Operation(
    "indexing", "shard the array along a dimension that is not indexed, or index each shard inside jax.shard_map", False
)
_KERNEL = _Operation(
    "custom call", "call it inside jax.shard_map, or give it a sharding rule with custom_partitioning", False
)
_UPDATE = _Operation(
    "update",
    "shard the array along a dimension that the update covers in full; or pad the new values to the array's shape and"
    " choose between the two with jnp.where; or update each shard inside jax.shard_map",
)
_RANDOM_BITS = _Operation(
    "random number generator",
    "leave jax_threefry_partitionable at its default of True, with which each device makes only its own bits;"
    " the numbers that a key gives will change",
)

# By opcode, or by JAX's primitive, which is all that is left of one that a backend has expanded.
_BY_NAME = {
    **dict.fromkeys(("topk", "top_k", "approx_top_k"), _TOP_K),
    "sort": _SORT,
    "fft": _FFT,
    **dict.fromkeys(
        "cholesky triangular-solve triangular_solve tridiagonal_solve lu qr geqrf eig eigh svd schur".split(),
        _LINEAR_ALGEBRA,
    ),
    **dict.fromkeys("cumsum cumprod cummax cummin cumlogsumexp _cumulative_reduction".split(), _CUMULATIVE),
    "gather": _INDEXING,
}
_KERNELS = (Role.UNKNOWN, Role.PALLAS_GPU, Role.GROUPED_GEMM, Role.TRANSFORMER_ENGINE_GROUPED_GEMM, Role.ELEMENTWISE)
_JITTED = re.compile(r"/jit\((\w++)\)")
_UPDATES = ("dynamic-update-slice", "scatter")
_DRAWS_BITS = re.compile(r"\b_(?:uniform|randint|threefry\w*)\b")  # JAX's functions
_SOLVERS = ("lapack_", "blas_", "cusolver", "hipsolver", "__cusolver$")


def _operation(inst: Instruction) -> _Operation | None:
    """None for what XLA can partition, and within `shard_map`, where the user has chosen the shards."""
    op_name = metadata_of(inst).op_name
    if "shard_map" in op_name or "shmap_body" in op_name:
        return None
    if inst.opcode in _UPDATES:  # the gradient of a lookup is one too, but not the user's to rewrite
        return None if "transpose(" in op_name else _UPDATE
    if role_of(inst) is Role.TOP_K:
        return _TOP_K
    if known := _BY_NAME.get(parse_op_name(op_name).operation) or _BY_NAME.get(inst.opcode):
        return known
    # The partitioner may gather for an earlier step of such a function of JAX's, as for `eigh`'s symmetrising.
    for function in _JITTED.findall(op_name):
        if (known := _BY_NAME.get(function)) and known.is_certain:
            return known
    target = custom_call_target(inst)
    if target.startswith(_SOLVERS):
        return _LINEAR_ALGEBRA
    return _KERNEL if target and role_of(inst) in _KERNELS else None


def _line(context: AdviceContext, inst: Instruction) -> str | None:
    """Its own, or else that of the nearest call around it, since a jitted function of JAX's has no lines inside."""
    index = context.index
    while not (source := context.source(inst)) and (callers := index.callers(index.parent[inst])):
        inst = callers[0]
    return source


def _subject(context: AdviceContext, operation: _Operation, source: str | None) -> str:
    return f"the {operation.name} at {short_source(context.index, source)}" if source else f"the {operation.name}"


def _draws_bits(collective: Collective) -> bool:
    """Returns whether it is for the old threefry, which splits one flat counter in halves and joins their bits."""
    inst = collective.site.instruction
    op_name = metadata_of(inst).op_name
    is_halving = parse_op_name(op_name).operation in ("split", "slice", "concatenate")
    return is_halving and bool(_DRAWS_BITS.search(f"{op_name} {collective.scope}"))


def _needing(context: AdviceContext, gather: Collective) -> tuple[_Operation, str | None] | None:
    """The operation that the gather is for, and its line."""
    inst = gather.site.instruction
    if _draws_bits(gather):
        return _RANDOM_BITS, _line(context, inst)
    if gather.opcode != "all-gather":
        return None
    users = real_users(context.index, inst, through_moves=True).instructions  # as its cause sees them
    found = [(operation, user) for user in users if (operation := _operation(user))]
    if not found:
        return None
    operation, user = max(found, key=lambda pair: pair[0].is_certain)
    kind = cause_of(context.index, inst, context.mesh).kind
    if kind is CauseKind.EXPLICIT or (kind is CauseKind.CONSTRAINT and len(found) < len(users)):
        return None
    if operation is _UPDATE and (kind is CauseKind.CONSTRAINT or len(found) < len(users)):
        return None
    if not operation.is_certain and (kind is not CauseKind.OPERAND_GATHER or len(found) < len(users)):
        return None
    return operation, _line(context, user)


def _gathers_target(context: AdviceContext, gather: Collective) -> bool:
    """Returns whether it makes whole the array that is updated. The new values may have to move in any case."""
    users = real_users(context.index, gather.site.instruction, through_moves=True).instructions
    return any(array.elements == elements_of(user) for _, array in arrays(gather.shape) for user in users)


def _after_partitioning(context: AdviceContext) -> Verdicts:
    alike: dict[tuple[_Operation, str | None], list[Collective]] = defaultdict(list)
    for collective in costliest_first(context.traffic.collectives):
        if collective.opcode in RESHARDING and step_bytes(collective) >= SMALL_BYTES // 8:
            if needing := _needing(context, collective):
                alike[needing].append(collective)
    large = large_traffic(context)
    for (operation, source), gathers in alike.items():
        if operation is _UPDATE and not any(_gathers_target(context, one) for one in gathers):
            continue
        total = sum(map(step_bytes, gathers))
        if total >= large:
            axes = " and ".join(dict.fromkeys(over_axes(context, one) for one in gathers))
            what = "make its bits in shards" if operation is _RANDOM_BITS else "run on its operand as it is sharded"
            yield Advice(
                message=f"{_subject(context, operation, source)} cannot {what}, so each"
                f" device gathers {format_bytes(max(one.result_bytes or 0 for one in gathers))} {axes}",
                help=operation.help,
                instructions=[one.site.instruction for one in gathers],
                source=source,
                bytes=total,
                seconds=context.network_seconds(gathers),
                saves=saving_without(context, [(one, 1) for one in gathers]),
            )
        else:
            yield from unless_repeated(gathers)


class _Forecast(NamedTuple):
    collective: Collective
    user: Instruction
    operand: str  # its size and sharding


def _sharded_operand(context: AdviceContext, user: Op) -> str | None:
    """Returns the size and the sharding of an operand that arrives sharded along a dimension that `user` works on."""
    partitioning = partitioning_of(context.index)
    op = next(op for op in partitioning.whole.ops_of(user.inst) if op.call is user.call)
    rule = rule_of(context.index, op)
    if rule is None:
        return None
    for operand, factors in zip(op.operands, rule.operands):
        # A cast before it may already run on the gathered array.
        casts = first_way_back(partitioning.whole, operand, lambda one: keeps(one) or one.kind == "convert")
        for tiling in map(partitioning.tiling_of, casts):
            if any(axes and rule.kept_whole.issuperset(parts) for axes, parts in zip(tiling.dims, factors)):
                return f"{format_bytes(byte_size(operand.shape))}, sharded as {spec_of(context, context.index, tiling)}"
    return None


def _before_partitioning(context: AdviceContext) -> Verdicts:
    for inst in context.index.instructions("gather", "reduce-window", "custom-call"):
        found = _operation(inst)
        is_foreseen = found is None or (found.is_certain and inst.opcode == "custom-call")
        if not is_foreseen and any((byte_size(operand.shape) or 0) >= SMALL_BYTES for operand in inst.operands):
            yield Unchecked.NOT_COMPILED  # only the partitioner knows what it will gather for these
            break
    opcodes = "sort", "topk", "fft", "cholesky", "triangular-solve", "custom-call", *_UPDATES
    candidates = context.index.instructions(*opcodes)
    operations = {inst: found for inst in candidates if (found := _operation(inst)) and found.is_certain}
    reshards = forecast_reshards(context) if operations or context.may_gain_collectives else []
    if reshards is None:
        if any(found is not _UPDATE for found in operations.values()):
            yield Unchecked.NOT_COMPILED
        return
    alike: dict[tuple[_Operation, str | None], list[_Forecast]] = defaultdict(list)
    for collective in reshards:
        if _draws_bits(collective):
            inst, size = collective.site.instruction, format_bytes(collective.result_bytes)
            alike[_RANDOM_BITS, _line(context, inst)].append(_Forecast(collective, inst, f"{size} of random bits"))
            continue
        users = forward_from(program_of(context.index), collective.op, 0, moves).ops if collective.op else []
        for user in users:
            if user.inst in operations and (operand := _sharded_operand(context, user)):
                alike[operations[user.inst], _line(context, user.inst)].append(
                    _Forecast(collective, user.inst, operand)
                )
                break
    for (operation, source), moved in alike.items():
        total = sum(step_bytes(one.collective) for one in moved)
        if total >= least_forecast_bytes(context):
            yield Advice(
                message=f"{_subject(context, operation, source)} works along a sharded dimension, so its operand"
                f" ({moved[0].operand}) will have to move between the devices",
                help=operation.help,
                instructions=list(dict.fromkeys(one.user for one in moved)),
                source=source,
                bytes=total,
                saves=saving_without(context, [(one.collective, 1) for one in moved]),
            )
        else:
            yield from unless_repeated(one.collective for one in moved)


@advice_rule("unshardable-op")
def unshardable_op(context: AdviceContext) -> Verdicts:
    """A top-k, sort, FFT, update, random draw or the like should not make every device gather a large array.

    XLA cannot split such an operation along the dimensions that it works on, and has no rule at all for most custom
    calls. It gathers the operand, and each device repeats the same work. Before partitioning, an operation is reported
    if its operand arrives sharded along such a dimension, and the bytes are forecast.

    Example:
        HloModule m, num_partitions=4
        ENTRY main {
          logits = f32[64,131072] parameter(0), sharding={devices=[1,4]<=[4]}
          ROOT best = (f32[64,8], s32[64,8]) topk(logits), k=8, largest=true
        }
    """
    if awaits_partitioning(context.index.module):
        return _before_partitioning(context)
    return _after_partitioning(context)
