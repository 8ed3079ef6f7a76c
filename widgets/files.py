"""Reading the file, watching it, and moving among the files of a dump folder."""

from collections.abc import Callable

from inspector.ir.diagnostics import Severity
from inspector.loading.dump_folder import SelectedFile
from inspector.loading.file_stamp import POLL_SECONDS, Stamp, stamp_of
from inspector.report.render.model import Target
from inspector.report.topics.passes import next_change
from inspector.report.topics.problems import changed_problems
from inspector.report.views.side_by_side import Comparison
from inspector.session.document import Document
from inspector.session.open_file import FileState
from inspector.text.parser import Progress
from widgets.bars import progress_line
from widgets.navigation import Navigation
from widgets.snapshot import Snapshot, read_snapshot

Loaded = tuple[Snapshot, FileState]


class Files(Navigation):
    first_panel: str | None = None
    read_baseline: Callable[[], Document] | None = None  # the old side of a diff between two files
    _share: float | None = None  # of the file that has been read, while it is being read
    _seen: Stamp = None
    _tried: Stamp = None

    @property
    def is_loading(self) -> bool:
        return self._share is not None

    def start_watching(self) -> None:
        self.set_interval(POLL_SECONDS, self.look_at_file)
        self.set_interval(0.1, self._show_progress)

    def _show_progress(self) -> None:
        if self._share is not None:
            self.title_bar.show(progress_line(self.state.origin.chosen.path, self._share))
        self.panel.show_progress()

    def load(
        self, read: Callable[[Progress], Loaded], then: Callable[[Snapshot | None], None], holds_keys: bool = False
    ) -> None:
        """`then` is given the version that was shown before."""

        def loaded(both: tuple[Loaded, Document | None]) -> None:
            state, before, (result, baseline) = self.state, self.state.version, both
            state.baseline = baseline or state.baseline
            (state.saved, state.origin), self._share, self.trouble = result, None, ""
            self._tried = state.origin.stamp
            state.undo, state.is_applying = [], False
            self.adopt(result[0])
            then(before)

        def failed(message: str) -> None:
            self._share, self.trouble = None, "cannot read the file; showing it as it was"
            if self.state.version:
                self.present()
                self.complain(message)
            else:
                self.app.exit(message)

        def work() -> tuple[Loaded, Document | None]:
            return read(lambda share: setattr(self, "_share", share)), self.read_baseline and self.read_baseline()

        self._share = 0
        self._show_progress()
        self.state.background.run("document", work, loaded, failed, holds_keys)

    def opened(self, before: Snapshot | None) -> None:
        state, document = self.state, self.state.document
        errors = [d for d in document.verdict.diagnostics if d.severity is Severity.ERROR]
        if errors and not before:
            self.select(document.site_of(errors[0]) or errors[0].line, is_jump=False)
        if not before:
            useful = (
                "files"
                if state.origin.chosen.dumped
                else "collectives"
                if document.has_collectives
                else "sharding"
                if document.devices > 1
                else "graph"
            )
            self.show_panel(
                self.first_panel
                or ("problems" if document.verdict.diagnostics and (errors or useful == "graph") else useful)
            )
        if state.version and state.version.document.modules_in_file > 1:
            self.say(
                f"this is {document.module.name}, one of {state.version.document.modules_in_file}"
                " modules in the file; --module chooses another"
            )
        self.compare()

    def _reloaded(self, before: Snapshot | None) -> None:
        document = self.state.document
        if document.verdict.count(Severity.ERROR):
            self.show_panel("problems")
        if before:
            self.say(
                f"reloaded: {changed_problems(before.document, document)}",
                "error" if document.verdict.count(Severity.ERROR) else "good",
            )
        self.compare()

    def action_reload(self) -> None:
        state = self.state
        chosen, self._tried = state.origin.chosen, stamp_of(state.origin.chosen.path)
        if state.origin.stamp is None:
            self.complain("there is no file to read again")
        else:
            self.load(lambda progress: read_snapshot(chosen, state.load_options, None, progress), self._reloaded)

    def look_at_file(self) -> None:
        """A change counts once the file has stood still for one look, so that a half-written one is left to finish."""
        state = self.state
        if state.origin.stamp is None or self._share is not None:
            return
        stamp, seen = stamp_of(state.origin.chosen.path), self._seen
        self._seen = stamp
        if stamp == seen and stamp != self._tried:
            if stamp is None or state.is_edited or self.prompt.request:
                trouble = (
                    "the file is gone; showing it as it was"
                    if stamp is None
                    else "changed on disk; R reads it and drops your edits"
                )
                self._tried = None if stamp is None else self._tried
                self.trouble, is_news = trouble, trouble != self.trouble
                self.present() if is_news else None
            else:
                self.action_reload()

    def compare(self, then: Callable[[Comparison], None] | None = None) -> None:
        old, new = self.state.baseline, self.state.document

        def show(comparison: Comparison) -> None:
            self.state.comparison = comparison
            if then:
                then(comparison)
            self.arrange_panes()

        if old:
            self.state.background.run(
                "compare", lambda: Comparison(old, new), show, self.complain, holds_keys=bool(then)
            )

    def _open(self, chosen: SelectedFile) -> None:
        """Within one module, the selection follows its instruction, and the Diff panel shows what came between."""
        state, site, earlier = self.state, self.state.selected, self.state.origin.chosen
        if state.is_edited:
            self.complain("save the edits with ^S, or drop them with R, before opening another file")
            return

        def follow(comparison: Comparison) -> None:
            self.select(comparison.in_new(site), is_jump=False)
            self.say(f"{comparison.fate_of(site)} · {state.origin.chosen.stage_name}")

        def then(before: Snapshot | None) -> None:
            is_same = state.origin.chosen.dumped is earlier.dumped
            baseline: Document | None = before.document if before and is_same else None
            state.baseline, state.comparison, state.header_line = baseline, None, None
            self.compare(follow)
            self.present()

        self.load(lambda progress: read_snapshot(chosen, state.load_options, None, progress), then, holds_keys=True)

    def select(self, target: Target, is_jump: bool = True) -> None:
        if isinstance(target, SelectedFile):
            self._open(target)
        else:
            super().select(target, is_jump)

    def action_pass_step(self, direction: int) -> None:
        chosen = self.state.origin.chosen
        if chosen.dumped is None:
            self.say("open a dump folder to step through its passes")
        elif chosen.path == chosen.dumped.stages[-1 if direction > 0 else 0].path:
            self.say(f"this is the {'last' if direction > 0 else 'first'} stage")
        elif self._share is None:
            self._open(next_change(chosen, direction))
