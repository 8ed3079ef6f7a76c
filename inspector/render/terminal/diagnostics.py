"""Diagnostics for people, and as JSON."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import TypeVar

from inspector.base.formatting import plural, printable
from inspector.render.terminal.ansi import Paint
from inspector.verify.batch import Result
from inspector.verify.diagnostics import Diagnostic, Related, Severity
from inspector.views.diagnostics import diagnostic_data, tally
from inspector.views.limiting import limited

Item = TypeVar("Item")


def _excerpt_lines(result: Result, diagnostic: Diagnostic, paint: Paint) -> Iterator[str]:
    own = Related("", diagnostic.start, diagnostic.end, path=result.path)
    places = sorted((own, *diagnostic.related), key=lambda place: (place.path != result.path, place.path, place.start))
    width = max(len(str(place.start.line)) for place in places)
    shown_path = result.path
    shown_line = None
    for place in places:
        excerpt = result.excerpts.get((place.path, place.start, place.end))
        if excerpt is None:
            continue
        if place.path != shown_path:
            yield paint(f"{'':{width}}--> ", "place") + printable(
                f"{place.path}:{place.start.line}:{place.start.column}"
            )
        if (place.path, place.start.line, excerpt.text) != shown_line:
            yield paint(f"{place.start.line:{width}} | ", "place") + excerpt.text
        shown_path = place.path
        shown_line = (place.path, place.start.line, excerpt.text)
        marks = (
            paint("^" * excerpt.length, diagnostic.severity) if place is own else paint("-" * excerpt.length, "place")
        )
        yield f"{paint(' ' * width + ' | ', 'place')}{'':{excerpt.start}}{marks} {printable(place.message)}".rstrip()


def _diagnostic_lines(result: Result, diagnostic: Diagnostic, paint: Paint) -> Iterator[str]:
    yield paint(f"{diagnostic.severity}[{diagnostic.rule}]", diagnostic.severity) + paint(
        f": {printable(diagnostic.message)}", "strong"
    )
    yield paint(" --> ", "place") + printable(f"{result.path}:{diagnostic.line}:{diagnostic.column}")
    yield from _excerpt_lines(result, diagnostic, paint)
    for label, text in (("from", diagnostic.source), ("help", diagnostic.help)):
        if text:
            yield paint(f"  = {label}: ", "place") + printable(text)
    yield ""


def _outcome_line(result: Result, paint: Paint) -> str:
    counts = [result.count(severity) for severity in Severity]
    if result.module is None:
        return f"{printable(result.path)}: {paint('not checked', 'error')}"
    if result.count(Severity.ERROR):
        outcome = paint(tally(*counts), "error")
    else:
        outcome = paint("ok", "good")
        if any(counts):
            outcome += f", {tally(*counts)}"
    about = f"{result.module}, {plural(result.instructions, 'instruction')}, profile {result.profile}"
    return f"{printable(result.path)}: {outcome} ({about})"


def _about_lines(result: Result) -> Iterator[str]:
    if result.converted_from and result.diagnostics:
        yield (
            f"{printable(result.path)}: lines are those of the text converted from {result.converted_from},"
            " which `hlo-inspect convert` prints"
        )


def total_line(results: Sequence[Result]) -> str:
    counts = [sum(result.count(severity) for result in results) for severity in Severity]
    profiles = " and ".join(sorted({result.profile for result in results if result.module}) or ["none"])
    skipped = sum(result.is_skipped for result in results)
    line = f"{plural(len(results) - skipped, 'module')}: {tally(*counts)} (profile {profiles})"
    return f"{line}; {plural(skipped, 'file')} not checked" if skipped else line


def _rank(diagnostic: Diagnostic) -> int:
    return list(Severity).index(diagnostic.severity)


def _result_rank(result: Result) -> int:
    return min(map(_rank, result.diagnostics), default=len(Severity))


def _gravest_first(items: Sequence[Item], rank: Callable[[Item], int], limit: int | None) -> Sequence[Item]:
    """Returns the items with the `limit` gravest at the front. Those, and the rest, keep their order."""
    if limit is None:
        return items
    kept = set(sorted(range(len(items)), key=lambda at: rank(items[at]))[:limit])
    return [items[at] for at in sorted(range(len(items)), key=lambda at: at not in kept)]


def _more(items: Sized, limit: int | None, noun: str) -> Iterator[str]:
    if limit is not None and len(items) > limit:
        yield f"… and {plural(len(items) - limit, f'more {noun}')}; --limit leaves them out"


def as_text(results: Sequence[Result], paint: Paint, limit: int | None = None) -> Iterator[str]:
    for result in _gravest_first(results, _result_rank, limit)[:limit]:
        for diagnostic in _gravest_first(result.diagnostics, _rank, limit)[:limit]:
            yield from _diagnostic_lines(result, diagnostic, paint)
        yield from _more(result.diagnostics, limit, "diagnostic")
        yield from _about_lines(result)
        yield _outcome_line(result, paint)
    yield from _more(results, limit, "module")
    if len(results) > 1 or limit == 0:
        yield total_line(results)


def as_concise(results: Sequence[Result], paint: Paint, limit: int | None = None) -> Iterator[str]:
    flagged = [result for result in results if result.diagnostics]
    for result in _gravest_first(flagged, _result_rank, limit)[:limit]:
        for d in _gravest_first(result.diagnostics, _rank, limit)[:limit]:
            yield (
                f"{printable(result.path)}:{d.line}:{d.column}:"
                f" {paint(f'{d.severity}[{d.rule}]', d.severity)}: {printable(d.message)}"
            )
        yield from _more(result.diagnostics, limit, "diagnostic")
        yield from _about_lines(result)
    yield from _more(flagged, limit, "module")
    yield total_line(results)


def as_data(results: Sequence[Result], limit: int | None = None) -> dict[str, object]:
    """Returns an entry for each module. With a limit, `problems` has the totals that the lists no longer give."""
    files = [
        {
            "path": result.path,
            "module": result.module,
            "profile": result.profile,
            "converted_from": result.converted_from,
            "instructions": result.instructions,
            "diagnostics": list(map(diagnostic_data, _gravest_first(result.diagnostics, _rank, limit))),
        }
        for result in _gravest_first(results, _result_rank, limit)
    ]
    if limit is None:
        return {"files": files}
    problems = {severity: sum(result.count(severity) for result in results) for severity in Severity}
    return limited({"files": files, "problems": problems}, limit)
