"""Reading a module in the background: the first one, and other files of its dump folder."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from textual.app import App
from textual.message_pump import MessagePump

from inspector.ir.diagnostics import Severity
from inspector.loading.dump_folder import SelectedFile
from inspector.report.topics.passes import next_change
from inspector.report.views.side_by_side import Comparison
from inspector.session.document import Document
from inspector.session.open_file import FileState
from inspector.text.parser import Progress
from widgets.bars import StatusBar, progress_line
from widgets.controllers.comparing import Comparing
from widgets.controllers.selection import Selection
from widgets.keys import Commands
from widgets.panes import Panes
from widgets.snapshot import Snapshot, read_snapshot
from widgets.state import State

Reader = Callable[[Progress], tuple[Snapshot, FileState]]

_SECONDS_BETWEEN_PROGRESS = 0.1


class Startup(NamedTuple):
    read: Reader
    panel: str | None = None  # to put in front
    read_baseline: Callable[[], Document] | None = None  # the old side of a diff between two files


class _Loaded(NamedTuple):
    snapshot: Snapshot
    origin: FileState
    baseline: Document | None


def _most_useful_panel(document: Document, file: SelectedFile) -> str:
    if document.verdict.count(Severity.ERROR):
        return "problems"
    if file.dumped:
        return "files"
    if document.has_collectives:
        return "collectives"
    if document.devices > 1:
        return "sharding"
    return "problems" if document.verdict.diagnostics else "graph"


class Opening:
    def __init__(
        self,
        app: App[str],
        state: State,
        panes: Panes,
        status: StatusBar,
        selection: Selection,
        comparing: Comparing,
        startup: Startup,
    ) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._status = status
        self._selection = selection
        self._comparing = comparing
        self._startup = startup
        self._share_read: float | None = None  # of the file, while it is being read

    def commands(self) -> Commands:
        return {"next_pass": partial(self.step_to_pass, 1), "previous_pass": partial(self.step_to_pass, -1)}

    @property
    def is_loading(self) -> bool:
        return self._share_read is not None

    def start(self, timer_owner: MessagePump) -> None:
        timer_owner.set_interval(_SECONDS_BETWEEN_PROGRESS, self._show_progress)
        self._load(self._startup.read, lambda before: self._show_first_module())

    def load_file(self, file: SelectedFile, then: Callable[[Snapshot | None], None], holds_keys: bool = False) -> None:
        """`then` is given the snapshot that was shown before."""
        self._load(partial(read_snapshot, file, self._state.load_options, None), then, holds_keys)

    def _load(self, read: Reader, then: Callable[[Snapshot | None], None], holds_keys: bool = False) -> None:
        state = self._state
        read_baseline = self._startup.read_baseline

        def work() -> _Loaded:
            snapshot, origin = read(self._note_progress)
            return _Loaded(snapshot, origin, read_baseline() if read_baseline else None)

        def done(loaded: _Loaded) -> None:
            before = state.version
            self._share_read = None
            state.mark_saved(loaded.snapshot, loaded.origin)
            state.baseline = loaded.baseline or state.baseline
            state.file_trouble = ""
            state.undo = []
            state.is_applying = False
            self._selection.show_snapshot(loaded.snapshot)
            then(before)

        self._share_read = 0
        self._show_progress()
        state.background.run("document", work, done, self._failed, holds_keys)

    def _failed(self, message: str) -> None:
        self._share_read = None
        self._state.file_trouble = "cannot read the file; showing it as it was"
        if self._state.version:
            self._panes.present()
            self._status.complain(message)
        else:
            self._app.exit(message)

    def _note_progress(self, share: float) -> None:
        self._share_read = share

    def _show_progress(self) -> None:
        if self._share_read is not None:
            self._panes.title_bar.show(progress_line(self._state.origin.chosen.path, self._share_read))
        self._panes.panel.show_progress()

    def _show_first_module(self) -> None:
        document = self._state.document
        errors = [found for found in document.verdict.diagnostics if found.severity is Severity.ERROR]
        if errors:
            self._selection.select(document.site_of(errors[0]) or errors[0].line, is_jump=False)
        self._panes.show_panel(self._startup.panel or _most_useful_panel(document, self._state.origin.chosen))
        if document.modules_in_file > 1:
            self._status.say(
                f"this is {document.module.name}, one of {document.modules_in_file}"
                " modules in the file; --module chooses another"
            )
        self._comparing.compare()

    def open_file(self, file: SelectedFile) -> None:
        """Within one module, the selection follows its instruction, and the Diff panel shows what came between."""
        state = self._state
        if state.is_edited:
            self._status.complain("save the edits with ^S, or drop them with R, before opening another file")
            return
        site = state.selected
        earlier_file = state.origin.chosen

        def follow(comparison: Comparison) -> None:
            self._selection.select(comparison.in_new(site), is_jump=False)
            self._status.say(f"{comparison.fate_of(site)} · {state.origin.chosen.stage_name}")

        def opened(before: Snapshot | None) -> None:
            is_same_module = state.origin.chosen.dumped is earlier_file.dumped
            state.baseline = before.document if before and is_same_module else None
            state.comparison = None
            state.header_line = None
            self._comparing.compare(then=follow)
            self._panes.present()

        self.load_file(file, opened, holds_keys=True)

    def step_to_pass(self, direction: int) -> None:
        file = self._state.origin.chosen
        if file.dumped is None:
            self._status.say("open a dump folder to step through its passes")
        elif direction > 0 and file.path == file.dumped.stages[-1].path:
            self._status.say("this is the last stage")
        elif direction < 0 and file.path == file.dumped.stages[0].path:
            self._status.say("this is the first stage")
        elif not self.is_loading:
            self.open_file(next_change(file, direction))
