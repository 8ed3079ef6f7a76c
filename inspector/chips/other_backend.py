"""What stands in for a module that was compiled for another backend than the chip's."""

from inspector.analysis.cost.chip import Chip
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.program.widening import at_own_widths
from inspector.sharding.obstacles import why_no_forecast


def _is_for_other_backend(index: ModuleIndex, chip: Chip | None) -> bool:
    """A chip file that names no backend describes some accelerator."""
    if chip is None or not (index.module.is_scheduled or index.fused) or not (backend := backend_of(index)):
        return False
    return backend is Backend.CPU or chip.backend not in (None, backend)


@cached
def _first_stage(index: ModuleIndex) -> ModuleIndex | None:
    first = None if index.artifacts.is_pinned else index.earliest
    if first is None or first.module.is_scheduled or first.fused:
        return None
    first = ModuleIndex(first.module, first.artifacts, compiled=index)
    return None if awaits_partitioning(first.module) and why_no_forecast(first) else first


def stand_in(index: ModuleIndex, chip: Chip | None) -> ModuleIndex | None:
    """Returns the first stage of a module without errors, if the chip's figures are to be predicted from it."""
    return _first_stage(index) if _is_for_other_backend(index, chip) else None


def as_on_chip(index: ModuleIndex, chip: Chip | None) -> ModuleIndex:
    """Returns an index of the same module, which has no errors, with the widths that its arrays have on the chip."""
    return at_own_widths(index) if _is_for_other_backend(index, chip) else index
