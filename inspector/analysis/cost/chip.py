"""An accelerator's peak figures, which of them a matmul can reach, and the rates that real kernels achieve."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from inspector.base.frozen import FrozenDict
from inspector.index.devices.backend import Backend
from inspector.ir.element_types import F32, ElementType, Kind

NUMBER_FORMATS = ("f64", "f32", "tf32", "bf16", "fp8", "fp4", "int8", "int4")  # bf16 stands for f16 too

_FLOAT_FORMATS = {64: "f64", 32: "f32", 16: "bf16", 8: "fp8", 6: "fp8", 4: "fp4"}
_ALGORITHM = re.compile(r"dot_(?:any_)?([a-z]++[0-9]++).*?(?:_x([1-9]))?")
_ALGORITHM_FORMATS = {"f8": "fp8", "f16": "bf16"}
_BF16_PASSES = {"high": 3, "highest": 6}  # of an f32 matmul on a chip that multiplies nothing wider


class Interconnect(StrEnum):
    TORUS = "torus"  # two links along each physical axis, as between TPUs
    SWITCH = "switch"  # all of the bandwidth to any chip of the node, as with NVLink
    DIRECT = "direct"  # one link to each other chip of the node, as between AMD GPUs


class MatmulRate(NamedTuple):
    microseconds: float  # that the smallest takes
    efficiency: float  # the share of the peak that its inner loop reaches
    epilogue: float  # the multiple of the time to write its result that no arithmetic hides
    depth_nanoseconds: float  # for each step along the summed dimension, which one tile takes in turn


class CollectiveCurve(NamedTuple):
    """Sending S megabytes takes `microseconds + ramp * sqrt(S)`, and their time at that share of the links' rate."""

    group_size: float
    microseconds: float
    ramp: float
    efficiency: float


@dataclass(frozen=True)
class Rates:
    """What a chip achieves, for predicting times. The fields are the keys of a chip file's `rates` table."""

    launch_microseconds: float  # of a kernel that is no matmul
    memory_efficiency: float
    vector_efficiency: float  # arithmetic outside the matrix units, as a share of the bf16 peak
    attention_efficiency: float  # fused attention and Pallas kernels, as a share of the peak
    convolution_efficiency: float  # as a share of a matmul's rate
    matrix_tile: float  # a matmul's weights are padded to multiples of it
    matmuls: Mapping[str, MatmulRate]  # by number format; bf16's stands for those that are missing
    collectives: Mapping[str, tuple[CollectiveCurve, ...]]  # by opcode; all-gather's stands for those that are missing
    hop_microseconds: float  # from one chip of a torus to the next
    network_microseconds: float  # for each step of a collective between nodes or slices
    network_efficiency: float
    host_gb_per_second: float  # one way
    overlapped: tuple[str, ...]  # the collectives that the compiler runs beside other work by default
    measured: str = ""  # what was measured on this chip
    like: str = ""  # the chip whose rates stand in for the rest


@dataclass(frozen=True)
class Chip:
    """An accelerator's figures, for a whole chip and None if unknown. The first fields are the keys of a chip file."""

    name: str
    teraflops: Mapping[str, float] = FrozenDict()  # dense peaks, by number format
    memory_gib: float | None = None
    memory_gb_per_second: float | None = None
    devices_per_chip: int = 1
    interconnect: Interconnect = Interconnect.SWITCH
    links: int = 1
    links_gb_per_second: float | None = None  # all links together, one way
    chips_per_node: int = 8  # a torus has no nodes: it joins a whole slice
    network_gb_per_second: float | None = None  # between nodes or slices, one way
    rates: Rates | None = field(default=None, repr=False)  # `chip_for` fills in those of its nearest relative
    # These say how the chip relates to others and to the module.
    model: str = ""  # the shipped chip or the dump's GPU that it is based on
    note: str = ""  # how it was chosen, unless the user did that
    caveat: str = ""  # why it may not be the chip that runs the module
    most_memory_gib: float | None = None  # if it stands for several chips, of which `memory_gib` is the smallest's
    is_target: bool = False  # the module was compiled for it, so the dump's slice is a slice of it

    def __hash__(self) -> int:
        """Returns that of its name, since it is a key of caches and hashing all its rates is slow."""
        return hash(self.name)

    @property
    def backend(self) -> Backend | None:
        """None for a chip file that does not tell."""
        if self.interconnect is Interconnect.TORUS:
            return Backend.TPU
        return Backend.GPU if self.model else None

    @property
    def memory_bytes(self) -> int | None:
        """Of one device."""
        return None if self.memory_gib is None else int(self.memory_gib * 2**30 / self.devices_per_chip)

    @property
    def memory_bytes_per_second(self) -> float | None:
        """Of one device."""
        return None if self.memory_gb_per_second is None else self.memory_gb_per_second * 1e9 / self.devices_per_chip

    def flops_per_second(self, element: ElementType, precision: str = "default") -> float | None:
        """One device's peak for a matmul of such operands. `precision` may be the name of a dot algorithm."""
        number_format, passes = self._format_and_passes(element, precision)
        if number_format == "fp8" and "fp8" not in self.teraflops:
            number_format = "bf16"  # the operands are widened
        peak = self.teraflops.get(number_format)
        return None if peak is None else peak * 1e12 / passes / self.devices_per_chip

    def number_format(self, element: ElementType, precision: str = "default") -> str:
        """The format in which it multiplies such operands."""
        return self._format_and_passes(element, precision)[0]

    def _format_and_passes(self, element: ElementType, precision: str) -> tuple[str, int]:
        if algorithm := _ALGORITHM.fullmatch(precision):
            if algorithm[1] == "f32":
                return self._f32_format_and_passes("highest")
            return _ALGORITHM_FORMATS.get(algorithm[1], algorithm[1]), int(algorithm[2] or 1)
        if element == F32:
            return self._f32_format_and_passes(precision)
        if element.is_float:
            return _FLOAT_FORMATS[element.bits], 1
        if element.kind is Kind.COMPLEX:
            return element.name, 1
        return f"int{element.bits}", 1

    def _f32_format_and_passes(self, precision: str) -> tuple[str, int]:
        if precision != "highest" and "tf32" in self.teraflops:
            return "tf32", 1
        if "f32" in self.teraflops:
            return "f32", 1
        return "bf16", _BF16_PASSES.get(precision, 1)
