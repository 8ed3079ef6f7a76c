"""Everything about one instruction."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from inspector.analysis.model.sources import short_source
from inspector.analysis.sharding.annotations import sharding_of
from inspector.analysis.sharding.sharded_arrays import array_shardings, partition_spec
from inspector.ir.formatting import braced, format_bytes, plural, shortened
from inspector.ir.frames import folded_runs, is_users
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.shape import ArrayShape, TupleShape, byte_size, leaves
from inspector.report.diagnostics.terminal import diagnostic_data
from inspector.report.render.model import (
    JsonObject,
    Line,
    Piece,
    Report,
    Section,
    Sections,
    site_data,
)
from inspector.report.topics.attribute_text import attribute_words, layout_words
from inspector.report.topics.problems import SIGNS
from inspector.session.document import Document
from inspector.text.metadata import config_text, metadata_of, python_stack, source_line

_MAX_LISTED = 200
_LONGEST_VALUE = 2000
_SHOWN_APART = ("metadata", "backend_config", "sharding")


def _section(title: str, lines: Iterable[Line | str]) -> Section:
    first = [[Piece(line)] if isinstance(line, str) else line for line in islice(lines, _MAX_LISTED + 1)]
    return Section(title, first[:_MAX_LISTED], has_more=len(first) > _MAX_LISTED)


def _links(document: Document, instructions: Sequence[Instruction]) -> Iterator[Line]:
    for inst in instructions:
        if inst not in document.index.parent:
            yield [Piece(f"%{inst.name}", "error"), Piece(" is not defined", "faint")]
            continue
        shape = plural(len(inst.shape.elements), "element") if isinstance(inst.shape, TupleShape) else inst.shape.plain
        yield [Piece(f"%{inst.name}", "link", document.index.site(inst)), Piece(f" {shape} {inst.opcode}", "faint")]


def _callee_link(callee: Computation) -> Line:
    size = plural(len(callee.instructions), "instruction")
    return [Piece(f"%{callee.name}", "link", Site(callee, callee.root)), Piece(f" {size}", "faint")]


def _sharding_words(document: Document, site: Site) -> Iterator[str]:
    sharding = sharding_of(document.module, site.instruction)
    if not sharding:
        return
    for array in array_shardings(site, sharding, document.shapes_are_local, document.devices):
        spec = partition_spec(array.sharding, document.mesh, array.open_dims) or ""
        yield f"{braced(array.index) if array.index else ''} {array.sharding} {spec}".strip()
        if array.shape != array.local_shape:
            yield f"{array.shape.plain} whole, {array.local_shape.plain} per device"


def _stack_lines(document: Document, inst: Instruction) -> Iterator[Line]:
    """Innermost first, with the frames of libraries faint."""
    for frames, times in folded_runs(python_stack(document.module, inst)):
        for frame in frames:
            place = short_source(document.index, str(frame))
            yield [
                Piece(f"{place} in {frame.function}" if frame.function else place, "" if is_users(frame) else "faint")
            ]
        if times > 1:
            above = "frame" if len(frames) == 1 else f"{len(frames)} frames"
            yield [Piece(f"  (the {above} above, {times} times in a row)", "faint")]


def _opening(document: Document, inst: Instruction) -> Iterator[Line]:
    shape = inst.shape
    name = f"a tuple of {plural(len(shape.elements), 'element')}" if isinstance(shape, TupleShape) else shape.plain
    size = format_bytes(byte_size(shape))
    yield [Piece(inst.opcode, "opcode"), Piece(" "), Piece(name, "shape"), Piece(f" · {size}")]
    for diagnostic in document.marks.get(inst, ()):
        yield [Piece(f"{SIGNS[diagnostic.severity]} {diagnostic.rule}: {diagnostic.message}", diagnostic.severity)]
        if diagnostic.help:
            yield [Piece(f"  {diagnostic.help}", "faint")]


def details_of(document: Document, site: Site) -> Sections:
    module = document.module
    inst = site.instruction
    shape = inst.shape
    scope = metadata_of(inst).op_name
    callers = document.index.callers(site.computation) if inst is site.computation.root else ()
    elements = (f"{braced(index)} {leaf} · {format_bytes(byte_size(leaf))}" for index, leaf in leaves(shape) if index)
    attributes = (f"{one.key}={one.text}" for one in inst.attributes.written if one.key not in _SHOWN_APART)
    config = config_text(inst.attributes.backend_config, indent=1) if "backend_config" in inst.attributes else ""
    sections = [
        _section("from", _stack_lines(document, inst)),
        _section("scope", [scope] if scope else []),
        _section("what it does", attribute_words(document.index, inst, document.mesh)),
        _section("layout", layout_words(shape) if isinstance(shape, ArrayShape) else ()),
        _section("sharding", _sharding_words(document, site)),
        _section("operands", _links(document, inst.operands)),
        _section("runs after", _links(document, inst.control_predecessors)),
        _section("users", _links(document, document.index.users(inst))),
        _section("calls", map(_callee_link, module.callees(inst))),
        _section("called by", _links(document, callers)),
        _section("elements", elements),
        _section("attributes", (shortened(text, _LONGEST_VALUE) for text in attributes)),
        _section("backend_config", (shortened(line, _LONGEST_VALUE) for line in config.splitlines())),
    ]
    return Sections(list(_opening(document, inst)), [section for section in sections if section.lines])


def show_report(document: Document, site: Site) -> Report:
    module = document.module
    inst = site.instruction

    def sites(instructions: Iterable[Instruction]) -> list[JsonObject]:
        return [site_data(Site(site.computation, other)) for other in instructions]

    def data() -> JsonObject:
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
            "users": sites(document.index.users(inst)),
            "calls": inst.attributes.callees,
            "attributes": {attribute.key: attribute.text for attribute in inst.attributes.written},
            "source": str(source_line(module, inst) or "") or None,
            "stack": [frame._asdict() for frame in python_stack(module, inst)],
            "diagnostics": list(map(diagnostic_data, document.marks.get(inst, ()))),
        }

    title = [Piece(f"%{inst.name}", "strong"), Piece(f" in {site.computation.name}, line {module.line_of(site):,}")]
    details = details_of(document, site)
    return Report(figure=Sections([title, *details.opening], details.sections), data=data)
