"""A document with all that the UI needs at once worked out, so that no key has to wait for it."""

from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.edit.open_file import FileState, read_document
from inspector.files.dump_folder import SelectedFile
from inspector.ir.source import Span
from inspector.session.document import Document, LoadOptions
from inspector.session.open import open_document
from inspector.text.parser import Progress
from widgets.rows.call_tree import CallTree


class Snapshot(NamedTuple):
    document: Document
    tree: CallTree
    longest_computation: int  # in instructions

    @staticmethod
    def of(document: Document) -> "Snapshot":
        document.prepare()
        longest = max((len(one.instructions) for one in document.module.computations), default=0)
        return Snapshot(document, CallTree(document), longest)

    @staticmethod
    def of_text(data: bytes, file: SelectedFile, options: LoadOptions) -> "Snapshot":
        """As if `file` held `data`."""
        return Snapshot.of(open_document(file, options, data))

    @property
    def text(self) -> str:
        return self.document.module.source.text

    def with_options(self, options: LoadOptions) -> "Snapshot":
        return Snapshot.of(self.document.with_options(options))

    def edited(self, span: Span, text: str) -> Document:
        """Returns the document after an edit, with only its findings worked out."""
        document = self.document.with_text(span, text)
        if not document.module.computations:
            raise HloError("that leaves no computation that can be read")
        _ = document.verification
        return document


def stage_for_chip(document: Document, selected: SelectedFile) -> SelectedFile | None:
    """Returns the dump's first stage, if that is where the figures for the document's chip come from."""
    if document.for_chip is document:
        return None
    if selected.dumped is None:
        return SelectedFile(document.for_chip.module.source.path)
    return selected.at(selected.dumped, selected.dumped.stages[0])


def read_snapshot(
    selected: SelectedFile, options: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> tuple[Snapshot, FileState]:
    document, file_state = read_document(selected, options, data, progress)
    return Snapshot.of(document), file_state
