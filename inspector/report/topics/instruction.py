"""Everything about one instruction."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from inspector.analysis.sharding.annotations import array_shardings, partition_spec, sharding_of
from inspector.ir.formatting import braced, format_bytes, plural, shortened
from inspector.ir.module import Instruction, Site
from inspector.ir.shape import ArrayShape, TupleShape, byte_size, leaves
from inspector.report.diagnostics.terminal import diagnostic_data
from inspector.report.render.model import Line, Piece, Report, site_data
from inspector.report.topics.attribute_text import attribute_words, layout_words
from inspector.report.topics.problems import SIGNS
from inspector.session.document import Document
from inspector.text.metadata import config_text, metadata, python_stack

_MAX_LISTED = 200
_LONGEST_VALUE = 2000
_SHOWN_APART = ("metadata", "backend_config", "sharding")


def _section(title: str, lines: Iterable[Line | str]) -> Iterator[Line]:
    shown = list(islice(lines, _MAX_LISTED + 1))
    if shown:
        yield [Piece(title, "faint")]
        yield from ([Piece("  "), *([Piece(line)] if isinstance(line, str) else line)] for line in shown[:_MAX_LISTED])
        yield from [[Piece("  … and more", "faint")]] * (len(shown) > _MAX_LISTED)


def _links(document: Document, instructions: Sequence[Instruction]) -> Iterator[Line]:
    for inst in instructions:
        site = document.index.site(inst) if inst in document.index.parent else None
        shape = (
            f"{plural(len(inst.shape.elements), 'element')}" if isinstance(inst.shape, TupleShape) else inst.shape.plain
        )
        yield [
            Piece(f"%{inst.name}", "link" if site else "error", site),
            Piece(f" {shape} {inst.opcode}" if site else " is not defined", "faint"),
        ]


def _sharding_words(document: Document, site: Site) -> Iterator[str]:
    sharding = sharding_of(document.module, site.instruction)
    for array in array_shardings(site, sharding, document.shapes_are_local, document.devices) if sharding else ():
        spec = partition_spec(array.sharding, document.mesh) or ""
        yield f"{braced(array.index) if array.index else ''} {array.sharding} {spec}".strip()
        if array.shape != array.local_shape:
            yield f"{array.shape.plain} whole, {array.local_shape.plain} per device"


def detail_lines(document: Document, site: Site) -> Iterator[Line]:
    module, inst, shape = document.module, site.instruction, site.instruction.shape
    name = f"a tuple of {plural(len(shape.elements), 'element')}" if isinstance(shape, TupleShape) else shape.plain
    yield [
        Piece(inst.opcode, "opcode"),
        Piece(" "),
        Piece(name, "shape"),
        Piece(f" · {format_bytes(byte_size(shape))}"),
    ]
    for d in document.marks.get(inst, ()):
        yield [Piece(f"{SIGNS[d.severity]} {d.rule}: {d.message}", d.severity)]
        yield from [[Piece(f"  {d.help}", "faint")]] * bool(d.help)
    yield from _section(
        "from", (str(frame) + f" in {frame.function}" * bool(frame.function) for frame in python_stack(module, inst))
    )
    yield from _section("scope", filter(None, [metadata(inst).get("op_name")]))
    yield from _section("what it does", attribute_words(document.index, inst, document.mesh))
    yield from _section("layout", layout_words(shape) if isinstance(shape, ArrayShape) else ())
    yield from _section("sharding", _sharding_words(document, site))
    yield from _section("operands", _links(document, inst.operands[: _MAX_LISTED + 1]))
    yield from _section("runs after", _links(document, inst.control_predecessors))
    yield from _section("users", _links(document, document.index.users(inst)))
    yield from _section(
        "calls",
        (
            [
                Piece(f"%{c.name}", "link", Site(c, c.root)),
                Piece(f" {plural(len(c.instructions), 'instruction')}", "faint"),
            ]
            for c in module.callees(inst)
        ),
    )
    yield from _section(
        "called by", _links(document, document.index.callers(site.computation) if inst is site.computation.root else ())
    )
    yield from _section(
        "elements",
        (f"{braced(index)} {leaf} · {format_bytes(byte_size(leaf))}" for index, leaf in leaves(shape) if index),
    )
    yield from _section(
        "attributes",
        (shortened(f"{a.key}={a.text}", _LONGEST_VALUE) for a in inst.attributes.written if a.key not in _SHOWN_APART),
    )
    config = config_text(inst.attributes["backend_config"], indent=1) if "backend_config" in inst.attributes else ""
    yield from _section("backend_config", (shortened(line, _LONGEST_VALUE) for line in config.splitlines()))


def show_report(document: Document, site: Site) -> Report:
    module, inst, index = document.module, site.instruction, document.index

    def sites(instructions: Iterable[Instruction]) -> list[dict[str, Any]]:
        return [site_data(Site(site.computation, other)) for other in instructions]

    def data() -> dict[str, Any]:
        sharding = sharding_of(module, inst)
        return site_data(site) | {
            "line": module.line_of(site),
            "opcode": inst.opcode,
            "shape": str(inst.shape),
            "bytes": byte_size(inst.shape),
            "padded_bytes": byte_size(inst.shape, padded=True),
            "sharding": sharding and str(sharding),
            "operands": sites(inst.operands),
            "control_predecessors": sites(inst.control_predecessors),
            "users": sites(index.users(inst)),
            "calls": inst.attributes.callees,
            "attributes": {attribute.key: attribute.text for attribute in inst.attributes.written},
            "stack": [frame._asdict() for frame in python_stack(module, inst)],
            "diagnostics": list(map(diagnostic_data, document.marks.get(inst, ()))),
        }

    title = [Piece(f"%{inst.name}", "strong"), Piece(f" in {site.computation.name}, line {module.line_of(site):,}")]
    return Report([], [], data, [title, *detail_lines(document, site)])
