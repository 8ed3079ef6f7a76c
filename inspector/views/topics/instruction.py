"""Everything about one instruction."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from textwrap import wrap

from inspector.analysis.collectives.causes import collective_at
from inspector.analysis.collectives.collective_places import CollectivePlaces
from inspector.analysis.cost.work import NO_WORK, Work, work_of
from inspector.analysis.memory.origins import copied_argument
from inspector.base.formatting import braced, dot_separated, format_bytes, format_flops, listed, plural, shortened
from inspector.index.devices.annotations import sharding_of
from inspector.index.devices.backend import backend_of
from inspector.index.devices.sharded_arrays import array_shardings, partition_spec
from inspector.index.execution_counts import Runs, computation_runs
from inspector.index.module_index import ModuleIndex
from inspector.index.origins import origin_of, real_users
from inspector.ir.control_flow import CallKind, calls_of
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, TupleShape, byte_size, leaves
from inspector.ir.source import Span
from inspector.program.matmuls import MATMUL_OPCODES
from inspector.program.scopes import Place, place_of, scopes_of
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.frames import folded_runs, is_users
from inspector.text.metadata import config_text, metadata_of, python_stack, source_line
from inspector.views.diagnostics import diagnostic_data
from inspector.views.report import (
    JsonObject,
    Line,
    Piece,
    Report,
    Section,
    Sections,
    site_data,
)
from inspector.views.topics.attribute_text import attribute_words, layout_words
from inspector.views.topics.collectives import blamed_source, cause_at
from inspector.views.topics.forecast import cause_data
from inspector.views.topics.measured import instruction_time_text
from inspector.views.topics.operation_text import brief_text, headline, main_operation
from inspector.views.topics.origin_text import origin_lines, origin_steps, with_steps
from inspector.views.topics.problems import SIGNS

_MAX_LISTED = 200
_MAX_LINKS = 12
_MAX_ALIKE = 3
_PANE_WIDTH = 40
_PAGE_WIDTH = 100
_LONGEST_VALUE = 2000
_SHOWN_APART = ("metadata", "backend_config", "sharding")


def _first(lines: Iterable[Line | str], limit: int | None) -> Iterator[Line | str]:
    remaining = iter(lines)
    yield from islice(remaining, limit)
    if count := sum(1 for _ in remaining):
        yield [Piece(f"… and {count:,} more", "faint")]


def _section(title: str, lines: Iterable[Line | str]) -> Section:
    first = [[Piece(line)] if isinstance(line, str) else line for line in islice(lines, _MAX_LISTED + 1)]
    return Section(title, first[:_MAX_LISTED], has_more=len(first) > _MAX_LISTED)


def _shape_text(inst: Instruction) -> str:
    return plural(len(inst.shape.elements), "element") if isinstance(inst.shape, TupleShape) else inst.shape.plain


def _link(index: ModuleIndex, inst: Instruction, what: str) -> Line:
    if inst not in index.parent:
        return [Piece(f"%{inst.name}", "error"), Piece(" is not defined", "faint")]
    return [Piece(f"%{inst.name}", "link", index.site(inst)), Piece(f" {what}", "faint")]


def _the_rest(left_out: Sequence[Instruction]) -> Iterator[Line]:
    if left_out:
        counts = Counter(inst.opcode for inst in left_out).most_common()
        kinds = listed([f"{count:,} {opcode}" for opcode, count in counts], 3)
        yield [Piece(f"… and {len(left_out):,} more: {kinds}", "faint")]


def _links(index: ModuleIndex, instructions: Sequence[Instruction], most: int = _MAX_LINKS) -> Iterator[Line]:
    for inst in instructions[:most]:
        yield _link(index, inst, f"{_shape_text(inst)} {brief_text(index, inst)}")
    yield from _the_rest(instructions[most:])


def _operand_lines(index: ModuleIndex, inst: Instruction, width: int, most: int) -> Iterator[Line]:
    """Each with its origin. Of many, the largest with their numbers; of a run with one origin, the first."""
    operands = inst.operands
    largest_first = sorted(range(len(operands)), key=lambda number: -(byte_size(operands[number].shape) or 0))
    numbers = sorted(largest_first[:most])
    steps = {number: origin_steps(index, operands[number]) for number in numbers}
    for shared_steps, run in groupby(numbers, key=steps.__getitem__):
        alike = list(run)
        is_folded = len(alike) > _MAX_ALIKE
        for number in alike[:1] if is_folded else alike:
            what = f"and {len(alike) - 1} more" if is_folded else _shape_text(operands[number])
            line = _link(index, operands[number], what)
            if len(operands) > most:
                line = [Piece(f"{number}: ", "faint"), *line]
            yield from with_steps(line, shared_steps, width)
    yield from _the_rest([operands[number] for number in largest_first[most:]])


def _user_lines(index: ModuleIndex, inst: Instruction, most: int) -> Iterator[Line]:
    """A crowd of get-tuple-elements takes one line."""
    users = index.users(inst)
    elements = [user for user in users if user.opcode == "get-tuple-element"]
    if len(elements) > _MAX_ALIKE and most:
        most -= 1
        yield _link(index, elements[0], f"and {len(elements) - 1:,} more get-tuple-elements")
        users = [user for user in users if user.opcode != "get-tuple-element"]
    yield from _links(index, users, most)


def _real_user_lines(index: ModuleIndex, inst: Instruction, most: int) -> Iterator[Line]:
    """Nothing if they are just its users."""
    real = real_users(index, inst)
    if set(real.instructions) != set(index.users(inst)):
        yield from _links(index, real.instructions, most)
    if real.is_output:
        yield [Piece("the module's result")]
    if not real.is_complete:
        yield [Piece("… and perhaps more", "faint")]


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


def _work(document: Document, inst: Instruction) -> Work | None:
    """Of one execution. None if the module has errors, or if the work is that of the computations that it calls."""
    module, index = document.module, document.index
    kinds = {call.kind for call in calls_of(module, inst)}
    if document.verification.is_broken or (inst.opcode != "fusion" and kinds - {CallKind.APPLIED}):
        return None
    # It is counted in a module of its own, since counting the whole of a large one takes a second.
    alone = Computation(name="", instructions=[inst], root=inst, parameters=[], length=0)
    computations = [*index.transitive_callees(module.callees(inst)), alone]
    part = replace(
        module, starts=dict.fromkeys(computations, 0), span=Span(0, 0), inherited_backend=backend_of(index) or ""
    )
    return work_of(ModuleIndex(part)).get(inst, NO_WORK)


def _runs_text(runs: Runs | None) -> str:
    if runs is None or (runs.known and not runs.times):
        return "never runs"
    if not runs.known:
        return "runs an unknown number of times"
    times = "once" if runs.times == 1 else plural(runs.times, "time")
    return f"runs at most {times}" if runs.in_branch else f"runs {times}"


def _is_applied(index: ModuleIndex, computation: Computation) -> bool:
    """As a reducer is, to each element."""
    callers = index.callers(computation)[:1]
    return any(call.kind is CallKind.APPLIED for caller in callers for call in calls_of(index.module, caller))


def _work_words(document: Document, site: Site) -> Iterator[str]:
    index = document.index
    if _is_applied(index, site.computation):
        return
    work = _work(document, site.instruction)
    if work and work.unknown:
        yield "unknown flops"
    elif work and (flops := work.matmul_flops + work.attention_flops + work.other_flops):
        yield format_flops(flops)
    if site.computation in index.fused:
        yield "fused"
    elif work and work.bytes_accessed:
        yield f"{format_bytes(work.bytes_accessed)} read and written"
    yield _runs_text(computation_runs(index).get(site.computation))


def _opening(document: Document, site: Site) -> Iterator[Line]:
    index = document.index
    inst = site.instruction
    shape = inst.shape
    verb = Piece(inst.opcode, "opcode")
    copied = "" if document.verification.is_broken else copied_argument(index, inst)
    if what := copied or headline(index, inst):
        yield [Piece(what, "strong")]
        verb = Piece("gives") if what.startswith(f"{inst.opcode} ") else Piece(f"{inst.opcode} that gives")
    name = f"a tuple of {plural(len(shape.elements), 'element')}" if isinstance(shape, TupleShape) else shape.plain
    size = format_bytes(byte_size(shape))
    yield [verb, Piece(" "), Piece(name, "shape"), Piece(f" · {size}")]
    for diagnostic in document.marks.get(inst, ()):
        yield [Piece(f"{SIGNS[diagnostic.severity]} {diagnostic.rule}: {diagnostic.message}", diagnostic.severity)]
        if diagnostic.help:
            yield [Piece(f"  {diagnostic.help}", "faint")]
    place, source = _attribution(document, inst)
    where = place.path, place.phase, short_source(index, source)
    for words in (_work_words(document, site), [instruction_time_text(document, inst)], where):
        if text := dot_separated(*words):
            yield [Piece(text)]


def _traced(document: Document, inst: Instruction) -> Instruction:
    """The instruction whose Python line stands for it."""
    naming = scopes_of(document.index).naming(inst)
    return naming if source_line(document.module, naming) else inst


def _attribution(document: Document, inst: Instruction) -> tuple[Place, str | None]:
    """Returns its place and its source. For a collective, they are what the table of collectives says."""
    index = document.index
    place, line = place_of(index, inst), source_line(document.module, _traced(document, inst))
    if inst.opcode in COLLECTIVE_KIND and index.is_well_formed(inst):
        place, line = CollectivePlaces(index).of([inst], [inst])
    collective = collective_at(index, inst, document.load_options.mesh)
    if collective and scopes_of(index).naming(inst).opcode not in MATMUL_OPCODES:
        return place, blamed_source(document, collective)
    return place, str(line) if line else None


def _cause_lines(document: Document, inst: Instruction, width: int) -> Iterator[Line | str]:
    if cause := cause_at(document, inst):
        yield from wrap(f"{cause.kind}: {cause.text}", max(width, 1), break_long_words=False, break_on_hyphens=False)
        yield from _links(document.index, [cause.culprit] if cause.culprit else [])


def details_of(document: Document, site: Site, width: int = _PANE_WIDTH, limit: int | None = None) -> Sections:
    """Returns at most `limit` rows of each list. A chain of origins longer than `width` goes on in the next line."""
    most = _MAX_LINKS if limit is None else limit
    module, index = document.module, document.index
    inst = site.instruction
    shape = inst.shape
    op_name = metadata_of(scopes_of(index).naming(inst)).op_name
    callers = index.callers(site.computation) if inst is site.computation.root else ()
    elements = (f"{braced(path)} {leaf} · {format_bytes(byte_size(leaf))}" for path, leaf in leaves(shape) if path)
    attributes = (f"{one.key}={one.text}" for one in inst.attributes.written if one.key not in _SHOWN_APART)
    config = config_text(inst.attributes.backend_config, indent=1) if "backend_config" in inst.attributes else ""
    sections = [
        _section("cause", _cause_lines(document, inst, width)),
        _section("what it does", attribute_words(index, main_operation(index, inst) or inst, document.mesh)),
        _section("origin", origin_lines(index, inst)),
        _section("operands", _operand_lines(index, inst, width, most)),
        _section("runs after", _links(index, inst.control_predecessors, most)),
        _section("users", _user_lines(index, inst, most)),
        _section("ends up in", _real_user_lines(index, inst, most)),
        _section("calls", _first(map(_callee_link, module.callees(inst)), limit)),
        _section("called by", _links(index, callers, most)),
        _section("sharding", _sharding_words(document, site)),
        _section("layout", layout_words(shape) if isinstance(shape, ArrayShape) else ()),
        _section("from", _first(_stack_lines(document, _traced(document, inst)), limit)),
        _section("op_name", [op_name] if op_name else []),
        _section("elements", _first(elements, limit)),
        _section("attributes", (shortened(text, _LONGEST_VALUE) for text in attributes)),
        _section("backend_config", (shortened(line, _LONGEST_VALUE) for line in config.splitlines())),
    ]
    return Sections(list(_opening(document, site)), [section for section in sections if section.lines])


def _model_data(document: Document, site: Site) -> JsonObject:
    index = document.index
    inst = site.instruction
    place, source = _attribution(document, inst)
    origin = origin_of(index, inst)
    runs = computation_runs(index).get(site.computation, Runs(0))
    work = _work(document, inst)
    counted = None if work is None or work.unknown else work
    cause = cause_at(document, inst)
    return {
        "cause": cause_data(cause) if cause else None,
        "source": source,
        "scope": place.path,
        "phase": place.phase,
        "origin": [site_data(index.site(value.inst)) for value in origin.chain],
        "other_origins": [site_data(index.site(value.inst)) for value in origin.others],
        "executions": runs.times if runs.known and not _is_applied(index, site.computation) else None,
        "matmul_flops": counted.matmul_flops if counted else None,
        "attention_flops": counted.attention_flops if counted else None,
        "bytes_accessed": work.bytes_accessed if work and site.computation not in index.fused else None,
    }


def show_report(document: Document, site: Site, limit: int | None = None) -> Report:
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
            "stack": [frame._asdict() for frame in python_stack(module, _traced(document, inst))],
            "diagnostics": list(map(diagnostic_data, document.marks.get(inst, ()))),
            **_model_data(document, site),
        }

    title = [Piece(f"%{inst.name}", "strong"), Piece(f" in {site.computation.name}, line {module.line_of(site):,}")]
    details = details_of(document, site, _PAGE_WIDTH, limit)
    return Report(figure=Sections([title, *details.opening], details.sections), data=data)
