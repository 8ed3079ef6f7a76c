"""Changing part of a module's text, and reading again only the computation that holds it."""

from dataclasses import replace

from inspector.gc_policy import collector_paused
from inspector.ir.errors import HloError
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.sharding import Sharding
from inspector.ir.source import Source, Span
from inspector.text.computations import ComputationReader
from inspector.text.instructions import InstructionBuilder, scan_instruction
from inspector.text.parse_state import ParseState
from inspector.text.parser import parse_source
from inspector.text.scanner import ScanError, Scanner


def _state_at(module: Module, text: str, above: int) -> ParseState:
    """The state that the parser had on coming to the offset `above`."""
    state = ParseState(text)
    state.is_from_2017 = text.startswith(f"HloModule {module.name}:", module.span.start)
    for computation, start in module.starts.items():
        if start < above:
            state.add(computation, start)
    return state


def _has_inferred_caller(module: Module, callee: Computation) -> bool:
    """Whether an instruction that calls `callee` leaves its shape out, to be worked out from the callee's."""
    scanner = Scanner(module.source.text)
    callers = (site for site in module.sites() if callee.name in site.instruction.attributes.callees)
    return any(scan_instruction(scanner, module.span_of(site).start)[1].shape is None for site in callers)


def _reread(module: Module, source: Source, old: Computation, growth: int) -> Module | None:
    """None if the edit reaches past the computation, or it cannot be read alone."""
    start = module.starts[old]
    if not old.header_end or module.faults or any(computation.anonymous for computation in module.computations):
        return None
    state = _state_at(module, source.text, start)
    known = len(state.starts)
    try:
        end = ComputationReader(state, start).read()
    except ScanError:
        return None
    if end != start + old.length + growth or len(state.starts) != known + 1:
        return None
    try:
        if next(reversed(state.starts)).program_shape != old.program_shape and _has_inferred_caller(module, old):
            return None
    except ScanError:
        return None
    starts = state.starts | {c: at + growth for c, at in module.starts.items() if at > start}
    return replace(module, starts=starts, source=source, span=Span(module.span.start, module.span.end + growth))


def edited(module: Module, span: Span, text: str) -> Module:
    """The module with `text` in place of `span`. It shares the computations that the edit leaves alone."""
    source = module.source.edited(span, text)
    growth = len(text) - (span.end - span.start)
    holder = next(
        (c for c, at in module.starts.items() if at + c.header_end <= span.start and span.end < at + c.length), None
    )
    with collector_paused():
        quick = holder and _reread(module, source, holder, growth)
    if quick:
        return quick
    return replace(
        next(m for m in reversed(parse_source(source)) if m.span.start <= module.span.start),
        inherited_mesh=module.inherited_mesh,
        inherited_backend=module.inherited_backend,
        read_earliest=module.read_earliest,
    )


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
    if problem := next((f for f in builder.faults if f.rule not in ("retired-spelling", "ignored-shape")), None):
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
