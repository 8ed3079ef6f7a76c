"""Which outputs reuse which inputs' memory, as the text writes it."""

from enum import StrEnum
from typing import NamedTuple

from inspector.base.formatting import braced
from inspector.ir.shape import ShapeIndex


class AliasKind(StrEnum):
    """Whether an output may or must reuse its input. `SYSTEM` and `USER` are the older names of `MAY` and `MUST`."""

    MAY = "may-alias"
    MUST = "must-alias"
    SYSTEM = MAY
    USER = MUST


class Alias(NamedTuple):
    """An output that reuses the memory of a parameter, or of a part of one."""

    output_index: ShapeIndex
    parameter: int
    parameter_index: ShapeIndex = ()
    kind: AliasKind = AliasKind.MAY

    def __str__(self) -> str:
        target = f"({self.parameter}, {braced(self.parameter_index)}, {self.kind})"
        return f"{braced(self.output_index)}: {target}"


class Donor(NamedTuple):
    """A parameter that the caller gives up, tied to no output yet."""

    parameter: int
    parameter_index: ShapeIndex = ()

    def __str__(self) -> str:
        return f"({self.parameter}, {braced(self.parameter_index)})"
