"""A report as one HTML file, which needs no server and loads nothing."""

import re
from base64 import b64encode
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from hashlib import sha256
from html import escape, unescape
from importlib.resources import files
from pathlib import PureWindowsPath
from typing import NamedTuple

from markupsafe import Markup

from inspector.base.formatting import printable
from inspector.files.worker_pool import Worker
from inspector.ir.module import Frame
from inspector.render.html.contents import MAX_ROWS, Chapter, Contents
from inspector.render.html.mentions import Mentions, Panel
from inspector.render.html.paths import Paths
from inspector.render.html.templating import Attempts, Failure, Rendered, environment
from inspector.session.python_quotes import PythonQuotes

_INSTRUCTIONS_TO_HALVE = 20_000
_SECOND_HALF = frozenset({"model", "devices"})  # the graphs take about as long as all other chapters
_PLACE = re.compile(r"<!--picture ([0-9]+)-->")


def _finalizer(paths: Paths) -> Callable[[object], object]:
    """Returns what makes a value fit to print. Most texts of a page come many times."""

    @cache
    def shown(text: str) -> str:
        return printable(paths.shortened_in(text))

    def finalize(value: object) -> object:
        if isinstance(value, Markup):
            return value
        return round(value, 12) if isinstance(value, float) else shown(str(value))

    return finalize


def _with_short_paths(svg: str, paths: Paths) -> str:
    return re.sub(r">([^<]+)", lambda text: ">" + escape(paths.shortened_in(unescape(text[1])), quote=False), svg)


def _short_frame(frame: Frame) -> str:
    name = PureWindowsPath(str(frame)).name  # which either slash ends
    return f"{name} in {frame.function}" if frame.function else name


def _assets(first: str) -> Markup:
    """Returns the frame's own style sheet or script, and then those of the chapters."""
    folder = files("inspector.render.html") / "templates"
    found = (file for file in folder.iterdir() if file.name.endswith(first[first.index(".") :]))
    in_order = sorted(found, key=lambda file: (file.name != first, file.name))
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in in_order))


def _policy(style: str, script: str) -> str:
    """Allows the page's own style and script, and nothing else."""

    def digest(text: str) -> str:
        return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {digest(style)}; script-src {digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )


class _Written(NamedTuple):
    """Some chapters of a page, and the panels that they open."""

    chapters: dict[str, Markup | Failure]
    panels: list[tuple[str, Markup | Failure]]
    internal_errors: list[str]
    quoted_files: set[str]


class _Writer:
    def __init__(self, contents: Contents, quotes_python: bool, prefix: str = "", share: float = 1) -> None:
        """Its ids begin with `prefix`, and its panels have that `share` of the page's budget."""
        self.attempts = Attempts()
        self._contents = contents
        self._prefix = prefix
        self._quotes = PythonQuotes()
        self._blocks: dict[Hashable, str] = {}
        self._pictures: list[Callable[[], str]] = []
        self._paths = Paths(contents.documents)
        self._mentions = Mentions(
            contents.documents, self._paths, self._quotes if quotes_python else None, prefix, share
        )
        self._templates = environment(autoescape=True, finalize=_finalizer(self._paths))
        self._templates.globals.update(mentions=self._mentions, max_rows=MAX_ROWS)
        self._templates.globals.update(link=self._mentions.link, once=self._once)
        self._templates.filters.update(short_frame=_short_frame, svg=self._place_for)

    def _render(self, template: str, **values: object) -> Markup:
        return Markup(self._templates.get_template(f"{template}.html.j2").render(values))

    def _once(self, key: Hashable, words: str, caller: Callable[[], Markup]) -> Markup:
        """Returns a block that many panels may have. After the first it is a link, where the script puts a copy."""
        if key in self._blocks:
            return Markup(f'<a class="copy" href="#{self._blocks[key]}">{escape(words)}</a>')
        name = self._blocks[key] = f"{self._prefix}b{len(self._blocks)}"
        return Markup(f'<div id="{name}">{caller()}</div>')

    def _place_for(self, picture: Callable[[], str]) -> Markup:
        """Returns a mark that `_with_pictures` replaces, so that the page can go on while Graphviz works."""
        self._pictures.append(picture)
        return Markup(f"<!--picture {len(self._pictures) - 1}-->")

    def _with_pictures(self, chapter: Markup | Failure) -> Markup | Failure:
        if isinstance(chapter, Failure):
            return chapter
        return Markup(_PLACE.sub(lambda mark: _with_short_paths(self._pictures[int(mark[1])](), self._paths), chapter))

    def _chapter(self, chapter: Chapter) -> Markup:
        return self._render(chapter.template, key=chapter.key, title=chapter.title, data=chapter.build())

    def _panels(self) -> Iterator[tuple[str, Markup | Failure]]:
        panel_of: Callable[[Panel], Markup] = vars(self._templates.get_template("panel.html.j2").module)["panel_of"]

        def draw(build: Callable[[], Panel]) -> Markup:
            return panel_of(build())

        for name, build in self._mentions.panels():
            yield name, self.attempts.run("a panel", partial(draw, build))

    def written(self, keys: Container[str]) -> _Written:
        """Returns the chapters that have those keys."""
        run, chapters = self.attempts.run, [one for one in self._contents.chapters if one.key in keys]
        drafts = [run(chapter.title, partial(self._chapter, chapter)) for chapter in chapters]
        panels = list(self._panels())  # only now, since the chapters decide which there are
        bodies = {one.key: run(one.title, partial(self._with_pictures, draft)) for one, draft in zip(chapters, drafts)}
        return _Written(bodies, panels, self.attempts.internal_errors, self._quotes.quoted_files)

    def page(self, parts: Sequence[_Written]) -> str:
        contents, run = self._contents, self.attempts.run
        bodies = {key: body for part in parts for key, body in part.chapters.items()}
        style, script = _assets("report.css"), _assets("page.js")
        page = self._render(
            "report",
            contents=contents,
            description=run("the description", contents.description),
            figures=run("the main figures", contents.figures),
            chapters=[(chapter, bodies[chapter.key]) for chapter in contents.chapters],
            panels=[panel for part in parts for panel in part.panels],
            style=style,
            script=script,
            policy=_policy(style, script),
        )
        return str(page)


def _in_halves(contents: Contents, quotes_python: bool, keys: set[str]) -> tuple[_Writer, list[_Written]]:
    """Returns the writer of the first half, and both halves. Another process writes the second meanwhile."""
    document = contents.documents[0]
    Attempts().run("what both need", lambda: (document.advice, document.outline))  # a chapter tells of any failure
    first, second = (_Writer(contents, quotes_python, prefix, 1 / 2) for prefix in ("", "x"))
    with closing(Worker(second, is_worth_a_process=True)) as worker:
        second_half = worker.start(_Writer.written, _SECOND_HALF)
        return first, [first.written(keys - _SECOND_HALF), second_half()]


def html_report(contents: Contents, quotes_python: bool = False, may_fork: bool = False) -> Rendered:
    keys = {chapter.key for chapter in contents.chapters}
    if may_fork and "model" in keys and contents.documents[0].module.instruction_count >= _INSTRUCTIONS_TO_HALVE:
        writer, parts = _in_halves(contents, quotes_python, keys)
    else:
        writer = _Writer(contents, quotes_python)
        parts = [writer.written(keys)]
    text = writer.page(parts)
    errors = dict.fromkeys(error for part in parts for error in part.internal_errors)
    return Rendered(text, list(errors), sorted({file for part in parts for file in part.quoted_files}))
