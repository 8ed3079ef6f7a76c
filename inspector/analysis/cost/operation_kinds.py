"""The kind of work that an instruction does, in a handful of words. A fusion's is that of its heaviest part."""

from functools import cache

from inspector.analysis.cost.work import Work
from inspector.index.alike import first_alike
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND, CONTROL_FLOW, OPCODES
from inspector.ir.traits import FOLLOWING_START, meant_opcode
from inspector.program.matmuls import Matmul, MatmulKind
from inspector.text.metadata import metadata_of

_OPCODES_OF_KIND = {  # heaviest first
    "collective": {*COLLECTIVE_KIND, "send", "recv"},
    "linear algebra": {"cholesky", "triangular-solve"},
    "fft": {"fft"},
    "sort": {"sort", "topk"},
    "reduction": {"reduce", "reduce-window", "select-and-scatter", "scan"},
    "gather or scatter": {"gather", "scatter"},
}


def _matmul_kind(index: ModuleIndex, matmul: Matmul) -> str:
    if matmul.kind is MatmulKind.ATTENTION:
        return "attention"
    if matmul.kind is MatmulKind.KERNEL:
        return "Pallas kernel"
    if matmul.kind is MatmulKind.DOT:
        return "matmul"
    if backend_of(index) is Backend.TPU and "conv" not in metadata_of(matmul.inst).op_name.rpartition("/")[2]:
        return "matmul"  # a TPU writes every one as a convolution
    return "convolution"


@cache
def _kind_of_opcodes(opcodes: frozenset[str], has_flops: bool) -> str:
    for kind, members in _OPCODES_OF_KIND.items():
        if not opcodes.isdisjoint(members):
            return kind
    return "elementwise" if has_flops else "data movement"


def _opcodes_in(body: Computation) -> frozenset[str]:
    return frozenset([inst.opcode for inst in body.instructions])


@cache
def _kind_of_opcode(opcode: str, has_flops: bool) -> str | None:
    """Returns None for a fusion."""
    if opcode in FOLLOWING_START or opcode.endswith("-done"):
        return "wait"
    if opcode in CONTROL_FLOW:
        return "control flow"
    row = OPCODES.get(opcode)
    opcode = row.wraps if row and row.wraps else opcode
    if opcode == "custom-call":
        return "custom call"
    return None if opcode == "fusion" else _kind_of_opcodes(frozenset([opcode]), has_flops)


def operation_kind(index: ModuleIndex, inst: Instruction, work: Work) -> str:
    if work.matmuls and (matmul := work.largest_matmul):
        return _matmul_kind(index, matmul)
    if kind := _kind_of_opcode(meant_opcode(inst), work.other_flops > 0):
        return kind
    bodies = (index.fact_of(first_alike(index)[body], _opcodes_in) for body in index.module.callees(inst))
    return _kind_of_opcodes(next(bodies, frozenset()), work.other_flops > 0)
