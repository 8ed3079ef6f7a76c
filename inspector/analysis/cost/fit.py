"""Whether a step fits in a chip's memory."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from inspector.analysis.cost.chip import Chip
from inspector.analysis.memory.live_ranges import timeline_of
from inspector.analysis.memory.liveness import memory_of
from inspector.analysis.memory.reservation import most_reserved_bytes, reservation_of
from inspector.base.formatting import format_bytes
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.devices.backend import Backend, backend_of, widens_bf16
from inspector.index.module_index import ModuleIndex, cached
from inspector.program.fusion import awaits_fusion
from inspector.sharding.local_program import program_of
from inspector.sharding.obstacles import why_no_forecast

_DEFAULT_POOL_PERCENT = 75  # of a GPU's memory, which JAX's allocator takes and never exceeds
_LARGEST_POOL_PERCENT = 99  # the driver and the libraries allocate outside the pool
# What XLA reserves that no array shows, such as padding and scratch memory, as a multiple of the estimate.
_MARGIN = 1.02
_MARGIN_ON_TPU = 4 / 3
_MARGIN_BEFORE_COMPILING = 1.1  # nine predictions in ten are this close

_Basis: TypeAlias = Literal["xla", "estimate", "prediction"]


@dataclass(frozen=True, kw_only=True)
class Fit:
    needed_bytes: int  # on one device
    basis: _Basis  # of `needed_bytes`
    capacity_bytes: int  # that a program can use
    fits: bool | None
    why_unknown: str
    memory_fraction: float | None  # for XLA_CLIENT_MEM_FRACTION, where JAX's default is too small

    @property
    def text(self) -> str:
        """The verdict, as a clause."""
        capacity = format_bytes(self.capacity_bytes)
        if self.fits is None:
            return f"whether it fits in {capacity} is unknown, as {self.why_unknown}"
        if not self.fits and self.basis == "prediction":
            return f"the step does not fit in {capacity}, so XLA must recompute or will fail"
        return f"the step fits in {capacity}" if self.fits else f"the step does not fit in {capacity}"

    @property
    def pool_caveat(self) -> str:
        if self.memory_fraction is None:
            return ""
        pool = format_bytes(self.capacity_bytes * _DEFAULT_POOL_PERCENT // 100)
        return (
            f"JAX takes only {pool} ({_DEFAULT_POOL_PERCENT}%) by default,"
            f" so set XLA_CLIENT_MEM_FRACTION={self.memory_fraction:.2f} or more"
        )


def _doubt_about_estimate(index: ModuleIndex, needed: int, capacity: int) -> str:
    estimate = memory_of(index)
    if not estimate.is_scheduled:
        return "there is no schedule"
    if awaits_partitioning(index.module):
        return "the module is not partitioned yet"
    if needed > capacity:
        return ""
    if not estimate.is_complete:
        return "a size is unknown"
    margin = _MARGIN_ON_TPU if backend_of(index) is Backend.TPU else _MARGIN
    if max(needed * margin, most_reserved_bytes(index)) > capacity:
        return "XLA may reserve more than the estimate"
    return ""


def _judged(needed: int, basis: _Basis, doubt: str, chip: Chip, backend: Backend | None) -> Fit:
    capacity, fraction = chip.memory_bytes or 0, None
    if needed > capacity:
        if chip.most_memory_gib and needed <= chip.most_memory_gib * 2**30:
            doubt = doubt or f"the chip may have up to {chip.most_memory_gib:g} GiB"
    elif (chip.backend or backend) is not Backend.TPU:
        percent = -(-100 * needed // capacity)
        if percent > _LARGEST_POOL_PERCENT:
            doubt = doubt or "the driver and the libraries need memory too"
        if percent > _DEFAULT_POOL_PERCENT:
            fraction = percent / 100
    return Fit(
        needed_bytes=needed,
        basis=basis,
        capacity_bytes=capacity,
        fits=None if doubt else needed <= capacity,
        why_unknown=doubt,
        memory_fraction=fraction,
    )


def surely_fitting_bytes(chip: Chip) -> int:
    """Returns the largest prediction that is taken to fit."""
    return int((chip.memory_bytes or 0) / (_MARGIN_ON_TPU if chip.backend is Backend.TPU else _MARGIN_BEFORE_COMPILING))


def predicted_fit(needed: int, chip: Chip | None) -> Fit | None:
    """Returns the verdict on a reservation that is predicted before compiling, or None without the chip's memory."""
    if chip is None or not (capacity := chip.memory_bytes):
        return None
    doubt = "XLA may reserve more than the prediction" if surely_fitting_bytes(chip) < needed <= capacity else ""
    return _judged(needed, "prediction", doubt, chip, None)


@cached
def predicted_bytes(index: ModuleIndex) -> int | None:
    """Returns what XLA will reserve for a module without errors that is not compiled yet, if that can be predicted."""
    if not awaits_fusion(program_of(index)) or not timeline_of(index).is_complete:
        return None
    if awaits_partitioning(index.module) and why_no_forecast(index):
        return None
    return reservation_of(index).total_bytes


def fit_of(index: ModuleIndex, chip: Chip | None) -> Fit | None:
    """Returns the verdict, by XLA's own total if there is one, or None if the chip's memory is not known."""
    if chip is None or not (capacity := chip.memory_bytes):
        return None
    estimate = memory_of(index)
    if not estimate.xla and (predicted := predicted_bytes(index)) is not None:
        return predicted_fit(predicted, chip)
    needed = estimate.xla.total_bytes if estimate.xla else estimate.spaces[0].peak_bytes
    doubt = "" if estimate.xla else _doubt_about_estimate(index, needed, capacity)
    if capacity < needed <= 2 * capacity and widens_bf16(index):
        doubt = doubt or "the CPU's compiler has widened bf16"
    return _judged(needed, "xla" if estimate.xla else "estimate", doubt, chip, backend_of(index))
