"""Findings to diagnostics: a severity, and a place in the user's own file.

What reads metadata is imported late, since a module with nothing to report never needs it.
"""

from collections.abc import Iterable, Iterator

from inspector.index.module_index import ModuleIndex
from inspector.ir.attributes import CALLEE_KEYS
from inspector.ir.module import Computation, Instruction
from inspector.ir.source import NAME, Span
from inspector.text.find_span import header_span, part_span
from inspector.verify.context import RuleContext
from inspector.verify.diagnostics import Diagnostic, Related, Severity
from inspector.verify.registry import RULES, Finding, Place, Strictness

_MAX_RELATED = 12
_WORST_FIRST = list(Severity)


def severity_of(finding: Finding, profile: Strictness) -> Severity:
    return (finding.level or RULES[finding.rule].level).under(profile)


def diagnostics_of(findings: list[Finding], context: RuleContext) -> list[Diagnostic]:
    """The diagnostics in the order of the text, and at one place the worst first."""
    rated = [(severity_of(f, context.profile), f) for f in findings if f.rule not in context.options.ignore]
    rated.sort(key=lambda pair: _WORST_FIRST.index(pair[0]))
    placed = [diagnostic_of(finding, severity, context.index) for severity, finding in _worth_reporting(rated)]
    return sorted(placed, key=lambda diagnostic: (diagnostic.line, diagnostic.column))


def _worth_reporting(rated: list[tuple[Severity, Finding]]) -> Iterator[tuple[Severity, Finding]]:
    """The findings, less repeats and less warnings on an instruction that has an error."""
    wrong = {f.at for severity, f in rated if severity is Severity.ERROR and isinstance(f.at, Instruction)}
    alike: dict[object, list[tuple[Severity, Finding]]] = {}
    for severity, finding in rated:
        if severity is Severity.WARNING and finding.at in wrong:
            continue
        key: object = (finding.rule, finding.at, finding.message, finding.span)
        if finding.once and severity is not Severity.ERROR:
            key = (finding.rule, finding.once)
        alike.setdefault(key, []).append((severity, finding))
    for (severity, first), *others in alike.values():
        more = f" (and {len(others):,} more like it)" if others and first.once else ""
        yield severity, first._replace(message=first.message + more)


def _computation_of(place: Place, index: ModuleIndex) -> Computation | None:
    return index.parent[place] if isinstance(place, Instruction) else place


def _span(finding: Finding, index: ModuleIndex) -> Span:
    module = index.module
    at = finding.at
    computation = _computation_of(at, index)
    start = module.starts[computation] if computation else module.span.start
    if finding.span:
        return finding.span.shifted(start)
    if isinstance(at, Instruction):
        return part_span(module.source.text, Span(at.start, at.end).shifted(start), finding.part, finding.offset)
    if at:
        return Span(start, start + max(1, at.header_end))
    return header_span(
        module.source.text, Span(start, max(module.header_end, start + 80)), finding.part, finding.offset
    )


def _implied_places(finding: Finding, index: ModuleIndex) -> Iterable[tuple[str, Instruction | Computation]]:
    """The operand or the callee that a finding points at is its other place."""
    inst = finding.at
    part = finding.part
    if not isinstance(inst, Instruction):
        return []
    if isinstance(part, int) and part < len(inst.operands):
        return [(f"{inst.operands[part].name} is defined here", inst.operands[part])]
    if isinstance(part, str) and part in CALLEE_KEYS:
        name = inst.attributes.get(part)
        if isinstance(name, str) and name in index.module.by_name:
            return [(f"{name} is defined here", index.module.by_name[name])]
    return []


def related_place(message: str, place: Instruction | Computation, index: ModuleIndex) -> Related:
    source = index.module.source
    span = _span(Finding("", part=NAME, at=place), index)
    computation = index.parent[place] if isinstance(place, Instruction) else place
    return Related(
        message=message,
        start=source.position(span.start),
        end=source.end_position(span),
        computation=computation.name,
        instruction=place.name if isinstance(place, Instruction) else None,
        path=source.path,
    )


def _scope_and_phase(inst: Instruction | None, index: ModuleIndex) -> tuple[str | None, str | None]:
    from inspector.text.metadata import metadata_of

    if inst is None or not metadata_of(inst).op_name:
        return None, None
    from inspector.program.scopes import place_of

    place = place_of(index, inst)
    return place.path, place.phase


def diagnostic_of(finding: Finding, severity: Severity, index: ModuleIndex) -> Diagnostic:
    from inspector.text.metadata import source_line

    span = _span(finding, index)
    start = index.module.source.position(span.start)
    end = index.module.source.end_position(span)
    computation = _computation_of(finding.at, index)
    inst = finding.at if isinstance(finding.at, Instruction) else None
    frame = source_line(index.module, inst) if inst else None
    scope, phase = _scope_and_phase(inst, index)
    related = [
        related_place(label, place, index)
        for label, place in finding.related[:_MAX_RELATED] or _implied_places(finding, index)
        if isinstance(place, Computation) or place in index.parent
    ]
    return Diagnostic(
        rule=finding.rule,
        severity=severity,
        message=finding.message,
        line=start.line,
        column=start.column,
        end_line=end.line,
        end_column=end.column,
        computation=computation.name if computation else None,
        instruction=inst.name if inst and inst.name else None,
        help=finding.help,
        related=tuple(related),
        source=str(frame) if frame else None,
        scope=scope,
        phase=phase,
    )
