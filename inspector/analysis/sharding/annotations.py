"""The shardings of a module, whether written for GSPMD or for Shardy, and the shapes that they describe."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from inspector.analysis.devices.mesh_axes import axes_along, has_real_names, shardy_meshes
from inspector.ir.devices import Axis, Mesh
from inspector.ir.errors import HloError
from inspector.ir.module import Instruction, Module, Site
from inspector.ir.shape import ArrayShape, ShapeIndex, TupleShape, is_known
from inspector.ir.sharding import MeshAxes, Placement, Sharding, Tile, sharding_on_axes
from inspector.text.phrases import parse_phrase
from inspector.text.transformers.shardings import on_mesh


def why_local(module: Module) -> str:
    """The reason to take the module as already partitioned, or nothing. The text has no flag for it."""
    if module.computations and module.entry.name.endswith("_spmd"):
        return "the entry's name ends in _spmd"
    return "it is scheduled for several partitions" if module.is_scheduled and module.topology.partitions > 1 else ""


def shapes_are_local(module: Module) -> bool:
    return bool(why_local(module))


def _from_shardy(module: Module, inst: Instruction) -> Sharding | None:
    text = inst.attributes.frontend("xla.sdy.sharding") or inst.attributes.frontend("xla.sdy.out_shardings")
    if not text:
        return None
    meshes = shardy_meshes(module)
    try:
        parts = [on_mesh(meshes[value.mesh], value.dims, value.options) for value in parse_phrase("shardy", text)]
        sharding = Sharding.of_tuple(parts) if isinstance(inst.shape, TupleShape) or len(parts) != 1 else parts[0]
        sharding.validate(inst.shape)
    except (HloError, KeyError):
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


def axes_by_dimension(sharding: Sharding, mesh: Mesh | None) -> tuple[tuple[Axis, ...], ...] | None:
    """The mesh axes that shard each dimension of a tiled sharding, if it can be written over the mesh."""
    if sharding.named and has_real_names(sharding.named.mesh) and sharding.named.dims is not None:
        return sharding.named.dims
    if mesh is None or sharding.placement is not Placement.TILED or mesh.devices.size != sharding.order.size:
        return None
    ids = sharding.order.ids()
    grid = sharding.grid
    found = []
    for axis, size in enumerate(grid):
        stride = prod(grid[axis + 1 :])
        found.append(axes_along(mesh, ids[: size * stride : stride]))
    dims = tuple(axes for axes in found[: len(sharding.counts)] if axes is not None)
    others = {kind: axes or () for (kind, _), axes in zip(sharding.subgroups, found[len(sharding.counts) :])}
    with suppress(HloError):
        rebuilt = sharding_on_axes(
            MeshAxes(mesh, dims, manual=others.get(Placement.MANUAL, ()), unreduced=others.get(Placement.UNREDUCED, ()))
        )
        return dims if replace(rebuilt, tag=sharding.tag) == sharding else None
    return None


def _spec_entry(axes: tuple[Axis, ...]) -> str:
    names = tuple(map(str, axes))
    if not names:
        return "None"
    return repr(names[0] if len(names) == 1 else names)


def partition_spec(sharding: Sharding, mesh: Mesh | None) -> str | None:
    """As JAX writes it, such as `P('data', None)`."""
    dims = axes_by_dimension(sharding, mesh)
    if dims is None:
        return "P()" if sharding.is_replicated else None
    return f"P({', '.join(map(_spec_entry, dims))})"


def global_shape(local: ArrayShape, sharding: Sharding) -> ArrayShape:
    """An upper bound: the last tile of a dimension may have been padded."""
    if len(sharding.counts) != local.rank:
        return local
    return local.with_dims(size * count for size, count in zip(local.dims, sharding.counts))


def awaits_partitioning(module: Module) -> bool:
    """Whether its shapes are those of whole arrays that have yet to be split among the devices."""
    return not shapes_are_local(module) and any(not sharding.is_tile_maximal for _, sharding in sharded_sites(module))


@dataclass(frozen=True)
class ArraySharding:
    computation: str
    instruction: str
    index: ShapeIndex  # within the instruction's result
    sharding: Sharding
    shape: ArrayShape  # of the whole array; at most this, if it was worked out from one device's
    local_shape: ArrayShape  # that each device allocates
    devices: int

    def tiles(self) -> list[Tile]:
        """By device. None are given for a manual sharding, or one that does not suit the shape."""
        if self.sharding.placement is Placement.TILED and len(self.sharding.counts) != self.shape.rank:
            return []
        return sorted(self.sharding.tiles(self.shape, self.devices))


def array_shardings(site: Site, sharding: Sharding, are_local: bool, devices: int) -> list[ArraySharding]:
    found = []
    for index, leaf, part in sharding.for_leaves(site.instruction.shape):
        if isinstance(leaf, ArrayShape) and is_known(leaf):
            whole = local = leaf.with_dims(leaf.dims)
            if are_local:
                whole = global_shape(local, part)
            elif len(part.counts) == leaf.rank == (part.tile_shape or leaf).rank:
                local = leaf.with_dims(part.tile_dims(leaf))
            found.append(
                ArraySharding(
                    computation=site.computation.name,
                    instruction=site.instruction.name,
                    index=index,
                    sharding=part,
                    shape=whole,
                    local_shape=local,
                    devices=devices,
                )
            )
    return found
