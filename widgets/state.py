"""What all the panes share: the open module, and one selection."""

from dataclasses import dataclass, field

from inspector.ir.module import Site
from inspector.loading.file_stamp import Stamp
from inspector.report.views.side_by_side import Comparison
from inspector.report.views.source_rows import Overlay
from inspector.session.document import Document, LoadOptions
from inspector.session.edits import EditCheck
from inspector.session.open_file import FileState
from widgets.snapshot import Snapshot
from widgets.workers import Background

Place = Site | int  # an instruction, or a line of the module's header


@dataclass
class State:
    background: Background
    load_options: LoadOptions
    origin: FileState
    handled_stamp: Stamp = None  # of the file when it was last read, saved or found unreadable
    file_trouble: str = ""  # why the file on disk is not what is shown
    version: Snapshot | None = None  # what is shown; None until the first load ends
    saved: Snapshot | None = None  # as it is in the file
    site: Site | None = None
    header_line: int | None = None  # while the source pane shows the header
    old_site: Site | None = None  # in a diff, one that only the old side has
    device: int | None = None
    is_folded: bool = True
    overlay: Overlay = field(default_factory=Overlay)
    draft: EditCheck | None = None  # of the edit being typed, until the whole module has been checked
    is_applying: bool = False  # an edit has been accepted, and its snapshot is still being made
    undo: list[tuple[Snapshot, Site]] = field(default_factory=list)
    baseline: Document | None = None  # to compare with
    comparison: Comparison | None = None

    @property
    def snapshot(self) -> Snapshot:
        assert self.version
        return self.version

    @property
    def document(self) -> Document:
        return self.snapshot.document

    @property
    def place(self) -> Place:
        return self.header_line or self.selected

    @property
    def selected(self) -> Site:
        assert self.site
        return self.site

    @property
    def is_edited(self) -> bool:
        return self.is_applying or self.version is not self.saved

    def mark_saved(self, snapshot: Snapshot, origin: FileState) -> None:
        """Records that the file holds `snapshot`."""
        self.saved = snapshot
        self.origin = origin
        self.handled_stamp = origin.stamp
