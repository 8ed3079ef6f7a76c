"""Changing part of a module's text, and reading again only the computation that holds it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.base.gc_policy import collector_paused
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.sharding import Sharding
from inspector.ir.source import Source, Span
from inspector.text.computations import ComputationReader
from inspector.text.instructions import InstructionBuilder, scan_instruction
from inspector.text.parse_state import ParseState
from inspector.text.parser import parse_source
from inspector.text.rereading import reader_after_edit
from inspector.text.scanner import ScanError, Scanner

_RETIRED = "retired-spelling"


class Revision(NamedTuple):
    """A computation of which an edit has left most instructions as they were, with operands of the same shapes."""

    old: Computation
    new: Computation
    read_again: list[Instruction]  # the others


class Edit(NamedTuple):
    module: Module
    revision: Revision | None = None


def _state_at(module: Module, text: str, above: list[Computation]) -> ParseState:
    """The state that the parser had after reading the computations `above`, but for the spellings it had noted."""
    state = ParseState(text)
    state.is_from_2017 = text.startswith(f"HloModule {module.name}:", module.span.start)
    state.starts.update(islice(module.starts.items(), len(above)))
    state.by_name.update({computation.name: computation for computation in reversed(above)})
    return state


def _has_inferred_caller(module: Module, callee: Computation) -> bool:
    """Whether an instruction that calls `callee` leaves its shape out, to be worked out from the callee's."""
    scanner = Scanner(module.source.text)
    below = [(c, start) for c, start in module.starts.items() if start > module.starts[callee]]
    callers = [start + i.start for c, start in below for i in c.instructions if callee.name in i.attributes.callees]
    return any(scan_instruction(scanner, start)[1].shape is None for start in callers)


def _messages(computations: Iterable[Computation], rule: str) -> set[str]:
    return {problem.message for c in computations if c.faults for problem in c.faults if problem.rule == rule}


def _reread(module: Module, source: Source, old: Computation, edit: Span) -> Edit | None:
    """None if the edit reaches past the computation, or it cannot be read alone."""
    start = module.starts[old]
    growth = len(source.text) - len(module.source.text)
    above = module.computations[: module.computations.index(old)]
    if not old.header_end or not module.fully_parsed or any(c.anonymous for c in module.computations):
        return None
    if not all(c.fully_parsed for c in above):  # the edit may close a comment or a bracket that is open there
        return None
    state = _state_at(module, source.text, above)
    copier = None
    if not state.is_from_2017 and not _messages([*above, old], _RETIRED):
        copier = reader_after_edit(state, start, old, edit.shifted(-start), growth)
    reader = copier or ComputationReader(state, start)
    try:
        if reader.read() != start + old.length + growth or len(state.starts) != len(above) + 1:
            return None
        new = next(reversed(state.starts))
        if new.program_shape != old.program_shape and _has_inferred_caller(module, old):
            return None
    except ScanError:
        return None
    noted = _messages(above, _RETIRED)  # each retired spelling is reported once in a module
    new.faults = tuple(problem for problem in new.faults if problem.message not in noted)
    if _messages([new], _RETIRED) != _messages([old], _RETIRED):
        return None
    starts = state.starts | {c: at + growth for c, at in module.starts.items() if at > start}
    changed = replace(
        module,
        starts=starts,
        source=source,
        span=Span(module.span.start, module.span.end + growth),
        fully_parsed=not _messages([next(reversed(starts))], "cut-off"),
    )
    return Edit(changed, Revision(old, new, copier.read_again) if copier else None)


def edited(module: Module, span: Span, text: str) -> Module:
    """The module with `text` in place of `span`. It shares the computations that the edit leaves alone."""
    return edit_of(module, span, text).module


def edit_of(module: Module, span: Span, text: str) -> Edit:
    """Returns what `edited` does, and which instructions of it have to be checked again."""
    source = module.source.edited(span, text)
    holder = next(
        (c for c, at in module.starts.items() if at + c.header_end <= span.start and span.end < at + c.length), None
    )
    with collector_paused():
        quick = holder and _reread(module, source, holder, span)
    if quick:
        return quick
    first, *others = parse_source(source)
    changed = replace(
        next((m for m in reversed(others) if m.span.start <= module.span.start), first),
        inherited_mesh=module.inherited_mesh,
        inherited_backend=module.inherited_backend,
        conversion=module.conversion,
    )
    return Edit(changed)


def draft(module: Module, site: Site, text: str) -> Instruction:
    """`text` read as if it stood in place of an instruction, with no change to the module. Raises `HloError`."""

    def refuse_anonymous(at: int, name: str) -> tuple[str, int]:
        raise ScanError("a computation written inside an attribute is checked with the whole module", at)

    state = ParseState(text)
    state.setting = state.setting._replace(computations=module.by_name)
    builder = InstructionBuilder(state, 0, refuse_anonymous)
    builder.scope = dict(site.computation.by_name)
    try:
        head = state.scanner.head(state.scanner.skip(0))
        spans = state.scanner.body(head.end)
        if (rest := state.scanner.skip(spans.end)) < len(text):
            raise state.scanner.unexpected("',' or nothing more", rest)
        inst = builder.build(head.name, 0, spans)
    except ScanError as error:
        raise HloError(error.message) from None
    builder.instructions = [inst]
    builder.link_forward_references("", was_shortened=False)
    if problem := next((f for f in builder.faults if f.rule not in (_RETIRED, "ignored-shape")), None):
        raise HloError(f"{problem.message}; {problem.help}" if problem.help else problem.message)
    return inst


def with_sharding(module: Module, instruction: str, sharding: Sharding | None) -> Module:
    """A new module in which the named instruction has that sharding, or none. Raises `HloError` if it does not suit."""
    site = module.find(instruction)
    if sharding:
        sharding.validate(site.instruction.shape)
    whole = module.span_of(site)
    scanner = Scanner(module.source.text[whole.start : whole.end])
    try:
        _, spans = scan_instruction(scanner, 0)
    except ScanError:
        raise HloError(f"{instruction} is not written as an instruction of its own") from None
    ends = [spans.inside.end + 1, *(attribute.value.end for attribute in spans.attributes)]
    at = next((number for number, attribute in enumerate(spans.attributes) if attribute.key == "sharding"), None)
    span = Span(spans.end, spans.end) if at is None else Span(ends[at], ends[at + 1])
    return edited(module, span.shifted(whole.start), f", sharding={sharding}" if sharding else "")
