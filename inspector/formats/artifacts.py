"""What the compiler and the profiler leave about a module, beside its text."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from inspector.base.frozen import FrozenDict
from inspector.ir.module import Module
from inspector.ir.source import Conversion


class Device(NamedTuple):
    """As a dump or a profile describes it. What that does not say is empty or 0."""

    platform: str  # TPU, GPU or CPU
    kind: str = ""  # "TPU v6 Lite" or "GHOSTLITE", or a GPU's vendor and compute capability: "AMD 9.4"
    name: str = ""  # of a GPU: "NVIDIA H100 PCIe"
    cores: int = 0
    memory_bytes: int = 0
    memory_bytes_per_second: int = 0
    teraflops: Mapping[str, float] = FrozenDict()  # by number format


class Target(NamedTuple):
    """What the files dumped with a module say. What they do not say is empty."""

    device: Device | None = None
    device_order: tuple[int, ...] = ()  # the id of the device that runs each partition, replica by replica
    slice_shape: tuple[int, ...] = ()  # a TPU's chips along each physical axis
    wraparound: tuple[bool, ...] = ()  # for each of those axes


COMMAND_BUFFER = "command_buffer"  # a GPU's runtime gives this name to several instructions that it launches together


class Timing(NamedTuple):
    """Of one instruction."""

    self_seconds: float  # without the instructions that it calls
    executions: int  # on a GPU, the launches of its rarest kernel
    overlapped_seconds: float = 0.0  # the part of that during which a GPU ran another kernel too
    transfer_seconds: float = 0.0  # from an asynchronous start to its done, during which others run
    transfers: int = 0  # how many of those were recorded, which may be on one device only


class Measured(NamedTuple):
    program_id: str
    device: Device
    devices: int
    runs: int | None  # None on a GPU, which records only kernels
    instructions: Mapping[str, Timing]
    busy_seconds: float  # during which any of them ran
    between_seconds: float | None  # within its runs but in no instruction; only a TPU records this
    unattributed_seconds: float  # of the whole profile: device events that name no instruction


class ReservedSource(StrEnum):
    ASSIGNMENT = "buffer assignment"
    USAGE_REPORT = "memory-usage report"  # which gives only totals
    ANALYSIS = "memory analysis"  # of JAX's `Compiled`, which leaves out constants


class Allocation(NamedTuple):
    """One block of memory, which buffers share over time."""

    bytes: int
    space: int = 0  # a layout's `S(n)`, which XLA also calls a colour
    is_argument: bool = False
    is_output: bool = False  # with `is_argument`, a donated input
    is_constant: bool = False
    is_thread_local: bool = False

    @property
    def is_temporary(self) -> bool:
        return not (self.is_argument or self.is_output or self.is_constant or self.is_thread_local)


@dataclass(frozen=True, kw_only=True)
class ReservedBytes:
    """The first four are those of JAX's `memory_analysis()`. A part is None if the source does not give it."""

    argument_bytes: int | None = None
    output_bytes: int | None = None
    alias_bytes: int | None = None  # counted among both arguments and outputs
    temp_bytes: int | None = None
    constant_bytes: int | None = None
    total_bytes: int  # of every allocation, thread-local scratch included


class Reserved(NamedTuple):
    allocations: tuple[Allocation, ...]
    source: ReservedSource = ReservedSource.ASSIGNMENT
    # These are for one that was read from another file than its module, and so may be of another program.
    file_name: str | None = None
    dims_by_instruction: Mapping[str, tuple[int, ...]] | None = None
    shapes: tuple[str, ...] = ()  # of some of its arrays, without layouts

    @property
    def spaces(self) -> list[int]:
        return sorted({0, *(allocation.space for allocation in self.allocations)})

    def bytes_in(self, spaces: Iterable[int]) -> ReservedBytes:
        wanted = set(spaces)
        blocks = [allocation for allocation in self.allocations if allocation.space in wanted]
        total = sum(block.bytes for block in blocks)
        if self.source is ReservedSource.USAGE_REPORT:
            return ReservedBytes(total_bytes=total)
        constants = sum(block.bytes for block in blocks if block.is_constant)
        return ReservedBytes(
            argument_bytes=sum(block.bytes for block in blocks if block.is_argument),
            output_bytes=sum(block.bytes for block in blocks if block.is_output),
            alias_bytes=sum(block.bytes for block in blocks if block.is_argument and block.is_output),
            temp_bytes=sum(block.bytes for block in blocks if block.is_temporary),
            constant_bytes=constants if self.source is ReservedSource.ASSIGNMENT else None,
            total_bytes=total,
        )


EVERY_MODULE = "*"  # asks a converter for all of a file's modules. None asks for the default one alone.
# Header attributes that only text holds.
COMPILER_OPTIONS = frozenset(
    {"allow_spmd_sharding_propagation_to_parameters", "allow_spmd_sharding_propagation_to_output"}
)


class Artifacts(NamedTuple):
    """Those that take long to read are functions, which `ModuleIndex` calls once if an analysis asks."""

    target: Target = Target()
    measured: Measured | None = None
    read_reserved: Callable[[], Reserved | None] = lambda: None
    read_earliest: Callable[[], Module | None] | None = None
    is_pinned: bool = False  # the user chose this stage, gave its profile or edited it, so no other may stand in

    def after_edit(self) -> "Artifacts":
        """Returns those that still hold. What XLA reserved and what was measured are now of another program."""
        return Artifacts(self.target, read_earliest=self.read_earliest, is_pinned=True)

    def with_fallback(self, read_reserved: Callable[[], Reserved | None]) -> "Artifacts":
        """Returns these with another place to look for the buffer assignment, if they have none."""
        return self._replace(read_reserved=lambda: self.read_reserved() or read_reserved())


class LoadedModule(NamedTuple):
    module: Module
    artifacts: Artifacts = Artifacts()


class Converted(NamedTuple):
    """Input that was not HLO text."""

    text: str  # of one module
    conversion: Conversion
    artifacts: Artifacts = Artifacts()
