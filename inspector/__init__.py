"""Read, verify, partition and draw XLA's HLO text. The public API is exactly `__all__`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.2.0"

if TYPE_CHECKING:
    from inspector.public import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "Advice", "Alias", "AliasConfig", "AliasKind", "ArrayShape", "ArraySharding", "Assignment", "Attributes",
    "AxisCost", "Cause", "CauseKind", "Change", "Changed", "Channel", "Chip", "Collective", "Computation", "Cost",
    "CostTotal", "Diagnostic", "Diff", "Donation", "Donor", "DonorConfig", "Graph", "HloError", "HloWarning",
    "HtmlReport", "Input", "Instruction", "InstructionCost", "InstructionTime", "LiveBuffer", "MemoryEstimate",
    "MemorySpace", "Module", "Outcome", "Outline", "Overlap", "Part", "Partitioned", "Plan", "Plans", "Reachability",
    "Related", "Resource", "Saving", "Seconds", "Severity", "Sharding", "Site", "StepTime", "Summary", "Tile",
    "Timeline", "TimelineEvent", "Transfer", "TupleShape", "Uncounted", "WhatIf", "advise", "assert_budget",
    "assign_tasks", "channels", "collectives", "cost", "diff", "donation_audit", "extract", "graph", "load", "memory",
    "next_channel_id", "outline", "parse", "parse_shape", "parse_sharding", "partition_module", "plan", "report",
    "shardings", "summary", "timeline", "to_text", "verify_module", "view", "what_if", "with_sharding",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a command pays only for the layers that it needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("inspector.public"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
