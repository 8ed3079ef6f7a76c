"""Reading a module in the background, and showing it once it is read."""

from collections.abc import Callable
from typing import NamedTuple

from inspector.edit.open_file import FileState, last_rescue
from inspector.edit.reapplying import reapply
from inspector.files.dump_folder import SelectedFile
from inspector.files.read import encode
from inspector.index.devices.backend import why_predicted
from inspector.session.document import Document
from inspector.session.fitting import check_fit
from inspector.verify.diagnostics import Severity
from inspector.views.report import Piece
from widgets.context import Controller, peer
from widgets.controllers.comparing import Comparing
from widgets.controllers.selection import Selection
from widgets.overview import first_site, may_have_model, with_default_chip
from widgets.snapshot import Snapshot, read_snapshot, stage_for_chip
from widgets.startup import Startup, progress_line

_SECONDS_BETWEEN_PROGRESS = 0.1


class Loaded(NamedTuple):
    saved: Snapshot  # as it is in the file
    origin: FileState
    baseline: Document | None
    edited: Snapshot | None = None  # with the unsaved edits that still fit
    misfits: tuple[str, ...] = ()  # the changes of both sides that conflict
    mine: Snapshot | None = None  # if there are misfits: with all the edits, and the file's changes that fit them


class Opening(Controller):
    _selection = peer(Selection)
    _comparing = peer(Comparing)
    _startup: Startup
    _share_read = 0.0  # of the file that is being read
    _why_first_stage = ""  # was opened in place of the compiled module

    @property
    def is_loading(self) -> bool:
        return self._state.background.is_running("load")

    def start(self, startup: Startup) -> None:
        self._startup = startup
        self._screen.set_interval(_SECONDS_BETWEEN_PROGRESS, self._show_progress)

        def work() -> Loaded:
            document, origin = startup.read(self._note_progress)
            snapshot = Snapshot.of(document)
            check_fit(snapshot.document)
            if not (startup.read_baseline or startup.panel):
                snapshot = with_default_chip(snapshot, origin.chosen)
            if not startup.read_baseline and (first := stage_for_chip(snapshot.document, origin.chosen)):
                self._why_first_stage = why_predicted(snapshot.document.for_chip.index)
                snapshot, origin = read_snapshot(first, snapshot.document.load_options)
            return self._loaded(snapshot, origin)

        self._load(work, self._show_first, holds_keys=False)

    def read(
        self, file: SelectedFile, then: Callable[[Loaded], object], keeps_edits: bool = False, holds_keys: bool = True
    ) -> None:
        """Changes nothing: it is for `then` to `show` what was read."""
        state = self._state
        options = state.load_options
        base = state.saved
        edited_text = state.unsaved_text if keeps_edits else None

        def work() -> Loaded:
            loaded = self._loaded(*read_snapshot(file, options, None, self._note_progress))
            if base is None or edited_text is None:
                return loaded
            text, misfits = reapply(base.document.module, edited_text, loaded.saved.document.module)
            edited = None if text == loaded.saved.text else Snapshot.of_text(encode(text), file, options)
            if not misfits:
                return loaded._replace(edited=edited)
            own = Snapshot.of_text(encode(edited_text), file, options).document.module
            text, theirs = reapply(base.document.module, loaded.saved.text, own)
            listed = (*(f"mine:   {line}" for line in misfits), *(f"theirs: {line}" for line in theirs))
            mine = Snapshot.of_text(encode(text), file, options)
            return loaded._replace(edited=edited, misfits=listed, mine=mine)

        self._load(work, then, holds_keys)

    def show(self, loaded: Loaded) -> None:
        """Replaces the module, along with any edits that are not in `loaded`."""
        state = self._state
        state.mark_saved(loaded.saved, loaded.origin)
        state.baseline = loaded.baseline or state.baseline
        state.accepted = None
        state.undo = []
        state.redo = []
        self._selection.show_snapshot(loaded.edited or loaded.saved)
        if loaded.edited:
            state.undo.append((loaded.saved, state.selected))

    def _loaded(self, snapshot: Snapshot, origin: FileState) -> Loaded:
        read_baseline = self._startup.read_baseline
        return Loaded(snapshot, origin, Snapshot.of(read_baseline()).document if read_baseline else None)

    def _load(self, work: Callable[[], Loaded], then: Callable[[Loaded], object], holds_keys: bool) -> None:
        self._share_read = 0
        self._state.background.run("load", work, then, self._failed, holds_keys)
        self._show_progress()

    def _failed(self, message: str) -> None:
        self._state.file_trouble = "cannot read the file; showing it as it was"
        if not self._state.version:
            self._app.exit(message)
            return
        self._panes.present()
        if self._state.is_edited:
            message += "; your edits are not saved, and space offers to save them under another name"
        self._status.complain(message)

    def _note_progress(self, share: float) -> None:
        self._share_read = share

    def _show_progress(self) -> None:
        if self.is_loading:
            line = progress_line(self._state.origin.chosen.path, self._share_read)
            self._panes.title_bar.show([Piece(text, role) for text, role in line])
        for pane in self._panes.shown:
            pane.show_progress()

    def _show_first(self, loaded: Loaded) -> None:
        document = loaded.saved.document
        self._state.background.hold_turns(True)  # until the module has been drawn
        self._app.call_after_refresh(self._state.background.hold_turns, False)
        self._state.load_options = document.load_options
        self._state.site = first_site(document)
        self.show(loaded)
        if self._startup.panel:
            self._panes.show_panel(self._startup.panel)
        elif (may_have_model(document) or document.index.measured) and not document.verification.count(Severity.ERROR):
            self._panes.show_view("Overview")
        else:
            self._panes.focus_source()
        if document.verification.count(Severity.ERROR):
            self._selection.select(self._state.finding, is_jump=False)
        else:
            self._state.opened_at = self._state.place
        if loaded.origin.stamp and (rescued := last_rescue(loaded.origin)):
            self._status.say(f"an earlier run left unsaved edits in {rescued}", "warning")
        elif self._why_first_stage:
            self._status.say(self._why_first_stage)
        elif document.modules_in_file > 1:
            self._status.say(
                f"this is {document.module.name}, one of {document.modules_in_file}"
                " modules in the file; the header's menu has the others"
            )
        elif conversion := document.module.conversion:
            self._status.say(f"this text was converted from {conversion.origin}")
        self._comparing.compare()
