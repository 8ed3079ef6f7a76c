"""Between a sharding as HLO writes it, with a list of devices, and a tiling by the axes of a mesh."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

from inspector.index.devices.mesh_axes import axes_of_groups, axes_of_strides, strides_of
from inspector.ir.devices import DeviceOrder, Mesh, chunks
from inspector.ir.shape import ArrayShape, Shape, ceil_div
from inspector.ir.sharding import Placement, Sharding, sharding_on_grid
from inspector.ir.tiling import (
    Axes,
    Dims,
    Stride,
    Tiling,
    concatenated,
    groups_along,
    offsets,
    size_of,
    split,
    union,
    whole_grid,
)


def rank_of(shape: Shape) -> int:
    return shape.rank if isinstance(shape, ArrayShape) else 0


def whole_tiling(shape: Shape, grid: DeviceOrder, manual: Axes = ()) -> Tiling:
    """The tiling by which each device of the grid holds all of the array."""
    return Tiling(((),) * len(shape.dims) if isinstance(shape, ArrayShape) else (), grid, manual)


def _split_into(axes: Axes, counts: Iterable[int]) -> Dims | None:
    parts = []
    for count in counts:
        part, axes = split(axes, count)
        if size_of(part) != count:
            return None
        parts.append(part)
    return tuple(parts)


def _transposed_axes(order: DeviceOrder, grid: DeviceOrder) -> Axes | None:
    """The axes of `grid` in the order that `order` runs through them, if it is written as transposes of that grid."""
    if order.listed != grid.listed or order.steps[: len(grid.steps)] != grid.steps:
        return None
    axes = whole_grid(grid)
    for step in order.steps[len(grid.steps) :]:
        parts = _split_into(axes, step.dims)
        if parts is None:
            return None
        axes = concatenated(*(parts[number] for number in step.order))
    return axes


def _listed_axes(order: DeviceOrder, grid: DeviceOrder, replicas: int) -> Axes | None:
    """As `_transposed_axes`, from the ids themselves. The order of a tile's replicas means nothing."""
    position = {device: at for at, device in enumerate(grid.ids())}
    holders = chunks([position.get(device, -1) for device in order.ids()], replicas)
    positions = [at for group in holders for at in sorted(group)]
    axes = concatenated(Stride(*stride) for stride in strides_of(positions) or ())
    return axes if offsets(axes) == positions else None


def grid_axes(sharding: Sharding, grid: DeviceOrder) -> Dims | None:
    """The axes of `grid` for each dimension of a tiled sharding's own grid. None if it does not fit them."""
    if sharding.order.size != grid.size:
        return None
    axes = _transposed_axes(sharding.order, grid)
    if axes is None:
        axes = _listed_axes(sharding.order, grid, sharding.subgroup(Placement.REPLICATED))
    return None if axes is None else _split_into(axes, sharding.grid)


def tiling_of(sharding: Sharding, shape: Shape, grids: list[DeviceOrder]) -> Tiling:
    """The tiling over the first of the grids that it fits, which is the mesh. If it fits none, its own is added."""
    mesh = grids[0]
    if sharding.placement is Placement.MANUAL:
        return whole_tiling(shape, mesh, whole_grid(mesh))
    if sharding.placement is Placement.MAXIMAL and mesh.size > 1:
        return whole_tiling(shape, DeviceOrder.of(sharding.order.ids()))
    if sharding.placement is not Placement.TILED or len(sharding.counts) != rank_of(shape):
        return whole_tiling(shape, mesh)
    if all(grid_axes(sharding, grid) is None for grid in grids):
        grids.append(sharding.order)
    grid, parts = next((grid, parts) for grid in grids if (parts := grid_axes(sharding, grid)) is not None)
    rank = len(sharding.counts)
    manual = union(*(axes for (kind, _), axes in zip(sharding.subgroups, parts[rank:]) if kind is Placement.MANUAL))
    tile = sharding.tile_shape.dims if sharding.tile_shape else None
    if isinstance(shape, ArrayShape) and tile == tuple(map(ceil_div, shape.dims, sharding.counts)):
        tile = None
    return Tiling(parts[:rank], grid, manual, tile=tile)


@lru_cache(maxsize=4096)
def sharding_from(tiling: Tiling, devices: int) -> Sharding:
    """The tiling as HLO writes it, on that many devices in all. A partial result counts as replicated."""
    if tiling.grid.size == 1 < devices:
        return Sharding.on_device(tiling.grid.ids()[0])
    replicated = union(tiling.replicated, tiling.partial)
    wanted = [*tiling.axes, *tiling.manual, *replicated]
    in_mesh = sorted(wanted, key=lambda axis: -axis.step)
    order = tiling.grid.transposed((axis.size for axis in in_mesh), map(in_mesh.index, wanted))
    subgroups = [(Placement.MANUAL, size_of(tiling.manual)), (Placement.REPLICATED, size_of(replicated))]
    return sharding_on_grid(tiling.counts, subgroups, order)


def named_axes(mesh: Mesh, names: Iterable[str]) -> Axes:
    """The axes of the mesh that have those names, in the mesh's order."""
    sizes = [axis.size for axis in mesh.axes]
    wanted = set(names)
    return concatenated(
        Stride(axis.size, prod(sizes[number + 1 :])) for number, axis in enumerate(mesh.axes) if axis.name in wanted
    )


@lru_cache(maxsize=4096)
def axis_names(mesh: Mesh, axes: Axes, grid: DeviceOrder) -> tuple[str, ...] | None:
    """The names of the mesh's axes that they run along, in the mesh's order. None if they run along none."""
    if grid == mesh.devices:
        found = axes_of_strides(mesh, union(axes))
    else:
        found = axes_of_groups(mesh, list(groups_along(axes, grid)))
    return None if found is None else tuple(map(str, found))
