"""What each operation of a program asks of the device and of its links, and for how long."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from inspector.analysis.collectives.collectives import Collective, Traffic
from inspector.analysis.cost.chip import Chip, Interconnect, Rates
from inspector.analysis.cost.network import axes_name
from inspector.analysis.cost.op_work import OpWork
from inspector.analysis.cost.work import work_counter
from inspector.analysis.timing.kernels import KernelTime, KernelTimer
from inspector.analysis.timing.transfers import CollectiveTimer, TransferTime, timed_kind
from inspector.index.devices.backend import Backend, backend_of
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Instruction
from inspector.ir.shape import HOST_MEMORY, ArrayShape, arrays, subshape
from inspector.ir.traits import awaits_done, result_index
from inspector.program.fusion import Kernel, awaits_fusion, predicted_fusion
from inspector.program.ops import Op, Program, Value

COMPUTE, MEMORY, HOST = "compute", "memory", "host"  # the lanes, beside one for the collectives along each mesh axis

_IS_SYNC = re.compile(r'is_sync\\?": *true')
_UPDATES = {"dynamic-update-slice": 1, "scatter": 2}  # how often each passes over the part that it changes
_COMBINED = ("all-gather", "all-reduce", "reduce-scatter")
_NO_TIME = TransferTime()
_RELAYED = ("reshape", "bitcast")


@dataclass(slots=True)
class Transfer:
    """Work that can go on beside the device's kernels."""

    op: Op  # that a wait for it counts towards
    lane: str
    links: tuple[Hashable, ...]  # transfers that share any take turns
    time: TransferTime
    memory_seconds: float
    blocks: bool = False
    ends_at: Op | None = None  # the last of the fusions that a TPU spreads it over
    combines_with: Hashable = None  # the compiler may join those that have the same
    size: int = 0


def is_sync(inst: Instruction) -> bool:
    return bool(_IS_SYNC.search(inst.attributes.backend_config))


def _is_on_host(values: Iterable[Value]) -> bool:
    return any(isinstance(one.shape, ArrayShape) and one.shape.memory_space == HOST_MEMORY for one in values)


def host_direction(op: Op) -> Role | None:
    if op.kind == "custom-call" and (role := role_of(op.inst)) in (Role.MOVE_TO_HOST, Role.MOVE_TO_DEVICE):
        return role
    result = subshape(op.inst.shape, result_index(op.inst)) or op.inst.shape
    if any(array.memory_space == HOST_MEMORY for _, array in arrays(result)):
        return Role.MOVE_TO_HOST
    return Role.MOVE_TO_DEVICE if _is_on_host(op.operands) else None


class Tasks:
    """The kernel and the transfer of each operation. A fusion that holds a collective has both."""

    def __init__(
        self, program: Program, works: list[OpWork], traffic: Traffic, chip: Chip, rates: Rates, kept: set[Value]
    ) -> None:
        """`kept` are the arguments that are not donated, which XLA must copy before it updates them."""
        index = program.index
        self.kernels: dict[Op, KernelTime] = {}
        self.transfers: dict[Op, Transfer] = {}
        self.untimed: list[Collective] = []  # for want of a size or a bandwidth
        # The CPU's compiler overlaps nothing, so its schedule says little about an accelerator's.
        self.keeps_schedule = index.module.is_scheduled and backend_of(index) is not Backend.CPU
        self._program = program
        self._rates = rates
        self._kept = kept
        self._kernel_timer = KernelTimer(chip, rates)
        self._size = work_counter(index).size
        shapes = {op.inst.shape.identity: op.inst.shape for op in program.ops}.values()
        self._has_host_arrays = any(array.memory_space == HOST_MEMORY for one in shapes for _, array in arrays(one))
        self._add_collectives(traffic, chip)
        moved = self._bytes_once_fused(works) if awaits_fusion(program) else None
        for one in works:
            self._add_work(one, one.work.bytes_accessed if moved is None else moved.get(one.op))

    def _holders(self, inst: Instruction) -> Iterator[Op]:
        """Yields the operations of a written collective, or of the fusions that hold it."""
        index, waiting = self._program.index, [inst]
        for one in waiting:
            if index.parent[one] in index.fused:
                waiting += index.callers(index.parent[one])
            else:
                yield from self._program.ops_of(one)

    def _is_scattered(self, op: Op, group_size: int) -> bool:
        """Returns whether each device keeps only its slice of an all-reduce, which XLA then makes a reduce-scatter."""
        if op.kind != "all-reduce" or len(op.results) != 1:
            return False
        users = self._program.users(op.results[0])
        while len(users) == 1 and users[0].kind in _RELAYED:
            users = self._program.users(users[0].results[0])
        if len(users) != 1 or users[0].kind != "dynamic-slice":
            return False
        return users[0].results[0].local_elements * group_size == op.results[0].local_elements

    def _add_collectives(self, traffic: Traffic, chip: Chip) -> None:
        index = self._program.index
        timer = CollectiveTimer(chip, self._rates, traffic.mesh.devices.size, index.target)
        for collective in traffic.collectives:
            links: tuple[Hashable, ...] = ("links",)  # a GPU runs one collective at a time
            if collective.between_slices:
                links = ("network",)
            elif chip.interconnect is Interconnect.TORUS:
                links = tuple(("axis", name) for name in collective.axes or [axis.name for axis in traffic.mesh.axes])
            ends = {op.call: op for op in self._holders(collective.copies[-1])} if len(collective.copies) > 1 else {}
            for op in [collective.op] if collective.op else self._holders(collective.site.instruction):
                kind, sent = timed_kind(collective), collective.bytes_sent
                if sent and not self.keeps_schedule and self._is_scattered(op, collective.group_size):
                    kind, sent = "reduce-scatter", sent // 2
                time = timer.of(collective, kind, sent)
                if time is None:
                    self.untimed.append(collective)
                    continue
                if earlier := self.transfers.get(op):
                    time = TransferTime(earlier.time.latency + time.latency, earlier.time.sending + time.sending)
                transfer = Transfer(op, axes_name(collective), links, time, 0.0, size=sent or 0)
                transfer.ends_at = ends.get(op.call)
                if (op.is_written and awaits_done(op.inst)) or transfer.ends_at:
                    transfer.blocks = is_sync(op.inst)
                else:
                    transfer.blocks = self.keeps_schedule or kind not in self._rates.overlapped
                if kind in _COMBINED:
                    transfer.combines_with = kind, id(collective.route)
                self.transfers[op] = transfer

    def _kernel_bytes(self, kernel: Kernel) -> float:
        root = kernel.root
        if passes := _UPDATES.get(root.kind):  # in place
            changed = self._size(root.operands[passes].local_shape)
            copied = 2 * self._size(root.operands[0].local_shape) * (root.operands[0] in self._kept)
            return (
                copied
                + passes * changed
                + sum(size for value, size in kernel.reads.items() if value is not root.operands[0])
            )
        return sum(kernel.reads.values()) + sum(self._size(value.local_shape) for value in kernel.writes)

    def _bytes_once_fused(self, works: list[OpWork]) -> dict[Op, float]:
        """Returns what each predicted kernel moves, less the least that the operations fused into it move."""
        kernels = predicted_fusion(self._program).kernels
        least = {one.op: one.fused_bytes for one in works if one.op not in kernels}
        return {
            one.op: self._kernel_bytes(kernel) - sum(least.pop(op, 0) for op in kernel.fused)
            if (kernel.fused or one.op.kind in _UPDATES)
            else one.work.bytes_accessed
            for one in works
            if (kernel := kernels.get(one.op))
        }

    def _add_work(self, one: OpWork, moved: float | None) -> None:
        """`moved` is None if the operation will be fused into others."""
        op, work, timer = one.op, one.work, self._kernel_timer
        size = max(moved or 0, one.fused_bytes)
        transfer = self.transfers.get(op)
        may_use_host = self._has_host_arrays or op.kind == "custom-call"
        if transfer and op.kind != "fusion":
            transfer.memory_seconds = timer.memory_seconds(size)
        elif moved is None:
            if size:
                self.kernels[op] = KernelTime(timer.memory_seconds(size), timer.memory_seconds(size), 0.0, False)
        elif not transfer and not work.matmuls and may_use_host and (direction := host_direction(op)):
            time = TransferTime(self._rates.launch_microseconds * 1e-6, size / self._rates.host_gb_per_second / 1e9)
            blocks = self.keeps_schedule and not awaits_done(op.inst)
            self.transfers[op] = Transfer(op, HOST, (direction,), time, timer.memory_seconds(size), blocks)
        elif not transfer and not work.matmuls and awaits_done(op.inst):  # such as a TPU's prefetch
            self.transfers[op] = Transfer(op, MEMORY, (), _NO_TIME, timer.memory_seconds(size))
        else:
            self.kernels[op] = timer.of(work, size, op.local_inst if work.matmuls else op.inst)
