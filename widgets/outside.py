"""What reaches outside the app: the editor, the clipboard and exported pictures."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable
from itertools import count
from pathlib import Path

from textual.app import SuspendNotSupported

from inspector.ir.formatting import plural
from inspector.loading.atomic_write import write_whole
from inspector.text.metadata import python_stack
from widgets.editing import Editing
from widgets.panels.base import Panel

_TAKES_COLON = ("code", "codium", "cursor", "subl", "hx", "zed")  # `file:line`, where the others take `+line file`


def editor_command(path: str, line: int) -> list[str]:
    command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    name, path = Path(command[0]).name, os.path.abspath(path)  # absolute, so that it cannot pass for an option
    if name in _TAKES_COLON:
        return [*command, *["--goto"] * (name in _TAKES_COLON[:3]), f"{path}:{line}"]
    return [*command, f"+{line}", path]


class Outside(Editing):
    def _place(self, is_python: bool) -> tuple[str, int] | str:
        """Or why there is none."""
        state, module = self.state, self.state.document.module
        if not is_python:
            return (
                (state.origin.chosen.path, state.header_line or module.line_of(state.selected))
                if state.origin.stamp
                else "there is no file to open"
            )
        stack, folders = (
            python_stack(module, state.selected.instruction),
            (Path(), Path(state.origin.chosen.path).parent),
        )
        found = (
            (str(folder / frame.file), frame.line)
            for frame in stack
            for folder in folders
            if os.path.isfile(folder / frame.file)
        )
        return next(found, f"{stack[0].file} is not on this machine" if stack else "the instruction has no Python line")

    def action_editor(self, is_python: bool) -> None:
        place = self._place(is_python)
        if isinstance(place, str):
            self.complain(place)
            return
        failure = None
        try:
            with self.app.suspend():
                try:
                    subprocess.run(editor_command(*place), check=False)
                except (OSError, ValueError) as error:  # caught in here, or the app would stay suspended
                    failure = f"cannot run $EDITOR: {error}"
        except SuspendNotSupported:
            failure = "this terminal cannot be handed to an editor"
        self.complain(failure) if failure else self.refresh()

    def action_copy(self) -> None:
        module, pane = self.state.document.module, self.focused
        if isinstance(pane, Panel) and pane.rows:
            text = "".join(piece.text for piece in pane.rows[pane.cursor]).strip()
        else:
            text = module.source.text[
                slice(
                    *(
                        (module.span.start, module.header_end)
                        if self.state.header_line
                        else module.span_of(self.state.selected)
                    )
                )
            ]
        self.app.copy_to_clipboard(text)
        self.say(f"copied {plural(len(text), 'character')}")

    def _write(self, subject: str, make: Callable[[], bytes]) -> None:
        stem = re.sub(r"[^\w.-]", "_", f"{self.state.document.module.name}.{subject}")[:120]

        def work() -> str:
            data = make()
            path = next(
                path
                for number in count()
                if not os.path.lexists(path := os.path.abspath(f"{stem}{f'.{number}' * bool(number)}.svg"))
            )
            write_whole(path, data)
            return path

        self.say("drawing…")
        self.state.background.run("export", work, lambda path: self.say(f"wrote {path}", "good"), self.complain)

    def action_export(self) -> None:
        document, site, device, panel = self.state.document, self.state.selected, self.state.device, self.panel.id

        def make() -> bytes:
            from inspector.draw.rendering import render
            from inspector.report.topics import pictures

            if panel == "devices":
                return render(pictures.of_devices(document, device), "svg")
            return render(
                pictures.of_neighbourhood(document, site, 2)
                if panel == "graph"
                else pictures.of_computation(document, site.computation),
                "svg",
            )

        if self.focused is self.panel and panel not in ("devices", "graph"):
            self.action_photograph()
        else:
            self._write(
                "devices"
                if panel == "devices"
                else site.instruction.name
                if panel == "graph"
                else site.computation.name,
                make,
            )

    def action_photograph(self) -> None:
        self._write(str(self.panel.id), self.app.export_screenshot(title="hlo-inspect").encode)
