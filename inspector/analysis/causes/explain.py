"""The cause of one collective."""

from inspector.analysis.cache import cached
from inspector.analysis.causes.cause import Cause, CauseKind
from inspector.analysis.dataflow.origins import origin_of
from inspector.analysis.dataflow.real_users import real_users
from inspector.analysis.devices.participants import collective_kind
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.model.op_name import parse_op_name
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction
from inspector.text.metadata import metadata_of, source_line


def _cause(index: ModuleIndex, kind: CauseKind, culprit: Instruction | None, blamed: Instruction) -> Cause:
    frame = source_line(index.module, blamed)
    return Cause(kind=kind, source=str(frame) if frame else None, text=str(kind), culprit=culprit)


@cached
def cause_of(index: ModuleIndex, inst: Instruction, mesh: Mesh | None = None) -> Cause:
    """`inst` is the instruction of one of `traffic_of`'s collectives."""
    operation = parse_op_name(metadata_of(inst).op_name).operation
    user = next(iter(real_users(index, inst, through_moves=True).instructions), None)
    if operation.startswith(("psum", "all_gather", "ppermute", "all_to_all", "reduce_scatter")):
        return _cause(index, CauseKind.EXPLICIT, user, inst)
    if operation == "sharding_constraint":
        return _cause(index, CauseKind.CONSTRAINT, user, inst)
    origin = origin_of(index, inst.operands[0], through_moves=True).end.inst
    if collective_kind(inst) in ("all-reduce", "reduce-scatter"):
        return _cause(index, CauseKind.PARTIAL_SUM, origin, inst)
    if collective_kind(inst) == "all-gather" and user:
        is_argument = origin in index.module.entry.parameters
        return _cause(index, CauseKind.WEIGHT_GATHER if is_argument else CauseKind.OPERAND_GATHER, user, user)
    return Cause(kind=CauseKind.UNKNOWN, source=None, text="the module does not show why")
