"""What a report holds, and in what order. Nothing is worked out until a format asks for it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

from inspector.analysis.diff.changes import diff_of
from inspector.base.formatting import sentence
from inspector.formats.out_of_memory import OutOfMemory
from inspector.render.html.graph import Graph
from inspector.render.html.headline import KeyFigure, description, key_figures
from inspector.render.html.memory import memory_page
from inspector.render.html.paths import file_name
from inspector.render.html.timeline import timeline_page
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.pictures import default_picture, of_devices
from inspector.views.report import Hint, Report
from inspector.views.table import BYTES, Table
from inspector.views.topics.advice import advice_report
from inspector.views.topics.collectives import collectives_report
from inspector.views.topics.cost import cost_report
from inspector.views.topics.diff import diff_digest
from inspector.views.topics.memory import memory_report
from inspector.views.topics.out_of_memory import out_of_memory_report
from inspector.views.topics.outline import OutlineRows, outline_report
from inspector.views.topics.problems import problems_report
from inspector.views.topics.shardings import shardings_report
from inspector.views.topics.summary import summary_report

HINTS = {
    Hint.AXES_CAN_BE_NAMED: "The axes have no names here. A report made with --mesh NAME=SIZE,... would name them.",
    Hint.CHIP_CAN_BE_CHOSEN: "A report made with --chip would also say how long a step takes, and where the time goes.",
}
SHORT_ROWS = 8  # of each list in a short report
MAX_ROWS = 500  # of each table in a full one


class Chapter(NamedTuple):
    key: str
    title: str
    build: Callable[[], object]  # a `Report`, unless it has a template of its own
    template: str = "chapter"  # which is given its `key`, its `title` and what it built, as `data`


class Contents(NamedTuple):
    title: str
    origin: Sequence[str]  # sentences that name the files
    chapters: Sequence[Chapter]
    description: Callable[[], Sequence[str]] = list
    figures: Callable[[], Sequence[KeyFigure]] = list
    documents: Sequence[Document] = ()  # that its rows may lead to; the first is the subject


def _outline(document: Document) -> Report:
    """Every part, down to the depth that still fits."""
    level = document.outline.root.children
    depth, rows = 1, len(level)
    while level := tuple(child for part in level for child in part.children):
        rows += len(level)
        if rows > MAX_ROWS:
            report = outline_report(document, depth=depth)
            return report._replace(lines=[*report.lines, f"Parts below level {depth} are too many to list."])
        depth += 1
    return outline_report(document, whole=True)


def _top_of_outline(document: Document) -> Report:
    root = document.outline.root
    rows = OutlineRows(document, root)
    return outline_report(document)._replace(tables=[rows.table(rows.fitted(root, SHORT_ROWS))])


def _without_entries(report: Report) -> Report:
    return report._replace(entries=(), entries_title="")


def _largest_first(table: Table) -> Table:
    at = [column.kind for column in table.columns].index(BYTES)
    return table._replace(rows=sorted(table.rows, key=lambda row: float(row.cells[at] or 0), reverse=True))


def _shardings(document: Document) -> Report:
    report = shardings_report(document)
    tables = report.tables
    if not document.sharded_arrays and document.earliest:  # unlike a panel, a page can show that stage's instructions
        tables = shardings_report(document.earliest).tables
    return report._replace(tables=list(map(_largest_first, tables)))


def _details(summary: Report) -> Report:
    """The outline and the advice have chapters of their own."""
    tables = [table for table in summary.tables if not table.columns[0].title.startswith("outline")]
    return Report(facts=summary.facts, tables=tables)


def origin_of(document: Document, old: Document | None) -> list[str]:
    origin = [f"Read from {file_name(document.module.source.path)}."]
    if conversion := document.module.conversion:
        origin.append(f"It was converted from {conversion.origin}, so line numbers are those of the converted text.")
        origin += map(sentence, conversion.notes)
    if old:
        origin.append(f"Compared with {file_name(old.module.source.path)}.")
    return origin


def timeline_chapter(document: Document) -> Chapter:
    return Chapter("timeline", "Timeline", partial(timeline_page, document), "timeline")


def _all_chapters(document: Document) -> list[Chapter]:
    chapters = [
        Chapter("advice", "What to change", partial(advice_report, document)),
        Chapter("outline", "Outline", partial(_outline, document)),
        Chapter("model", "Model graph", partial(Graph, document, default_picture), "graph"),
        *([timeline_chapter(document)] if document.chip or document.index.measured else []),
        Chapter("cost", "Cost", partial(cost_report, document, all_rows=True)),
        Chapter("memory", "Memory", partial(memory_page, document), "memory"),
        Chapter("collectives", "Collectives", partial(collectives_report, document)),
        Chapter("devices", "Device graph", partial(Graph, document, partial(of_devices, device=None)), "graph"),
        Chapter("shardings", "Shardings", partial(_shardings, document)),
    ]
    if document.total_devices == 1 and not document.traffic.collectives:
        return [chapter for chapter in chapters if chapter.key != "devices"]
    return chapters


def _short_chapters(document: Document) -> list[Chapter]:
    chapters = [Chapter("advice", "What to change", partial(advice_report, document))]
    if not document.verification.is_broken:
        chapters += [
            Chapter("outline", "Outline", partial(_top_of_outline, document)),
            Chapter("cost", "Cost", partial(cost_report, document)),
            Chapter("memory", "Memory", partial(memory_report, document)),
        ]
    if document.traffic.collectives or document.needs_forecast:
        chapters.append(Chapter("collectives", "Collectives", lambda: _without_entries(collectives_report(document))))
    return chapters


def module_contents(document: Document, old: Document | None = None, *, is_short: bool = False) -> Contents:
    """Errors come first, and then what changed since `old`. A short report has no pictures."""
    summary = cache(partial(summary_report, document))
    chapters = _short_chapters(document) if is_short else _all_chapters(document)
    if old:
        changes = Chapter(
            "changes", "What changed", lambda: diff_digest(old, document, diff_of(old.index, document.index))
        )
        chapters.insert(0, changes)
    problems = Chapter("problems", "Problems", partial(problems_report, document))
    if document.verification.is_broken or document.verification.count(Severity.ERROR):
        chapters.insert(0, problems)
    elif document.verification.diagnostics or not is_short:
        chapters.append(problems)
    if not is_short:
        chapters.append(Chapter("summary", "Summary", lambda: _details(summary())))
    return Contents(
        title=document.module.name,
        origin=origin_of(document, old),
        chapters=chapters,
        description=lambda: description(document, summary()),
        figures=partial(key_figures, document, old),
        documents=[one for one in (document, old, document.earliest) if one],
    )


def out_of_memory_contents(error: OutOfMemory, path: str) -> Contents:
    chapter = Chapter("memory", "Memory", partial(out_of_memory_report, error))
    return Contents("Out of memory", [f"Read from {PurePath(path).name}."], [chapter])
