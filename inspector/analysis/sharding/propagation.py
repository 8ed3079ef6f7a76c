"""Shardings for the values that have none, from those that do. One that nothing reaches is replicated."""

from collections import deque
from collections.abc import Hashable

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.annotations import device_count
from inspector.analysis.sharding.dim_mapping import Labels, links_of, passes_through
from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, cuts_of, sharding_from
from inspector.analysis.sharding.inlined_graph import Flat, Step, Value, flatten, values_in
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Placement, Sharding

_Linked = list[tuple[Value, Labels]]


def _inherit_devices(step: Step, devices: int) -> None:
    """What is made only from values on one device, or on some of the devices, stays there."""
    given = {
        value.sharding for value in values_in(step.operands) if value.sharding and not value.sharding.is_replicated
    }
    if len(given) != 1:
        return
    (sharding,) = given
    for value in values_in(step.result):
        is_alike = passes_through(step) and step.kind not in ("transpose", "reshape", "bitcast-convert")
        if not value.sharding and (
            sharding.placement is Placement.MAXIMAL or (is_alike and not cuts_of(sharding, devices))
        ):
            value.sharding = sharding


def _spread(linked: _Linked, cuts: dict[Value, list[DimSharding | None]]) -> list[Value]:
    """Offers each cut to the dimensions of its label, and gives the values that took one."""
    offered: list[tuple[Hashable, DimSharding]] = [
        (label, cut) for value, labels in linked for label, cut in zip(labels, cuts[value]) if cut and label is not None
    ]
    changed = []
    for value, labels in linked:
        for label, cut in offered if value.sharding is None else ():
            if label in labels and cuts[value][axis := labels.index(label)] is None and can_join(cuts[value], cut):
                cuts[value][axis] = cut
                changed.append(value)
    return changed


def propagate(flat: Flat, devices: int) -> None:
    """Gives every value a sharding. Steps that pass elements through settle before any other has a say."""
    cuts: dict[Value, list[DimSharding | None]] = {}
    linked: dict[int, _Linked] = {}
    touching: dict[Value, list[int]] = {}
    for number, step in enumerate(flat.steps):
        _inherit_devices(step, devices)
        for value in values_in(step.result):
            rank = value.shape.rank if isinstance(value.shape, ArrayShape) else 0
            cuts[value] = list((value.sharding and cuts_of(value.sharding, devices)) or [None] * rank)
        if links := links_of(step):
            linked[number] = list(zip(values_in((step.result, step.operands)), (links.result, *links.operands)))
            for value, _ in linked[number]:
                touching.setdefault(value, []).append(number)
    passing, others, waiting = deque[int](), deque[int](), set[int]()

    def wake(numbers: list[int]) -> None:
        for number in numbers:
            if number not in waiting:
                waiting.add(number)
                (passing if passes_through(flat.steps[number]) else others).append(number)

    wake(list(linked))
    while waiting:
        waiting.remove(number := (passing or others).popleft())
        for value in _spread(linked[number], cuts):
            wake(touching[value])
    for value, its_cuts in cuts.items():
        value.sharding = value.sharding or sharding_from(its_cuts, devices)


def propagated_shardings(index: ModuleIndex) -> dict[Instruction, Sharding]:
    """Of the array results outside loops and branches. Where a computation is called twice, the first call's."""
    flat = flatten(index)
    propagate(flat, device_count(index.module))
    results = ((step.site.instruction, step.result) for step in reversed(flat.steps))
    return {inst: value.sharding for inst, value in results if isinstance(value, Value) and value.sharding}
