"""The instances of a manual region: which devices share one, and which slice of an array each takes."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import TypeAlias

from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, dim_shardings_of, sharding_from
from inspector.ir.devices import DeviceOrder, Mesh, require_expandable
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Placement, Sharding, sharding_on_grid

# The instance that each device belongs to, numbered in the order of the devices. None outside a manual region.
Instances: TypeAlias = DimSharding | None
Dims: TypeAlias = Sequence[DimSharding | None]


def _grouped_by(keys: Iterable[Hashable]) -> Instances:
    numbers: dict[Hashable, int] = {}
    of_device = tuple(numbers.setdefault(key, len(numbers)) for key in keys)
    return DimSharding(len(numbers), of_device) if len(numbers) > 1 else None


@lru_cache(maxsize=16)
def one_per_device(devices: int) -> Instances:
    require_expandable(devices)
    return _grouped_by(range(devices))


@lru_cache(maxsize=1024)
def _split_by_all(splits: frozenset[DimSharding]) -> Instances:
    return _grouped_by(zip(*(split.of_device for split in splits)))


def split_by(splits: Iterable[DimSharding | None]) -> Instances:
    """Devices share an instance if none of `splits` tells them apart."""
    present = frozenset(filter(None, splits))
    return _split_by_all(present) if present else None


def instances_of(sharding: Sharding | None, devices: int) -> Instances:
    """Those that the manual part of a sharding gives."""
    if sharding is None or not sharding.is_manual:
        return None
    if sharding.placement is Placement.MANUAL or sharding.order.size != devices:
        return one_per_device(devices)
    axis = len(sharding.counts) + [kind for kind, _ in sharding.subgroups].index(Placement.MANUAL)
    return _along(sharding.order, prod(sharding.grid[axis + 1 :]), sharding.grid[axis])


def _along(order: DeviceOrder, stride: int, size: int) -> Instances:
    positions = sorted(range(order.size), key=order.ids().__getitem__)
    return _grouped_by(position // stride % size for position in positions)


@lru_cache(maxsize=64)
def instances_by_axis(mesh: Mesh) -> dict[str, Instances]:
    """For each axis, those of a region that is manual over it alone."""
    sizes = [axis.size for axis in mesh.axes]
    return {axis.name: _along(mesh.devices, prod(sizes[n + 1 :]), axis.size) for n, axis in enumerate(mesh.axes)}


def is_within(inner: Instances, outer: Instances) -> bool:
    """Whether each instance of `inner` lies in one of `outer`."""
    return split_by([inner, outer]) == inner


def dims_of(sharding: Sharding, rank: int, devices: int) -> list[DimSharding | None]:
    """How each dimension is sharded, with None for all of them unless it is tiled over all the devices."""
    dims = dim_shardings_of(sharding, devices)
    return list(dims) if dims and len(dims) == rank else [None] * rank


def within_instances(sharding: Sharding, instances: DimSharding) -> Sharding:
    """The part of a sharding that splits each instance's array, with the manual axes written as replicated."""
    devices = len(instances.of_device)
    kept: list[DimSharding | None] = []
    for dim in dim_shardings_of(sharding, devices) or ():
        kept.append(dim if dim and can_join([instances, *kept], dim) else None)
    return sharding_from(kept, devices)


@lru_cache(maxsize=1024)
def with_manual_axes(sharding: Sharding, rank: int, instances: DimSharding) -> Sharding:
    """As HLO writes the sharding of a value in a manual region. The reverse of `within_instances`."""
    devices = len(instances.of_device)
    if instances.tiles == devices:
        return Sharding.manual()
    dims = dims_of(sharding, rank, devices)
    counts = tuple(dim.tiles if dim else 1 for dim in dims)
    order = sorted(range(devices), key=lambda device: [dim.of_device[device] for dim in (*dims, instances) if dim])
    replicas = devices // (prod(counts) * instances.tiles)
    if prod(counts) * instances.tiles * replicas != devices:
        return Sharding.manual()
    subgroups = [(Placement.MANUAL, instances.tiles), (Placement.REPLICATED, replicas)]
    return sharding_on_grid(counts, subgroups, DeviceOrder.of(order))


def major_part(dim: DimSharding | None, tiles: int) -> DimSharding | None:
    """`dim` with its tiles merged into that many. None if that is one, or if it does not divide them."""
    if dim is None or tiles == 1 or dim.tiles % tiles:
        return None
    return DimSharding(tiles, tuple(tile // (dim.tiles // tiles) for tile in dim.of_device))


def minor_part(dim: DimSharding | None, major: DimSharding | None) -> DimSharding | None:
    """How `dim` splits each tile of `major` further, if it does."""
    if dim is None or major is None:
        return dim
    if dim.tiles <= major.tiles or major_part(dim, major.tiles) != major:
        return None
    tiles = dim.tiles // major.tiles
    return DimSharding(tiles, tuple(tile % tiles for tile in dim.of_device))


def nested(major: DimSharding | None, minor: DimSharding | None) -> DimSharding | None:
    """Each tile of `major` split by `minor`."""
    if major is None or minor is None:
        return major or minor
    tiles = (outer * minor.tiles + inner for outer, inner in zip(major.of_device, minor.of_device))
    return DimSharding(major.tiles * minor.tiles, tuple(tiles))


def manual_splits(whole: ArrayShape, local: ArrayShape, sharding: Sharding | None, devices: int) -> Dims | None:
    """Which `local` slice of `whole` each device's instance has. None if `sharding` does not give such slices."""
    if whole.rank != local.rank:
        return None
    splits = []
    for total, size, dim in zip(
        whole.dims, local.dims, dims_of(sharding or Sharding.replicated(), whole.rank, devices)
    ):
        split = major_part(dim, total // size) if 0 < size <= total else None
        if size * (split.tiles if split else 1) != total:
            return None
        splits.append(split)
    return splits
