"""Result shapes, one file to an opcode family: for omitted shapes and for the verifier."""

from inspector.inference import (  # noqa: F401  (importing a family registers its opcodes)
    calls,
    collectives,
    convolution,
    dot,
    elementwise,
    indexing,
    linear_algebra,
    movement,
    reductions,
    sources,
    transfers,
)
from inspector.inference.operation import (
    Mismatch,
    Operation,
    Setting,
    Undecidable,
    check,
    infer,
)
from inspector.inference.well_formed import is_well_formed

__all__ = ["Mismatch", "Operation", "Setting", "Undecidable", "check", "infer", "is_well_formed"]
