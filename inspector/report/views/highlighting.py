"""One instruction's text as coloured pieces, with its bulky parts folded away."""

import re
from collections.abc import Callable, Iterator

from inspector.ir.attributes import CALLEE_KEYS
from inspector.ir.formatting import shortened
from inspector.ir.module import Instruction, Module, Site
from inspector.ir.shape import TupleShape
from inspector.ir.source import Span
from inspector.report.render.model import Line, Piece, Target
from inspector.text.instructions import cut_instruction
from inspector.text.printer import one_line
from inspector.text.scanner import WORD, InstructionSpans, ScanError, Scanner

_FOLDED_KEYS = frozenset({"metadata", "backend_config", "frontend_attributes", "origin", "statistics"})
_LAYOUT = re.compile(r"(?<=\])\{[^{}]*+\}|/\*index=[0-9]++\*/")
_MAX_FOLDED = 6  # elements of a tuple, or operands, that a folded line shows
_LONGEST_FOLDED, _LONGEST_OPEN = 72, 20_000  # characters of one value


def _shape_text(text: str, inst: Instruction, folded: bool) -> str:
    shape = inst.shape
    if folded and isinstance(shape, TupleShape) and len(shape.elements) > 3:
        return f"({shortened(shape.elements[0].plain, 40)}, … {len(shape.elements) - 1:,} more)"
    return shortened(_LAYOUT.sub("", text), _LONGEST_FOLDED) if folded else text


def _operands(scanner: Scanner, cut: InstructionSpans, site: Site, folded: bool) -> Iterator[tuple[Span, Piece]]:
    for number, (written, operand) in enumerate(zip(cut.operands, site.instruction.operands)):
        if folded and number == _MAX_FOLDED < len(cut.operands) - 1:
            yield (
                Span(cut.operands[number - 1].span.end, cut.inside.end),
                Piece(f", … {len(cut.operands) - number:,} more", "faint"),
            )
            return
        is_defined = site.computation.by_name.get(operand.name) is not None
        text = (
            scanner[Span(written.shape.end, written.span.end)].strip()
            if folded and written.shape and written.name
            else scanner[written.span]
        )
        yield (
            written.span,
            Piece(text, "link" if is_defined else "error", Site(site.computation, operand) if is_defined else None),
        )


def _attributes(
    scanner: Scanner, cut: InstructionSpans, folded: bool, find: Callable[[str, str], Target]
) -> Iterator[tuple[Span, Piece]]:
    end = cut.inside.end + 1
    for key, start, value in cut.attributes:
        if folded and key in _FOLDED_KEYS:
            yield Span(end, value.end), Piece(f", {key}=…", "faint")
        else:
            yield Span(start, value.start), Piece(f"{key}=", "key")
            if key in CALLEE_KEYS or key == "control-predecessors":
                names = re.compile(rf"%?({WORD})").finditer(scanner.text, *value)
                yield from ((Span(*name.span()), Piece(name[0], "link", find(key, name[1]))) for name in names)
            else:
                yield (
                    value,
                    Piece(
                        shortened(scanner[value], _LONGEST_FOLDED if folded else _LONGEST_OPEN),
                        "sharding" if key == "sharding" else "",
                    ),
                )
        end = value.end


def highlighted(module: Module, site: Site, folded: bool) -> Line:
    """On one line, however many it is written on."""
    inst, scanner = site.instruction, Scanner(module.source.text[slice(*module.span_of(site))])

    def find(key: str, name: str) -> Target:
        if key in CALLEE_KEYS:
            return Site(callee, callee.root) if (callee := module.by_name.get(name)) else None
        return Site(site.computation, found) if (found := site.computation.by_name.get(name)) else None

    try:
        head, cut = cut_instruction(scanner, 0)
    except ScanError:
        return [Piece(" ".join(scanner.text[:_LONGEST_OPEN].split()))]
    parts = (
        [
            (Span(0, head.span.start), Piece("ROOT " * head.is_root, "keyword")),
            (head.span, Piece(scanner[head.span], "name")),
        ]
        if head
        else []
    )
    parts += [(cut.shape, Piece(_shape_text(scanner[cut.shape], inst, folded), "shape"))] if cut.shape else []
    parts += [(cut.opcode, Piece(scanner[cut.opcode], "opcode"))]
    parts += (
        [(cut.inside, Piece(shortened(scanner[cut.inside], _LONGEST_FOLDED if folded else _LONGEST_OPEN), "literal"))]
        if inst.literal
        else []
    )
    pieces, at = [], 0
    for span, piece in (
        *parts,
        *_operands(scanner, cut, site, folded),
        *_attributes(scanner, cut, folded, find),
        (Span(cut.end, len(scanner.text)), Piece(scanner.text[cut.end : cut.end + _LONGEST_OPEN], "error")),
    ):
        between = scanner[Span(at, span.start)]
        pieces += [
            Piece(one_line(_LAYOUT.sub("", between) if folded else between), "faint"),
            piece._replace(text=one_line(piece.text)),
        ]
        at = span.end
    return pieces
