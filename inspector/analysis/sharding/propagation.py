"""Shardings for the values that have none, from those that do. One that nothing reaches is replicated."""

from collections import deque
from collections.abc import Collection

from inspector.analysis.cache import cached
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.annotations import device_count
from inspector.analysis.sharding.dim_mapping import Labels, links_of, passes_through
from inspector.analysis.sharding.dim_sharding import DimSharding, can_join, dim_shardings_of, sharding_from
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
            sharding.placement is Placement.MAXIMAL or (is_alike and not dim_shardings_of(sharding, devices))
        ):
            value.sharding = sharding


def _spread(linked: _Linked, dims_of: dict[Value, list[DimSharding | None]]) -> list[Value]:
    """Offers each sharded dimension to the others of its label, and gives the values that took one."""
    offered = dict.fromkeys(  # once each, or many operands would take quadratic time
        (label, dim)
        for value, labels in linked
        for label, dim in zip(labels, dims_of[value])
        if dim and label is not None
    )
    changed = []
    for value, labels in linked:
        if value.sharding is not None:
            continue
        dims = dims_of[value]
        for label, dim in offered:
            if label in labels and dims[labels.index(label)] is None and can_join(dims, dim):
                dims[labels.index(label)] = dim
                changed.append(value)
    return changed


def propagate(flat: Flat, devices: int, malformed: Collection[Instruction] = ()) -> None:
    """Gives every value a sharding. Steps that pass elements through settle before any other has a say."""
    dims_of: dict[Value, list[DimSharding | None]] = {}
    linked: dict[int, _Linked] = {}
    touching: dict[Value, list[int]] = {}
    for number, step in enumerate(flat.steps):
        _inherit_devices(step, devices)
        for value in values_in(step.result):
            rank = value.shape.rank if isinstance(value.shape, ArrayShape) else 0
            known = dim_shardings_of(value.sharding, devices) if value.sharding else None
            dims_of[value] = list(known or [None] * rank)
        if step.site.instruction not in malformed and (links := links_of(step)):
            linked[number] = list(zip(values_in((step.result, step.operands)), (links.result, *links.operands)))
            for value, _ in linked[number]:
                touching.setdefault(value, []).append(number)
    passing: deque[int] = deque()
    others: deque[int] = deque()
    waiting: set[int] = set()

    def wake(numbers: list[int]) -> None:
        for number in numbers:
            if number not in waiting:
                waiting.add(number)
                queue = passing if passes_through(flat.steps[number]) else others
                queue.append(number)

    wake(list(linked))
    while waiting:
        number = (passing or others).popleft()
        waiting.remove(number)
        for value in _spread(linked[number], dims_of):
            wake(touching[value])
    for value, dims in dims_of.items():
        value.sharding = value.sharding or sharding_from(dims, devices)


@cached
def propagated_shardings(index: ModuleIndex) -> dict[Instruction, Sharding]:
    """Of the array results outside loops and branches. Where a computation is called twice, the first call's."""
    flat = flatten(index, may_skip_repeats=True)
    propagate(flat, device_count(index.module), index.malformed)
    results = ((step.site.instruction, step.result) for step in reversed(flat.steps))
    return {inst: value.sharding for inst, value in results if isinstance(value, Value) and value.sharding}
