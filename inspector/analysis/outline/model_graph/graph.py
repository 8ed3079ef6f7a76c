"""A module's model graph."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.memory.argument_names import argument_group, dotted
from inspector.analysis.model.op_name import Phase
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.model_graph.boxes import Box, Kind, Unit, telling_operation, units_of, work_boxes
from inspector.analysis.outline.model_graph.edges import Edge, pruned, traced_edges, within_a_trip, without_light
from inspector.analysis.outline.model_graph.flow import Communication, Flow, Implied, Operation, flow_of, upstream
from inspector.analysis.outline.model_graph.folding import Folding
from inspector.analysis.outline.model_graph.passes import passes_of
from inspector.analysis.outline.parts import Part
from inspector.ir.element_types import Kind as ElementKind
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays, byte_size

_MAX_ARGUMENT_BOXES = 6
_MAX_LIGHT_BOXES = 8
_SCALARS_BYTES = 64
_MAX_NEIGHBOURS = 6  # of a part that is opened
# Of the bytes moved, for a box with no matmul: one with a gather or the like, any other, and one of a backward pass.
_LEAST_TELLING_SHARE = 0.0001
_LEAST_SHARE = 0.005
_LEAST_MIRROR_SHARE = 0.1


class ModelGraph(NamedTuple):
    boxes: list[Box]
    edges: list[Edge]  # without cycles
    has_inferred_passes: bool


def _written(item: Item) -> Communication:
    collective = item.collective
    assert collective
    return Communication(
        kind=collective.opcode,
        axes=collective.axes,
        groups=collective.route.groups,
        pairs=[(source, target) for source, target in collective.route.pairs or ()] or None,
        bytes_sent=collective.bytes_sent,
        executions=collective.executions,
    )


def _collective_box(communication: Communication, unit: Unit, phase: Phase | None, is_training: bool) -> Box:
    """An empty one. A training step's sums of scalars, for its loss and its norms, are a box apart from the flow."""
    route: Hashable = communication.axes or tuple(communication.groups)
    is_scalar = communication.bytes_sent is not None and communication.bytes_sent <= _SCALARS_BYTES
    box = Box(kind=Kind.COLLECTIVES, name="", clusters=unit.clusters(phase), phase=phase, is_outside=unit.is_outside)
    if is_scalar and is_training:
        box = Box(kind=Kind.SCALAR_COLLECTIVES, name="", is_outside=unit.is_outside)
    box.family = box.kind, box.clusters, box.phase, communication.kind, route, unit.is_outside
    return box


def _collective_boxes(
    found: Iterable[tuple[Hashable, Item, Communication]], unit_of: Mapping[Item, Unit], phases: Mapping[Item, Phase]
) -> dict[Hashable, Box]:
    """The box of each collective, by the key that it came with. One that is reached in several ways counts once."""
    alike: dict[Hashable, Box] = {}
    by_key: dict[Hashable, Box] = {}
    for key, item, communication in found:
        if key not in by_key:
            new = _collective_box(communication, unit_of[item], phases.get(item), is_training=bool(phases))
            box = by_key[key] = alike.setdefault((new.family, unit_of[item].part, communication.bytes_sent), new)
            box.items.append(item)
            box.communications.append(communication)
    return by_key


def _argument_boxes(flow: Flow, names: Mapping[Instruction, str], feeding: set[Operation]) -> list[Box]:
    """By the user's names, or else by their type. Those that no matmul depends on share a box."""
    groups: dict[Hashable, Box] = {}
    for inst, operation in flow.arguments.items():
        name = dotted(argument_group(names.get(inst, "")))
        is_integer = all(array.element.kind in ElementKind.INTEGER for _, array in arrays(inst.shape))
        key = (name, is_integer and not name) if operation in feeding or not feeding else None
        box = groups.setdefault(key, Box(kind=Kind.ARGUMENTS, name=name))
        box.arguments.append(inst)
    if unread := groups.get(None):
        roots = (re.sub(r"\[.*", "", dotted(argument_group(names.get(inst, "")))) for inst in unread.arguments)
        unread.name = ", ".join(filter(None, dict.fromkeys(roots))) or "other arguments"
    boxes = list(groups.values())
    if len(boxes) <= _MAX_ARGUMENT_BOXES:
        return boxes
    boxes.sort(key=lambda box: -sum(byte_size(inst.shape) or 0 for inst in box.arguments))
    rest = [inst for box in boxes[_MAX_ARGUMENT_BOXES - 1 :] for inst in box.arguments]
    return [*boxes[: _MAX_ARGUMENT_BOXES - 1], Box(kind=Kind.ARGUMENTS, name="other arguments", arguments=rest)]


def _returns_its_weights(index: ModuleIndex) -> bool:
    entry = index.module.entry
    given = Counter((array.dims, array.bytes) for inst in entry.parameters for _, array in arrays(inst.shape))
    returned = given & Counter((array.dims, array.bytes) for _, array in arrays(entry.root.shape))
    return 2 * sum(size for _, size in returned.elements()) > sum(size for _, size in given.elements())


def _update_box(flow: Flow, feeding: set[Operation], taken: set[Item], phases: Mapping[Item, Phase]) -> Box:
    """The work outside both passes that none of `feeding` waits for."""
    before = {operation.item for operation in feeding}
    after = (operation.item for operation in flow.operations if operation.item and operation.item not in before)
    items = [item for item in dict.fromkeys(after) if item.bytes_accessed and item not in taken and not item.collective]
    return Box(
        kind=Kind.UPDATE, name="weight update", items=[item for item in items if item not in phases and not item.loops]
    )


def _worth_drawing(index: ModuleIndex, boxes: list[Box], focus: Part) -> Iterator[Box]:
    """All but the lightest of those with neither matmuls nor loops. A backward pass mostly mirrors the forward."""

    def is_telling(box: Box) -> bool:
        return any(telling_operation(index, item.inst) for item in box.items)

    def is_wanted(box: Box) -> bool:
        is_mirror = box.phase in (Phase.BACKWARD, Phase.RECOMPUTE) and bool(focus.flops) and bool(focus.children)
        least = _LEAST_TELLING_SHARE if is_telling(box) else _LEAST_SHARE
        return box.bytes_accessed >= (_LEAST_MIRROR_SHARE if is_mirror else least) * focus.bytes_accessed

    light = [box for box in boxes if box.kind is Kind.LIGHT and not box.is_outside and is_wanted(box)]
    kept = sorted(light, key=lambda box: -box.bytes_accessed)[:_MAX_LIGHT_BOXES]
    return (box for box in boxes if box.kind is not Kind.LIGHT or box in kept)


def _around_focus(boxes: list[Box], edges: list[Edge]) -> tuple[list[Box], list[Edge]]:
    """The boxes inside the part that was asked for, and their nearest neighbours."""
    crossing = [edge for edge in edges if edge.source.is_outside != edge.target.is_outside]
    ends = (box for edge in sorted(crossing, key=lambda edge: -edge.size) for box in edge[:2] if box.is_outside)
    neighbours = list(dict.fromkeys(ends))[:_MAX_NEIGHBOURS]
    kept = [box for box in boxes if not box.is_outside or box in neighbours]
    inner = (edge for edge in edges if not (edge.source.is_outside and edge.target.is_outside))
    return kept, [edge for edge in inner if edge.source in kept and edge.target in kept]


def model_graph(
    index: ModuleIndex, root: Part, focus: Part, names: Mapping[Instruction, str], implied: Sequence[Implied] | None
) -> ModelGraph:
    """`names` are those of the arguments. `implied` is a forecast, which includes the written collectives."""
    items = root.items()
    flow = flow_of(index, items, implied or ())
    phases, is_inferred = passes_of(flow, items)
    units = list(units_of(root, focus, phases))
    unit_of = {item: unit for unit in units for item in unit.part.items()}
    feeding = upstream(operation for operation in flow.operations if operation.item and operation.item.matmul)

    candidates = [box for unit in units for box in work_boxes(index, unit, phases, unit.part is focus)]
    work = list(_worth_drawing(index, candidates, focus))
    if phases and _returns_its_weights(index):
        waited_for = feeding | upstream(_gradient_collectives(flow))
        update = _update_box(
            flow, waited_for, {item for box in work for item in box.items}, {} if is_inferred else phases
        )
        work += [update] if update.items else []
    by_item = {item: box for box in work for item in box.items if item.matmul or box.kind is not Kind.MATMULS}

    if implied is None:
        collectives = _collective_boxes(
            ((item.collective.site, item, _written(item)) for item in items if item.collective), unit_of, phases
        )
        by_item |= {item: collectives[item.collective.site] for item in items if item.collective}
    else:
        collectives = _collective_boxes(
            ((one, one.item, one.implied) for one in flow.operations if one.item and one.implied), unit_of, phases
        )
    box_of = {one: by_item[one.item] for one in flow.operations if one.item in by_item}
    box_of |= {one: collectives[one] for one in flow.operations if one in collectives}
    box_of = {one: box for one, box in box_of.items() if box.kind is not Kind.SCALAR_COLLECTIVES}

    arguments = _argument_boxes(flow, names, feeding)
    box_of |= {flow.arguments[inst]: box for box in arguments for inst in box.arguments}
    results = Box(kind=Kind.RESULTS, name="results")
    end = Operation(item=None, size=0, inputs=flow.results)
    box_of[end] = results
    for box in (*arguments, results, *(box for box in work if box.kind is Kind.UPDATE)):
        box.is_outside = focus is not root

    boxes = [*arguments, *work, *dict.fromkeys(collectives.values()), results]
    folding = Folding(boxes, within_a_trip(without_light(traced_edges([*flow.operations, end], box_of))))
    folding.merge_families()
    folding.merge_to_fit()
    boxes, edges = _around_focus(folding.boxes, pruned(folding.edges))
    return ModelGraph(boxes, edges, is_inferred)


def _gradient_collectives(flow: Flow) -> Iterator[Operation]:
    """Those that sum arrays, and not the norm that an update may clip by."""
    for operation in flow.operations:
        kind = operation.implied.kind if operation.implied else ""
        if operation.item and operation.item.collective:
            kind = operation.item.collective.opcode
        if kind in ("all-reduce", "reduce-scatter") and operation.size > _SCALARS_BYTES:
            yield operation
