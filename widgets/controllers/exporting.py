"""What reaches outside the app: the clipboard and exported pictures."""

import os
import re
from collections.abc import Callable
from functools import partial

from textual.app import App

from inspector.ir.formatting import plural
from inspector.ir.module import Site
from inspector.loading.atomic_write import write_whole
from inspector.session.document import Document
from widgets.keys import Commands, Key
from widgets.panels.base import Panel
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.state import State

_MAX_STEM_LENGTH = 120


def _unused_svg_path(stem: str) -> str:
    path = f"{stem}.svg"
    number = 0
    while os.path.lexists(path):
        number += 1
        path = f"{stem}.{number}.svg"
    return os.path.abspath(path)


def _draw(panel: str | None, document: Document, site: Site, device: int | None) -> bytes:
    """Returns the SVG that goes with the panel in front."""
    from inspector.draw.rendering import render
    from inspector.report.pictures.devices import of_devices
    from inspector.report.pictures.instructions import of_computation, of_neighbourhood

    if panel == "devices":
        return render(of_devices(document, device), "svg")
    if panel == "graph":
        return render(of_neighbourhood(document, site, 2), "svg")
    return render(of_computation(document, site.computation), "svg")


class Exporting:
    KEYS = (
        Key("y", "y", "copy", "Copy the instruction or the row, over SSH too"),
        Key("x", "x", "export", "Export the graph or the devices as SVG"),
        Key("X", "X", "export_screen", "Export the screen as SVG"),
    )

    def __init__(self, app: App[str], state: State, panes: Panes, status: StatusBar) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._status = status

    def commands(self) -> Commands:
        return {
            "copy": self.copy,
            "export": self.export,
            "export_screen": self.export_screen,
        }

    def _text_at_cursor(self) -> str:
        pane = self._panes.focused
        if isinstance(pane, Panel) and pane.rows:
            return "".join(piece.text for piece in pane.rows[pane.cursor]).strip()
        module = self._state.document.module
        if self._state.header_line:
            return module.source.text[module.span.start : module.header_end]
        span = module.span_of(self._state.selected)
        return module.source.text[span.start : span.end]

    def copy(self) -> None:
        text = self._text_at_cursor()
        self._app.copy_to_clipboard(text)
        self._status.say(f"copied {plural(len(text), 'character')}")

    def export(self) -> None:
        panel = self._panes.panel
        site = self._state.selected
        draw = partial(_draw, panel.id, self._state.document, site, self._state.device)
        if panel.id == "devices":
            self._write_svg("devices", draw)
        elif panel.id == "graph":
            self._write_svg(site.instruction.name, draw)
        elif self._panes.focused is panel:
            self.export_screen()
        else:
            self._write_svg(site.computation.name, draw)

    def export_screen(self) -> None:
        svg = self._app.export_screenshot(title="hlo-inspect")
        self._write_svg(str(self._panes.panel.id), svg.encode)

    def _write_svg(self, subject: str, draw: Callable[[], bytes]) -> None:
        stem = re.sub(r"[^\w.-]", "_", f"{self._state.document.module.name}.{subject}")[:_MAX_STEM_LENGTH]

        def work() -> str:
            svg = draw()
            path = _unused_svg_path(stem)
            write_whole(path, svg)
            return path

        self._status.say("drawing…")
        self._state.background.run(
            "export", work, lambda path: self._status.say(f"wrote {path}", "good"), self._status.complain
        )
