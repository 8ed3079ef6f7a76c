"""Verifying files. A result holds all that a report needs and no module, so that it can cross between processes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from inspector.analysis.deadlock.hazards import Outcome
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.gc_policy import collector_paused
from inspector.ir.diagnostics import Diagnostic, Severity
from inspector.ir.errors import HloError, LimitError
from inspector.ir.formatting import printable
from inspector.ir.source import Position, Source
from inspector.loading.read import display_name, read_modules
from inspector.verify.context import Options
from inspector.verify.engine import Verifier, VerifyResult
from inspector.verify.rules.deadlock import finding_of
from inspector.verify.to_diagnostics import diagnostic_of, related_place, severity_of

_EXCERPT_WIDTH = 110


class Excerpt(NamedTuple):
    """As much of a line as fits a terminal, and the part of that to underline."""

    text: str
    start: int
    length: int


class Result(NamedTuple):
    path: str
    module: str | None
    profile: str
    instructions: int
    diagnostics: list[Diagnostic]
    excerpts: dict[tuple[str, Position, Position], Excerpt]

    def count(self, severity: Severity) -> int:
        return sum(diagnostic.severity is severity for diagnostic in self.diagnostics)


def _excerpt(source: Source, start: Position, end: Position) -> Excerpt:
    lines = source.file_lines
    line = lines.span(start.line)
    first = line.start + start.column - 1
    last = line.start + end.column - 1 if end.line == start.line else line.end
    left = line.start
    if min(last, first + _EXCERPT_WIDTH // 2) > left + _EXCERPT_WIDTH:
        left = first - _EXCERPT_WIDTH // 3
    right = min(line.end, left + _EXCERPT_WIDTH)
    opening, closing = "…" * (left > line.start), "…" * (right < line.end)
    text = opening + printable(source.file_text[left:right]) + closing
    return Excerpt(text, len(opening) + first - left, max(1, min(last, right) - first))


def result_of(verdict: VerifyResult, others: Mapping[str, Source] = {}) -> Result:
    module, excerpts = verdict.module, {}
    for diagnostic in verdict.diagnostics:
        places = [
            (module.source.path, diagnostic.start, diagnostic.end),
            *((r.path, r.start, r.end) for r in diagnostic.related),
        ]
        for path, start, end in places:
            excerpts[path, start, end] = _excerpt(
                module.source if path == module.source.path else others[path], start, end
            )
    return Result(
        module.source.path, module.name, verdict.profile, module.instruction_count, verdict.diagnostics, excerpts
    )


def failure(path: str, error: Exception, options: Options) -> Result:
    if isinstance(error, HloError):
        rule, message = "limit" if isinstance(error, LimitError) else "input", str(error)
    elif isinstance(error, MemoryError):
        rule, message = "limit", "there is not enough memory to check it"
    else:
        rule, message = "internal-error", f"reading it failed: {type(error).__name__}: {error}"
    return Result(display_name(path), None, options.profile, 0, [Diagnostic(rule, Severity.ERROR, message)], {})


def verify_file(path: str, options: Options) -> list[Result]:
    """One result for each module in it."""
    try:
        with collector_paused():
            return [result_of(Verifier(options).verify(module)) for module in read_modules(path)]
    except Exception as error:  # the other files of a batch are still checked
        return [failure(path, error, options)]


def verify_ranks(paths: Sequence[str], options: Options) -> list[Result]:
    from inspector.analysis.deadlock.ranks import compare_ranks

    options, indexes, failures = options._replace(alone=False), list[ModuleIndex](), []
    for path in paths:
        try:
            indexes += map(ModuleIndex, read_modules(path))
        except HloError as error:
            failures.append(failure(path, error, options))
    if len(indexes) < 2 and not failures:
        raise HloError("--ranks needs two or more modules")
    verdicts = [Verifier(options).verify(index.module, index) for index in indexes]
    sound = not failures and not any(verdict.is_broken for verdict in verdicts)
    for hazard in compare_ranks(indexes) if sound else ():
        finding = finding_of(hazard)._replace(related=())
        if hazard.outcome is Outcome.DEADLOCK:
            finding = finding._replace(rule="rank-mismatch")
        related = tuple(
            related_place(label, at, index) for label, at in hazard.others for index in indexes if at in index.parent
        )
        for index, verdict in zip(indexes, verdicts):
            if hazard.inst in index.parent and finding.rule not in options.ignore:
                verdict.diagnostics.append(
                    diagnostic_of(finding, severity_of(finding, verdict.profile), index)._replace(related=related)
                )
    sources = {index.module.source.path: index.module.source for index in indexes}
    return [*(result_of(verdict, sources) for verdict in verdicts), *failures]
