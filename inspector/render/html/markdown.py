"""A short report in Markdown, for a pull request or a CI job's summary."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from markupsafe import Markup

from inspector.base.formatting import printable, shortened
from inspector.render.html.contents import SHORT_ROWS, Chapter, Contents
from inspector.render.html.paths import Paths
from inspector.render.html.templating import Attempts, Rendered, environment
from inspector.views.report import Report
from inspector.views.table import Table

_MAX_LENGTH = 30_000  # bytes; GitHub refuses a comment of more than 65,536 characters
# The rows of a list and the characters of a text, each tried in turn until the report fits.
_LIMITS = ((SHORT_ROWS, 500), (4, 250), (2, 80), (1, 20))

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"\A(?:[0-9]+(?=[.)](?: |\Z))|(?=[#=]|[-+](?:[- ]|\Z)))")
# GitHub finds mentions, issues, addresses and emoji in the finished text, where no backslash can stop it.
_LINK_START = re.compile(r"@|#(?=\w)|\bGH-(?=[0-9])|:(?=//)|:[\w+-]{1,40}(?=:)|www(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"


def escaped(text: str) -> str:
    """`text` on one line, which Markdown shows as it is."""
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    text = _BLOCK_START.sub(r"\g<0>\\", text)
    return _LINK_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _finalize(paths: Paths, width: int, value: object) -> str:
    return value if isinstance(value, Markup) else escaped(shortened(paths.shortened_in(str(value)), width))


def _fenced(paths: Paths, code: str) -> Markup:
    """Returns a block of the whole code, within a fence that nothing in it can end."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
    return Markup("\n".join([fence, *(printable(paths.shortened_in(line)) for line in code.splitlines()), fence]))


def _main_table(tables: Sequence[Table]) -> list[Table]:
    """The first that has something to say. Totals of a single row are in the sentences above it."""
    telling = [table for table in tables if table.rows or table.empty]
    return [table for table in telling if len(table.rows) > 1][:1] or telling[:1]


def _text(contents: Contents, attempts: Attempts, built: dict[Chapter, object], rows: int, width: int) -> str:
    paths = Paths(contents.documents)
    templates = environment(autoescape=False, finalize=partial(_finalize, paths, width))
    templates.filters.update(fenced=partial(_fenced, paths))
    templates.filters.update(main_table=_main_table, first_of=lambda items, most: items[:most])
    render: Callable[..., str] = templates.get_template("chapter.md.j2").render

    def body(chapter: Chapter, report: object) -> object:
        if not isinstance(report, Report):
            return report
        return attempts.run(chapter.title, lambda: Markup(render(report=report, max_rows=rows).strip()))

    text = templates.get_template("report.md.j2").render(
        contents=contents,
        description=attempts.run("the description", contents.description),
        figures=attempts.run("the main figures", contents.figures),
        chapters=[(chapter, body(chapter, report)) for chapter, report in built.items()],
    )
    return re.sub(r"\n{3,}", "\n\n", text)


def markdown_report(contents: Contents) -> Rendered:
    attempts = Attempts()
    built: dict[Chapter, object] = {
        chapter: attempts.run(chapter.title, chapter.build) for chapter in contents.chapters
    }
    for rows, width in _LIMITS:
        text = _text(contents, attempts, built, rows, width)
        if len(text.encode()) <= _MAX_LENGTH:
            break
    return Rendered(text, list(dict.fromkeys(attempts.internal_errors)))
