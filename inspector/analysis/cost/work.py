"""What one execution of each instruction does: its flops and its bytes. `xla_cpu_cost.py` is XLA's own model."""

from collections.abc import Hashable
from math import log2, prod
from typing import NamedTuple

from inspector.analysis.cost.bytes_accessed import ByteCounter
from inspector.index.alike import first_alike, form_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.control_flow import unwrapped
from inspector.ir.custom_calls import PALLAS_KERNELS, TOUCHES_NO_DATA, Role, custom_call_target, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import ELEMENTWISE, OPCODES, PLAIN_OPCODES, Family
from inspector.ir.shape import ArrayShape, arrays, is_known
from inspector.ir.traits import FOLLOWING_START
from inspector.program.dilation import dilated_flops
from inspector.program.matmuls import (
    Matmul,
    MatmulKind,
    is_matmul,
    matmul_of,
    pallas_estimate,
)
from inspector.program.ops import HALO, Op

# Calls and loops cost what their bodies do, and those are counted by themselves.
_RUNS_A_BODY = frozenset({"call", "call-start", "while", "conditional", "async-start"})
_FREE = (
    _RUNS_A_BODY
    | {name for name in PLAIN_OPCODES if OPCODES[name].family is Family.TUPLE}
    | {"parameter", "constant", "bitcast", "partition-id", "replica-id", "get-dimension-size"}
    | FOLLOWING_START
)
_CASTS = ("convert", "bitcast-convert")
_MOVES = (Role.MOVE_TO_HOST, Role.MOVE_TO_DEVICE)


class Work(NamedTuple):
    """Of one execution on one device. A fusion's includes all that is inside it."""

    matmuls: tuple[Matmul, ...] = ()
    other_flops: int = 0
    bytes_accessed: int = 0
    unknown: str = ""  # why it does more than these figures say

    @property
    def matmul_flops(self) -> int:
        return sum(matmul.flops for matmul in self.matmuls if matmul.kind is not MatmulKind.ATTENTION)

    @property
    def attention_flops(self) -> int:
        return sum(matmul.flops for matmul in self.matmuls if matmul.kind is MatmulKind.ATTENTION)

    @property
    def largest_matmul(self) -> Matmul | None:
        return max(self.matmuls, key=lambda matmul: matmul.flops, default=None)


NO_WORK = Work()


def _dims(inst: Instruction) -> tuple[int, ...]:
    """Of its result, or of the first of several."""
    shape = inst.shape
    return shape.dims if isinstance(shape, ArrayShape) else next((array.dims for _, array in arrays(shape)), (0,))


def _other_flops(inst: Instruction) -> int:
    """One for each result element of arithmetic and each input element of a reduction, and the usual counts else."""
    opcode, attributes, role = inst.opcode, inst.attributes, role_of(inst)
    if opcode in ELEMENTWISE or role is Role.ELEMENTWISE:
        return 0 if opcode in _CASTS else prod(_dims(inst))
    if opcode in ("rng", "rng-bit-generator"):
        return sum(array.elements for _, array in arrays(inst.shape))
    if not inst.operands:
        return 0
    dims = _dims(inst.operands[0])
    if opcode in ("reduce", "scan", "topk") or opcode.startswith("batch-norm") or role is Role.TOP_K:
        return prod(dims)
    if opcode in ("all-reduce", "all-reduce-start", "reduce-scatter"):
        return sum(prod(_dims(operand)) for operand in inst.operands)
    if opcode in ("reduce-window", "select-and-scatter"):
        positions = _dims(inst if opcode == "reduce-window" else inst.operands[1])
        return prod(window.pairs_on_data(*sizes) for window, *sizes in zip(attributes.window, dims, positions))
    if opcode == "scatter":
        return prod(_dims(inst.operands[-1]))
    if opcode == "sort":
        return round(prod(dims) * log2(max(2, prod(dims[axis] for axis in attributes.dimensions))))
    if opcode == "fft":
        return round(5 * prod(dims) * log2(max(2, prod(attributes.fft_length))))
    side = min(dims[-2:], default=0)
    if opcode == "cholesky" or role is Role.CHOLESKY:
        return prod(dims) * side // 3
    if role is Role.QR:  # by Householder reflections
        return 2 * prod(dims) * side - 2 * prod(dims[:-2]) * side**3 // 3
    return prod(_dims(inst)) * side if opcode == "triangular-solve" or role is Role.TRIANGULAR_SOLVE else 0


class WorkCounter:
    """Counts the work of a module's instructions and operations. The module has no errors."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._bytes = ByteCounter(index)
        self._first_alike = first_alike(index)
        self._fused: dict[Computation, Work] = {}
        self._matmul_positions: dict[Computation, list[int]] = {}  # in the first of alike bodies
        self._known: dict[Hashable, Work] = {}
        self._known_flops: dict[Hashable, Work] = {}
        self.size = self._bytes.size
        for body, first in self._first_alike.items():
            self._fused[body] = self._add_fused(body) if body is first else self._as_alike(body, first)

    def _add_fused(self, body: Computation) -> Work:
        matmuls: tuple[Matmul, ...] = ()
        other_flops = 0
        unknown = ""
        positions = self._matmul_positions[body] = []
        for position, inst in enumerate(body.instructions):
            if inst.opcode in _RUNS_A_BODY:
                unknown = f"what a {inst.opcode} inside a fusion does is not counted"
            elif inst.opcode not in _FREE:
                inner = self._flops(inst)
                if inner.matmuls:
                    matmuls += inner.matmuls
                    positions.append(position)
                other_flops += inner.other_flops
                unknown = unknown or inner.unknown
        return Work(matmuls=matmuls, other_flops=other_flops, unknown=unknown)

    def _as_alike(self, body: Computation, first: Computation) -> Work:
        """Returns the work of the first alike body, with this one's own matmuls."""
        work = self._fused[first]
        if not work.matmuls:
            return work
        inner = [self._flops(body.instructions[position]).matmuls for position in self._matmul_positions[first]]
        return Work(sum(inner, ()), *work[1:])

    def _is_readable(self, inst: Instruction) -> bool:
        """Returns False for an unknown opcode, attribute or size. One that we have made up has none."""
        if inst not in self._index.parent:
            return True
        return self._index.is_well_formed(inst) and all(is_known(one.shape) for one in (inst, *inst.operands))

    def _flops(self, inst: Instruction) -> Work:
        key = form_of(inst)
        work = self._known_flops.get(key)
        if work is None:
            work = self._known_flops[key] = self._own_flops(inst)
        if work.matmuls:
            return Work((self._at_own_width(Matmul(inst, *work.matmuls[0][1:])),))
        return self._fused[self._body(inst)] if inst.opcode == "fusion" and not work.unknown else work

    def _body(self, fusion: Instruction) -> Computation:
        return self._index.module.by_name[fusion.attributes.callees[0]]

    def _own_flops(self, inst: Instruction) -> Work:
        """Returns the flops that follow from its form, which leaves out a fusion's body."""
        if not self._is_readable(inst):
            return Work(unknown=f"{inst.opcode} has an opcode, attribute or size that is not known")
        if is_matmul(inst):
            if matmul := matmul_of(inst):
                return Work(matmuls=(matmul,))
            return Work(unknown=f"{custom_call_target(inst) or inst.opcode} does not say what it computes")
        if inst.opcode == "custom-call" and role_of(inst) is Role.UNKNOWN:
            return Work(unknown=f"what {custom_call_target(inst)} computes is not known")
        flops = _other_flops(inst)
        return Work(other_flops=flops) if flops else NO_WORK

    def _at_own_width(self, matmul: Matmul) -> Matmul:
        if not self._index.own_types:
            return matmul
        types = [self._index.own_types.get((operand, ())) for operand in matmul.inst.operands[:2]]
        return matmul._replace(element=types[0]) if types and types[0] and all(types) else matmul

    def _work(self, inst: Instruction) -> Work:
        if not self._is_readable(inst):
            return self._flops(inst)
        inner = unwrapped(inst)
        role = role_of(inner)
        if role in TOUCHES_NO_DATA:
            return NO_WORK
        flops = self._flops(inner)
        if role in _MOVES:  # the other end is the host's memory
            accessed = self._bytes.size(inner.shape)
        elif role in PALLAS_KERNELS:
            accessed = pallas_estimate(inner, "bytes_accessed") or self._bytes.of(inner)
        else:
            accessed = self._bytes.of(inner)
        work = Work(flops.matmuls, flops.other_flops, accessed, flops.unknown)
        return NO_WORK if work == NO_WORK else work

    def of(self, inst: Instruction) -> Work:
        """Returns its work at the shapes that the text has. It is `NO_WORK` itself if there is none."""
        if inst.opcode in _FREE:
            return NO_WORK
        key = form_of(inst)
        body = self._index.module.by_name.get(inst.attributes.callees[0]) if inst.attributes.callees else None
        if body in self._first_alike:
            key += (self._first_alike[body],)
        work = self._known.get(key)
        if work is None:
            work = self._known[key] = self._work(inst)
        elif work.matmuls:
            flops = self._fused[body] if body in self._fused else self._flops(unwrapped(inst))
            return Work(flops.matmuls, *work[1:])
        return work

    def of_op(self, op: Op) -> Work:
        """Returns its work on one device. Each matmul has that device's flops, and the instruction that is written."""
        if op.exchange and op.kind == HALO:
            return Work(bytes_accessed=2 * op.exchange.bytes_sent)
        alike: Hashable = None  # what a collective that partitioning adds does follows from its kind and shapes
        if not op.exchange:
            work = self.of(op.inst) if op.kind == op.inst.opcode else NO_WORK
            is_partitioned = op.results and op.results[0].tiling
            if work is NO_WORK or not (is_partitioned or self._index.own_types):
                return work
            if work.unknown and not self._is_readable(op.inst):
                return work
            if not is_partitioned:
                return work._replace(bytes_accessed=self._work(op.local_inst).bytes_accessed)
            alike = op.inst if work.matmuls or op.kind.startswith("fusion") else form_of(op.inst)
        # The numbers of the operands tell when one is given twice, and so read once.
        operands = [(op.operands.index(value), value.local_shape.identity) for value in op.operands]
        filled = op.kind == "convolution" and dilated_flops(op)
        signature = alike, op.kind, filled, *operands, *[value.local_shape.identity for value in op.results]
        if (local := self._known.get(signature)) is None:
            local = self._known[signature] = self._local_work(op)
        return local

    def _local_work(self, op: Op) -> Work:
        local_inst = op.local_inst
        work = self._work(local_inst)
        written = self.of(op.inst).matmuls if op.is_written and op.kind != "fusion" else ()
        if not written:
            return work
        if work.matmuls and written[0].kind in (MatmulKind.DOT, MatmulKind.CONVOLUTION):
            flops = dilated_flops(op) or work.matmuls[0].flops
        else:  # its flops do not follow from its shapes alone, so they are shared out as its result is
            flops = written[0].flops * prod(_dims(local_inst)) // max(1, prod(_dims(op.inst)))
        return work._replace(matmuls=(written[0]._replace(flops=flops),), unknown="")


@cached
def work_counter(index: ModuleIndex) -> WorkCounter:
    return WorkCounter(index)


@cached
def work_of(index: ModuleIndex) -> dict[Instruction, Work]:
    """Returns the work of each instruction that does any and is not inside a fusion, for a module without errors."""
    counter = work_counter(index)
    unfused = (inst for inst, computation in index.parent.items() if computation not in index.fused)
    return {inst: work for inst in unfused if (work := counter.of(inst)) is not NO_WORK}
