"""Which backend compiled a module, told by the marks that each leaves, and whether it widened the user's floats."""

from enum import StrEnum

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.traits import awaits_done


class Backend(StrEnum):
    TPU = "tpu"
    GPU = "gpu"
    CPU = "cpu"


_MARKS = {
    Backend.TPU: (":T(",),  # a tiled layout
    Backend.GPU: ('"operation_queue_id"', '"__cublas$', '"__cudnn$', '"__triton'),
    Backend.CPU: (
        '"outer_dimension_partitions"',
        "ynn_fusion",
        "xnn_fusion",
        '"__onednn$',
        '"lapack_',
        "_cpu_callback",
    ),
}


@cached
def mentions(index: ModuleIndex, text: str) -> bool:
    """Returns whether the text is anywhere in the module, which is far quicker to tell than by its instructions."""
    return index.module.source.text.find(text, *index.module.span) >= 0


@cached
def backend_of(index: ModuleIndex) -> Backend | None:
    """None if nothing tells, as in most modules that are not compiled yet."""
    module = index.module
    if module.inherited_backend in list(Backend):
        return Backend(module.inherited_backend)
    for backend in Backend:
        if f"{backend}_after_optimizations" in module.source.path.rpartition("/")[2]:
            return backend
    for backend, marks in _MARKS.items():
        if any(mentions(index, mark) for mark in marks):
            return backend
    return None


NARROWED = (
    "compiled for the CPU: what it widened to f32 is counted at its own width,"
    " but an accelerator fuses more and may need less"
)


def widens_bf16(index: ModuleIndex) -> bool:
    return backend_of(index) is Backend.CPU and not index.compiled and mentions(index, "bf16[")


def why_predicted(index: ModuleIndex) -> str:
    """Returns why the figures are not those of the dump's compiled module, or nothing if they are."""
    backend = index.compiled and backend_of(index.compiled)
    if not backend:
        return ""
    return f"compiled for a {backend.upper()}, so time, traffic and memory are predicted from the dump's first stage"


def _may_be_widened(index: ModuleIndex) -> bool:
    backend = backend_of(index)
    if backend in (Backend.GPU, Backend.TPU):
        return False
    if any(map(awaits_done, index.instructions(*COLLECTIVE_KIND))) and backend is None:
        return False  # a CPU's collectives are synchronous
    if index.artifacts.read_earliest or index.fused:
        return True
    return backend is Backend.CPU and index.module.is_scheduled


def _was_read_whole(index: ModuleIndex) -> bool:
    module = index.module
    is_whole = module.fully_parsed and all(c.fully_parsed and c.in_order and not c.faults for c in module.computations)
    return is_whole and not index.malformed


def has_narrow_floats(index: ModuleIndex) -> bool:
    return mentions(index, "f16[") or mentions(index, "f8e")


@cached
def stage_with_written_types(index: ModuleIndex) -> ModuleIndex | None:
    """The module itself, or its first stage. None if neither can be trusted, or if it has no narrow floats at all."""
    if not has_narrow_floats(index):
        return None
    if not _may_be_widened(index):
        return index
    earliest = index.earliest
    return earliest if earliest and _was_read_whole(earliest) else None
