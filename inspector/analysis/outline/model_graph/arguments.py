"""The boxes of arguments."""

import re
from collections.abc import Hashable, Mapping

from inspector.analysis.memory.argument_names import argument_group, dotted
from inspector.analysis.outline.model_graph.boxes import Box, Kind
from inspector.analysis.outline.model_graph.flow import (
    Flow,
    Operation,
)
from inspector.ir.element_types import Kind as ElementKind
from inspector.ir.module import Instruction
from inspector.ir.shape import arrays, byte_size

_MAX_ARGUMENT_BOXES = 6


def argument_boxes(flow: Flow, names: Mapping[Instruction, str], feeding: set[Operation]) -> list[Box]:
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
