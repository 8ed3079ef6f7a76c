"""The neighbours of an instruction, and their drawing in box characters."""

from collections.abc import Sequence
from typing import NamedTuple

from inspector.analysis.graph.dependence import dependence_graph
from inspector.analysis.graph.reachability import Reachability
from inspector.ir.formatting import plural, shortened
from inspector.ir.module import Instruction, Site
from inspector.ir.shape import TupleShape
from inspector.report.render.model import Lazy, Line, Piece
from inspector.report.views.source_rows import Overlay
from inspector.session.document import Document

_MAX_IN_LOOP = 12


def operands_of(document: Document, site: Site) -> list[Site]:
    """A parameter leads out, to what its callers pass."""
    inst, index = site.instruction, document.index
    found = list(inst.inputs)
    for caller in index.callers(site.computation) if inst.opcode == "parameter" else ():
        passed = (
            caller.operands[int(inst.literal) : int(inst.literal) + 1]
            if caller.opcode in ("fusion", "call", "while", "async-start")
            else ()
        )
        found += passed or [caller]
    return [index.site(one) for one in dict.fromkeys(found) if one in index.parent]


def users_of(document: Document, site: Site) -> list[Site]:
    """A root leads out, to its callers."""
    callers = document.index.callers(site.computation) if site.instruction is site.computation.root else []
    return list(map(document.index.site, [*document.index.users(site.instruction), *callers]))


def callees_of(document: Document, site: Site) -> list[Site]:
    return [Site(callee, callee.root) for callee in document.module.callees(site.instruction)]


def cycle_of(document: Document, site: Site) -> list[Instruction]:
    """From the member that comes first in the text, so that it stays put as one steps round."""
    if site.instruction not in document.on_cycles:
        return []
    cycle = dependence_graph(site.computation).cycle_through(site.instruction)
    first = cycle.index(min(cycle, key=lambda inst: inst.start))
    return cycle[first:] + cycle[:first]


def brief(inst: Instruction) -> str:
    shape = plural(len(inst.shape.elements), "element") if isinstance(inst.shape, TupleShape) else inst.shape.plain
    return f"{inst.opcode} {shape}"


def dependence_overlay(site: Site) -> tuple[Overlay, str]:
    """Signs for what the instruction depends on and what depends on it, and their counts in words."""
    inst, graph = site.instruction, Reachability(site.computation)
    before, after = graph.dependencies(inst), graph.dependents(inst)
    signs = dict.fromkeys(before, Piece("↑", "note")) | dict.fromkeys(after, Piece("↓", "good"))
    signs |= dict.fromkeys(set(before).intersection(after), Piece("↻", "error")) | {inst: Piece("◆", "strong")}
    return Overlay(
        signs, dims_others=True
    ), f"{inst.name} depends on {len(before):,} (↑), and {len(after):,} depend on it (↓); Esc clears"


class Neighbourhood(NamedTuple):
    site: Site
    cycle: list[Instruction]
    operands: list[Site]  # one on each row, from `first_row`
    users: list[Site]
    first_row: int
    lines: Sequence[Line]


def _loop_lines(site: Site, cycle: list[Instruction]) -> list[Line]:
    at = cycle.index(site.instruction)
    start = max(0, min(at - _MAX_IN_LOOP // 2, len(cycle) - _MAX_IN_LOOP))
    top = [Piece("╭─▶ " + "… ─▶ " * bool(start), "error")]
    for inst in cycle[start : start + _MAX_IN_LOOP]:
        is_here = inst is site.instruction
        top += [
            Piece(
                f"[{inst.name}]" if is_here else inst.name, "name" if is_here else "link", Site(site.computation, inst)
            ),
            Piece(" ─▶ ", "error"),
        ]
    top[-1] = Piece(" ─▶ …" * (start + _MAX_IN_LOOP < len(cycle)) + " ─╮", "error")
    bottom = "╰" + "─" * (sum(len(piece.text) for piece in top) - 2) + "╯"
    return [top, [Piece(bottom, "error"), Piece(f" a cycle of {len(cycle):,}; space steps round it", "faint")]]


def neighbourhood(document: Document, site: Site, width: int) -> Neighbourhood:
    inst, cycle = site.instruction, cycle_of(document, site)
    operands, users = (
        sorted(sites, key=lambda one: one.instruction not in document.on_cycles)
        for sites in (operands_of(document, site), users_of(document, site))
    )
    inner = min(max(len(inst.name), len(brief(inst))), max(12, width // 3))
    side = max(10, (width - inner - 16) // 2)
    left = min(
        side, max((len(one.instruction.name) + len(brief(one.instruction)) + 1 for one in operands[:200]), default=11)
    )
    frame = "error" if inst in document.faulty or cycle else "bar"

    def neighbour(sites: list[Site], row: int, room: int) -> list[Piece]:
        if not 0 <= row < len(sites):
            return [Piece(" " * room)]
        other = sites[row].instruction
        name = shortened(other.name, room)
        rest = shortened(
            f" {brief(other)}" + " (outside)" * (sites[row].computation is not site.computation),
            max(1, room - len(name)),
        )
        return [
            Piece(name, "error" if other in document.on_cycles else "link", sites[row]),
            Piece(rest.ljust(room - len(name))[: room - len(name)], "faint"),
        ]

    def joint(count: int, row: int, shapes: str) -> str:
        """`shapes`: for the only one, the first, one in the middle and the last."""
        return (
            " "
            if not 0 <= row < count
            else shapes[0]
            if count == 1
            else shapes[1]
            if not row
            else shapes[2 + (row == count - 1)]
        )

    def line(number: int) -> Line:
        row, has_in, has_out = number - 1, 0 <= number - 1 < len(operands), 0 <= number - 1 < len(users)
        inward = (" ─" if has_in else "  ") + joint(len(operands), row, "─┬┤┘") + ("─▶" if has_in and not row else "  ")
        outward = (
            ("──" if has_out and not row else "  ") + joint(len(users), row, "─┬├└") + ("─▶ " if has_out else "   ")
        )
        if row in (0, 1):
            box = [
                Piece("│ ", frame),
                Piece(shortened(brief(inst) if row else inst.name, inner).ljust(inner), "opcode" if row else "name"),
                Piece(" ├" if has_out and not row else " │", frame),
            ]
        else:
            box = [Piece({-1: "╭{}╮", 2: "╰{}╯"}.get(row, "").format("─" * (inner + 2)).ljust(inner + 4), frame)]
        if row < 0:
            return [
                Piece(plural(len(operands), "operand").ljust(left + 5), "faint"),
                *box,
                Piece(f"      {plural(len(users), 'user')}", "faint"),
            ]
        return [
            *neighbour(operands, row, left),
            Piece(inward, "faint"),
            *box,
            Piece(outward, "faint"),
            *neighbour(users, row, side),
        ]

    loop = _loop_lines(site, cycle) if cycle else []
    lines = Lazy(
        len(loop) + 1 + max(3, len(operands), len(users)), lambda n: loop[n] if n < len(loop) else line(n - len(loop))
    )
    return Neighbourhood(site, cycle, operands, users, len(loop) + 1, lines)
