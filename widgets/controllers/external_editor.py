"""Handing the module, or the Python line behind an instruction, to the user's editor."""

import os
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path

from textual.app import App, SuspendNotSupported

from inspector.ir.frames import is_users
from inspector.text.metadata import python_stack
from widgets.controllers.editing import Editing
from widgets.keys import Commands, Key
from widgets.panes.bars import StatusBar
from widgets.signals import handling
from widgets.snapshot import Snapshot
from widgets.state import State

# These take `file:line`, where the others take `+line file`.
_EDITORS_WITH_GOTO = ("code", "codium", "cursor")
_EDITORS_WITH_COLON = ("subl", "hx", "zed")


def editor_command(path: str, line: int) -> list[str]:
    """As with git, the variable is shell text, and the arguments are not. Raises `ValueError` for an open quote."""
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    program = Path(shlex.split(editor)[0]).name
    path = os.path.abspath(path)  # so that it cannot pass for an option
    arguments = [f"+{line}", path]
    if program in _EDITORS_WITH_GOTO:
        arguments = ["--goto", f"{path}:{line}"]
    elif program in _EDITORS_WITH_COLON:
        arguments = [f"{path}:{line}"]
    return ["/bin/sh", "-c", f'{editor} "$@"', editor, *arguments]


def _run(path: str, line: int) -> str:
    """Returns what went wrong, if anything."""
    try:
        command = editor_command(path, line)
        with handling((signal.SIGINT, signal.SIGQUIT), lambda number: None):  # those keys are meant for the editor
            status = subprocess.run(command, check=False).returncode
    except (OSError, ValueError) as error:
        return f"cannot run $EDITOR: {error}"
    editor = command[3]
    if status in (126, 127):  # the shell's own
        return f"cannot run {editor}; set $VISUAL or $EDITOR"
    return f"{editor} ended with status {status}" if status else ""


class ExternalEditor:
    KEYS = (
        Key("e", "e", "open_in_editor", "Open $EDITOR at this line, with any unsaved edits"),
        Key("E", "E", "open_python_line", "Open $EDITOR at the Python line"),
    )

    def __init__(self, app: App[str], state: State, status: StatusBar, editing: Editing) -> None:
        self._app = app
        self._state = state
        self._status = status
        self._editing = editing

    def commands(self) -> Commands:
        return {"open_in_editor": self.open_module, "open_python_line": self.open_python_line}

    def open_module(self) -> None:
        state = self._state
        if state.is_edited or state.origin.why_not_writable:
            self._open_copy()
        else:
            self._hand_over(
                state.origin.chosen.path, state.header_line or state.document.module.line_of(state.selected)
            )

    def _open_copy(self) -> None:
        """What is saved in the copy comes back as one more unsaved edit."""
        state = self._state
        text = state.snapshot.text
        module = state.document.module
        offset = module.span.start if state.header_line else module.span_of(state.selected).start
        try:
            copy = state.editor_copies.make(state.origin.name, text)
            has_worked = self._hand_over(str(copy), text.count("\n", 0, offset) + 1)
            data = copy.read_bytes()
        except OSError as error:
            self._status.complain(f"cannot give the editor a copy: {error}")
            return

        def show(snapshot: Snapshot) -> None:
            self._editing.replace_all(snapshot)
            state.editor_copies.mark_taken(copy, data)

        def fail(message: str) -> None:
            self._status.complain(f"{message}; what you wrote is in {copy}")

        if data != text.encode():
            read = partial(Snapshot.of_text, data, state.origin.chosen, state.load_options)
            state.background.run("document", read, show, fail, holds_keys=True)
        elif has_worked:
            self._status.say("the editor changed nothing; one that opens a window must wait, as `code --wait` does")

    def open_python_line(self) -> None:
        state = self._state
        stack = python_stack(state.document.module, state.selected.instruction)
        if not stack:
            self._status.complain("the instruction has no Python line")
            return
        for frame in sorted(stack, key=lambda frame: not is_users(frame)):
            for folder in (Path(), Path(state.origin.chosen.path).parent):
                if os.path.isfile(folder / frame.file):
                    self._hand_over(str(folder / frame.file), frame.line)
                    return
        self._status.complain(f"{stack[0].file} is not on this machine")

    def _hand_over(self, path: str, line: int) -> bool:
        """Returns whether the editor ran and ended well."""
        try:
            with self._app.suspend():
                failure = _run(path, line)
        except SuspendNotSupported:
            failure = "this terminal cannot be handed to an editor"
        if failure:
            self._status.complain(failure)
        self._app.screen.refresh()
        return not failure
