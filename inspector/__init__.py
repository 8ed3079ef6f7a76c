"""Read, verify, partition and draw XLA's HLO text. The public API is exactly `__all__`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

if TYPE_CHECKING:
    from inspector.analysis.communication.channels import channels, next_channel_id
    from inspector.analysis.graph.reachability import Reachability
    from inspector.analysis.memory.alias_config import AliasConfig, DonorConfig
    from inspector.analysis.memory.donation import donation_audit
    from inspector.api import (
        assign_tasks,
        collectives,
        diff,
        extract,
        load,
        memory,
        parse,
        shardings,
        verify_module,
        view,
    )
    from inspector.ir.aliases import AliasKind
    from inspector.ir.diagnostics import Diagnostic, Severity
    from inspector.ir.errors import HloError
    from inspector.ir.module import Computation, Instruction, Module
    from inspector.ir.sharding import Sharding
    from inspector.partition.partitioner import partition_module
    from inspector.text.editing import with_sharding
    from inspector.text.phrases import parse_shape, parse_sharding
    from inspector.text.printer import to_text

__all__ = [
    "AliasConfig", "AliasKind", "Computation", "Diagnostic", "DonorConfig", "HloError", "Instruction", "Module",
    "Reachability", "Severity", "Sharding", "assign_tasks", "channels", "collectives", "diff", "donation_audit",
    "extract", "load", "memory", "next_channel_id", "parse", "parse_shape", "parse_sharding", "partition_module",
    "shardings", "to_text", "verify_module", "view", "with_sharding",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a command pays only for the layers that it needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("inspector.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
