"""The shardings of a module, whether written for GSPMD or for Shardy, and the shapes that they describe."""

from collections.abc import Iterator
from functools import lru_cache

from inspector.base.errors import HloError
from inspector.index.devices.mesh_axes import MESHES_KEY, read_meshes
from inspector.ir.custom_calls import MANUAL_BOUNDARIES, role_of
from inspector.ir.module import Instruction, Module, Site
from inspector.ir.shape import TupleShape
from inspector.ir.sharding import Sharding
from inspector.text.phrases import parse_phrase
from inspector.text.transformers.shardings import on_mesh


def partitioned_reason(module: Module) -> str:
    """The reason to take the module as already partitioned, or nothing. The text has no flag for it."""
    if module.computations and module.entry.name.endswith("_spmd"):
        return "the entry's name ends in _spmd"
    return "it is scheduled for several partitions" if module.is_scheduled and module.topology.partitions > 1 else ""


def is_first_stage(module: Module) -> bool:
    """Returns whether it may be as it was lowered, since it is neither partitioned nor scheduled."""
    return not partitioned_reason(module) and not module.is_scheduled


def shapes_are_local(module: Module) -> bool:
    return bool(partitioned_reason(module))


def shardy_shardings(module: Module, text: str) -> list[Sharding] | None:
    """One for each value that a Shardy attribute lists. None if it cannot be read."""
    return _on_meshes(module.attributes.frontend(MESHES_KEY) or "", text)


@lru_cache(maxsize=1 << 10)
def _on_meshes(written_meshes: str, text: str) -> list[Sharding] | None:
    meshes = read_meshes(written_meshes)
    try:
        return [on_mesh(meshes[value.mesh], value.dims, value.options) for value in parse_phrase("shardy", text)]
    except (HloError, KeyError):
        return None


def _from_shardy(module: Module, inst: Instruction) -> Sharding | None:
    text = inst.attributes.frontend("xla.sdy.sharding") or inst.attributes.frontend("xla.sdy.out_shardings")
    parts = shardy_shardings(module, text) if text else None
    if parts is None:
        return None
    sharding = Sharding.of_tuple(parts) if isinstance(inst.shape, TupleShape) or len(parts) != 1 else parts[0]
    try:
        sharding.validate(inst.shape)
    except HloError:
        return None
    return sharding


def sharding_of(module: Module, inst: Instruction) -> Sharding | None:
    """Shardy's annotation, which has the axis names, unless a `sharding` attribute says something else."""
    shardy = _from_shardy(module, inst) if "frontend_attributes" in inst.attributes else None
    return shardy if shardy and inst.sharding in (None, shardy) else inst.sharding


def sharded_sites(module: Module) -> Iterator[tuple[Site, Sharding]]:
    for computation in module.computations:
        for inst in computation.instructions:
            if "sharding" in inst.attributes or "frontend_attributes" in inst.attributes:
                if sharding := sharding_of(module, inst):
                    yield Site(computation, inst), sharding


def device_count(module: Module) -> int:
    """The header's partitions, or else as many as the shardings name."""
    if module.topology.partitions > 1:
        return module.topology.partitions
    orders = (part.order for _, sharding in sharded_sites(module) for part in sharding.parts)
    counts = (max(order.listed) + 1 if order.listed else order.size for order in orders)
    return max(counts, default=1) or 1


def awaits_partitioning(module: Module) -> bool:
    """Whether its shapes are those of whole arrays that have yet to be split among the devices."""
    if shapes_are_local(module):
        return False
    if any(not sharding.is_tile_maximal for _, sharding in sharded_sites(module)):
        return True
    written = (one for c in module.computations for inst in c.instructions for one in inst.attributes.written)
    return any(one.flaw and one.key == "sharding" for one in written)  # one that cannot be read may be tiled


def is_manual_boundary(inst: Instruction) -> bool:
    return role_of(inst) in MANUAL_BOUNDARIES


def manual_axes(inst: Instruction) -> frozenset[str] | None:
    """The mesh axes that a Shardy boundary names, or None if it names none that can be read."""
    try:
        return frozenset(
            name for name, _ in parse_phrase("shardy_axes", inst.attributes.frontend("xla.sdy.manual_axes") or "")
        )
    except HloError:
        return None
