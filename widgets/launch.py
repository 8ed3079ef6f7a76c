"""Starting the app on a real terminal."""

import os
import sys
from functools import partial

from inspector.base.errors import HloError
from inspector.base.gc_policy import collector_for_ui
from inspector.edit.open_file import FileState, read_document
from inspector.files.dump_folder import SelectedFile
from inspector.files.read import STANDARD_INPUT, display_name, read_bytes
from inspector.session.document import Document, LoadOptions
from inspector.session.open import open_document, out_of_memory_in, resolve
from widgets.app import Inspector
from widgets.rescue import run_with_rescue
from widgets.startup import Startup
from widgets.themed_app import ThemedApp

_TERMINAL = "/dev/tty"


def has_keyboard() -> bool:
    try:
        if not sys.stdin.isatty():
            os.close(os.open(_TERMINAL, os.O_RDONLY))
    except OSError:
        return False
    return True


def _read_if_piped(file: SelectedFile) -> bytes | None:
    """Returns a pipe's bytes: it can be read only once, and has to be read before the keyboard takes its place."""
    is_pipe = file.path == STANDARD_INPUT or (os.path.exists(file.path) and not os.path.isfile(file.path))
    return read_bytes(file.path) if is_pipe else None


def _take_terminal() -> None:
    if not sys.stdout.isatty() or not has_keyboard():
        raise HloError("the UI needs a terminal")
    if not sys.stdin.isatty():
        os.dup2(os.open(_TERMINAL, os.O_RDONLY), 0)


def _run(app: ThemedApp) -> None:
    _take_terminal()
    if not isinstance(app, Inspector):
        app.run()
        return
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)  # so that a key does not wait behind a thread that is loading
    try:
        with collector_for_ui():
            failure = run_with_rescue(app)
    finally:
        sys.setswitchinterval(interval)
    if failure or app.return_code:
        raise HloError(failure or "the UI failed")


def app_for(
    file: SelectedFile, options: LoadOptions | None = None, panel: str | None = None, old: SelectedFile | None = None
) -> ThemedApp:
    options = options or LoadOptions()
    data = _read_if_piped(file)
    if old is None and (error := out_of_memory_in(file, data)):
        from widgets.out_of_memory_app import OutOfMemoryApp

        return OutOfMemoryApp(display_name(file.path), error)
    startup = Startup(
        read=partial(read_document, file, options, data),
        panel=panel,
        read_baseline=partial(open_document, old, options, _read_if_piped(old)) if old else None,
    )
    return Inspector(file, options, startup)


def launch(file: SelectedFile, options: LoadOptions, panel: str | None = None, old: SelectedFile | None = None) -> None:
    _run(app_for(file, options, panel, old))


def view(source: Document | str, panel: str | None) -> None:
    from widgets.views import VIEWS

    names = [*(name for view in VIEWS for name in view.PANELS), "details"]
    if panel is not None and panel not in names:
        raise HloError(f"there is no panel {panel}; choose from {', '.join(names)}")
    if isinstance(source, Document):
        file = SelectedFile(source.module.source.path)
        startup = Startup(read=lambda progress: (source, FileState(file)), panel=panel)
        _run(Inspector(file, LoadOptions(), startup))
    else:
        launch(resolve(source), LoadOptions(), panel)
