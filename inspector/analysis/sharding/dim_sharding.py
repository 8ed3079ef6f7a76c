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
def cuts_of(sharding: Sharding, devices: int) -> tuple[DimSharding | None, ...] | None:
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
def _independent(cuts: frozenset[DimSharding]) -> bool:
    holders = Counter(zip(*(cut.of_device for cut in cuts)))
    return len(holders) == prod(cut.tiles for cut in cuts) and len(set(holders.values())) == 1


def can_join(cuts: Iterable[DimSharding | None], another: DimSharding) -> bool:
    """Whether, with `another` too, equally many devices would hold each tile."""
    present = [cut for cut in cuts if cut]
    return another not in present and _independent(frozenset([*present, another]))


@lru_cache(maxsize=4096)
def _sharding(cuts: tuple[DimSharding | None, ...], devices: int) -> Sharding:
    counts = [cut.tiles if cut else 1 for cut in cuts]
    order = sorted(range(devices), key=lambda device: [cut.of_device[device] for cut in cuts if cut])
    return Sharding.tiled(counts, None if order == sorted(order) else order, replicas=devices // prod(counts))


def sharding_from(cuts: Sequence[DimSharding | None], devices: int) -> Sharding:
    return _sharding(tuple(cuts), devices) if any(cuts) else Sharding.replicated()
