"""What is said of a collective's reason."""

from dataclasses import dataclass, field
from enum import StrEnum

from inspector.ir.module import Instruction


class CauseKind(StrEnum):
    EXPLICIT = "explicit"
    CONSTRAINT = "constraint"
    WEIGHT_GATHER = "weight-gather"
    OPERAND_GATHER = "operand-gather"
    PARTIAL_SUM = "partial-sum"
    GRADIENT_SUM = "gradient-sum"
    HALO = "halo"
    RESHARD = "reshard"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Cause:
    """Why a collective is there."""

    kind: CauseKind
    source: str | None  # `file:line` of what is to blame, which is often not the collective's own
    text: str  # one sentence
    culprit: Instruction | None = field(default=None, repr=False)  # needs the result, or has its sum finished
    constraint: Instruction | None = field(default=None, repr=False)  # the annotation, in the earliest stage
