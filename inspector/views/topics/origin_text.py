"""Where a value comes from, as a short chain: `all-gather ← dynamic-slice ← params['up']`."""

from collections.abc import Iterator, Sequence

from inspector.base.formatting import braced, shortened
from inspector.index.module_index import ModuleIndex
from inspector.index.origins import Origin, is_argument, origin_of
from inspector.index.value_tracing import TracedValue, moves_value
from inspector.ir.control_flow import loop_of, unwrapped
from inspector.ir.module import Instruction, Site
from inspector.ir.shape import ArrayShape, TupleShape
from inspector.text.metadata import metadata_of
from inspector.views.report import Line, Piece
from inspector.views.topics.operation_text import brief_text, operation_name

_ARROW = " ← "
_MAX_STEPS = 8
_MAX_OTHERS = 3
_LEAST_ROOM = 20
_INDENT = 2  # of a section's lines


def _end_text(index: ModuleIndex, value: TracedValue) -> str:
    inst = value.inst
    if is_argument(index, inst):
        name = shortened(metadata_of(inst).op_name, 80) or f"argument {inst.literal}"
        return name + braced(value.path) if value.path else name
    if inst.opcode == "constant" and isinstance(inst.shape, ArrayShape) and not inst.shape.rank:
        return f"constant {shortened(inst.literal, 20)}"
    return brief_text(index, inst)


def _is_loop_state(index: ModuleIndex, inst: Instruction) -> bool:
    if inst.opcode != "parameter":
        return False
    return any(loop_of(index.module, caller) for caller in index.callers(index.parent[inst])[:1])


def _steps(index: ModuleIndex, origin: Origin) -> list[Piece]:
    """What changes the value on its way, and where it comes from. Tuples and copies are left out."""
    steps: list[Piece] = []
    for value in origin.chain[:-1]:
        inst = value.inst
        if moves_value(inst):
            name = operation_name(index, inst) if unwrapped(inst) is inst else unwrapped(inst).opcode
        elif origin.others and _is_loop_state(index, inst):
            name = "loop state"
        else:
            continue
        if not steps or steps[-1].text != name:
            steps.append(Piece(name, "", index.site(inst)))
    end = origin.end.inst
    text = _end_text(index, origin.end)
    if len(origin.chain) > 1 and end.opcode not in ("parameter", "constant"):
        text = f"%{end.name} ({text})"
    if len(steps) >= _MAX_STEPS:
        steps[_MAX_STEPS // 2 : 2 - _MAX_STEPS // 2] = [Piece("…")]
    return [*steps, Piece(text, "strong" if is_argument(index, end) else "", index.site(end))]


def origin_steps(index: ModuleIndex, inst: Instruction) -> list[Piece]:
    """Empty for an operand that is not defined."""
    if inst not in index.parent:
        return []
    origin = origin_of(index, inst, through_moves=True)
    *steps, last = _steps(index, origin)
    if not origin.is_complete:
        last = last._replace(text=f"{last.text}, as far as followed")
    elif len(origin.others) == 1:
        last = last._replace(text=f"{last.text} or %{origin.others[0].inst.name}")
    elif origin.others:
        last = last._replace(text=f"{last.text} or {len(origin.others)} others")
    return [*steps, last]


def with_steps(start: Line, steps: Sequence[Piece], width: int) -> Iterator[Line]:
    """`start` and then the steps, broken before an arrow where they would pass `width`, and inside a long name."""
    line = list(start)
    room = max(_LEAST_ROOM, width - _INDENT - 1 - len(_ARROW))
    for step in steps:
        if _INDENT + sum(len(piece.text) for piece in (*line, step)) + len(_ARROW) > width:
            yield line
            line = [Piece(" ")]
        first, *rest = (step.text[at : at + room] for at in range(0, len(step.text), room))
        line += [Piece(_ARROW, "faint"), step._replace(text=first)]
        for part in rest:
            yield line
            line = [Piece(" " * (1 + len(_ARROW))), step._replace(text=part)]
    yield line


def _link(index: ModuleIndex, prefix: str, value: TracedValue, what: str) -> Line:
    return [Piece(prefix, "faint"), Piece(f"%{value.inst.name}", "link", index.site(value.inst)), Piece(f" {what}")]


def origin_lines(index: ModuleIndex, inst: Instruction) -> Iterator[Line]:
    """A step to a line, so that each can be followed. Nothing for an instruction that computes its own value."""
    origin = origin_of(index, inst, through_moves=True)
    if len(origin.chain) == 1 or origin.end.inst.opcode == "tuple":
        if is_argument(index, inst):
            yield [Piece(_end_text(index, origin.end), "strong"), Piece(", an input of the module", "faint")]
        return
    *steps, _ = _steps(index, origin)
    for step in steps:
        if step.target != index.site(inst):
            yield [Piece("← ", "faint"), *_step_pieces(step)]
    yield _link(index, "← ", origin.end, _end_text(index, origin.end))
    for other in origin.others[:_MAX_OTHERS]:
        yield _link(index, "or ", other, _end_text(index, other))
    if len(origin.others) > _MAX_OTHERS or not origin.is_complete:
        yield [Piece("or others", "faint")]


def _step_pieces(step: Piece) -> Line:
    if not isinstance(step.target, Site):
        return [step]
    inst = step.target.instruction
    shape = "" if isinstance(inst.shape, TupleShape) else f" {inst.shape.plain}"
    return [Piece(f"%{inst.name}", "link", step.target), Piece(f" {step.text}"), Piece(shape, "faint")]
