"""The cause of a collective in a forecast. The partitioner adds each for an operation, and so knows which needs it."""

from dataclasses import replace

from inspector.analysis.collectives.cause import Cause, CauseKind
from inspector.analysis.collectives.causes.constraints import spelling_of
from inspector.analysis.collectives.causes.explain import cause_of
from inspector.analysis.collectives.causes.naming import argument_text, axes_text, operation_text
from inspector.analysis.collectives.causes.reductions import reduction_cause
from inspector.analysis.collectives.causes.weights import is_input_data
from inspector.analysis.collectives.collectives import Collective
from inspector.analysis.collectives.forecast import origin_of
from inspector.index.module_index import ModuleIndex
from inspector.ir.custom_calls import ANNOTATIONS, role_of
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.sharding.local_program import is_halo, source_of, tiling


def _sum_cause(index: ModuleIndex, collective: Collective, op: Op) -> Cause:
    term = source_of(op.operands[0]).producer.inst
    if cause := reduction_cause(index, collective, term, term):
        return cause
    text = f"{operation_text(index, term)} leaves each device with a partial result, over {axes_text(collective)}"
    return Cause(CauseKind.PARTIAL_SUM, None, text, term)


def _move_cause(index: ModuleIndex, collective: Collective, op: Op) -> Cause:
    user, origin, axes = op.inst, origin_of(op), axes_text(collective)
    is_argument = origin.kind == "parameter" and origin.region.owner is None
    moved = argument_text(index, origin.inst) if is_argument else f"the result of {operation_text(index, origin.inst)}"
    if origin.kind == "parameter" and not is_argument:
        moved = "an array that a loop carries"
    is_returned = user is index.module.entry.root and (user.opcode == "tuple" or user is origin.inst)
    if role_of(user) in ANNOTATIONS or is_returned:
        at = f" at {short_source(index, collective.source)}" if collective.source and not is_returned else ""
        text = f"{moved} is given another sharding over {axes}, forced by {spelling_of(user)}{at}"
        return Cause(CauseKind.CONSTRAINT, None, text, user)
    operation = operation_text(index, user)
    if is_halo(op):
        return Cause(CauseKind.HALO, None, f"{operation} reads past the edge of each device's tile, over {axes}", user)
    if user is origin.inst:
        text = f"{operation} gives a result that is sharded otherwise over {axes} than what follows has it"
        return Cause(CauseKind.RESHARD, None, text, user)
    if collective.opcode != "all-gather":
        return Cause(CauseKind.RESHARD, None, f"{operation} needs {moved} sharded otherwise over {axes}", user)
    is_weight = is_argument and not is_input_data(index, origin.inst, user)
    kind = CauseKind.WEIGHT_GATHER if is_weight else CauseKind.OPERAND_GATHER
    return Cause(kind, None, f"{moved} is sharded over {axes}, and {operation} needs it whole", user)


def forecast_cause(collective: Collective) -> Cause:
    """Returns why a collective of a forecast is there. The line to blame is the collective's own."""
    op = collective.op
    assert op
    index = op.call.scopes.index
    if op.exchange is None:
        cause = cause_of(index, op.inst, None)
    elif tiling(op.operands[0]).partial:
        cause = _sum_cause(index, collective, op)
    else:
        cause = _move_cause(index, collective, op)
    return replace(cause, source=collective.source)
