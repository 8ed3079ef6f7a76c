"""Chooses how a step's work is split among the devices, by the bytes that each way of splitting it would move."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import permutations
from math import prod
from typing import NamedTuple, TypeAlias

from inspector.analysis.sharding.dim_mapping import DimLabels, Labels
from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, dim_shardings_of
from inspector.analysis.sharding.inlined_graph import Step, Value, values_in
from inspector.analysis.sharding.manual_instances import nested
from inspector.ir.shape import ArrayShape
from inspector.partition.boxes import Interval, common, tile_interval

_Split: TypeAlias = Mapping[Hashable, DimSharding]  # by label
_Dims: TypeAlias = tuple[DimSharding | None, ...]

_CONTRACTING = ("dot", "convolution", "reduce")
_WITH_A_CHOICE = frozenset({*_CONTRACTING, "gather", "scatter", "dynamic-slice", "sort"})


class WorkSplit(NamedTuple):
    dim_shardings: _Split
    sizes: Mapping[Hashable, int]

    def intervals(self, device: int) -> dict[Hashable, Interval]:
        return {
            label: tile_interval(self.sizes[label], dim.tiles, dim.of_device[device])
            for label, dim in self.dim_shardings.items()
        }


class _Array(NamedTuple):
    shape: ArrayShape
    labels: Labels
    dims: _Dims  # as it is sharded

    def under(self, split: _Split) -> _Dims:
        return tuple(split.get(label) for label in self.labels)

    def offers(self) -> list[tuple[Hashable, DimSharding]]:
        return [(label, dim) for label, dim in zip(self.labels, self.dims) if dim and label is not None]


def _array(value: Value, labels: Labels, devices: int) -> _Array:
    assert isinstance(value.shape, ArrayShape) and value.sharding
    return _Array(value.shape, labels, dim_shardings_of(value.sharding, devices) or (None,) * value.shape.rank)


@lru_cache(maxsize=4096)
def _overlaps(size: int, first: DimSharding | None, second: DimSharding | None, devices: int) -> list[int]:
    """For each device, how many indices of a dimension it has under both shardings."""

    def interval(dim: DimSharding | None, device: int) -> Interval:
        return tile_interval(size, dim.tiles, dim.of_device[device]) if dim else (0, size)

    shared = (common(interval(first, device), interval(second, device)) for device in range(devices))
    return [max(0, high - low) for low, high in shared]


@lru_cache(maxsize=4096)
def _lacking(shape: ArrayShape, held: _Dims, wanted: _Dims, devices: int) -> int:
    """The bytes that all the devices have to receive."""

    def elements(first: _Dims) -> int:
        lengths = (_overlaps(size, one, other, devices) for size, one, other in zip(shape.dims, first, wanted))
        return sum(map(prod, zip(*lengths)))

    return (elements(wanted) - elements(held)) * shape.bytes // shape.elements


def _bytes_moved(
    split: _Split, operands: list[_Array], results: list[_Array], reuses: Sequence[int], devices: int
) -> float:
    moved = sum(
        _lacking(one.shape, one.dims, one.under(split), devices) / reuse for one, reuse in zip(operands, reuses)
    )
    parts = prod(dim.tiles for label, dim in split.items() if isinstance(label, str))
    for result in results:
        misplaced = _lacking(result.shape, result.under(split), result.dims, devices)
        if parts == 1:
            moved += misplaced
        else:  # a reduce-scatter, and then an all-gather among the holders of each tile
            holders = devices // prod(dim.tiles for dim in result.dims if dim)
            moved += (parts - 1 + holders - 1) * result.shape.bytes + misplaced / holders
    return moved


def _accepted(offers: Iterable[tuple[Hashable, DimSharding]]) -> dict[Hashable, DimSharding]:
    """Each label's first offer that fits with those before it."""
    split: dict[Hashable, DimSharding] = {}
    for label, dim in offers:
        if label not in split and can_join(split.values(), dim):
            split[label] = dim
    return split


def _sharded_alike(operands: list[_Array]) -> list[tuple[Hashable, DimSharding]]:
    """The summed dimensions that every operand that has them shards in the same way."""
    found: dict[Hashable, set[DimSharding | None]] = {}
    for operand in operands:
        for label, dim in zip(operand.labels, operand.dims):
            if isinstance(label, str):
                found.setdefault(label, set()).add(dim)
    return [(label, dim) for label, (dim, *others) in found.items() if dim and not others]


def _moved_aside(array: _Array) -> Iterator[_Split]:
    """Splits in which another dimension takes over the sharding of the one that has to be whole."""
    split = _accepted(array.offers())
    for displaced in (dim for label, dim in zip(array.labels, array.dims) if dim and label is None):
        for label, size in zip(array.labels, array.shape.dims):
            finer = nested(split.get(label), displaced)
            if label is not None and finer and finer.tiles <= size:
                yield {**split, label: finer}


def _candidates(kind: str, operands: list[_Array], result: _Array, can_combine: bool) -> Iterator[_Split]:
    """In order of preference. As in XLA, a contraction whose operands are sharded alike is always split there."""
    required = _sharded_alike(operands) if can_combine and kind in _CONTRACTING else []
    if not required:
        yield _accepted(result.offers())
    sharded = [offers for offers in dict.fromkeys(tuple(array.offers()) for array in operands) if offers]
    for order in permutations([*sharded[:3], tuple(result.offers())]):
        offers = [offer for array in order for offer in array]
        yield _accepted([*required, *(offer for offer in offers if isinstance(offer[0], int))])
        if can_combine:
            yield _accepted([*required, *offers])
    if kind == "sort":
        yield from _moved_aside(operands[0])


def cheapest_split(
    step: Step, labels: DimLabels, devices: int, can_combine: bool, reuses: Sequence[int]
) -> WorkSplit | None:
    """None if each device had best compute its own tile. One fetch of an operand serves `reuses` runs of the step."""
    if step.kind not in _WITH_A_CHOICE:
        return None
    operands = [_array(value, own, devices) for value, own in zip(values_in(step.operands), labels.operands)]
    results = [
        _array(value, own, devices)
        for value, own in zip(values_in(step.result), (labels.result, *labels.other_results))
    ]
    if not any(any(array.dims) for array in operands) or any(0 in array.shape.dims for array in (*operands, *results)):
        return None
    candidates = _candidates(step.kind, operands, results[0], can_combine)
    distinct = {frozenset(split.items()): split for split in candidates}
    best = min(distinct.values(), key=lambda split: _bytes_moved(split, operands, results, reuses, devices))
    if best == _accepted(results[0].offers()):
        return None
    # A convolution's input may differ in size from the kernel or result that it goes with, so those have the last word.
    sizes = {label: size for array in (*operands, *results) for label, size in zip(array.labels, array.shape.dims)}
    return WorkSplit(best, sizes)
