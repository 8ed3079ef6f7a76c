"""The time that a kernel takes with nothing else running."""

from collections.abc import Hashable, Iterator
from math import ceil
from typing import NamedTuple

from inspector.analysis.cost.chip import Chip, Interconnect, MatmulRate, Rates
from inspector.analysis.cost.work import Work
from inspector.index.alike import form_of
from inspector.ir.control_flow import unwrapped
from inspector.ir.element_types import BF16
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays
from inspector.program.matmuls import Matmul, MatmulKind, factors

_DEEPEST = 4096  # libraries split a longer sum among tiles


class KernelTime(NamedTuple):
    seconds: float
    memory_seconds: float  # for which it keeps the memory busy
    peak_seconds: float  # that its matmuls would take at the chip's peak
    is_compute: bool  # arithmetic takes longer than memory traffic


class MatmulSize(NamedTuple):
    rows: float
    columns: float
    depth: float
    result_bytes: float


def _elements(inst: Instruction) -> int:
    return max(1, next((array.elements for _, array in arrays(inst.shape)), 1))


def matmul_size(matmul: Matmul, inst: Instruction) -> MatmulSize:
    """Returns its dimensions, from the sizes of its arrays, so that a convolution has those of its implicit matmul.

    `inst` is its instruction at the shapes that its flops were counted for.
    """
    inst = unwrapped(inst)
    result = _elements(inst)
    depth = max(1.0, matmul.flops / (2 * result))
    columns, rows = (max(1.0, result * depth / _elements(factor)) for factor in factors(inst))
    return MatmulSize(rows, columns, depth, result * max(2, matmul.element.bits / 8))


def _padding(size: MatmulSize, tile: float) -> float:
    """Returns the factor by which padding adds flops. Either operand can be the one that the matrix unit holds."""
    rows, columns, depth = (ceil(round(length) / tile) * tile / round(length) for length in size[:3])
    return depth * min(rows, columns)


def matmul_seconds(size: MatmulSize, peak_seconds: float, rate: MatmulRate, bandwidth: float) -> tuple[float, float]:
    """Returns its latency, and the time of its arithmetic, which memory traffic can overlap."""
    latency = rate.microseconds * 1e-6 + min(size.depth, _DEEPEST) * rate.depth_nanoseconds * 1e-9
    return latency, peak_seconds / rate.efficiency + rate.epilogue * size.result_bytes / bandwidth


def _own(matmul: Matmul, kernel: Instruction) -> Instruction:
    return matmul.inst if kernel.opcode.startswith("fusion") else kernel


class KernelTimer:
    """Whatever the chip has no peak for takes no time."""

    def __init__(self, chip: Chip, rates: Rates) -> None:
        self._chip = chip
        self._rates = rates
        self._bandwidth = chip.memory_bytes_per_second or float("inf")
        self._vector_rate = (chip.flops_per_second(BF16) or float("inf")) * rates.vector_efficiency
        self._memory_efficiency = min(1, rates.memory_efficiency)
        self._known: dict[Hashable, KernelTime] = {}

    def memory_seconds(self, size: float) -> float:
        return size / self._bandwidth / self._memory_efficiency

    def _waste(self, matmul: Matmul, inst: Instruction, size: MatmulSize) -> float:
        """Returns how many times its useful flops it runs."""
        waste = _padding(size, self._rates.matrix_tile)
        if matmul.kind is MatmulKind.CONVOLUTION:
            return waste / self._rates.convolution_efficiency
        if inst.opcode == "ragged-dot" and self._chip.interconnect is not Interconnect.TORUS:
            return waste * _elements(inst.operands[2])  # for a GPU, XLA multiplies every row by every group, and masks
        return waste

    def _matmuls(self, work: Work, inst: Instruction) -> Iterator[tuple[float, float, float]]:
        """Yields the latency of each, the time of its arithmetic, and its time at the peak."""
        chip, rates = self._chip, self._rates
        for matmul in work.matmuls:
            at_peak = matmul.flops / (chip.flops_per_second(matmul.element, matmul.precision) or float("inf"))
            rate = rates.matmuls.get(chip.number_format(matmul.element, matmul.precision)) or rates.matmuls["bf16"]
            if matmul.kind in (MatmulKind.ATTENTION, MatmulKind.KERNEL):
                yield rate.microseconds * 1e-6, at_peak / rates.attention_efficiency, at_peak
                continue
            own = _own(matmul, inst)
            size = matmul_size(matmul, own)
            yield *matmul_seconds(size, at_peak * self._waste(matmul, own, size), rate, self._bandwidth), at_peak

    def of(self, work: Work, size: float, inst: Instruction) -> KernelTime:
        """Returns the time of a kernel that moves `size` bytes. `inst` has one device's shapes, if it is a matmul."""
        key: tuple[Hashable, ...] = size, work.other_flops
        for matmul in work.matmuls:
            key += matmul.flops, matmul.element.name, form_of(_own(matmul, inst))
        if (time := self._known.get(key)) is None:
            time = self._known[key] = self._time(work, size, inst)
        return time

    def _time(self, work: Work, size: float, inst: Instruction) -> KernelTime:
        memory = self.memory_seconds(size)
        latency, compute, at_peak = self._rates.launch_microseconds * 1e-6, work.other_flops / self._vector_rate, 0.0
        if work.matmuls:
            latencies, arithmetic, peaks = zip(*self._matmuls(work, inst))
            latency, at_peak = max(latencies), sum(peaks)
            compute = max(compute, sum(arithmetic), at_peak)
        return KernelTime(latency + max(compute, memory), memory, at_peak, compute > memory)
