"""A dot or a reduce whose summed dimensions are sharded: each device sums its part, and those are combined."""

from collections.abc import Hashable
from typing import NamedTuple

from inspector.analysis.sharding.dim_mapping import Links
from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, dim_shardings_of
from inspector.analysis.sharding.inlined_graph import Step, Value, values_in
from inspector.ir.element_types import PRED
from inspector.ir.module import Module
from inspector.ir.shape import ArrayShape, ceil_div
from inspector.partition.boxes import IndexRanges, Interval

# The reducers that parts can be combined with, and the initial value that adds nothing. None: any does, being
# idempotent.
_NEUTRAL = {"add": 0, "xor": 0, "multiply": 1, "maximum": None, "minimum": None, "and": None, "or": None}


class SplitSum(NamedTuple):
    combiner: str
    neutral: int | None
    dim_shardings: dict[Hashable, DimSharding]  # by label: the summed dimensions, and the result's as parts are made
    sizes: dict[Hashable, int]

    def interval(self, label: Hashable, device: int) -> Interval:
        size = self.sizes[label]
        dim_sharding = self.dim_shardings.get(label)
        if dim_sharding is None:
            return 0, size
        tile = ceil_div(size, dim_sharding.tiles)
        return min(size, dim_sharding.of_device[device] * tile), min(size, (dim_sharding.of_device[device] + 1) * tile)

    def work(self, rank: int, device: int) -> tuple[IndexRanges, dict[Hashable, Interval]]:
        summed: dict[Hashable, Interval] = {
            label: self.interval(label, device) for label in self.dim_shardings if isinstance(label, str)
        }
        return tuple(self.interval(axis, device) for axis in range(rank)), summed


def _combiner(module: Module, step: Step) -> str:
    if step.kind == "dot":
        return "add"
    reducer = module.callees(step.site.instruction)[0]
    if len(reducer.parameters) == 2 and set(reducer.root.operands) == set(reducer.parameters):
        return reducer.root.opcode
    return ""


def split_sum(module: Module, step: Step, links: Links, devices: int) -> SplitSum | None:
    """None unless every operand that has a summed dimension shards it alike."""
    result = step.result
    if step.kind not in ("dot", "reduce") or not isinstance(result, Value):
        return None
    combiner = _combiner(module, step)
    if combiner not in _NEUTRAL:
        return None
    offers: dict[Hashable, list[DimSharding | None]] = {}
    sizes: dict[Hashable, int] = {}
    for value, labels in zip(values_in((result, step.operands)), (links.result, *links.operands)):
        assert isinstance(value.shape, ArrayShape) and value.sharding
        for label, size, dim_sharding in zip(
            labels, value.shape.dims, dim_shardings_of(value.sharding, devices) or [None] * len(labels)
        ):
            offers.setdefault(label, []).append(dim_sharding)
            sizes[label] = size
    dim_shardings: dict[Hashable, DimSharding] = {
        label: found[0]
        for label, found in offers.items()
        if isinstance(label, str) and found[0] and len(set(found)) == 1
    }
    if (
        not dim_shardings
        or 0 in sizes.values()
        or (step.kind == "dot" and isinstance(result.shape, ArrayShape) and result.shape.element is PRED)
    ):
        return None
    chosen = dict(dim_shardings)
    for label, found in offers.items():
        if not isinstance(label, int):
            continue
        for dim_sharding in reversed(found):  # the operands' first, so that they need not move
            if dim_sharding and label not in chosen and can_join(chosen.values(), dim_sharding):
                chosen[label] = dim_sharding
    return SplitSum(combiner=combiner, neutral=_NEUTRAL[combiner], dim_shardings=chosen, sizes=sizes)
