"""Verifying files. A result holds all that a report needs and no module, so that it can cross between processes."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from inspector.analysis.deadlock.hazards import Outcome
from inspector.base.errors import HloError, LimitError
from inspector.base.formatting import printable
from inspector.base.gc_policy import collector_paused, free_late
from inspector.files.read import display_name
from inspector.formats.artifacts import LoadedModule
from inspector.index.module_index import ModuleIndex
from inspector.ir.source import Position, Source
from inspector.verify.context import Options
from inspector.verify.diagnostics import Diagnostic, Severity
from inspector.verify.engine import Verifier, VerifyResult
from inspector.verify.registry import UNFINISHED_RULES
from inspector.verify.rules.deadlock import finding_of
from inspector.verify.to_diagnostics import diagnostic_of, related_place, severity_of

Reader = Callable[[str], list[LoadedModule]]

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
    converted_from: str | None = None  # then its lines are those of the converted text

    def count(self, severity: Severity) -> int:
        return sum(diagnostic.severity is severity for diagnostic in self.diagnostics)

    @property
    def is_skipped(self) -> bool:
        return self.module is None and not self.count(Severity.ERROR)

    @property
    def is_unfinished(self) -> bool:
        """Whether the check itself failed."""
        return not self.is_skipped and any(diagnostic.rule in UNFINISHED_RULES for diagnostic in self.diagnostics)


def _excerpt(source: Source, start: Position, end: Position) -> Excerpt:
    lines = source.file_lines
    line = lines.span(start.line)
    first = line.start + start.column - 1
    last = line.start + end.column - 1 if end.line == start.line else line.end
    left = line.start
    if min(last, first + _EXCERPT_WIDTH // 2) > left + _EXCERPT_WIDTH:
        left = first - _EXCERPT_WIDTH // 3
    right = min(line.end, left + _EXCERPT_WIDTH)
    opening = "…" if left > line.start else ""
    closing = "…" if right < line.end else ""
    text = opening + printable(source.file_text[left:right]) + closing
    return Excerpt(text, len(opening) + first - left, max(1, min(last, right) - first))


def result_of(verified: VerifyResult, others: Mapping[str, Source] = {}) -> Result:
    """The result with its excerpts. `others` holds, by path, the other files that its diagnostics point into."""
    module = verified.module
    sources = {**others, module.source.path: module.source}
    excerpts = {}
    for diagnostic in verified.diagnostics:
        places = [(module.source.path, diagnostic.start, diagnostic.end)]
        places += [(related.path, related.start, related.end) for related in diagnostic.related]
        for path, start, end in places:
            excerpts[path, start, end] = _excerpt(sources[path], start, end)
    return Result(
        path=module.source.path,
        module=module.name,
        profile=verified.profile,
        instructions=module.instruction_count,
        diagnostics=verified.diagnostics,
        excerpts=excerpts,
        converted_from=module.conversion.origin if module.conversion else None,
    )


def _diagnostic_for(error: Exception) -> Diagnostic:
    if isinstance(error, LimitError):
        return Diagnostic("limit", Severity.ERROR, str(error))
    if isinstance(error, HloError):
        return Diagnostic("input", Severity.ERROR, str(error))
    if isinstance(error, MemoryError):
        return Diagnostic("limit", Severity.ERROR, "there is not enough memory to check it")
    return Diagnostic("internal-error", Severity.ERROR, f"reading it failed: {type(error).__name__}: {error}")


def failure(path: str, error: Exception, options: Options) -> Result:
    """The result for a file that could not be read."""
    return Result(
        path=display_name(path),
        module=None,
        profile=options.profile,
        instructions=0,
        diagnostics=[_diagnostic_for(error)],
        excerpts={},
    )


def skipped(path: str, reason: str, options: Options) -> Result:
    """The result for a file of a folder that looks like HLO and is left out."""
    note = Diagnostic("input", Severity.NOTE, f"not checked: {reason}")
    return failure(path, HloError(reason), options)._replace(diagnostics=[note])


def verify_file(
    path: str, read: Reader, options: Options, outside_budget: Container[str] = (), superseded: Container[str] = ()
) -> list[Result]:
    """One result for each module in it."""
    if path in outside_budget:
        options = options._replace(budget=None)
    if path in superseded:
        options = options._replace(has_later_stage=True)
    try:
        with collector_paused():
            free_late(None)
            verified = [Verifier(options).verify(one.module, ModuleIndex(*one)) for one in read(path)]
            free_late(verified)
            return list(map(result_of, verified))
    except Exception as error:  # the other files of a batch are still checked
        return [failure(path, error, options)]


def verify_ranks(paths: Sequence[str], read: Reader, options: Options) -> list[Result]:
    """One result for each module, with the ways that it disagrees with the other ranks."""
    options = options._replace(alone=False)
    indexes: list[ModuleIndex] = []
    failures = []
    for path in paths:
        try:
            indexes += [ModuleIndex(*loaded) for loaded in read(path)]
        except HloError as error:
            failures.append(failure(path, error, options))
    if len(indexes) < 2 and not failures:
        raise HloError("--ranks needs two or more modules")
    results = [Verifier(options).verify(index.module, index) for index in indexes]
    if not failures and not any(result.is_broken for result in results):
        _add_rank_mismatches(indexes, results, options)
    sources = {index.module.source.path: index.module.source for index in indexes}
    return [*(result_of(result, sources) for result in results), *failures]


def _add_rank_mismatches(indexes: list[ModuleIndex], results: list[VerifyResult], options: Options) -> None:
    from inspector.analysis.deadlock.ranks import compare_ranks

    for hazard in compare_ranks(indexes):
        finding = finding_of(hazard)._replace(related=())
        if hazard.outcome is Outcome.DEADLOCK:
            finding = finding._replace(rule="rank-mismatch")
        if finding.rule in options.ignore:
            continue
        related = tuple(
            related_place(label, at, index) for label, at in hazard.others for index in indexes if at in index.parent
        )
        for index, result in zip(indexes, results):
            if hazard.inst in index.parent:
                diagnostic = diagnostic_of(finding, severity_of(finding, result.profile), index)
                result.diagnostics.append(diagnostic._replace(related=related))
