"""The results of the API that are made to be looked at, and can be saved to a file."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from inspector.analysis.cost.cost import TimeParts
from inspector.analysis.outline.parts import Part
from inspector.analysis.timing import timeline as timing
from inspector.base.errors import HloError
from inspector.base.formatting import format_seconds, listed, sentence
from inspector.display import Results, fragment
from inspector.files.atomic_write import write_whole
from inspector.program.ops import Op
from inspector.render.html.paths import Paths
from inspector.session.document import Document
from inspector.views.report import JsonObject, Report
from inspector.views.topics.timeline import shown_in, timeline_report

if TYPE_CHECKING:
    from inspector.render.html.contents import Chapter, Contents
    from inspector.views.pictures import Picture

FilePath = str | os.PathLike[str]

_PAGE_WIDTH = 100


def _save(path: FilePath, document: Document, formats: Mapping[str, Callable[[], str]]) -> None:
    """Writes the format that the path's suffix names, and never over the module's own file."""
    name = os.fspath(path)
    text = formats.get(PurePath(name).suffix.lower())
    if text is None:
        raise HloError(f"cannot tell what to write to {name}; end its name in {' or '.join(formats)}")
    write_whole(name, text().encode(), keep=document.module.source.path)


def _page(document: Document, chapter: "Chapter") -> str:
    from inspector.render.html.contents import Contents
    from inspector.render.html.html import html_report

    return html_report(Contents(document.module.name, [], [chapter], documents=[document])).text


class Summary:
    """What a module is. `print` gives the text of the `summary` command."""

    def __init__(self, document: Document, report: Report) -> None:
        self._document = document
        self._report = report

    @cached_property
    def data(self) -> JsonObject:
        """The figures, under the keys of the command's JSON."""
        return dict(json.loads(json.dumps(self._report.data())))

    def save(self, path: FilePath) -> None:
        """Writes a file that ends in .html, .json or .txt."""
        from inspector.render.html.contents import Chapter

        formats = {
            ".html": lambda: _page(self._document, Chapter("summary", "Summary", lambda: self._report)),
            ".json": lambda: json.dumps({"schema": 1, **self.data}),
            ".txt": lambda: f"{self}\n",
        }
        _save(path, self._document, formats)

    def __str__(self) -> str:
        from inspector.render.terminal.ansi import plain
        from inspector.render.terminal.text import report_lines

        return "\n".join(report_lines(self._report, plain, width=_PAGE_WIDTH, hints={}, digest_width=_PAGE_WIDTH))

    def __repr__(self) -> str:
        return f"<Summary of {self._document.module.name}: {' '.join(self._report.answer)}>"

    def _repr_html_(self) -> str:
        return fragment(self._report, [self._document])


class Graph:
    """A picture of the model, of some instructions or of the devices."""

    def __init__(self, document: Document, picture: "Picture") -> None:
        self._document = document
        self._picture = picture

    @cached_property
    def svg(self) -> str:
        """The picture as SVG, with no full paths. Raises `HloError` if the layout takes too long."""
        from inspector.render.graphviz.rendering import render
        from inspector.render.html.notebook import svg_with_short_paths

        return svg_with_short_paths(render(self._picture, "svg"), Paths([self._document]))

    def save(self, path: FilePath) -> None:
        """Writes a file that ends in .svg, .png, .pdf or .dot, as the `graph` command does."""
        from inspector.render.graphviz.rendering import save

        save(self._picture, os.fspath(path), keep=self._document.module.source.path)

    def __repr__(self) -> str:
        return f"<Graph of {self._document.module.name}>"

    def _repr_html_(self) -> str:
        from inspector.render.html.notebook import image

        notes = list(map(sentence, self._picture.notes))
        picture = image(self.svg, f"Graph of {self._document.module.name}")
        return fragment(Report(notes, caveats=notes), [self._document], picture)

    def _repr_svg_(self) -> str:
        return self.svg


class Timeline(timing.Timeline):
    """One device's step. With a scope, the `events`, `waits` and `parts` are those of that part of the model."""

    def __init__(self, document: Document, part: Part | None) -> None:
        step = document.timeline
        super().__init__(*(getattr(step, one.name) for one in fields(step)))
        self._document = document
        self._part = part

    @cached_property
    def _is_shown(self) -> Callable[[Op], bool]:
        return shown_in(self._document, self._part)

    @cached_property
    def events(self) -> list[timing.TimelineEvent]:
        return Results(event for event in self._document.timeline.events if self._is_shown(event.op))

    @cached_property
    def waits(self) -> list[timing.TimelineEvent]:
        return Results(wait for wait in self._document.timeline.waits if self._is_shown(wait.op))

    @cached_property
    def parts(self) -> TimeParts:
        return timing.parts_of(share for share in self.shares() if self._is_shown(share[0]))

    def save(self, path: FilePath) -> None:
        """Writes a page of the whole step that ends in .html, or a trace for Perfetto that ends in .json."""
        from inspector.render.chrome_trace import chrome_trace
        from inspector.render.html.contents import timeline_chapter

        document = self._document
        formats = {
            ".html": lambda: _page(document, timeline_chapter(document)),
            ".json": lambda: chrome_trace(document.timeline, self._is_shown),
        }
        _save(path, document, formats)

    def __repr__(self) -> str:
        how = "measured" if self.measured else "predicted"
        return f"<Timeline of {self._document.module.name}: a {how} {format_seconds(self.seconds)}>"

    def _repr_html_(self) -> str:
        return fragment(timeline_report(self._document, self._part), [self._document])


class HtmlReport:
    """The page that the `report` command writes. Its `html` is the whole file."""

    def __init__(self, document: Document, against: Document | None, quotes_python: bool) -> None:
        from inspector.render.html.html import html_report

        self._document = document
        self._against = against
        self._rendered = html_report(self._contents(is_short=False), quotes_python)
        self.html = self._rendered.text
        self.caveats = list(self._rendered.notes)

    def _contents(self, is_short: bool) -> "Contents":
        from inspector.render.html.contents import module_contents

        return module_contents(self._document, self._against, is_short=is_short)

    def save(self, path: FilePath) -> None:
        """Writes a file that ends in .html, or a short version that ends in .md."""
        from inspector.render.html.markdown import markdown_report

        formats = {".html": lambda: self.html, ".md": lambda: markdown_report(self._contents(is_short=True)).text}
        _save(path, self._document, formats)

    def __repr__(self) -> str:
        return f"<HtmlReport of {self._document.module.name}>"

    def _repr_html_(self) -> str:
        from inspector.render.html.notebook import frame
        from inspector.views.topics.summary import summary_report

        document, quoted = self._document, self._rendered.python_files
        page = frame(self.html, f"Report of {document.module.name}", fragment(summary_report(document), [document]))
        lines = [f"The report quotes single lines of {listed(quoted, 4)}."] if quoted else []
        return fragment(Report(lines), [document], page)
