"""A document with all that the UI needs at once worked out, so that no key has to wait for it."""

from typing import NamedTuple

from inspector.ir.source import Span
from inspector.loading.dump_folder import SelectedFile
from inspector.report.views.call_tree import CallTree
from inspector.session.document import Document, LoadOptions
from inspector.session.open_file import FileState, read_document
from inspector.text.parser import Progress


class Snapshot(NamedTuple):
    document: Document
    tree: CallTree

    @staticmethod
    def of(document: Document) -> "Snapshot":
        document.prepare()
        return Snapshot(document, CallTree(document))

    def with_text(self, span: Span, text: str) -> "Snapshot":
        return Snapshot.of(self.document.with_text(span, text))


def read_snapshot(
    selected: SelectedFile, options: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> tuple[Snapshot, FileState]:
    document, file_state = read_document(selected, options, data, progress)
    return Snapshot.of(document), file_state
