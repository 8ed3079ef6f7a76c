"""The shardings of a module, whether written for GSPMD or for Shardy, and the shapes that they describe."""

from inspector.ir.module import Module


def why_local(module: Module) -> str:
    """The reason to take the module as already partitioned, or nothing. The text has no flag for it."""
    if module.computations and module.entry.name.endswith("_spmd"):
        return "the entry's name ends in _spmd"
    return "it is scheduled for several partitions" if module.is_scheduled and module.topology.partitions > 1 else ""


def shapes_are_local(module: Module) -> bool:
    return bool(why_local(module))
