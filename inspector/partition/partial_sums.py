"""A dot or a reduce whose summed dimensions are cut: each device sums its own part, and the parts are combined."""

from collections.abc import Hashable
from typing import NamedTuple

from inspector.analysis.sharding.dim_mapping import Links
from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, cuts_of
from inspector.analysis.sharding.inlined_graph import Step, Value, values_in
from inspector.ir.element_types import PRED
from inspector.ir.module import Module
from inspector.ir.shape import ArrayShape, ceil_div
from inspector.partition.boxes import Box, Interval

# The reducers that parts can be combined with, and the initial value that adds nothing. None: any does, being
# idempotent.
_NEUTRAL = {"add": 0, "xor": 0, "multiply": 1, "maximum": None, "minimum": None, "and": None, "or": None}


class SplitSum(NamedTuple):
    combiner: str
    neutral: int | None
    cuts: dict[
        Hashable, DimSharding
    ]  # by label: of the summed dimensions, and of the result's while the parts are made
    sizes: dict[Hashable, int]

    def interval(self, label: Hashable, device: int) -> Interval:
        size, cut = self.sizes[label], self.cuts.get(label)
        if cut is None:
            return 0, size
        tile = ceil_div(size, cut.tiles)
        return min(size, cut.of_device[device] * tile), min(size, (cut.of_device[device] + 1) * tile)

    def work(self, rank: int, device: int) -> tuple[Box, dict[Hashable, Interval]]:
        summed: dict[Hashable, Interval] = {
            label: self.interval(label, device) for label in self.cuts if isinstance(label, str)
        }
        return tuple(self.interval(axis, device) for axis in range(rank)), summed


def _combiner(module: Module, step: Step) -> str:
    if step.kind == "dot":
        return "add"
    reducer = module.callees(step.site.instruction)[0]
    return (
        reducer.root.opcode
        if len(reducer.parameters) == 2 and set(reducer.root.operands) == set(reducer.parameters)
        else ""
    )


def split_sum(module: Module, step: Step, links: Links, devices: int) -> SplitSum | None:
    """None unless every operand that has a summed dimension cuts it alike."""
    result = step.result
    if (
        step.kind not in ("dot", "reduce")
        or not isinstance(result, Value)
        or (combiner := _combiner(module, step)) not in _NEUTRAL
    ):
        return None
    offers: dict[Hashable, list[DimSharding | None]] = {}
    sizes: dict[Hashable, int] = {}
    for value, labels in zip(values_in((result, step.operands)), (links.result, *links.operands)):
        assert isinstance(value.shape, ArrayShape) and value.sharding
        for label, size, cut in zip(labels, value.shape.dims, cuts_of(value.sharding, devices) or [None] * len(labels)):
            offers.setdefault(label, []).append(cut)
            sizes[label] = size
    cuts: dict[Hashable, DimSharding] = {
        label: found[0]
        for label, found in offers.items()
        if isinstance(label, str) and found[0] and len(set(found)) == 1
    }
    if (
        not cuts
        or 0 in sizes.values()
        or (step.kind == "dot" and isinstance(result.shape, ArrayShape) and result.shape.element is PRED)
    ):
        return None
    chosen = dict(cuts)
    for label, found in offers.items():
        for cut in found[::-1] if isinstance(label, int) else ():  # the operands' first, so that they need not move
            if cut and label not in chosen and can_join(chosen.values(), cut):
                chosen[label] = cut
    return SplitSum(combiner, _NEUTRAL[combiner], chosen, sizes)
