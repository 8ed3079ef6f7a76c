"""A tiled sharding one dimension at a time, which is how shardings combine."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from inspector.ir.sharding import Placement, Sharding


class DimSharding(NamedTuple):
    tiles: int
    of_device: tuple[int, ...]  # the tile that each device holds


@lru_cache(maxsize=4096)
def dim_shardings_of(sharding: Sharding, devices: int) -> tuple[DimSharding | None, ...] | None:
    """One for each dimension, None where it is whole. None unless it is tiled over all the devices."""
    if sharding.placement is not Placement.TILED or sorted(sharding.order.ids()) != list(range(devices)):
        return None
    positions = sorted(range(devices), key=sharding.order.ids().__getitem__)
    strides = [prod(sharding.grid[axis + 1 :]) for axis in range(len(sharding.counts))]
    return tuple(
        DimSharding(count, tuple(position // stride % count for position in positions)) if count > 1 else None
        for count, stride in zip(sharding.counts, strides)
    )


@lru_cache(maxsize=4096)
def _independent(dims: frozenset[DimSharding]) -> bool:
    holders = Counter(zip(*(dim.of_device for dim in dims)))
    return len(holders) == prod(dim.tiles for dim in dims) and len(set(holders.values())) == 1


def can_join(dims: Iterable[DimSharding | None], another: DimSharding) -> bool:
    """Whether, with `another` too, equally many devices would hold each tile."""
    present = [dim for dim in dims if dim]
    return another not in present and _independent(frozenset([*present, another]))


@lru_cache(maxsize=4096)
def _sharding(dims: tuple[DimSharding | None, ...], devices: int) -> Sharding:
    counts = [dim.tiles if dim else 1 for dim in dims]
    order = sorted(range(devices), key=lambda device: [dim.of_device[device] for dim in dims if dim])
    return Sharding.tiled(counts, None if order == sorted(order) else order, replicas=devices // prod(counts))


def sharding_from(dims: Sequence[DimSharding | None], devices: int) -> Sharding:
    return _sharding(tuple(dims), devices) if any(dims) else Sharding.replicated()
