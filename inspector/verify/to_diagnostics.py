"""Findings to diagnostics: a severity, and a place in the user's own file."""

from collections.abc import Iterable, Iterator

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.attributes import CALLEE_KEYS
from inspector.ir.diagnostics import NAME, Diagnostic, Related, Severity
from inspector.ir.module import Computation, Instruction
from inspector.ir.source import Span
from inspector.text.find_span import header_span, part_span
from inspector.text.metadata import source_line
from inspector.verify.context import RuleContext
from inspector.verify.registry import RULES, Finding, Place, Profile

_MAX_RELATED = 12
_BY_GRAVITY = list(Severity)


def severity_of(finding: Finding, profile: Profile) -> Severity:
    return (finding.level or RULES[finding.rule].level).under(profile)


def diagnostics_of(findings: list[Finding], context: RuleContext) -> list[Diagnostic]:
    rated = [(severity_of(f, context.profile), f) for f in findings if f.rule not in context.options.ignore]
    rated.sort(key=lambda pair: _BY_GRAVITY.index(pair[0]))
    placed = [diagnostic_of(finding, severity, context.index) for severity, finding in _worth_telling(rated)]
    return sorted(placed, key=lambda diagnostic: (diagnostic.line, diagnostic.column))


def _worth_telling(rated: list[tuple[Severity, Finding]]) -> Iterator[tuple[Severity, Finding]]:
    """Leaves out repeats, and warnings on an instruction that has an error."""
    wrong = {f.at for severity, f in rated if severity is Severity.ERROR and isinstance(f.at, Instruction)}
    alike: dict[object, list[tuple[Severity, Finding]]] = {}
    for severity, finding in rated:
        if severity is not Severity.WARNING or finding.at not in wrong:
            same_kind = severity is not Severity.ERROR and finding.once
            alike.setdefault((finding.rule, same_kind or (finding.at, finding.message, finding.span)), []).append(
                (severity, finding)
            )
    for (severity, first), *others in alike.values():
        more = f" (and {len(others):,} more like it)" if others and first.once else ""
        yield severity, first._replace(message=first.message + more)


def _computation_of(place: Place, index: ModuleIndex) -> Computation | None:
    return index.parent[place] if isinstance(place, Instruction) else place


def _span(finding: Finding, index: ModuleIndex) -> Span:
    module, at = index.module, finding.at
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
    inst, part = finding.at, finding.part
    if isinstance(inst, Instruction):
        if isinstance(part, int) and part < len(inst.operands):
            return [(f"{inst.operands[part].name} is defined here", inst.operands[part])]
        if (
            part in CALLEE_KEYS
            and isinstance(name := inst.attributes.get(str(part)), str)
            and name in index.module.by_name
        ):
            return [(f"{name} is defined here", index.module.by_name[name])]
    return []


def related_place(message: str, place: Instruction | Computation, index: ModuleIndex) -> Related:
    span, source = _span(Finding("", NAME, at=place), index), index.module.source
    home, name = (index.parent[place].name, place.name) if isinstance(place, Instruction) else (place.name, None)
    return Related(message, source.position(span.start), source.end_position(span), home, name, source.path)


def diagnostic_of(finding: Finding, severity: Severity, index: ModuleIndex) -> Diagnostic:
    span, source = _span(finding, index), index.module.source
    computation = _computation_of(finding.at, index)
    inst = finding.at if isinstance(finding.at, Instruction) else None
    frame = inst and source_line(index.module, inst)
    others = finding.related[:_MAX_RELATED] or _implied_places(finding, index)
    return Diagnostic(
        finding.rule,
        severity,
        finding.message,
        *source.position(span.start),
        *source.end_position(span),
        computation.name if computation else None,
        (inst.name or None) if inst else None,
        finding.help,
        tuple(related_place(label, p, index) for label, p in others if isinstance(p, Computation) or p in index.parent),
        str(frame) if frame else None,
    )
