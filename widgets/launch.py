"""Starting the app on a real terminal."""

import os
import sys
from contextlib import suppress
from functools import partial

from inspector.gc_policy import collector_for_ui
from inspector.ir.errors import HloError
from inspector.ir.module import Module
from inspector.loading.dump_folder import SelectedFile, choose_file
from inspector.loading.read import STANDARD_INPUT, read_bytes
from inspector.session.document import Document, LoadOptions
from inspector.session.open_file import FileState
from inspector.session.opening import open_document
from widgets.app import Inspector
from widgets.panels import PANELS
from widgets.snapshot import Snapshot, read_snapshot

_TERMINAL = "/dev/tty"


def has_keyboard() -> bool:
    with suppress(OSError):
        return sys.stdin.isatty() or not os.close(os.open(_TERMINAL, os.O_RDONLY))  # type: ignore[func-returns-value]
    return False


def _piped(chosen: SelectedFile | None) -> bytes | None:
    """A pipe can be read only once, and has to be read before the keyboard takes its place."""
    is_pipe = chosen and (
        chosen.path == STANDARD_INPUT or (os.path.exists(chosen.path) and not os.path.isfile(chosen.path))
    )
    return read_bytes(chosen.path) if chosen and is_pipe else None


def _run(app: Inspector) -> None:
    if not sys.stdout.isatty() or not has_keyboard():
        raise HloError("the UI needs a terminal")
    if not sys.stdin.isatty():
        os.dup2(os.open(_TERMINAL, os.O_RDONLY), 0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)  # so that a key does not wait behind a thread that is loading
    try:
        with collector_for_ui():
            failure = app.run()
    finally:
        sys.setswitchinterval(interval)
    if failure or app.return_code:
        raise HloError(failure or "the UI failed")


def app_for(
    chosen: SelectedFile,
    reading: LoadOptions = LoadOptions(),
    panel: str | None = None,
    old: SelectedFile | None = None,
) -> Inspector:  # noqa: B008
    data, old_data = _piped(chosen), _piped(old)
    baseline = (lambda: Snapshot.of(open_document(old, reading, old_data)).document) if old else None
    return Inspector(chosen, reading, partial(read_snapshot, chosen, reading, data), panel, baseline)


def launch(
    chosen: SelectedFile, reading: LoadOptions, panel: str | None = None, old: SelectedFile | None = None
) -> None:
    _run(app_for(chosen, reading, panel, old))


def view(source: Module | str, panel: str | None) -> None:
    if panel is not None and panel not in (names := [one.TITLE.lower() for one in PANELS]):
        raise HloError(f"there is no panel {panel}; choose from {', '.join(names)}")
    if isinstance(source, Module):
        chosen = SelectedFile(source.source.path)
        _run(
            Inspector(chosen, LoadOptions(), lambda progress: (Snapshot.of(Document(source)), FileState(chosen)), panel)
        )
    else:
        launch(choose_file(source), LoadOptions(), panel)
