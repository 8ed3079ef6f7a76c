"""Result shapes, one file to an opcode family: for omitted shapes and for the verifier."""

from inspector.inference import (  # noqa: F401  (importing a family registers its opcodes)
    calls,
    collectives,
    convolution,
    elementwise,
    indexing,
    linear_algebra,
    movement,
    products,
    reductions,
    sources,
    transfers,
)
from inspector.inference.conformance import is_well_formed
from inspector.inference.operation import (
    Mismatch,
    Operation,
    Setting,
    Undecidable,
    check,
    infer,
)

__all__ = ["Mismatch", "Operation", "Setting", "Undecidable", "check", "infer", "is_well_formed"]
