"""The custom calls that enter and leave a manual region, and the annotations of Shardy."""

from inspector.analysis.dataflow.value_tracing import custom_call_target
from inspector.ir.errors import HloError
from inspector.ir.module import Instruction
from inspector.text.phrases import parse_phrase

ENTERS_MANUAL = frozenset({"SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape"})
LEAVES_MANUAL = frozenset({"SPMDShardToFullShape", "xla.sdy.LocalToGlobalShape"})


def is_manual_boundary(inst: Instruction) -> bool:
    return custom_call_target(inst) in ENTERS_MANUAL or custom_call_target(inst) in LEAVES_MANUAL


def manual_axes(inst: Instruction) -> frozenset[str] | None:
    """The mesh axes that a Shardy boundary names, or None if it names none that can be read."""
    try:
        return frozenset(
            name for name, _ in parse_phrase("shardy_axes", inst.attributes.frontend("xla.sdy.manual_axes") or "")
        )
    except HloError:
        return None
